//! One incarnation of a worker: taking work, sending heartbeats, and shutting down.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use pitot_bus::{Notice, Notices, Outbox, Submission};
use pitot_model::WorkerId;
use pitot_model::scheduling::{Heartbeat, Report};
use tokio::sync::{Notify, Semaphore};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::host::Host;
use crate::process::{Guard, TERM_GRACE, marker};
use crate::running_attempts::RunningAttempts;
use crate::work_folder::WorkFolders;
use crate::{Worker, alerts, attempt, log, pods};

/// Reports wait while this many are unsent.
const OUTBOX_CAPACITY: usize = 256;
/// How long a worker that is stopping waits for the scheduler to commit what it has sent.
const LAST_COMMIT: Duration = Duration::from_secs(5);
/// How long a worker that is stopping then waits for the store to take the logs that are still unwritten.
const LAST_LOGS: Duration = Duration::from_secs(1);

/// What the attempts and alerts of one incarnation of a worker share.
pub struct WorkerSession {
    pub worker: Worker,
    pub id: WorkerId,
    pub host: Host,
    pub work_folders: WorkFolders,
    pub outbox: Outbox,
    pub logs: log::Writer,
    pub running_attempts: RunningAttempts,
    /// Cancelled once the worker is stopping, and so takes no more attempts.
    pub draining: CancellationToken,
    /// Cancelled once the attempts that still run must be stopped.
    pub grace_over: CancellationToken,
    pub alerts_raised: Notify,
    heartbeat_wanted: Notify,
}

pub async fn work(worker: Worker, drain: CancellationToken, kill: CancellationToken) -> io::Result<()> {
    let id = worker.generation.id.clone();
    let incarnation = marker::incarnation(worker.store.installation(), &id);
    let scratch = worker.scratch.clone();
    let prepare = if worker.generation.is_first { Host::prepare } else { Host::beside_earlier_workers };
    let host = spawn_blocking(move || prepare(incarnation, &scratch)).await??;
    let mut guard = Guard::start(&worker.own_exe, &host.incarnation, &host.environment, &host.groups)?;
    worker.metrics.slots.set(worker.slots.into());
    let notices = worker.bus.notices();
    let session = Arc::new(WorkerSession {
        outbox: Outbox::new(worker.bus.clone(), OUTBOX_CAPACITY),
        logs: log::Writer::start(worker.store.clone()),
        work_folders: WorkFolders::new(worker.store.clone(), std::path::absolute(&worker.work)?),
        id: worker.executor.as_ref().map_or(id, |executor| executor.id.clone()),
        worker,
        host,
        running_attempts: RunningAttempts::default(),
        draining: drain.child_token(),
        grace_over: kill.child_token(),
        alerts_raised: Notify::new(),
        heartbeat_wanted: Notify::new(),
    });
    session.worker.generation.started.cancel();
    let tasks_ended = CancellationToken::new();
    let tasks = async {
        session.run_tasks().await;
        tasks_ended.cancel();
    };
    tokio::select! {
        _ = async { tokio::join!(tasks, alerts::deliver(&session, &tasks_ended)) } => {}
        _ = async { tokio::join!(session.send_heartbeats(), session.listen(notices), guard.keep_running(), pods::watch(&session)) } => {}
    }
    spawn_blocking(move || crate::reap(&session.host.incarnation)).await?;
    guard.dismiss().await;
    Ok(())
}

impl WorkerSession {
    async fn run_tasks(self: &Arc<Self>) {
        let mut attempts = JoinSet::new();
        let slots = Arc::new(Semaphore::new(self.worker.slots as usize));
        tokio::select! {
            biased;
            () = self.draining.cancelled() => {}
            () = self.grace_over.cancelled() => {}
            () = self.work_until_replaced(&slots, &mut attempts) => return,
        }
        self.draining.cancel();
        self.heartbeat_wanted.notify_one();
        let all_ended = || slots.acquire_many(self.worker.slots);
        _ = timeout(self.worker.grace, self.grace_over.run_until_cancelled(all_ended())).await;
        self.grace_over.cancel();
        _ = timeout(TERM_GRACE + LAST_COMMIT, all_ended()).await;
        let committed = async {
            self.send_heartbeat().await;
            self.outbox.flush().await;
        };
        if timeout(LAST_COMMIT, committed).await.is_err() {
            tracing::warn!(
                "stopping with no word from the scheduler; tasks whose ends it has missed will count as lost"
            );
        }
        _ = timeout(LAST_LOGS, self.logs.flush()).await;
        attempts.shutdown().await;
    }

    /// Returns once a restart in place has replaced this worker, and all its results and logs are in the store.
    async fn work_until_replaced(self: &Arc<Self>, slots: &Arc<Semaphore>, attempts: &mut JoinSet<()>) {
        let generation = &self.worker.generation;
        generation.paused.run_until_cancelled(self.take_assignments(slots, attempts)).await;
        self.heartbeat_wanted.notify_one();
        while attempts.join_next().await.is_some() {}
        generation.replaced.cancelled().await;
        self.outbox.flush().await;
        self.logs.flush().await;
    }

    async fn take_assignments(self: &Arc<Self>, slots: &Arc<Semaphore>, attempts: &mut JoinSet<()>) {
        let held_slots = &self.worker.generation.slots;
        let queues = self.worker.queues.iter().map(|queue| self.worker.bus.assignments(queue));
        let assignments = futures::stream::select_all(queues).chain(futures::stream::pending());
        let mut assignments = pods::with_adoptions(self, assignments);
        while let Ok(slot) = slots.clone().acquire_owned().await {
            held_slots.until_fewer_than(self.worker.slots).await;
            let Some(assignment) = assignments.next().await else { return };
            if let Some(killed) = self.running_attempts.admit(assignment.attempt) {
                let running = attempt::run_and_report(self.clone(), assignment.attempt, killed, slot);
                attempts.spawn(held_slots.hold_during(running));
            }
            while attempts.try_join_next().is_some() {}
        }
    }

    async fn send_heartbeats(&self) {
        loop {
            let next = Instant::now() + self.worker.lease_timing.heartbeat;
            self.send_heartbeat().await;
            // Heartbeats that piled up during an outage would tell of attempts long over.
            self.outbox.flush().await;
            tokio::select! {
                () = sleep_until(next) => {}
                () = self.heartbeat_wanted.notified() => {}
            }
        }
    }

    async fn send_heartbeat(&self) {
        let takes_attempts = !self.draining.is_cancelled() && !self.worker.generation.paused.is_cancelled();
        let heartbeat = Heartbeat {
            worker: self.id.clone(),
            slots: if takes_attempts { self.worker.slots } else { 0 },
            queues: self.worker.queues.clone(),
            running: self.running_attempts.running(),
            lease: self.worker.lease_timing.lease,
        };
        self.report(Report::Heartbeat(heartbeat)).await;
    }

    pub async fn report(&self, report: Report) {
        self.outbox.send(Submission::Report(report)).await;
    }

    async fn listen(&self, mut notices: Notices) {
        loop {
            match notices.next().await {
                Notice::Kill(kill) if kill.worker == self.id => self.running_attempts.kill(kill.attempt),
                Notice::AlertsRaised => self.alerts_raised.notify_one(),
                Notice::Resync => {
                    self.heartbeat_wanted.notify_one();
                    self.alerts_raised.notify_one();
                }
                _ => {}
            }
        }
    }
}
