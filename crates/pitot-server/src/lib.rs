//! The HTTP API, and the subjects on which users publish over NATS.

mod auth;
mod event_format;
mod extract;
mod ingest;
mod problem;
mod render;
mod routes;
mod secrets;
mod views;

use std::sync::Arc;

use pitot_bus::Bus;
use pitot_connect::Clients;
use pitot_core::engine::{Command, Reply};
use pitot_store::Store;
use prometheus_client::registry::Registry;
pub use render::{render, sample_context};
use secrecy::SecretString;
pub use secrets::Secrets;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::problem::Problem;

/// Gives what is wrong, if the process is not healthy.
pub type HealthCheck = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub struct Server {
    pub store: Store,
    pub bus: Bus,
    pub clients: Arc<Clients>,
    pub secrets: Arc<Secrets>,
    pub token: SecretString,
    pub health: HealthCheck,
    pub metrics: Registry,
    /// Ends the server, and with it the streams that it serves.
    pub stop: CancellationToken,
}

impl Server {
    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        use axum::serve::ListenerExt;
        let server = Arc::new(self);
        ingest::start(&server).await;
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        axum::serve(listener, routes::router(server.clone()))
            .with_graceful_shutdown(server.stop.clone().cancelled_owned())
            .await
    }

    async fn command(&self, command: Command) -> Result<Reply, Problem> {
        Ok(self.bus.command(command).await??)
    }
}
