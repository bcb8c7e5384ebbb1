//! The commands that make runs: trigger and backfill.

use std::collections::{BTreeSet, HashMap};

use pitot_model::definition::Dag;
use pitot_model::record::{Backfill, RunDetail, RunKey, RunKind, UnmadeRuns};
use pitot_model::scheduling::{
    BackfillPlan, BackfillRequest, Command, Expected, Refusal, Reply, StoredRun, Trigger, Urgency, WantedRuns,
};
use pitot_model::time::{Interval, Time, isoformat};
use pitot_model::timetable::PlannedRun;
use pitot_model::{DagId, PackedMap, partition};
use serde_json::json;

use super::checks;
use super::contract::Contract;
use crate::Engine;
use crate::restore::OlderPlans;
use crate::runs::NewRun;
use crate::runs::backfill::{self, Step};

impl Engine {
    /// Asks the DAG's timetable in Python for the runs that a command would make, if only that can tell their dates.
    /// Returns the question's number.
    pub(crate) fn ask_timetable_for(&mut self, command: &Command, now: Time) -> Option<u64> {
        let (dag, wanted) = if let Command::Trigger { dag, run } = command {
            let dag = self.catalog.get(dag)?.plan().dag.clone();
            let logical_date = run.logical_date.unwrap_or(now);
            let wanted = WantedRuns::Manual { logical_date, run_after: now, partition: run.partition.clone() };
            dag.asks_python_for_manual_runs().then_some((dag, wanted))?
        } else if let Command::Backfill { dag, backfill: request } = command {
            let dag = self.catalog.get(dag)?.plan().dag.clone();
            let limit = backfill::PLANNED_RUNS + 1;
            let wanted = WantedRuns::Range { from: request.from, to: Some(request.to), due_after: None, limit };
            // Even where Pitot follows the schedule itself, Airflow's backfills have ids and bounds of their own.
            let asks_python = dag.airflow.is_some() || dag.python_schedule().is_some();
            (asks_python && dag.timetable.as_ref()?.is_periodic()).then_some((dag, wanted))?
        } else {
            return None;
        };
        Some(self.timetable_questions.add(dag, wanted, Urgency::Command))
    }

    /// Does what [`Self::command`] does, with the answer to [`Self::ask_timetable_for`]. `recalled` also holds the
    /// stored runs that have the id of a planned one.
    pub(crate) fn planned_command(
        &mut self,
        command: Command,
        expected: Option<&Expected>,
        mut planned: Vec<PlannedRun>,
        recalled: Vec<StoredRun>,
        now: Time,
    ) -> Result<Reply, Refusal> {
        self.now = now;
        self.check_home(&command)?;
        let reply = if let Command::Trigger { dag, mut run } = command {
            let planned = planned.pop();
            run.run_id = run.run_id.or_else(|| planned.as_ref().map(|planned| planned.run_id.clone()));
            let is_id_stored = recalled.iter().any(|stored| Some(&stored.run.run_id) == run.run_id.as_ref());
            self.trigger(&dag, run, planned, is_id_stored)
        } else if let Command::Backfill { dag, backfill } = command {
            let contract = Contract::new(expected, self.cursor(), now)?;
            self.backfill(&dag, backfill, Some(planned), recalled, &contract).map(Reply::Backfill)
        } else {
            self.command(command, expected, recalled, now)
        };
        self.evaluate_all();
        reply
    }

    /// Makes a manual run. `is_id_stored` says whether the store already has a run with the requested id.
    pub(super) fn trigger(
        &mut self,
        dag: &DagId,
        mut trigger: Trigger,
        planned: Option<PlannedRun>,
        is_id_stored: bool,
    ) -> Result<Reply, Refusal> {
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
        let (logical_date, interval) = match &planned {
            Some(planned) => (planned.logical_date, planned.interval),
            None => manual_dates(&entry.plan().dag, &trigger, self.now),
        };
        let planned = planned.map(|planned| Box::new(planned.dates));
        let conf = self.runs.admit_conf(trigger.conf, 1)?;
        let key = self.make_run(NewRun {
            dag: dag.clone(),
            run_id,
            kind: RunKind::Manual,
            logical_date,
            interval: trigger.parent_interval.unwrap_or(interval),
            partition: trigger.partition,
            backfill: None,
            detail: RunDetail { conf, planned, ..RunDetail::default() },
        });
        Ok(Reply::Run(Box::new(self.runs[key].record.clone())))
    }

