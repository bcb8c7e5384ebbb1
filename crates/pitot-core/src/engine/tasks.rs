//! Moves task instances from `none` to a worker or the triggerer.

use std::time::Duration;

use super::active_run::is_under_way;
use super::timers::Timer;
use super::{Assignment, Engine, Kill, OutputKey};
use crate::definition::{Action, Verdict};
use crate::record::{News, Outcome, RunKey, RunState, Slot, StateChange, Success, TaskRun, TaskState};
use crate::text;
use crate::time::later;

/// An assignment that no worker has taken by then may have been lost by the broker.
const RESEND_AFTER: Duration = Duration::from_secs(10);

impl Engine {
    pub(super) fn evaluate_all(&mut self) {
        while let Some((key, slot)) = self.to_evaluate.pop_front() {
            self.evaluate(key, slot);
        }
    }

    fn evaluate(&mut self, key: RunKey, slot: Slot) {
        let run = self.run(key);
        let instance = &run.instances[slot as usize];
        if run.record.state != RunState::Running || instance.record.state != TaskState::None {
            return;
        }
        if let Some(decider) = instance.skipped_by {
            let note = format!("{} chose to skip it", run.label(decider));
            return self.end_task(key, slot, TaskState::Skipped, Some(&note));
        }
        if let Some(size) = run.size_of_group(slot) {
            self.instance_to_change(key, slot).try_number += 1;
            return self.expand(key, slot, vec![serde_json::Value::Null; size]);
        }
        match run.verdict(slot) {
            Verdict::Wait => {}
            Verdict::Skipped => self.end_task(key, slot, TaskState::Skipped, None),
            Verdict::UpstreamFailed => self.end_task(key, slot, TaskState::UpstreamFailed, None),
            Verdict::Run if self.is_paused(key) || self.past_blocker(key, slot).is_some() => {}
            Verdict::Run => self.begin_try(key, slot),
        }
    }

    pub(super) fn is_paused(&self, key: RunKey) -> bool {
        self.dags[&self.run(key).record.dag].record.paused
    }

    fn begin_try(&mut self, key: RunKey, slot: Slot) {
        let (now, plan) = (self.now, self.run(key).plan.clone());
        let instance = self.instance_to_change(key, slot);
        let task = &plan.dag.tasks[instance.task as usize];
        instance.try_number += 1;
        instance.first_started_at.get_or_insert(now);
        (instance.started_at, instance.worker) = (None, None);
        let on_worker = instance.is_mapping(task) || (task.action == Action::Empty && task.has_templated_outlets());
        if instance.try_number > 1 {
            self.set_output(key, slot, None);
        }
        match task.action {
            Action::Wait(_) if !on_worker => self.defer(key, slot),
            Action::Empty if !on_worker => {
                let instance = self.instance_to_change(key, slot);
                (instance.started_at, instance.serial) = (Some(now), instance.serial + 1);
                self.apply_outcome(key, slot, Outcome::Success(Success::default()));
            }
            _ => self.schedule_task(key, slot),
        }
    }

    pub(super) fn defer(&mut self, key: RunKey, slot: Slot) {
        let now = self.now;
        self.set_task_state(key, slot, TaskState::Deferred, None);
        let instance = self.instance_to_change(key, slot);
        instance.serial += 1;
        instance.worker = None;
        instance.started_at.get_or_insert(now);
        self.batch.effects.waits_begun.push(self.run(key).attempt(slot));
    }

    pub(super) fn schedule_task(&mut self, key: RunKey, slot: Slot) {
        self.set_task_state(key, slot, TaskState::Scheduled, None);
        self.enqueue(key, slot);
    }

    pub(super) fn send_assignment(&mut self, key: RunKey, slot: Slot) {
        let assignment = Assignment { attempt: self.run(key).attempt(slot), queue: self.hold_slot(key, slot) };
        self.batch.effects.assignments.push(assignment);
        self.timers.set(Timer::Task(key, slot), Some(later(self.now, RESEND_AFTER)));
    }

