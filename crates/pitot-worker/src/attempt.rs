//! One attempt, from its assignment to the report of its end.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use pitot_bus::Outage;
use pitot_connect::{Prefetch, Vault};
use pitot_model::record::{Attempt, Outcome, TaskContext, TaskState};
use pitot_model::scheduling::Report;
use pitot_model::time::show_duration;
use pitot_store::Error;
use pitot_template::Scope;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use crate::log::{self, Log};
use crate::operators::{self, Halt, Job};
use crate::pods;
use crate::recorder::Recorder;
use crate::run_secrets::RunSecrets;
use crate::session::WorkerSession;
use crate::site::Site;

pub const STOPPED: &str = "Stopped: the task was cancelled, cleared, marked or given to another worker";
const SHUT_DOWN: &str = "its worker was shut down while it ran";

/// Runs an attempt that was assigned to this worker, and holds `slot` until its end has been reported.
pub async fn run_and_report(
    session: Arc<WorkerSession>,
    attempt: Attempt,
    killed: CancellationToken,
    slot: OwnedSemaphorePermit,
) {
    session.worker.metrics.tasks.inc();
    let read = || context_to_run(&session, attempt);
    let loading = Outage::retry_transient("read a task", Error::is_permanent, read);
    // Nothing is reported if the attempt is killed, the worker stops taking attempts, or the task is no longer queued.
    let loaded = killed.run_until_cancelled(session.draining.run_until_cancelled(loading)).await.flatten();
    if let Some(Err(error)) = &loaded {
        session.report(Report::Started { attempt, worker: session.id.clone() }).await;
        let outcome = Outcome::failed(error);
        session.report(Report::Finished { attempt, worker: Some(session.id.clone()), outcome }).await;
    }
    if let Some(Ok(Some(context))) = loaded {
        // From here on the worker's heartbeats name the attempt.
        session.running_attempts.set_running(attempt, true);
        session.report(Report::Started { attempt, worker: session.id.clone() }).await;
        // Work begins only once the store says so. Otherwise a crash would leave the try queued, to be run twice.
        let outcome = tokio::select! {
            biased;
            () = killed.cancelled() => None,
            is_own = is_granted(&session, attempt) => match is_own {
                Ok(true) => match session.worker.executor.as_ref().filter(|_| pods::needs_a_pod(&context)) {
                    Some(executor) => {
                        Box::pin(pods::run_and_report(&session, executor, attempt, &context, &killed)).await;
                        None
                    }
                    None if pods::cannot_be_repeated(&context) => pods::give_up(&session, &killed).await,
                    None => run_with_log(&session, attempt, &context, &killed).await,
                },
                Ok(false) => None,
                Err(error) => Some(Outcome::failed(error)),
            },
            // An executor leaves the attempt to its next start.
            () = session.grace_over.cancelled() => {
                session.worker.executor.is_none().then(|| Outcome::interrupted(context.task(), SHUT_DOWN))
            }
        };
        session.running_attempts.set_running(attempt, false);
        if let Some(outcome) = outcome {
            session.report(Report::Finished { attempt, worker: Some(session.id.clone()), outcome }).await;
        }
    }
    session.worker.metrics.tasks.dec();
    drop(slot);
    session.running_attempts.forget(attempt);
}

/// Returns `None` unless the attempt is queued, or is one that an executor has to adopt.
async fn context_to_run(session: &WorkerSession, attempt: Attempt) -> Result<Option<TaskContext>, Error> {
    match session.worker.store.task_contexts(&[attempt], TaskState::Queued).await?.pop() {
        Some((_, context)) => Ok(Some(context)),
        None => pods::adopted_context(session, attempt).await,
    }
}

/// Waits for the report of the start to be committed. An assignment may reach two workers, and only one gets it.
pub async fn is_granted(session: &WorkerSession, attempt: Attempt) -> Result<bool, Error> {
    session.outbox.flush().await;
    let store = &session.worker.store;
    Outage::retry_transient("read a task", Error::is_permanent, || store.is_running_on(attempt, &session.id)).await
}

