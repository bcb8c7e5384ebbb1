//! The one path by which a task ends, whoever reports it: retries, outlets and alerts.

use std::time::Duration;

use super::timers::Timer;
use super::{Engine, TaskRow};
use crate::definition::{Action, Retry, Sensor};
use crate::record::{
    AlertKind, Attempt, Emission, NeedMet, NewEvent, Origin, Outcome, Producer, RunKey, Slot, Success, TaskRun,
    TaskState,
};
use crate::time::{Time, between, later, show_duration};
use crate::{Name, digest};

const LONGEST_BACKOFF: Duration = Duration::from_secs(86_400);
const POSTPONEMENT: Duration = Duration::from_secs(3);

impl Engine {
    /// The instance that `attempt` names, unless it has moved on.
    pub(super) fn current(&self, attempt: Attempt) -> Option<&TaskRun> {
        let instance = &self.runs.get(&attempt.run)?.instances.get(attempt.slot as usize)?.record;
        (instance.serial == attempt.serial).then_some(instance)
    }

    pub(super) fn on_finished(&mut self, attempt: Attempt, worker: Option<Name>, outcome: Outcome) {
        let attempt = self.current_name(attempt);
        let Some(instance) = self.current(attempt) else { return };
        match (instance.state, worker) {
            (TaskState::Deferred, None) => {}
            (TaskState::Running, Some(worker)) if instance.worker.as_ref() == Some(&worker) => {}
            // The report of its start is still on its way.
            (TaskState::Queued, Some(worker)) => self.start_on(attempt, worker),
            _ => return,
        }
        self.apply_outcome(attempt.run, attempt.slot, outcome);
    }

    pub(super) fn apply_outcome(&mut self, key: RunKey, slot: Slot, outcome: Outcome) {
        let patience = self.run(key).task(slot).patience;
        match outcome {
            Outcome::Success(success) => match self.decide(key, slot, &success.output) {
                Ok(()) => self.succeed(key, slot, success, None),
                Err(reason) => self.fail_try(key, slot, &reason, None),
            },
            Outcome::Skipped { reason } => self.skip_itself(key, slot, &reason),
            Outcome::Failed { reason } => self.fail_try(key, slot, &reason, None),
            Outcome::FailedWithAdvice { reason, retry_after: None } => self.fail(key, slot, &reason),
            Outcome::FailedWithAdvice { reason, retry_after } => self.fail_try(key, slot, &reason, retry_after),
            Outcome::Rescheduled { until } => {
                self.put_off(key, slot, TaskState::UpForReschedule, between(self.now, until), "not met yet")
            }
            Outcome::Postponed { reason } if self.is_overdue(key, slot) => self.fail(key, slot, &reason),
            Outcome::Postponed { reason } => self.put_off(key, slot, TaskState::UpForReschedule, POSTPONEMENT, &reason),
            Outcome::Resumed => self.schedule_task(key, slot),
            Outcome::TimedOut { last_seen, unsure } => {
                let note = format!("timed out after {}: {last_seen}", show_duration(patience.timeout));
                match patience.soft_fail && !unsure {
                    true => self.skip_itself(key, slot, &note),
                    false => self.fail(key, slot, &note),
                }
            }
            Outcome::NotYet { seen } if self.is_overdue(key, slot) => {
                self.apply_outcome(key, slot, Outcome::TimedOut { last_seen: seen, unsure: false });
            }
            Outcome::NotYet { seen } => {
                self.put_off(key, slot, TaskState::UpForReschedule, patience.poke_interval, &seen)
            }
            Outcome::Deferred { output } => {
                self.set_output(key, slot, Some(output));
                self.defer(key, slot);
            }
            Outcome::Expanded { items } => self.expand(key, slot, items),
        }
    }

    pub(super) fn deadline(&self, key: RunKey, slot: Slot) -> Option<Time> {
        let run = self.run(key);
        let task = Some(run.task(slot)).filter(|task| task.waits())?;
        Some(later(run.instance(slot).first_started_at?, task.patience.timeout))
    }

    pub(super) fn is_overdue(&self, key: RunKey, slot: Slot) -> bool {
        self.deadline(key, slot).is_some_and(|deadline| deadline <= self.now)
    }

    fn skip_itself(&mut self, key: RunKey, slot: Slot, reason: &str) {
        self.set_task_state(key, slot, TaskState::Skipped, Some(reason));
        self.alert_task(key, slot, AlertKind::Skip);
        self.spread_end(key, slot);
    }

