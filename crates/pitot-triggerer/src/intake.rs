//! Keeps the pollers' waits in step with this triggerer's share of the store's deferred tasks and standalone waits.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pitot_bus::{Notice, Outage};
use pitot_model::cluster::Membership;
use pitot_model::record::{Attempt, Outcome, RunKey, TaskContext, WaitKey};
use pitot_store::{OpenWait, Waits};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::MissedTickBehavior;

use crate::resolver::{Resolution, Resolver};
use crate::rotation::RenderedSecrets;
use crate::scan::Scan;
use crate::sensors::Sensors;
use crate::{Services, lock, share, standalone};

const WAITS_PER_READ: usize = 512;
/// A scan of the store reads its next page after this long, however many notices are waiting.
const LONGEST_PAUSE_OF_SCAN: Duration = Duration::from_millis(20);
const READING: &str = "read waits from the store";
/// How often the cache of secrets is searched for rotated ones. The source is asked only for what has expired there.
const ROTATION_CHECK: Duration = Duration::from_millis(500);
/// How often the store is searched for new standalone waits. A server may have died between storing one and telling of
/// it.
const STANDALONE_CHECK: Duration = Duration::from_secs(5);

pub struct Intake {
    pub services: Arc<Services>,
    pub sensors: Arc<Sensors>,
    pub resolver: Resolver,
    pub rendered: Mutex<RenderedSecrets>,
}

impl Intake {
    /// `secret_waits` yields the waits that have stopped waiting for a secret.
    pub async fn follow(self, mut secret_waits: UnboundedReceiver<Resolution>) {
        let mut rotation_checks = tokio::time::interval(ROTATION_CHECK);
        rotation_checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut standalone_checks = tokio::time::interval(STANDALONE_CHECK);
        standalone_checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_standalone = 0;
        let mut ended = Vec::new();
        let Services { bus, membership, .. } = &*self.services;
        let mut notices = bus.notices();
        let mut memberships = membership.clone();
        let mut membership = Membership::default();
        let mut scan = Scan::default();
        let mut last_page = Instant::now();
        let mut next = Some(Notice::Resync);
        loop {
            match &next {
                Some(Notice::Resync) => {
                    let earlier = std::mem::replace(&mut membership, memberships.borrow_and_update().clone());
                    if earlier != membership {
                        self.services.has_read_waits.send_replace(false);
                    }
                    scan.request();
                }
                Some(Notice::WaitsBegun(attempts)) => {
                    for attempts in attempts.chunks(WAITS_PER_READ) {
                        self.begin(&membership, attempts.to_vec()).await;
                        tokio::task::yield_now().await;
                    }
                }
                Some(Notice::WaitsEnded(attempts)) => {
                    self.sensors.remove(attempts);
                    lock(&self.rendered).forget(attempts);
                }
                Some(_) | None => {}
            }
            let is_scans_turn = next.is_none() || last_page.elapsed() >= LONGEST_PAUSE_OF_SCAN;
            if let Some((after, runs)) = scan.next_page().filter(|_| is_scans_turn) {
                let (waits, last) = self.compare_page(&membership, after, runs).await;
                scan.advance(waits, last);
                last_page = Instant::now();
                if scan.next_page().is_none() {
                    self.services.has_read_waits.send_replace(true);
                }
            }
            let may_rotate = !lock(&self.rendered).is_empty();
            next = tokio::select! {
                notice = notices.next() => Some(notice),
                Ok(()) = memberships.changed() => Some(Notice::Resync),
                _ = secret_waits.recv_many(&mut ended, WAITS_PER_READ) => {
                    Some(Notice::WaitsBegun(self.ready_to_render(std::mem::take(&mut ended))))
                }
                _ = rotation_checks.tick(), if may_rotate => Some(Notice::WaitsBegun(self.remove_outdated())),
                _ = standalone_checks.tick() => Some(Notice::WaitsBegun(self.standalone_after(&mut last_standalone).await)),
                // Anything else that is ready goes first, so a new wait does not stand behind the old ones.
                () = tokio::task::yield_now(), if scan.next_page().is_some() => None,
            };
        }
    }

    /// Returns the waits whose secret has arrived, and reports the end of those that have timed out without it.
    fn ready_to_render(&self, ended: Vec<Resolution>) -> Arc<[Attempt]> {
        let (ready, timed_out): (Vec<_>, Vec<_>) =
            ended.into_iter().partition(|end| matches!(end.outcome, Outcome::Success(_)));
        self.resolver.resolve(timed_out);
        ready.into_iter().map(|end| end.attempt).collect()
    }

