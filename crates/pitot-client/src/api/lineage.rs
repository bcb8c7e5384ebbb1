//! Datasets, and the graph that they form with DAGs.

use pitot_model::record::{EventSeq, WatchStatus};
pub use pitot_model::record::{Suspect, Trouble};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Dag;

/// A dataset that a file names, or that has had an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dataset {
    /// Its name.
    pub dataset: DatasetName,
    /// The text of its declaration.
    pub description: Option<String>,
    /// How many events it has had.
    pub events: u64,
    /// The `seq` of its newest event. Null if it has had none.
    pub last_seq: Option<EventSeq>,
    /// When its newest event was stored.
    pub last_event_at: Option<Time>,
    /// How often it is declared to have an event, such as `1h`.
    pub freshness: Option<String>,
    /// Whether it has had no event within its `freshness`.
    pub late: bool,
    /// The state of its watcher, if it has one.
    pub watch: Option<WatchStatus>,
}

/// The graph of DAGs and datasets, or a part of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lineage {
    /// The DAGs that are shown, each with its latest run.
    pub dags: Vec<Dag>,
    /// The datasets that are shown.
    pub datasets: Vec<Dataset>,
    /// The arrows between a DAG and a dataset.
    pub edges: Vec<Edge>,
    /// The arrows between two DAGs.
    pub links: Vec<Link>,
    /// How many more DAGs and datasets belong here, but did not fit.
    pub left_out: usize,
    /// What may be holding up the DAG that was asked about, with the most telling cause first.
    pub suspects: Vec<Suspect>,
}

/// An arrow between a DAG and a dataset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edge {
    /// The DAG at one end.
    pub dag: DagId,
    /// The dataset at the other end.
    pub dataset: DatasetName,
    /// How they are related, which also sets the direction.
    pub kind: EdgeKind,
    /// The dataset's events that no run of the DAG has claimed yet.
    pub pending: u64,
}

/// `produces` leads from the DAG to the dataset, and the others the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    /// The dataset is in the DAG's `triggered_by`.
    Triggers,
    /// The dataset is in the DAG's `requires`.
    Requires,
    /// A `wait_dataset` task of the DAG waits for the dataset.
    Awaits,
    /// A task of the DAG has the dataset as an outlet.
    Produces,
}

/// An arrow from one DAG to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    /// The upstream DAG.
    pub from: DagId,
    /// The downstream DAG.
    pub to: DagId,
    /// How they are related.
    pub kind: LinkKind,
}

/// How one DAG depends on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkKind {
    /// A `wait_task` task of the downstream DAG waits for the upstream one.
    AwaitedBy,
    /// A `trigger_dag` task of the upstream DAG starts the downstream one.
    Starts,
}
