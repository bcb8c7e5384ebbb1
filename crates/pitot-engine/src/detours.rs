//! Tells which changes of state depart from the usual course, for readers of the feed that remember no earlier entry.

use pitot_model::record::{Detour, Run, RunState, TaskInstance, TaskState};

/// Returns the detour of a run that has just left the state `old`, which is `None` for a new run.
pub(crate) fn of_run(run: &Run, old: Option<RunState>) -> Option<Detour> {
    if run.was_cancelled() {
        return Some(if run.started_at.is_some() { Detour::Interrupted } else { Detour::Untried });
    }
    (old == Some(RunState::Queued) && run.state.is_finished()).then_some(Detour::Instant)
}

/// Returns the detour of an instance that has just left the state `old`. Its `started_at` must be as it was in that
/// state.
pub(crate) fn of_task(instance: &TaskInstance, old: TaskState) -> Option<Detour> {
    let was_between_tries = matches!(old, TaskState::None | TaskState::UpForRetry) || old.is_finished();
    let had_started = instance.started_at.is_some() && !was_between_tries;
    match instance.state {
        TaskState::Scheduled | TaskState::Queued | TaskState::UpForReschedule => None,
        TaskState::Running | TaskState::Deferred => had_started.then_some(Detour::Resumed),
        TaskState::None | TaskState::Removed => had_started.then_some(Detour::Interrupted),
        // An empty task needs no worker, so it gets its start time while it is still in `none`.
        TaskState::Success if old == TaskState::None && instance.started_at.is_some() => Some(Detour::Instant),
        TaskState::UpForRetry
        | TaskState::Success
        | TaskState::Failed
        | TaskState::Skipped
        | TaskState::UpstreamFailed => {
            if had_started {
                instance.was_cut_short().then_some(Detour::Interrupted)
            } else {
                Some(Detour::Untried)
            }
        }
    }
}
