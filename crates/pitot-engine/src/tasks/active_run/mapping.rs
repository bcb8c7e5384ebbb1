//! Mapped tasks. The task's own instance stands for the whole task, and expanding it adds one instance for each item.

use pitot_model::record::{InstanceIndex, TaskInstance, TaskState};

use super::{ActiveInstance, ActiveRun};
use crate::tasks::EvaluationQueue;

/// The instances of one mapped task.
#[derive(Default)]
pub(super) struct Mapping {
    /// The instances by map index. Those past `live` are removed ones, which are kept for their history.
    instances: Vec<InstanceIndex>,
    live: u32,
    unfinished: u32,
}

impl ActiveRun {
    /// Returns the instances of a mapped task that are not removed. Any other task has none.
    pub fn mapped_instances(&self, task: u32) -> &[InstanceIndex] {
        self.mappings.get(&task).map_or(&[], |mapping| &mapping.instances[..mapping.live as usize])
    }

    /// Returns the instance that a map index had before its task was cleared.
    pub fn earlier_instance(&self, task: u32, map_index: u32) -> Option<InstanceIndex> {
        self.mappings.get(&task)?.instances.get(map_index as usize).copied()
    }

    /// Adds the instance for a task's next map index, and returns its index in the run.
    pub fn add_mapped_instance(&mut self, task: u32) -> InstanceIndex {
        let index = self.instances.len() as InstanceIndex;
        let mapping = self.mappings.entry(task).or_default();
        let map_index = Some(mapping.instances.len() as u32);
        mapping.instances.push(index);
        // Serials go on from the task's own, which lies above any that the run used under an earlier version.
        let serial = self.instance(task).serial;
        self.instances.push(ActiveInstance::from(TaskInstance { task, map_index, serial, ..TaskInstance::default() }));
        index
    }

    /// Makes a task's first `count` instances live. Its children in the same mapped group are queued, to expand too.
    pub fn count_expansion(&mut self, task: u32, count: u32, queue: &mut EvaluationQueue) {
        let mapping = self.mappings.entry(task).or_default();
        mapping.live = count;
        mapping.unfinished = count;
        self.unfinished += count;
        if self.has_mapped_deciders() {
            self.restore_skips();
        }
        for &child in &self.plan.downstream[task as usize] {
            if self.plan.share_mapped_group(task, child) {
                queue.push_back((self.record.key, child));
            } else {
                self.instances[child as usize].upstream.total += count - 1;
            }
        }
    }

    /// Counts the end of one instance of `task`. After the last, returns the state and note for the whole task.
    pub fn count_mapped_end(&mut self, task: u32) -> Option<(TaskState, Option<String>)> {
        let mapping = self.mappings.entry(task).or_default();
        mapping.unfinished -= 1;
        if mapping.unfinished > 0 {
            return None;
        }
        let instances = self.mapped_instances(task);
        let states = || instances.iter().map(|&index| self.instance(index).outcome_for_others());
        let failed = states().filter(|state| state.is_failure()).count();
        if failed > 0 {
            return Some((TaskState::Failed, Some(format!("{failed} of {} instances failed", instances.len()))));
        }
        let any_succeeded = states().any(|state| state == TaskState::Success);
        Some((if any_succeeded { TaskState::Success } else { TaskState::Skipped }, None))
    }

    /// Whether no instance is doing or awaiting any work. An expanded task does not count, because it shows as
    /// running even while none of its instances can start.
    pub fn has_nothing_under_way(&self) -> bool {
        let under_way = self.under_way as usize;
        under_way <= self.mappings.len() && under_way == self.expanded_tasks()
    }

    pub(super) fn expanded_tasks(&self) -> usize {
        let is_expanded =
            |&&task: &&u32| self.instance(task).state == TaskState::Running && !self.mapped_instances(task).is_empty();
        self.mappings.keys().filter(is_expanded).count()
    }

    pub(super) fn recount_mappings(&mut self) {
        self.mappings.clear();
        for index in self.plan.dag.tasks.len() as InstanceIndex..self.instances.len() as InstanceIndex {
            let TaskInstance { task, state, .. } = *self.instance(index);
            let mapping = self.mappings.entry(task).or_default();
            mapping.instances.push(index);
            mapping.live += u32::from(state != TaskState::Removed);
            mapping.unfinished += u32::from(!state.is_finished());
        }
    }
}
