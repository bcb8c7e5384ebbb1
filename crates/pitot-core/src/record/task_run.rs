use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

use super::RunKey;
use crate::Name;
use crate::time::Time;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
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
pub enum TaskState {
    /// Its upstream tasks have not let it start yet.
    #[default]
    None,
    /// Ready, and waiting for a slot.
    Scheduled,
    /// On its way to a worker.
    Queued,
    Running,
    Deferred,
    UpForRetry,
    /// A `wait_command` between two checks.
    UpForReschedule,
    Success,
    Failed,
    Skipped,
    UpstreamFailed,
    /// A mapped instance whose item is gone since the task was cleared.
    Removed,
}

impl TaskState {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Success | Self::Failed | Self::Skipped | Self::UpstreamFailed | Self::Removed)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::UpstreamFailed)
    }
}

/// A task instance's place in its run. The first places hold the DAG's tasks in order, and mapped instances follow.
pub type Slot = u32;

/// Names one hand-over of a task instance to a worker or the triggerer. A result for any other is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    pub run: RunKey,
    pub slot: Slot,
    pub serial: u32,
}

/// One task in one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskRun {
    /// An index into `Dag::tasks`.
    pub task: u32,
    pub map_index: Option<u32>,
    pub state: TaskState,
    /// Tries begun so far. Clearing does not reset it.
    pub try_number: u32,
    /// `try_number` when it was last cleared; retries are counted from there.
    pub cleared_at_try: u32,
    /// The serial of its latest attempt.
    pub serial: u32,
    /// When its first try since it was last cleared began. A wait's deadline counts from here.
    pub first_started_at: Option<Time>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// When a retry or the next check is due.
    pub due_at: Option<Time>,
    pub worker: Option<Name>,
    /// Why its latest try ended as it did, or what its latest check saw.
    pub note: Option<Box<str>>,
}

impl TaskRun {
    /// Whether this stands for all instances of `task`, which is then a mapped one.
    pub fn is_mapping(&self, task: &crate::definition::Task) -> bool {
        task.expand.is_some() && self.map_index.is_none()
    }
}

/// A stretch of what a task printed, with secrets masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogChunk {
    pub attempt: Attempt,
    pub task: Name,
    pub map_index: Option<u32>,
    pub try_number: u32,
    /// Counts from 0 within the attempt, so that a chunk sent twice is stored once.
    pub number: u32,
    pub text: String,
}
