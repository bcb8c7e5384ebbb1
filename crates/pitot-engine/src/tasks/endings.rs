//! The one path by which a try ends, whoever reports it. It applies retries, outlets and alerts.

use std::time::Duration;

use pitot_model::DatasetName;
use pitot_model::definition::{Action, Sensor};
use pitot_model::record::{
    AlertCause, Emission, InstanceIndex, NeedMet, NewEvent, Origin, Outcome, Producer, RunKey, Success, TaskInstance,
    TaskState,
};
use pitot_model::scheduling::{Affected, GivenAnswer, Refusal, TaskRow};
use pitot_model::time::{Time, between, later, show_duration};

use super::{ActiveRun, retry};
use crate::batch::OpenBatch;
use crate::timers::Timer;
use crate::{Engine, alerts};

/// How long a task that its worker has postponed waits before it is scheduled again.
const POSTPONEMENT: Duration = Duration::from_secs(3);

impl Engine {
    /// Ends a task's wait for a person. Of an answer and the wait's timeout, only the one that comes first counts.
    pub(crate) fn decide(&mut self, answer: GivenAnswer) -> Result<Affected, Refusal> {
        let GivenAnswer { task, attempt, kept, outcome, .. } = answer;
        let waiting = self.runs.current_attempt(attempt).filter(|(_, instance)| instance.state == TaskState::Deferred);
        // A move to another version may have given the instance's index to another task.
        let waiting = waiting.filter(|(current, _)| self.runs[current.run].label(current.instance_index) == task);
        let Some((current, _)) = waiting else {
            return Err(Refusal::Conflict(format!("{task} no longer waits for this answer")));
        };
        if kept.is_some() {
            self.batch.set_output(&self.runs[current.run], current.instance_index, kept);
        }
        self.on_finished(attempt, None, outcome);
        Ok(Affected { runs: 1, tasks: vec![task], ..Affected::default() })
    }

    pub(super) fn apply_outcome(&mut self, key: RunKey, index: InstanceIndex, outcome: Outcome) {
        if self.cancel_if_selected(key) {
            return;
        }
        let run = &self.runs[key];
        let wait_policy = run.task(index).wait_policy;
        match outcome {
            Outcome::Success(success) => match run.tasks_skipped_by(index, &success.output) {
                Ok(skipped) => {
                    self.skip_tasks(key, index, skipped);
                    self.succeed(key, index, success, None);
                }
                Err(error) => self.fail_try(key, index, &error.to_string(), None),
            },
            Outcome::Skipped { reason } => self.end_with_alert(key, index, TaskState::Skipped, &reason, None),
            Outcome::Failed { reason } => self.fail_try(key, index, &reason, None),
            // Advice without a delay means that no try is to follow, whatever retries are left.
            Outcome::FailedWithAdvice { reason, retry_after: None } => self.fail(key, index, &reason),
            Outcome::FailedWithAdvice { reason, retry_after } => self.fail_try(key, index, &reason, retry_after),
            Outcome::Rescheduled { until } => {
                self.delay(key, index, TaskState::UpForReschedule, between(self.now, until), "not met yet")
            }
            Outcome::Postponed { reason } if run.is_overdue(index, self.now) => self.fail(key, index, &reason),
            Outcome::Postponed { reason } => self.delay(key, index, TaskState::UpForReschedule, POSTPONEMENT, &reason),
            // The trigger of a deferred Python task has fired, so the task needs a worker again.
            Outcome::Resumed => self.schedule_task(key, index),
            Outcome::TimedOut { last_seen, unsure } => self.time_out(key, index, &last_seen, unsure),
            Outcome::NotYet { seen } if run.is_overdue(index, self.now) => {
                self.apply_outcome(key, index, Outcome::TimedOut { last_seen: seen, unsure: false });
            }
            Outcome::NotYet { seen } => {
                self.delay(key, index, TaskState::UpForReschedule, wait_policy.poke_interval, &seen)
            }
            Outcome::Deferred { output } => {
                self.batch.set_output(run, index, Some(output));
                self.defer(key, index);
            }
            Outcome::Expanded { items } => self.expand(key, index, items),
            Outcome::NothingToExpand => {
                self.end_task(key, index, TaskState::UpstreamFailed, Some("what it expands over was not returned"))
            }
        }
        self.fail_fast(key, index);
    }

