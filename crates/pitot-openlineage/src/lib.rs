//! Reports the starts and ends of runs and tries to an OpenLineage collector.
//!
//! The feed is the outbox. The leading scheduler reads it from a stored position, turns its entries into events, and
//! posts them in order. So no commit waits for the collector, and the next leader sends what this one has not.
//! This crate decides nothing about a run, and writes nothing to the store but its own progress.

#![warn(missing_docs)]

mod collector;
mod dataset;
mod datasets_used;
mod describer;
mod event;
mod ids;
mod mention;
mod metrics;
mod outbox;
mod reader;
mod scout;
mod stage;

use std::sync::Arc;

use pitot_bus::Bus;
use pitot_connect::{Clients, Vault};
use pitot_model::record::DagFolders;
use pitot_model::sealed;
use pitot_store::Store;
use serde_json::Value;

use crate::collector::Answer;
pub use crate::collector::{BadCollector, Collector};
pub use crate::metrics::Metrics;
pub use crate::outbox::Outbox;

/// What an [`Outbox`] needs to report.
pub struct Reporter {
    /// Where the events go.
    pub collector: Collector,
    /// The namespace of the jobs.
    pub namespace: String,
    /// The store whose feed is reported.
    pub store: Store,
    /// The bus that tells when the feed has grown.
    pub bus: Bus,
    /// Gives the HTTP client, and the vault that knows connections and masks secrets.
    pub clients: Arc<Clients>,
    /// Tells where the relative paths of files start.
    pub dag_folders: Arc<dyn DagFolders>,
    /// The metrics that the outbox updates.
    pub metrics: Metrics,
}

impl Reporter {
    /// Posts an event, and counts it if the collector takes it.
    async fn post(&self, event: &Value) -> Answer {
        let answer = self.collector.post(&self.clients, event).await;
        if matches!(answer, Answer::Accepted) {
            self.metrics.sent.inc();
        }
        answer
    }
}

/// Returns text as people may see it, with `***` for each secret, whether that is sealed or in the clear.
fn masked(vault: &Vault, text: &str) -> String {
    let hidden = sealed::hide(text);
    vault.mask(hidden.as_deref().unwrap_or(text)).into_owned()
}
