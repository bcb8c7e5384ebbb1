//! Follows the feed for one term of the leader, posts its events, and stores how far it has got.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pitot_bus::{Notice, Outage};
use pitot_model::record::FeedEntry;
use pitot_model::time;
use pitot_store::{Error, LineageProgress, Term};
use tokio_util::sync::CancellationToken;

use crate::Reporter;
use crate::collector::{Answer, Cause};
use crate::describer::Describer;
use crate::queue::Queue;

/// The progress is stored this often. After a crash, the events since then are sent again.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// A collector's `Retry-After` counts up to this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The events that have yet to reach the collector. Only a few are in memory, and the rest are still entries of the feed.
pub struct Outbox {
    reporter: Arc<Reporter>,
    term: Term,
    /// The rest of the feed's page that was read last.
    page: VecDeque<FeedEntry>,
    describer: Describer,
    /// The position of the last entry whose events have gone into the queue.
    described: u64,
    queue: Queue,
    progress: LineageProgress,
    stored: LineageProgress,
    stored_at: Instant,
    /// How many entries have been lost since the last line in the log about that.
    unlogged_losses: u64,
}

/// What one step has done.
enum Step {
    /// It has read from the store.
    Read,
    /// The collector has taken an event, or refused it for good.
    Settled,
    /// It has found nothing to do.
    Idle,
}

impl Outbox {
    /// Goes on from the stored position. A store that has never reported begins at the present end of its feed.
    pub async fn open(reporter: Arc<Reporter>, term: Term) -> Result<Self, Error> {
        let progress = match reporter.store.lineage_progress().await? {
            Some(progress) => progress,
            None => {
                let first = LineageProgress { position: reporter.store.feed_end().await?, ..Default::default() };
                reporter.store.set_lineage_progress(term, &first).await?;
                first
            }
        };
        Ok(Self {
            describer: Describer::new(reporter.clone()),
            reporter,
            term,
            page: VecDeque::new(),
            described: progress.position,
            queue: Queue::default(),
            stored: progress.clone(),
            progress,
            stored_at: Instant::now(),
            unlogged_losses: 0,
        })
    }

