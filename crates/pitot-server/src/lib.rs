//! The server role: the HTTP API, the web page, and the NATS subjects on which users publish.
//!
//! It reads from the store, writes events, standalone waits, tokens and secrets to it, and sends every other change to the scheduler as a
//! command. It makes no scheduling decision, and must not depend on the engine.

#![warn(missing_docs)]

mod audit;
mod auth;
mod body;
mod connections;
mod event_format;
mod event_index;
mod extract;
mod followed_logs;
mod ingest;
mod inquiry;
mod lineage;
mod markdown;
mod masking;
mod monitor;
mod names;
mod openapi;
mod page;
mod problem;
mod render;
mod routes;
mod search;
mod secrets;
mod shared;
mod shared_feed;
mod terms;
mod turns;
mod value_count;
mod views;

use std::sync::Arc;

pub use auth::{Access, BadOidcSettings, Caller, OidcSettings, Provider};
pub use monitor::{HealthCheck, Monitor};
use pitot_bus::Bus;
use pitot_connect::Clients;
use pitot_model::scheduling::{Command, Reply, Terms};
use pitot_store::Store;
pub use render::{render, sample_context};
use secrecy::SecretString;
pub use secrets::Secrets;
pub use shared::Shared;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::problem::Problem;

/// What the API's handlers work with. Only a process with the server role has one. Each request gets a copy, which is
/// limited to its caller's projects.
#[derive(Clone)]
pub struct Server {
    /// Where handlers read, and where they write events, tokens and secrets.
    pub store: Store,
    /// Carries commands to the scheduler, inquiries to the triggerers, and notices to every role.
    pub bus: Bus,
    /// Tests connections, and holds the vault that masks secrets.
    pub clients: Arc<Clients>,
    /// The projects, for the text of their files and the Python that renders their tasks' templates.
    pub projects: Arc<pitot_projects::Projects>,
    /// Answers the requests that Python makes while it renders.
    pub task_api: pitot_airflow::TaskApi,
    /// Pitot's own files and folders, which no pod gets even if they lie in a DAG folder.
    pub private_paths: Vec<std::path::PathBuf>,
    /// Reloads the vault after a connection or variable changes.
    pub secrets: Arc<Secrets>,
    /// The installation's own token, which may do everything.
    pub token: SecretString,
    /// How people sign in.
    pub access: Access,
    /// What all of the server's requests have in common. It starts as its default.
    pub shared: Arc<Shared>,
    /// Cancelling it ends the server's event streams, and makes it leave new messages on NATS to other servers.
    pub stop: CancellationToken,
}

/// Subscribes on NATS, and returns a future that serves the monitor's routes, and those of the API if the process has
/// that role.
///
/// `leave` is a child of `stop`. After it, no connection is accepted, and each is closed with its next answer. After
/// `stop`, the idle connections are closed as well. The future ends when nothing is left to answer.
pub async fn start(
    listener: TcpListener,
    monitor: Monitor,
    server: Option<Server>,
    leave: CancellationToken,
    stop: CancellationToken,
) -> impl Future<Output = ()> {
    let server = server.map(Arc::new);
    let mut ingesting = tokio::task::JoinSet::new();
    if let Some(server) = &server {
        ingest::start(server, &mut ingesting).await;
    }
    let listeners = server.as_ref().map(|server| server.shared.listen(&server.bus));
    let router = routes::router(monitor.start(leave.clone()), server);
    async move {
        let finishing = async {
            leave.cancelled().await;
            // Only a server that hands over to another waits for the last requests on NATS.
            if !stop.is_cancelled() {
                ingesting.join_all().await;
            }
        };
        tokio::join!(connections::serve(listener, router, leave.clone(), stop.clone()), finishing);
        drop(listeners);
    }
}

impl Server {
    /// Sends a command to the scheduler, with any secret in its `conf` sealed, and returns the reply.
    async fn command(&self, command: Command) -> Result<Reply, Problem> {
        self.command_on(Terms::default(), command).await
    }

    /// Does what [`Self::command`] does, for a command that is to be carried out only on `terms`.
    async fn command_on(&self, terms: Terms, command: Command) -> Result<Reply, Problem> {
        self.check_command(&command)?;
        Ok(self.bus.command_on(terms, self.with_sealed_conf(command).await?, self.author()).await??)
    }
}
