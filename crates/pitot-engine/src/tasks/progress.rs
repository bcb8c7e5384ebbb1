//! Moves task instances on from `none`: evaluates their trigger rules, begins their tries, and expands mapped tasks.

use pitot_model::definition::{Action, Verdict};
use pitot_model::limits;
use pitot_model::record::{EndedBy, InstanceIndex, Outcome, RunKey, RunState, Success, TaskInstance, TaskState};
use serde_json::Value;

use crate::Engine;
use crate::timers::Timer;

impl Engine {
    pub(crate) fn evaluate_all(&mut self) {
        while let Some((key, index)) = self.to_evaluate.pop_front() {
            self.evaluate(key, index);
        }
    }

    /// Starts, expands or ends an instance in `none`, if its upstream tasks and its previous run allow it.
    fn evaluate(&mut self, key: RunKey, index: InstanceIndex) {
        let run = &self.runs[key];
        if run.record.state != RunState::Running
            || run.instance(index).state != TaskState::None
            || self.awaits_cancel(key)
        {
            return;
        }
        if run.lacks(index) {
            let note = "the run's logical date lies outside the task's start_date and end_date";
            return self.end_task(key, index, TaskState::Removed, Some(note));
        }
        if let Some(decider) = run.skipped_by(index) {
            let note = format!("{} chose to skip it", run.label(decider));
            return self.end_task(key, index, TaskState::Skipped, Some(&note));
        }
        if let Some(size) = run.size_of_group(index) {
            self.runs.edit_instance(key, index).try_number += 1;
            return self.expand(key, index, vec![Value::Null; size]);
        }
        match run.verdict(index) {
            Verdict::Wait => {
                if let Some(parent) = run.parent_that_never_ends(index) {
                    let note = format!("it waits for {}, which is not part of this run", run.label(parent));
                    self.end_task(key, index, TaskState::Removed, Some(&note));
                }
            }
            Verdict::Skipped => self.end_task(key, index, TaskState::Skipped, None),
            Verdict::UpstreamFailed => self.end_task(key, index, TaskState::UpstreamFailed, None),
            Verdict::Run => {
                if self.catalog.is_paused(&run.record.dag) {
                    self.runs.get_mut(key).is_held_by_pause = true;
                } else if self.followers.blocker(run, index, &self.runs).is_none() {
                    self.begin_try(key, index);
                }
            }
        }
    }

    fn begin_try(&mut self, key: RunKey, index: InstanceIndex) {
        let plan = self.runs[key].plan.clone();
        let instance = self.runs.edit_instance(key, index);
        let task = &plan.dag.tasks[instance.task as usize];
        instance.try_number += 1;
        instance.first_started_at.get_or_insert(self.now);
        instance.started_at = None;
        instance.worker = None;
        // Only a worker renders templates, such as those of `expand` and of outlets.
        let needs_worker = instance.is_mapping(task) || (task.action == Action::Empty && task.has_templated_outlets());
        if instance.try_number > 1 {
            self.batch.set_output(&self.runs[key], index, None);
        }
        if !needs_worker && matches!(task.action, Action::Wait(_)) {
            self.defer(key, index);
        } else if !needs_worker && task.action == Action::Empty {
            let instance = self.runs.edit_instance(key, index);
            instance.started_at = Some(self.now);
            instance.serial += 1;
            self.apply_outcome(key, index, Outcome::Success(Success::default()));
        } else {
            self.schedule_task(key, index);
        }
    }

    /// Hands an instance to the triggerer.
    pub(super) fn defer(&mut self, key: RunKey, index: InstanceIndex) {
        self.set_task_state(key, index, TaskState::Deferred, None);
        let instance = self.runs.edit_instance(key, index);
        instance.serial += 1;
        instance.worker = None;
        instance.started_at.get_or_insert(self.now);
        self.batch.begin_wait(self.runs[key].attempt(index));
    }

    /// Puts an instance in line for a worker's slot.
    pub(super) fn schedule_task(&mut self, key: RunKey, index: InstanceIndex) {
        self.set_task_state(key, index, TaskState::Scheduled, None);
        self.dispatch.enqueue(self.runs.get_mut(key), index, &self.catalog);
    }

