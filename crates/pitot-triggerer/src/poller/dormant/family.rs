//! The dormant waits that differ only in their keys, in the order of those keys. One listing checks them all.

use std::collections::BTreeMap;

use pitot_model::record::Attempt;

use super::chunks::{ChunkId, Chunks};
use super::sorted_ids::{Id, SortedIds};
use crate::poller::check::Check;

pub struct Family<T> {
    /// The check of them all. Its target is theirs, with a placeholder for the key. `live` counts the waits.
    pub check: Check<T>,
    /// Whether each key names one object. Otherwise each is a pattern.
    pub is_exact: bool,
    /// How many different keys the waits have.
    pub keys: u32,
    pub(super) open_chunk: Option<ChunkId>,
    /// The bytes before and after the key in the text of what a wait seeks.
    margins: (usize, usize),
    by_key: SortedIds,
    /// How many waits have a start of each length.
    start_lengths: BTreeMap<u16, u32>,
}

impl<T> Family<T> {
    pub fn new(check: Check<T>, is_exact: bool, margins: (usize, usize)) -> Self {
        let by_key = SortedIds::default();
        Self { check, is_exact, keys: 0, open_chunk: None, margins, by_key, start_lengths: BTreeMap::new() }
    }

    pub fn key_in<'a>(&self, seeks: &'a str) -> Option<&'a str> {
        seeks.get(self.margins.0..seeks.len().checked_sub(self.margins.1)?)
    }

    /// Returns what every match of a wait starts with, and its whole key. Waits are sorted by these.
    pub fn start_and_key<'a>(&self, chunks: &'a Chunks, id: Id) -> (&'a str, &'a str) {
        let key = self.key_in(chunks.seeks(id)).expect("a wait joins only if its key is in its text");
        (&key[..chunks.wait(id).start_bytes.into()], key)
    }

    /// Returns the waits that have the same key as the wait `id`.
    pub fn with_key_of<'a>(&'a self, chunks: &'a Chunks, id: Id) -> impl Iterator<Item = Id> {
        let own = self.start_and_key(chunks, id);
        let from = self.by_key.starting_at(move |other| self.start_and_key(chunks, other) < own);
        from.take_while(move |&other| self.start_and_key(chunks, other) == own)
    }

    pub(super) fn insert(&mut self, chunks: &Chunks, id: Id) {
        let is_new_key = self.with_key_of(chunks, id).next().is_none();
        self.keys += u32::from(is_new_key);
        let own = (self.start_and_key(chunks, id), id);
        let mut by_key = std::mem::take(&mut self.by_key);
        by_key.insert(id, |other| (self.start_and_key(chunks, other), other) < own);
        self.by_key = by_key;
        self.check.live += 1;
        *self.start_lengths.entry(chunks.wait(id).start_bytes).or_default() += 1;
    }

    pub(super) fn remove(&mut self, chunks: &Chunks, id: Id) {
        let own = (self.start_and_key(chunks, id), id);
        let mut by_key = std::mem::take(&mut self.by_key);
        by_key.remove(|other| (self.start_and_key(chunks, other), other) < own);
        self.by_key = by_key;
        let is_key_gone = self.with_key_of(chunks, id).next().is_none();
        self.keys -= u32::from(is_key_gone);
        self.check.live -= 1;
        let length = chunks.wait(id).start_bytes;
        if let Some(count @ 2..) = self.start_lengths.remove(&length) {
            self.start_lengths.insert(length, count - 1);
        }
    }

    /// Returns the waits that an object with this name may match, as far as their starts tell.
    pub fn candidates<'a>(&'a self, chunks: &'a Chunks, name: &'a str) -> impl Iterator<Item = Id> {
        let lengths = self.start_lengths.keys().map(|&length| usize::from(length));
        let starts = lengths.filter(move |&length| !self.is_exact || length == name.len());
        starts.filter_map(move |length| name.get(..length)).flat_map(move |start| {
            let from = self.by_key.starting_at(move |id| self.start_and_key(chunks, id).0 < start);
            from.take_while(move |&id| self.start_and_key(chunks, id).0 == start)
        })
    }

    /// Returns the first and the last start among the waits that an object after `listed` may match.
    pub fn starts_beyond<'a>(&'a self, chunks: &'a Chunks, listed: Option<&'a str>) -> Option<(&'a str, &'a str)> {
        let start = |id| self.start_and_key(chunks, id).0;
        let in_the_midst = listed.filter(|_| !self.is_exact).and_then(|name| self.candidates(chunks, name).next());
        let first = in_the_midst.or_else(|| self.by_key.starting_at(|id| Some(start(id)) <= listed).next())?;
        Some((start(first), start(self.by_key.last()?)))
    }

    pub fn first_attempts(&self, chunks: &Chunks, limit: usize) -> Vec<Attempt> {
        self.by_key.starting_at(|_| false).take(limit).map(|id| chunks.wait(id).attempt).collect()
    }
}
