//! Deferred waits and watchers. The cost follows what is watched, not how many are waiting: equal waits share one
//! check, and the checks of one endpoint share its requests.
//!
//! The triggerer reads waits and watches from the store, and submits their results over the bus. It must not know how
//! the scheduler acts on a result, and it never changes a task or a run itself.

#![warn(missing_docs)]

mod endpoint;
mod health;
mod inquiries;
mod intake;
mod member_lease;
mod metrics;
mod objects;
mod poller;
mod resolver;
mod rotation;
mod scan;
mod sensors;
mod share;
mod standalone;
mod watchers;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub use health::Health;
pub use metrics::Metrics;
use pitot_bus::{Bus, Notice};
use pitot_connect::Clients;
use pitot_model::cluster::{LeaseTiming, MemberId, Membership};
use pitot_model::record::{Attempt, CheckStatus, RunKey};
use pitot_store::Store;
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::endpoint::Endpoints;
use crate::health::Progress;
use crate::intake::Intake;
use crate::member_lease::MemberLease;
use crate::sensors::Sensors;
use crate::watchers::{QueueFaults, Watchers};

/// The role that checks deferred waits and runs watchers. Several can share the work.
pub struct Triggerer {
    /// Where waits, watches and the watchers' memory are read, and where this triggerer's lease is kept.
    pub store: Store,
    /// Carries notices and inquiries to the triggerer, and its results to the scheduler.
    pub bus: Bus,
    /// The clients of outside services, by connection.
    pub clients: Arc<Clients>,
    /// Where waits, requests and watchers are counted.
    pub metrics: Metrics,
    /// The name under which this triggerer joins the others. Only one process at a time may use a name.
    pub node: String,
    /// How often the triggerer renews its lease, and how long after its last renewal the others take over.
    pub lease_timing: LeaseTiming,
    /// The projects, for the folders that relative paths start from and the Python in which triggers run.
    pub projects: Arc<pitot_projects::Projects>,
    /// Answers the requests that those triggers make, as for a variable or a connection.
    pub task_api: pitot_airflow::TaskApi,
    /// Where the triggerer reports its health. Keep a clone to read it.
    pub health: Health,
    /// The most requests in flight to one endpoint.
    pub max_requests: usize,
}

/// What every sensor and watcher works with.
struct Services {
    store: Store,
    bus: Bus,
    clients: Arc<Clients>,
    /// A vault that also masks the short secrets that the templates of waits and watchers have been given.
    vault: Arc<pitot_connect::Vault>,
    metrics: Metrics,
    endpoints: Endpoints,
    queue_faults: QueueFaults,
    projects: Arc<pitot_projects::Projects>,
    task_api: pitot_airflow::TaskApi,
    member_id: MemberId,
    membership: watch::Receiver<Membership>,
    intake: Progress,
    /// Whether the sensors have all the waits of this triggerer's share, apart from lost notices.
    has_read_waits: watch::Sender<bool>,
}

impl Services {
    fn mask_status(&self, status: &mut CheckStatus) {
        for text in [Some(&mut status.seeks), status.last_seen.as_mut(), status.error.as_mut()].into_iter().flatten() {
            self.mask(text);
        }
    }

    fn mask(&self, text: &mut String) {
        *text = pitot_model::text::note(&self.vault.mask(text)).into();
    }
}

impl Triggerer {
    /// Runs until `stop`. Nothing needs saving then: waits and watchers resume from the store. Fails only if one of its
    /// loops has panicked.
    pub async fn run(self, stop: CancellationToken) -> Result<(), JoinError> {
        while let Some(mut member_lease) = stop.run_until_cancelled(MemberLease::begin(&self)).await {
            match stop.run_until_cancelled(self.serve(&mut member_lease)).await {
                Some(ended) => ended?,
                None => {
                    member_lease.end().await;
                    break;
                }
            }
            tracing::warn!("this triggerer's lease ran out, and others took its share; joining again");
        }
        Ok(())
    }

    /// Works until the lease is lost. Nothing that was seen under it is kept for the next.
    async fn serve(&self, member_lease: &mut MemberLease<'_>) -> Result<(), JoinError> {
        let services = Arc::new(Services {
            store: self.store.clone(),
            bus: self.bus.clone(),
            clients: self.clients.clone(),
            vault: self.clients.vault().noting(),
            metrics: self.metrics.clone(),
            endpoints: Endpoints::new(self.max_requests),
            queue_faults: QueueFaults::default(),
            projects: self.projects.clone(),
            task_api: self.task_api.clone(),
            member_id: member_lease.member_id,
            membership: member_lease.membership.subscribe(),
            intake: Progress::default(),
            has_read_waits: watch::Sender::new(false),
        });
        let mut loops = JoinSet::new();
        let resolver = resolver::start(&services, &mut loops);
        let (to_intake, secret_waits) = resolver::Resolver::channel();
        let sensors = Arc::new(Sensors::start(&services, &resolver, to_intake, &mut loops));
        let watchers = Arc::new(Watchers::new(services.clone()));
        let intake =
            Intake { services: services.clone(), sensors: sensors.clone(), resolver, rendered: Default::default() };
        loops.spawn(intake.follow(secret_waits));
        loops.spawn(watchers.clone().follow());
        loops.spawn(pass_on_notifications(self.bus.clone(), sensors.clone(), watchers.clone()));
        loops.spawn(inquiries::answer(
            self.bus.inquiries(member_lease.member_id).await,
            services.clone(),
            sensors.clone(),
            watchers,
        ));
        let stuck_loop = || {
            // Every loop is pinged, also those after the first that is overdue.
            let mut loops = Vec::from_iter(sensors.all().iter().map(|waits| waits.ping()));
            loops.push(("new waits", &services.intake));
            let (name, _) = loops.into_iter().find(|(_, progress)| progress.is_overdue(self.lease_timing.lease))?;
            Some(format!("the triggerer's loop for {name} is making no progress"))
        };
        tokio::select! {
            Some(ended) = loops.join_next() => ended,
            () = member_lease.keep(stuck_loop) => Ok(()),
        }
    }
}

async fn pass_on_notifications(bus: Bus, sensors: Arc<Sensors>, watchers: Arc<Watchers>) {
    let mut notices = bus.notices();
    loop {
        if let Notice::Landed(notifications) = notices.next().await {
            sensors.on_notifications(&notifications);
            watchers.on_notifications(&notifications);
        }
    }
}

/// Locks `mutex`, ignoring poison. That is safe because a panic stops the process, so half-changed state is not used.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Returns the range that holds every attempt of these runs.
fn attempts_of(runs: RangeInclusive<RunKey>) -> RangeInclusive<Attempt> {
    let first = Attempt { run: *runs.start(), instance_index: 0, serial: 0 };
    first..=Attempt { run: *runs.end(), instance_index: u32::MAX, serial: u32::MAX }
}

async fn off_runtime<T: Send + 'static>(blocking: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(blocking).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}

fn store_fault(error: pitot_store::Error) -> pitot_connect::Fault {
    pitot_connect::Fault::transient(error.to_string())
}

fn permanent(cause: impl ToString) -> pitot_connect::Fault {
    pitot_connect::Fault::permanent(cause.to_string())
}