    pub(super) fn on_task_due(&mut self, key: RunKey, slot: Slot) {
        match self.run(key).instance(slot).state {
            TaskState::Queued => self.send_assignment(key, slot),
            _ if self.is_paused(key) => {}
            TaskState::UpForRetry if self.is_overdue(key, slot) => {
                let last_seen = self.run(key).instance(slot).note.as_deref().unwrap_or_default().to_owned();
                self.apply_outcome(key, slot, Outcome::TimedOut { last_seen, unsure: true });
            }
            TaskState::UpForRetry => self.begin_try(key, slot),
            TaskState::UpForReschedule => self.schedule_task(key, slot),
            _ => {}
        }
    }

    /// Sets a running run's tasks going from whatever states they are in: at its start, and after a restart, a pause
    /// or a clear.
    pub(super) fn resume_tasks(&mut self, key: RunKey) {
        for slot in self.run(key).all_slots() {
            let TaskRun { state, due_at, .. } = *self.run(key).instance(slot);
            match state {
                TaskState::None => self.to_evaluate.push_back((key, slot)),
                TaskState::Scheduled => self.enqueue(key, slot),
                TaskState::UpForRetry | TaskState::UpForReschedule => self.timers.set(Timer::Task(key, slot), due_at),
                _ => {}
            }
        }
    }

    /// Tells the worker that runs an instance, if any, to kill it.
    pub(super) fn interrupt(&mut self, key: RunKey, slot: Slot) {
        let run = self.run(key);
        if let TaskRun { state: TaskState::Running, worker: Some(worker), .. } = run.instance(slot) {
            let kill = Kill { attempt: run.attempt_on_worker(slot), worker: worker.clone() };
            self.batch.effects.kills.push(kill);
        }
    }

    pub(super) fn instance_to_change(&mut self, key: RunKey, slot: Slot) -> &mut TaskRun {
        if self.dirty.tasks.last() != Some(&(key, slot)) {
            self.dirty.tasks.push((key, slot));
        }
        &mut self.run_mut(key).instances[slot as usize].record
    }

    /// The one place where an instance changes state, and gives up what its old state held.
    pub(super) fn set_task_state(&mut self, key: RunKey, slot: Slot, state: TaskState, note: Option<&str>) {
        let now = self.now;
        let instance = self.instance_to_change(key, slot);
        let old = std::mem::replace(&mut instance.state, state);
        instance.note = note.map(text::note);
        instance.ended_at = (state.is_finished() || state == TaskState::UpForRetry).then_some(now);
        instance.due_at = None;
        instance.ended_by = None;
        match old {
            TaskState::Scheduled => self.dequeue(key, slot),
            TaskState::Deferred => self.batch.effects.waits_ended.push(self.run(key).attempt(slot)),
            TaskState::Queued | TaskState::UpForRetry | TaskState::UpForReschedule => {
                self.timers.set(Timer::Task(key, slot), None);
            }
            _ => {}
        }
        if (old, state) != (TaskState::Queued, TaskState::Running) {
            self.release_slot(key, slot);
        }
        let run = self.run_mut(key);
        run.under_way = run.under_way + u32::from(is_under_way(state)) - u32::from(is_under_way(old));
        self.stir_if_stalled(key);
        self.count_task(old, -1);
        self.count_task(state, 1);
        if state != TaskState::Scheduled {
            let run = self.run(key);
            let TaskRun { map_index, try_number, ref note, .. } = *run.instance(slot);
            let (task, try_number) = (Some(run.task(slot).id.clone()), Some(try_number));
            let change = StateChange { task, map_index, try_number, ..run.change(state, note.clone()) };
            self.batch.changes.feed.push(News::Task(change));
        }
    }

    /// Instances in `none` are not counted, since most of them have no row.
    pub(super) fn count_task(&mut self, state: TaskState, by: i64) {
        if state != TaskState::None {
            *self.batch.changes.counts.tasks.entry(state).or_default() += by;
        }
    }

    pub(super) fn set_output(&mut self, key: RunKey, slot: Slot, value: Option<serde_json::Value>) {
        let run = self.run(key);
        let (task, map_index) = (run.task(slot).id.clone(), run.instance(slot).map_index);
        self.batch.changes.outputs.insert(OutputKey { run: key, task, map_index, is_item: false }, value);
    }
}
