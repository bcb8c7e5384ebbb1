//! The JSON of the HTTP API.

use std::collections::BTreeMap;

use pitot_core::engine::{Counts, Reprocess};
use pitot_core::record::{CheckStatus, DeadLetter, EventSeq, EventView, RunKind, RunState, TaskState, WatchStatus};
use pitot_core::time::Time;
use pitot_core::{JsonMap, Name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An RFC 9457 problem, the body of every error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<Item> {
    pub items: Vec<Item>,
    /// The `cursor` of the next page.
    pub next: Option<String>,
}

/// A dataset event to publish.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Publication {
    pub dataset: String,
    /// Give one to make a repeat harmless.
    pub id: Option<String>,
    pub source: Option<String>,
    pub partition: Option<String>,
    pub time: Option<Time>,
    pub extra: JsonMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub accepted: usize,
    pub duplicates: usize,
    /// In the order of the request.
    pub events: Vec<Receipt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub dataset: Name,
    pub id: String,
    /// The store had it already, and nothing changed.
    pub duplicate: bool,
}

/// An event with what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerEntry {
    #[serde(flatten)]
    pub event: EventView,
    /// One for each DAG that listened when the event came.
    pub fates: Vec<Fate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum Fate {
    Pending { dag: Name },
    Claimed { dag: Name, run_id: Name },
    Dropped { dag: Name, reason: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// Only this DAG gets the replay.
    pub dag: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    pub run_id: Option<Name>,
    /// A date or an instant; UTC unless it has an offset.
    pub logical_date: Option<String>,
    pub partition: Option<Name>,
    pub conf: Option<JsonMap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub dag: Name,
    pub run_id: Name,
    pub state: RunState,
    pub kind: RunKind,
    pub logical_date: Time,
    pub data_interval_start: Time,
    pub data_interval_end: Time,
    pub partition: Option<Name>,
    pub conf: JsonMap,
    pub version: Name,
    pub backfill: Option<u64>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub note: Option<Box<str>>,
    pub events: Vec<EventView>,
    /// By task id, and `id[3]` for a mapped instance. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<BTreeMap<Name, Task>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub state: TaskState,
    #[serde(rename = "try")]
    pub try_number: u32,
    pub kind: String,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// Why its latest try ended as it did.
    pub note: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskDetail {
    #[serde(flatten)]
    pub task: Task,
    /// Those that a retry or a clear has superseded, oldest first.
    pub past_tries: Vec<Task>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DryRun {
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dag {
    pub dag: Name,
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
    /// In an order that they can run in. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<Vec<TaskOutline>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskOutline {
    pub task: Name,
    pub kind: String,
    pub after: Vec<Name>,
    pub outlets: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    pub dataset: Name,
    pub description: Option<String>,
    pub events: u64,
    pub last_seq: Option<EventSeq>,
    pub last_event_at: Option<Time>,
    pub freshness: Option<String>,
    pub late: bool,
    pub watch: Option<WatchStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub dag: Name,
    pub run_id: Name,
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub run_id: Option<Name>,
    pub task: Option<Name>,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewBackfill {
    /// Logical dates, inclusive; in the DAG's time zone unless they have an offset.
    pub from: String,
    pub to: String,
    #[serde(default)]
    pub reprocess: Reprocess,
    pub max_active_runs: Option<u32>,
    #[serde(default)]
    pub backwards: bool,
    pub conf: Option<JsonMap>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backfill {
    pub id: u64,
    pub dag: Name,
    pub from: Time,
    pub to: Time,
    pub runs: BTreeMap<RunState, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolSize {
    /// -1 is unlimited.
    pub slots: i64,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariableValue {
    /// Anything but a string is stored as its JSON.
    pub value: Value,
}

/// A connection or variable as the store holds it. Opening it takes the secret key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SealedSecret {
    pub kind: pitot_core::record::SecretKind,
    pub key: String,
    pub sealed: String,
}

/// The answer to a request that has only a sentence to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub message: String,
}

pub type Stats = Counts;
pub type DeadLetters = Page<DeadLetter>;

/// A structured CloudEvent of the stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub scopes: std::collections::BTreeSet<pitot_core::record::Scope>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MadeToken {
    #[serde(flatten)]
    pub record: pitot_core::record::Token,
    /// The secret itself, which is given only this once.
    pub token: String,
}
