use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::JsonMap;

/// How an attempt ended. Workers and the triggerer report in the same terms, so that one path ends a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Success(Success),
    Skipped { reason: String },
    /// This try failed. Another follows if the task has retries left.
    Failed { reason: String },
    /// The wait's deadline passed, which ends the task for good. `unsure` is set when the last check was an error,
    /// which `soft_fail` must not hide.
    TimedOut { last_seen: String, unsure: bool },
    /// A `wait_command` ran its check, and is not met yet.
    NotYet { seen: String },
    /// The task started something elsewhere, and the triggerer is to wait for its end. `output` says what.
    Deferred { output: Value },
    /// The items that a mapped task is to run for.
    Expanded { items: Vec<Value> },
}

impl Outcome {
    pub fn failed(reason: impl ToString) -> Self {
        Self::Failed { reason: reason.to_string() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Success {
    /// The task's XCom.
    pub output: Value,
    /// One for each of the task's outlets; empty when none of them has anything to add.
    pub outlets: Vec<Emission>,
}

/// The rendered parts of an outlet's event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Emission {
    pub partition: Option<String>,
    pub extra: JsonMap,
}
