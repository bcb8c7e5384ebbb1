//! Says whether, and when, a DAG is going to make a run that is missing.

use chrono::TimeDelta;
use pitot_model::time::{Interval, show};

use crate::KnownDag;

/// Says what will start the next run of `dag`, and whether that run is going to give its events no partition.
pub fn next_run_of(dag: &KnownDag, gives_no_partition: bool) -> String {
    let tick = dag.definition.timetable.as_ref().and_then(|timetable| dag.record.coming_ticks(timetable).next());
    let start = match (tick, &dag.definition.triggered_by) {
        (Some(tick), _) => format!("its next scheduled run is due at {}", show(tick.run_after)),
        (None, Some(condition)) => format!("its next run needs {condition}"),
        (None, None) if dag.has_ended_schedule() => return "its schedule has ended".to_owned(),
        (None, None) if dag.definition.timetable.is_some() => return "its timetable has named no next run".to_owned(),
        (None, None) => return "it runs only when triggered".to_owned(),
    };
    if gives_no_partition { start + ", but neither that run nor the outlet has a partition" } else { start }
}

/// Says that the schedule of `dag` has gone past `span`, for which it has no run. Returns `None` if a run may still come.
pub fn passed_over(dag: &KnownDag, span: Interval) -> Option<String> {
    let timetable = dag.definition.timetable.as_ref().filter(|timetable| timetable.python().is_none())?;
    let next = dag.record.coming_ticks(timetable).next();
    if dag.definition.triggered_by.is_some() || next.is_some_and(|tick| tick.logical_date < span.end) {
        return None;
    }
    let first = timetable.between(span.start, span.end - TimeDelta::microseconds(1)).next();
    Some(match first.map(|tick| show(tick.logical_date)) {
        Some(date) => format!(
            "no run exists for that date, and its schedule will make none; \
             `pitot backfill {} --from {date} --to {date}` makes one",
            dag.id()
        ),
        None if dag.has_ended_schedule() => "its schedule has ended".to_owned(),
        None => "no run exists for that date, which is not in its schedule".to_owned(),
    })
}
