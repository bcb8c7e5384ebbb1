//! Follows the feed for one term of the leader, posts its events, and stores how far it has got.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pitot_bus::{Notice, Outage};
use pitot_model::time;
use pitot_store::{Error, FEED_RETENTION, LineageProgress, Term};
use tokio_util::sync::CancellationToken;

use crate::Reporter;
use crate::collector::{Answer, Cause};
use crate::reader::{Found, Reader};
use crate::scout::Scout;

/// The progress is stored this often. After a crash, the events since then are sent again.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// A collector's `Retry-After` counts up to this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How often the collector answers 500 to an event before later ones are tried.
const FAILURES_IN_ORDER: u32 = 3;

/// The events that have yet to reach the collector. Only a few are in memory, and the rest are still entries of the feed.
pub struct Outbox {
    reporter: Arc<Reporter>,
    term: Term,
    /// It stands at the oldest event that is still to be sent.
    reader: Reader,
    /// How often the collector has answered 500 to that event.
    failures: u32,
    /// It sets out after several such answers, and stays until the collector takes an event in its proper order.
    scout: Option<Scout>,
    progress: LineageProgress,
    stored: LineageProgress,
    stored_at: Instant,
    /// How many entries have been lost since the last line in the log about that.
    unlogged_losses: u64,
}

/// What one step has done.
pub enum Step {
    /// It has moved through the feed, and has settled no event.
    Moved,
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
            reader: Reader::after(reporter.clone(), progress.position),
            reporter,
            term,
            failures: 0,
            scout: None,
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
                Ok(Step::Moved) => {}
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
                Ok(Step::Moved | Step::Settled) => tokio::task::yield_now().await,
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
        let Some(oldest) = self.reader.current() else { return self.read().await };
        if let Some(scout) = &mut self.scout {
            if scout.has_turn() {
                return scout.step().await;
            }
            if scout.has_delivered(oldest) {
                self.reader.pass();
                return Ok(Step::Moved);
            }
        }
        let answer = self.reporter.post(&oldest.event).await;
        match answer {
            Answer::Accepted => {
                // The trouble was the collector's. What the scout has delivered goes again, so that each end comes last.
                self.scout = None;
                self.reader.pass();
            }
            Answer::Refused(cause) => self.give_up(cause),
            Answer::Failed(cause) => {
                let is_overtaken = self.scout.as_ref().is_some_and(|scout| scout.has_overtaken(oldest));
                if !is_overtaken && time::between(oldest.time, time::now()) <= FEED_RETENTION {
                    self.failures = self.failures.saturating_add(1);
                    if self.failures >= FAILURES_IN_ORDER {
                        self.scout.get_or_insert_with(|| Scout::new(self.reporter.clone(), oldest)).begin_turn(oldest);
                    }
                    return Err(cause);
                }
                self.give_up(cause);
            }
            Answer::Unavailable(cause) => return Err(cause),
        }
        self.failures = 0;
        Ok(Step::Settled)
    }

    async fn read(&mut self) -> Result<Step, Cause> {
        let found = self.reader.read().await?;
        match found {
            Found::Entry => {}
            Found::Loss { entries, cause } => self.note_lost(entries, cause),
            Found::End => return Ok(Step::Idle),
        }
        Ok(Step::Moved)
    }

    fn give_up(&mut self, cause: Cause) {
        let event = self.reader.pass().map(|oldest| oldest.event).unwrap_or_default();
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
        self.progress.position = self.reader.position();
        let waiting_since = self.reader.waiting_since();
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
