//! Reads and renders the feed once for all subscribers who are at the same place in it.
//!
//! Nothing is read until a subscriber asks, and a page lives only while a subscriber holds it. So a subscriber who has
//! stalled causes no work.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use pitot_bus::{Notice, Notices};
use pitot_model::record::FeedEntry;
use pitot_store::{Result, Store};
use tokio::sync::{Mutex as AsyncMutex, watch};

use crate::turns::{Turns, off_runtime};

/// Waking many subscribers takes the processor just as the commit's tasks are starting. So they hear of a commit a
/// millisecond later for each ten of them, and then get the commits of that pause together.
const SUBSCRIBERS_PER_MILLISECOND: u64 = 10;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A read that gives fewer entries than this has usually reached the end of the feed.
const MANY_ENTRIES: usize = 32;

/// Consecutive entries of the feed, of which there is at least one.
pub struct FeedPage {
    /// The position from which the page was read.
    after: u64,
    /// The position of its last entry.
    pub last: u64,
    entries: Vec<SharedEntry>,
}

impl FeedPage {
    /// Whether the page has enough entries that work on it should take turns.
    pub fn is_long(&self) -> bool {
        self.entries.len() >= MANY_ENTRIES
    }

    /// Returns the entries that follow `position`.
    pub fn after(&self, position: u64) -> &[SharedEntry] {
        &self.entries[self.entries.partition_point(|shared| shared.entry.position <= position)..]
    }
}

/// An entry that is rendered for the first subscriber who wants it.
pub struct SharedEntry {
    pub entry: FeedEntry,
    json: OnceLock<String>,
}

impl SharedEntry {
    /// Returns the entry as a CloudEvent. Secrets that it holds in the clear are not masked, since those may change.
    pub fn json(&self, installation: &str) -> &str {
        self.json.get_or_init(|| self.entry.cloud_event(installation).to_string())
    }
}

#[derive(Default)]
pub struct SharedFeed {
    /// Counts the announcements that the feed has grown.
    growth: watch::Sender<u64>,
    known: Mutex<Known>,
    /// Subscribers read one at a time, so that those who wait find the page that they need.
    reading_at_the_end: AsyncMutex<()>,
    /// Those who are catching up have a queue of their own, and so delay no one who is at the end.
    catching_up: AsyncMutex<()>,
}

#[derive(Default)]
struct Known {
    pages: Vec<Weak<FeedPage>>,
    end: Option<End>,
}

/// A position after which the store had nothing, and the count of announcements before that read.
#[derive(Clone, Copy)]
struct End {
    position: u64,
    growth: u64,
}

/// What follows a position.
enum Next {
    Page(Arc<FeedPage>),
    Nothing,
}

impl SharedFeed {
    /// Wakes the subscribers whenever the feed may have grown. This never returns.
    pub async fn announce_growth(&self, mut notices: Notices) {
        loop {
            notices.until(|notice| *notice == Notice::FeedGrew).await;
            let pause = Duration::from_millis(self.growth.receiver_count() as u64 / SUBSCRIBERS_PER_MILLISECOND);
            if !pause.is_zero() {
                tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
                notices.skip_arrived();
            }
            self.growth.send_modify(|growth| *growth += 1);
        }
    }

    /// `store` must not be limited to projects, since other subscribers get what it reads.
    pub fn subscribe<'a>(&'a self, store: Store, turns: &'a Turns) -> Subscription<'a> {
        // A scheduler that died after a commit has sent no notice of it, so a new subscriber asks the store.
        self.known().end = None;
        Subscription { feed: self, store, turns, growth: self.growth.subscribe(), page: None }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns what follows `position`, if another subscriber has found that out.
    fn recall(&self, position: u64, growth: u64) -> Option<Next> {
        let known = self.known();
        if known.end.is_some_and(|end| end.position == position && end.growth >= growth) {
            return Some(Next::Nothing);
        }
        let mut pages = known.pages.iter().rev().filter_map(Weak::upgrade);
        pages.find(|page| (page.after..page.last).contains(&position)).map(Next::Page)
    }

    async fn read(&self, store: &Store, position: u64) -> Result<Next> {
        let growth = *self.growth.borrow();
        let entries = store.feed_after(position).await?;
        let Some(last) = entries.last().map(|entry| entry.position) else {
            self.known().end = Some(End { position, growth });
            return Ok(Next::Nothing);
        };
        let entries = entries.into_iter().map(|entry| SharedEntry { entry, json: OnceLock::new() }).collect();
        let page = Arc::new(FeedPage { after: position, last, entries });
        let mut known = self.known();
        known.pages.retain(|page| page.strong_count() > 0);
        known.pages.push(Arc::downgrade(&page));
        Ok(Next::Page(page))
    }
}

/// One subscriber's use of the feed.
pub struct Subscription<'a> {
    feed: &'a SharedFeed,
    store: Store,
    turns: &'a Turns,
    growth: watch::Receiver<u64>,
    /// The subscriber's latest page, which is kept for the subscribers that come just after it.
    page: Option<Arc<FeedPage>>,
}

impl Subscription<'_> {
    /// Waits until there are entries after `position`, and returns a page that holds the first of them.
    pub async fn page_after(&mut self, position: u64) -> Result<Arc<FeedPage>> {
        let mut is_behind = self.page.as_ref().is_some_and(|page| page.is_long());
        loop {
            let growth = *self.growth.borrow_and_update();
            if let Next::Page(page) = self.next(position, growth, is_behind).await? {
                self.page = Some(page.clone());
                return Ok(page);
            }
            is_behind = false;
            // The sender outlives this borrow of the feed, so this cannot fail.
            _ = self.growth.changed().await;
        }
    }

    async fn next(&self, position: u64, growth: u64, is_behind: bool) -> Result<Next> {
        if let Some(next) = self.feed.recall(position, growth) {
            return Ok(next);
        }
        let queue = if is_behind { &self.feed.catching_up } else { &self.feed.reading_at_the_end };
        let _reading = queue.lock().await;
        if let Some(next) = self.feed.recall(position, growth) {
            return Ok(next);
        }
        let reading = self.feed.read(&self.store, position);
        if is_behind { self.turns.run(reading).await } else { off_runtime(reading).await }
    }
}
