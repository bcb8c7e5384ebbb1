//! Keeps a process's vault in step with the store.

use std::sync::Arc;

use pitot_bus::{Bus, Notice, Outage};
use pitot_connect::Vault;
use pitot_store::Store;
use tokio::sync::Mutex;

/// Loads the stored connections and variables into a process's vault.
pub struct Secrets {
    store: Store,
    vault: Arc<Vault>,
    /// Keeps an older read from overwriting a newer one.
    refreshing: Mutex<()>,
}

impl Secrets {
    /// Loads the vault, and loads it again whenever a secret changes.
    pub async fn follow(store: Store, bus: &Bus, vault: Arc<Vault>) -> pitot_store::Result<Arc<Self>> {
        let secrets = Arc::new(Self { store, vault, refreshing: Mutex::new(()) });
        let mut notices = bus.notices();
        secrets.refresh().await?;
        let follower = secrets.clone();
        tokio::spawn(async move {
            loop {
                notices.until(|notice| *notice == Notice::SecretsChanged).await;
                Outage::retry_forever("load connections and variables", || follower.refresh()).await;
            }
        });
        Ok(secrets)
    }

    pub(crate) async fn refresh(&self) -> pitot_store::Result<()> {
        let _alone = self.refreshing.lock().await;
        // A secret that cannot be decrypted fails only what uses it, so that a lost key does not lock the whole store.
        if let Err(fault) = self.vault.load(self.store.secrets().await?) {
            tracing::error!("{fault}");
        }
        let retired = self.store.remember_secrets(&self.vault.secrets_in_force()).await?;
        self.vault.recall(&retired);
        Ok(())
    }
}
