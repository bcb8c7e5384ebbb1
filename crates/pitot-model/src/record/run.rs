use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

use super::{Attempt, MovedAttempt};
use crate::time::{Interval, Time};
use crate::{DagId, Name, PackedMap, RunId};

/// A run's number, in the order of making. Never used twice.
pub type RunKey = u64;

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
    Queued,
    Running,
    Success,
    Failed,
}

impl RunState {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Success | Self::Failed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunKind {
    Manual,
    Scheduled,
    Dataset,
    Backfill,
}

impl RunKind {
    /// Whether such a run stands for a time of its DAG's schedule.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Scheduled | Self::Backfill)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub key: RunKey,
    pub dag: DagId,
    pub run_id: RunId,
    /// The version of the DAG that it started with; until it starts, the one it was made under.
    pub version: Name,
    pub kind: RunKind,
    pub state: RunState,
    pub logical_date: Time,
    pub interval: Interval,
    pub partition: Option<Name>,
    pub backfill: Option<Backfill>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub detail: RunDetail,
}

/// The backfill that a run belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Backfill {
    pub id: u64,
    pub max_active_runs: u32,
    pub backwards: bool,
}

/// The parts of a run that nothing searches by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunDetail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conf: Option<Box<PackedMap>>,
    /// Why it ended as it did, where its tasks do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<Box<str>>,
    /// How many events it has claimed.
    pub events: u32,
    /// The bytes of `extra` in those events.
    #[serde(skip_serializing_if = "is_zero")]
    pub extra_bytes: u64,
    /// The end of the window in which it gathers events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gathers_until: Option<Time>,
    /// For each branching task, the tasks that it chose to skip.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skips: BTreeMap<Name, Vec<Name>>,
    /// The DAGs of a dataset cycle that the event it descends from has passed through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "passed")]
    pub ancestor_dags: Vec<DagId>,
    /// SLAs that fell due up to this time have been judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slas_judged: Option<Time>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moved_attempts: Vec<MovedAttempt>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl RunDetail {
    pub fn conf(&self) -> Option<&crate::JsonMap> {
        self.conf.as_deref().map(|conf| &**conf)
    }

    pub fn conf_bytes(&self) -> usize {
        self.conf.as_ref().map_or(0, |conf| conf.bytes())
    }

    /// The current name of an attempt that a worker knows as `on_worker`.
    pub fn current_name(&self, on_worker: Attempt) -> Attempt {
        let moved = self.moved_attempts.iter().find(|moved| moved.on_worker == on_worker);
        moved.map_or(on_worker, |moved| moved.current)
    }
}
