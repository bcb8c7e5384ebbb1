//! Mapped tasks. The task's own slot stands for the whole, and gets one further slot for each item.

use serde_json::Value;

use super::active_run::ActiveInstance;
use super::{Engine, OutputKey};
use pitot_model::limits;
use pitot_model::record::{InstanceIndex, RunKey, TaskInstance, TaskState};

impl Engine {
    pub(super) fn expand(&mut self, key: RunKey, instance_index: InstanceIndex, items: Vec<Value>) {
        let run = self.run(key);
        if !run.instance(instance_index).is_mapping(run.task(instance_index)) {
            return self.fail(key, instance_index, "it gave items to expand, but has no expand");
        }
        if items.len() > limits::MAPPED_INSTANCES {
            let reason = format!("expand gave {} items; the limit is {}", items.len(), limits::MAPPED_INSTANCES);
            return self.fail(key, instance_index, &reason);
        }
        if items.is_empty() {
            return self.end_task(key, instance_index, TaskState::Skipped, Some("expand gave no items"));
        }
        let id = self.run(key).task(instance_index).id.clone();
        let count = items.len() as u32;
        for (map_index, item) in (0..).zip(items) {
            let output = OutputKey { run: key, task: id.clone(), map_index: Some(map_index), is_item: true };
            self.batch.changes.outputs.insert(output, Some(item));
            let instance = self.revive_or_add(key, instance_index, map_index);
            self.to_evaluate.push_back((key, instance));
        }
        self.release_slot(key, instance_index);
        if self.run(key).instance(instance_index).state != TaskState::Running {
            self.set_task_state(key, instance_index, TaskState::Running, None);
        }
        self.instance_to_change(key, instance_index).worker = None;

        let run = self.runs.get_mut(&key).expect("the run of a task that expands is in memory");
        let mapping = run.mappings.entry(instance_index).or_default();
        mapping.live = count;
        mapping.unfinished = count;
        run.unfinished += count;
        for &child in &run.plan.downstream[instance_index as usize] {
            match run.plan.in_step(instance_index, child) {
                true => self.to_evaluate.push_back((key, child)),
                false => run.instances[child as usize].upstream.total += count - 1,
            }
        }
        self.review_if_stalled(key);
    }

    /// Reuses the slot that a map index had before the task was cleared, so that its tries keep their numbers.
    fn revive_or_add(&mut self, key: RunKey, task: u32, map_index: u32) -> InstanceIndex {
        let run = self.run_mut(key);
        let slots = &mut run.mappings.entry(task).or_default().slots;
        if let Some(&instance_index) = slots.get(map_index as usize) {
            self.set_task_state(key, instance_index, TaskState::None, None);
            return instance_index;
        }
        let instance_index = run.instances.len() as InstanceIndex;
        slots.push(instance_index);
        // Serials go on from the task's own, which lies above any that an earlier layout of the run used.
        let serial = run.instance(task).serial;
        let record = TaskInstance { task, map_index: Some(map_index), serial, ..TaskInstance::default() };
        run.instances.push(ActiveInstance { record, ..ActiveInstance::default() });
        self.dirty.tasks.push((key, instance_index));
        instance_index
    }

    pub(super) fn on_mapped_instance_end(&mut self, key: RunKey, task: u32) {
        let run = self.run_mut(key);
        let mapping = run.mappings.entry(task).or_default();
        mapping.unfinished -= 1;
        if mapping.unfinished > 0 {
            return;
        }
        let states = Vec::from_iter(
            run.mapped_slots(task).iter().map(|&instance_index| run.instance(instance_index).outcome_for_others()),
        );
        match states.iter().filter(|state| state.is_failure()).count() {
            0 if states.contains(&TaskState::Success) => self.end_task(key, task, TaskState::Success, None),
            0 => self.end_task(key, task, TaskState::Skipped, None),
            failed => {
                let note = format!("{failed} of {} instances failed", states.len());
                self.end_task(key, task, TaskState::Failed, Some(&note));
            }
        }
    }
}
