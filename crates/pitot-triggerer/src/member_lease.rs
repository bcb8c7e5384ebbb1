//! A triggerer's lease. It is renewed only while the triggerer is of use, so that peers take over otherwise.

use std::time::Instant;

use pitot_bus::{Notice, Outage};
use pitot_model::cluster::{ALONE, MemberId, Membership};
use tokio::sync::watch;

use crate::Triggerer;

const KEEPING: &str = "do a triggerer's share";

pub struct MemberLease<'a> {
    triggerer: &'a Triggerer,
    pub member_id: MemberId,
    pub membership: watch::Sender<Membership>,
    /// The time since which every heartbeat has worked.
    steady_since: Option<Instant>,
}

impl<'a> MemberLease<'a> {
    pub async fn begin(triggerer: &'a Triggerer) -> Self {
        let Triggerer { store, bus, node, lease_timing, health, .. } = triggerer;
        // Triggerers share the work only with a shared store and NATS, since otherwise their results cannot reach one
        // scheduler.
        let (member_id, membership) = if store.is_shared() && bus.nats().is_some() {
            let join = || async {
                bus.trouble().map_or(Ok(()), Err)?;
                let member_id = store.join(node, lease_timing.lease).await?;
                Ok::<_, Box<dyn std::error::Error + Send + Sync>>((member_id, store.membership().await?))
            };
            let joined =
                Outage::retry_forever(KEEPING, || async { join().await.inspect_err(|error| health.bad(error)) }).await;
            bus.notify(Notice::MembershipChanged);
            joined
        } else {
            (ALONE, Membership::default())
        };
        triggerer.metrics.set_triggerers(membership.member_ids().len().max(1));
        Self { triggerer, member_id, membership: watch::Sender::new(membership), steady_since: None }
    }

    /// Renews the lease, and returns once it is lost and the triggerer is fit to take another. `stuck_loop` names a
    /// loop that is stuck, if any.
    pub async fn keep(&mut self, stuck_loop: impl Fn() -> Option<String>) {
        let Triggerer { bus, lease_timing, health, .. } = self.triggerer;
        let mut outage = Outage::of(KEEPING);
        let mut notices = bus.notices();
        loop {
            let beat = match stuck_loop() {
                Some(trouble) => Err(trouble),
                None => self.beat().await.map_err(|error| error.to_string()),
            };
            if self.membership.borrow().has_expelled(self.member_id) {
                return health.bad("the triggerer has lost its lease, and is joining again");
            }
            match beat {
                Ok(()) => {
                    outage.end();
                    health.good_for(2 * lease_timing.lease);
                    let changed = notices.until(|notice| *notice == Notice::MembershipChanged);
                    _ = tokio::time::timeout(lease_timing.heartbeat, changed).await;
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
        let Triggerer { store, bus, lease_timing, metrics, .. } = self.triggerer;
        if self.member_id == ALONE {
            return Ok(());
        }
        let began = Instant::now();
        let trouble = bus.trouble();
        if trouble.is_none() {
            store.keep_member_lease(self.member_id, lease_timing.lease).await?;
            // After an outage that hit every triggerer, the others get time to come back before they are expelled.
            self.steady_since.take_if(|_| began.elapsed() > lease_timing.heartbeat);
            let is_steady = self.steady_since.get_or_insert_with(Instant::now).elapsed() >= lease_timing.lease / 2;
            if is_steady && store.expel_silent().await? {
                bus.notify(Notice::MembershipChanged);
            }
        }
        let membership = store.membership().await?;
        if membership != *self.membership.borrow() {
            tracing::info!("triggerers that share the work: {}", membership.member_ids().len());
            metrics.set_triggerers(membership.member_ids().len());
            self.membership.send_replace(membership);
        }
        trouble.map_or(Ok(()), |trouble| Err(pitot_store::Error::Refused(trouble.to_owned())))
    }

    /// Hands the share over at once. If this fails, the lease runs out instead.
    pub async fn end(self) {
        if self.member_id != ALONE && self.triggerer.store.leave(self.member_id).await.is_ok() {
            self.triggerer.bus.notify(Notice::MembershipChanged);
        }
    }
}
