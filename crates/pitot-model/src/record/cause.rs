//! The causes of a run that has not come.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Time;
use crate::{DagId, DatasetName, Name, RunId};

/// The answer to why something has not started or finished, in one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Headline {
    /// The line, written for people.
    pub text: String,
    /// The kind of the most telling cause. Null if nothing is wrong, and nothing is under way.
    pub trouble: Option<Trouble>,
    /// Whether that cause is the first of the suspects, and does not lie in what was asked about.
    pub is_upstream: bool,
}

/// A trouble behind an input that has not arrived. It is about a dataset, or about a DAG and perhaps its run and task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    /// What is wrong with it.
    pub trouble: Trouble,
    /// A whole clause, as `load_orders failed for 2026-01-31`.
    pub text: String,
    /// More on the cause, such as an error message.
    pub detail: Option<String>,
    /// Set if it is about a dataset.
    pub dataset: Option<DatasetName>,
    /// Set if it is about a DAG.
    pub dag: Option<DagId>,
    /// The run that the trouble lies in, if any.
    pub run_id: Option<RunId>,
    /// The task of that run that is the cause.
    pub task: Option<Name>,
    /// The partition that is held up, if it is known.
    pub partition: Option<String>,
    /// When the task or run failed, or was skipped.
    pub at: Option<Time>,
}

/// What is wrong with a suspect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// No file defines the DAG any more.
    Missing,
    /// The DAG is paused.
    Paused,
    /// A task that is needed has failed, or its run was stopped.
    Failed,
    /// A task that is needed is at work.
    Running,
    /// The run, or a task that is needed, has not started.
    Queued,
    /// The run skipped a task that is needed.
    Skipped,
    /// The dataset's watcher is broken.
    Broken,
    /// The dataset has had no event within its `freshness`.
    Late,
    /// A task that is needed waits for its next try.
    UpForRetry,
    /// A task that is needed waits for a slot of a pool or a worker.
    Scheduled,
    /// A task that is needed is a wait, and has not been met.
    Deferred,
    /// The DAG has no run for the partition yet.
    Pending,
    /// The event has come, but the DAG has dropped it or used it in an earlier run.
    Dropped,
}

/// An event that no run of some DAG has claimed yet.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingInput {
    /// The event's dataset.
    pub dataset: DatasetName,
    /// The event's partition, as it was published.
    pub partition: Option<String>,
    /// When the event was stored.
    pub stored_at: Time,
}
