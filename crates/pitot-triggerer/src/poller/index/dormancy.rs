//! Moves waits between their own checks and the dormant families, and keeps the families' rounds on time.

use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use pitot_model::record::Attempt;
use pitot_model::time::Time;

use super::{CheckId, Index, NewWait, USUAL_LAST_CHECK};
use crate::poller::Observation;
use crate::poller::check::{Check, Micros, NEVER};
use crate::poller::dormant::{DormantWait, FamilyId, Kind};

/// A check that more waits share is cheap enough as it is.
const MOST_WAITS_PER_KEY: u32 = 16;
/// A wait this close to its deadline stays with its check.
const NEAR_DEADLINE: Micros = 1_000_000;

impl<T: Hash + Eq + Display> Index<T> {
    /// Takes in the answer to a check that found nothing, and lets its waits become dormant if their family exists.
    /// With `may_found`, that family is founded if need be.
    pub fn settle_absent(
        &mut self,
        (id, target): &(CheckId, Arc<T>),
        observation: Observation,
        kind: &Kind<T>,
        may_found: bool,
        now: Time,
    ) {
        // A notification or a new wait may have asked for another check while this one was running.
        let is_asked_again = self.current_check(*id, target).is_none_or(|check| check.due != NEVER);
        self.settle(*id, target, observation, now);
        if !is_asked_again {
            self.make_dormant(*id, target, kind, may_found, now.timestamp_micros());
        }
    }

    fn current_check(&self, id: CheckId, target: &Arc<T>) -> Option<&Check<T>> {
        self.checks.get(id as usize)?.as_ref().filter(|check| Arc::ptr_eq(&check.target, target))
    }

    fn make_dormant(
        &mut self,
        id: CheckId,
        target: &Arc<T>,
        kind: &Kind<T>,
        may_found: bool,
        now: Micros,
    ) -> Option<()> {
        let key = (self.pace.keyed.as_ref()?.key_of)(target)?;
        self.current_check(id, target).filter(|check| check.live <= MOST_WAITS_PER_KEY)?;
        let check = self.checks[id as usize].as_ref()?;
        let mut waits = Vec::new();
        for attempt in &check.waits {
            let Some(wait) = self.waits.get(attempt).filter(|wait| wait.check == id) else { continue };
            if wait.overdue || wait.expires <= now + NEAR_DEADLINE {
                return None;
            }
            waits.push(DormantWait {
                attempt: *attempt,
                deadline: wait.expires,
                last_check_seconds: wait.last_check_seconds,
                has_templated_outlets: wait.has_templated_outlets,
                start_bytes: key.start_bytes,
            });
        }
        let due = check.due;
        let family = match self.dormant.family_of_kind(kind, check.interval) {
            Some(family) => family,
            None if may_found => {
                let family = self.dormant.found_family(kind, check, key.text)?;
                self.schedule_family(family, due);
                family
            }
            None => return None,
        };
        let seeks = target.to_string();
        self.dormant.families()[&family].key_in(&seeks).filter(|in_text| *in_text == key.text)?;
        for wait in waits {
            // A check's list may name a wait twice.
            if self.waits.contains_key(&wait.attempt) {
                self.remove(wait.attempt);
                self.dormant.add(family, wait, &seeks);
            }
        }
        Some(())
    }

    /// Gives a dormant wait a check of its own again, which is due at once.
    pub fn wake(&mut self, attempt: Attempt, now: Time) {
        let Some((keyed, (id, family))) = self.pace.keyed.as_ref().zip(self.dormant.find(attempt)) else { return };
        let chunks = self.dormant.chunks();
        let wait = *chunks.wait(id);
        let target = (keyed.with_key)(&family.check.target, family.start_and_key(chunks, id).1);
        let mut findings = Check::new(family.check.target.clone(), family.check.endpoint.clone());
        findings.copy_findings(&family.check);
        let seconds = Some(wait.last_check_seconds).filter(|seconds| *seconds != USUAL_LAST_CHECK);
        let new = NewWait {
            attempt,
            deadline: Time::from_timestamp_micros(wait.deadline).unwrap_or(now),
            interval: Duration::from_micros(family.check.interval.unsigned_abs()),
            last_check: seconds.map(|seconds| Duration::from_secs(seconds.into())),
            has_templated_outlets: wait.has_templated_outlets,
        };
        self.dormant.remove(attempt);
        self.add(new, target, |_| findings.endpoint.clone(), now);
        // The wait is no new one: it has been checked before, and a timeout must say what was seen.
        let Some(added) = self.waits.get_mut(&attempt) else { return };
        added.since = 0;
        let check_id = added.check;
        let check = self.check(check_id);
        if check.answered == 0 {
            check.copy_findings(&findings);
        }
    }

    /// Wakes the waits of a family that an object with this name matches. `matches` has the last word on a target.
    pub fn wake_matches(&mut self, family: FamilyId, name: &str, matches: impl Fn(&T) -> bool, now: Time) {
        let Some((keyed, family)) = self.pace.keyed.as_ref().zip(self.dormant.families().get(&family)) else { return };
        let chunks = self.dormant.chunks();
        let target = |id| (keyed.with_key)(&family.check.target, family.start_and_key(chunks, id).1);
        let matching = family.candidates(chunks, name).filter(|&id| matches(&target(id)));
        for attempt in Vec::from_iter(matching.map(|id| chunks.wait(id).attempt)) {
            self.wake(attempt, now);
        }
    }

    /// Wakes up to `limit` waits of a family. Returns whether it had any.
    pub fn wake_some(&mut self, family: FamilyId, limit: usize, now: Time) -> bool {
        let Some(family) = self.dormant.families().get(&family) else { return false };
        for attempt in family.first_attempts(self.dormant.chunks(), limit) {
            self.wake(attempt, now);
        }
        true
    }

    fn schedule_family(&mut self, id: FamilyId, at: Micros) {
        let Some(check) = self.dormant.check_mut(id) else { return };
        check.due = at.max(check.endpoint.held_until().timestamp_micros());
        self.family_agenda.insert((check.due, id));
    }

    /// Starts the rounds of the families that are due.
    pub fn take_due_families(&mut self, started_at: Time) -> Vec<FamilyId> {
        let now = started_at.timestamp_micros();
        let mut due = Vec::new();
        while let Some(&(_, id)) = self.family_agenda.first().filter(|(at, _)| *at <= now) {
            self.family_agenda.pop_first();
            let Some(check) = self.dormant.check_mut(id) else { continue };
            if check.endpoint.held_until() > started_at {
                self.schedule_family(id, now);
                continue;
            }
            check.busy = true;
            check.started = now;
            due.push(id);
        }
        due
    }

    /// Ends a family's round. The observation must be one that ends no wait.
    pub fn settle_family(&mut self, id: FamilyId, observation: Observation, now: Time) {
        let Some(check) = self.dormant.check_mut(id) else { return };
        check.observe(observation, now.timestamp_micros());
        let next = check.next_round(self.pace.style, now.timestamp_micros());
        self.schedule_family(id, next);
    }
}
