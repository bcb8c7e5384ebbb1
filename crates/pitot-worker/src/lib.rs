//! The worker, which runs the task attempts that are assigned to it and sends the alerts that are due. It reports to
//! the scheduler over the bus, and must not know how the scheduler decides: which task runs next, whether a failure is
//! retried, or what it means for a run.

#![warn(missing_docs)]

mod alerts;
mod attempt;
mod generation;
mod host;
mod log;
mod message;
mod metrics;
mod operators;
mod pods;
mod process;
mod recorder;
mod run_secrets;
mod running_attempts;
mod session;
mod single_attempt;
mod site;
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

pub use crate::generation::{Generation, HeldSlots};
pub use crate::metrics::Metrics;
pub use crate::pods::Executor;
use crate::process::Tree;
pub use crate::process::file_limit;
pub use crate::process::marker::MARKER;
use crate::process::marker::MarkerFilter;
pub use crate::single_attempt::{AttemptEnd, AttemptError, AttemptRunner, TASK_TOKEN, TASK_URL};

/// The settings and services of one worker. [`Worker::run`] starts it.
pub struct Worker {
    /// Where the worker reads tasks and alerts, and writes logs. Only the scheduler writes a task's state.
    pub store: Store,
    /// Brings assignments and notices, and takes reports and heartbeats to the scheduler.
    pub bus: Bus,
    /// The clients of outside services, with the vault that holds their connections.
    pub clients: Arc<Clients>,
    /// The worker's id, and its ties to the workers before and after a restart in place.
    pub generation: Generation,
    /// How often the worker sends a heartbeat, and how long each one keeps its lease.
    pub lease_timing: LeaseTiming,
    /// The projects, with the files, the Python and the environment of each one's tasks.
    pub projects: Arc<pitot_projects::Projects>,
    /// Answers Python tasks' requests for variables, connections, XComs and runs.
    pub task_api: pitot_airflow::TaskApi,
    /// The gauges that the worker keeps up to date.
    pub metrics: Metrics,
    /// The most attempts that it runs at once.
    pub slots: u32,
    /// The queues whose tasks it takes.
    pub queues: Vec<Name>,
    /// A private folder for temporary files. A node's first worker empties it.
    pub scratch: PathBuf,
    /// A private folder in which tasks start. It is kept across restarts.
    pub work: PathBuf,
    /// How long running tasks may take to finish while the worker drains.
    pub grace: Duration,
    /// A program that calls [`reap`] when it is run as `own_exe reap INCARNATION`.
    pub own_exe: PathBuf,
    /// With this, the worker runs its tasks in pods.
    pub executor: Option<Executor>,
}

impl Worker {
    /// Works until `drain`, and then winds down; `kill` cuts the grace short. Keep the scheduler running until this
    /// returns, so that the last results are committed. Fails only at its start.
    pub async fn run(self, drain: CancellationToken, kill: CancellationToken) -> std::io::Result<()> {
        session::work(self, drain, kill).await
    }
}

/// Kills every process of the tasks of one incarnation of a worker, which lasts from a start of the worker to its end.
/// `incarnation` is the text that the worker's guard passes.
pub fn reap(incarnation: &str) {
    Tree::new(MarkerFilter::Incarnation(incarnation.to_owned()), None).kill();
}