    /// Gives a mapped task one instance for each item.
    pub(super) fn expand(&mut self, key: RunKey, task: InstanceIndex, items: Vec<Value>) {
        let run = &self.runs[key];
        if !run.instance(task).is_mapping(run.task(task)) {
            return self.fail(key, task, "it gave items to expand, but has no expand");
        }
        if items.len() > limits::MAPPED_INSTANCES {
            let reason = format!("expand gave {} items; the limit is {}", items.len(), limits::MAPPED_INSTANCES);
            return self.fail(key, task, &reason);
        }
        if items.is_empty() {
            return self.end_task(key, task, TaskState::Skipped, Some("expand gave no items"));
        }
        let id = run.task(task).id.clone();
        let count = items.len() as u32;
        for (map_index, item) in (0..).zip(items) {
            self.batch.set_item(key, id.clone(), map_index, item);
            // An instance from before a clear is used again, so that its tries keep their numbers.
            let index = match self.runs[key].earlier_instance(task, map_index) {
                Some(index) => {
                    self.set_task_state(key, index, TaskState::None, None);
                    index
                }
                None => self.runs.add_mapped_instance(key, task),
            };
            self.to_evaluate.push_back((key, index));
        }
        self.dispatch.release_slot(self.runs.get_mut(key), task, &self.catalog);
        if self.runs[key].instance(task).state != TaskState::Running {
            self.set_task_state(key, task, TaskState::Running, None);
        }
        self.runs.edit_instance(key, task).worker = None;
        self.runs.get_mut(key).count_expansion(task, count, &mut self.to_evaluate);
        self.review_if_stalled(key);
    }

    /// Acts on an instance's timer: sends its assignment again, retries it, or schedules its next check.
    pub(crate) fn on_task_due(&mut self, key: RunKey, index: InstanceIndex) {
        let run = &self.runs[key];
        let instance = run.instance(index);
        match instance.state {
            TaskState::Queued => self.send_assignment(key, index),
            // Unpausing the DAG sets the timer again.
            TaskState::UpForRetry | TaskState::UpForReschedule if self.catalog.is_paused(&run.record.dag) => {}
            TaskState::UpForRetry if run.is_overdue(index, self.now) => {
                let last_seen = instance.note.as_deref().unwrap_or_default().to_owned();
                self.apply_outcome(key, index, Outcome::TimedOut { last_seen, unsure: true });
            }
            TaskState::UpForRetry => self.begin_try(key, index),
            TaskState::UpForReschedule => self.schedule_task(key, index),
            TaskState::None
            | TaskState::Scheduled
            | TaskState::Running
            | TaskState::Deferred
            | TaskState::Success
            | TaskState::Failed
            | TaskState::Skipped
            | TaskState::UpstreamFailed
            | TaskState::Removed => {}
        }
    }

    /// Sets a running run's tasks going from whatever states they are in: at its start, and after a restart, a pause
    /// or a clear.
    pub(crate) fn resume_tasks(&mut self, key: RunKey) {
        self.runs.touch(key);
        let run = self.runs.get_mut(key);
        run.is_held_by_pause = false;
        for index in run.indices() {
            let TaskInstance { state, due_at, .. } = *run.instance(index);
            match state {
                TaskState::None => self.to_evaluate.push_back((key, index)),
                TaskState::Scheduled => self.dispatch.enqueue(run, index, &self.catalog),
                TaskState::UpForRetry | TaskState::UpForReschedule => self.timers.set(Timer::Task(key, index), due_at),
                TaskState::Queued
                | TaskState::Running
                | TaskState::Deferred
                | TaskState::Success
                | TaskState::Failed
                | TaskState::Skipped
                | TaskState::UpstreamFailed
                | TaskState::Removed => {}
            }
        }
    }

    /// Changes an instance's state, and releases what the old state held. No other code changes an instance's state.
    pub(crate) fn set_task_state(&mut self, key: RunKey, index: InstanceIndex, state: TaskState, note: Option<&str>) {
        self.set_task_state_by(key, index, state, note, None);
    }

    /// Does what [`Self::set_task_state`] does, and records what has ended the instance from outside.
    pub(crate) fn set_task_state_by(
        &mut self,
        key: RunKey,
        index: InstanceIndex,
        state: TaskState,
        note: Option<&str>,
        ended_by: Option<EndedBy>,
    ) {
        let old = self.runs.set_instance_state(key, index, state, note, self.now);
        if ended_by.is_some() {
            self.runs.edit_instance(key, index).ended_by = ended_by;
        }
        self.stop_waiting_in(key, index, old);
        let run = self.runs.get_mut(key);
        if (old, state) != (TaskState::Queued, TaskState::Running) {
            self.dispatch.release_slot(run, index, &self.catalog);
        }
        self.batch.announce_task(run, index, old);
        self.review_if_stalled(key);
    }

    /// Cancels what an instance waits for while it is in `state`: its place in line, its wait or its timer.
    pub(crate) fn stop_waiting_in(&mut self, key: RunKey, index: InstanceIndex, state: TaskState) {
        match state {
            TaskState::Scheduled => self.dispatch.dequeue(self.runs.get_mut(key), index, &self.catalog),
            TaskState::Deferred => self.batch.end_wait(self.runs[key].attempt(index)),
            TaskState::Queued | TaskState::UpForRetry | TaskState::UpForReschedule => {
                self.timers.set(Timer::Task(key, index), None);
            }
            TaskState::None
            | TaskState::Running
            | TaskState::Success
            | TaskState::Failed
            | TaskState::Skipped
            | TaskState::UpstreamFailed
            | TaskState::Removed => {}
        }
    }
}
