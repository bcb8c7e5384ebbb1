//! The HTTP API, the web page, and the subjects on which users publish over NATS.

#![warn(missing_docs)]

mod auth;
mod body;
mod connections;
mod event_format;
mod extract;
mod ingest;
mod inquiry;
mod lineage;
mod masking;
mod monitor;
mod openapi;
mod page;
mod problem;
mod render;
mod routes;
mod secrets;
mod value_count;
mod views;

use std::sync::Arc;

pub use monitor::{HealthCheck, Monitor};
use pitot_bus::Bus;
use pitot_connect::Clients;
use pitot_model::scheduling::{Command, Reply};
use pitot_store::Store;
pub use render::{render, sample_context};
use secrecy::SecretString;
pub use secrets::Secrets;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::problem::Problem;

pub struct Server {
    pub store: Store,
    pub bus: Bus,
    pub clients: Arc<Clients>,
    pub secrets: Arc<Secrets>,
    pub token: SecretString,
    /// Ends the streams that it serves, and its reading from NATS.
    pub stop: CancellationToken,
}

/// Serves the monitor's routes until `stop`, and those of the API if the process has that role.
pub async fn serve(listener: TcpListener, monitor: Monitor, server: Option<Server>, stop: CancellationToken) {
    let server = server.map(Arc::new);
    if let Some(server) = &server {
        ingest::start(server).await;
    }
    connections::serve(listener, routes::router(monitor.start(stop.clone()), server), stop).await;
}

impl Server {
    async fn command(&self, command: Command) -> Result<Reply, Problem> {
        Ok(self.bus.command(self.with_sealed_conf(command).await?).await??)
    }
}
