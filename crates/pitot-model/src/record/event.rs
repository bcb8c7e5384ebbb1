use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::{check_json, check_name};
use crate::time::{Interval, Time};
use crate::{DagId, DatasetName, Name, PackedMap, RunId, limits};

/// An event's place in the store's order.
pub type EventSeq = u64;

/// The source of every replay.
pub const REPLAY_SOURCE: &str = "pitot:replay";

/// A dataset event on its way to the store. Its dataset, source and id together tell it from any other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewEvent {
    pub dataset: DatasetName,
    pub source: String,
    pub id: String,
    pub partition: Option<String>,
    /// The producer's clock, which decides nothing.
    pub time: Option<Time>,
    pub extra: PackedMap,
    pub origin: Origin,
}

impl NewEvent {
    /// A replay starts runs, but is not new data: it meets no requirement or wait, and makes no dataset fresh.
    pub fn is_replay(&self) -> bool {
        self.source == REPLAY_SOURCE
    }

    /// Refuses an event that is past the limits, with the cause.
    pub fn check(&self) -> Result<(), String> {
        check_name("dataset", &self.dataset, limits::EVENT_FIELD_BYTES)?;
        check_name("source", &self.source, limits::EVENT_FIELD_BYTES)?;
        check_name("id", &self.id, limits::EVENT_FIELD_BYTES)?;
        if let Some(partition) = &self.partition {
            check_name("partition", partition, limits::EVENT_FIELD_BYTES)?;
        }
        match self.extra.is_empty() {
            true => Ok(()),
            false => check_json("extra", &Value::Object(self.extra.unpack()), limits::EXTRA_BYTES),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub seq: EventSeq,
    pub stored_at: Time,
    pub body: NewEvent,
}

/// What Pitot itself knows of where an event came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub producer: Option<Box<Producer>>,
    /// The DAGs of a dataset cycle that it has already passed through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "passed")]
    pub ancestor_dags: Vec<DagId>,
    /// Set on a replay that is meant for one DAG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_for: Option<DagId>,
}

/// The task whose outlet emitted an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Producer {
    pub dag: DagId,
    pub run_id: RunId,
    pub task: Name,
    pub logical_date: Time,
    pub interval: Interval,
}

/// What became of an event, for one DAG that listens to its dataset.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Pending,
    Claimed(super::RunKey),
    Dropped { reason: Box<str> },
}

/// Says that an event met a run's `requires` or, with a task, its `wait_dataset`. This does not use the event up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NeedMet {
    pub run: super::RunKey,
    /// The label of the task that waited.
    pub task: Option<Name>,
    pub seq: EventSeq,
}

/// An event as users see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventView {
    pub seq: EventSeq,
    pub id: String,
    pub dataset: DatasetName,
    pub source: String,
    pub partition: Option<String>,
    /// The producer's time, or else `stored_at`.
    pub time: Time,
    pub stored_at: Time,
    pub extra: PackedMap,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub producer: Option<Box<Producer>>,
}

impl Event {
    pub fn view(&self) -> EventView {
        let NewEvent { dataset, source, id, partition, time, extra, origin } = self.body.clone();
        let seq = self.seq;
        let stored_at = self.stored_at;
        let time = time.unwrap_or(stored_at);
        EventView { seq, id, dataset, source, partition, time, stored_at, extra, producer: origin.producer }
    }
}
