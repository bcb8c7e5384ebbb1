//! DAGs and their tasks.

use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, JsonMap, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RunBrief;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dag {
    pub dag: DagId,
    pub file: Name,
    pub version: Name,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub tags: Vec<String>,
    pub paused: bool,
    /// Set while no file defines it.
    pub missing_since: Option<Time>,
    pub schedule: Option<String>,
    pub next_run_at: Option<Time>,
    pub triggered_by: Option<String>,
    /// Newest first; as many as the request asked for.
    pub latest_runs: Vec<RunBrief>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DagDetail {
    #[serde(flatten)]
    pub dag: Dag,
    pub timezone: String,
    pub params: JsonMap,
    /// `None` is unlimited.
    pub max_active_runs: Option<u32>,
    /// The datasets of `triggered_by`.
    pub inputs: Vec<DatasetName>,
    pub requires: Vec<DatasetName>,
    pub next_runs: Vec<NextRun>,
    /// In an order that they can run in.
    pub tasks: Vec<TaskOutline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextRun {
    pub run_after: Time,
    pub logical_date: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskOutline {
    pub task: Name,
    pub kind: String,
    pub description: Option<String>,
    /// The full id of the innermost group.
    pub group: Option<Name>,
    pub trigger_rule: String,
    pub mapped: bool,
    pub after: Vec<Name>,
    pub outlets: Vec<DatasetName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DagSource {
    pub file: Name,
    /// With secrets masked.
    pub text: String,
}
