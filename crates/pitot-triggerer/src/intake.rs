//! Keeps the pollers' waits in step with this triggerer's share of the store's deferred tasks.

use std::collections::HashSet;
use std::sync::Arc;

use pitot_bus::{Notice, Outage};
use pitot_model::cluster::Membership;
use pitot_model::record::{Attempt, Outcome, TaskContext};
use pitot_store::Waits;

use crate::resolver::{Resolution, Resolver};
use crate::sensors::Sensors;
use crate::{Services, share};

const RUNS_PER_READ: usize = 128;
const WAITS_PER_READ: usize = 512;
const READING: &str = "read waits from the store";

pub struct Intake {
    pub services: Arc<Services>,
    pub sensors: Arc<Sensors>,
    pub resolver: Resolver,
}

impl Intake {
    pub async fn follow(self) {
        let Services { bus, membership, .. } = &*self.services;
        let mut notices = bus.notices();
        let mut memberships = membership.clone();
        let mut notice = Notice::Resync;
        let mut membership = Membership::default();
        loop {
            match notice {
                Notice::Resync => {
                    notices.skip_arrived();
                    membership = memberships.borrow_and_update().clone();
                    self.resync(&membership).await;
                }
                Notice::WaitsBegun(attempts) => {
                    for attempts in attempts.chunks(WAITS_PER_READ) {
                        self.begin(&membership, attempts.to_vec()).await;
                    }
                }
                Notice::WaitsEnded(attempts) => self.sensors.remove(&attempts),
                _ => {}
            }
            notice = tokio::select! {
                notice = notices.next() => notice,
                Ok(()) = memberships.changed() => Notice::Resync,
            };
        }
    }

    async fn begin(&self, membership: &Membership, mut attempts: Vec<Attempt>) {
        while !attempts.is_empty() {
            let mut waits = self.read(|| self.services.store.waits(&attempts)).await;
            attempts = std::mem::take(&mut waits.unread);
            let mut contexts = self.fail_unreadable(waits);
            self.keep_own(membership, &mut contexts);
            self.add(contexts);
        }
    }

    /// Reads all waits again: at a start, after lost notices and when the share changes. Waits that stay keep their
    /// state.
    async fn resync(&self, membership: &Membership) {
        let mut unconfirmed: HashSet<Attempt> = self.sensors.all().iter().flat_map(|waits| waits.attempts()).collect();
        let mut after = Some(0);
        while let Some(run) = after {
            let (waits, last) = self.read(|| self.services.store.waits_after(run, RUNS_PER_READ)).await;
            let mut contexts = self.fail_unreadable(waits);
            self.keep_own(membership, &mut contexts);
            contexts.retain(|(attempt, _)| !unconfirmed.remove(attempt));
            self.add(contexts);
            after = last;
        }
        let gone = Vec::from_iter(unconfirmed);
        self.sensors.remove(&gone);
    }

    async fn read<T, F: Future<Output = pitot_store::Result<T>>>(&self, attempt: impl Fn() -> F) -> T {
        self.services.intake.expect();
        Outage::retry_forever(READING, || self.services.projects.follow_scheduler()).await;
        let found = Outage::retry_forever(READING, attempt).await;
        self.services.intake.made();
        found
    }

    /// Fails the waits whose stored context cannot be read, and returns the contexts of the others.
    fn fail_unreadable(&self, waits: Waits) -> Vec<(Attempt, TaskContext)> {
        for (attempt, error) in waits.unreadable {
            let outcome = Outcome::failed(error);
            self.resolver.resolve([Resolution { attempt, outcome, has_templated_outlets: false }]);
        }
        waits.contexts
    }

    fn keep_own(&self, membership: &Membership, contexts: &mut Vec<(Attempt, TaskContext)>) {
        contexts.retain(|(attempt, context)| {
            membership.owner(|| share::of_wait(*attempt, context)) == self.services.member_id
        });
    }

    fn add(&self, contexts: Vec<(Attempt, TaskContext)>) {
        for (attempt, context) in self.services.vault.open_contexts(contexts) {
            if let Err(fault) = context.and_then(|context| self.sensors.add(attempt, &context)) {
                let outcome = Outcome::failed(fault);
                self.resolver.resolve([Resolution { attempt, outcome, has_templated_outlets: false }]);
            }
        }
    }
}
