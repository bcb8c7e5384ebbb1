//! What the scheduler writes to the store in one commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reply;
use crate::definition::Dag;
use crate::record::{
    AuditEntry, DagRecord, DatasetRecord, Delivery, EventSeq, Fate, FeedItem, InstanceIndex, NeedMet, NewEvent, Pool,
    ProjectStatus, Run, RunKey, RunState, TaskInstance, TaskState,
};
use crate::time::Time;
use crate::{DagId, DatasetName, Name};

/// Everything that one batch changes. The store applies it in the order of the fields.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// The scheduler's new position, if it has moved.
    pub cursor: Option<Cursor>,
    /// New DAG definitions, each under its version.
    pub versions: Vec<(Name, Arc<Dag>)>,
    /// The DAG records that are new or changed.
    pub dags: Vec<DagRecord>,
    /// The dataset records that are new or changed.
    pub datasets: Vec<DatasetRecord>,
    /// The state of all projects, if that of any has changed.
    pub projects: Option<Vec<ProjectStatus>>,
    /// What to add to each dataset's totals.
    pub activity: BTreeMap<DatasetName, Activity>,
    /// The pools that are new or changed. `None` deletes the pool.
    pub pools: BTreeMap<Name, Option<Pool>>,
    /// The runs that are new or changed.
    pub runs: Vec<Run>,
    /// Runs whose task rows are dropped, since `tasks` lays them out anew for another version.
    pub relaid_runs: Vec<RunKey>,
    /// The task instances that are new or changed.
    pub tasks: Vec<TaskRow>,
    /// Tries that a retry or a clear has superseded, as they ended.
    pub past_tries: Vec<TaskRow>,
    /// The XComs of the instances of runs that were copied from Airflow. They replace all that those runs had.
    pub copied_xcoms: BTreeMap<OutputKey, crate::JsonMap>,
    /// The outputs and mapped items to store. `None` deletes the entry.
    pub outputs: BTreeMap<OutputKey, Option<Value>>,
    /// What became of each event, for each DAG that listens to it.
    pub fates: BTreeMap<(EventSeq, DagId), Fate>,
    /// The events that met a run's `requires` or `wait_dataset`.
    pub needs_met: BTreeSet<NeedMet>,
    /// New events, such as those of outlets and watchers.
    pub events: Vec<NewEvent>,
    /// The replies to keep for requests that may be repeated, by [`super::Terms::request`].
    pub replies: BTreeMap<Name, Reply>,
    /// The alerts to send.
    pub deliveries: Vec<Delivery>,
    /// The entries of the audit trail for the commands that this batch carries out.
    pub audit: Vec<AuditEntry>,
    /// The items to append to the feed, in order.
    pub feed: Vec<FeedItem>,
    /// How the number of runs and tasks in each state has moved.
    pub counts: Counts,
    /// The runs to delete, with all that they left behind.
    pub deleted_runs: Vec<RunKey>,
    /// A slice of the runs of each DAG that is being deleted.
    pub purges: Vec<Purge>,
    /// The DAGs to delete, with all their runs.
    pub deleted_dags: Vec<DagId>,
}

impl Changes {
    /// Whether the changes may delete any run.
    pub fn deletes_runs(&self) -> bool {
        !self.deleted_runs.is_empty() || !self.purges.is_empty() || !self.deleted_dags.is_empty()
    }
}

/// Deletes a DAG's oldest runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Purge {
    /// The DAG of the runs.
    pub dag: DagId,
    /// Runs with a higher key stay.
    pub through: RunKey,
    /// The most runs to delete.
    pub limit: usize,
}

/// The position from which a scheduler resumes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    /// Events up to this one have been given their fates.
    pub folded: EventSeq,
    /// The highest run key that has been given out.
    pub last_run: RunKey,
}

/// The events of one dataset in one batch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    /// How many events there were.
    pub events: u64,
    /// The number of the latest.
    pub last_seq: EventSeq,
    /// When the latest was stored.
    pub last_at: Time,
}

/// A task instance, with what identifies it in the store.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskRow {
    /// The run that the instance belongs to.
    pub run: RunKey,
    /// The instance's place in that run.
    pub instance_index: InstanceIndex,
    /// The id of the instance's task.
    pub id: Name,
    /// The record to store.
    pub instance: TaskInstance,
}

/// Identifies a task instance's output, or its mapped item.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OutputKey {
    /// The run that the instance belongs to.
    pub run: RunKey,
    /// The id of the instance's task.
    pub task: Name,
    /// Set for an instance of a mapped task.
    pub map_index: Option<u32>,
    /// The item that a mapped instance runs for, as opposed to what it returns.
    pub is_item: bool,
}

/// Numbers of runs and of task instances, by state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// The number of runs in each state.
    pub runs: BTreeMap<RunState, i64>,
    /// The number of task instances in each state.
    pub tasks: BTreeMap<TaskState, i64>,
}
