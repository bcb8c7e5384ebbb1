//! The one path by which a task ends, whoever reports it: retries, outlets and alerts.

use std::time::Duration;

use super::timers::Timer;
use super::{Engine, TaskRow};
use pitot_model::definition::{Action, Retry, Sensor};
use pitot_model::record::{
    AlertKind, Attempt, Emission, InstanceIndex, NeedMet, NewEvent, Origin, Outcome, Producer, RunKey, Success,
    TaskInstance, TaskState,
};
use pitot_model::time::{Time, between, later, show_duration};
use pitot_model::{DatasetName, WorkerId, digest};

const LONGEST_BACKOFF: Duration = Duration::from_secs(86_400);
const POSTPONEMENT: Duration = Duration::from_secs(3);

impl Engine {
    /// The instance that `attempt` names, unless it has moved on.
    pub(super) fn current(&self, attempt: Attempt) -> Option<&TaskInstance> {
        let instance = &self.runs.get(&attempt.run)?.instances.get(attempt.instance_index as usize)?.record;
        (instance.serial == attempt.serial).then_some(instance)
    }

    pub(super) fn on_finished(&mut self, attempt: Attempt, worker: Option<WorkerId>, outcome: Outcome) {
        let attempt = self.current_name(attempt);
        let Some(instance) = self.current(attempt) else { return };
        match (instance.state, worker) {
            (TaskState::Deferred, None) => {}
            (TaskState::Running, Some(worker)) if instance.worker.as_ref() == Some(&worker) => {}
            // The report of its start is still on its way.
            (TaskState::Queued, Some(worker)) => self.start_on(attempt, worker),
            _ => return,
        }
        self.apply_outcome(attempt.run, attempt.instance_index, outcome);
    }

    pub(super) fn apply_outcome(&mut self, key: RunKey, instance_index: InstanceIndex, outcome: Outcome) {
        let wait_policy = self.run(key).task(instance_index).wait_policy;
        match outcome {
            Outcome::Success(success) => match self.decide(key, instance_index, &success.output) {
                Ok(()) => self.succeed(key, instance_index, success, None),
                Err(reason) => self.fail_try(key, instance_index, &reason, None),
            },
            Outcome::Skipped { reason } => self.skip_itself(key, instance_index, &reason),
            Outcome::Failed { reason } => self.fail_try(key, instance_index, &reason, None),
            Outcome::FailedWithAdvice { reason, retry_after: None } => self.fail(key, instance_index, &reason),
            Outcome::FailedWithAdvice { reason, retry_after } => {
                self.fail_try(key, instance_index, &reason, retry_after)
            }
            Outcome::Rescheduled { until } => {
                self.put_off(key, instance_index, TaskState::UpForReschedule, between(self.now, until), "not met yet")
            }
            Outcome::Postponed { reason } if self.is_overdue(key, instance_index) => {
                self.fail(key, instance_index, &reason)
            }
            Outcome::Postponed { reason } => {
                self.put_off(key, instance_index, TaskState::UpForReschedule, POSTPONEMENT, &reason)
            }
            Outcome::Resumed => self.schedule_task(key, instance_index),
            Outcome::TimedOut { last_seen, unsure } => {
                let note = format!("timed out after {}: {last_seen}", show_duration(wait_policy.timeout));
                match wait_policy.soft_fail && !unsure {
                    true => self.skip_itself(key, instance_index, &note),
                    false => self.fail(key, instance_index, &note),
                }
            }
            Outcome::NotYet { seen } if self.is_overdue(key, instance_index) => {
                self.apply_outcome(key, instance_index, Outcome::TimedOut { last_seen: seen, unsure: false });
            }
            Outcome::NotYet { seen } => {
                self.put_off(key, instance_index, TaskState::UpForReschedule, wait_policy.poke_interval, &seen)
            }
            Outcome::Deferred { output } => {
                self.set_output(key, instance_index, Some(output));
                self.defer(key, instance_index);
            }
            Outcome::Expanded { items } => self.expand(key, instance_index, items),
        }
    }

