//! Runs tasks and sends alerts.

#![warn(missing_docs)]

mod alerts;
mod attempt;
mod host;
mod log;
mod message;
mod metrics;
mod operators;
mod process;
mod run_secrets;
mod running_attempts;
mod session;
mod work_folder;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pitot_bus::Bus;
use pitot_connect::Clients;
use pitot_model::Name;
use pitot_model::cluster::LeaseTiming;
use pitot_store::Store;
use tokio_util::sync::CancellationToken;

pub use crate::metrics::Metrics;
use crate::process::Tree;
pub use crate::process::file_limit;
pub use crate::process::marker::MARKER;
use crate::process::marker::Wanted;

pub struct Worker {
    pub store: Store,
    pub bus: Bus,
    pub clients: Arc<Clients>,
    /// Only one process at a time may run as a node.
    pub node: String,
    pub lease_timing: LeaseTiming,
    pub airflow: Arc<pitot_airflow::Airflow>,
    pub task_api: pitot_airflow::TaskApi,
    pub metrics: Metrics,
    pub slots: u32,
    pub queues: Vec<Name>,
    /// The interpreter of `python` tasks: a path, or a name on the `PATH`.
    pub python: PathBuf,
    /// A private folder for temporary files. It is emptied at the start.
    pub scratch: PathBuf,
    /// A private folder that lasts, in which tasks start.
    pub work: PathBuf,
    /// How long running tasks may take to finish while it drains.
    pub grace: Duration,
    /// A program that calls [`reap`] when it is run as `own_exe reap LIFE`.
    pub own_exe: PathBuf,
}

impl Worker {
    /// Works until `drain`, and then winds down; `kill` cuts the grace short. Keep the scheduler running until this
    /// returns, so that the last results are committed. Fails only at its start.
    pub async fn run(self, drain: CancellationToken, kill: CancellationToken) -> std::io::Result<()> {
        session::work(self, drain, kill).await
    }
}

/// Kills every process of the tasks of one life of a worker. `life` is as that worker's guard passes it.
pub fn reap(life: &str) {
    Tree::new(Wanted::Life(life.to_owned()), None).kill();
}
