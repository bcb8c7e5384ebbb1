//! Runs for a range of past dates, in a lane of their own.

use std::collections::{BTreeSet, HashMap};

use super::restore::OlderPlans;
use super::runs::NewRun;
use super::schedule::tick_run;
use super::{BackfillAction, BackfillDate, BackfillPlan, BackfillRequest, Engine, Refusal, Reprocess, StoredRun};
use pitot_model::record::{Backfill, RunDetail, RunKey, RunKind, RunState};
use pitot_model::time::{Time, isoformat, later, show};
use pitot_model::timetable::Tick;
use pitot_model::{DagId, limits};

const DATES_LISTED: usize = 1_000;

impl Engine {
    pub(super) fn backfill(
        &mut self,
        dag: &DagId,
        request: BackfillRequest,
        recalled: Vec<StoredRun>,
    ) -> Result<BackfillPlan, Refusal> {
        let ticks = self.backfill_ticks(dag, &request)?;
        let mut stored: HashMap<RunKey, StoredRun> = recalled.into_iter().map(|run| (run.run.key, run)).collect();
        let latest = self.latest_runs_by_date(dag, &stored);
        let mut plan = BackfillPlan::default();
        let mut steps = Vec::new();
        for tick in ticks {
            let existing = latest.get(&tick.logical_date).copied();
            let (action, count) = match (existing.map(|(_, state)| state), request.reprocess) {
                (None, _) => (BackfillAction::Create, &mut plan.create),
                (Some(RunState::Failed), Reprocess::Failed | Reprocess::Completed)
                | (Some(RunState::Success), Reprocess::Completed) => (BackfillAction::Rerun, &mut plan.rerun),
                _ => (BackfillAction::Leave, &mut plan.leave),
            };
            *count += 1;
            if plan.dates.len() < DATES_LISTED {
                let state = existing.map(|(_, state)| state);
                plan.dates.push(BackfillDate { logical_date: tick.logical_date, action, state });
            }
            steps.extend((action != BackfillAction::Leave).then_some((tick, existing.map(|(key, _)| key))));
        }
        let conf = self.admit_conf(request.conf, steps.len())?;
        if request.dry_run || steps.is_empty() {
            return Ok(plan);
        }

        // A backfill takes its number from the runs' counter, which never repeats.
        self.cursor.last_run += 1;
        self.dirty.cursor = true;
        let BackfillRequest { max_active_runs, backwards, .. } = request;
        let backfill = Some(Backfill { id: self.cursor.last_run, max_active_runs, backwards });
        plan.id = Some(self.cursor.last_run);
        let mut older_plans = OlderPlans::new();
        for (tick, existing) in steps {
            let Some(key) = existing else {
                let detail = RunDetail { conf: conf.clone(), ..RunDetail::default() };
                // Named by its date, which has no run: under a changed schedule its due time may have one.
                let run_id = format!("{}__{}", RunKind::Backfill, isoformat(tick.logical_date)).into();
                self.make_run(NewRun { backfill, detail, ..tick_run(dag, tick, run_id, RunKind::Backfill) });
                continue;
            };
            if let Some(run) = stored.remove(&key) {
                self.reopen(run, &mut older_plans);
            }
            let run = self.run_to_change(key);
            run.record.backfill = backfill;
            let every_task = BTreeSet::from_iter(0..run.plan.dag.tasks.len() as u32);
            if let Some(conf) = &conf {
                let replaced = run.record.detail.conf.replace(conf.clone());
                self.conf_bytes = self.conf_bytes + conf.bytes() - replaced.map_or(0, |old| old.bytes());
            }
            self.rerun(key, &every_task, true);
        }
        Ok(plan)
    }

    fn latest_runs_by_date(
        &self,
        dag: &DagId,
        stored: &HashMap<RunKey, StoredRun>,
    ) -> HashMap<Time, (RunKey, RunState)> {
        let in_memory = self.dags[dag].runs.values().map(|&key| &self.run(key).record);
        let only_stored = stored.values().map(|run| &run.run).filter(|run| !self.runs.contains_key(&run.key));
        let mut runs = Vec::from_iter(in_memory.chain(only_stored));
        runs.sort_by_key(|run| run.key);
        runs.into_iter().map(|run| (run.logical_date, (run.key, run.state))).collect()
    }

    fn backfill_ticks(&self, dag: &DagId, request: &BackfillRequest) -> Result<Vec<Tick>, Refusal> {
        self.check_new_runs(dag, request.conf.as_ref())?;
        let entry = &self.dags[dag];
        let invalid = |message: String| Err(Refusal::Invalid(message));
        let Some(timetable) = entry.plan.dag.timetable.as_ref().filter(|timetable| timetable.is_periodic()) else {
            return invalid(format!("DAG {dag} has no periodic schedule; replay its events or trigger it instead"));
        };
        if request.from > request.to {
            return invalid(format!(
                "the range starts at {}, after its end at {}",
                show(request.from),
                show(request.to)
            ));
        }
        if request.max_active_runs == 0 {
            return invalid("max_active_runs must be at least 1".to_owned());
        }
        if entry.plan.uses_past && (request.backwards || request.reprocess == Reprocess::None) {
            return invalid(format!(
                "DAG {dag} depends on the past, so it must go forwards and reprocess failed or completed"
            ));
        }
        let unfinished = entry.runs.values().map(|&key| &self.run(key).record).filter(|run| !run.state.is_finished());
        if let Some(other) = unfinished.filter_map(|run| run.backfill).next().filter(|_| !request.dry_run) {
            return Err(Refusal::Conflict(format!("backfill {} of DAG {dag} is still under way", other.id)));
        }
        let ended = timetable.between(request.from, request.to).take_while(|tick| tick.run_after <= self.now);
        match Vec::from_iter(ended.take(limits::BACKFILL_RUNS + 1)) {
            ticks if ticks.len() > limits::BACKFILL_RUNS => {
                invalid(format!("the range holds more than {} runs, the limit; split it", limits::BACKFILL_RUNS))
            }
            ticks if ticks.is_empty() => {
                let next = timetable.between(request.from, later(request.from, limits::DURATION)).next();
                let hint = match next.map(|tick| tick.logical_date).filter(|date| *date > request.to) {
                    Some(date) => format!("its next logical date is {}, and a date alone means midnight", show(date)),
                    None => "check its schedule, start_date and end_date".to_owned(),
                };
                invalid(format!(
                    "DAG {dag} has no ended interval from {} to {}; {hint}",
                    show(request.from),
                    show(request.to)
                ))
            }
            ticks => Ok(ticks),
        }
    }
}
