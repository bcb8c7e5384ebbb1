//! Keeps large numbers of waits whose keys are not there yet, at about 50 bytes each and the text of what they seek.
//!
//! Such a wait is *dormant*. It has no check of its own: it belongs to a family, whose rounds only list. So a round
//! costs what it lists, however many wait. Nothing ends a dormant wait. A match, a notification or its deadline
//! *wakes* it, and it is then checked and judged like any other.

mod chunks;
mod family;
mod sorted_ids;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub use chunks::{Chunks, DormantWait};
pub use family::Family;
use pitot_model::record::{Attempt, RunKey};
use sorted_ids::{Id, SortedIds};

use super::check::{Check, Micros};

/// It is never used twice.
pub type FamilyId = u64;

/// Stands for the key in the target that a family has in common.
const PLACEHOLDER: &str = "\0";

/// How to take apart the targets of a source whose waits can be dormant.
pub struct Keyed<T> {
    /// Returns `None` for a target that must always be checked on its own.
    pub key_of: fn(&T) -> Option<Key<'_>>,
    /// Returns a copy of a target with another key. That key is one that `key_of` has given, or a placeholder.
    pub with_key: fn(&T, &str) -> T,
}

/// A name or a pattern of names.
pub struct Key<'a> {
    pub text: &'a str,
    /// How many bytes of `text` every match starts with.
    pub start_bytes: u16,
    /// Whether only `text` itself matches.
    pub is_exact: bool,
}

/// What the targets of one family have in common.
#[derive(PartialEq, Eq, Hash)]
pub struct Kind<T> {
    model: Arc<T>,
    is_exact: bool,
}

impl<T> Keyed<T> {
    pub fn kind_of(&self, target: &T) -> Option<Kind<T>> {
        let is_exact = (self.key_of)(target)?.is_exact;
        Some(Kind { model: Arc::new((self.with_key)(target, PLACEHOLDER)), is_exact })
    }
}

pub struct Dormant<T> {
    families: BTreeMap<FamilyId, Family<T>>,
    /// The families by their model, whether they are exact, and their interval.
    by_kind: HashMap<(Arc<T>, bool, Micros), FamilyId>,
    last_family: FamilyId,
    chunks: Chunks,
    by_attempt: SortedIds,
    waits: usize,
    keys: usize,
}

impl<T: Hash + Eq + Display> Dormant<T> {
    pub fn new() -> Self {
        Self {
            families: BTreeMap::new(),
            by_kind: HashMap::new(),
            last_family: 0,
            chunks: Chunks::default(),
            by_attempt: SortedIds::default(),
            waits: 0,
            keys: 0,
        }
    }

    pub fn waits(&self) -> usize {
        self.waits
    }

    pub fn keys(&self) -> usize {
        self.keys
    }

    pub fn chunks(&self) -> &Chunks {
        &self.chunks
    }

    pub fn take_overdue(&mut self, now: Micros) -> Vec<Attempt> {
        self.chunks.take_overdue(now)
    }

    pub fn families(&self) -> &BTreeMap<FamilyId, Family<T>> {
        &self.families
    }

    pub fn check_mut(&mut self, id: FamilyId) -> Option<&mut Check<T>> {
        self.families.get_mut(&id).map(|family| &mut family.check)
    }

    pub fn family_of_kind(&self, kind: &Kind<T>, interval: Micros) -> Option<FamilyId> {
        self.by_kind.get(&(kind.model.clone(), kind.is_exact, interval)).copied()
    }

    /// Starts a family for the waits of `first`, which must be added next. Returns `None` if the text of what they
    /// seek does not hold their key as it is.
    pub fn found_family(&mut self, kind: &Kind<T>, first: &Check<T>, key: &str) -> Option<FamilyId> {
        let text = kind.model.to_string();
        let (before, after) = text.split_once(PLACEHOLDER)?;
        if first.target.to_string() != format!("{before}{key}{after}") {
            return None;
        }
        let mut check = Check::new(kind.model.clone(), first.endpoint.clone());
        check.interval = first.interval;
        check.copy_findings(first);
        self.last_family += 1;
        self.by_kind.insert((kind.model.clone(), kind.is_exact, first.interval), self.last_family);
        self.families.insert(self.last_family, Family::new(check, kind.is_exact, (before.len(), after.len())));
        Some(self.last_family)
    }

    pub fn add(&mut self, family_id: FamilyId, wait: DormantWait, seeks: &str) {
        let family = self.families.get_mut(&family_id).expect("the caller has found the family");
        let id = self.chunks.add(family_id, &mut family.open_chunk, wait, seeks);
        self.keys -= family.keys as usize;
        family.insert(&self.chunks, id);
        self.keys += family.keys as usize;
        self.by_attempt.insert(id, |other| self.chunks.wait(other).attempt < wait.attempt);
        self.waits += 1;
    }

    pub fn find(&self, attempt: Attempt) -> Option<(Id, &Family<T>)> {
        let next = self.by_attempt.starting_at(|id| self.chunks.wait(id).attempt < attempt).next();
        let id = next.filter(|&id| self.chunks.wait(id).attempt == attempt)?;
        Some((id, &self.families[&self.chunks.family(id)]))
    }

    pub fn attempts_of(&self, runs: RangeInclusive<RunKey>) -> impl Iterator<Item = Attempt> {
        let (first, last) = runs.into_inner();
        let ids = self.by_attempt.starting_at(move |id| self.chunks.wait(id).attempt.run < first);
        ids.map(|id| self.chunks.wait(id).attempt).take_while(move |attempt| attempt.run <= last)
    }

    /// Removes a wait, and its family if that was the last one.
    pub fn remove(&mut self, attempt: Attempt) {
        let Some((id, _)) = self.find(attempt) else { return };
        let family_id = self.chunks.family(id);
        for survivor in self.take_out(id) {
            let Some((id, _)) = self.find(survivor) else { continue };
            let wait = *self.chunks.wait(id);
            let seeks = self.chunks.seeks(id).to_owned();
            self.take_out(id);
            self.add(family_id, wait, &seeks);
        }
        if self.families[&family_id].check.live == 0 {
            self.families.remove(&family_id);
            self.by_kind.retain(|_, id| *id != family_id);
        }
    }

    /// Returns the waits that should move out of the wait's chunk.
    fn take_out(&mut self, id: Id) -> Vec<Attempt> {
        let attempt = self.chunks.wait(id).attempt;
        let family = self.families.get_mut(&self.chunks.family(id)).expect("a family lives as long as it has a wait");
        self.keys -= family.keys as usize;
        family.remove(&self.chunks, id);
        self.keys += family.keys as usize;
        self.by_attempt.remove(|other| self.chunks.wait(other).attempt < attempt);
        self.waits -= 1;
        self.chunks.remove(id, &mut family.open_chunk)
    }
}
