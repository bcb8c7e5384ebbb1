//! The scheduler role: it connects the engine's loop to the store, the bus and the projects.
//!
//! This crate holds the leader's lease, commits the engine's decisions and then releases their effects, relays the
//! feed to NATS, keeps in step with a linked Airflow, and prunes old history. It makes no scheduling decision, which is the job of `pitot-engine`, and it
//! must not know how a task runs, how a sensor checks, or what the HTTP API looks like.

#![warn(missing_docs)]

mod clock;
mod decision_log;
mod driver;
mod leadership;
mod link;
mod metrics;
mod projects;
mod relay;
mod retention;
mod timetables;

use std::path::PathBuf;
use std::sync::Arc;

use pitot_bus::Bus;
use pitot_model::cluster::LeaseTiming;
use pitot_store::{Retention, Store};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use crate::link::LinkedAirflow;
pub use crate::metrics::Metrics;

/// What a scheduler needs to run. Several schedulers may share a store: one leads, and the others stand by.
#[derive(Clone)]
pub struct Scheduler {
    /// The store that holds the leader's lease and receives every commit.
    pub store: Store,
    /// The bus that brings reports and commands, and carries assignments and notices to the other roles.
    pub bus: Bus,
    /// The name of this process in the leader's lease. Only one process at a time may run under a name.
    pub node: String,
    /// Where the definitions of DAGs and datasets come from.
    pub definitions: DefinitionSource,
    /// How long history is kept before it is pruned.
    pub retention: Retention,
    /// How long the leader's lease lasts, and how often it is renewed.
    pub lease_timing: LeaseTiming,
    /// The projects, with the Python in which each one's Airflow files are read.
    pub projects: Arc<pitot_projects::Projects>,
    /// The folder in which the descriptions of Python files are kept for the next start.
    pub descriptions: PathBuf,
    /// Answers the requests that a Python DAG file makes while it is read, such as for a variable.
    pub task_api: pitot_airflow::TaskApi,
    /// The running Airflow that the leader keeps in step with, if there is one.
    pub airflow: Option<LinkedAirflow>,
    /// Reports runs and tasks to an OpenLineage collector while this scheduler leads, if the settings name one.
    pub openlineage: Option<Arc<pitot_openlineage::Reporter>>,
    /// The metrics that this scheduler updates.
    pub metrics: Metrics,
    /// The scheduler publishes its state here. The caller subscribes, for its health check.
    pub scheduler_state: watch::Sender<SchedulerState>,
    /// If this is cancelled before the scheduler stops, the lease is left for the node's next scheduler to take.
    pub keep_lease: CancellationToken,
}

/// Where a scheduler gets the definitions of DAGs and datasets.
#[derive(Clone)]
pub enum DefinitionSource {
    /// The projects, which are read again whenever they change.
    Projects,
    /// Definitions that the caller reads, and may add to.
    Given(watch::Receiver<pitot_model::scheduling::Definitions>),
}

/// Whether a scheduler leads, and whether it is healthy.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SchedulerState {
    /// This scheduler has not yet led, stood by or failed.
    #[default]
    Starting,
    /// This scheduler holds the lease, and its commits succeed.
    Leading,
    /// Another scheduler holds the lease, and this one is ready to take over.
    StandingBy,
    /// This scheduler cannot work at present, and keeps trying. The text gives the cause, for people to read.
    Failing(String),
}

impl Scheduler {
    /// Runs until `stop`, leading whenever it can. Fails only if a project's folder cannot be opened.
    pub async fn run(self, stop: CancellationToken) -> std::io::Result<()> {
        let definitions = projects::follow(&self, stop.clone()).await?;
        leadership::lead_when_possible(&self, definitions, stop).await;
        Ok(())
    }

    fn set_state(&self, scheduler_state: SchedulerState) {
        self.metrics.leading.set((scheduler_state == SchedulerState::Leading).into());
        if scheduler_state != SchedulerState::Leading {
            self.metrics.workers.set(0);
        }
        self.scheduler_state.send_if_modified(|current| {
            let has_changed = *current != scheduler_state;
            *current = scheduler_state;
            has_changed
        });
    }
}