    pub(super) fn backfill(
        &mut self,
        dag: &DagId,
        request: BackfillRequest,
        planned: Option<Vec<PlannedRun>>,
        recalled: Vec<StoredRun>,
        contract: &Contract,
    ) -> Result<BackfillPlan, Refusal> {
        let entry = self.catalog.find(dag)?;
        checks::new_runs(entry, request.conf.as_ref())?;
        let stored: HashMap<RunKey, StoredRun> = recalled.into_iter().map(|run| (run.run.key, run)).collect();
        // The answer of a timetable in Python cannot be worked out again after a crash.
        let own_timetable = entry.plan().dag.timetable.clone().filter(|_| planned.is_none());
        let (mut plan, steps) = backfill::plan(entry, &request, planned, &self.runs, &stored, self.now)?;
        let facts = steps.iter().map(|step| match step {
            Step::Create(tick, _) => json!(tick.logical_date.timestamp_micros()),
            Step::Rerun(key) => json!(key),
        });
        plan.preview = contract.check(json!(["backfill", dag, Vec::from_iter(facts)]), request.dry_run)?;
        let conf = self.runs.admit_conf(request.conf.clone(), steps.len())?;
        if request.dry_run || steps.is_empty() {
            return Ok(plan);
        }

        // A backfill takes its id from the runs' counter, which never repeats.
        let id = self.batch.new_run_key();
        plan.id = Some(id);
        self.pace.note_backlog(dag, steps.len(), self.now);
        match own_timetable.filter(|_| steps.len() > self.pace.slice(self.now)) {
            Some(timetable) => self.plan_backfill(dag, UnmadeRuns { id, request, timetable, planned_at: self.now }),
            None => self.take_backfill_steps(dag, request.as_backfill(id), conf, steps, stored),
        }
        Ok(plan)
    }

    /// `stored` holds the runs that are to run again, unless they are in memory.
    pub(crate) fn take_backfill_steps(
        &mut self,
        dag: &DagId,
        backfill: Backfill,
        conf: Option<Box<PackedMap>>,
        steps: Vec<Step>,
        mut stored: HashMap<RunKey, StoredRun>,
    ) {
        let backfill = Some(backfill);
        let mut older_plans = OlderPlans::new();
        for step in steps {
            match step {
                Step::Create(tick, named) => {
                    let mut run = match named {
                        Some(named) => NewRun::planned(dag, *named, RunKind::Backfill),
                        None => {
                            NewRun::for_tick(dag, tick, backfill::usual_run_id(tick.logical_date), RunKind::Backfill)
                        }
                    };
                    run.backfill = backfill;
                    run.detail.conf = conf.clone();
                    self.make_run(run);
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
    }
}

/// Returns a manual run's logical date and interval: from the requested date, else the partition, else the time.
fn manual_dates(dag: &Dag, trigger: &Trigger, now: Time) -> (Time, Interval) {
    let period = dag.rollup.as_ref().and_then(|rollup| rollup.period_named(trigger.partition.as_deref()?));
    if let (None, Some(period)) = (trigger.logical_date, period) {
        return (period.logical_date(), period.interval);
    }
    match (trigger.logical_date, trigger.partition.as_deref().and_then(partition::interval)) {
        (Some(date), _) => (date, dag.interval_of(date)),
        (None, Some(span)) => (span.start, span),
        (None, None) if dag.airflow.is_some() => (now, dag.interval_of(now)),
        (None, None) => (now, Interval::at(now)),
    }
}
