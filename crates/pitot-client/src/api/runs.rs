//! Runs, their tasks, and backfills.

use std::collections::BTreeMap;

use pitot_model::record::{EndedBy, EventSeq, EventView, RunKind, RunState, TaskState};
use pitot_model::scheduling::Reprocess;
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, JsonMap, Name, PackedMap, RunId, WorkerId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    pub run_id: Option<RunId>,
    /// A date or an instant; UTC unless it has an offset.
    pub logical_date: Option<String>,
    pub partition: Option<Name>,
    pub conf: Option<JsonMap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub dag: DagId,
    pub run_id: RunId,
    pub state: RunState,
    pub kind: RunKind,
    pub logical_date: Time,
    pub data_interval_start: Time,
    pub data_interval_end: Time,
    pub partition: Option<Name>,
    pub conf: PackedMap,
    pub version: Name,
    pub backfill: Option<u64>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub note: Option<Box<str>>,
    /// The first events that it claimed, up to 100. The run's route `events` lists them all.
    pub events: Vec<EventView>,
    /// How many events it claimed.
    pub event_count: u32,
    /// The events that met its `requires` and its `wait_dataset` tasks. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_met: Option<Vec<NeedMet>>,
    /// By task id, and `id[3]` for a mapped instance. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<BTreeMap<Name, Task>>,
}

/// An event that a run waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NeedMet {
    pub seq: EventSeq,
    pub dataset: DatasetName,
    pub id: String,
    pub partition: Option<String>,
    /// The `wait_dataset` task that it met, or null for the DAG's `requires`.
    pub task: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunBrief {
    pub run_id: RunId,
    pub state: RunState,
    pub kind: RunKind,
    pub logical_date: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GridColumn {
    #[serde(flatten)]
    pub run: RunBrief,
    /// A mapped task appears once, for all its instances.
    pub tasks: BTreeMap<Name, TaskState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub state: TaskState,
    #[serde(rename = "try")]
    pub try_number: u32,
    pub kind: String,
    /// Whether its time is spent on waiting, and not on work.
    pub waits: bool,
    /// When its first try could begin. Until `started_at` it lacked a slot or, after a retry, had its earlier tries.
    pub ready_at: Option<Time>,
    /// When its latest try began.
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// When a retry or the next check is due.
    pub due_at: Option<Time>,
    pub worker: Option<WorkerId>,
    /// Why its latest try ended as it did.
    pub note: Option<Box<str>>,
    /// Set if a mark or the stop of its run gave it its state. After a mark, all its tries are among the past ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<EndedBy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// Set in a run whose outputs are too large to be shown together. The task's own route gives its output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_left_out: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskDetail {
    #[serde(flatten)]
    pub task: Task,
    /// Its output as `return_value`, and what it pushed under other keys.
    pub xcom: JsonMap,
    /// Those that a retry, a clear or a mark has superseded, oldest first.
    pub past_tries: Vec<Task>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backfill {
    pub id: u64,
    pub dag: DagId,
    pub from: Time,
    pub to: Time,
    pub runs: BTreeMap<RunState, u64>,
}