    /// Stops the waits that were rendered from a secret that has changed since, and returns them.
    fn remove_outdated(&self) -> Arc<[Attempt]> {
        let attempts = lock(&self.rendered).take_outdated(&self.services.vault);
        self.sensors.remove(&attempts);
        attempts.into()
    }

    /// Returns the open standalone waits after the key `last` that no sensor has, and moves `last` past them.
    async fn standalone_after(&self, last: &mut WaitKey) -> Arc<[Attempt]> {
        let mut attempts = Vec::new();
        loop {
            // After a failure, the next check goes on from the same key.
            let waits = self.services.store.open_waits_after(*last, WAITS_PER_READ).await.unwrap_or_default();
            let Some(newest) = waits.last() else { break };
            *last = newest.key;
            attempts.extend(waits.iter().map(|wait| Attempt::of_standalone_wait(wait.key)));
        }
        attempts.retain(|attempt| self.sensors.all().iter().all(|waits| waits.status(*attempt).is_none()));
        attempts.into()
    }

    async fn begin(&self, membership: &Membership, mut attempts: Vec<Attempt>) {
        let keys = Vec::from_iter(attempts.iter().filter_map(Attempt::standalone_wait));
        if !keys.is_empty() {
            attempts.retain(|attempt| attempt.standalone_wait().is_none());
            let waits = self.read(|| self.services.store.open_waits(&keys)).await;
            let mut contexts = self.standalone_contexts(&waits);
            self.keep_own(membership, &mut contexts);
            self.add(contexts);
        }
        while !attempts.is_empty() {
            let mut waits = self.read(|| self.services.store.waits(&attempts)).await;
            attempts = std::mem::take(&mut waits.unread);
            let mut contexts = self.fail_unreadable(waits);
            self.keep_own(membership, &mut contexts);
            self.add(contexts);
        }
    }

    /// Compares the next few waits in the store with those that the sensors have. Waits that stay keep their state.
    /// Returns how many it has read, and the last run that it has covered.
    async fn compare_page(&self, membership: &Membership, after: RunKey, runs: usize) -> (usize, RunKey) {
        let last_of_tasks = Attempt::of_standalone_wait(0).run;
        let (mut contexts, last) = if after < last_of_tasks {
            let (waits, last) = self.read(|| self.services.store.waits_after(after, runs)).await;
            (self.fail_unreadable(waits), last.unwrap_or(last_of_tasks))
        } else {
            let waits = self.read(|| self.services.store.open_waits_after(after - last_of_tasks, WAITS_PER_READ)).await;
            let last = waits.last().map_or(RunKey::MAX, |wait| Attempt::of_standalone_wait(wait.key).run);
            (self.standalone_contexts(&waits), last)
        };
        let read = contexts.len();
        self.keep_own(membership, &mut contexts);
        let held = self.sensors.all().iter().flat_map(|waits| waits.attempts_of(after + 1..=last));
        let mut unconfirmed = HashSet::<Attempt>::from_iter(held);
        lock(&self.rendered).keep_only(after + 1..=last, &unconfirmed);
        contexts.retain(|(attempt, _)| !unconfirmed.remove(attempt));
        self.add(contexts);
        let gone = Vec::from_iter(unconfirmed);
        self.sensors.remove(&gone);
        lock(&self.rendered).forget(&gone);
        (read, last)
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

    /// Fails the standalone waits whose definition cannot be read, and returns the contexts of the others.
    fn standalone_contexts(&self, waits: &[OpenWait]) -> Vec<(Attempt, TaskContext)> {
        let mut contexts = Vec::new();
        for wait in waits {
            let attempt = Attempt::of_standalone_wait(wait.key);
            match standalone::context_of(wait, &self.services.vault) {
                Ok(context) => contexts.push((attempt, context)),
                Err(fault) => {
                    let outcome = Outcome::failed(fault);
                    self.resolver.resolve([Resolution { attempt, outcome, has_templated_outlets: false }]);
                }
            }
        }
        contexts
    }

    fn keep_own(&self, membership: &Membership, contexts: &mut Vec<(Attempt, TaskContext)>) {
        contexts.retain(|(attempt, context)| {
            membership.owner(|| share::of_wait(*attempt, context)) == self.services.member_id
        });
    }

    fn add(&self, contexts: Vec<(Attempt, TaskContext)>) {
        for (attempt, context) in self.services.vault.open_contexts(contexts) {
            match context.and_then(|context| self.sensors.add(attempt, &context)) {
                Ok(versions) => lock(&self.rendered).note(attempt, versions),
                Err(fault) => {
                    let outcome = Outcome::failed(fault);
                    self.resolver.resolve([Resolution { attempt, outcome, has_templated_outlets: false }]);
                }
            }
        }
    }
}
