//! The life of a run: made, started, ended.

use super::Engine;
use super::active_run::ActiveRun;
use super::timers::Timer;
use pitot_model::record::{Backfill, EndedBy, FeedItem, Run, RunDetail, RunKey, RunKind, RunState, TaskState};
use pitot_model::time::{Interval, Time, later, show_duration};
use pitot_model::{DagId, Name, RunId, text};

pub(super) struct NewRun {
    pub dag: DagId,
    pub run_id: RunId,
    pub kind: RunKind,
    pub logical_date: Time,
    pub interval: Interval,
    pub partition: Option<Name>,
    pub backfill: Option<Backfill>,
    pub detail: RunDetail,
}

impl Engine {
    pub(super) fn make_run(&mut self, new: NewRun) -> RunKey {
        self.cursor.last_run += 1;
        self.dirty.cursor = true;
        let key = self.cursor.last_run;
        let plan = self.dags[&new.dag].plan.clone();
        let record = Run {
            key,
            dag: new.dag,
            run_id: new.run_id,
            version: plan.version.clone(),
            kind: new.kind,
            state: RunState::Queued,
            logical_date: new.logical_date,
            interval: new.interval,
            partition: new.partition,
            backfill: new.backfill,
            created_at: self.now,
            started_at: None,
            ended_at: None,
            detail: new.detail,
        };
        self.adopt(ActiveRun::new(record, plan));
        self.announce_run(key);
        self.await_requirements(key);
        self.review_queued(key);
        key
    }

    /// Takes a run into memory.
    pub(super) fn adopt(&mut self, run: ActiveRun) {
        let entry = self.dag_mut(&run.record.dag);
        entry.runs.insert(run.record.run_id.clone(), run.record.key);
        entry.unfinished_scheduled += u32::from(run.holds_a_tick());
        self.conf_bytes += run.record.detail.conf_bytes();
        let Run { key, state, .. } = run.record;
        self.runs.insert(key, Box::new(run));
        if state == RunState::Running {
            self.enter_running_lane(key);
        }
    }

    pub(super) fn set_run_state(&mut self, key: RunKey, state: RunState) {
        self.leave_lane(key);
        self.stop_gathering(key);
        let now = self.now;
        let run = self.run_mut(key);
        let held_a_tick = run.holds_a_tick();
        let old = std::mem::replace(&mut run.record.state, state);
        run.record.ended_at = state.is_finished().then_some(now);
        let dag = run.record.dag.clone();
        let holds_a_tick = run.holds_a_tick();
        let entry = self.dag_mut(&dag);
        entry.unfinished_scheduled = entry.unfinished_scheduled + u32::from(holds_a_tick) - u32::from(held_a_tick);
        if state == RunState::Running {
            self.enter_running_lane(key);
        }
        if state.is_finished() {
            self.run_mut(key).record.detail.moved_attempts.clear();
            self.retain_needs(key, |_| false);
            self.timers.set(Timer::Run(key), None);
            self.dirty.retiring.push(key);
            self.wake_followers(key, None);
        }
        *self.batch.changes.counts.runs.entry(old).or_default() -= 1;
        self.announce_run(key);
    }

    fn announce_run(&mut self, key: RunKey) {
        let run = self.run_to_change(key);
        let change = run.change(run.record.state, run.record.detail.note.clone());
        *self.batch.changes.counts.runs.entry(change.state).or_default() += 1;
        self.batch.changes.feed.push(FeedItem::Run(change));
    }

    /// Fixes the version of a run that has not started, and gives it its task instances.
    pub(super) fn lay_out_tasks(&mut self, key: RunKey) {
        self.stop_gathering(key);
        let now = self.now;
        let run = self.run_to_change(key);
        if !run.has_started() {
            run.record.version = run.plan.version.clone();
            run.record.started_at = Some(now);
            run.lay_out();
            run.recount();
        }
    }

    pub(super) fn start_run(&mut self, key: RunKey) {
        self.lay_out_tasks(key);
        self.run_mut(key).record.started_at = Some(self.now);
        self.set_run_state(key, RunState::Running);
        self.find_previous(key);
        self.arm_run(key);
        self.resume_tasks(key);
        self.finish_if_done(key);
    }

