//! Moves task instances from `none` to a worker or the triggerer.

use std::time::Duration;

use super::active_run::is_under_way;
use super::timers::Timer;
use super::{Assignment, Engine, Kill, OutputKey};
use pitot_model::definition::{Action, Verdict};
use pitot_model::record::{
    FeedItem, InstanceIndex, Outcome, RunKey, RunState, StateChange, Success, TaskInstance, TaskState,
};
use pitot_model::text;
use pitot_model::time::later;

/// An assignment that no worker has taken by then may have been lost by the broker.
const RESEND_AFTER: Duration = Duration::from_secs(10);

impl Engine {
    pub(super) fn evaluate_all(&mut self) {
        while let Some((key, instance_index)) = self.to_evaluate.pop_front() {
            self.evaluate(key, instance_index);
        }
    }

    fn evaluate(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let run = self.run(key);
        let instance = &run.instances[instance_index as usize];
        if run.record.state != RunState::Running || instance.record.state != TaskState::None {
            return;
        }
        if let Some(decider) = instance.skipped_by {
            let note = format!("{} chose to skip it", run.label(decider));
            return self.end_task(key, instance_index, TaskState::Skipped, Some(&note));
        }
        if let Some(size) = run.size_of_group(instance_index) {
            self.instance_to_change(key, instance_index).try_number += 1;
            return self.expand(key, instance_index, vec![serde_json::Value::Null; size]);
        }
        match run.verdict(instance_index) {
            Verdict::Wait => {}
            Verdict::Skipped => self.end_task(key, instance_index, TaskState::Skipped, None),
            Verdict::UpstreamFailed => self.end_task(key, instance_index, TaskState::UpstreamFailed, None),
            Verdict::Run if self.is_paused(key) || self.past_blocker(key, instance_index).is_some() => {}
            Verdict::Run => self.begin_try(key, instance_index),
        }
    }

    pub(super) fn is_paused(&self, key: RunKey) -> bool {
        self.dags[&self.run(key).record.dag].record.paused
    }

    fn begin_try(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let now = self.now;
        let plan = self.run(key).plan.clone();
        let instance = self.instance_to_change(key, instance_index);
        let task = &plan.dag.tasks[instance.task as usize];
        instance.try_number += 1;
        instance.first_started_at.get_or_insert(now);
        instance.started_at = None;
        instance.worker = None;
        let on_worker = instance.is_mapping(task) || (task.action == Action::Empty && task.has_templated_outlets());
        if instance.try_number > 1 {
            self.set_output(key, instance_index, None);
        }
        match task.action {
            Action::Wait(_) if !on_worker => self.defer(key, instance_index),
            Action::Empty if !on_worker => {
                let instance = self.instance_to_change(key, instance_index);
                instance.started_at = Some(now);
                instance.serial += 1;
                self.apply_outcome(key, instance_index, Outcome::Success(Success::default()));
            }
            _ => self.schedule_task(key, instance_index),
        }
    }

    pub(super) fn defer(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let now = self.now;
        self.set_task_state(key, instance_index, TaskState::Deferred, None);
        let instance = self.instance_to_change(key, instance_index);
        instance.serial += 1;
        instance.worker = None;
        instance.started_at.get_or_insert(now);
        self.batch.effects.waits_begun.push(self.run(key).attempt(instance_index));
    }

    pub(super) fn schedule_task(&mut self, key: RunKey, instance_index: InstanceIndex) {
        self.set_task_state(key, instance_index, TaskState::Scheduled, None);
        self.enqueue(key, instance_index);
    }

    pub(super) fn send_assignment(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let assignment =
            Assignment { attempt: self.run(key).attempt(instance_index), queue: self.hold_slot(key, instance_index) };
        self.batch.effects.assignments.push(assignment);
        self.timers.set(Timer::Task(key, instance_index), Some(later(self.now, RESEND_AFTER)));
    }

