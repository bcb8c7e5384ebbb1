//! The roles of one process: starts them, and stops them in an order that loses nothing.

mod footing;
mod signals;
mod wiring;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use pitot_connect::Clients;
use pitot_scheduler::{DefinitionSource, SchedulerState};
use pitot_server::{HealthCheck, Monitor, Secrets, Server};
use pitot_worker::Generation;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::footing::{Footing, Shutdown, executor, listen};
pub use self::signals::Signals;
use self::wiring::Wiring;
use crate::resources::Resources;
use crate::settings::Settings;

/// How long the other roles may take to stop once the worker has. Whatever is cut short is recovered at the next start.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a node that hands over keeps idle connections, so that a client in steady use is told of the close in an
/// answer. It is no usual period of polling.
const LINGER: Duration = Duration::from_millis(1_300);
/// How long a node that hands over then goes on with the requests that are under way.
const LAST_REQUESTS: Duration = Duration::from_secs(60);
/// A scheduler that has been failing for this long since its start is given up, if an earlier one can go on instead.
const FAILING_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, strum::Display, clap::ValueEnum)]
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
    pub resources: Arc<Resources>,
    scheduler_state: watch::Sender<SchedulerState>,
    generation: Generation,
    worker: JoinSet<Result<()>>,
    /// What two nodes of one Pitot must not run at once: the scheduler, the triggerer and the upkeep of checkouts.
    leaders: JoinSet<Result<()>>,
    server: JoinSet<Result<()>>,
    shutdown: Shutdown,
    stop_scheduler: CancellationToken,
    keep_lease: CancellationToken,
    stop_triggerer: CancellationToken,
    /// The server cancels this once it takes requests.
    accepting: CancellationToken,
    stop_accepting: CancellationToken,
    close_connections: CancellationToken,
}

impl Node {
    pub async fn start(
        resources: Resources,
        settings: &Settings,
        roles: &[Role],
        definitions: DefinitionSource,
    ) -> Result<Self> {
        Self::start_on(Footing::first(Arc::new(resources), settings, roles).await?, settings, roles, definitions).await
    }

    pub async fn start_on(
        Footing { resources, listener, port_is_served, generation, shutdown, executor }: Footing,
        settings: &Settings,
        roles: &[Role],
        definitions: DefinitionSource,
    ) -> Result<Self> {
        let listener = TcpListener::from_std(listener)?;
        let close_connections = CancellationToken::new();
        let mut node = Self {
            url: url_of(listener.local_addr()?),
            token: resources.token.clone(),
            resources,
            scheduler_state: watch::Sender::default(),
            generation,
            worker: JoinSet::new(),
            leaders: JoinSet::new(),
            server: JoinSet::new(),
            stop_scheduler: CancellationToken::new(),
            keep_lease: CancellationToken::new(),
            stop_triggerer: shutdown.drain.child_token(),
            shutdown,
            accepting: CancellationToken::new(),
            stop_accepting: close_connections.child_token(),
            close_connections,
        };
        let provider = settings.identity_provider(&node.url)?;
        let Resources { state, store, bus, vault, .. } = &*node.resources;
        let store = store.clone();
        let bus = bus.clone();
        let stop = node.stop_accepting.clone();
        let secrets = Secrets::follow(store.clone(), &bus, vault.clone()).await?;
        if roles.contains(&Role::Server) {
            store.set_page_url(settings.public_url.as_ref().unwrap_or(&node.url).trim_end_matches('/')).await?;
        }
        let name = state.node()?;
        let clients = Arc::new(Clients::new(vault.clone()));
        let mut wiring = Wiring { settings, name, clients, metrics: Registry::default(), checks: node.own_checks() };
        if let Some(nats) = bus.nats() {
            let lost = stop.clone().run_until_cancelled_owned(nats.prefix_lost());
            node.server.spawn(async { lost.await.map_or(Ok(()), |error| Err(anyhow!(error))) });
        }
        let keeping = node.resources.projects.clone().keep_current();
        let keeping = node.stop_scheduler.clone().run_until_cancelled_owned(keeping);
        node.leaders.spawn(async {
            keeping.await;
            Ok(())
        });
        if roles.contains(&Role::Scheduler) {
            node.start_scheduler(&mut wiring, definitions)?;
        } else {
            node.scheduler_state.send_replace(SchedulerState::StandingBy);
        }
        if roles.contains(&Role::Triggerer) {
            node.start_triggerer(&mut wiring);
        }
        if roles.contains(&Role::Worker) {
            node.start_worker(&mut wiring, executor)?;
        } else {
            node.generation.started.cancel();
        }

        let Wiring { clients, metrics, checks, .. } = wiring;
        let has_api = roles.contains(&Role::Server);
        let token = node.token.clone().into();
        let health = node.health(checks);
        let monitor = Monitor { store: store.clone(), health, metrics, reports_totals: has_api };
        let projects = node.resources.projects.clone();
        let task_api = node.resources.task_api();
        let server = has_api.then(|| Server {
            store,
            bus,
            clients,
            projects,
            task_api,
            private_paths: settings.private_paths(),
            secrets,
            token,
            access: pitot_server::Access::new(provider),
            shared: Arc::default(),
            stop: stop.clone(),
        });
        let ready = node.ready();
        let accepting = node.accepting.clone();
        let close_connections = node.close_connections.clone();
        node.server.spawn(async move {
            if port_is_served {
                stop.run_until_cancelled(ready).await;
            }
            let serving = pitot_server::start(listener, monitor, server, stop, close_connections).await;
            accepting.cancel();
            serving.await;
            Ok(())
        });
        Ok(node)
    }

