//! Lets a search pass over the blocks of events that cannot hold its text.
//!
//! Events never change. So the first search that reaches a full block notes, in a Bloom filter, each run of three and
//! of four bytes in the block's text. A later search reads the block only if the filter has all the runs of its own
//! text. The filters are in the server's memory, so no commit pays for them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pitot_connect::Vault;
use pitot_model::record::{Event, EventSeq};
use pitot_store::{EventFilter, Piece, Result, Store};
use tokio::sync::OnceCell;

use crate::search::SearchText;

/// The block of an event is its number divided by this.
const EVENTS_PER_BLOCK: u64 = 1024;
/// A filter has two to the power of this many bits, which is 16 KiB.
const HASH_BITS: u32 = 17;
/// Filters are kept for this many of the newest blocks, which takes 160 MiB.
const MOST_BLOCKS: usize = 10_240;
/// A search starts the filters afresh once they are this old, which drops those of deleted events.
const LIFETIME: Duration = Duration::from_secs(24 * 3_600);

/// Calls `take` with the bit of each run of three and of four bytes in `text`.
fn each_bit(text: &str, mut take: impl FnMut(usize)) {
    // Multiplying by 2^32 divided by the golden ratio spreads similar runs over the high bits.
    let bit_of = |run: u32| (run.wrapping_mul(0x9E37_79B1) >> (u32::BITS - HASH_BITS)) as usize;
    let mut run = 0_u32;
    for (earlier_bytes, byte) in text.bytes().enumerate() {
        run = (run << 8) | u32::from(byte);
        if earlier_bytes >= 2 {
            take(bit_of(run & 0x00FF_FFFF));
        }
        if earlier_bytes >= 3 {
            take(bit_of(run));
        }
    }
}

/// The bits of a block's text in lower case.
struct BloomFilter(Vec<u64>);

impl BloomFilter {
    async fn of_block(block: u64, store: &Store, vault: &Vault) -> Result<Self> {
        let mut words = vec![0_u64; (1 << HASH_BITS) / 64];
        let add = |text: &str| {
            // Whether a block is read shows in a search's speed. So a block that has a secret in the clear is always
            // read, or a caller could spell the secret out.
            if vault.finds_a_long_secret(text) {
                words.fill(u64::MAX);
            }
            each_bit(&text.to_lowercase(), |bit| words[bit / 64] |= 1 << (bit % 64));
        };
        store.event_texts(block * EVENTS_PER_BLOCK..(block + 1) * EVENTS_PER_BLOCK, add).await?;
        Ok(Self(words))
    }

    fn has_all(&self, bits: &[usize]) -> bool {
        bits.iter().all(|bit| (self.0[bit / 64] >> (bit % 64)) & 1 == 1)
    }
}

/// The filters that were made while the vault had the same secrets.
struct Filters {
    secrets_fingerprint: u64,
    begun_at: Instant,
    by_block: Mutex<BTreeMap<u64, Arc<OnceCell<BloomFilter>>>>,
}

impl Filters {
    fn by_block(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<OnceCell<BloomFilter>>>> {
        self.by_block.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the place for a block's filter. Searches that reach the block together wait there for one of them.
    fn place_of(&self, block: u64) -> Arc<OnceCell<BloomFilter>> {
        let mut by_block = self.by_block();
        let place = by_block.entry(block).or_default().clone();
        if by_block.len() > MOST_BLOCKS {
            by_block.pop_first();
        }
        place
    }
}

#[derive(Default)]
pub struct EventIndex(Mutex<Option<Arc<Filters>>>);

impl EventIndex {
    /// Returns `None` for a search that must read every event. That is so if its text is shorter than three bytes. It
    /// is also so if `store` is limited to projects, since the filters would tell of the events of the others.
    pub async fn search<'a>(
        &self,
        text: &SearchText,
        store: &'a Store,
        vault: &'a Vault,
    ) -> Result<Option<IndexedSearch<'a>>> {
        let mut bits = Vec::new();
        each_bit(text.as_str(), |bit| bits.push(bit));
        if bits.is_empty() || store.visible().is_some() {
            return Ok(None);
        }
        let full_blocks = (store.last_event().await? + 1) / EVENTS_PER_BLOCK;
        let filters = self.current_filters(vault.long_secrets_fingerprint());
        Ok(Some(IndexedSearch { store, vault, filters, bits, full_blocks }))
    }

    fn current_filters(&self, secrets_fingerprint: u64) -> Arc<Filters> {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|old| old.secrets_fingerprint != secrets_fingerprint || old.begun_at.elapsed() > LIFETIME);
        let fresh = || Arc::new(Filters { secrets_fingerprint, begun_at: Instant::now(), by_block: Mutex::default() });
        current.get_or_insert_with(fresh).clone()
    }
}

/// One search's use of the index.
pub struct IndexedSearch<'a> {
    store: &'a Store,
    vault: &'a Vault,
    filters: Arc<Filters>,
    /// The bits of the searched text.
    bits: Vec<usize>,
    /// The blocks below this one will get no further event.
    full_blocks: u64,
}

impl IndexedSearch<'_> {
    /// Reads the next `count` events that pass `filter`, or passes over some that cannot hold the searched text.
    pub async fn read_piece(&self, filter: EventFilter, count: usize) -> Result<Piece<Event, EventSeq>> {
        let filter = EventFilter { before: filter.before.map(|before| self.skip_filtered(before)), ..filter };
        let events = self.store.events(&filter, count).await?;
        let Some(block) = self.block_worth_filtering(&events, count) else { return Ok(Piece::Rows(events)) };
        let place = self.filters.place_of(block);
        let bloom_filter = place.get_or_try_init(|| BloomFilter::of_block(block, self.store, self.vault)).await?;
        if bloom_filter.has_all(&self.bits) {
            return Ok(Piece::Rows(events));
        }
        Ok(Piece::Skipped(block * EVENTS_PER_BLOCK))
    }

    /// Moves `before` down past the blocks that already have a filter which rules the text out.
    fn skip_filtered(&self, mut before: EventSeq) -> EventSeq {
        let by_block = self.filters.by_block();
        while let Some(next) = before.checked_sub(1)
            && let Some(bloom_filter) = by_block.get(&(next / EVENTS_PER_BLOCK)).and_then(|place| place.get())
            && !bloom_filter.has_all(&self.bits)
        {
            before = next - next % EVENTS_PER_BLOCK;
        }
        before
    }

    /// Returns the block in which `events` begin, if it is full. Events that lie far apart, as after retention or in a
    /// small dataset, cost less to test than their blocks cost to filter.
    fn block_worth_filtering(&self, events: &[Event], count: usize) -> Option<u64> {
        let newest = events.first()?.seq;
        let oldest = events.last()?.seq;
        let block = newest / EVENTS_PER_BLOCK;
        (events.len() == count && newest - oldest < EVENTS_PER_BLOCK && block < self.full_blocks).then_some(block)
    }
}
