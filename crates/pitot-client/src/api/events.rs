//! Events: published, accounted for and streamed.

use pitot_model::record::{EventView, RunState};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, JsonMap, Name, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A dataset event to publish.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    pub dataset: String,
    /// Give one to make a repeat harmless.
    pub id: Option<String>,
    pub source: Option<String>,
    pub partition: Option<String>,
    pub time: Option<Time>,
    #[serde(default)]
    pub extra: JsonMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub accepted: usize,
    pub duplicates: usize,
    /// In the order of the request.
    pub events: Vec<Receipt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub dataset: DatasetName,
    pub id: String,
    /// The store had it already, and nothing changed.
    pub duplicate: bool,
}

/// An event with what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEntry {
    #[serde(flatten)]
    pub event: EventView,
    /// One for each DAG that listened when the event came, and then the runs whose `requires` or `wait_dataset` it met.
    pub fates: Vec<Fate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum Fate {
    Pending {
        dag: DagId,
    },
    Claimed {
        dag: DagId,
        run_id: RunId,
        state: RunState,
    },
    Dropped {
        dag: DagId,
        reason: String,
    },
    /// The event met the run's `requires` or, with `task`, that task's `wait_dataset`. This does not use it up.
    Met {
        dag: DagId,
        run_id: RunId,
        state: RunState,
        task: Option<Name>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// Only this DAG gets the replay.
    pub dag: Option<DagId>,
}

/// A structured CloudEvent of the stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StreamEvent {
    pub specversion: String,
    pub id: String,
    pub source: String,
    /// Such as `pitot.dataset`, `pitot.run.success` or `pitot.task.failed`.
    #[serde(rename = "type")]
    pub kind: String,
    pub subject: String,
    pub time: Time,
    pub datacontenttype: String,
    pub data: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Position {
    /// The id of the newest event of the stream.
    pub position: u64,
}
