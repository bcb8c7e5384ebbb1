//! Every role in one process: starts them, and stops them in an order that loses nothing.

use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use pitot_bus::Bus;
use pitot_connect::{Clients, SecretKey, Vault};
use pitot_core::definition::{ANY_QUEUE, DEFAULT_QUEUE};
use pitot_scheduler::{DefinitionSource, Scheduler, Standing};
use pitot_server::{Secrets, Server};
use pitot_store::Store;
use pitot_triggerer::{Metrics, Triggerer};
use pitot_worker::Worker;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::settings::Settings;
use crate::state::{SECRET_KEY, StateFolder, TOKEN};

const DEFAULT_SLOTS: u32 = 32;
const DEFAULT_MAX_REQUESTS: usize = 64;
const DEFAULT_RETENTION: Duration = Duration::from_secs(90 * 86_400);
const DEFAULT_GRACE: Duration = Duration::from_secs(10);
/// How long the rest may take to stop once the worker has. Whatever is cut short then is recovered at the next start.
const LAST_STEPS: Duration = Duration::from_secs(5);

/// What the roles share.
pub struct Foundation {
    pub state: StateFolder,
    pub store: Store,
    bus: Bus,
    token: String,
    vault: Arc<Vault>,
}

impl Foundation {
    pub async fn lay(state: StateFolder, settings: &Settings, secret_key: Option<String>) -> Result<Self> {
        let (token, key) = (state.keep(&TOKEN)?, secret_key.map_or_else(|| state.keep(&SECRET_KEY), Ok)?);
        let own_secrets = [Some(token.clone()), Some(key.clone()), settings.db.clone(), settings.nats.clone()];
        let vault = Arc::new(vault(SecretKey::parse(&key)?, own_secrets.into_iter().flatten().collect()));
        let store = match &settings.db {
            Some(url) => Store::open(url).await?,
            None => Store::open_sqlite(&state.database()?).await?,
        };
        let bus = match &settings.nats {
            Some(url) => {
                Bus::connect(url, settings.nats_prefix.as_deref().unwrap_or("pitot"), store.installation()).await?
            }
            None => Bus::local(),
        };
        Ok(Self { state, store, bus, token, vault })
    }
}

/// A vault with this process's environment in it.
pub fn vault(key: SecretKey, own_secrets: Vec<String>) -> Vault {
    let environment =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Vault::new(key, environment, own_secrets)
}

pub struct Node {
    pub url: String,
    pub token: String,
    foundation: Foundation,
    standing: watch::Receiver<Standing>,
    worker: JoinSet<Result<()>>,
    others: JoinSet<Result<()>>,
    /// The worker takes nothing new, and the triggerer stops.
    drain: CancellationToken,
    kill_tasks: CancellationToken,
    stop: CancellationToken,
}

