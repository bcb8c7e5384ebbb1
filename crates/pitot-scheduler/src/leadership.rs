//! Elects the leader: one scheduler leads and the others stand by. A term is one scheduler's unbroken time as leader.
//! Any failure ends the term, and the next starts afresh from the store, so recovery takes the same path as an ordinary
//! start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pitot_bus::{Bus, Notice, Outage};
use pitot_store::{Error, Term};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::projects::Board;
use crate::{Scheduler, SchedulerState, link, relay, retention};

const STANDBY_POLL: Duration = Duration::from_millis(500);
/// A leader whose loop takes longer than this for one turn lets its lease run out.
const LONGEST_TURN: Duration = Duration::from_secs(60);

/// Leads whenever this scheduler can take the lease, and stands by otherwise, until `stop`.
pub async fn lead_when_possible(scheduler: &Scheduler, definitions: Arc<Board>, stop: CancellationToken) {
    let mut outage = Outage::of("schedule");
    // The other roles may have missed the previous leader's last notices, so a new leader tells them to resync. The one
    // exception is the first term of a process that holds every role.
    let mut others_must_resync = scheduler.store.is_shared() || scheduler.bus.nats().is_some();
    let (latest_term, terms) = watch::channel(None);
    let mut sweeper = tokio::task::JoinSet::new();
    sweeper.spawn(retention::sweep_regularly(scheduler.store.clone(), scheduler.retention, terms));
    while !stop.is_cancelled() {
        let mut notices = scheduler.bus.notices();
        let won = try_take_lease(scheduler).await;
        if let Ok(term) = &won {
            latest_term.send_replace(*term);
        }
        let outcome = match won {
            Ok(Some(term)) => tokio::select! {
                outcome = lead(scheduler, term, &definitions, others_must_resync, &stop) => outcome,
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

/// Logs that this scheduler leads, but only after the term's first commit, so that terms that keep failing do not log a
/// line each. Never returns.
async fn announce_lead<T>(scheduler: &Scheduler, outage: &mut Outage) -> T {
    let mut states = scheduler.scheduler_state.subscribe();
    _ = states.wait_for(|state| *state == SchedulerState::Leading).await;
    outage.end();
    if scheduler.store.is_shared() {
        tracing::info!("this scheduler leads");
    }
    std::future::pending().await
}

/// Tries to take the leader's lease, and returns `None` if another scheduler holds it. A scheduler that is cut off from
/// the broker does not try, so that another can lead.
async fn try_take_lease(scheduler: &Scheduler) -> Result<Option<Term>, Error> {
    match scheduler.bus.trouble().filter(|_| scheduler.store.is_shared()) {
        Some(trouble) => Err(Error::Refused(trouble.to_owned())),
        None => scheduler.store.lead(&scheduler.node, scheduler.lease_timing.lease).await,
    }
}

/// Runs one term. After `stop`, it gives up the lease, so that a standby can take over at once.
async fn lead(
    scheduler: &Scheduler,
    term: Term,
    definitions: &Board,
    others_must_resync: bool,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let Scheduler { store, bus, .. } = scheduler;
    // The lease and the relay have tasks of their own, so that a long batch delays neither.
    let mut lease_keeper = tokio::task::JoinSet::new();
    let (turns, last_turn) = watch::channel(Instant::now());
    if store.is_shared() {
        lease_keeper.spawn(keep_lease(scheduler.clone(), term, last_turn));
    }
    scheduler.metrics.terms.inc();
    let mut linking = tokio::task::JoinSet::new();
    let from_link = Bus::local();
    linking.spawn(link::run(scheduler.clone(), term, from_link.clone()));
    let mut reporting = tokio::task::JoinSet::new();
    if let Some(reporter) = &scheduler.openlineage {
        // The outbox opens before the term's first commit, so that a new one misses nothing.
        let outbox = pitot_openlineage::Outbox::open(reporter.clone(), term).await?;
        reporting.spawn(outbox.run(stop.clone()));
    } else {
        // A failure here only leaves an old sentence in the status, which is no reason not to lead.
        _ = store.forget_lineage_troubles(term).await;
    }
    let relay_stop = stop.child_token().drop_guard();
    let relaying = tokio::spawn(relay::run(store.clone(), bus.clone(), term, relay_stop.token().clone()));
    tokio::select! {
        outcome = crate::driver::drive(scheduler, term, definitions, &from_link, others_must_resync, turns, stop) => outcome?,
        Some(Ok(error)) = lease_keeper.join_next() => return Err(error),
    }
    _ = tokio::time::timeout(relay::SHUTDOWN_GRACE, futures::future::join(relaying, reporting.join_next())).await;
    if !scheduler.keep_lease.is_cancelled() {
        store.resign(term).await?;
        bus.notify(Notice::LeadIsFree);
    }
    Ok(())
}

/// Renews the lease while this leader reaches the broker and its loop makes progress. Returns only when a renewal
/// fails.
async fn keep_lease(scheduler: Scheduler, term: Term, last_turn: watch::Receiver<Instant>) -> Error {
    let mut is_stuck = false;
    loop {
        tokio::time::sleep(scheduler.lease_timing.heartbeat).await;
        // A stuck loop counts as stuck until it finishes a turn, which sets the state to `Leading` again.
        let is_leading = *scheduler.scheduler_state.borrow() == SchedulerState::Leading;
        if is_leading {
            is_stuck = last_turn.borrow().elapsed() > LONGEST_TURN;
            if is_stuck {
                scheduler.set_state(SchedulerState::Failing("the scheduler is making no progress".to_owned()));
            }
        }
        let should_renew = scheduler.bus.trouble().is_none() && !is_stuck;
        if should_renew && let Err(error) = scheduler.store.renew(term, scheduler.lease_timing.lease).await {
            return error;
        }
    }
}
