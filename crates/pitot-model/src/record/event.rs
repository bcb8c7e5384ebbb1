//! Dataset events, where they came from, and what became of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::{InvalidValue, check_json, check_name};
use crate::time::{Interval, Time};
use crate::{DagId, DatasetName, Name, PackedMap, RunId, limits};

/// An event's place in the store's order.
pub type EventSeq = u64;

/// The source of every event that a task's outlet emits. Its id begins with the run's key and a dot.
pub const OUTLET_SOURCE: &str = "pitot:outlet";

/// The source of every event that a watcher emits.
pub const WATCH_SOURCE: &str = "pitot:watch";

/// The source of every replay. Its id begins with the number of the original and an `@`.
pub const REPLAY_SOURCE: &str = "pitot:replay";

/// The reason that is stored with an event that a paused DAG has dropped. Stored fates are found by this text.
pub const DROPPED_WHILE_PAUSED: &str = "the DAG was paused (while_paused: drop)";

/// A dataset event on its way to the store. Its dataset, source and id together tell it from any other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewEvent {
    /// The dataset that has new data.
    pub dataset: DatasetName,
    /// Names the producer, within which `id` is unique.
    pub source: String,
    /// The producer's id for the event. A repeat with the same id changes nothing.
    pub id: String,
    /// The part of the dataset that is new, such as a day.
    pub partition: Option<String>,
    /// The producer's clock, which decides nothing.
    pub time: Option<Time>,
    /// The producer's own data, which tasks can read.
    pub extra: PackedMap,
    /// What Pitot adds about the event's descent.
    pub origin: Origin,
}

impl NewEvent {
    /// A replay starts runs, but is not new data: it meets no requirement or wait, and makes no dataset fresh.
    pub fn is_replay(&self) -> bool {
        self.source == REPLAY_SOURCE
    }

    /// Returns the number of the event that this one is a replay of.
    pub fn replay_of(&self) -> Option<EventSeq> {
        self.id.split_once('@').filter(|_| self.is_replay())?.0.parse().ok()
    }

    /// Refuses an event that is past the limits, with the cause.
    pub fn check(&self) -> Result<(), InvalidValue> {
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

/// An event that has been stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The number that the store gave it.
    pub seq: EventSeq,
    /// When it was stored, by Pitot's clock.
    pub stored_at: Time,
    /// The event as it was published.
    pub body: NewEvent,
}

/// What Pitot itself knows of where an event came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// Set if a task's outlet emitted the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub producer: Option<Box<Producer>>,
    /// The DAGs of a dataset cycle that it has already passed through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "passed")]
    pub ancestor_dags: Vec<DagId>,
    /// Set on a replay that is meant for one DAG.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_for: Option<DagId>,
    /// Set if an Airflow task emitted the event through aliases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<Box<AliasRoute>>,
}

/// The way of an event through asset aliases. The event is stored once for its asset, and once for each alias.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AliasRoute {
    /// The asset that has new data.
    pub dataset: DatasetName,
    /// The aliases to which the task added the asset.
    pub aliases: Vec<DatasetName>,
}

/// The task whose outlet emitted an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Producer {
    /// The id of the task's DAG.
    pub dag: DagId,
    /// The id of the task's run.
    pub run_id: RunId,
    /// The task's id.
    pub task: Name,
    /// The logical date of the task's run.
    pub logical_date: Time,
    /// The data interval of the task's run.
    pub interval: Interval,
}

/// What became of an event, for one DAG that listens to its dataset.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// The event waits for a run to claim it.
    Pending,
    /// This run has claimed the event.
    Claimed(super::RunKey),
    /// No run will claim the event.
    Dropped {
        /// The policy or command that dropped it, in words.
        reason: Box<str>,
    },
}

/// Says that an event met a run's `requires` or, with a task, its `wait_dataset`. This does not use the event up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NeedMet {
    /// The run that waited.
    pub run: super::RunKey,
    /// The label of the task that waited.
    pub task: Option<Name>,
    /// The event that ended the wait.
    pub seq: EventSeq,
}

/// An event as users see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EventView {
    /// The event's number in the order of storing.
    pub seq: EventSeq,
    /// The producer's id for the event, unique within its dataset and source.
    pub id: String,
    /// The dataset that has new data.
    pub dataset: DatasetName,
    /// Who or what sent the event.
    pub source: String,
    /// The part of the dataset that is new, such as a day.
    pub partition: Option<String>,
    /// The producer's time, or else `stored_at`.
    pub time: Time,
    /// When Pitot stored the event.
    pub stored_at: Time,
    /// The producer's own data.
    pub extra: PackedMap,
    /// The task that emitted the event, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub producer: Option<Box<Producer>>,
    /// The `seq` of the original, if the event is a replay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<EventSeq>,
}

impl EventView {
    /// The key in `extra` under which watchers name a file or an object.
    pub const FILE: &str = "key";

    /// Returns the name of the file or object that the event is about.
    pub fn file(&self) -> Option<&str> {
        self.extra.get(Self::FILE)?.as_str()
    }
}

impl Event {
    /// Returns the event in the form that the API and the feed show.
    pub fn view(&self) -> EventView {
        let NewEvent { dataset, source, id, partition, time, extra, origin } = self.body.clone();
        let seq = self.seq;
        let stored_at = self.stored_at;
        let time = time.unwrap_or(stored_at);
        let replay_of = self.body.replay_of();
        EventView { seq, id, dataset, source, partition, time, stored_at, extra, producer: origin.producer, replay_of }
    }
}
