//! What is going on, and why.

use pitot_model::record::CheckStatus;
use pitot_model::scheduling::{Counts, WorkerUse};
use pitot_model::time::Time;
use pitot_model::{DagId, Name, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Stats = Counts;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub version: String,
    /// Empty when all is well.
    pub troubles: Vec<String>,
    pub workers: Vec<WorkerUse>,
    pub triggerers: usize,
    /// The age of the oldest event that no scheduler has read.
    pub event_lag_seconds: f64,
    pub dags: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub dag: DagId,
    pub run_id: RunId,
    pub task: Name,
    pub kind: String,
    pub since: Time,
    pub deadline: Time,
    #[serde(flatten)]
    pub check: CheckStatus,
    /// How many waits share its check, itself included.
    pub shared_by: u32,
}

/// One line of the answer to why something has not started or finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    pub run_id: Option<RunId>,
    pub task: Option<Name>,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
}
