//! What the engine decided: changes to commit together, and effects to release afterwards.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pitot_model::definition::{Dag, Sender};
use pitot_model::record::{
    Alert, AlertCause, AlertKind, Attempt, Delivery, Detour, Event, EventSeq, Fate, FeedItem, InstanceIndex, NeedMet,
    NewEvent, Pool, RunKey, RunState, StateChange, TaskState,
};
use pitot_model::scheduling::{Assignment, Changes, Cursor, Kill, OutputKey, Purge, Question, StoredRun, TaskRow};
use pitot_model::{DagId, JsonMap, Name};
use serde_json::Value;

use crate::catalog::Catalog;
use crate::detours;
use crate::events::Pending;
use crate::runs::ActiveRuns;
use crate::tasks::ActiveRun;

/// All that the engine decided between two calls of [`crate::Engine::take_batch`].
#[derive(Debug, Default)]
pub struct Batch {
    /// What to write to the store, in one transaction.
    pub changes: Changes,
    /// What to do once `changes` is committed, and not before.
    pub effects: Effects,
    /// The DAGs whose sliced work this batch completes, each with the number of runs that the work has cancelled.
    pub finished_work: BTreeMap<DagId, usize>,
}

/// The messages to send after a batch is committed.
#[derive(Debug, Default)]
pub struct Effects {
    /// Tasks to offer to the workers. The engine sends one again if no worker takes it.
    pub assignments: Vec<Assignment>,
    /// Attempts that their workers must stop.
    pub kills: Vec<Kill>,
    /// Deferred tasks that the triggerer must start to check.
    pub waits_begun: Vec<Attempt>,
    /// Deferred tasks that the triggerer must stop checking. A wait may begin and end in the same batch.
    pub waits_ended: Vec<Attempt>,
    /// Whether a dataset's definition changed, so that the watchers must be read again from the store.
    pub watches_changed: bool,
    /// Lookups in the store. Their answers must be the engine's next inputs.
    pub questions: Vec<Question>,
}

/// The batch under construction, with the cursor that it moves.
#[derive(Default)]
pub(crate) struct OpenBatch {
    changes: Changes,
    effects: Effects,
    cursor: Cursor,
    has_cursor_moved: bool,
}

impl OpenBatch {
    pub fn at(cursor: Cursor) -> Self {
        Self { cursor, ..Self::default() }
    }

