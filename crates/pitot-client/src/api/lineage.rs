//! Datasets, and the graph that they form with DAGs.

use pitot_model::record::{EventSeq, WatchStatus};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Dag;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dataset {
    pub dataset: DatasetName,
    pub description: Option<String>,
    pub events: u64,
    pub last_seq: Option<EventSeq>,
    pub last_event_at: Option<Time>,
    pub freshness: Option<String>,
    pub late: bool,
    pub watch: Option<WatchStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lineage {
    pub dags: Vec<Dag>,
    pub datasets: Vec<Dataset>,
    pub edges: Vec<Edge>,
    pub links: Vec<Link>,
    /// How many more DAGs and datasets belong here.
    pub left_out: usize,
    /// What may be holding up the DAG that was asked about, nearest first.
    pub suspects: Vec<Suspect>,
}

/// A trouble behind an input that has not arrived. It is about a dataset, or about a DAG and perhaps its run and task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    pub trouble: Trouble,
    /// A whole clause, as `load_orders failed`.
    pub text: String,
    pub detail: Option<String>,
    pub dataset: Option<DatasetName>,
    pub dag: Option<DagId>,
    pub run_id: Option<RunId>,
    pub task: Option<Name>,
    pub at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    Missing,
    Paused,
    Failed,
    Running,
    Queued,
    Skipped,
    Broken,
    Late,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edge {
    pub dag: DagId,
    pub dataset: DatasetName,
    pub kind: EdgeKind,
    /// The dataset's events that no run of the DAG has claimed yet.
    pub pending: u64,
}

/// `produces` leads from the DAG to the dataset, and the others the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    Triggers,
    Requires,
    Awaits,
    Produces,
}

/// From one DAG to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub from: DagId,
    pub to: DagId,
    pub kind: LinkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkKind {
    AwaitedBy,
    Starts,
}
