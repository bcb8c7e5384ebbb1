//! What is going on, and why.

use pitot_model::record::CheckStatus;
use pitot_model::scheduling::{Counts, WorkerUse};
use pitot_model::time::Time;
use pitot_model::{DagId, Name, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many stored runs and tasks are in each state.
pub type Stats = Counts;

/// The health of the installation's roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// The Pitot version of the server that answered.
    pub version: String,
    /// What is wrong, a sentence for each. Empty when all is well.
    pub troubles: Vec<String>,
    /// The workers that the scheduler knows. Empty if no scheduler answers.
    pub workers: Vec<WorkerUse>,
    /// How many triggerers are running.
    pub triggerers: usize,
    /// The age of the oldest event that no scheduler has read.
    pub event_lag_seconds: f64,
    /// How many DAGs there are.
    pub dags: u64,
}

/// A task instance that waits for something, and holds no worker slot meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// The DAG of the waiting task.
    pub dag: DagId,
    /// The run of the waiting task.
    pub run_id: RunId,
    /// The task's id, or `id[3]` for a mapped instance.
    pub task: Name,
    /// The task's kind, such as `wait_s3`.
    pub kind: String,
    /// The `source` of its group. It is empty until a triggerer has taken the wait.
    pub source: String,
    /// The `place` of its group.
    pub place: String,
    /// When its first try began.
    pub since: Time,
    /// When it times out.
    pub deadline: Time,
    /// What it seeks, and what its latest check saw.
    #[serde(flatten)]
    pub check: CheckStatus,
    /// How many waits share its check, itself included.
    pub shared_by: u32,
}

/// One line of the answer to why something has not started or finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    /// The run that it is about. Null if it is about the whole DAG.
    pub run_id: Option<RunId>,
    /// The task that it is about, if any.
    pub task: Option<Name>,
    /// The reason, written for people.
    pub text: String,
    /// Set if the task is waiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
}