    /// Sends until `stop`, and then stores its progress. It does not wait for the collector: the next leader sends the
    /// rest.
    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.keep_sending()).await;
        self.update_progress();
        self.checkpoint().await;
    }

    async fn keep_sending(&mut self) {
        let mut notices = self.reporter.bus.notices();
        let mut outage = Outage::of("send OpenLineage events");
        loop {
            notices.skip_arrived();
            let step = self.step().await;
            match &step {
                Ok(Step::Read) => {}
                Ok(Step::Settled | Step::Idle) => {
                    outage.end();
                    self.progress.setback = None;
                }
                Err(cause) => self.progress.setback = Some(cause.brief.clone()),
            }
            self.update_progress();
            let is_new_setback = self.progress.setback.is_some() && self.stored.setback.is_none();
            if is_new_setback || self.stored_at.elapsed() >= CHECKPOINT_INTERVAL {
                self.checkpoint().await;
            }
            match step {
                // SQLite is called in place, so a long stretch of entries without events would not yield by itself.
                Ok(Step::Read | Step::Settled) => tokio::task::yield_now().await,
                Ok(Step::Idle) => {
                    let is_unstored = self.progress != self.stored;
                    tokio::select! {
                        () = notices.until(|notice| *notice == Notice::FeedGrew) => {}
                        () = tokio::time::sleep(CHECKPOINT_INTERVAL), if is_unstored => {}
                    }
                }
                Err(cause) => {
                    outage.pause(cause.full).await;
                    tokio::time::sleep(cause.retry_after.unwrap_or_default().min(LONGEST_PAUSE)).await;
                }
            }
        }
    }

    async fn step(&mut self) -> Result<Step, Cause> {
        if self.queue.wants_more() && self.describe_next_entry().await? {
            return Ok(Step::Read);
        }
        let Some(event) = self.queue.current() else { return Ok(Step::Idle) };
        let answer = self.reporter.collector.post(&self.reporter.clients, event).await;
        match answer {
            Answer::Accepted => {
                self.queue.note_accepted();
                self.reporter.metrics.sent.inc();
            }
            Answer::Refused(cause) => self.give_up(cause),
            Answer::Failed(cause) => {
                if !self.queue.note_failure(time::now()) {
                    return Err(cause);
                }
                self.give_up(cause);
            }
            Answer::Unavailable(cause) => return Err(cause),
        }
        Ok(Step::Settled)
    }

    /// Puts the events of the next entry into the queue. Returns false at the end of the feed.
    async fn describe_next_entry(&mut self) -> Result<bool, Cause> {
        if self.page.is_empty() {
            self.read_page().await?;
        }
        let Some(entry) = self.page.front() else { return Ok(false) };
        let position = entry.position;
        let committed_at = entry.time;
        let described = self.describer.describe(entry).await;
        match described {
            Ok(events) => {
                for event in events {
                    self.queue.push(position, committed_at, event);
                }
            }
            Err(error) if error.is_permanent() => self.note_lost(1, error.to_string()),
            Err(error) => return Err(Cause::plain(error.to_string())),
        }
        self.page.pop_front();
        self.described = position;
        Ok(true)
    }

    /// Reads the next entries, and notes those that have been pruned before their turn.
    async fn read_page(&mut self) -> Result<(), Error> {
        self.describer = Describer::new(self.reporter.clone());
        // The end is read first, so an entry up to it that the page lacks cannot be one that is still to come.
        let end = self.reporter.store.feed_end().await?;
        if end <= self.described {
            return Ok(());
        }
        self.page = self.reporter.store.feed_after(self.described).await?.into();
        let pruned_through = self.page.front().map_or(end, |first| first.position - 1);
        if pruned_through > self.described {
            self.note_lost(pruned_through - self.described, "they were pruned before they could be sent".to_owned());
            self.described = pruned_through;
        }
        Ok(())
    }

    fn give_up(&mut self, cause: Cause) {
        let event = self.queue.remove_current().unwrap_or_default();
        let kind = event["eventType"].as_str().unwrap_or_default();
        let job = event["job"]["name"].as_str().unwrap_or_default();
        tracing::warn!("the OpenLineage event {kind} of {job} is refused, and is left out: {}", cause.full);
        self.reporter.metrics.refused.inc();
        self.progress.last_loss = Some((time::now(), cause.brief));
    }

    fn note_lost(&mut self, entries: u64, cause: String) {
        self.reporter.metrics.lost.inc_by(entries);
        self.unlogged_losses += entries;
        self.progress.last_loss = Some((time::now(), cause));
    }

    fn update_progress(&mut self) {
        let oldest = self.queue.oldest();
        self.progress.position = oldest.map_or(self.described, |waiting| waiting.position - 1);
        let waiting_since = oldest.map(|waiting| waiting.time).or(self.page.front().map(|entry| entry.time));
        self.progress.waiting_since = waiting_since;
        let lag = waiting_since.map(|since| time::between(since, time::now())).unwrap_or_default();
        self.reporter.metrics.lag_seconds.set(lag.as_secs() as i64);
    }

    /// Logs the latest losses in one line, and stores the progress. If that fails, the next checkpoint tries again.
    async fn checkpoint(&mut self) {
        let losses = std::mem::take(&mut self.unlogged_losses);
        if let Some((_, cause)) = self.progress.last_loss.as_ref().filter(|_| losses > 0) {
            tracing::warn!("the OpenLineage events of {losses} entries of the feed are lost: {cause}");
        }
        if self.progress == self.stored {
            return;
        }
        self.stored_at = Instant::now();
        let outcome = self.reporter.store.set_lineage_progress(self.term, &self.progress).await;
        match outcome {
            Ok(()) => self.stored = self.progress.clone(),
            Err(error) => tracing::debug!("cannot store how far OpenLineage events have been sent: {error}"),
        }
    }
}

impl Drop for Outbox {
    /// A scheduler that no longer leads has no events waiting.
    fn drop(&mut self) {
        self.reporter.metrics.lag_seconds.set(0);
    }
}