impl Node {
    pub async fn start(foundation: Foundation, settings: &Settings, definitions: DefinitionSource) -> Result<Self> {
        let address = settings.listen();
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; give another --listen"))?;
        let (standing_sender, standing) = watch::channel(Standing::Starting);
        let mut node = Self {
            url: url_of(listener.local_addr()?),
            token: foundation.token.clone(),
            foundation,
            standing,
            worker: JoinSet::new(),
            others: JoinSet::new(),
            drain: CancellationToken::new(),
            kill_tasks: CancellationToken::new(),
            stop: CancellationToken::new(),
        };
        let Foundation { state, store, bus, vault, .. } = &node.foundation;
        let (store, bus, name) = (store.clone(), bus.clone(), state.node()?);
        let secrets = Secrets::follow(store.clone(), &bus, vault.clone()).await?;
        let (clients, mut metrics) = (Arc::new(Clients::new(vault.clone())), Default::default());

        let retention = settings.retention.map_or(DEFAULT_RETENTION, |span| span.0);
        let scheduler = Scheduler {
            store: store.clone(),
            bus: bus.clone(),
            node: name.clone(),
            definitions,
            retention,
            standing: standing_sender,
        };
        let triggerer = Triggerer {
            store: store.clone(),
            bus: bus.clone(),
            clients: clients.clone(),
            metrics: Metrics::register(&mut metrics),
            max_requests: settings.max_requests.map_or(DEFAULT_MAX_REQUESTS, NonZeroUsize::get),
        };
        let worker = node.worker_role(settings, clients.clone(), name)?;
        let (token, health, stop) = (node.token.clone().into(), node.health_check(), node.stop.clone());
        let server = Server { store, bus, clients, secrets, token, health, metrics, stop };

        let (scheduling, triggering) = (scheduler.run(node.stop.clone()), triggerer.run(node.drain.clone()));
        let working = worker.run(node.drain.clone(), node.kill_tasks.clone());
        node.others.spawn(async { scheduling.await.context("the scheduler failed") });
        node.others.spawn(async { triggering.await.context("the triggerer failed") });
        node.others.spawn(async { server.serve(listener).await.context("the HTTP server failed") });
        node.worker.spawn(async { working.await.context("the worker failed") });
        node.foundation.state.announce(&node.url)?;
        Ok(node)
    }

    fn worker_role(&self, settings: &Settings, clients: Arc<Clients>, node: String) -> Result<Worker> {
        let queues = settings.queues.clone().unwrap_or_else(|| vec![DEFAULT_QUEUE.to_owned(), ANY_QUEUE.to_owned()]);
        // Tasks start in other folders, so only a bare name may stay relative.
        let python = settings.python.clone().unwrap_or_else(|| "python3".into());
        Ok(Worker {
            store: self.foundation.store.clone(),
            bus: self.foundation.bus.clone(),
            clients,
            node,
            slots: settings.slots.map_or(DEFAULT_SLOTS, NonZeroU32::get),
            queues: std::collections::BTreeSet::from_iter(queues).into_iter().map(Into::into).collect(),
            python: if python.components().count() > 1 { std::path::absolute(python)? } else { python },
            scratch: self.foundation.state.path.join("scratch"),
            grace: settings.grace.map_or(DEFAULT_GRACE, |span| span.0),
            own_exe: std::env::current_exe()?,
        })
    }

    fn health_check(&self) -> pitot_server::HealthCheck {
        let (standing, bus, drain) = (self.standing.clone(), self.foundation.bus.clone(), self.drain.clone());
        Box::new(move || match &*standing.borrow() {
            _ if drain.is_cancelled() => Some("Pitot is stopping".to_owned()),
            Standing::Starting => Some("Pitot is starting".to_owned()),
            Standing::Failing(cause) => Some(cause.clone()),
            Standing::Leading | Standing::StandingBy => {
                (!bus.is_connected()).then(|| "NATS is not connected".to_owned())
            }
        })
    }

    /// Resolves once the definitions are in force, or another scheduler is found to lead.
    pub fn ready(&self) -> impl Future<Output = ()> + use<> {
        let mut standing = self.standing.clone();
        async move {
            if standing.wait_for(|standing| matches!(standing, Standing::Leading | Standing::StandingBy)).await.is_err()
            {
                std::future::pending().await
            }
        }
    }

    /// Runs `main` to its end, or until a signal or the failure of a role, and then stops. `None` tells of a signal.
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
        tracing::info!("stopping; a second signal ends running tasks at once");
        self.drain.cancel();
        while tokio::select! { ended = self.worker.join_next() => ended.is_some(), () = signals.next() => true } {
            self.kill_tasks.cancel();
        }
        self.stop.cancel();
        let last_steps = async {
            while self.others.join_next().await.is_some() {}
            if let Some(nats) = self.foundation.bus.nats() {
                nats.flush().await;
            }
            self.foundation.store.close().await;
        };
        _ = tokio::time::timeout(LAST_STEPS, last_steps).await;
        outcome
    }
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

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}
