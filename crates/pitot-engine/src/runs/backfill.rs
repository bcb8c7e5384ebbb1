//! Plans a backfill: which dates of a past range get a new run, and which runs are run again.

use std::collections::HashMap;

use pitot_model::limits;
use pitot_model::record::{RunKey, RunState};
use pitot_model::scheduling::{
    BackfillAction, BackfillDate, BackfillPlan, BackfillRequest, Refusal, Reprocess, StoredRun,
};
use pitot_model::time::{Time, later, show};
use pitot_model::timetable::Tick;

use super::ActiveRuns;
use crate::catalog::DagEntry;

/// The reply lists at most this many dates.
const DATES_LISTED: usize = 1_000;

/// What a backfill does for one date.
pub(crate) enum Step {
    Create(Tick),
    Rerun(RunKey),
}

/// Returns the reply to a backfill request, and the steps that carry it out. `stored` holds the DAG's stored runs in
/// the requested range.
pub(crate) fn plan(
    entry: &DagEntry,
    request: &BackfillRequest,
    runs: &ActiveRuns,
    stored: &HashMap<RunKey, StoredRun>,
    now: Time,
) -> Result<(BackfillPlan, Vec<Step>), Refusal> {
    let ticks = checked_ticks(entry, request, runs, now)?;
    let latest = latest_runs_by_date(entry, runs, stored);
    let mut plan = BackfillPlan::default();
    let mut steps = Vec::new();
    for tick in ticks {
        let existing = latest.get(&tick.logical_date).copied();
        let action = match existing {
            None => {
                plan.create += 1;
                steps.push(Step::Create(tick));
                BackfillAction::Create
            }
            Some((key, state)) if is_reprocessed(state, request.reprocess) => {
                plan.rerun += 1;
                steps.push(Step::Rerun(key));
                BackfillAction::Rerun
            }
            Some(_) => {
                plan.leave += 1;
                BackfillAction::Leave
            }
        };
        if plan.dates.len() < DATES_LISTED {
            let state = existing.map(|(_, state)| state);
            plan.dates.push(BackfillDate { logical_date: tick.logical_date, action, state });
        }
    }
    Ok((plan, steps))
}

fn is_reprocessed(state: RunState, reprocess: Reprocess) -> bool {
    match reprocess {
        Reprocess::None => false,
        Reprocess::Failed => state == RunState::Failed,
        Reprocess::Completed => state.is_finished(),
    }
}

fn latest_runs_by_date(
    entry: &DagEntry,
    runs: &ActiveRuns,
    stored: &HashMap<RunKey, StoredRun>,
) -> HashMap<Time, (RunKey, RunState)> {
    let in_memory = entry.runs.keys().map(|key| &runs[key].record);
    let only_stored = stored.values().map(|run| &run.run).filter(|run| runs.get(run.key).is_none());
    let mut records = Vec::from_iter(in_memory.chain(only_stored));
    records.sort_by_key(|run| run.key);
    records.into_iter().map(|run| (run.logical_date, (run.key, run.state))).collect()
}

/// Returns the ticks in the requested range whose intervals have ended, or the reason why the request cannot be met.
fn checked_ticks(
    entry: &DagEntry,
    request: &BackfillRequest,
    runs: &ActiveRuns,
    now: Time,
) -> Result<Vec<Tick>, Refusal> {
    let dag = &entry.record().id;
    let from = show(request.from);
    let to = show(request.to);
    let invalid = |message: String| Err(Refusal::Invalid(message));
    let Some(timetable) = entry.plan().dag.timetable.as_ref().filter(|timetable| timetable.is_periodic()) else {
        return invalid(format!("DAG {dag} has no periodic schedule; replay its events or trigger it instead"));
    };
    if request.from > request.to {
        return invalid(format!("the range starts at {from}, after its end at {to}"));
    }
    if request.max_active_runs == 0 {
        return invalid("max_active_runs must be at least 1".to_owned());
    }
    if entry.plan().uses_past && (request.backwards || request.reprocess == Reprocess::None) {
        return invalid(format!(
            "DAG {dag} depends on the past, so it must go forwards and reprocess failed or completed"
        ));
    }
    let mut unfinished = entry.runs.keys().map(|key| &runs[key].record).filter(|run| !run.state.is_finished());
    if let Some(other) = unfinished.find_map(|run| run.backfill).filter(|_| !request.dry_run) {
        return Err(Refusal::Conflict(format!("backfill {} of DAG {dag} is still under way", other.id)));
    }
    let ended = timetable.between(request.from, request.to).take_while(|tick| tick.run_after <= now);
    let ticks = Vec::from_iter(ended.take(limits::BACKFILL_RUNS + 1));
    if ticks.len() > limits::BACKFILL_RUNS {
        return invalid(format!("the range holds more than {} runs, the limit; split it", limits::BACKFILL_RUNS));
    }
    if ticks.is_empty() {
        let next = timetable.between(request.from, later(request.from, limits::DURATION)).next();
        let hint = match next.map(|tick| tick.logical_date).filter(|date| *date > request.to) {
            Some(date) => format!("its next logical date is {}, and a date alone means midnight", show(date)),
            None => "check its schedule, start_date and end_date".to_owned(),
        };
        return invalid(format!("DAG {dag} has no ended interval from {from} to {to}; {hint}"));
    }
    Ok(ticks)
}
