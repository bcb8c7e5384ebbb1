//! What the engine decided: changes to commit together, and effects to release afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Engine, Question};
use crate::Name;
use crate::definition::Dag;
use crate::record::{
    Attempt, DagRecord, DatasetRecord, Delivery, EventSeq, Fate, NeedMet, NewEvent, News, Pool, Run, RunKey, RunState,
    Slot, TaskRun, TaskState,
};
use crate::time::Time;

#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Changes,
    pub effects: Effects,
}

/// To be applied in the order of the fields.
#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    pub cursor: Option<Cursor>,
    pub versions: Vec<(Name, Arc<Dag>)>,
    pub dags: Vec<DagRecord>,
    pub datasets: Vec<DatasetRecord>,
    pub activity: BTreeMap<Name, Activity>,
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
    pub fates: BTreeMap<(EventSeq, Name), Fate>,
    pub needs_met: BTreeSet<NeedMet>,
    pub events: Vec<NewEvent>,
    pub deliveries: Vec<Delivery>,
    pub feed: Vec<News>,
    /// How the number of runs and tasks in each state has moved.
    pub counts: Counts,
    pub deleted_runs: Vec<RunKey>,
    pub deleted_dags: Vec<Name>,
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
    pub slot: Slot,
    pub id: Name,
    pub instance: TaskRun,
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

#[derive(Debug, Default)]
pub struct Effects {
    pub assignments: Vec<Assignment>,
    pub kills: Vec<Kill>,
    pub waits_begun: Vec<Attempt>,
    pub waits_ended: Vec<Attempt>,
    pub watches_changed: bool,
    pub questions: Vec<Question>,
}

/// A task for any worker that serves `queue`. The worker reads the rest from the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: Attempt,
    pub queue: Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kill {
    pub attempt: Attempt,
    pub worker: Name,
}

/// Records that have changed. Each is copied into the batch once, as it stands at the end.
#[derive(Default)]
pub(super) struct Dirty {
    pub cursor: bool,
    pub dags: BTreeSet<Name>,
    pub datasets: BTreeSet<Name>,
    pub runs: Vec<RunKey>,
    pub tasks: Vec<(RunKey, Slot)>,
    /// Runs that leave memory with this batch, if they are finished by then.
    pub retiring: Vec<RunKey>,
}

impl Engine {
    pub(super) fn seal_batch(&mut self) -> Batch {
        let (mut batch, mut dirty) = (std::mem::take(&mut self.batch), std::mem::take(&mut self.dirty));
        dirty.runs.sort_unstable();
        dirty.runs.dedup();
        dirty.tasks.sort_unstable();
        dirty.tasks.dedup();
        // A run that was laid out anew may have fewer slots than it had.
        dirty.tasks.retain(|(key, slot)| self.run(*key).all_slots().contains(slot));

        let changes = &mut batch.changes;
        changes.cursor = dirty.cursor.then_some(self.cursor);
        changes.dags = dirty.dags.iter().map(|id| self.dags[id].record.clone()).collect();
        changes.datasets = dirty.datasets.iter().map(|name| self.datasets[name].clone()).collect();
        changes.runs = dirty.runs.iter().map(|&key| self.run(key).record.clone()).collect();
        changes.tasks = dirty.tasks.iter().map(|&(key, slot)| self.run(key).row(slot)).collect();
        changes.counts.runs.retain(|_, moved| *moved != 0);
        changes.counts.tasks.retain(|_, moved| *moved != 0);

        for key in dirty.retiring {
            if self.runs.get(&key).is_some_and(|run| run.record.state.is_finished()) {
                self.evict(key);
            }
        }
        for id in &batch.changes.deleted_dags {
            self.dags.remove(id);
            self.stirred.remove(id);
        }
        batch
    }

    fn evict(&mut self, key: RunKey) {
        self.hand_past_to_followers(key);
        self.stop_following(key);
        if let Some(run) = self.runs.remove(&key) {
            self.conf_bytes -= run.record.detail.conf_bytes();
            self.dag_mut(&run.record.dag).runs.remove(&run.record.run_id);
        }
    }
}