/// Returns `None` if the scheduler has had the attempt killed, and so wants no outcome.
async fn run_with_log(
    session: &WorkerSession,
    attempt: Attempt,
    context: &TaskContext,
    killed: &CancellationToken,
) -> Option<Outcome> {
    // These are the short secrets that the run has used so far. Those that this task names are added to them.
    let secrets = match killed.run_until_cancelled(RunSecrets::load(&session.worker, attempt.run)).await? {
        Ok(secrets) => secrets,
        Err(error) => return Some(Outcome::failed(error)),
    };
    let vault = secrets.vault().clone();
    vault.note_task(context.task());
    let (log, chunker) = log::open(vault.clone());
    // The log's chunks are numbered from zero.
    let sink = session.logs.sink(attempt, context, 0);
    let logging = chunker.run(|text| sink.send(text));
    let running = async move {
        if context.task().pod.is_some() && pods::needs_a_pod(context) {
            log.note("The task's pod settings have no effect, since this worker is not a Kubernetes executor").await;
        }
        let Some(outcome) = run(Site::Worker(session), attempt, context, &vault, &log, killed).await else {
            log.note(STOPPED).await;
            return None;
        };
        let outcome = vault.seal_outcome(outcome, Some(context));
        let saved = killed.run_until_cancelled(secrets.save(&session.worker, attempt)).await?;
        let outcome = saved.map_or_else(Outcome::failed, |()| outcome);
        note_ending(&log, &outcome).await;
        Some(outcome)
    };
    let (outcome, ()) = tokio::join!(running, logging);
    sink.finish().await;
    outcome
}

/// Ends the log with the reason of a task that has failed or was skipped.
pub async fn note_ending(log: &Log, outcome: &Outcome) {
    match outcome {
        Outcome::Failed { reason } | Outcome::FailedWithAdvice { reason, .. } => {
            log.note(format!("Failed: {reason}")).await
        }
        Outcome::Skipped { reason } => log.note(format!("Skipped: {reason}")).await,
        _ => {}
    }
}

/// Runs the task's operator, on a worker or in a pod. Returns `None` if `killed` has stopped it.
pub async fn run(
    site: Site<'_>,
    attempt: Attempt,
    context: &TaskContext,
    vault: &Arc<Vault>,
    log: &Log,
    killed: &CancellationToken,
) -> Option<Outcome> {
    let recorder = Recorder::new();
    let ended = CancellationToken::new();
    let running = async {
        let outcome = run_operator(site, attempt, context, vault, log, &recorder, killed).await;
        ended.cancel();
        outcome
    };
    let recording = Box::pin(recorder.keep_saving(site, attempt, context, vault, &ended));
    let (outcome, ()) = tokio::join!(running, recording);
    outcome
}

async fn run_operator(
    site: Site<'_>,
    attempt: Attempt,
    context: &TaskContext,
    vault: &Arc<Vault>,
    log: &Log,
    recorder: &Recorder,
    killed: &CancellationToken,
) -> Option<Outcome> {
    let stop = CancellationToken::new();
    let work = async {
        let context = &site.open_context(context, vault).map_err(Halt::from)?;
        let secrets = match stop.run_until_cancelled(Prefetch::for_task(vault, context)).await.ok_or(Halt::Stopped)? {
            Err(outage) if outage.is_transient() => return Err(Halt::Postponed(outage.message)),
            fetched => fetched?,
        };
        let scope = Scope::task(context, secrets).noted_in(recorder.transcript());
        let checkout = Default::default();
        operators::run(&Job { site, attempt, context, scope, vault, log, recorder, stop: &stop, checkout }).await
    };
    let panicked = || Halt::from("Pitot's worker panicked while running this task; its own log has the details");
    let mut work =
        Box::pin(AssertUnwindSafe(work).catch_unwind().map(|result| result.unwrap_or_else(|_| Err(panicked()))));
    let (result, if_stopped) = tokio::select! {
        biased;
        result = &mut work => (result, None),
        outcome = interruption(site, context, killed) => {
            stop.cancel();
            (work.await, outcome)
        }
    };
    match result {
        Ok(outcome) => Some(outcome),
        Err(Halt::Failed(reason)) => Some(Outcome::Failed { reason }),
        Err(Halt::Postponed(reason)) => Some(Outcome::Postponed { reason }),
        Err(Halt::Stopped) => if_stopped,
    }
}

/// Waits for a reason to stop the task, and returns what is then to be reported.
async fn interruption(site: Site<'_>, context: &TaskContext, killed: &CancellationToken) -> Option<Outcome> {
    let task = context.task();
    let timeout = async {
        let limit = task.execution_timeout?;
        tokio::time::sleep(limit).await;
        Some(limit)
    };
    tokio::select! {
        () = killed.cancelled() => None,
        // An interrupted sensor goes on waiting, while any other task fails this try.
        () = site.shut_down(task) => Some(Outcome::interrupted(task, SHUT_DOWN)),
        Some(limit) = timeout => Some(Outcome::failed(format!("timed out after {} (execution_timeout)", show_duration(limit)))),
    }
}