    /// Returns the batch and starts the next. Each record that changed is copied in once, as it stands now.
    pub fn close(&mut self, catalog: &mut Catalog, runs: &mut ActiveRuns) -> Batch {
        let Self { mut changes, effects, cursor, has_cursor_moved } = std::mem::replace(self, Self::at(self.cursor));
        changes.cursor = has_cursor_moved.then_some(cursor);
        catalog.write_changes(&mut changes);
        runs.write_changes(&mut changes);
        changes.counts.runs.retain(|_, moved| *moved != 0);
        changes.counts.tasks.retain(|_, moved| *moved != 0);
        Batch { changes, effects, ..Batch::default() }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// Moves the cursor to an event. Returns false if that event has been read before.
    pub fn advance_cursor(&mut self, seq: EventSeq) -> bool {
        let is_new = seq > self.cursor.folded;
        if is_new {
            self.cursor.folded = seq;
            self.has_cursor_moved = true;
        }
        is_new
    }

    /// Returns a key that has never been used.
    pub fn new_run_key(&mut self) -> RunKey {
        self.cursor.last_run += 1;
        self.has_cursor_moved = true;
        self.cursor.last_run
    }

    pub fn add_version(&mut self, version: Name, dag: Arc<Dag>) {
        self.changes.versions.push((version, dag));
    }

    pub fn delete_dag(&mut self, dag: DagId) {
        self.changes.deleted_dags.push(dag);
    }

    /// Deletes some of a DAG's runs, and then asks whether any are left.
    pub fn purge(&mut self, purge: Purge) {
        self.ask(Question::HasRunsThrough { dag: purge.dag.clone(), through: purge.through });
        self.changes.purges.push(purge);
    }

    /// Stores a pool or, with `None`, deletes it.
    pub fn set_pool(&mut self, name: Name, pool: Option<Pool>) {
        self.changes.pools.insert(name, pool);
    }

    /// Puts an event in the feed.
    pub fn announce_event(&mut self, event: Event) {
        self.changes.feed.push(FeedItem::Dataset(Box::new(event)));
    }

    /// Counts an event in its dataset's activity.
    pub fn count_event(&mut self, event: &Pending) {
        let activity = self.changes.activity.entry(event.dataset.clone()).or_default();
        activity.events += 1;
        activity.last_seq = event.seq;
        activity.last_at = event.stored_at;
    }

    pub fn set_fate(&mut self, seq: EventSeq, dag: &DagId, fate: Fate) {
        self.changes.fates.insert((seq, dag.clone()), fate);
    }

    pub fn add_need_met(&mut self, need_met: NeedMet) {
        self.changes.needs_met.insert(need_met);
    }

    pub fn add_event(&mut self, event: NewEvent) {
        self.changes.events.push(event);
    }

    /// Counts a run's new state and puts it in the feed. `old` is `None` for a new run.
    pub fn announce_run(&mut self, run: &ActiveRun, old: Option<RunState>) {
        let state = run.record.state;
        if let Some(old) = old {
            *self.changes.counts.runs.entry(old).or_default() -= 1;
        }
        *self.changes.counts.runs.entry(state).or_default() += 1;
        let change = run.record.state_change(state, run.record.detail.note.clone());
        self.changes.feed.push(FeedItem::Run(StateChange { detour: detours::of_run(&run.record, old), ..change }));
    }

    /// Stores a run that is not in memory, in place of `old`. The counts and the feed follow what differs.
    pub fn replace_run(&mut self, old: Option<&StoredRun>, new: &StoredRun) {
        let run = &new.run;
        let mut old_states = HashMap::new();
        if let Some(old) = old {
            *self.changes.counts.runs.entry(old.run.state).or_default() -= 1;
            for (_, instance) in &old.tasks {
                self.count_task(instance.state, -1);
                old_states.insert((&old.dag.tasks[instance.task as usize].id, instance.map_index), instance.state);
            }
            self.changes.relaid_runs.push(run.key);
        }
        for (instance_index, instance) in new.tasks.iter().cloned() {
            let id = new.dag.tasks[instance.task as usize].id.clone();
            self.count_task(instance.state, 1);
            if old_states.get(&(&id, instance.map_index)).copied().unwrap_or_default() != instance.state {
                let change = run.task_change(&id, &instance);
                self.changes.feed.push(FeedItem::Task(StateChange { detour: Some(Detour::InAirflow), ..change }));
            }
            self.changes.tasks.push(TaskRow { run: run.key, instance_index, id, instance });
        }
        *self.changes.counts.runs.entry(run.state).or_default() += 1;
        if old.is_none_or(|old| old.run.state != run.state) {
            self.changes.feed.push(FeedItem::Run(run.state_change(run.state, None)));
        }
        self.changes.runs.push(run.clone());
    }

    /// Stores the XComs of one instance of a run that [`Self::replace_run`] stores.
    pub fn set_xcoms(&mut self, instance: OutputKey, xcoms: JsonMap) {
        self.changes.copied_xcoms.insert(instance, xcoms);
    }

    pub fn delete_run(&mut self, key: RunKey) {
        self.changes.deleted_runs.push(key);
    }

    /// Counts an instance's new state and, unless that is `scheduled`, puts it in the feed.
    pub fn announce_task(&mut self, run: &ActiveRun, index: InstanceIndex, old: TaskState) {
        let instance = run.instance(index);
        self.count_task(old, -1);
        self.count_task(instance.state, 1);
        if instance.state != TaskState::Scheduled {
            let change = run.record.task_change(&run.task(index).id, instance);
            self.changes.feed.push(FeedItem::Task(StateChange { detour: detours::of_task(instance, old), ..change }));
        }
    }

    /// Instances in `none` are not counted, since most of them have no row.
    fn count_task(&mut self, state: TaskState, by: i64) {
        if state != TaskState::None {
            *self.changes.counts.tasks.entry(state).or_default() += by;
        }
    }

    /// Deletes a run's task rows, because it has moved to another version. The instances in `dropped` have no place
    /// in that version, so they also lose their outputs and leave the counts. Their tries go into the history.
    pub fn replace_task_rows(&mut self, key: RunKey, dropped: Vec<TaskRow>) {
        for row in dropped {
            let instance = &row.instance;
            self.count_task(instance.state, -1);
            let output = OutputKey { run: key, task: row.id.clone(), map_index: instance.map_index, is_item: false };
            self.changes.outputs.insert(output, None);
            // A try that was cleared, or that awaits a retry, is in the history already.
            if instance.state.is_finished() && instance.try_number > instance.cleared_at_try {
                self.add_past_try(row);
            }
        }
        self.changes.relaid_runs.push(key);
    }

    pub fn add_past_try(&mut self, row: TaskRow) {
        self.changes.past_tries.push(row);
    }

    /// Stores an instance's output or, with `None`, deletes it.
    pub fn set_output(&mut self, run: &ActiveRun, index: InstanceIndex, value: Option<Value>) {
        let task = run.task(index).id.clone();
        let map_index = run.instance(index).map_index;
        self.changes.outputs.insert(OutputKey { run: run.record.key, task, map_index, is_item: false }, value);
    }

    /// Stores the item that one instance of a mapped task runs for.
    pub fn set_item(&mut self, run: RunKey, task: Name, map_index: u32, item: Value) {
        self.changes.outputs.insert(OutputKey { run, task, map_index: Some(map_index), is_item: true }, Some(item));
    }

    /// Stores an alert once for each of its senders. `run` and `instance_index` say what their templates see.
    pub fn add_alert(
        &mut self,
        alert: Alert,
        senders: &[Sender],
        run: Option<RunKey>,
        instance_index: Option<InstanceIndex>,
        cause: Option<AlertCause>,
    ) {
        let delivery =
            |sender: &Sender| Delivery { alert: alert.clone(), sender: sender.clone(), run, instance_index, cause };
        self.changes.deliveries.extend(senders.iter().map(delivery));
        match alert.kind {
            // It is not known yet whether the run will miss its deadline.
            AlertKind::SlaMiss if matches!(cause, Some(AlertCause::Deadline(_))) => {}
            AlertKind::SlaMiss | AlertKind::Late | AlertKind::Expired | AlertKind::Deploy => {
                self.changes.feed.push(FeedItem::Alert(Box::new(alert)));
            }
            // The feed already shows ends and retries, as changes of state.
            AlertKind::Failure | AlertKind::Retry | AlertKind::Success | AlertKind::Skip => {}
        }
    }

    pub fn ask(&mut self, question: Question) {
        self.effects.questions.push(question);
    }

    pub fn assign(&mut self, assignment: Assignment) {
        self.effects.assignments.push(assignment);
    }

    pub fn kill(&mut self, kill: Kill) {
        self.effects.kills.push(kill);
    }

    pub fn begin_wait(&mut self, attempt: Attempt) {
        self.effects.waits_begun.push(attempt);
    }

    pub fn end_wait(&mut self, attempt: Attempt) {
        self.effects.waits_ended.push(attempt);
    }

    pub fn reload_watches(&mut self) {
        self.effects.watches_changed = true;
    }
}
