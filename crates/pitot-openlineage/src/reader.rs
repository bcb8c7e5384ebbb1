//! Reads the feed as OpenLineage events, in order.

use std::collections::VecDeque;
use std::sync::Arc;

use pitot_model::record::FeedEntry;
use pitot_model::time::Time;
use serde_json::Value;

use crate::Reporter;
use crate::collector::Cause;
use crate::describer::Describer;

/// An event, with the entry of the feed that it tells of.
#[derive(PartialEq)]
pub struct Described {
    pub position: u64,
    /// When the entry was committed.
    pub time: Time,
    pub event: Value,
}

/// What one read has found.
pub enum Found {
    /// An entry, which may have no events.
    Entry,
    /// Entries whose events can no longer be made.
    Loss {
        entries: u64,
        cause: String,
    },
    End,
}

/// A place in the feed. It holds one page of entries, and the events of one entry.
pub struct Reader {
    reporter: Arc<Reporter>,
    /// The rest of the page that was read last.
    page: VecDeque<FeedEntry>,
    describer: Describer,
    /// The position of the last entry that has been read.
    read_through: u64,
    /// The rest of that entry's events.
    events: VecDeque<Described>,
}

impl Reader {
    /// Begins with the entry that follows `position`.
    pub fn after(reporter: Arc<Reporter>, position: u64) -> Self {
        let describer = Describer::new(reporter.clone());
        Self { reporter, page: VecDeque::new(), describer, read_through: position, events: VecDeque::new() }
    }

    /// Returns the event at this place. `None` calls for [`Self::read`].
    pub fn current(&self) -> Option<&Described> {
        self.events.front()
    }

    /// Moves past the current event, and returns it.
    pub fn pass(&mut self) -> Option<Described> {
        self.events.pop_front()
    }

    /// Returns the position up to which the reader has passed every event.
    pub fn position(&self) -> u64 {
        self.current().map_or(self.read_through, |current| current.position - 1)
    }

    /// Returns when the next entry was committed, if the reader has that entry.
    pub fn waiting_since(&self) -> Option<Time> {
        self.current().map(|current| current.time).or(self.page.front().map(|entry| entry.time))
    }

    /// Reads the next entry, and makes its events.
    pub async fn read(&mut self) -> Result<Found, Cause> {
        if self.page.is_empty() {
            let entries = self.read_page().await?;
            if entries > 0 {
                return Ok(Found::Loss { entries, cause: "they were pruned before they could be sent".to_owned() });
            }
        }
        let Some(entry) = self.page.front() else { return Ok(Found::End) };
        let position = entry.position;
        let time = entry.time;
        let described = self.describer.describe(entry).await;
        let found = match described {
            Ok(events) => {
                self.events.extend(events.into_iter().map(|event| Described { position, time, event }));
                Found::Entry
            }
            Err(error) if error.is_permanent() => Found::Loss { entries: 1, cause: error.to_string() },
            Err(error) => return Err(Cause::plain(error.to_string())),
        };
        self.page.pop_front();
        self.read_through = position;
        Ok(found)
    }

    /// Reads the next page. Returns how many entries before it have been pruned.
    async fn read_page(&mut self) -> Result<u64, pitot_store::Error> {
        self.describer = Describer::new(self.reporter.clone());
        // The end is read first, so an entry up to it that the page lacks cannot be one that is still to come.
        let end = self.reporter.store.feed_end().await?;
        if end <= self.read_through {
            return Ok(0);
        }
        self.page = self.reporter.store.feed_after(self.read_through).await?.into();
        let pruned_through = self.page.front().map_or(end, |first| first.position - 1);
        let pruned = pruned_through.saturating_sub(self.read_through);
        self.read_through += pruned;
        Ok(pruned)
    }
}