    fn health(&self, checks: Vec<HealthCheck>) -> HealthCheck {
        let stop_scheduler = self.stop_scheduler.clone();
        let drain = self.shutdown.drain.clone();
        Box::new(move || {
            // The roles that a restart has stopped on purpose are no trouble.
            let has_stepped_down = stop_scheduler.is_cancelled() && !drain.is_cancelled();
            if has_stepped_down { None } else { checks.iter().find_map(|check| check()) }
        })
    }

    fn own_checks(&self) -> Vec<HealthCheck> {
        let bus = self.resources.bus.clone();
        let drain = self.shutdown.drain.clone();
        vec![
            Box::new(move || drain.is_cancelled().then(|| "Pitot is stopping".to_owned())),
            Box::new(move || bus.nats().and_then(|nats| nats.refusal()).or_else(|| bus.trouble().map(str::to_owned))),
        ]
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

    /// Waits until every role works, and fails if one does not come up.
    pub async fn until_serving(&mut self) -> Result<()> {
        let ready = self.ready();
        let tokens = [self.generation.started.clone(), self.accepting.clone()];
        let serving = async move {
            ready.await;
            for token in tokens {
                token.cancelled().await;
            }
        };
        let mut scheduler_state = self.scheduler_state.subscribe();
        let keeps_failing = async move {
            loop {
                _ = scheduler_state.wait_for(|state| matches!(state, SchedulerState::Failing(_))).await;
                tokio::time::sleep(FAILING_LIMIT).await;
                if let SchedulerState::Failing(cause) = &*scheduler_state.borrow() {
                    return anyhow!("the scheduler cannot work: {cause}");
                }
            }
        };
        tokio::select! {
            () = serving => Ok(()),
            error = keeps_failing => Err(error),
            error = self.failure() => Err(error),
        }
    }

    /// Waits until a role ends without having been told to. It is safe to cancel.
    pub async fn failure(&mut self) -> anyhow::Error {
        let ended = tokio::select! {
            Some(ended) = self.leaders.join_next() => ended,
            Some(ended) = self.server.join_next() => ended,
            Some(ended) = self.worker.join_next() => ended,
            else => return std::future::pending().await,
        };
        if self.shutdown.drain.is_cancelled() || self.generation.paused.is_cancelled() {
            return std::future::pending().await;
        }
        match ended {
            Ok(Ok(())) => anyhow!("a role stopped by itself"),
            Ok(Err(error)) => error,
            Err(panic) => panic.into(),
        }
    }

    /// Lets the worker take no more tasks. Those that run go on with no limit of time.
    pub fn pause_worker(&self) {
        self.generation.paused.cancel();
    }

    /// Pauses the worker, and stops the scheduler and the triggerer, so that a later node can start its own.
    pub async fn step_down(&mut self) {
        self.pause_worker();
        if self.resources.bus.nats().is_none() {
            // Without NATS, the running tasks could not report to a scheduler of another Pitot on the same store.
            self.keep_lease.cancel();
        }
        self.stop_scheduler.cancel();
        self.stop_triggerer.cancel();
        _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, until_empty(&mut self.leaders)).await;
        self.leaders.abort_all();
    }

    /// Leaves new requests and alerts to a later node. Once this returns, only the requests under way are still answered.
    pub async fn leave_the_port(&mut self) {
        self.generation.replaced.cancel();
        self.stop_accepting.cancel();
        _ = tokio::time::timeout(LINGER, until_empty(&mut self.server)).await;
        self.close_connections.cancel();
    }

    /// Waits for the end of the tasks and the requests of a node that has stepped down and left the port.
    pub async fn finish(&mut self) {
        let last_requests = async {
            let answered = tokio::time::timeout(LAST_REQUESTS, until_empty(&mut self.server));
            self.shutdown.drain.run_until_cancelled(answered).await;
            self.server.abort_all();
        };
        tokio::join!(last_requests, until_empty(&mut self.worker));
    }

    /// Waits for the running tasks, and then stops every role, so that nothing here uses the store. The port stays open.
    pub async fn halt(&mut self) {
        self.pause_worker();
        self.leave_the_port().await;
        self.finish().await;
        self.step_down().await;
    }

    /// Waits for the worker to drain, and then stops the other roles. Call it after [`Shutdown::drain`] is cancelled.
    pub async fn stop(mut self) {
        until_empty(&mut self.worker).await;
        self.stop_scheduler.cancel();
        self.close_connections.cancel();
        let last_steps = async {
            until_empty(&mut self.leaders).await;
            until_empty(&mut self.server).await;
            self.resources.close().await;
        };
        _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, last_steps).await;
    }

    /// Runs `main` until it ends, a signal arrives or a role fails, and then stops the roles. Returns `None` after a
    /// signal.
    pub async fn run_until<T>(
        mut self,
        signals: &mut Signals,
        main: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let outcome = tokio::select! {
            outcome = main => outcome.map(Some),
            () = signals.next() => Ok(None),
            error = self.failure() => Err(error),
        };
        log_stop(!self.worker.is_empty());
        let Shutdown { drain, kill_tasks } = self.shutdown.clone();
        drain.cancel();
        let mut stopping = std::pin::pin!(self.stop());
        while tokio::select! { () = &mut stopping => false, () = signals.next() => true } {
            kill_tasks.cancel();
        }
        outcome
    }
}

pub fn log_stop(has_worker: bool) {
    tracing::info!("stopping{}", if has_worker { "; a second signal ends running tasks at once" } else { "" });
}

async fn until_empty(roles: &mut JoinSet<Result<()>>) {
    while roles.join_next().await.is_some() {}
}

fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { [127, 0, 0, 1].into() } else { std::net::Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}