    fn fail_try(&mut self, key: RunKey, slot: Slot, reason: &str, delay: Option<Duration>) {
        let run = self.run(key);
        let (instance, retry) = (run.instance(slot), &run.task(slot).retry);
        let tries = instance.try_number - instance.cleared_at_try;
        if tries > retry.retries || self.is_overdue(key, slot) {
            return self.fail(key, slot, reason);
        }
        let seed = digest([&*run.record.dag, &run.label(slot), &run.record.run_id, &tries.to_string()]);
        let delay = delay.unwrap_or(retry_delay(retry, tries, u32::from_str_radix(&seed[..8], 16).unwrap_or_default()));
        self.put_off(key, slot, TaskState::UpForRetry, delay, reason);
        let row = self.run(key).row(slot);
        let ended = TaskRun { state: TaskState::Failed, due_at: None, ..row.instance };
        self.batch.changes.past_tries.push(TaskRow { instance: ended, ..row });
        self.alert_task(key, slot, AlertKind::Retry);
    }

    fn put_off(&mut self, key: RunKey, slot: Slot, state: TaskState, delay: Duration, note: &str) {
        self.set_task_state(key, slot, state, Some(note));
        let due = later(self.now, delay).min(self.deadline(key, slot).unwrap_or(Time::MAX_UTC));
        self.instance_to_change(key, slot).due_at = Some(due);
        self.timers.set(Timer::Task(key, slot), Some(due));
    }

    pub(super) fn fail(&mut self, key: RunKey, slot: Slot, reason: &str) {
        self.set_task_state(key, slot, TaskState::Failed, Some(reason));
        self.alert_task(key, slot, AlertKind::Failure);
        self.spread_end(key, slot);
    }

    pub(super) fn succeed(
        &mut self,
        key: RunKey,
        slot: Slot,
        Success { output, outlets, events, skips }: Success,
        note: Option<&str>,
    ) {
        let run = self.run(key);
        // The output of a `wait_dataset` is the event that met it.
        if let Action::Wait(sensor) = &run.task(slot).action
            && let Sensor::WaitDataset(_) = **sensor
            && let Some(seq) = output["seq"].as_u64()
        {
            self.batch.changes.needs_met.insert(NeedMet { run: key, task: Some(run.label(slot)), seq });
        }
        if !output.is_null() {
            self.set_output(key, slot, Some(output));
        }
        self.set_task_state(key, slot, TaskState::Success, note);
        let (run, mut outlets) = (self.run(key), outlets.into_iter());
        let declared =
            run.task(slot).outlets.iter().map(|outlet| (outlet.dataset.clone(), outlets.next().unwrap_or_default()));
        let events = events.unwrap_or_else(|| declared.collect());
        let skips = skips.iter().filter_map(|id| run.plan.index.get(id).copied()).collect();
        self.emit(key, slot, events);
        self.skip(key, slot, skips);
        self.alert_task(key, slot, AlertKind::Success);
        self.spread_end(key, slot);
    }

    /// Ends an instance in a way that calls for no alert or outlet.
    pub(super) fn end_task(&mut self, key: RunKey, slot: Slot, state: TaskState, note: Option<&str>) {
        self.set_task_state(key, slot, state, note);
        self.spread_end(key, slot);
    }

    /// Lets an instance's end count with all that waits for it.
    fn spread_end(&mut self, key: RunKey, slot: Slot) {
        let run = self.runs.get_mut(&key).expect("the run of a task that ends is in memory");
        let TaskRun { task, map_index, state, .. } = *run.instance(slot);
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
            match run.twin(slot, next) {
                Some(twin) => self.to_evaluate.push_back((key, twin)),
                None => self.to_evaluate.extend(instances.iter().chain([&next]).map(|&slot| (key, slot))),
            }
        }
        match map_index {
            Some(_) => self.on_mapped_instance_end(key, task),
            None => self.wake_followers(key, Some(task)),
        }
        self.finish_if_done(key);
    }

    fn emit(&mut self, key: RunKey, slot: Slot, events: Vec<(Name, Emission)>) {
        let run = &self.runs[&key];
        let record = &run.record;
        for (index, (dataset, Emission { partition, extra })) in events.into_iter().enumerate() {
            let producer = Producer {
                dag: record.dag.clone(),
                run_id: record.run_id.clone(),
                task: run.label(slot),
                logical_date: record.logical_date,
                interval: record.interval,
            };
            let in_cycle = self.dags[&record.dag].in_cycle;
            let passed = record.detail.passed.iter().chain([&record.dag]).filter(|_| in_cycle).cloned().collect();
            self.batch.changes.events.push(NewEvent {
                dataset,
                source: "pitot:outlet".to_owned(),
                id: format!("{key}.{slot}.{}.{index}", run.instance(slot).serial),
                partition: partition.or_else(|| record.partition.as_deref().map(str::to_owned)),
                time: None,
                extra: extra.into(),
                origin: Origin { producer: Some(Box::new(producer)), passed, only_for: None },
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
