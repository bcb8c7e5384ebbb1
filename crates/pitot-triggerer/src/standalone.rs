//! What differs for a standalone wait: where its definition comes from, and where its end goes.
//!
//! No run depends on such a wait, so the scheduler has nothing to decide, and the triggerer stores the end itself.

use std::sync::Arc;

use pitot_bus::{Notice, Outage};
use pitot_connect::{Fault, Vault};
use pitot_model::record::{Attempt, TaskContext, WaitDefinition, WaitEnd};
use pitot_store::OpenWait;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{Services, permanent};

const ENDS_PER_COMMIT: usize = 256;

/// Returns the context in which the wait is checked, with its secrets in the clear.
pub fn context_of(wait: &OpenWait, vault: &Vault) -> Result<TaskContext, Fault> {
    let unreadable = |error: serde_json::Error| permanent(format!("the stored wait cannot be read: {error}"));
    let mut stored: Value = serde_json::from_str(&wait.definition).map_err(unreadable)?;
    vault.open(&mut stored)?;
    let definition: WaitDefinition = serde_json::from_value(stored).map_err(unreadable)?;
    Ok(definition.into_context(Attempt::of_standalone_wait(wait.key), wait.created_at))
}

/// Whether `context` is one that [`context_of`] has made.
pub fn is_standalone(context: &TaskContext) -> bool {
    Attempt { run: context.run.run.key, instance_index: 0, serial: 0 }.standalone_wait().is_some()
}

/// Stores ends as they come, and tells the servers and the other triggerers.
pub async fn store_ends(services: Arc<Services>, mut queue: UnboundedReceiver<WaitEnd>) {
    let mut ends = Vec::new();
    while queue.recv_many(&mut ends, ENDS_PER_COMMIT).await > 0 {
        Outage::retry_forever("store the ends of waits", || services.store.end_standalone_waits(&ends, None)).await;
        let attempts = ends.drain(..).map(|end| Attempt::of_standalone_wait(end.key)).collect();
        services.bus.notify(Notice::WaitsEnded(attempts));
    }
}
