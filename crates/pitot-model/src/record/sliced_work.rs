//! Work on a DAG's whole backlog, which is too large for one commit.

use serde::{Deserialize, Serialize};

use super::{EventSeq, Run, RunKey};
use crate::scheduling::{BackfillRequest, Discard};
use crate::time::Time;
use crate::timetable::Timetable;

/// What the scheduler has begun to do to a DAG's backlog. Any later scheduler completes it. That always includes
/// folding the DAG's pending events again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlicedWork {
    /// The backfill whose runs are being made.
    pub backfill: Option<UnmadeRuns>,
    /// The runs to cancel.
    pub cancel: Option<RunSelection>,
    /// The pending events to drop.
    pub discard: Option<EventSelection>,
    /// Whether the DAG is then deleted, with its runs up to the last that `cancel` selects.
    pub delete: bool,
}

/// The dates of a backfill that have not been dealt with yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnmadeRuns {
    /// The backfill's id.
    pub id: u64,
    /// The request, narrowed to those dates.
    pub request: BackfillRequest,
    /// The DAG's schedule at the time of the request.
    pub timetable: Timetable,
    /// When the request was accepted. Intervals and runs that ended later are no part of the backfill.
    pub planned_at: Time,
}

/// Some of a DAG's unfinished runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSelection {
    /// Runs with a higher key are left out.
    pub through: RunKey,
    /// Runs that a later event has joined are left out.
    pub last_event: EventSeq,
    /// Runs that were cleared or marked after this time are left out.
    pub as_of: Option<Time>,
    /// Selects only the runs of this backfill.
    pub backfill: Option<u64>,
}

impl RunSelection {
    /// Whether the run is unfinished and selected.
    pub fn includes(&self, run: &Run) -> bool {
        let is_reworked = run.detail.reworked_at.zip(self.as_of).is_some_and(|(reworked, as_of)| reworked > as_of);
        let is_of_backfill = self.backfill.is_none() || self.backfill == run.backfill.map(|backfill| backfill.id);
        let is_as_it_was = run.key <= self.through && run.detail.last_joined <= self.last_event && !is_reworked;
        !run.state.is_finished() && is_as_it_was && is_of_backfill
    }
}

/// Some of a DAG's pending events, and why they are dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventSelection {
    /// Events with a higher number are left out.
    pub through: EventSeq,
    /// Narrows the selection. Its partition is canonical.
    pub filter: Discard,
    /// The reason that is stored with each event.
    pub reason: String,
}
