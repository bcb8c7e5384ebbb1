//! Makes, starts and ends runs.

use std::time::Duration;

use pitot_model::definition::Role;
use pitot_model::record::{AlertCause, EndedBy, InstanceIndex, RunKey, RunState, TaskState};
use pitot_model::scheduling::Question;
use pitot_model::text;
use pitot_model::time::{Time, later, show_duration};

use super::NewRun;
use crate::tasks::ActiveRun;
use crate::timers::Timer;
use crate::{Engine, alerts};

/// How soon a window is looked at again, if it could not close.
const WINDOW_RETRY: Duration = Duration::from_millis(100);

impl Engine {
    pub(crate) fn make_run(&mut self, new: NewRun) -> RunKey {
        let key = self.batch.new_run_key();
        let plan = self.catalog[&new.dag].plan().clone();
        let mut record = new.into_record(key, plan.version.clone(), self.now);
        record.detail.revision = self.catalog.revision_of(&record.dag);
        self.add_run(ActiveRun::new(record, plan));
        let run = self.runs.edit(key);
        self.batch.announce_run(run, None);
        if !self.catalog[&run.record.dag].record().runs_in_airflow() {
            alerts::plan_deadlines(run, self.now, &mut self.batch);
        }
        self.requirements.begin_waiting(run, &mut self.batch);
        self.review_queued(key);
        key
    }

    /// Takes a new or stored run into memory.
    pub(crate) fn add_run(&mut self, run: ActiveRun) {
        self.catalog.dag_mut(&run.record.dag).runs.insert(&run);
        self.runs.insert(run);
    }

    /// Changes a run's state, and releases what the old state held. No other code changes a run's state.
    pub(crate) fn set_run_state(&mut self, key: RunKey, state: RunState) {
        let run = self.runs.edit(key);
        let old = run.record.state;
        let dag_runs = &mut self.catalog.dag_mut(&run.record.dag).runs;
        dag_runs.stop_gathering(run);
        dag_runs.update(run, |run| run.record.state = state);
        run.record.ended_at = state.is_finished().then_some(self.now);
        if old.is_finished() && state == RunState::Queued {
            run.record.detail.requeued_at = Some(self.now);
            run.record.detail.clear_number += 1;
        }
        self.dags_to_review.insert(run.record.dag.clone());
        self.batch.announce_run(run, Some(old));
        if state.is_finished() {
            run.record.detail.moved_attempts.clear();
            self.requirements.stop_waiting(key);
            self.timers.set(Timer::Run(key), None);
            self.runs.evict_after_batch(key);
            self.followers.wake(key, None, &self.runs, &mut self.to_evaluate);
        }
    }

    /// Closes a run to further events and, if it has never started, gives it its commit and its task instances.
    pub(crate) fn create_instances(&mut self, key: RunKey) {
        self.stop_gathering(key);
        let run = self.runs.edit(key);
        if !run.has_started() {
            run.record.detail.revision = self.catalog.revision_of(&run.record.dag);
        }
        run.create_instances(self.now);
    }

    pub(super) fn start_run(&mut self, key: RunKey) {
        self.create_instances(key);
        let record = &mut self.runs.edit(key).record;
        record.started_at = Some(self.now);
        record.detail.owes_requirements = false;
        self.set_run_state(key, RunState::Running);
        self.followers.find_previous(&self.runs[key], &mut self.batch);
        self.arm_run(key);
        self.resume_tasks(key);
        self.finish_if_done(key);
    }

    /// Ends a running run whose tasks have all ended.
    pub(crate) fn finish_if_done(&mut self, key: RunKey) {
        let run = &self.runs[key];
        if run.unfinished() == 0 && run.record.state == RunState::Running {
            self.finish_run(key);
        }
    }

    /// Gives a run the state that its leaf tasks call for. A run with a task that was cut short has failed.
    pub(crate) fn finish_run(&mut self, key: RunKey) {
        let run = self.runs.edit(key);
        let cut_short = run.indices().find(|&index| run.instance(index).was_cut_short());
        if let Some(index) = cut_short {
            let note = format!("{} was cut short when the run was stopped; clear it to resume", run.label(index));
            run.record.detail.note = Some(note.into());
        }
        let deadlocked = run.deadlocked_task();
        if let Some(index) = deadlocked {
            let cause = run.instance(index).note.as_deref().unwrap_or_default();
            run.record.detail.note = Some(text::note(&format!("{} could not start: {cause}", run.label(index))));
        }
        if !run.indices().is_empty() && run.indices().all(|index| run.lacks(index)) {
            run.record.detail.note = Some("no task ran: the logical date lies outside start_date and end_date".into());
        }
        let has_failed = run.has_failed() || cut_short.is_some() || deadlocked.is_some();
        let state = if has_failed { RunState::Failed } else { RunState::Success };
        // A mapped task fails with its instances, so only those count.
        let is_a_failure = |&index: &InstanceIndex| {
            run.instance(index).state == TaskState::Failed && run.mapped_instances(index).is_empty()
        };
        let failed_tasks = if has_failed { 0 } else { run.indices().filter(is_a_failure).count() };
        run.record.detail.failed_tasks = failed_tasks as u64;
        if state == run.record.state {
            return;
        }
        self.set_run_state(key, state);
        alerts::run_ended(&self.runs[key], deadlocked.and(Some(AlertCause::Deadlock)), self.now, &mut self.batch);
        if has_failed && deadlocked.is_none() {
            self.count_failures(key);
        }
    }

