//! Decides which events a change of state calls for.

use pitot_model::record::{Detour, RunState, TaskState};

/// A point in the life of a run or a try, which OpenLineage calls the type of an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Start,
    Complete,
    /// OpenLineage has no such type. As in Airflow's provider, a try that skips itself is complete.
    Skip,
    Fail,
    Abort,
}

impl Stage {
    pub fn event_type(self) -> &'static str {
        match self {
            Self::Start => "START",
            Self::Complete | Self::Skip => "COMPLETE",
            Self::Fail => "FAIL",
            Self::Abort => "ABORT",
        }
    }

    /// Returns the stages that a run has passed by entering `state`.
    pub fn of_run(state: RunState, detour: Option<Detour>) -> Vec<Self> {
        let usual = match state {
            RunState::Queued => None,
            RunState::Running => Some(Self::Start),
            RunState::Success => Some(Self::Complete),
            RunState::Failed => Some(Self::Fail),
        };
        Self::passed(usual, detour)
    }

    /// Returns the stages that a try has passed as its instance entered `state`.
    pub fn of_try(state: TaskState, detour: Option<Detour>) -> Vec<Self> {
        let usual = match state {
            TaskState::Running | TaskState::Deferred => Some(Self::Start),
            TaskState::Success => Some(Self::Complete),
            TaskState::Skipped => Some(Self::Skip),
            TaskState::Failed | TaskState::UpForRetry => Some(Self::Fail),
            TaskState::None
            | TaskState::Scheduled
            | TaskState::Queued
            | TaskState::UpForReschedule
            | TaskState::UpstreamFailed
            | TaskState::Removed => None,
        };
        Self::passed(usual, detour)
    }

    fn passed(usual: Option<Self>, detour: Option<Detour>) -> Vec<Self> {
        match detour {
            None => Vec::from_iter(usual),
            Some(Detour::Instant) => [Self::Start].into_iter().chain(usual).collect(),
            Some(Detour::Interrupted) => vec![Self::Abort],
            Some(Detour::Resumed | Detour::Untried | Detour::InAirflow) => Vec::new(),
        }
    }
}
