//! What a source needs in order to check one family of dormant waits.

use std::sync::Arc;

use pitot_model::time::Time;

use super::dormant::FamilyId;
use super::index::Index;
use super::{Observation, Poller, Source};
use crate::lock;

/// How many waits are woken under one hold of the lock.
const WOKEN_AT_ONCE: usize = 1_024;

/// One check of all dormant waits that differ only in their keys. The family may gain and lose waits meanwhile.
pub struct FamilyRound<S: Source> {
    pub(super) poller: Arc<Poller<S>>,
    pub(super) family: FamilyId,
}

/// The waits that a listing has not got past yet.
pub struct Unlisted {
    /// What the matches of the first start with.
    pub first_start: String,
    /// The same for the last.
    pub last_start: String,
    /// How many different keys the whole family has.
    pub keys: usize,
}

impl<S: Source> FamilyRound<S> {
    /// Returns the target that the waits have in common, with a placeholder for its key.
    pub fn model(&self) -> Option<Arc<S::Target>> {
        Some(lock(&self.poller.index).dormant().families().get(&self.family)?.check.target.clone())
    }

    /// Describes the waits that an object after the name `listed` may match, if there are any.
    pub fn beyond(&self, listed: Option<&str>) -> Option<Unlisted> {
        let index = lock(&self.poller.index);
        let family = index.dormant().families().get(&self.family)?;
        let (first, last) = family.starts_beyond(index.dormant().chunks(), listed)?;
        Some(Unlisted { first_start: first.to_owned(), last_start: last.to_owned(), keys: family.keys as usize })
    }

    /// Wakes the waits that any of these names matches.
    pub fn found<'a>(&self, names: impl Iterator<Item = &'a str>, matches: impl Fn(&S::Target, &str) -> bool) {
        self.poller.change(|index, now| {
            for name in names {
                index.wake_matches(self.family, name, |target| matches(target, name), now);
            }
        });
    }

    /// Ends the round. The observation holds for the waits that are still dormant, and must not be one that ends them.
    pub fn finish(&self, observation: Observation) {
        self.poller.change(|index, now| index.settle_family(self.family, observation, now));
    }

    /// Ends the round and the family, since listings cannot answer for its waits. Each gets its own check again.
    pub async fn wake_all(&self) {
        let wake_some = |index: &mut Index<S::Target>, now: Time| index.wake_some(self.family, WOKEN_AT_ONCE, now);
        while self.poller.change(wake_some) {
            tokio::task::yield_now().await;
        }
    }
}