    /// Ends a wait whose time is up. It is `unsure` if its last check gave an error or none was answered, which
    /// `soft_fail` must not hide.
    fn time_out(&mut self, key: RunKey, index: InstanceIndex, last_seen: &str, unsure: bool) {
        let run = &self.runs[key];
        if let Some(limit) = passed_execution_timeout(run, index, self.now) {
            let note = format!("timed out after {} (execution_timeout): {last_seen}", show_duration(limit));
            return self.fail_try(key, index, &note, None);
        }
        let wait_policy = run.task(index).wait_policy;
        // In Airflow, the error of a check is an ordinary failure.
        let is_retried = wait_policy.retries_after_timeout || (unsure && run.plan.dag.airflow.is_some());
        let note = format!("timed out after {}: {last_seen}", show_duration(wait_policy.timeout));
        if wait_policy.soft_fail && !unsure {
            self.end_with_alert(key, index, TaskState::Skipped, &note, None);
        } else if is_retried {
            self.fail_try(key, index, &note, None);
        } else {
            self.end_with_alert(key, index, TaskState::Failed, &note, Some(AlertCause::WaitTimeout));
        }
    }

    /// Retries an instance whose try failed, or fails it for good. `advised_delay` overrides the task's retry delay.
    fn fail_try(&mut self, key: RunKey, index: InstanceIndex, reason: &str, advised_delay: Option<Duration>) {
        let Some(usual_delay) = retry::next_delay(&self.runs[key], index, self.now) else {
            return self.fail(key, index, reason);
        };
        self.delay(key, index, TaskState::UpForRetry, advised_delay.unwrap_or(usual_delay), reason);
        let run = &self.runs[key];
        let row = run.row(index);
        let ended = TaskInstance { state: TaskState::Failed, due_at: None, ..row.instance };
        self.batch.add_past_try(TaskRow { instance: ended, ..row });
        alerts::try_ended(run, index, None, self.now, &mut self.batch);
    }

    /// Leaves an instance in `state` for the time `span`, or until its wait times out if that comes first.
    fn delay(&mut self, key: RunKey, index: InstanceIndex, state: TaskState, span: Duration, note: &str) {
        self.set_task_state(key, index, state, Some(note));
        let due = later(self.now, span).min(self.runs[key].last_try_by(index).unwrap_or(Time::MAX_UTC));
        self.runs.edit_instance(key, index).due_at = Some(due);
        self.timers.set(Timer::Task(key, index), Some(due));
    }

    /// Fails an instance without a retry.
    pub(crate) fn fail(&mut self, key: RunKey, index: InstanceIndex, reason: &str) {
        self.end_with_alert(key, index, TaskState::Failed, reason, None);
    }

    fn end_with_alert(
        &mut self,
        key: RunKey,
        index: InstanceIndex,
        state: TaskState,
        reason: &str,
        cause: Option<AlertCause>,
    ) {
        self.set_task_state(key, index, state, Some(reason));
        alerts::try_ended(&self.runs[key], index, cause, self.now, &mut self.batch);
        self.propagate_end(key, index);
    }

    /// Ends an instance in a way that calls for no alert or outlet.
    pub(super) fn end_task(&mut self, key: RunKey, index: InstanceIndex, state: TaskState, note: Option<&str>) {
        self.set_task_state(key, index, state, note);
        self.propagate_end(key, index);
    }

