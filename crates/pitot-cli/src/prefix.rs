//! Ties a NATS prefix to the one store that owns it. A copy of that store is refused until it takes the prefix over.

use anyhow::Result;
use futures::StreamExt;
use pitot_bus::Bus;
use pitot_bus::nats::{Broker, Claimant, Nats};
use pitot_store::{Identity, Store};

fn claimant(store: &Store, identity: &Identity) -> Claimant {
    Claimant {
        installation: store.installation().to_owned(),
        owner: identity.id.clone(),
        may_adopt: identity.predates_owners,
    }
}

/// Connects, unless the prefix is another store's. `is_restart` says that an earlier process still has this very store.
pub async fn join(broker: &Broker, store: &Store, is_restart: bool) -> Result<Bus> {
    let identity = store.identity().await?;
    let bus = Bus::connect(broker, claimant(store, &identity)).await?;
    let nats = bus.nats().expect("the bus is connected to NATS");
    // A copy of a whole disk has the identity of its original, and shows only while both are in use.
    // On SQLite each process counts as a database server, so the earlier one would look like such a copy.
    if (store.is_shared() || !is_restart)
        && let Some(theirs) = nats.database_server_of(&identity.id).await
        && theirs != store.database_server().await?
    {
        return Err(nats.prefix_is_taken().into());
    }
    let mut questions = nats.database_server_questions().await;
    let store = store.clone();
    tokio::spawn(async move {
        while let Some(question) = questions.next().await {
            if let Ok(server) = store.database_server().await {
                question.answer.send(server);
            }
        }
    });
    Ok(bus)
}

/// Gives the prefix to `store` under a new identity, which none of its copies can have.
pub async fn take_over(broker: &Broker, store: &Store) -> Result<()> {
    let former = store.identity().await?;
    let identity = Identity::fresh();
    let nats = Nats::visit(broker, claimant(store, &identity)).await?;
    if nats.database_server_of(&former.id).await == Some(store.database_server().await?) {
        // Processes are running under the prefix on this very store, so it is the owner already.
        return Ok(());
    }
    nats.take_over().await?;
    store.set_identity(&identity).await?;
    Ok(nats.wait_for_former_owner().await?)
}
