//! Knows how far the scheduler has read the stored events, and when it must read on.

use std::time::{Duration, Instant};

use pitot_model::record::{Event, EventSeq};
use pitot_model::time::Time;
use pitot_store::{Bounded, Result, Store, read_bounded};

const EVENTS_PER_BATCH: usize = 2_000;
/// Events that another process stores are found this soon, even if its notice is lost.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct EventReader {
    store: Store,
    /// Every event up to this number has been read. Repeated events leave gaps, so no event need have it.
    read_through: EventSeq,
    /// The store has been seen to have come this far.
    stored_through: EventSeq,
    has_notice: bool,
    /// Set if the last read left events unread: when the last event that it gave was stored.
    backlog_from: Option<Time>,
    read_at: Instant,
}

impl EventReader {
    pub fn new(store: Store, folded: EventSeq) -> Self {
        Self {
            store,
            read_through: folded,
            stored_through: folded,
            has_notice: true,
            backlog_from: None,
            read_at: Instant::now(),
        }
    }

    pub fn note_new_events(&mut self) {
        self.has_notice = true;
    }

    pub fn note_stored_through(&mut self, seq: EventSeq) {
        self.stored_through = self.stored_through.max(seq);
    }

    pub fn is_behind(&self) -> bool {
        self.has_notice || self.has_backlog() || !self.has_read(self.stored_through)
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog_from.is_some()
    }

    pub fn has_read(&self, seq: EventSeq) -> bool {
        self.read_through >= seq
    }

    /// About how many events are known to be unread.
    pub fn unread(&self) -> u64 {
        self.stored_through.saturating_sub(self.read_through)
    }

    /// The time up to which timers may fire, given that the store had no later event than `stored_through` at `now`.
    pub fn read_until(&self, now: Time) -> Time {
        self.backlog_from.map_or(now, |from| from.min(now))
    }

    /// The next batch of events, if there is reason to look for one.
    pub async fn read(&mut self) -> Result<Vec<Event>> {
        let may_have_missed_a_notice = self.store.is_shared() && self.read_at.elapsed() >= LONGEST_PAUSE;
        if !self.is_behind() && !may_have_missed_a_notice {
            return Ok(Vec::new());
        }
        let read_piece = |last: Option<&Event>, count| {
            self.store.events_after(last.map_or(self.read_through, |last| last.seq), count)
        };
        let Bounded { rows: events, is_cut: has_more } =
            read_bounded(EVENTS_PER_BATCH, |event: &Event| event.body.extra.bytes(), read_piece).await?;
        self.has_notice = false;
        self.read_at = Instant::now();
        self.backlog_from = events.last().filter(|_| has_more).map(|last| last.stored_at);
        self.read_through = events.last().map_or(self.read_through, |last| last.seq);
        if !has_more {
            self.read_through = self.read_through.max(self.stored_through);
        }
        Ok(events)
    }
}
