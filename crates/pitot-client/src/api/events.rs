//! Events: published, accounted for and streamed.

use pitot_model::record::{DeadLetter, EventSeq, EventView, RunState};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, JsonMap, Name, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A dataset event to publish. Space around its dataset, id, source and partition is dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    /// The dataset's name. It need not be declared.
    pub dataset: String,
    /// Give one to make a repeat harmless. Without it, the event gets a new one.
    pub id: Option<String>,
    /// Tells this producer's ids from those of others. It is `api` unless given.
    pub source: Option<String>,
    /// The part of the dataset that has changed, such as a date.
    pub partition: Option<String>,
    /// When it happened, by the producer's clock.
    pub time: Option<Time>,
    /// Data that tasks see as `event.extra`.
    #[serde(default)]
    pub extra: JsonMap,
}

/// The answer to a publication, sent once its events are in the store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    /// How many of the events were new.
    pub accepted: usize,
    /// How many of the events the store had already.
    pub duplicates: usize,
    /// A receipt for each event, in the order of the request.
    pub events: Vec<Receipt>,
    /// Says that no DAG uses the dataset of an event. Only a request with `warn` gets one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// Confirms that one event is in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// The dataset's name, as stored.
    pub dataset: DatasetName,
    /// The id that was given, or else the one that Pitot made.
    pub id: String,
    /// The store had it already, and nothing changed.
    pub duplicate: bool,
}

/// An event with what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEntry {
    /// The event as it was stored.
    #[serde(flatten)]
    pub event: EventView,
    /// One for each DAG that listened when the event came, and then the runs whose `requires` or `wait_dataset` it met.
    pub fates: Vec<Fate>,
    /// The `seq` of its first replays, up to 100. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replays: Option<Vec<EventSeq>>,
}

/// A dead letter with what became of its input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListedDeadLetter {
    /// The dead letter as it was stored.
    #[serde(flatten)]
    pub letter: DeadLetter,
    /// The `seq` of the event that a watcher emitted for the item after all, once the cause was mended.
    pub resolved_by: Option<EventSeq>,
}

/// What became of an event for one DAG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum Fate {
    /// No run of the DAG has claimed the event yet.
    Pending {
        /// The DAG that holds it.
        dag: DagId,
    },
    /// A run of the DAG has taken the event, so no other run of it will.
    Claimed {
        /// The run's DAG.
        dag: DagId,
        /// The run that claimed it.
        run_id: RunId,
        /// The run's state now. Null if the run has been deleted.
        state: Option<RunState>,
        /// How many task instances have failed in the run, if it has succeeded all the same. Left out when it is 0.
        #[serde(default, skip_serializing_if = "super::is_zero")]
        failed_tasks: u64,
    },
    /// The DAG will start no run for the event.
    Dropped {
        /// The DAG that dropped it.
        dag: DagId,
        /// The policy or command that dropped it.
        reason: String,
    },
    /// The event met the run's `requires` or, with `task`, that task's `wait_dataset`. This does not use it up.
    Met {
        /// The run's DAG.
        dag: DagId,
        /// The run that needed it.
        run_id: RunId,
        /// The run's state now.
        state: RunState,
        /// How many task instances have failed in the run, if it has succeeded all the same. Left out when it is 0.
        #[serde(default, skip_serializing_if = "super::is_zero")]
        failed_tasks: u64,
        /// The `wait_dataset` task that it met, or null for the DAG's `requires`.
        task: Option<Name>,
    },
}

/// The options for publishing a copy of an event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// Only this DAG gets the replay.
    pub dag: Option<DagId>,
}

/// A structured CloudEvent of the stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StreamEvent {
    /// The version of CloudEvents, which is `1.0`.
    pub specversion: String,
    /// Its position in the stream. Give it as `Last-Event-ID` or `after` to go on from there.
    pub id: String,
    /// Identifies the installation.
    pub source: String,
    /// Such as `pitot.dataset`, `pitot.run.success` or `pitot.task.failed`.
    #[serde(rename = "type")]
    pub kind: String,
    /// What it is about, such as a dataset or a run.
    pub subject: String,
    /// When Pitot recorded it.
    pub time: Time,
    /// Always `application/json`.
    pub datacontenttype: String,
    /// The details, whose fields depend on the type.
    pub data: Value,
}

/// How far the stream has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Position {
    /// The id of the newest event of the stream.
    pub position: u64,
}

/// The answer to a request of Azure's Event Grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum EventGridAnswer {
    /// Accepts a new subscription.
    Validation {
        /// The code that Event Grid has sent.
        #[serde(rename = "validationResponse")]
        validation_response: String,
    },
    /// The events were taken.
    Done(super::Done),
}
