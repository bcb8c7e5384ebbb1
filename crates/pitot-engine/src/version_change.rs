//! Moves a run that has started to the current version of its DAG. Tasks that are running on a worker go on.

use std::sync::Arc;

use super::active_run::{ActiveRun, is_under_way};
use super::plan::Plan;
use super::timers::Timer;
use super::{Engine, OutputKey};
use pitot_model::Name;
use pitot_model::record::{Attempt, InstanceIndex, MovedAttempt, RunKey, RunState, TaskInstance, TaskState};

impl Plan {
    /// The index in this plan of the task that has index `task` in `other`. Tasks are matched by id.
    /// A task that has become mapped, or has ceased to be, counts as another task.
    pub fn counterpart(&self, other: &Plan, task: u32) -> Option<u32> {
        let task = &other.dag.tasks[task as usize];
        let index = *self.index.get(&task.id)?;
        (self.dag.tasks[index as usize].expand.is_some() == task.expand.is_some()).then_some(index)
    }

    pub fn tasks_added_since(&self, older: &Plan) -> impl Iterator<Item = Name> {
        self.dag.tasks.iter().filter(|task| !older.index.contains_key(&task.id)).map(|task| task.id.clone())
    }
}

impl ActiveRun {
    /// The instances under way whose results would not fit `plan`: their task is gone, of another kind, or has other outlets.
    pub fn unable_to_go_on_under(&self, plan: &Plan) -> impl Iterator<Item = InstanceIndex> {
        self.all_slots().filter(move |&instance_index| {
            let old = self.task(instance_index);
            let new =
                plan.counterpart(&self.plan, self.task_of(instance_index)).map(|task| &plan.dag.tasks[task as usize]);
            let fits = new.is_some_and(|new| new.kind() == old.kind() && new.outlets == old.outlets);
            is_under_way(self.instance(instance_index).state) && self.mapped_slots(instance_index).is_empty() && !fits
        })
    }

    /// The name by which the worker that runs an instance knows its attempt.
    pub fn attempt_on_worker(&self, instance_index: InstanceIndex) -> Attempt {
        let current = self.attempt(instance_index);
        let moved = self.record.detail.moved_attempts.iter().find(|moved| moved.current == current);
        moved.map_or(current, |moved| moved.on_worker)
    }

    /// Gives each instance its place in `plan`. Returns the instances that have none there, each with its task's id.
    fn lay_out_again(&mut self, plan: Arc<Plan>) -> Vec<(Name, TaskInstance)> {
        let on_workers = Vec::from_iter(self.all_slots().map(|instance_index| self.attempt_on_worker(instance_index)));
        let old_plan = std::mem::replace(&mut self.plan, plan.clone());
        let old_instances = std::mem::take(&mut self.instances);
        // Slots change their meaning, so every serial starts above all that have been used.
        let serial = old_instances.iter().map(|instance| instance.record.serial).max().unwrap_or(0) + 1;
        self.lay_out();
        let detail = &mut self.record.detail;
        detail.skips.retain(|label, _| label.split('[').next().is_some_and(|id| plan.index.contains_key(id)));
        detail.moved_attempts.clear();

        let mut dropped = Vec::new();
        for (mut instance, on_worker) in old_instances.into_iter().zip(on_workers) {
            let Some(task) = plan.counterpart(&old_plan, instance.record.task) else {
                dropped.push((old_plan.dag.tasks[instance.record.task as usize].id.clone(), instance.record));
                continue;
            };
            instance.record.task = task;
            let instance_index =
                if instance.record.map_index.is_some() { self.instances.len() as InstanceIndex } else { task };
            if instance.record.is_on_a_worker() {
                let current = Attempt { run: self.record.key, instance_index, serial };
                detail.moved_attempts.push(MovedAttempt { on_worker, current });
            }
            match self.instances.get_mut(instance_index as usize) {
                Some(place) => *place = instance,
                None => self.instances.push(instance),
            }
        }
        self.instances.iter_mut().for_each(|instance| instance.record.serial = serial);
        self.record.version = plan.version.clone();
        self.recount();
        dropped
    }
}

impl Engine {
    /// Tasks keep their states by id, and new tasks start from `none`.
    pub(super) fn move_to_latest_version(&mut self, key: RunKey) {
        let plan = self.dags[&self.run(key).record.dag].plan.clone();
        if self.run(key).plan.version == plan.version {
            return;
        }
        self.leave_lane(key);
        self.run(key).all_slots().for_each(|instance_index| self.detach_instance(key, instance_index));
        for (task, TaskInstance { state, map_index, .. }) in self.run_to_change(key).lay_out_again(plan) {
            self.count_task(state, -1);
            self.batch.changes.outputs.insert(OutputKey { run: key, task, map_index, is_item: false }, None);
        }
        self.batch.changes.relaid_runs.push(key);
        self.run(key).all_slots().for_each(|instance_index| self.attach_instance(key, instance_index));
        if self.run(key).record.state == RunState::Running {
            self.enter_running_lane(key);
            self.find_previous(key);
            self.arm_run(key);
        }
    }

    /// Gives up all that names an instance by its slot.
    fn detach_instance(&mut self, key: RunKey, instance_index: InstanceIndex) {
        match self.run(key).instance(instance_index).state {
            TaskState::Scheduled => self.dequeue(key, instance_index),
            // No worker has been granted it, so it is handed over anew within the same try.
            TaskState::Queued => self.set_task_state(key, instance_index, TaskState::Scheduled, None),
            TaskState::Running => self.release_slot(key, instance_index),
            TaskState::Deferred => self.batch.effects.waits_ended.push(self.run(key).attempt(instance_index)),
            TaskState::UpForRetry | TaskState::UpForReschedule => {
                self.timers.set(Timer::Task(key, instance_index), None)
            }
            _ => {}
        }
    }

    /// Undoes [`Self::detach_instance`] for the states that [`Self::resume_tasks`] does not cover.
    fn attach_instance(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let instance = self.instance_to_change(key, instance_index);
        if instance.is_on_a_worker() {
            self.hold_slot(key, instance_index);
        } else if instance.state == TaskState::Deferred {
            self.batch.effects.waits_begun.push(self.run(key).attempt(instance_index));
        }
    }

    /// The current name of an attempt that a worker reports on.
    pub(super) fn current_name(&self, attempt: Attempt) -> Attempt {
        self.runs.get(&attempt.run).map_or(attempt, |run| run.record.detail.current_name(attempt))
    }
}