    /// Fails a run without waiting for its tasks. The unfinished ones are cut short: those that had begun get the
    /// state `state_if_begun`, and the others are skipped.
    pub(crate) fn fail_run_early(&mut self, key: RunKey, note: &str, state_if_begun: TaskState) {
        self.stop_tasks(key, note, state_if_begun, Some(EndedBy::RunStop));
        self.runs.edit(key).record.detail.note = Some(text::note(note));
        self.set_run_state(key, RunState::Failed);
    }

    /// Ends a run that has not started as a success, with all its tasks skipped.
    pub(super) fn skip_run(&mut self, key: RunKey, note: &str) {
        self.create_instances(key);
        self.stop_tasks(key, note, TaskState::Skipped, None);
        self.runs.edit(key).record.detail.note = Some(text::note(note));
        self.set_run_state(key, RunState::Success);
    }

    /// Ends every unfinished instance without retries or alerts: as `state_if_begun` if it had begun, else as skipped.
    fn stop_tasks(&mut self, key: RunKey, note: &str, state_if_begun: TaskState, ended_by: Option<EndedBy>) {
        for index in self.runs[key].indices() {
            let instance = self.runs[key].instance(index);
            if instance.state.is_finished() {
                continue;
            }
            // The instances of a mapped task count as begun, because their task has.
            let is_waiting = matches!(instance.state, TaskState::None | TaskState::Scheduled);
            let state = if is_waiting && instance.map_index.is_none() { TaskState::Skipped } else { state_if_begun };
            self.kill_if_running(key, index);
            self.set_task_state_by(key, index, state, Some(note), ended_by);
        }
        self.runs.get_mut(key).recount();
    }

    /// Sets a run's timer to the nearest of its window's end, its cut-offs, its SLAs and its timeout.
    pub(crate) fn arm_run(&mut self, key: RunKey) {
        let run = &self.runs[key];
        let cutoff = self.requirements.next_cutoff(&run.record).map(|(at, ..)| at);
        let deadlines = [run.record.detail.gathers_until, cutoff, alerts::next_sla(run), run.times_out_at()];
        self.timers.set(Timer::Run(key), deadlines.into_iter().flatten().min());
    }

    /// Acts on a run's deadlines. Windows and cut-offs go by `through` and not by the present time, since later events
    /// may not have been read yet.
    pub(crate) fn on_run_due(&mut self, key: RunKey, through: Time) {
        let now = self.now;
        let record = &self.runs[key].record;
        if let Some(until) = record.detail.gathers_until.filter(|until| *until <= through) {
            // An event of the window may still wait to be folded.
            if self.catalog[&record.dag].inbox.first_unfolded().is_some_and(|event| event.stored_at < until) {
                return self.timers.set(Timer::Run(key), Some(later(now, WINDOW_RETRY)));
            }
            self.stop_gathering(key);
        }
        if alerts::next_sla(&self.runs[key]).is_some_and(|at| at <= now) {
            alerts::check_slas(self.runs.edit(key), now, &mut self.batch);
        }
        self.apply_cutoffs(key, through);
        if self.runs[key].times_out_at().is_some_and(|at| at <= now) {
            let limit = show_duration(self.runs[key].plan.dag.dagrun_timeout.unwrap_or_default());
            self.fail_run_early(key, &format!("the run took longer than {limit} (dagrun_timeout)"), TaskState::Skipped);
            alerts::run_ended(&self.runs[key], Some(AlertCause::RunTimeout), now, &mut self.batch);
        }
        match self.runs[key].record.state {
            RunState::Queued => self.review_queued(key),
            RunState::Running => self.arm_run(key),
            RunState::Success | RunState::Failed => {}
        }
    }

    /// Stops a run's other tasks, except its teardowns, if the instance has failed and its DAG has `fail_fast`.
    pub(crate) fn fail_fast(&mut self, key: RunKey, failed: InstanceIndex) {
        let run = &self.runs[key];
        let has_failed = run.instance(failed).state == TaskState::Failed;
        if !has_failed || !run.plan.dag.rules.fail_fast || run.record.state != RunState::Running {
            return;
        }
        let note = format!("stopped, since {} failed (fail_fast)", run.label(failed));
        let failed_task = run.instance(failed).task;
        // Mapped instances have the highest indices, and must end before the instance that stands for them all.
        for index in run.indices().rev() {
            let run = &self.runs[key];
            let instance = run.instance(index);
            let is_teardown = matches!(run.task(index).role, Role::Teardown | Role::VitalTeardown);
            if instance.state.is_finished() || instance.task == failed_task || is_teardown {
                continue;
            }
            let has_failed = |&mapped: &InstanceIndex| run.instance(mapped).state == TaskState::Failed;
            let was_running = instance.is_on_a_worker() || run.mapped_instances(index).iter().any(has_failed);
            let state = if was_running { TaskState::Failed } else { TaskState::Skipped };
            self.kill_if_running(key, index);
            self.set_task_state_by(key, index, state, Some(&note), Some(EndedBy::RunStop));
        }
        self.runs.get_mut(key).recount();
        self.resume_tasks(key);
        self.finish_if_done(key);
    }

    /// Asks the store about the runs before one that has just failed, if its DAG pauses itself after failures.
    fn count_failures(&mut self, key: RunKey) {
        let run = &self.runs[key];
        if let Some(count) = run.plan.dag.rules.pause_after_failures {
            self.batch.ask(Question::LatestRunsFailed { dag: run.record.dag.clone(), count: count.get() });
        }
    }
}
