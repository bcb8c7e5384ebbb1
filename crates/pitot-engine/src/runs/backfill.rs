//! Plans a backfill: which dates of a past range get a new run, and which runs are run again.

use std::collections::{HashMap, HashSet};

use pitot_model::record::{RunKey, RunKind, RunState};
use pitot_model::scheduling::{
    BackfillAction, BackfillDate, BackfillPlan, BackfillRequest, Refusal, Reprocess, StoredRun,
};
use pitot_model::time::{Time, isoformat, later, show_in};
use pitot_model::timetable::{PlannedRun, Tick};
use pitot_model::{RunId, limits};

use super::ActiveRuns;
use crate::catalog::DagEntry;

/// The reply lists at most this many dates.
const DATES_LISTED: usize = 1_000;
/// A timetable in Python is asked for at most this many runs of one backfill.
pub(crate) const PLANNED_RUNS: usize = 10_000;

/// What a backfill does for one date.
pub(crate) enum Step {
    /// Holds the run that a timetable in Python has named for the tick, if one has.
    Create(Tick, Option<Box<PlannedRun>>),
    Rerun(RunKey),
}

impl Step {
    /// Returns what to do for a tick, given the latest run of its date. Returns `None` if that run is left as it is.
    pub fn for_tick(
        tick: Tick,
        named: Option<PlannedRun>,
        existing: Option<(RunKey, RunState)>,
        reprocess: Reprocess,
    ) -> Option<Self> {
        match existing {
            None => Some(Self::Create(tick, named.map(Box::new))),
            Some((key, state)) => is_reprocessed(state, reprocess).then_some(Self::Rerun(key)),
        }
    }
}

/// Returns the id of a backfill's run, unless a timetable in Python gives another. The id holds the logical date, which
/// is known to have no run. After a change of schedule, the tick's due time may have one.
pub(crate) fn usual_run_id(logical_date: Time) -> RunId {
    format!("{}__{}", RunKind::Backfill, isoformat(logical_date)).into()
}

/// Returns the reply to a backfill request, and the steps that carry it out. `stored` holds the DAG's stored runs in
/// the requested range, and those with an id in `planned`, which is the answer of a timetable in Python.
pub(crate) fn plan(
    entry: &DagEntry,
    request: &BackfillRequest,
    planned: Option<Vec<PlannedRun>>,
    runs: &ActiveRuns,
    stored: &HashMap<RunKey, StoredRun>,
    now: Time,
) -> Result<(BackfillPlan, Vec<Step>), Refusal> {
    let ticks = checked_ticks(entry, request, planned.as_deref(), runs, now)?;
    let dag = &entry.record().id;
    let mut planned = planned.into_iter().flatten();
    let mut taken_ids: HashSet<RunId> = stored.values().map(|stored| stored.run.run_id.clone()).collect();
    let latest = latest_runs_by_date(entry, runs, stored);
    let timezone = entry.plan().dag.timezone.to_string();
    let mut plan = BackfillPlan { timezone, paused: entry.record().paused, ..BackfillPlan::default() };
    let mut steps = Vec::new();
    for tick in ticks {
        let existing = latest.get(&tick.logical_date).copied();
        let step = Step::for_tick(tick, planned.next(), existing, request.reprocess);
        let action = match &step {
            Some(Step::Create(_, named)) => {
                if let Some(run) = named
                    && (!taken_ids.insert(run.run_id.clone()) || entry.runs.key_of(&run.run_id).is_some())
                {
                    let message = format!("DAG {dag} would get a second run {:?} from its timetable", run.run_id);
                    return Err(Refusal::Conflict(message));
                }
                plan.create += 1;
                BackfillAction::Create
            }
            Some(Step::Rerun(_)) => {
                plan.rerun += 1;
                BackfillAction::Rerun
            }
            None => {
                plan.leave += 1;
                BackfillAction::Leave
            }
        };
        steps.extend(step);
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
    planned: Option<&[PlannedRun]>,
    runs: &ActiveRuns,
    now: Time,
) -> Result<Vec<Tick>, Refusal> {
    let dag = &entry.record().id;
    let show = |time| show_in(time, entry.plan().dag.timezone);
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
    let has_ended = |tick: &Tick| tick.run_after <= now;
    let limit = if planned.is_some() { PLANNED_RUNS } else { limits::BACKFILL_RUNS };
    let ticks: Vec<Tick> = match planned {
        Some(planned) => planned.iter().map(PlannedRun::tick).take_while(has_ended).collect(),
        None => timetable.between(request.from, request.to).take_while(has_ended).take(limit + 1).collect(),
    };
    if ticks.len() > limit {
        return invalid(format!("the range holds more than {limit} runs, the limit; split it"));
    }
    if ticks.is_empty() {
        let next = timetable.between(request.from, later(request.from, limits::DURATION)).next();
        let hint = match next.map(|tick| tick.logical_date).filter(|date| *date > request.to) {
            Some(date) => format!("its next logical date is {}", show(date)),
            None => "check its schedule, start_date and end_date".to_owned(),
        };
        return invalid(format!("DAG {dag} has no ended interval from {from} to {to}; {hint}"));
    }
    Ok(ticks)
}