    pub(super) fn deadline(&self, key: RunKey, instance_index: InstanceIndex) -> Option<Time> {
        let run = self.run(key);
        let task = Some(run.task(instance_index)).filter(|task| task.waits())?;
        Some(later(run.instance(instance_index).first_started_at?, task.wait_policy.timeout))
    }

    pub(super) fn is_overdue(&self, key: RunKey, instance_index: InstanceIndex) -> bool {
        self.deadline(key, instance_index).is_some_and(|deadline| deadline <= self.now)
    }

    fn skip_itself(&mut self, key: RunKey, instance_index: InstanceIndex, reason: &str) {
        self.set_task_state(key, instance_index, TaskState::Skipped, Some(reason));
        self.alert_task(key, instance_index, AlertKind::Skip);
        self.spread_end(key, instance_index);
    }

    fn fail_try(&mut self, key: RunKey, instance_index: InstanceIndex, reason: &str, delay: Option<Duration>) {
        let run = self.run(key);
        let instance = run.instance(instance_index);
        let retry = &run.task(instance_index).retry;
        let tries = instance.try_number - instance.cleared_at_try;
        if tries > retry.retries || self.is_overdue(key, instance_index) {
            return self.fail(key, instance_index, reason);
        }
        let seed = digest([&*run.record.dag, &run.label(instance_index), &run.record.run_id, &tries.to_string()]);
        let delay = delay.unwrap_or(retry_delay(retry, tries, u32::from_str_radix(&seed[..8], 16).unwrap_or_default()));
        self.put_off(key, instance_index, TaskState::UpForRetry, delay, reason);
        let row = self.run(key).row(instance_index);
        let ended = TaskInstance { state: TaskState::Failed, due_at: None, ..row.instance };
        self.batch.changes.past_tries.push(TaskRow { instance: ended, ..row });
        self.alert_task(key, instance_index, AlertKind::Retry);
    }

    fn put_off(&mut self, key: RunKey, instance_index: InstanceIndex, state: TaskState, delay: Duration, note: &str) {
        self.set_task_state(key, instance_index, state, Some(note));
        let due = later(self.now, delay).min(self.deadline(key, instance_index).unwrap_or(Time::MAX_UTC));
        self.instance_to_change(key, instance_index).due_at = Some(due);
        self.timers.set(Timer::Task(key, instance_index), Some(due));
    }

    pub(super) fn fail(&mut self, key: RunKey, instance_index: InstanceIndex, reason: &str) {
        self.set_task_state(key, instance_index, TaskState::Failed, Some(reason));
        self.alert_task(key, instance_index, AlertKind::Failure);
        self.spread_end(key, instance_index);
    }

    pub(super) fn succeed(
        &mut self,
        key: RunKey,
        instance_index: InstanceIndex,
        Success { output, outlets, events, skips }: Success,
        note: Option<&str>,
    ) {
        let run = self.run(key);
        // The output of a `wait_dataset` is the event that met it.
        if let Action::Wait(sensor) = &run.task(instance_index).action
            && let Sensor::WaitDataset(_) = **sensor
            && let Some(seq) = output["seq"].as_u64()
        {
            self.batch.changes.needs_met.insert(NeedMet { run: key, task: Some(run.label(instance_index)), seq });
        }
        if !output.is_null() {
            self.set_output(key, instance_index, Some(output));
        }
        self.set_task_state(key, instance_index, TaskState::Success, note);
        let run = self.run(key);
        let mut outlets = outlets.into_iter();
        let declared = run
            .task(instance_index)
            .outlets
            .iter()
            .map(|outlet| (outlet.dataset.clone(), outlets.next().unwrap_or_default()));
        let events = events.unwrap_or_else(|| declared.collect());
        let skips = skips.iter().filter_map(|id| run.plan.index.get(id).copied()).collect();
        self.emit(key, instance_index, events);
        self.skip(key, instance_index, skips);
        self.alert_task(key, instance_index, AlertKind::Success);
        self.spread_end(key, instance_index);
    }

