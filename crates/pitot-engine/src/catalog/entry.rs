//! One DAG in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use pitot_model::DatasetName;
use pitot_model::definition::{Dag, ProjectFile};
use pitot_model::record::{DagRecord, Home};
use pitot_model::time::{Time, later};

use super::Plan;
use crate::events::Inbox;
use crate::runs::{DagRuns, ScheduleState, TimetableState};

/// A DAG's record and latest version, with its pending events and its runs. Only the catalog changes the record and
/// the version, so that it can store them and keep its indexes right.
pub(crate) struct DagEntry {
    pub inbox: Inbox,
    pub runs: DagRuns,
    pub schedule: ScheduleState,
    pub timetable: TimetableState,
    pub(super) record: DagRecord,
    pub(super) plan: Arc<Plan>,
    /// The datasets of `triggered_by`.
    pub(super) inputs: BTreeSet<DatasetName>,
    pub(super) is_in_cycle: bool,
    pub(super) is_outdated: bool,
}

impl DagEntry {
    pub(super) fn new(record: DagRecord, dag: Arc<Dag>) -> Self {
        Self {
            inbox: Inbox::default(),
            runs: DagRuns::default(),
            schedule: ScheduleState::default(),
            timetable: TimetableState::default(),
            inputs: dag.inputs(),
            plan: Plan::new(record.version.clone(), dag),
            record,
            is_in_cycle: false,
            is_outdated: false,
        }
    }

    pub fn record(&self) -> &DagRecord {
        &self.record
    }

    /// Returns the file that defines the DAG, or last did.
    pub fn source(&self) -> ProjectFile {
        ProjectFile::new(&self.plan.dag.project, &self.record.file)
    }

    /// Returns the plan of the latest version that loaded.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Returns the datasets of `triggered_by`.
    pub fn inputs(&self) -> &BTreeSet<DatasetName> {
        &self.inputs
    }

    pub fn listens_to(&self, dataset: &DatasetName) -> bool {
        self.inputs.contains(dataset)
    }

    /// Whether the DAG's outlets lead back to the DAG itself, through other DAGs or directly.
    pub fn is_in_cycle(&self) -> bool {
        self.is_in_cycle
    }

    /// Whether the DAG's file has an error that keeps a newer version from loading.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    /// Whether the DAG may make and start runs: it is not paused, a file defines it, and it is not leaving for Airflow.
    pub fn is_active(&self) -> bool {
        !self.record.paused && self.record.missing_since.is_none() && self.record.home() != Some(Home::Releasing)
    }

    /// Returns when a DAG that no file defines stops keeping events, or `None` while a file defines it.
    pub fn keeps_events_until(&self) -> Option<Time> {
        self.record.missing_since.map(|since| later(since, self.plan.dag.expire_after))
    }
}
