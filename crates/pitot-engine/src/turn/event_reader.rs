//! Knows how far the scheduler has read the stored events, and when it must read on.

use std::time::Duration;

use pitot_model::record::{Event, EventSeq};
use pitot_model::time::Time;

use super::{Environment, EventPage};

/// Events that another process stores are found this soon, even if its notice is lost.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct EventReader {
    /// Every event up to this number has been read. Repeated events leave gaps, so no event need have the number.
    read_through: EventSeq,
    /// The store is known to have given out the numbers up to this one.
    stored_through: EventSeq,
    has_notice: bool,
    /// Set if the last read left events unread: when the last event that it returned was stored.
    backlog_from: Option<Time>,
    /// The uptime of the last read.
    read_at: Duration,
}

impl EventReader {
    pub fn new(read_through: EventSeq) -> Self {
        Self {
            read_through,
            stored_through: read_through,
            has_notice: true,
            backlog_from: None,
            read_at: Duration::ZERO,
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

    /// The time up to which timers may fire, given that at `now` the store had no event after `stored_through`.
    pub fn read_until(&self, now: Time) -> Time {
        self.backlog_from.map_or(now, |from| from.min(now))
    }

    /// Reads up to `limit` further events, if there is reason to look for one.
    pub async fn read<E: Environment>(&mut self, environment: &mut E, limit: usize) -> Result<Vec<Event>, E::Error> {
        self.has_notice |= environment.take_event_notice();
        let uptime = environment.uptime();
        let may_have_missed_a_notice = environment.is_store_shared() && uptime >= self.read_at + LONGEST_PAUSE;
        if !self.is_behind() && !may_have_missed_a_notice {
            return Ok(Vec::new());
        }
        let EventPage { events, has_more } = environment.read_events(self.read_through, limit).await?;
        self.has_notice = false;
        self.read_at = uptime;
        self.backlog_from = events.last().filter(|_| has_more).map(|last| last.stored_at);
        self.read_through = events.last().map_or(self.read_through, |last| last.seq);
        if !has_more {
            self.read_through = self.read_through.max(self.stored_through);
        }
        Ok(events)
    }
}
