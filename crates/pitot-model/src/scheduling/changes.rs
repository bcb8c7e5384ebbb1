//! What the scheduler writes to the store in one commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definition::Dag;
use crate::record::{
    DagRecord, DatasetRecord, Delivery, EventSeq, Fate, FeedItem, InstanceIndex, NeedMet, NewEvent, Pool, Run, RunKey,
    RunState, TaskInstance, TaskState,
};
use crate::time::Time;
use crate::{DagId, DatasetName, Name};

/// To be applied in the order of the fields.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    pub cursor: Option<Cursor>,
    pub versions: Vec<(Name, Arc<Dag>)>,
    pub dags: Vec<DagRecord>,
    pub datasets: Vec<DatasetRecord>,
    pub activity: BTreeMap<DatasetName, Activity>,
    /// `None` deletes.
    pub pools: BTreeMap<Name, Option<Pool>>,
    pub runs: Vec<Run>,
    /// Runs whose task rows are dropped, since `tasks` lays them out anew for another version.
    pub relaid_runs: Vec<RunKey>,
    pub tasks: Vec<TaskRow>,
    /// Tries that a retry or a clear has superseded, as they ended.
    pub past_tries: Vec<TaskRow>,
    /// `None` deletes.
    pub outputs: BTreeMap<OutputKey, Option<Value>>,
    pub fates: BTreeMap<(EventSeq, DagId), Fate>,
    pub needs_met: BTreeSet<NeedMet>,
    pub events: Vec<NewEvent>,
    pub deliveries: Vec<Delivery>,
    pub feed: Vec<FeedItem>,
    /// How the number of runs and tasks in each state has moved.
    pub counts: Counts,
    pub deleted_runs: Vec<RunKey>,
    pub deleted_dags: Vec<DagId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    /// Events up to this one have been given their fates.
    pub folded: EventSeq,
    pub last_run: RunKey,
}

/// The events of one dataset in one batch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub events: u64,
    pub last_seq: EventSeq,
    pub last_at: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskRow {
    pub run: RunKey,
    pub instance_index: InstanceIndex,
    pub id: Name,
    pub instance: TaskInstance,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OutputKey {
    pub run: RunKey,
    pub task: Name,
    pub map_index: Option<u32>,
    /// The item that a mapped instance runs for, as opposed to what it returns.
    pub is_item: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub runs: BTreeMap<RunState, i64>,
    pub tasks: BTreeMap<TaskState, i64>,
}