    /// Ends an instance in a way that calls for no alert or outlet.
    pub(super) fn end_task(
        &mut self,
        key: RunKey,
        instance_index: InstanceIndex,
        state: TaskState,
        note: Option<&str>,
    ) {
        self.set_task_state(key, instance_index, state, note);
        self.spread_end(key, instance_index);
    }

    /// Lets an instance's end count with all that waits for it.
    fn spread_end(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let run = self.runs.get_mut(&key).expect("the run of a task that ends is in memory");
        let TaskInstance { task, map_index, state, .. } = *run.instance(instance_index);
        run.unfinished -= 1;
        // Downstream rules count the instances of a mapped task, not the one that stands for them all.
        if map_index.is_some() || run.mapped_slots(task).is_empty() {
            for &child in run.plan.downstream[task as usize].iter().filter(|&&child| !run.plan.in_step(task, child)) {
                run.instances[child as usize].upstream.count(state);
            }
        }
        let set_up = run.plan.set_up_by.get(&task).into_iter().flatten();
        for &next in run.plan.downstream[task as usize].iter().chain(set_up) {
            // Outside a group, instances wait only after a clear, and need not hear of each instance before them.
            let wakes_instances = map_index.is_none() || run.task(next).mapped_group.is_some();
            let instances = if wakes_instances { run.mapped_slots(next) } else { &[] };
            match run.twin(instance_index, next) {
                Some(twin) => self.to_evaluate.push_back((key, twin)),
                None => self
                    .to_evaluate
                    .extend(instances.iter().chain([&next]).map(|&instance_index| (key, instance_index))),
            }
        }
        match map_index {
            Some(_) => self.on_mapped_instance_end(key, task),
            None => self.wake_followers(key, Some(task)),
        }
        self.finish_if_done(key);
    }

    fn emit(&mut self, key: RunKey, instance_index: InstanceIndex, events: Vec<(DatasetName, Emission)>) {
        let run = &self.runs[&key];
        let record = &run.record;
        for (index, (dataset, Emission { partition, extra })) in events.into_iter().enumerate() {
            let producer = Producer {
                dag: record.dag.clone(),
                run_id: record.run_id.clone(),
                task: run.label(instance_index),
                logical_date: record.logical_date,
                interval: record.interval,
            };
            let in_cycle = self.dags[&record.dag].in_cycle;
            let ancestor_dags =
                record.detail.ancestor_dags.iter().chain([&record.dag]).filter(|_| in_cycle).cloned().collect();
            self.batch.changes.events.push(NewEvent {
                dataset,
                source: "pitot:outlet".to_owned(),
                id: format!("{key}.{instance_index}.{}.{index}", run.instance(instance_index).serial),
                partition: partition.or_else(|| record.partition.as_deref().map(str::to_owned)),
                time: None,
                extra: extra.into(),
                origin: Origin { producer: Some(Box::new(producer)), ancestor_dags, only_for: None },
            });
        }
    }
}

/// Airflow's delay after `tries` tries. With back-off, `seed` picks a point between the base and twice that.
pub(super) fn retry_delay(retry: &Retry, tries: u32, seed: u32) -> Duration {
    let Some(factor) = retry.backoff else { return retry.delay };
    let base = retry.delay.as_secs_f64() * factor.powi(tries.saturating_sub(1).min(500) as i32);
    let base = if retry.delay < Duration::from_secs(1) { base } else { base.ceil() };
    let spread = base * (1.0 + f64::from(seed) / (f64::from(u32::MAX) + 1.0));
    let delay = Duration::try_from_secs_f64(spread).unwrap_or(LONGEST_BACKOFF);
    let delay = Duration::from_micros(delay.min(LONGEST_BACKOFF).as_micros() as u64);
    delay.min(retry.max_delay.unwrap_or(LONGEST_BACKOFF))
}
