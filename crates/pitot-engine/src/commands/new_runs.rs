//! The commands that make runs: trigger and backfill.

use std::collections::{BTreeSet, HashMap};

use pitot_model::definition::Dag;
use pitot_model::record::{Backfill, RunDetail, RunKey, RunKind};
use pitot_model::scheduling::{BackfillPlan, BackfillRequest, Refusal, Reply, StoredRun, Trigger};
use pitot_model::time::{Interval, Time, isoformat};
use pitot_model::{DagId, partition};

use super::checks;
use crate::Engine;
use crate::restore::OlderPlans;
use crate::runs::NewRun;
use crate::runs::backfill::{self, Step};

impl Engine {
    /// Makes a manual run. `is_id_stored` says whether the store already has a run with the requested id.
    pub(super) fn trigger(&mut self, dag: &DagId, mut trigger: Trigger, is_id_stored: bool) -> Result<Reply, Refusal> {
        trigger.partition = trigger.partition.map(|partition| partition.trim().into());
        let entry = self.catalog.find(dag)?;
        checks::new_runs(entry, trigger.conf.as_ref())?;
        let run_id = match trigger.run_id.take() {
            Some(id) if is_id_stored || entry.runs.key_of(&id).is_some() => {
                return Err(Refusal::RunExists { dag: dag.clone(), run_id: id });
            }
            Some(id) if trigger.parent_interval.is_some() => id,
            Some(id) => {
                checks::run_id(&id)?;
                id
            }
            None => format!("{}__{}_{}", RunKind::Manual, isoformat(self.now), self.cursor().last_run + 1).into(),
        };
        if let Some(partition) = &trigger.partition {
            checks::partition(partition)?;
        }
        let (logical_date, interval) = manual_dates(&entry.plan().dag, &trigger, self.now);
        let conf = self.runs.admit_conf(trigger.conf, 1)?;
        let key = self.make_run(NewRun {
            dag: dag.clone(),
            run_id,
            kind: RunKind::Manual,
            logical_date,
            interval: trigger.parent_interval.unwrap_or(interval),
            partition: trigger.partition,
            backfill: None,
            detail: RunDetail { conf, ..RunDetail::default() },
        });
        Ok(Reply::Run(Box::new(self.runs[key].record.clone())))
    }

    pub(super) fn backfill(
        &mut self,
        dag: &DagId,
        request: BackfillRequest,
        recalled: Vec<StoredRun>,
    ) -> Result<BackfillPlan, Refusal> {
        let entry = self.catalog.find(dag)?;
        checks::new_runs(entry, request.conf.as_ref())?;
        let mut stored: HashMap<RunKey, StoredRun> = recalled.into_iter().map(|run| (run.run.key, run)).collect();
        let (mut plan, steps) = backfill::plan(entry, &request, &self.runs, &stored, self.now)?;
        let conf = self.runs.admit_conf(request.conf, steps.len())?;
        if request.dry_run || steps.is_empty() {
            return Ok(plan);
        }

        // A backfill takes its id from the runs' counter, which never repeats.
        let id = self.batch.new_run_key();
        plan.id = Some(id);
        let backfill = Some(Backfill { id, max_active_runs: request.max_active_runs, backwards: request.backwards });
        let mut older_plans = OlderPlans::new();
        for step in steps {
            match step {
                Step::Create(tick) => {
                    // The id holds the logical date, which is known to have no run. After a change of schedule, the
                    // tick's due time may have one.
                    let run_id = format!("{}__{}", RunKind::Backfill, isoformat(tick.logical_date)).into();
                    let detail = RunDetail { conf: conf.clone(), ..RunDetail::default() };
                    self.make_run(NewRun {
                        backfill,
                        detail,
                        ..NewRun::for_tick(dag, tick, run_id, RunKind::Backfill)
                    });
                }
                Step::Rerun(key) => {
                    if let Some(run) = stored.remove(&key) {
                        self.reopen(run, &mut older_plans);
                    }
                    self.runs.edit(key).record.backfill = backfill;
                    if let Some(conf) = &conf {
                        self.runs.replace_conf(key, conf.clone());
                    }
                    let every_task = BTreeSet::from_iter(0..self.runs[key].plan.dag.tasks.len() as u32);
                    self.rerun(key, &every_task, true);
                }
            }
        }
        Ok(plan)
    }
}

/// Returns a manual run's logical date and interval: from the requested date, else the partition, else the time.
fn manual_dates(dag: &Dag, trigger: &Trigger, now: Time) -> (Time, Interval) {
    match (trigger.logical_date, trigger.partition.as_deref().and_then(partition::interval)) {
        (Some(date), _) => (date, dag.interval_of(date)),
        (None, Some(span)) => (span.start, span),
        (None, None) if dag.airflow.is_some() => (now, dag.interval_of(now)),
        (None, None) => (now, Interval::at(now)),
    }
}