    /// Ends a running run whose tasks have all ended.
    pub(super) fn finish_if_done(&mut self, key: RunKey) {
        let run = self.run(key);
        if run.unfinished == 0 && run.record.state == RunState::Running {
            self.conclude(key);
        }
    }

    /// Gives a run the state that its leaf tasks call for. A run with a task that was cut short has failed.
    pub(super) fn conclude(&mut self, key: RunKey) {
        let run = self.run_to_change(key);
        let cut_short = run.all_slots().find(|&instance_index| run.instance(instance_index).was_cut_short());
        if let Some(instance_index) = cut_short {
            let note =
                format!("{} was cut short when the run was stopped; clear it to resume", run.label(instance_index));
            run.record.detail.note = Some(note.into());
        }
        let state = if run.has_failed() || cut_short.is_some() { RunState::Failed } else { RunState::Success };
        if state != run.record.state {
            self.set_run_state(key, state);
            self.alert_run_end(key);
        }
    }

    /// Fails a run before its time. Its unfinished tasks are cut short, and those that had begun become `begun_become`.
    pub(super) fn fail_run_early(&mut self, key: RunKey, note: &str, begun_become: TaskState) {
        self.stop_tasks(key, note, begun_become, Some(EndedBy::RunStop));
        self.run_mut(key).record.detail.note = Some(text::note(note));
        self.set_run_state(key, RunState::Failed);
    }

    /// Ends a run that has not started as a success, with all its tasks skipped.
    pub(super) fn skip_run(&mut self, key: RunKey, note: &str) {
        self.lay_out_tasks(key);
        self.stop_tasks(key, note, TaskState::Skipped, None);
        self.run_mut(key).record.detail.note = Some(text::note(note));
        self.set_run_state(key, RunState::Success);
    }

    /// Ends every unfinished task without retries or alerts: as `begun_become` if it had begun, else as skipped.
    /// The instances of a mapped task began with it.
    fn stop_tasks(&mut self, key: RunKey, note: &str, begun_become: TaskState, ended_by: Option<EndedBy>) {
        for instance_index in self.run(key).all_slots() {
            let instance = self.run(key).instance(instance_index);
            let state = match instance.state {
                state if state.is_finished() => continue,
                TaskState::None | TaskState::Scheduled if instance.map_index.is_none() => TaskState::Skipped,
                _ => begun_become,
            };
            self.interrupt(key, instance_index);
            self.set_task_state(key, instance_index, state, Some(note));
            self.instance_to_change(key, instance_index).ended_by = ended_by;
        }
        self.run_mut(key).recount();
    }

    pub(super) fn arm_run(&mut self, key: RunKey) {
        let gathering = self.run(key).record.detail.gathers_until;
        let cutoff = self.next_cutoff(key).map(|(at, ..)| at);
        let due = [gathering, cutoff, self.next_sla(key), self.timeout_of(key)].into_iter().flatten().min();
        self.timers.set(Timer::Run(key), due);
    }

    fn timeout_of(&self, key: RunKey) -> Option<Time> {
        let run = self.run(key);
        let started = run.record.started_at.filter(|_| run.record.state == RunState::Running)?;
        Some(later(started, run.plan.dag.dagrun_timeout?))
    }

    /// Windows and cut-offs go by `through`, since events from after it may not have been read yet.
    pub(super) fn on_run_due(&mut self, key: RunKey, through: Time) {
        if self.run(key).record.detail.gathers_until.is_some_and(|until| until <= through) {
            self.stop_gathering(key);
        }
        self.judge_slas(key);
        self.apply_cutoffs(key, through);
        if self.timeout_of(key).is_some_and(|at| at <= self.now) {
            let limit = show_duration(self.run(key).plan.dag.dagrun_timeout.unwrap_or_default());
            self.fail_run_early(key, &format!("the run took longer than {limit} (dagrun_timeout)"), TaskState::Skipped);
            self.alert_run_end(key);
        }
        match self.run(key).record.state {
            RunState::Queued => self.review_queued(key),
            RunState::Running => self.arm_run(key),
            RunState::Success | RunState::Failed => {}
        }
    }
}
