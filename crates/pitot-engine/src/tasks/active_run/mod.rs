//! A run in memory, with its task instances and the counts that follow from their states.

mod absence;
mod branching;
mod mapping;
mod rest;
mod selection;
mod verdict;
mod version_change;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pitot_model::definition::{Tally, Task};
use pitot_model::record::{Attempt, InstanceIndex, Run, RunState, TaskInstance, TaskState, task_label};
use pitot_model::scheduling::{StoredRun, TaskRow};
use pitot_model::time::{Time, later};
use pitot_model::{Name, WorkerId, partition, text};

use super::EvaluationQueue;
use crate::catalog::Plan;
use crate::dispatch::RunDispatch;
use crate::events::JoinKey;
use mapping::Mapping;

pub(crate) struct ActiveRun {
    pub record: Run,
    pub plan: Arc<Plan>,
    pub dispatch: RunDispatch,
    /// Whether a task would have begun if the DAG were not paused.
    pub is_held_by_pause: bool,
    /// The DAG's tasks in order, followed by the mapped instances. It is empty until the run first starts.
    instances: Vec<ActiveInstance>,
    unfinished: u32,
    /// The number of unfinished instances that have left `none`.
    under_way: u32,
    /// How many of those the triggerer has.
    deferred: u32,
    /// The instances of each mapped task that has been expanded.
    mappings: BTreeMap<u32, Mapping>,
}

#[derive(Default)]
struct ActiveInstance {
    record: TaskInstance,
    /// The states of its parents, except those in its own mapped group.
    upstream: Tally,
    /// The branch or short circuit that has chosen to skip it.
    skipped_by: Option<InstanceIndex>,
}

impl From<TaskInstance> for ActiveInstance {
    fn from(record: TaskInstance) -> Self {
        Self { record, ..Self::default() }
    }
}

fn is_under_way(state: TaskState) -> bool {
    state != TaskState::None && !state.is_finished()
}

/// Returns one instance in `none` for each task of `plan`.
fn fresh_instances(plan: &Plan) -> Vec<ActiveInstance> {
    let tasks = 0..plan.dag.tasks.len() as u32;
    tasks.map(|task| ActiveInstance::from(TaskInstance { task, ..TaskInstance::default() })).collect()
}

impl ActiveRun {
    pub fn new(record: Run, plan: Arc<Plan>) -> Self {
        Self {
            record,
            plan,
            dispatch: RunDispatch::default(),
            instances: Vec::new(),
            unfinished: 0,
            under_way: 0,
            deferred: 0,
            is_held_by_pause: false,
            mappings: BTreeMap::new(),
        }
    }

    pub fn from_stored(stored: StoredRun, plan: Arc<Plan>) -> Self {
        let mut run = Self::new(stored.run, plan);
        if run.record.started_at.is_some() {
            let instances = StoredRun::instances(&stored.dag, stored.tasks);
            run.instances = instances.into_iter().map(ActiveInstance::from).collect();
            run.recount();
        }
        run
    }

    /// Fixes the version of a run that has never started, and gives it its task instances.
    pub fn create_instances(&mut self, now: Time) {
        if !self.has_started() {
            self.record.version = self.plan.version.clone();
            self.record.started_at = Some(now);
            self.instances = fresh_instances(&self.plan);
            self.recount();
        }
    }

    /// Whether the run has its task instances. A run that was cleared keeps them while it is queued again.
    pub fn has_started(&self) -> bool {
        !self.instances.is_empty()
    }

    pub fn backfill_id(&self) -> Option<u64> {
        self.record.backfill.map(|backfill| backfill.id)
    }

    /// Returns the key of the events that may join this run.
    pub fn join_key(&self) -> JoinKey {
        self.record.partition.as_deref().map(partition::canonical)
    }

    /// Returns when a running run exceeds its `dagrun_timeout`.
    pub fn times_out_at(&self) -> Option<Time> {
        let started = self.record.started_at.filter(|_| self.record.state == RunState::Running)?;
        Some(later(started, self.plan.dag.dagrun_timeout?))
    }

    /// Returns the number of instances that have not ended.
    pub fn unfinished(&self) -> u32 {
        self.unfinished
    }

    pub fn indices(&self) -> Range<InstanceIndex> {
        0..self.instances.len() as InstanceIndex
    }

    pub fn instance(&self, index: InstanceIndex) -> &TaskInstance {
        &self.instances[index as usize].record
    }

    pub fn get_instance(&self, index: InstanceIndex) -> Option<&TaskInstance> {
        self.instances.get(index as usize).map(|instance| &instance.record)
    }

    /// Returns an instance for a change. Go through `ActiveRuns::edit_instance`, which also has the change stored.
    pub fn instance_mut(&mut self, index: InstanceIndex) -> &mut TaskInstance {
        &mut self.instances[index as usize].record
    }

    pub fn task(&self, index: InstanceIndex) -> &Task {
        &self.plan.dag.tasks[self.instance(index).task as usize]
    }

    /// Returns the name that users know an instance by, such as `load[3]`. Before the run starts, that is a task's id.
    pub fn label(&self, index: InstanceIndex) -> Name {
        match self.get_instance(index) {
            Some(instance) => task_label(&self.task(index).id, instance.map_index),
            None => self.plan.dag.tasks[index as usize].id.clone(),
        }
    }

