//! One scheduler leads and the others stand by. Any failure ends the term, and the next starts afresh from the store,
//! so recovery takes the same path as an ordinary start.

use std::sync::Arc;
use std::time::Duration;

use pitot_bus::Outage;
use pitot_store::{Error, LEASE_LENGTH, Store, Term};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::driver::Driver;
use crate::folder::Loaded;
use crate::{Scheduler, Standing, relay, retention};

const STANDBY_POLL: Duration = Duration::from_millis(500);

pub async fn lead_when_possible(
    scheduler: &Scheduler,
    definitions: watch::Receiver<Arc<Loaded>>,
    stop: CancellationToken,
) {
    let mut outage = Outage::of("schedule");
    // Only a first term in a process that holds every role has nobody who could have missed its predecessor's notices.
    let mut others_must_resync = scheduler.store.is_shared() || scheduler.bus.nats().is_some();
    while !stop.is_cancelled() {
        let outcome = match scheduler.store.lead(&scheduler.node).await {
            Ok(Some(term)) => lead(scheduler, term, definitions.clone(), others_must_resync, &stop).await,
            Ok(None) => Err(Error::Deposed),
            Err(error) => Err(error),
        };
        others_must_resync = true;
        if *scheduler.standing.borrow() == Standing::Leading {
            outage.end();
        }
        let pause = match outcome {
            Ok(()) => return,
            Err(Error::Deposed) => {
                if *scheduler.standing.borrow() != Standing::StandingBy {
                    tracing::info!("another scheduler leads; standing by");
                }
                scheduler.set_standing(Standing::StandingBy);
                tokio::time::sleep(STANDBY_POLL)
            }
            Err(error) => {
                scheduler.set_standing(Standing::Failing(error.to_string()));
                outage.pause(error)
            }
        };
        stop.run_until_cancelled(pause).await;
    }
}

async fn lead(
    scheduler: &Scheduler,
    term: Term,
    definitions: watch::Receiver<Arc<Loaded>>,
    others_must_resync: bool,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let Scheduler { store, bus, .. } = scheduler;
    // Tasks of their own, so that a long batch delays none of them.
    let mut duties = tokio::task::JoinSet::new();
    duties.spawn(keep_lease(store.clone(), term));
    duties.spawn(retention::sweep_regularly(store.clone(), term, scheduler.retention));
    let relay_stop = stop.child_token().drop_guard();
    let relaying = tokio::spawn(relay::run(store.clone(), bus.clone(), relay_stop.token().clone()));
    tokio::select! {
        outcome = Driver::drive(scheduler, term, definitions, others_must_resync, stop) => outcome?,
        Some(Ok(error)) = duties.join_next() => return Err(error),
    }
    _ = tokio::time::timeout(relay::LAST_WORDS, relaying).await;
    store.resign(term).await
}

/// Returns only when the lease is lost.
async fn keep_lease(store: Store, term: Term) -> Error {
    while store.is_shared() {
        tokio::time::sleep(LEASE_LENGTH / 4).await;
        if let Err(error) = store.renew(term).await {
            return error;
        }
    }
    std::future::pending().await
}
