//! The short secrets that a run has used, which all of its tasks mask. They pass from task to task through the store.

use std::sync::Arc;

use pitot_bus::Outage;
use pitot_connect::Vault;
use pitot_model::record::{Attempt, RunKey};

use crate::Worker;

pub struct RunSecrets {
    vault: Arc<Vault>,
    /// The secrets that the store had when this was loaded, still encrypted.
    stored: Vec<String>,
}

impl RunSecrets {
    pub async fn load(worker: &Worker, run: RunKey) -> Self {
        let vault = worker.clients.vault();
        let runs = [run];
        let mut stored = Vec::new();
        if vault.has_short_secrets() {
            let mut used = Outage::retry_forever("read a run's secrets", || worker.store.used_secrets(&runs)).await;
            stored = used.remove(&run).unwrap_or_default();
        }
        Self { vault: vault.for_run(&stored), stored }
    }

    /// Returns a vault that masks the run's secrets, and records any new one that is read through it.
    pub fn vault(&self) -> &Arc<Vault> {
        &self.vault
    }

    /// Stores the secrets that are new since the load. The attempt must not have been reported as ended.
    pub async fn save(&self, worker: &Worker, attempt: Attempt) {
        for sealed in self.vault.used_secrets() {
            if !self.stored.contains(&sealed) {
                Outage::retry_forever("store a run's secrets", || worker.store.note_used_secret(attempt, &sealed))
                    .await;
            }
        }
    }
}