    /// Does the reverse of [`Self::label`].
    fn index_of_label(&self, label: &str) -> Option<InstanceIndex> {
        let Some((id, map_index)) = label.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) else {
            return self.plan.index.get(label).copied();
        };
        self.mapped_instances(*self.plan.index.get(id)?).get(map_index.parse::<usize>().ok()?).copied()
    }

    pub fn attempt(&self, index: InstanceIndex) -> Attempt {
        Attempt { run: self.record.key, instance_index: index, serial: self.instance(index).serial }
    }

    /// Returns the worker that is running an instance now, if any.
    pub fn worker_of(&self, index: InstanceIndex) -> Option<&WorkerId> {
        let instance = self.instance(index);
        instance.worker.as_ref().filter(|_| instance.state == TaskState::Running)
    }

    /// Returns when a task that waits times out, or `None` for any other task.
    pub fn wait_deadline(&self, index: InstanceIndex) -> Option<Time> {
        let task = Some(self.task(index)).filter(|task| task.waits())?;
        Some(later(task.wait_policy.start(self.instance(index))?, task.wait_policy.timeout))
    }

    /// Returns the time after which no further try or check of a wait begins. Airflow retries whatever the time.
    pub fn last_try_by(&self, index: InstanceIndex) -> Option<Time> {
        self.wait_deadline(index).filter(|_| self.plan.dag.airflow.is_none())
    }

    pub fn is_overdue(&self, index: InstanceIndex, now: Time) -> bool {
        self.last_try_by(index).is_some_and(|deadline| deadline <= now)
    }

    pub fn row(&self, index: InstanceIndex) -> TaskRow {
        TaskRow {
            run: self.record.key,
            instance_index: index,
            id: self.task(index).id.clone(),
            instance: self.instance(index).clone(),
        }
    }

    /// Changes an instance's state, resets the fields that described the old state, and returns the old state.
    pub fn set_instance_state(
        &mut self,
        index: InstanceIndex,
        state: TaskState,
        note: Option<&str>,
        now: Time,
    ) -> TaskState {
        let instance = self.instance_mut(index);
        let old = std::mem::replace(&mut instance.state, state);
        instance.note = note.map(text::note);
        instance.ended_at = (state.is_finished() || state == TaskState::UpForRetry).then_some(now);
        instance.due_at = None;
        instance.ended_by = None;
        self.under_way = self.under_way + u32::from(is_under_way(state)) - u32::from(is_under_way(old));
        self.deferred = self.deferred + u32::from(state == TaskState::Deferred) - u32::from(old == TaskState::Deferred);
        old
    }

    /// Counts an instance that has just ended, and queues the instances that wait for it for evaluation.
    pub fn count_end(&mut self, index: InstanceIndex, queue: &mut EvaluationQueue) {
        let key = self.record.key;
        let TaskInstance { task, map_index, state, .. } = *self.instance(index);
        self.unfinished -= 1;
        // Trigger rules count the instances of a mapped task, not the one that stands for them all.
        if map_index.is_some() || self.mapped_instances(task).is_empty() {
            for &child in &self.plan.downstream[task as usize] {
                if !self.plan.share_mapped_group(task, child) {
                    self.instances[child as usize].upstream.count(state);
                }
            }
        }
        let set_up = self.plan.set_up_by.get(&task).into_iter().flatten();
        for &next in self.plan.downstream[task as usize].iter().chain(set_up) {
            if let Some(same_map_index) = self.instance_in_same_group(index, next) {
                queue.push_back((key, same_map_index));
                continue;
            }
            // Outside a mapped group, mapped instances wait for a parent only after a clear. It is then enough to
            // evaluate them when the whole parent ends, and not when each of its instances does.
            let may_decide = !self.instances[next as usize].upstream.has_several(state);
            if map_index.is_none() || (self.task(next).mapped_group.is_some() && may_decide) {
                queue.extend(self.mapped_instances(next).iter().map(|&mapped| (key, mapped)));
            }
            queue.push_back((key, next));
        }
    }

    /// Works out again all that follows from the instances' states, after they were loaded or set by hand.
    pub fn recount(&mut self) {
        if !self.has_started() {
            return;
        }
        self.recount_mappings();
        let states = || self.instances.iter().map(|instance| instance.record.state);
        self.unfinished = states().filter(|state| !state.is_finished()).count() as u32;
        self.under_way = states().filter(|&state| is_under_way(state)).count() as u32;
        self.deferred = states().filter(|&state| state == TaskState::Deferred).count() as u32;
        for task in 0..self.plan.dag.tasks.len() {
            self.instances[task].upstream = self.count_parents(task as u32);
        }
        self.restore_skips();
    }

    fn count_parents(&self, task: u32) -> Tally {
        let mut tally = Tally::default();
        let parents = self.plan.dag.tasks[task as usize].upstream.iter();
        for parent in parents.filter(|&&parent| !self.plan.share_mapped_group(parent, task)) {
            let mapped = self.mapped_instances(*parent);
            let indices = if mapped.is_empty() { std::slice::from_ref(parent) } else { mapped };
            tally.total += indices.len() as u32;
            for &index in indices {
                tally.count(self.instance(index).outcome_for_others());
            }
        }
        tally
    }
}
