//! Holds dormant waits in chunks, so that a wait needs no allocation of its own and a search reads plain text.

use std::collections::BTreeSet;
use std::ops::Range;

use pitot_model::record::Attempt;

use super::FamilyId;
use super::sorted_ids::Id;
use crate::poller::check::{Micros, NEVER};

const WAITS_PER_CHUNK: u32 = 1_024;

pub type ChunkId = u32;

/// What is kept of a dormant wait, apart from the text that says what it seeks.
#[derive(Clone, Copy)]
pub struct DormantWait {
    pub attempt: Attempt,
    pub deadline: Micros,
    pub last_check_seconds: u16,
    pub has_templated_outlets: bool,
    /// How many bytes of its key every match starts with.
    pub start_bytes: u16,
}

struct Entry {
    wait: DormantWait,
    /// Where its text ends in the chunk's.
    end: u32,
    is_removed: bool,
}

/// Some waits of one family, in the order in which they came.
pub struct Chunk {
    pub family: FamilyId,
    /// What each wait seeks, in the words that users see, one after the other.
    pub text: String,
    entries: Vec<Entry>,
    live: u32,
    /// No wait has an earlier deadline.
    earliest: Micros,
}

impl Chunk {
    fn text_range(&self, at: usize) -> Range<usize> {
        at.checked_sub(1).map_or(0, |before| self.entries[before].end as usize)..self.entries[at].end as usize
    }

    /// Returns the waits, each with what it seeks.
    pub fn waits(&self) -> impl Iterator<Item = (&DormantWait, &str)> {
        let live = self.entries.iter().enumerate().filter(|(_, entry)| !entry.is_removed);
        live.map(|(at, entry)| (&entry.wait, &self.text[self.text_range(at)]))
    }

    fn is_full(&self) -> bool {
        self.entries.len() == WAITS_PER_CHUNK as usize
    }
}

#[derive(Default)]
pub struct Chunks {
    chunks: Vec<Option<Chunk>>,
    free: Vec<ChunkId>,
    deadlines: BTreeSet<(Micros, ChunkId)>,
}

impl Chunks {
    /// Returns the chunks by id. Removed ones leave gaps, so that positions stay valid while a scan releases the lock.
    pub fn places(&self) -> &[Option<Chunk>] {
        &self.chunks
    }

    fn chunk(&self, id: ChunkId) -> &Chunk {
        self.chunks[id as usize].as_ref().expect("a chunk lives as long as it has a wait")
    }

    fn chunk_mut(&mut self, id: ChunkId) -> &mut Chunk {
        self.chunks[id as usize].as_mut().expect("a chunk lives as long as it has a wait")
    }

    pub fn wait(&self, id: Id) -> &DormantWait {
        &self.chunk(id / WAITS_PER_CHUNK).entries[(id % WAITS_PER_CHUNK) as usize].wait
    }

    pub fn seeks(&self, id: Id) -> &str {
        let chunk = self.chunk(id / WAITS_PER_CHUNK);
        &chunk.text[chunk.text_range((id % WAITS_PER_CHUNK) as usize)]
    }

    pub fn family(&self, id: Id) -> FamilyId {
        self.chunk(id / WAITS_PER_CHUNK).family
    }

    /// `open` is the family's chunk that has room, if it has one. This call keeps it up to date.
    pub fn add(&mut self, family: FamilyId, open: &mut Option<ChunkId>, wait: DormantWait, seeks: &str) -> Id {
        let chunk_id = *open.get_or_insert_with(|| self.new_chunk(family));
        let chunk = self.chunk_mut(chunk_id);
        let id = chunk_id * WAITS_PER_CHUNK + chunk.entries.len() as u32;
        chunk.text.push_str(seeks);
        chunk.entries.push(Entry { wait, end: chunk.text.len() as u32, is_removed: false });
        chunk.live += 1;
        if chunk.is_full() {
            chunk.text.shrink_to_fit();
            *open = None;
        }
        if wait.deadline < chunk.earliest {
            self.set_earliest(chunk_id, wait.deadline);
        }
        id
    }

    fn new_chunk(&mut self, family: FamilyId) -> ChunkId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.chunks.push(None);
            self.chunks.len() as ChunkId - 1
        });
        self.chunks[id as usize] =
            Some(Chunk { family, text: String::new(), entries: Vec::new(), live: 0, earliest: NEVER });
        id
    }

    fn set_earliest(&mut self, id: ChunkId, earliest: Micros) {
        let old = std::mem::replace(&mut self.chunk_mut(id).earliest, earliest);
        self.deadlines.remove(&(old, id));
        if earliest != NEVER {
            self.deadlines.insert((earliest, id));
        }
    }

    /// Removes a wait. If that leaves its chunk mostly empty, it returns the chunk's other waits, which should move.
    pub fn remove(&mut self, id: Id, open: &mut Option<ChunkId>) -> Vec<Attempt> {
        let chunk_id = id / WAITS_PER_CHUNK;
        let chunk = self.chunk_mut(chunk_id);
        chunk.entries[(id % WAITS_PER_CHUNK) as usize].is_removed = true;
        chunk.live -= 1;
        if chunk.live == 0 {
            self.set_earliest(chunk_id, NEVER);
            self.chunks[chunk_id as usize] = None;
            self.free.push(chunk_id);
            open.take_if(|open| *open == chunk_id);
        } else if chunk.is_full() && chunk.live <= WAITS_PER_CHUNK / 8 {
            return chunk.waits().map(|(wait, _)| wait.attempt).collect();
        }
        Vec::new()
    }

    pub fn next_deadline(&self) -> Option<Micros> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    /// Returns the waits whose deadline has come. The caller must remove them.
    pub fn take_overdue(&mut self, now: Micros) -> Vec<Attempt> {
        let mut overdue = Vec::new();
        while let Some(&(_, id)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            let waits = || self.chunk(id).waits().map(|(wait, _)| wait);
            overdue.extend(waits().filter(|wait| wait.deadline <= now).map(|wait| wait.attempt));
            let earliest = waits().map(|wait| wait.deadline).filter(|deadline| *deadline > now).min();
            self.set_earliest(id, earliest.unwrap_or(NEVER));
        }
        overdue
    }
}
