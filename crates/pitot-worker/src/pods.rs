//! The Kubernetes executor: a worker that runs each attempt in a pod, and adopts those pods after a restart.
//!
//! The pod sends its own log and outcome to a server. The executor reports only what the pod cannot: that it never
//! started, or that it ended without a result.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use pitot_bus::Outage;
use pitot_client::api::ATTEMPT_LOG_CHUNKS;
use pitot_kubernetes::{Cluster, Ending, Progress, TaskPod};
use pitot_model::definition::{ANY_QUEUE, Action, Operator};
use pitot_model::record::{Attempt, Outcome, TaskContext, TaskState};
use pitot_model::scheduling::{Assignment, Report};
use pitot_model::time::show_duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::attempt::STOPPED;
use crate::run_secrets::RunSecrets;
use crate::session::WorkerSession;
use crate::single_attempt::FIRST_LOG_CHUNK;
use crate::{TASK_TOKEN, TASK_URL};

/// A failure waits this long for the pod's output, which a node that is in trouble may never send.
const OUTPUT_WAIT: Duration = Duration::from_secs(5);

const ADOPTION_INTERVAL: Duration = Duration::from_secs(5);
const EARLIER_WORKER_WAIT: Duration = Duration::from_secs(60);

/// What a worker needs to run its attempts in pods.
#[derive(Clone)]
pub struct Executor {
    /// Where the pods run.
    pub cluster: Arc<Cluster>,
    /// The executor's worker id, which is the same at every start.
    pub id: pitot_model::WorkerId,
    /// The root of a Pitot server, as pods reach it.
    pub server_url: String,
    /// How long a pod may take from its creation until it has begun its task.
    pub start_timeout: Duration,
}

/// Whether an executor gives the attempt a pod. Counting a mapped task's list needs one only if Python must do it.
pub fn needs_a_pod(context: &TaskContext) -> bool {
    let task = context.task();
    task.needs_a_pod() && (!context.instance.is_mapping(task) || task.is_counted_in_python())
}

/// Watches an executor's pods for as long as the session lasts. For any other worker, it returns at once.
pub async fn watch(session: &WorkerSession) {
    if let Some(executor) = &session.worker.executor {
        executor.cluster.watch(|attempt| is_running(session, attempt)).await;
    }
}

/// Adds to an executor's assignments the attempts that the store shows as running on it. They come first.
///
/// The store is read again and again, because an earlier process may have reported a start that is committed late.
pub fn with_adoptions(
    session: &Arc<WorkerSession>,
    assignments: impl Stream<Item = Assignment> + Send + 'static,
) -> BoxStream<'static, Assignment> {
    if session.worker.executor.is_none() {
        return assignments.boxed();
    }
    let session = session.clone();
    let running_after = move |pause: Duration| {
        let store = session.worker.store.clone();
        let id = session.id.clone();
        // This stream is not polled while every slot is taken. A query must not keep its connection meanwhile.
        let reading = tokio::spawn(async move {
            sleep(pause).await;
            store.attempts_running_on(&id).await.unwrap_or_default()
        });
        let running = stream::once(reading).flat_map(|read| stream::iter(read.unwrap_or_default()));
        running.map(|running| Assignment { attempt: running.on_worker, queue: ANY_QUEUE.into() })
    };
    let first = running_after(Duration::ZERO);
    let later = stream::repeat(ADOPTION_INTERVAL).flat_map(running_after);
    first.chain(stream::select(later, assignments)).boxed()
}

/// Returns the context of an attempt that is already running on this executor. Any other worker adopts nothing.
pub async fn adopted_context(session: &WorkerSession, attempt: Attempt) -> pitot_store::Result<Option<TaskContext>> {
    if session.worker.executor.is_none() {
        return Ok(None);
    }
    let store = &session.worker.store;
    let running = store.running_attempt(attempt).await?.filter(|running| running.worker == session.id);
    let Some(running) = running else { return Ok(None) };
    Ok(store.task_contexts(&[running.current], TaskState::Running).await?.pop().map(|(_, context)| context))
}

