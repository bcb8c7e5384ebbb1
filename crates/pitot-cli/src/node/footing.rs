//! What outlasts a node within its process: the port, the connections and the order to stop.

use std::sync::Arc;

use anyhow::{Context, Result};
use pitot_model::scheduling::worker_id;
use pitot_worker::{Generation, HeldSlots};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::Role;
use crate::resources::Resources;
use crate::settings::Settings;
use crate::state::StateFolder;

/// The two steps of a stop, which all nodes of a process share.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Once it is cancelled, the worker takes no new task, its grace period begins, and the triggerer stops.
    pub drain: CancellationToken,
    pub kill_tasks: CancellationToken,
}

/// What a node is given by the process that it runs in.
pub struct Footing {
    pub resources: Arc<Resources>,
    pub listener: std::net::TcpListener,
    /// Whether an earlier node answers on the port, and is to go on with that until this one's scheduler is ready.
    pub port_is_served: bool,
    pub generation: Generation,
    pub shutdown: Shutdown,
    pub executor: Option<pitot_worker::Executor>,
}

impl Footing {
    /// For the first node of a Pitot.
    pub async fn first(resources: Arc<Resources>, settings: &Settings, roles: &[Role]) -> Result<Self> {
        let id = worker_id(&resources.state.node()?, pitot_model::time::now());
        Ok(Self {
            listener: listen(settings).await?,
            executor: executor(settings, roles, &resources.store, &resources.state).await?,
            resources,
            port_is_served: false,
            generation: Generation::new(id, true, HeldSlots::default()),
            shutdown: Shutdown::default(),
        })
    }
}

/// Connects to Kubernetes, if one of `roles` is a worker that runs its tasks there.
pub async fn executor(
    settings: &Settings,
    roles: &[Role],
    store: &pitot_store::Store,
    state: &StateFolder,
) -> Result<Option<pitot_worker::Executor>> {
    if !roles.contains(&Role::Worker) {
        return Ok(None);
    }
    crate::executor::connect(settings, store.installation(), &state.node()?).await
}

pub async fn listen(settings: &Settings) -> Result<std::net::TcpListener> {
    let address = settings.listen();
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; give another --listen, as HOST:PORT"))?;
    Ok(listener.into_std()?)
}
