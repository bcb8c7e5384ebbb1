//! Feeds the engine, commits its decisions in batches, and releases their effects.

#![warn(missing_docs)]

mod clock;
mod decision_log;
mod driver;
mod folder;
mod leadership;
mod metrics;
mod relay;
mod retention;

use std::path::PathBuf;
use std::sync::Arc;

use pitot_bus::Bus;
use pitot_model::cluster::LeaseTiming;
use pitot_store::{Retention, Store};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use crate::folder::definitions_of;
pub use crate::metrics::Metrics;

#[derive(Clone)]
pub struct Scheduler {
    pub store: Store,
    pub bus: Bus,
    /// Names this process in the lease. Only one process at a time may run as a node.
    pub node: String,
    pub definitions: DefinitionSource,
    pub retention: Retention,
    pub lease_timing: LeaseTiming,
    pub airflow: Arc<pitot_airflow::Airflow>,
    pub task_api: pitot_airflow::TaskApi,
    pub metrics: Metrics,
    pub scheduler_state: watch::Sender<SchedulerState>,
}

#[derive(Clone)]
pub enum DefinitionSource {
    /// Read again whenever it changes.
    Folder(PathBuf),
    Fixed(pitot_model::scheduling::Definitions),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SchedulerState {
    #[default]
    Starting,
    /// It has read the definitions, and its commits succeed.
    Leading,
    StandingBy,
    Failing(String),
}

impl Scheduler {
    /// Runs until `stop`, leading whenever it can. Fails only if the DAG folder cannot be opened.
    pub async fn run(self, stop: CancellationToken) -> std::io::Result<()> {
        let definitions = folder::follow(&self, stop.clone()).await?;
        leadership::lead_when_possible(&self, definitions, stop).await;
        Ok(())
    }

    fn set_state(&self, scheduler_state: SchedulerState) {
        self.metrics.leading.set((scheduler_state == SchedulerState::Leading).into());
        if scheduler_state != SchedulerState::Leading {
            self.metrics.workers.set(0);
        }
        self.scheduler_state
            .send_if_modified(|current| std::mem::replace(current, scheduler_state.clone()) != scheduler_state);
    }
}
