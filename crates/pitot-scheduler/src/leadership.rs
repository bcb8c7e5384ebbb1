//! One scheduler leads and the others stand by. Any failure ends the term, and the next starts afresh from the store,
//! so recovery takes the same path as an ordinary start.

use std::time::{Duration, Instant};

use pitot_bus::{Notice, Outage};
use pitot_store::{Error, Term};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::folder::FollowedFolder;
use crate::{Scheduler, SchedulerState, relay, retention};

const STANDBY_POLL: Duration = Duration::from_millis(500);
const STUCK: &str = "the scheduler is making no progress";
/// A leader whose loop takes longer than this for one turn lets its lease run out.
const LONGEST_TURN: Duration = Duration::from_secs(60);

pub async fn lead_when_possible(scheduler: &Scheduler, definitions: FollowedFolder, stop: CancellationToken) {
    let mut outage = Outage::of("schedule");
    // Only a first term in a process that holds every role has nobody who could have missed its predecessor's notices.
    let mut others_must_resync = scheduler.store.is_shared() || scheduler.bus.nats().is_some();
    let (latest_term, terms) = watch::channel(None);
    let mut sweeper = tokio::task::JoinSet::new();
    sweeper.spawn(retention::sweep_regularly(scheduler.store.clone(), scheduler.retention, terms));
    while !stop.is_cancelled() {
        let mut notices = scheduler.bus.notices();
        let won = bid(scheduler).await;
        if let Ok(term) = &won {
            latest_term.send_replace(*term);
        }
        let outcome = match won {
            Ok(Some(term)) => tokio::select! {
                outcome = lead(scheduler, term, definitions.clone(), others_must_resync, &stop) => outcome,
                never = announce_lead(scheduler, &mut outage) => never,
            },
            Ok(None) => Err(Error::Deposed),
            Err(error) => Err(error),
        };
        others_must_resync = true;
        let pause = match outcome {
            Ok(()) => return,
            Err(Error::Deposed) => {
                outage.end();
                if *scheduler.scheduler_state.borrow() != SchedulerState::StandingBy {
                    tracing::info!("another scheduler leads; standing by");
                }
                scheduler.set_state(SchedulerState::StandingBy);
                tokio::time::sleep(STANDBY_POLL)
            }
            Err(error) => {
                scheduler.set_state(SchedulerState::Failing(error.to_string()));
                outage.pause(error)
            }
        };
        tokio::select! {
            () = pause => {}
            () = async { while notices.next().await != Notice::LeadIsFree {} } => {}
            () = stop.cancelled() => {}
        }
    }
}

/// Waits for the term's first commit, so that terms that keep failing give no line each. Never returns.
async fn announce_lead<T>(scheduler: &Scheduler, outage: &mut Outage) -> T {
    _ = scheduler
        .scheduler_state
        .subscribe()
        .wait_for(|scheduler_state| *scheduler_state == SchedulerState::Leading)
        .await;
    outage.end();
    if scheduler.store.is_shared() {
        tracing::info!("this scheduler leads");
    }
    std::future::pending().await
}

/// One that is cut off from the broker leaves the lead to others.
async fn bid(scheduler: &Scheduler) -> Result<Option<Term>, Error> {
    match scheduler.bus.trouble().filter(|_| scheduler.store.is_shared()) {
        Some(trouble) => Err(Error::Refused(trouble.to_owned())),
        None => scheduler.store.lead(&scheduler.node, scheduler.lease_timing.lease).await,
    }
}

async fn lead(
    scheduler: &Scheduler,
    term: Term,
    definitions: FollowedFolder,
    others_must_resync: bool,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let Scheduler { store, bus, .. } = scheduler;
    // The lease and the relay have tasks of their own, so that a long batch delays neither.
    let mut duties = tokio::task::JoinSet::new();
    let (turns, last_turn) = watch::channel(Instant::now());
    if store.is_shared() {
        duties.spawn(keep_lease(scheduler.clone(), term, last_turn));
    }
    scheduler.metrics.terms.inc();
    let relay_stop = stop.child_token().drop_guard();
    let relaying = tokio::spawn(relay::run(store.clone(), bus.clone(), term, relay_stop.token().clone()));
    tokio::select! {
        outcome = crate::driver::drive(scheduler, term, definitions, others_must_resync, turns, stop) => outcome?,
        Some(Ok(error)) = duties.join_next() => return Err(error),
    }
    _ = tokio::time::timeout(relay::LAST_WORDS, relaying).await;
    store.resign(term).await?;
    bus.notify(Notice::LeadIsFree);
    Ok(())
}

/// Renews the lease for as long as this leader is of use. Returns only when it is lost.
async fn keep_lease(scheduler: Scheduler, term: Term, last_turn: watch::Receiver<Instant>) -> Error {
    loop {
        tokio::time::sleep(scheduler.lease_timing.heartbeat).await;
        let is_stuck = last_turn.borrow().elapsed() > LONGEST_TURN
            && *scheduler.scheduler_state.borrow() == SchedulerState::Leading;
        if is_stuck {
            scheduler.set_state(SchedulerState::Failing(STUCK.to_owned()));
        }
        let is_of_use = scheduler.bus.trouble().is_none()
            && *scheduler.scheduler_state.borrow() != SchedulerState::Failing(STUCK.into());
        if is_of_use && let Err(error) = scheduler.store.renew(term, scheduler.lease_timing.lease).await {
            return error;
        }
    }
}