    pub(crate) fn succeed(&mut self, key: RunKey, index: InstanceIndex, success: Success, note: Option<&str>) {
        let Success { output, outlets, events, skips } = success;
        let run = &self.runs[key];
        // The output of a `wait_dataset` is the event that met it. The store records which run waited for that event.
        if let Action::Wait(sensor) = &run.task(index).action
            && let Sensor::WaitDataset(_) = **sensor
            && let Some(seq) = output["seq"].as_u64()
        {
            self.batch.add_need_met(NeedMet { run: key, task: Some(run.label(index)), seq });
        }
        if !output.is_null() {
            self.batch.set_output(run, index, Some(output));
        }
        self.set_task_state(key, index, TaskState::Success, note);

        let run = &self.runs[key];
        // Each declared outlet gives one event, unless the task has named its events itself.
        let mut rendered = outlets.into_iter();
        let declared =
            run.task(index).outlets.iter().map(|outlet| (outlet.dataset.clone(), rendered.next().unwrap_or_default()));
        let events = events.unwrap_or_else(|| declared.collect());
        if !events.is_empty() {
            emit_outlets(run, index, events, self.catalog[&run.record.dag].is_in_cycle(), &mut self.batch);
        }
        let skipped = Vec::from_iter(skips.iter().filter_map(|id| run.plan.index.get(id).copied()));
        if run.instance(index).map_index.is_some() && !skipped.is_empty() {
            self.runs.edit(key).skip_same_map_index(index, &skipped, &mut self.to_evaluate);
        } else {
            self.skip_tasks(key, index, skipped);
        }
        alerts::try_ended(&self.runs[key], index, None, self.now, &mut self.batch);
        self.propagate_end(key, index);
    }

    fn skip_tasks(&mut self, key: RunKey, decider: InstanceIndex, tasks: Vec<u32>) {
        if !tasks.is_empty() {
            self.runs.edit(key).skip(decider, tasks, &mut self.to_evaluate);
        }
    }

    /// Passes an instance's end on to its downstream tasks, its mapped task, the run itself, and the later runs that
    /// wait for it under `depends_on_past` or `wait_for_downstream`.
    fn propagate_end(&mut self, key: RunKey, index: InstanceIndex) {
        let run = self.runs.get_mut(key);
        let TaskInstance { task, map_index, .. } = *run.instance(index);
        run.count_end(index, &mut self.to_evaluate);
        if map_index.is_none() {
            self.followers.wake(key, Some(task), &self.runs, &mut self.to_evaluate);
        } else if let Some((state, note)) = run.count_mapped_end(task) {
            // That was the last mapped instance. The task's own instance has the task's number as its index.
            self.end_task(key, task, state, note.as_deref());
        }
        self.finish_if_done(key);
    }
}

/// Returns the `execution_timeout` of an Airflow file's wait, if that is what has ended the wait's try.
fn passed_execution_timeout(run: &ActiveRun, index: InstanceIndex, now: Time) -> Option<Duration> {
    let limit = run.task(index).execution_timeout.filter(|_| run.plan.dag.airflow.is_some())?;
    let end = later(run.instance(index).started_at?, limit);
    // The triggerer's clock may be ahead of this one, so the earlier of the two limits counts as passed in any case.
    (end <= now.max(run.wait_deadline(index)?)).then_some(limit)
}

/// Adds an instance's outlet events to the batch. Only a DAG on a cycle of datasets records their ancestor DAGs.
fn emit_outlets(
    run: &ActiveRun,
    index: InstanceIndex,
    events: Vec<(DatasetName, Emission)>,
    is_in_cycle: bool,
    batch: &mut OpenBatch,
) {
    let record = &run.record;
    for (number, (dataset, Emission { partition, extra, through })) in events.into_iter().enumerate() {
        let producer = Producer {
            dag: record.dag.clone(),
            run_id: record.run_id.clone(),
            task: run.label(index),
            logical_date: record.logical_date,
            interval: record.interval,
        };
        let ancestor_dags = match is_in_cycle {
            true => record.detail.ancestor_dags.iter().chain([&record.dag]).cloned().collect(),
            false => Vec::new(),
        };
        batch.add_event(NewEvent {
            dataset,
            source: pitot_model::record::OUTLET_SOURCE.to_owned(),
            // The serial rises with each hand-over, even within one try, so a task that runs again gives new events.
            id: format!("{}.{index}.{}.{number}", record.key, run.instance(index).serial),
            partition: partition.or_else(|| record.partition.as_deref().map(str::to_owned)),
            time: None,
            extra: extra.into(),
            origin: Origin { producer: Some(Box::new(producer)), ancestor_dags, only_for: None, through },
        });
    }
}
