//! A run of a DAG, as the store keeps it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

use super::{Attempt, MovedAttempt};
use crate::time::{Interval, Time};
use crate::timetable::PlannedDates;
use crate::{DagId, Name, PackedMap, RunId};

/// A run's number, in the order of creation. It is never used twice.
pub type RunKey = u64;

/// The state of a run.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    VariantNames,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunState {
    /// The run exists, and has not started.
    Queued,
    /// The run has started, and has not ended.
    Running,
    /// The run has ended well.
    Success,
    /// The run has failed, timed out or been cancelled.
    Failed,
}

impl RunState {
    /// Whether the run has ended. Clearing its tasks can reopen it.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Success | Self::Failed)
    }
}

/// What created a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunKind {
    /// A person, an API client or another DAG's task.
    Manual,
    /// The DAG's schedule.
    Scheduled,
    /// Events that met the DAG's `triggered_by`.
    Dataset,
    /// A backfill of past scheduled times.
    Backfill,
}

impl RunKind {
    /// Whether such a run stands for a time of its DAG's schedule.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Scheduled | Self::Backfill)
    }
}

/// One execution of a DAG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The number by which Pitot refers to the run internally.
    pub key: RunKey,
    /// The DAG that is run.
    pub dag: DagId,
    /// The id by which users know the run.
    pub run_id: RunId,
    /// The version of the DAG that it started with; until it starts, the one it was made under.
    pub version: Name,
    /// What created the run.
    pub kind: RunKind,
    /// How far the run has come.
    pub state: RunState,
    /// The date that the run stands for, which need not be when it executes.
    pub logical_date: Time,
    /// The span of data that the run covers.
    pub interval: Interval,
    /// The partition of its events, or the one that it was triggered with.
    pub partition: Option<Name>,
    /// Set if a backfill created the run or runs it again.
    pub backfill: Option<Backfill>,
    /// When the run was queued.
    pub created_at: Time,
    /// It is `None` until the run starts.
    pub started_at: Option<Time>,
    /// It is `None` until the run is finished.
    pub ended_at: Option<Time>,
    /// Set while the run only waits for the triggerer, so that the scheduler need not hold it. It is the time of the
    /// run's next SLA or timeout, or else [`Run::NO_DEADLINE`].
    #[serde(skip)]
    pub rests_until: Option<Time>,
    /// All other fields, which are stored as one JSON column.
    pub detail: RunDetail,
}

/// The backfill that a run belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Backfill {
    /// The number by which users name the backfill.
    pub id: u64,
    /// How many of the backfill's runs may be running at once.
    pub max_active_runs: u32,
    /// Whether the latest logical date runs first.
    pub backwards: bool,
}

/// The parts of a run that nothing searches by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunDetail {
    /// The values given with the trigger or backfill, which override the DAG's params.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conf: Option<Box<PackedMap>>,
    /// The commit whose files its tasks use, in a project from git. Until it starts, the one it was made under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<std::sync::Arc<super::Revision>>,
    /// Why it ended as it did, where its tasks do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<Box<str>>,
    /// Set if it has been cancelled, and not cleared or marked since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cancelled: bool,
    /// How many events it has claimed.
    pub events: u32,
    /// The latest event that has joined it under `grouping`, after it was made.
    #[serde(skip_serializing_if = "is_zero")]
    pub last_joined: super::EventSeq,
    /// The bytes of `extra` in its events.
    #[serde(skip_serializing_if = "is_zero")]
    pub extra_bytes: u64,
    /// When a clear or a mark last queued the run again, after it had ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeued_at: Option<Time>,
    /// How often a clear or a mark has queued the run again, after it had ended. The name is Airflow's.
    #[serde(skip_serializing_if = "is_zero")]
    pub clear_number: u64,
    /// How many of its task instances had failed when it last succeeded.
    #[serde(skip_serializing_if = "is_zero")]
    pub failed_tasks: u64,
    /// The end of the window in which it gathers events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gathers_until: Option<Time>,
    /// For each branching task, the tasks that it chose to skip. The choices of a mapped task are packed under one key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skips: BTreeMap<Name, Vec<Name>>,
    /// The DAGs of a dataset cycle that the event it descends from has passed through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "passed")]
    pub ancestor_dags: Vec<DagId>,
    /// SLAs that fell due up to this time have been judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slas_judged: Option<Time>,
    /// When tasks of the run were last cleared or marked. A preview from before then does not hold for the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reworked_at: Option<Time>,
    /// Set if the run was marked before its `requires` was met. It must still meet it before a cleared task runs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub owes_requirements: bool,
    /// The attempts that were on workers when the run moved to another version of its DAG.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moved_attempts: Vec<MovedAttempt>,
    /// Set for a run whose dates a timetable in Python chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<Box<PlannedDates>>,
    /// Set for the copy of a run that the linked Airflow executes, or has executed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_airflow: bool,
}

impl Run {
    /// The note of a run or task that somebody has marked.
    pub const MARKED_BY_HAND: &'static str = "marked by hand";

    /// The `rests_until` of a run that has no deadline: the end of the year 9999.
    pub const NO_DEADLINE: Time = Time::from_timestamp(253_402_300_799, 0).expect("it is a valid time");

    /// Whether the run has failed because somebody marked the whole of it so.
    pub fn was_marked_failed(&self) -> bool {
        self.state == RunState::Failed && self.detail.note.as_deref() == Some(Self::MARKED_BY_HAND)
    }

    /// Whether the run has failed because it was cancelled.
    pub fn was_cancelled(&self) -> bool {
        self.state == RunState::Failed && self.detail.cancelled
    }

    /// Returns how many task instances have failed in a run that has succeeded all the same. It is 0 for any other run.
    pub fn failures_in_success(&self) -> u64 {
        if self.state == RunState::Success { self.detail.failed_tasks } else { 0 }
    }

    /// Returns when the run was made, or else when it was last queued again.
    pub fn queued_at(&self) -> Time {
        self.detail.requeued_at.unwrap_or(self.created_at)
    }

    /// Whether the linked Airflow has yet to finish the run. The engine leaves such a run alone.
    pub fn is_under_way_in_airflow(&self) -> bool {
        self.detail.in_airflow && !self.state.is_finished()
    }

    /// Returns when the run fell due, which Airflow calls `run_after`.
    pub fn run_after(&self) -> Time {
        match &self.detail.planned {
            Some(planned) => planned.run_after,
            None if self.kind.is_timed() => self.interval.end,
            None => self.created_at,
        }
    }
}

pub(super) fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl RunDetail {
    /// Returns `conf` as a map, parsing it on first use.
    pub fn conf(&self) -> Option<&crate::JsonMap> {
        self.conf.as_deref().map(|conf| &**conf)
    }

    /// Returns the size of `conf` as JSON, without parsing it.
    pub fn conf_bytes(&self) -> usize {
        self.conf.as_ref().map_or(0, |conf| conf.bytes())
    }

    /// The current name of an attempt that a worker knows as `on_worker`.
    pub fn current_name(&self, on_worker: Attempt) -> Attempt {
        let moved = self.moved_attempts.iter().find(|moved| moved.on_worker == on_worker);
        moved.map_or(on_worker, |moved| moved.current)
    }
}
