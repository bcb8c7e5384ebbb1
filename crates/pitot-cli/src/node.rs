//! The roles of one process: starts them, and stops them in an order that loses nothing.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use pitot_connect::Clients;
use pitot_model::definition::{ANY_QUEUE, DEFAULT_QUEUE};
use pitot_scheduler::{DefinitionSource, Scheduler, SchedulerState};
use pitot_server::{HealthCheck, Monitor, Secrets, Server};
use pitot_store::Retention;
use pitot_triggerer::Triggerer;
use pitot_worker::Worker;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::resources::Resources;
use crate::settings::Settings;

const DEFAULT_SLOTS: u32 = 32;
const DEFAULT_MAX_REQUESTS: usize = 64;
const DEFAULT_RETENTION: Duration = Duration::from_secs(90 * 86_400);
const DEFAULT_ID_RETENTION: Duration = Duration::from_secs(30 * 86_400);
const DEFAULT_GRACE: Duration = Duration::from_secs(10);
/// How long the other roles may take to stop once the worker has. Whatever is cut short is recovered at the next start.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Scheduler,
    Triggerer,
    Worker,
    Server,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Scheduler, Self::Triggerer, Self::Worker, Self::Server];
}

/// The running roles of this process.
pub struct Node {
    pub url: String,
    pub token: String,
    resources: Resources,
    scheduler_state: watch::Sender<SchedulerState>,
    worker: JoinSet<Result<()>>,
    others: JoinSet<Result<()>>,
    /// Once it is cancelled, the worker takes no new task, and the triggerer stops.
    drain: CancellationToken,
    kill_tasks: CancellationToken,
    stop: CancellationToken,
}

/// What the roles are started with. Each adds its metrics and its health checks to it.
struct Wiring<'a> {
    settings: &'a Settings,
    name: String,
    clients: Arc<Clients>,
    metrics: Registry,
    checks: Vec<HealthCheck>,
}

impl Node {
    pub async fn start(
        resources: Resources,
        settings: &Settings,
        roles: &[Role],
        definitions: DefinitionSource,
    ) -> Result<Self> {
        let address = settings.listen();
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; give another --listen, as HOST:PORT"))?;
        let mut node = Self {
            url: url_of(listener.local_addr()?),
            token: resources.token.clone(),
            resources,
            scheduler_state: watch::Sender::default(),
            worker: JoinSet::new(),
            others: JoinSet::new(),
            drain: CancellationToken::new(),
            kill_tasks: CancellationToken::new(),
            stop: CancellationToken::new(),
        };
        let Resources { state, store, bus, vault, .. } = &node.resources;
        let store = store.clone();
        let bus = bus.clone();
        let stop = node.stop.clone();
        let secrets = Secrets::follow(store.clone(), &bus, vault.clone()).await?;
        if roles.contains(&Role::Server) {
            store.set_page_url(settings.public_url.as_ref().unwrap_or(&node.url).trim_end_matches('/')).await?;
        }
        let name = state.node()?;
        let clients = Arc::new(Clients::new(vault.clone()));
        let mut wiring = Wiring { settings, name, clients, metrics: Registry::default(), checks: node.own_checks() };
        if let Some(nats) = bus.nats() {
            let lost = stop.clone().run_until_cancelled_owned(nats.prefix_lost());
            node.others.spawn(async { lost.await.map_or(Ok(()), |error| Err(anyhow!(error))) });
        }
        let keeping = stop.clone().run_until_cancelled_owned(node.resources.projects.clone().keep_current());
        node.others.spawn(async {
            keeping.await;
            Ok(())
        });
        if roles.contains(&Role::Scheduler) {
            node.start_scheduler(&mut wiring, definitions);
        }
        if roles.contains(&Role::Triggerer) {
            node.start_triggerer(&mut wiring);
        }
        if roles.contains(&Role::Worker) {
            let executor = crate::executor::connect(settings, store.installation(), &wiring.name).await?;
            node.start_worker(&mut wiring, executor)?;
        }

        let Wiring { clients, metrics, checks, .. } = wiring;
        let has_api = roles.contains(&Role::Server);
        let token = node.token.clone().into();
        let health = Box::new(move || checks.iter().find_map(|check| check()));
        let monitor = Monitor { store: store.clone(), health, metrics, reports_totals: has_api };
        let projects = node.resources.projects.clone();
        let task_api = node.resources.task_api();
        let server = has_api.then(|| Server {
            store,
            bus,
            clients,
            projects,
            task_api,
            private_paths: private_paths(settings),
            secrets,
            token,
            stop: stop.clone(),
        });
        node.others.spawn(async {
            pitot_server::serve(listener, monitor, server, stop).await;
            Ok(())
        });
        node.resources.state.write_address(&node.url)?;
        Ok(node)
    }

    fn own_checks(&self) -> Vec<HealthCheck> {
        let bus = self.resources.bus.clone();
        let drain = self.drain.clone();
        vec![
            Box::new(move || drain.is_cancelled().then(|| "Pitot is stopping".to_owned())),
            Box::new(move || bus.nats().and_then(|nats| nats.refusal()).or_else(|| bus.trouble().map(str::to_owned))),
        ]
    }

