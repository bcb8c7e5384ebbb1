//! A triggerer's lease. It is renewed only while the triggerer is of use, so that peers take over otherwise.

use std::time::Instant;

use pitot_bus::{Notice, Outage};
use pitot_core::cluster::{ALONE, Roster, Seat};
use tokio::sync::watch;

use crate::Triggerer;

const KEEPING: &str = "do a triggerer's share";

pub struct Tenure<'a> {
    triggerer: &'a Triggerer,
    pub seat: Seat,
    pub roster: watch::Sender<Roster>,
    /// Since when every heartbeat has worked.
    steady_since: Option<Instant>,
}

impl<'a> Tenure<'a> {
    pub async fn begin(triggerer: &'a Triggerer) -> Self {
        let Triggerer { store, bus, node, pulse, health, .. } = triggerer;
        // Without both, no other triggerer's results could reach this one's scheduler.
        let (seat, roster) = if store.is_shared() && bus.nats().is_some() {
            let join = || async {
                bus.trouble().map_or(Ok(()), Err)?;
                let seat = store.join(node, pulse.lease).await?;
                Ok::<_, Box<dyn std::error::Error + Send + Sync>>((seat, store.roster().await?))
            };
            let joined =
                Outage::outlast(KEEPING, || async { join().await.inspect_err(|error| health.bad(error)) }).await;
            bus.notify(Notice::RosterChanged);
            joined
        } else {
            (ALONE, Roster::default())
        };
        triggerer.metrics.set_triggerers(roster.seats().len().max(1));
        Self { triggerer, seat, roster: watch::Sender::new(roster), steady_since: None }
    }

    /// Returns once the lease is lost, and the triggerer is fit to take another. `stuck_loop` names any that is stuck.
    pub async fn keep(&mut self, stuck_loop: impl Fn() -> Option<String>) {
        let Triggerer { bus, pulse, health, .. } = self.triggerer;
        let (mut outage, mut notices) = (Outage::of(KEEPING), bus.notices());
        loop {
            let beat = match stuck_loop() {
                Some(trouble) => Err(trouble),
                None => self.beat().await.map_err(|error| error.to_string()),
            };
            if self.roster.borrow().has_expelled(self.seat) {
                return health.bad("the triggerer has lost its lease, and is joining again");
            }
            match beat {
                Ok(()) => {
                    outage.end();
                    health.good_for(2 * pulse.lease);
                    let changed = notices.until(|notice| *notice == Notice::RosterChanged);
                    _ = tokio::time::timeout(pulse.heartbeat, changed).await;
                }
                Err(trouble) => {
                    self.steady_since = None;
                    health.bad(&trouble);
                    outage.pause(trouble).await;
                }
            }
        }
    }

    async fn beat(&mut self) -> pitot_store::Result<()> {
        let Triggerer { store, bus, pulse, metrics, .. } = self.triggerer;
        if self.seat == ALONE {
            return Ok(());
        }
        let (began, trouble) = (Instant::now(), bus.trouble());
        if trouble.is_none() {
            store.keep_seat(self.seat, pulse.lease).await?;
            // After an outage that hit them all, the others get time in which to come back.
            self.steady_since.take_if(|_| began.elapsed() > pulse.heartbeat);
            let is_steady = self.steady_since.get_or_insert_with(Instant::now).elapsed() >= pulse.lease / 2;
            if is_steady && store.expel_silent().await? {
                bus.notify(Notice::RosterChanged);
            }
        }
        let roster = store.roster().await?;
        if roster != *self.roster.borrow() {
            tracing::info!("triggerers that share the work: {}", roster.seats().len());
            metrics.set_triggerers(roster.seats().len());
            self.roster.send_replace(roster);
        }
        trouble.map_or(Ok(()), |trouble| Err(pitot_store::Error::Refused(trouble.to_owned())))
    }

    /// Hands the share over at once. If this fails, the lease runs out instead.
    pub async fn end(self) {
        if self.seat != ALONE && self.triggerer.store.leave(self.seat).await.is_ok() {
            self.triggerer.bus.notify(Notice::RosterChanged);
        }
    }
}
