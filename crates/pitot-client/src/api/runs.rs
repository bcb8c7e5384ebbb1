//! Runs, their tasks, and backfills.

use std::collections::BTreeMap;

use pitot_model::record::{AuditEntry, EndedBy, EventSeq, EventView, RunKind, RunState, TaskLink, TaskState};
use pitot_model::scheduling::Reprocess;
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, JsonMap, Name, PackedMap, RunId, WorkerId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A run to start by hand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    /// A second run of the DAG with the same id is refused. Without it, the run gets a new one.
    pub run_id: Option<RunId>,
    /// A date or an instant; UTC unless it has an offset.
    pub logical_date: Option<String>,
    /// The part of the data that the run is for, such as a date.
    pub partition: Option<Name>,
    /// Values that tasks see as `conf`, and that override the DAG's params.
    pub conf: Option<JsonMap>,
}

/// One run of a DAG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The id of its DAG.
    pub dag: DagId,
    /// Unique within its DAG.
    pub run_id: RunId,
    /// Its state now.
    pub state: RunState,
    /// What made it.
    pub kind: RunKind,
    /// The date that it is for, which need not be when it ran.
    pub logical_date: Time,
    /// The start of the period whose data it handles.
    pub data_interval_start: Time,
    /// The end of that period.
    pub data_interval_end: Time,
    /// The partition of its events, or the one that it was triggered with.
    pub partition: Option<Name>,
    /// The values that it was triggered with, with secrets masked.
    pub conf: PackedMap,
    /// The version of the DAG that it uses.
    pub version: Name,
    /// The commit whose files it uses. Null unless its project is from git.
    pub commit: Option<Name>,
    /// The id of the backfill that it belongs to, if any.
    pub backfill: Option<u64>,
    /// When it was first queued.
    pub created_at: Time,
    /// When a clear or a mark last queued it again, after it had ended.
    pub requeued_at: Option<Time>,
    /// How many task instances have failed, if the run has succeeded all the same. It is 0 for any other run.
    #[serde(default)]
    pub failed_tasks: u64,
    /// Whether the run has failed because it was cancelled. Left out when it is false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancelled: bool,
    /// Null until it starts.
    pub started_at: Option<Time>,
    /// Null until it ends.
    pub ended_at: Option<Time>,
    /// Pitot's remark on its state, such as why it was stopped.
    pub note: Option<Box<str>>,
    /// The first events that it claimed, up to 100. The run's route `events` lists them all.
    pub events: Vec<EventView>,
    /// How many events it claimed.
    pub event_count: u32,
    /// The first events of its outlets, up to 100. The run's route `produced` lists them all. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub produced: Option<Vec<EventView>>,
    /// The events that met its `requires` and its `wait_dataset` tasks. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_met: Option<Vec<NeedMet>>,
    /// Who triggered, cleared, marked, cancelled or approved it: the newest 100 entries. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<Vec<AuditEntry>>,
    /// Its task instances by task id, and `id[3]` for a mapped instance. Left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<BTreeMap<Name, Task>>,
    /// The tries that a retry, a clear or a mark has superseded, by task instance and oldest first. It includes those of
    /// tasks that the run's version no longer has. It holds up to 2,000 tries, and is left out of listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past_tries: Option<BTreeMap<Name, Vec<PastTry>>>,
}

/// A superseded try, in short. The route of its task has more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastTry {
    /// Its number, from 1.
    #[serde(rename = "try")]
    pub try_number: u32,
    /// The state that it ended in.
    pub state: TaskState,
    /// When the first try since the last clear could begin. A try and its retries have the same.
    pub ready_at: Option<Time>,
    /// Null if it never got a slot.
    pub started_at: Option<Time>,
    /// When it ended.
    pub ended_at: Option<Time>,
}

/// An event that a run waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NeedMet {
    /// The event's place in the order of all events.
    pub seq: EventSeq,
    /// The event's dataset.
    pub dataset: DatasetName,
    /// The id that the event's producer gave it.
    pub id: String,
    /// The event's partition, if it has one.
    pub partition: Option<String>,
    /// The `wait_dataset` task that it met, or null for the DAG's `requires`.
    pub task: Option<Name>,
}