/// Sees an attempt through in its pod, and then deletes the pod. If the worker stops first, the pod runs on.
pub async fn run_and_report(
    session: &WorkerSession,
    executor: &Executor,
    attempt: Attempt,
    context: &TaskContext,
    killed: &CancellationToken,
) {
    let mut in_pod =
        AttemptInPod { session, executor, attempt, context, pod: executor.cluster.follow(attempt, context) };
    let to_its_end = async {
        match killed.run_until_cancelled(in_pod.run()).await {
            Some(outcome) => in_pod.report_and_delete(outcome).await,
            None => in_pod.stop().await,
        }
    };
    tokio::select! {
        () = to_its_end => {}
        () = session.grace_over.cancelled() => {}
        // After a restart in place, the next worker adopts the pod.
        () = session.worker.generation.paused.cancelled() => {}
    }
}

/// Whether the attempt is an adopted one that has no pod, and must not be begun again. Only `TriggerDagRunOperator`
/// is such work, since it names its run by the time. All other work without a pod gives the same result again.
pub fn cannot_be_repeated(context: &TaskContext) -> bool {
    let is_adopted = context.instance.state == TaskState::Running;
    let starts_a_run =
        matches!(&context.task().action, Action::Run(operator) if matches!(**operator, Operator::TriggerDag(_)));
    is_adopted && starts_a_run && context.is_from_airflow()
}

/// Returns the failure of an attempt that cannot be repeated. The worker that began it may still be alive, after a
/// restart in place. So that worker gets time to report its own outcome, which makes this one stale.
pub async fn give_up(session: &WorkerSession, killed: &CancellationToken) -> Option<Outcome> {
    killed.run_until_cancelled(session.draining.run_until_cancelled(sleep(EARLIER_WORKER_WAIT))).await??;
    Some(failed("its worker was restarted while it ran"))
}

struct AttemptInPod<'a> {
    session: &'a WorkerSession,
    executor: &'a Executor,
    attempt: Attempt,
    context: &'a TaskContext,
    pod: TaskPod<'a>,
}

