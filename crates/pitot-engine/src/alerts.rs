//! Words the alerts for tasks, runs, SLAs and dropped events, and adds them to the batch.

use std::time::Duration;

use pitot_model::definition::{Dag, Sender};
use pitot_model::record::{Alert, AlertCause, AlertKind, InstanceIndex, RunKind, RunState, TaskState};
use pitot_model::time::{Time, later, show_duration};

use crate::batch::OpenBatch;
use crate::tasks::ActiveRun;

/// The alert for a run's end names at most this many failed tasks.
const FAILED_TASKS_NAMED: usize = 5;

/// Returns an alert that names no DAG, run, task or dataset yet.
pub(crate) fn new_alert(kind: AlertKind, time: Time, title: String, message: String) -> Alert {
    Alert { kind, time, title, message, dag: None, run_id: None, task: None, try_number: None, dataset: None }
}

/// Raises an alert about a run or, with `index`, about one of its tasks.
fn raise_for(
    run: &ActiveRun,
    index: Option<InstanceIndex>,
    alert: Alert,
    cause: Option<AlertCause>,
    senders: &[Sender],
    batch: &mut OpenBatch,
) {
    // A run that has not started has no instances, though one of its tasks may miss an SLA.
    let instance = index.filter(|_| run.has_started());
    let alert = Alert {
        dag: Some(run.record.dag.clone()),
        run_id: Some(run.record.run_id.clone()),
        task: index.map(|index| run.label(index)),
        try_number: instance.map(|index| run.instance(index).try_number),
        ..alert
    };
    batch.add_alert(alert, senders, Some(run.record.key), instance, cause);
}

/// Raises the alert for the state in which an instance's try has just ended.
pub(crate) fn try_ended(
    run: &ActiveRun,
    index: InstanceIndex,
    cause: Option<AlertCause>,
    now: Time,
    batch: &mut OpenBatch,
) {
    let alerts = &run.task(index).alerts;
    let instance = run.instance(index);
    let (kind, senders, verb) = match instance.state {
        TaskState::Success => (AlertKind::Success, &alerts.on_success, "succeeded"),
        TaskState::Skipped => (AlertKind::Skip, &alerts.on_skip, "was skipped"),
        TaskState::UpForRetry => (AlertKind::Retry, &alerts.on_retry, "failed and will be retried"),
        TaskState::Failed => (AlertKind::Failure, &alerts.on_failure, "failed"),
        TaskState::None
        | TaskState::Scheduled
        | TaskState::Queued
        | TaskState::Running
        | TaskState::Deferred
        | TaskState::UpForReschedule
        | TaskState::UpstreamFailed
        | TaskState::Removed => return,
    };
    if !senders.is_empty() {
        let title = format!("Task {} of {} {verb}", run.label(index), run.record.dag);
        let message = instance.note.as_deref().unwrap_or_default().to_owned();
        let cause = cause.or(took_too_long(run, index, now).then_some(AlertCause::ExecutionTimeout));
        raise_for(run, Some(index), new_alert(kind, now, title, message), cause, senders, batch);
    }
}

/// Whether an instance's latest try has lasted for its whole `execution_timeout`.
fn took_too_long(run: &ActiveRun, index: InstanceIndex, now: Time) -> bool {
    let limit = run.instance(index).started_at.zip(run.task(index).execution_timeout);
    limit.is_some_and(|(started, limit)| later(started, limit) <= now)
}

pub(crate) fn run_ended(run: &ActiveRun, cause: Option<AlertCause>, now: Time, batch: &mut OpenBatch) {
    let alerts = &run.plan.dag.alerts;
    let (kind, senders, verb) = match run.record.state {
        RunState::Success => (AlertKind::Success, &alerts.on_success, "succeeded"),
        RunState::Failed => (AlertKind::Failure, &alerts.on_failure, "failed"),
        RunState::Queued | RunState::Running => return,
    };
    if senders.is_empty() {
        return;
    }
    let mut lines = Vec::from_iter(run.record.detail.note.as_deref().map(str::to_owned));
    let failed = run.indices().filter(|&index| run.instance(index).state == TaskState::Failed);
    for index in failed.take(FAILED_TASKS_NAMED) {
        lines.push(format!("{}: {}", run.label(index), run.instance(index).note.as_deref().unwrap_or_default()));
    }
    let title = format!("A run of {} {verb}", run.record.dag);
    raise_for(run, None, new_alert(kind, now, title, lines.join("\n")), cause, senders, batch);
}