    fn start_scheduler(&mut self, wiring: &mut Wiring<'_>, definitions: DefinitionSource) {
        let scheduler = Scheduler {
            store: self.resources.store.clone(),
            bus: self.resources.bus.clone(),
            node: wiring.name.clone(),
            definitions,
            retention: Retention {
                runs: wiring.settings.retention.map_or(DEFAULT_RETENTION, |span| span.0),
                event_ids: wiring.settings.id_retention.map_or(DEFAULT_ID_RETENTION, |span| span.0),
            },
            lease_timing: self.resources.lease_timing,
            projects: self.resources.projects.clone(),
            task_api: self.resources.task_api(),
            descriptions: self.resources.state.own.join("descriptions"),
            metrics: pitot_scheduler::Metrics::register(&mut wiring.metrics),
            scheduler_state: self.scheduler_state.clone(),
        };
        let scheduler_state = self.scheduler_state.subscribe();
        wiring.checks.push(Box::new(move || match &*scheduler_state.borrow() {
            SchedulerState::Starting => Some("the scheduler is starting".to_owned()),
            SchedulerState::Failing(cause) => Some(cause.clone()),
            SchedulerState::Leading | SchedulerState::StandingBy => None,
        }));
        let running = scheduler.run(self.stop.clone());
        self.others.spawn(async { running.await.context("the scheduler failed") });
    }

    fn start_triggerer(&mut self, wiring: &mut Wiring<'_>) {
        let health = pitot_triggerer::Health::default();
        let triggerer = Triggerer {
            store: self.resources.store.clone(),
            bus: self.resources.bus.clone(),
            clients: wiring.clients.clone(),
            metrics: pitot_triggerer::Metrics::register(&mut wiring.metrics),
            node: wiring.name.clone(),
            lease_timing: self.resources.lease_timing,
            projects: self.resources.projects.clone(),
            task_api: self.resources.task_api(),
            health: health.clone(),
            max_requests: wiring.settings.max_requests.map_or(DEFAULT_MAX_REQUESTS, NonZeroUsize::get),
        };
        wiring.checks.push(Box::new(move || health.trouble()));
        let running = triggerer.run(self.drain.clone());
        self.others.spawn(async { running.await.context("the triggerer failed") });
    }

    fn start_worker(&mut self, wiring: &mut Wiring<'_>, executor: Option<pitot_worker::Executor>) -> Result<()> {
        if let Some(cluster) = executor.as_ref().map(|executor| executor.cluster.clone()) {
            wiring.checks.push(Box::new(move || cluster.trouble().map(|error| error.to_string())));
        }
        let settings = wiring.settings;
        let queues = settings.queues.clone().unwrap_or_else(|| vec![DEFAULT_QUEUE.to_owned(), ANY_QUEUE.to_owned()]);
        let queues = BTreeSet::from_iter(queues.iter().map(|queue| queue.trim()));
        let worker = Worker {
            store: self.resources.store.clone(),
            bus: self.resources.bus.clone(),
            clients: wiring.clients.clone(),
            node: wiring.name.clone(),
            lease_timing: self.resources.lease_timing,
            projects: self.resources.projects.clone(),
            task_api: self.resources.task_api(),
            metrics: pitot_worker::Metrics::register(&mut wiring.metrics),
            slots: settings.slots.map_or(DEFAULT_SLOTS, NonZeroU32::get),
            queues: queues.into_iter().map(Into::into).collect(),
            scratch: self.resources.state.own.join("scratch"),
            // Hidden, so that it is not read even if the state folder lies in the DAG folder.
            work: self.resources.state.own.join(".work"),
            grace: settings.grace.map_or(DEFAULT_GRACE, |span| span.0),
            own_exe: std::env::current_exe()?,
            executor,
        };
        let running = worker.run(self.drain.clone(), self.kill_tasks.clone());
        self.worker.spawn(async { running.await.context("the worker failed") });
        Ok(())
    }

    /// Resolves once the definitions are in force, or another scheduler is found to lead.
    pub fn ready(&self) -> impl Future<Output = ()> + use<> {
        let mut scheduler_state = self.scheduler_state.subscribe();
        async move {
            let is_ready =
                |state: &SchedulerState| matches!(state, SchedulerState::Leading | SchedulerState::StandingBy);
            if scheduler_state.wait_for(is_ready).await.is_err() {
                std::future::pending().await
            }
        }
    }

    /// Runs `main` until it ends, a signal arrives or a role fails, and then stops the roles. Returns `None` after a
    /// signal.
    pub async fn run_until<T>(
        mut self,
        signals: &mut Signals,
        main: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let stopped_early = |ended: Result<Result<()>, _>| ended?.and(Err(anyhow!("a role stopped by itself")));
        let outcome = tokio::select! {
            outcome = main => outcome.map(Some),
            () = signals.next() => Ok(None),
            Some(ended) = self.others.join_next() => stopped_early(ended),
            Some(ended) = self.worker.join_next() => stopped_early(ended),
        };
        tracing::info!(
            "stopping{}",
            if self.worker.is_empty() { "" } else { "; a second signal ends running tasks at once" }
        );
        self.drain.cancel();
        // Wait for the worker to drain. Another signal meanwhile kills its tasks.
        while tokio::select! { ended = self.worker.join_next() => ended.is_some(), () = signals.next() => true } {
            self.kill_tasks.cancel();
        }
        self.stop.cancel();
        let last_steps = async {
            while self.others.join_next().await.is_some() {}
            if let Some(nats) = self.resources.bus.nats() {
                nats.flush().await;
            }
            self.resources.store.close().await;
        };
        _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, last_steps).await;
        outcome
    }
}

/// Returns the state folder, and the files of a SQLite store that lies elsewhere.
fn private_paths(settings: &Settings) -> Vec<std::path::PathBuf> {
    let mut paths = vec![settings.state().to_owned()];
    if let Some(file) = settings.db.as_deref().and_then(|url| url.strip_prefix("sqlite://")) {
        paths.extend(["", "-wal", "-shm"].map(|ending| format!("{file}{ending}").into()));
    }
    paths
}

fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { [127, 0, 0, 1].into() } else { std::net::Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}

/// SIGINT and SIGTERM, caught from the moment that this is made.
pub struct Signals([Signal; 2]);

impl Signals {
    pub fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}
