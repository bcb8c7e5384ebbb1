//! Moves a run that has started to another version of its DAG. Tasks that are running on a worker go on.

use std::sync::Arc;

use pitot_model::record::{Attempt, InstanceIndex, MovedAttempt};
use pitot_model::scheduling::TaskRow;

use super::{ActiveRun, fresh_instances, is_under_way};
use crate::catalog::Plan;

impl ActiveRun {
    /// Returns the instances under way whose results would not fit `plan`, because their task is gone, is of another
    /// kind, or has other outlets.
    pub(super) fn unable_to_go_on_under(&self, plan: &Plan) -> impl Iterator<Item = InstanceIndex> {
        self.indices().filter(move |&index| {
            let old = self.task(index);
            let new = plan.counterpart(&self.plan, self.task_of(index)).map(|task| &plan.dag.tasks[task as usize]);
            let fits = new.is_some_and(|new| new.kind() == old.kind() && new.outlets == old.outlets);
            is_under_way(self.instance(index).state) && self.mapped_instances(index).is_empty() && !fits
        })
    }

    /// Returns the name by which an instance's worker knows its attempt. A change of version renames attempts, and
    /// the worker keeps the old name.
    pub fn attempt_on_worker(&self, index: InstanceIndex) -> Attempt {
        let current = self.attempt(index);
        let moved = self.record.detail.moved_attempts.iter().find(|moved| moved.current == current);
        moved.map_or(current, |moved| moved.on_worker)
    }

    /// Gives each instance its index under `plan`. Returns the old rows of the instances that have no place there.
    pub fn change_version(&mut self, plan: Arc<Plan>) -> Vec<TaskRow> {
        let key = self.record.key;
        let on_workers = Vec::from_iter(self.indices().map(|index| self.attempt_on_worker(index)));
        let old_plan = std::mem::replace(&mut self.plan, plan.clone());
        let old_instances = std::mem::replace(&mut self.instances, fresh_instances(&plan));
        // An index now means another instance, so every serial starts above all that have been used.
        let serial = old_instances.iter().map(|instance| instance.record.serial).max().unwrap_or(0) + 1;
        let detail = &mut self.record.detail;
        detail.skips.retain(|label, _| label.split('[').next().is_some_and(|id| plan.index.contains_key(id)));
        detail.moved_attempts.clear();

        let mut dropped = Vec::new();
        for ((old_index, mut instance), on_worker) in (0..).zip(old_instances).zip(on_workers) {
            let Some(task) = plan.counterpart(&old_plan, instance.record.task) else {
                let id = old_plan.dag.tasks[instance.record.task as usize].id.clone();
                dropped.push(TaskRow { run: key, instance_index: old_index, id, instance: instance.record });
                continue;
            };
            instance.record.task = task;
            let index = if instance.record.map_index.is_some() { self.instances.len() as InstanceIndex } else { task };
            if instance.record.is_on_a_worker() {
                let current = Attempt { run: key, instance_index: index, serial };
                detail.moved_attempts.push(MovedAttempt { on_worker, current });
            }
            match self.instances.get_mut(index as usize) {
                Some(place) => *place = instance,
                None => self.instances.push(instance),
            }
        }
        for instance in &mut self.instances {
            instance.record.serial = serial;
        }
        self.record.version = plan.version.clone();
        self.recount();
        dropped
    }
}