/// Stores an alert for each deadline of a new run. A worker holds it back until the deadline, and drops it if the run
/// has succeeded by then. So a run that fails early still misses its deadline, as in Airflow.
pub(crate) fn plan_deadlines(run: &ActiveRun, now: Time, batch: &mut OpenBatch) {
    for number in 0..run.plan.dag.rules.deadlines.len() {
        let title = format!("A run of {} missed its deadline", run.record.dag);
        let alert = new_alert(AlertKind::SlaMiss, now, title, String::new());
        raise_for(run, None, alert, Some(AlertCause::Deadline(number)), &[Sender::AirflowCallback], batch);
    }
}

pub(crate) fn events_dropped(dag: &Dag, message: String, now: Time, batch: &mut OpenBatch) {
    let alert = new_alert(AlertKind::Expired, now, format!("Events for {} were dropped", dag.id), message);
    batch.add_alert(Alert { dag: Some(dag.id.clone()), ..alert }, &dag.alerts.on_failure, None, None, None);
}

/// Returns the time from which a run's SLAs count, which is when the run was due. A run that catches up on the past
/// counts from when it was made. A backfill's run has no SLAs, and of an Airflow file's runs only scheduled ones do.
fn sla_base(run: &ActiveRun) -> Option<Time> {
    let is_due_by_schedule = run.record.kind == RunKind::Scheduled && !run.plan.dag.catchup;
    let base = if is_due_by_schedule { run.record.interval.end } else { run.record.created_at };
    let is_exempt = run.plan.dag.airflow.is_some() && run.record.kind != RunKind::Scheduled;
    (run.record.backfill.is_none() && !is_exempt).then_some(base)
}

/// Returns the deadline, length and task of each SLA that has not been checked yet, nearest first.
fn unchecked_slas(run: &ActiveRun) -> impl Iterator<Item = (Time, Duration, Option<u32>)> {
    let base = sla_base(run);
    let checked_through = run.record.detail.slas_judged;
    let first = run.plan.slas.partition_point(|&(sla, _)| base.map(|base| later(base, sla)) <= checked_through);
    run.plan.slas[first..].iter().map_while(move |&(sla, task)| Some((later(base?, sla), sla, task)))
}

pub(crate) fn next_sla(run: &ActiveRun) -> Option<Time> {
    unchecked_slas(run).next().map(|(deadline, ..)| deadline)
}

/// Raises an alert for each SLA that has fallen due and was missed. Each SLA is checked once.
pub(crate) fn check_slas(run: &mut ActiveRun, now: Time, batch: &mut OpenBatch) {
    let due = Vec::from_iter(unchecked_slas(run).take_while(|(deadline, ..)| *deadline <= now));
    for (_, sla, task) in due {
        run.record.detail.slas_judged = Some(now);
        let state = match task.and_then(|task| run.get_instance(task)) {
            Some(instance) if instance.state.is_finished() => continue,
            Some(instance) => format!("it is {}", instance.state),
            None => format!("the run is {}", run.record.state),
        };
        let dag = &run.plan.dag;
        let definition = task.map(|task| &dag.tasks[task as usize]);
        let subject = definition.map_or("A run".to_owned(), |task| format!("Task {}", task.id));
        let title = format!("{subject} of {} missed its SLA", dag.id);
        let message = format!("Not finished {} after the run was due; {state}", show_duration(sla));
        let own_senders = definition.map(|task| &task.alerts.on_sla_miss).filter(|senders| !senders.is_empty());
        let senders = own_senders.unwrap_or(&dag.alerts.on_sla_miss);
        raise_for(run, task, new_alert(AlertKind::SlaMiss, now, title, message), None, senders, batch);
    }
}
