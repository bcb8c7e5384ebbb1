//! The description of a run that is about to be made.

use pitot_model::record::{Backfill, Run, RunDetail, RunKey, RunKind, RunState};
use pitot_model::time::{Interval, Time};
use pitot_model::timetable::{PlannedRun, Tick};
use pitot_model::{DagId, Name, RunId};

/// The fields of a [`Run`] that depend on what caused it.
pub(crate) struct NewRun {
    pub dag: DagId,
    pub run_id: RunId,
    pub kind: RunKind,
    pub logical_date: Time,
    pub interval: Interval,
    pub partition: Option<Name>,
    pub backfill: Option<Backfill>,
    pub detail: RunDetail,
}

impl NewRun {
    pub fn for_tick(dag: &DagId, tick: Tick, run_id: RunId, kind: RunKind) -> Self {
        Self {
            dag: dag.clone(),
            run_id,
            kind,
            logical_date: tick.logical_date,
            interval: tick.interval,
            partition: None,
            backfill: None,
            detail: RunDetail::default(),
        }
    }

    /// Returns the run that a timetable in Python has named.
    pub fn planned(dag: &DagId, run: PlannedRun, kind: RunKind) -> Self {
        let tick = run.tick();
        let detail = RunDetail { planned: Some(Box::new(run.dates)), ..RunDetail::default() };
        Self { partition: run.partition, detail, ..Self::for_tick(dag, tick, run.run_id, kind) }
    }

    pub(super) fn into_record(self, key: RunKey, version: Name, now: Time) -> Run {
        Run {
            key,
            dag: self.dag,
            run_id: self.run_id,
            version,
            kind: self.kind,
            state: RunState::Queued,
            logical_date: self.logical_date,
            interval: self.interval,
            partition: self.partition,
            backfill: self.backfill,
            created_at: now,
            started_at: None,
            ended_at: None,
            rests_until: None,
            detail: self.detail,
        }
    }
}