/// A run in short, where its DAG is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunBrief {
    /// Unique within its DAG.
    pub run_id: RunId,
    /// Its state now.
    pub state: RunState,
    /// What made it.
    pub kind: RunKind,
    /// The date that it is for, which need not be when it ran.
    pub logical_date: Time,
    /// Null until it starts.
    pub started_at: Option<Time>,
    /// Null until it ends.
    pub ended_at: Option<Time>,
    /// How many task instances have failed, if the run has succeeded all the same. It is 0 for any other run.
    #[serde(default)]
    pub failed_tasks: u64,
    /// Whether the run has failed because it was cancelled. Left out when it is false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancelled: bool,
}

/// A run with the states of its tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GridColumn {
    /// The run that the column shows.
    #[serde(flatten)]
    pub run: RunBrief,
    /// The state of each task. A mapped task appears once, for all its instances.
    pub tasks: BTreeMap<Name, TaskState>,
    /// For each mapped task that has instances, how many of them are in each state.
    #[serde(default)]
    pub instances: BTreeMap<Name, BTreeMap<TaskState, u64>>,
}

/// A task instance, which is one task in one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// Its state now or, for a past try, the state that the try ended in.
    pub state: TaskState,
    /// The number of its latest try, from 1. It is 0 before the first.
    #[serde(rename = "try")]
    pub try_number: u32,
    /// What it does, such as `bash` or `wait_s3`.
    pub kind: String,
    /// Whether its time is spent on waiting, and not on work.
    pub waits: bool,
    /// Set while it waits for a person. Its route `approval` then has the question.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_approval: bool,
    /// When its first try could begin. Until `started_at` it lacked a slot or, after a retry, had its earlier tries.
    pub ready_at: Option<Time>,
    /// When its latest try began.
    pub started_at: Option<Time>,
    /// Null until it ends.
    pub ended_at: Option<Time>,
    /// When a retry or the next check is due.
    pub due_at: Option<Time>,
    /// The worker that took its latest try. Null if none did, as for a wait.
    pub worker: Option<WorkerId>,
    /// Why its latest try ended as it did.
    pub note: Option<Box<str>>,
    /// Set if a mark or the stop of its run gave it its state. After a mark, all its tries are among the past ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<EndedBy>,
    /// What it returned, with secrets masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// Set in a run whose outputs are too large to be shown together. The task's own route returns its output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_left_out: bool,
}

/// A task instance with its XComs and its earlier tries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskDetail {
    /// The instance as it is now.
    #[serde(flatten)]
    pub task: Task,
    /// Its output as `return_value`, and what it pushed under other keys.
    pub xcom: JsonMap,
    /// The tries that a retry, a clear or a mark has superseded, oldest first.
    pub past_tries: Vec<Task>,
    /// The tries for which the route `rendered` gives what ran.
    #[serde(default)]
    pub rendered_tries: Vec<u32>,
    /// The task's `links`, or those that its Airflow operator gave in the latest try.
    #[serde(default)]
    pub links: Vec<TaskLink>,
}

/// A range of past dates to run a DAG for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBackfill {
    /// The first logical date; in the DAG's time zone unless it has an offset.
    pub from: String,
    /// The last logical date, inclusive. A date alone means that whole day.
    pub to: String,
    /// Which of the dates that have a finished run to run again.
    #[serde(default)]
    pub reprocess: Reprocess,
    /// How many of the backfill's runs may be running at once. It is 10 unless given.
    pub max_active_runs: Option<u32>,
    /// Runs the newest date first.
    #[serde(default)]
    pub backwards: bool,
    /// The `conf` of the runs that it makes.
    pub conf: Option<JsonMap>,
    /// Changes nothing, and answers with the plan.
    #[serde(default)]
    pub dry_run: bool,
}

/// A backfill with its progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backfill {
    /// The number that Pitot gave it.
    pub id: u64,
    /// The DAG that it runs.
    pub dag: DagId,
    /// How far it has come.
    pub state: BackfillState,
    /// The start of its range of logical dates.
    pub from: Time,
    /// The end of that range, inclusive.
    pub to: Time,
    /// Its DAG's time zone.
    pub timezone: String,
    /// How many of its runs are in each state. A run that a later backfill has taken counts as it was before that.
    pub runs: BTreeMap<RunState, u64>,
    /// How many of its failed runs were cancelled.
    pub cancelled: u64,
}

/// The state of a backfill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BackfillState {
    /// Some of its runs have not ended.
    Running,
    /// All its runs have succeeded.
    Success,
    /// Its runs have ended, and some have failed.
    Failed,
    /// Its runs have ended, and some were cancelled.
    Cancelled,
}