impl AttemptInPod<'_> {
    /// Returns what the executor is to report, unless the pod has reported an outcome itself.
    async fn run(&mut self) -> Outcome {
        let deadline = Instant::now() + self.executor.start_timeout.min(pitot_model::limits::DURATION);
        let mut notes = Notes::new(self.session, self.attempt, self.context);
        if self.is_claimed().await {
            // An earlier process has created the pod. If it is gone, a new one would run the task a second time.
            self.find().await;
        } else if let Err(outcome) = self.create(deadline, &mut notes).await {
            return outcome;
        }
        let ending = match timeout_at(deadline, self.note_obstacles(&mut notes)).await {
            Ok(ending) => ending,
            Err(_) if self.is_claimed().await => self.pod.ended().await,
            Err(_) => return self.late_start(),
        };
        match ending.was_interrupted {
            true => Outcome::interrupted(self.context.task(), &ending.reason),
            false => failed(ending.reason),
        }
    }

    async fn find(&mut self) {
        let mut outage = Outage::of("read a pod");
        while let Err(error) = self.pod.find().await {
            outage.pause(error).await;
        }
    }

    async fn create(&mut self, deadline: Instant, notes: &mut Notes<'_>) -> Result<(), Outcome> {
        let Executor { cluster, server_url, .. } = self.executor;
        let worker = &self.session.worker;
        let token = worker.clients.vault().attempt_token(worker.store.installation(), self.attempt);
        let variables = [(TASK_URL, server_url.as_str()), (TASK_TOKEN, token.as_str())];
        let manifest = cluster.manifest(self.attempt, self.context, &variables).map_err(failed)?;
        let mut outage = Outage::of("create a pod");
        while let Err(error) = self.pod.create(&manifest).await {
            let cause = error.to_string().replace(&token, "***");
            if error.is_full_quota() {
                return Err(Outcome::Postponed { reason: format!("its pod waits for room in a quota: {cause}") });
            }
            if error.is_permanent() {
                return Err(failed(format!("Kubernetes refused its pod: {cause}")));
            }
            // The pod may exist all the same, and begin the task. So the attempt cannot be handed back.
            if deadline <= Instant::now() && !self.is_claimed().await {
                return Err(failed(format!("its pod could not be created: {cause}")));
            }
            notes.add(format!("The pod cannot be created yet: {cause}")).await;
            outage.pause(cause).await;
        }
        outage.end();
        notes.add(format!("Runs in the pod {}, in the namespace {}", self.pod.name(), cluster.namespace())).await;
        Ok(())
    }

    /// Waits for the pod's end. The log says meanwhile what keeps the pod from starting.
    async fn note_obstacles(&mut self, notes: &mut Notes<'_>) -> Ending {
        loop {
            match self.pod.progress() {
                Progress::Ended(ending) => return ending,
                Progress::Waiting(Some(obstacle)) => notes.add(format!("The pod waits, since {obstacle}")).await,
                Progress::Waiting(None) | Progress::Running => {}
            }
            self.pod.changed().await;
        }
    }

    fn late_start(&self) -> Outcome {
        let name = self.pod.name();
        let limit = format!("within {} (--pod-start-timeout)", show_duration(self.executor.start_timeout));
        failed(match self.pod.progress() {
            Progress::Running => format!("its pod {name} did not reach Pitot at {} {limit}", self.executor.server_url),
            Progress::Waiting(Some(obstacle)) => format!("its pod {name} did not start {limit}, since {obstacle}"),
            Progress::Waiting(None) => format!("its pod {name} did not start {limit}"),
            Progress::Ended(ending) => ending.reason,
        })
    }

    async fn report_and_delete(&self, outcome: Outcome) {
        let Self { session, attempt, context, .. } = *self;
        if is_running(session, attempt).await {
            let outcome = match RunSecrets::load(&session.worker, attempt.run).await {
                Ok(secrets) => {
                    let outcome = secrets.vault().seal_outcome(outcome, Some(context));
                    if let Outcome::Failed { reason } = &outcome {
                        let text = format!("{}[pitot] Failed: {reason}\n", self.output().await);
                        self.end_log(secrets.vault().mask(&text).into_owned()).await;
                    }
                    outcome
                }
                Err(error) => Outcome::failed(error),
            };
            session.report(Report::Finished { attempt, worker: Some(session.id.clone()), outcome }).await;
            // Until the commit, the pod is the only record of the reason.
            session.outbox.flush().await;
        }
        session.running_attempts.set_running(attempt, false);
        self.pod.delete().await;
    }

    /// Returns what the pod's container itself has printed, which is apart from the task's log.
    async fn output(&self) -> String {
        match timeout(OUTPUT_WAIT, self.pod.output()).await {
            Ok(Ok(output)) if output.trim().is_empty() => String::new(),
            Ok(Ok(output)) => format!("[pitot] The pod's own output ends with:\n{}\n", output.trim_end()),
            Ok(Err(error)) => format!("[pitot] The pod's own output cannot be read: {error}\n"),
            Err(_) => "[pitot] The pod's own output cannot be read: its node does not answer\n".to_owned(),
        }
    }

    /// Deletes the pod of an attempt that no longer counts.
    async fn stop(&mut self) {
        self.session.running_attempts.set_running(self.attempt, false);
        self.pod.delete().await;
        // The scheduler also orders a kill when a heartbeat names an attempt whose pod has just reported its outcome.
        if !self.pod.ended().await.is_clean {
            self.end_log(format!("[pitot] {STOPPED}\n")).await;
        }
    }

    async fn end_log(&self, text: String) {
        let sink = self.session.logs.sink(self.attempt, self.context, ATTEMPT_LOG_CHUNKS);
        sink.send(text).await;
        sink.finish().await;
    }

    async fn is_claimed(&self) -> bool {
        Outage::retry_forever("read a task", || self.session.worker.store.is_claimed(self.attempt)).await
    }
}

/// Leaves the reason at its full length, since it is masked before it is cut short.
fn failed(reason: impl ToString) -> Outcome {
    Outcome::Failed { reason: reason.to_string() }
}

async fn is_running(session: &WorkerSession, attempt: Attempt) -> bool {
    Outage::retry_forever("read a task", || session.worker.store.is_running_on(attempt, &session.id)).await
}

/// The lines that the executor puts into a task's log, ahead of those of the pod.
struct Notes<'a> {
    session: &'a WorkerSession,
    sink: crate::log::Sink<'a>,
    written: Vec<String>,
}

impl<'a> Notes<'a> {
    fn new(session: &'a WorkerSession, attempt: Attempt, context: &'a TaskContext) -> Self {
        Self { session, sink: session.logs.sink(attempt, context, 0), written: Vec::new() }
    }

    /// Leaves out a note that the log already has, or has no room for.
    async fn add(&mut self, note: String) {
        if self.written.len() < FIRST_LOG_CHUNK as usize && !self.written.contains(&note) {
            let line = format!("[pitot] {}\n", self.session.worker.clients.vault().mask(&note));
            self.written.push(note);
            self.sink.send(line).await;
        }
    }
}
