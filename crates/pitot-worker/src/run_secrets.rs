//! The short secrets that a run has used, which all of its tasks mask. They pass from task to task through the store.

use std::sync::Arc;

use pitot_bus::Outage;
use pitot_connect::{Fault, Vault};
use pitot_model::record::{Attempt, RunKey};
use pitot_store::Error;

use crate::Worker;

pub struct RunSecrets {
    vault: Arc<Vault>,
    /// The secrets that the store had when this was loaded, still encrypted.
    stored: Vec<String>,
}

impl RunSecrets {
    pub async fn load(worker: &Worker, run: RunKey) -> Result<Self, Error> {
        let vault = worker.clients.vault();
        let runs = [run];
        let mut stored = Vec::new();
        if vault.has_short_secrets() {
            let read = || worker.store.used_secrets(&runs);
            let mut used = Outage::retry_transient("read a run's secrets", Error::is_permanent, read).await?;
            stored = used.remove(&run).unwrap_or_default();
        }
        Ok(Self { vault: vault.for_run(&stored), stored })
    }

    /// Returns the vault for an alert about `run`. An alert that could not be masked is not sent.
    pub async fn vault_for_alert(worker: &Worker, run: RunKey) -> Result<Arc<Vault>, Fault> {
        Ok(Self::load(worker, run).await.map_err(|error| Fault::permanent(error.to_string()))?.vault)
    }

    /// Returns a vault that masks the run's secrets, and records any new one that is read through it.
    pub fn vault(&self) -> &Arc<Vault> {
        &self.vault
    }

    /// Stores the secrets that are new since the load. The attempt must not have been reported as ended.
    pub async fn save(&self, worker: &Worker, attempt: Attempt) -> Result<(), Error> {
        for sealed in self.vault.used_secrets() {
            if !self.stored.contains(&sealed) {
                let note = || worker.store.note_used_secret(attempt, &sealed);
                Outage::retry_transient("store a run's secrets", Error::is_permanent, note).await?;
            }
        }
        Ok(())
    }
}
