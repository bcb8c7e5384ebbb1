//! A task instance, the attempts at it, and its log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

use super::RunKey;
use crate::time::Time;
use crate::{Name, WorkerId};

/// The state of a task instance. The names are Airflow's.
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
    /// On a worker or, for a mapped task, waiting for its instances.
    Running,
    /// Waiting in the triggerer, without a slot.
    Deferred,
    /// A try has failed, and the next is not due yet.
    UpForRetry,
    /// A `wait_command` between two checks.
    UpForReschedule,
    /// It has done its work, or was marked so.
    Success,
    /// It has failed, and no try follows.
    Failed,
    /// It skipped itself, or a branch or its trigger rule skipped it.
    Skipped,
    /// It did not run, because a task upstream failed.
    UpstreamFailed,
    /// A mapped instance whose item is gone since the task was cleared.
    Removed,
}

impl TaskState {
    /// Whether the instance stays in this state unless somebody clears or marks it.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Success | Self::Failed | Self::Skipped | Self::UpstreamFailed | Self::Removed)
    }

    /// Whether trigger rules count this state as a failure.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::UpstreamFailed)
    }
}

/// A task instance's place in its run. The first places hold the DAG's tasks in order, and mapped instances follow.
pub type InstanceIndex = u32;

/// Names one hand-over of a task instance to a worker or the triggerer. A result for any other is stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    /// The run that the instance belongs to.
    pub run: RunKey,
    /// The instance's place in that run.
    #[serde(rename = "slot")]
    pub instance_index: InstanceIndex,
    /// Rises with each hand-over of the instance, also within one try.
    pub serial: u32,
}

impl Attempt {
    /// No hand-over has a serial this high. The callbacks of a try have this serial plus the try's number.
    const CALLBACK_SERIALS: u32 = 1 << 31;

    /// Returns the attempt that stands for the callbacks which run after a try. It sorts after the try's hand-overs.
    pub fn of_callbacks(run: RunKey, instance_index: InstanceIndex, try_number: u32) -> Self {
        Self { run, instance_index, serial: Self::CALLBACK_SERIALS.saturating_add(try_number) }
    }

    /// Returns the number of the try whose callbacks this attempt stands for, or `None` for a hand-over.
    pub fn try_called_back(&self) -> Option<u32> {
        self.serial.checked_sub(Self::CALLBACK_SERIALS)
    }
}

/// An attempt that was running on a worker when its run moved to another version, which gave it another name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedAttempt {
    /// The name by which the worker still knows it.
    pub on_worker: Attempt,
    /// The name that it has in the run's present version.
    pub current: Attempt,
}

/// What ended a task instance, where that was neither its own try nor its upstream tasks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, EnumString, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EndedBy {
    /// Its run was cancelled, marked as failed or timed out.
    RunStop,
    /// Somebody marked it.
    Mark,
}

/// One task in one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskInstance {
    /// An index into `Dag::tasks`.
    pub task: u32,
    /// The position of a mapped instance's item. It is `None` for a plain task, and for a mapped task as a whole.
    pub map_index: Option<u32>,
    /// How far the instance has come.
    pub state: TaskState,
    /// Tries begun so far. Clearing does not reset it.
    pub try_number: u32,
    /// `try_number` when it was last cleared; retries are counted from there.
    pub cleared_at_try: u32,
    /// The serial of its latest attempt.
    pub serial: u32,
    /// When its first try since it was last cleared began. A wait's deadline counts from here.
    pub first_started_at: Option<Time>,
    /// When its latest try began.
    pub started_at: Option<Time>,
    /// When its latest try ended.
    pub ended_at: Option<Time>,
    /// When a retry or the next check is due.
    pub due_at: Option<Time>,
    /// The worker that took its latest attempt, if one did.
    pub worker: Option<WorkerId>,
    /// Why its latest try ended as it did, or what its latest check saw.
    pub note: Option<Box<str>>,
    /// Set if a mark or the stop of its run ended the instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<EndedBy>,
}

impl TaskInstance {
    /// Whether its run was stopped before it could do its work.
    pub fn was_cut_short(&self) -> bool {
        self.ended_by == Some(EndedBy::RunStop)
    }

    /// Its state as other tasks must see it. A task that was cut short did not choose to be skipped.
    pub fn outcome_for_others(&self) -> TaskState {
        if self.was_cut_short() && self.state == TaskState::Skipped { TaskState::UpstreamFailed } else { self.state }
    }

    /// An expanded task is `running` too, but only its instances are on workers.
    pub fn is_on_a_worker(&self) -> bool {
        self.state == TaskState::Running && self.worker.is_some()
    }

    /// Whether this stands for all instances of `task`, which is then a mapped one.
    pub fn is_mapping(&self, task: &crate::definition::Task) -> bool {
        task.expand.is_some() && self.map_index.is_none()
    }
}

/// A stretch of what a task printed, with secrets masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogChunk {
    /// The attempt that printed the text.
    pub attempt: Attempt,
    /// The task's id, under which the log is stored.
    pub task: Name,
    /// Set for an instance of a mapped task.
    pub map_index: Option<u32>,
    /// The try whose log this belongs to. One try may span several attempts.
    pub try_number: u32,
    /// Counts from 0 within the attempt, so that a chunk sent twice is stored once.
    pub number: u32,
    /// What was printed.
    pub text: String,
}