    pub(super) fn on_task_due(&mut self, key: RunKey, instance_index: InstanceIndex) {
        match self.run(key).instance(instance_index).state {
            TaskState::Queued => self.send_assignment(key, instance_index),
            _ if self.is_paused(key) => {}
            TaskState::UpForRetry if self.is_overdue(key, instance_index) => {
                let last_seen = self.run(key).instance(instance_index).note.as_deref().unwrap_or_default().to_owned();
                self.apply_outcome(key, instance_index, Outcome::TimedOut { last_seen, unsure: true });
            }
            TaskState::UpForRetry => self.begin_try(key, instance_index),
            TaskState::UpForReschedule => self.schedule_task(key, instance_index),
            _ => {}
        }
    }

    /// Sets a running run's tasks going from whatever states they are in: at its start, and after a restart, a pause
    /// or a clear.
    pub(super) fn resume_tasks(&mut self, key: RunKey) {
        for instance_index in self.run(key).all_slots() {
            let TaskInstance { state, due_at, .. } = *self.run(key).instance(instance_index);
            match state {
                TaskState::None => self.to_evaluate.push_back((key, instance_index)),
                TaskState::Scheduled => self.enqueue(key, instance_index),
                TaskState::UpForRetry | TaskState::UpForReschedule => {
                    self.timers.set(Timer::Task(key, instance_index), due_at)
                }
                _ => {}
            }
        }
    }

    /// Tells the worker that runs an instance, if any, to kill it.
    pub(super) fn interrupt(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let run = self.run(key);
        if let TaskInstance { state: TaskState::Running, worker: Some(worker), .. } = run.instance(instance_index) {
            let kill = Kill { attempt: run.attempt_on_worker(instance_index), worker: worker.clone() };
            self.batch.effects.kills.push(kill);
        }
    }

    pub(super) fn instance_to_change(&mut self, key: RunKey, instance_index: InstanceIndex) -> &mut TaskInstance {
        if self.dirty.tasks.last() != Some(&(key, instance_index)) {
            self.dirty.tasks.push((key, instance_index));
        }
        &mut self.run_mut(key).instances[instance_index as usize].record
    }

    /// The one place where an instance changes state, and gives up what its old state held.
    pub(super) fn set_task_state(
        &mut self,
        key: RunKey,
        instance_index: InstanceIndex,
        state: TaskState,
        note: Option<&str>,
    ) {
        let now = self.now;
        let instance = self.instance_to_change(key, instance_index);
        let old = std::mem::replace(&mut instance.state, state);
        instance.note = note.map(text::note);
        instance.ended_at = (state.is_finished() || state == TaskState::UpForRetry).then_some(now);
        instance.due_at = None;
        instance.ended_by = None;
        match old {
            TaskState::Scheduled => self.dequeue(key, instance_index),
            TaskState::Deferred => self.batch.effects.waits_ended.push(self.run(key).attempt(instance_index)),
            TaskState::Queued | TaskState::UpForRetry | TaskState::UpForReschedule => {
                self.timers.set(Timer::Task(key, instance_index), None);
            }
            _ => {}
        }
        if (old, state) != (TaskState::Queued, TaskState::Running) {
            self.release_slot(key, instance_index);
        }
        let run = self.run_mut(key);
        run.under_way = run.under_way + u32::from(is_under_way(state)) - u32::from(is_under_way(old));
        self.review_if_stalled(key);
        self.count_task(old, -1);
        self.count_task(state, 1);
        if state != TaskState::Scheduled {
            let run = self.run(key);
            let TaskInstance { map_index, try_number, ref note, .. } = *run.instance(instance_index);
            let task = Some(run.task(instance_index).id.clone());
            let try_number = Some(try_number);
            let change = StateChange { task, map_index, try_number, ..run.change(state, note.clone()) };
            self.batch.changes.feed.push(FeedItem::Task(change));
        }
    }

    /// Instances in `none` are not counted, since most of them have no row.
    pub(super) fn count_task(&mut self, state: TaskState, by: i64) {
        if state != TaskState::None {
            *self.batch.changes.counts.tasks.entry(state).or_default() += by;
        }
    }

    pub(super) fn set_output(&mut self, key: RunKey, instance_index: InstanceIndex, value: Option<serde_json::Value>) {
        let run = self.run(key);
        let task = run.task(instance_index).id.clone();
        let map_index = run.instance(instance_index).map_index;
        self.batch.changes.outputs.insert(OutputKey { run: key, task, map_index, is_item: false }, value);
    }
}
