//! The leader's loop: take what has arrived, commit once, release the effects, and sleep until the next input or deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use pitot_bus::{Answerer, CommandReply, ForScheduler, Notice, Notices, Request, Submission};
use pitot_core::cluster::{ALONE, Roster};
use pitot_core::engine::{Command, Effects, Engine, Input, Report};
use pitot_core::record::{DeadLetter, NewEvent, News};
use pitot_core::time::{self, Time};
use pitot_store::{Commit, Committed, Result, Term};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::folder::Loaded;
use crate::{Scheduler, Standing, journal};

const EVENTS_PER_BATCH: usize = 2_000;
const INPUTS_PER_BATCH: usize = 4_000;
/// Events that another process stores are found this soon even if its notice is lost. It also bounds how long a jump
/// of the clock, or a machine's sleep, can delay a timer.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Driver<'a> {
    scheduler: &'a Scheduler,
    term: Term,
    engine: Engine,
    inbox: BoxStream<'static, ForScheduler>,
    notices: Notices,
    definitions: watch::Receiver<Arc<Loaded>>,
    /// Whether the store may hold events that the engine has not seen.
    behind: bool,
    /// When events were last read.
    read_at: Time,
    unsaved: Unsaved,
}

/// What goes into the next commit beside the engine's batch, and who waits for that commit.
#[derive(Default)]
struct Unsaved {
    commit: Commit,
    events: Vec<NewEvent>,
    dead_letters: Vec<DeadLetter>,
    /// Read once a batch, and only if a triggerer's word needs it.
    roster: Option<Roster>,
    confirmations: Vec<Answerer<()>>,
    replies: Vec<(Answerer<CommandReply>, CommandReply)>,
}

impl<'a> Driver<'a> {
    pub async fn drive(
        scheduler: &'a Scheduler,
        term: Term,
        definitions: watch::Receiver<Arc<Loaded>>,
        others_must_resync: bool,
        turns: watch::Sender<Instant>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let (notices, inbox) = (scheduler.bus.notices(), scheduler.bus.for_scheduler().await);
        let engine = Engine::restore(scheduler.store.snapshot().await?, time::now());
        let unsaved = Unsaved::default();
        let mut driver =
            Self { scheduler, term, engine, inbox, notices, definitions, behind: true, read_at: time::now(), unsaved };
        if others_must_resync {
            scheduler.bus.notify(Notice::Resync);
        }
        driver.take_definitions();
        let mut first = None;
        while !stop.is_cancelled() {
            driver.take_inputs(first).await?;
            driver.commit().await?;
            turns.send_replace(Instant::now());
            scheduler.set_standing(Standing::Leading);
            scheduler.metrics.workers.set(driver.engine.worker_count() as i64);
            first = stop.run_until_cancelled(driver.wait()).await.flatten();
        }
        Ok(())
    }

    /// Sleeps until there is something to do, and gives the message that woke it, if one did.
    async fn wait(&mut self) -> Option<ForScheduler> {
        let until_deadline = self.engine.next_deadline().map(|deadline| time::between(time::now(), deadline));
        let sleep = until_deadline.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP);
        if self.behind || sleep.is_zero() {
            // Lets the other roles run even while the backlog keeps this loop busy.
            tokio::task::yield_now().await;
            return None;
        }
        tokio::select! {
            message = self.inbox.next() => return message,
            () = self.notices.until(|notice| *notice == Notice::EventsStored) => self.behind = true,
            Ok(()) = self.definitions.changed() => self.take_definitions(),
            () = tokio::time::sleep(sleep) => {}
        }
        None
    }

    fn take_definitions(&mut self) {
        let loaded = self.definitions.borrow_and_update().clone();
        self.engine.handle(Input::Definitions(loaded.definitions.clone()), time::now());
        self.unsaved.commit.problems = Some(loaded.problems.clone());
    }

    async fn take_inputs(&mut self, mut first: Option<ForScheduler>) -> Result<()> {
        if self.definitions.has_changed().unwrap_or(false) {
            self.take_definitions();
        }
        let now = time::now();
        self.behind |= self.notices.arrived(|notice| *notice == Notice::EventsStored);
        let timer_is_due = self.engine.next_deadline().is_some_and(|deadline| deadline <= now);
        let may_have_missed_a_notice =
            self.scheduler.store.is_shared() && time::later(self.read_at, LONGEST_SLEEP) <= now;
        let through = if self.behind || may_have_missed_a_notice { self.take_events(now).await? } else { now };

        let mut taken = 0;
        while taken < INPUTS_PER_BATCH
            && let Some(message) = first.take().or_else(|| self.inbox.next().now_or_never().flatten())
        {
            taken += match message {
                ForScheduler::Submissions(request) => self.take_submissions(request).await?,
                ForScheduler::Command(request) => self.take_command(request).await?,
            };
        }
        let can_hear = self.scheduler.bus.trouble().is_none();
        if timer_is_due || !can_hear {
            // A worker in this very process is alive, and without a broker none can be heard.
            let node = can_hear.then(|| self.scheduler.node.clone());
            self.engine.handle(Input::Excuse { node }, time::now());
        }
        if timer_is_due {
            self.engine.handle(Input::Tick { through }, time::now());
        }
        Ok(())
    }

    /// Gives the time through which the engine has now seen every event.
    async fn take_events(&mut self, now: Time) -> Result<Time> {
        let events = self.scheduler.store.events_after(self.engine.cursor().folded, EVENTS_PER_BATCH).await?;
        (self.behind, self.read_at) = (events.len() == EVENTS_PER_BATCH, now);
        let through = events.last().filter(|_| self.behind).map_or(now, |last| last.stored_at.min(now));
        let now = time::now();
        events.into_iter().for_each(|event| self.engine.handle(Input::Event(event), now));
        Ok(through)
    }

    /// Gives how much of the batch they fill.
    async fn take_submissions(&mut self, Request { body, answer }: Request<Vec<Submission>, ()>) -> Result<usize> {
        let (now, mut weight) = (time::now(), body.len());
        for submission in body {
            match submission {
                Submission::Report(report) => self.engine.handle(Input::Report(report), now),
                Submission::Log(chunk) => self.unsaved.commit.logs.push(chunk),
                Submission::DeadLetter(letter) => self.unsaved.dead_letters.push(letter),
                Submission::Resolution { seat, attempt, outcome } => {
                    if seat == ALONE || !self.roster().await?.has_expelled(seat) {
                        self.engine.handle(Input::Report(Report::Finished { attempt, worker: None, outcome }), now);
                    }
                }
                Submission::Sighting(epoch, mut sighting) => {
                    if epoch != ALONE && epoch < self.roster().await?.epoch {
                        continue;
                    }
                    weight += sighting.remember.len();
                    self.unsaved.events.append(&mut sighting.events);
                    self.unsaved.dead_letters.append(&mut sighting.rejected);
                    self.unsaved.commit.sightings.push(sighting);
                }
            }
        }
        self.unsaved.confirmations.push(answer);
        Ok(weight)
    }

    async fn roster(&mut self) -> Result<&Roster> {
        let roster = match self.unsaved.roster.take() {
            Some(roster) => roster,
            None => self.scheduler.store.roster().await?,
        };
        Ok(self.unsaved.roster.insert(roster))
    }

    /// Gives how much of the batch it fills. Most close it, as the engine asks.
    async fn take_command(&mut self, Request { body, answer }: Request<Command, CommandReply>) -> Result<usize> {
        let joins = body.joins_a_batch();
        if !joins {
            // It must act on every event that was acknowledged before it, and find only committed runs in the store.
            self.behind = true;
            while self.behind {
                self.take_events(time::now()).await?;
                self.commit().await?;
            }
        }
        let recalled = self.scheduler.store.recall(body.recall()).await?;
        let reply = self.engine.command(body, recalled, time::now());
        self.unsaved.replies.push((answer, reply));
        Ok(if joins { 1 } else { INPUTS_PER_BATCH })
    }

    /// Commits the engine's batch, and then each batch that the answers to its questions give.
    async fn commit(&mut self) -> Result<()> {
        loop {
            let now = time::now();
            let batch = self.engine.take_batch(now);
            let Unsaved { commit, events, dead_letters, confirmations, replies, .. } =
                std::mem::take(&mut self.unsaved);
            let mut changes = batch.changes;
            changes.events.extend(events);
            self.scheduler.metrics.dead_letters.inc_by(dead_letters.len() as u64);
            changes.feed.extend(dead_letters.into_iter().map(|letter| News::DeadLetter(Box::new(letter))));
            journal::log(&changes, now);
            let committed = self.scheduler.store.commit(self.term, Commit { changes, ..commit }, now).await?;

            let mut effects = batch.effects;
            let questions = std::mem::take(&mut effects.questions);
            self.release(effects, committed);
            confirmations.into_iter().for_each(|sender| sender.send(()));
            replies.into_iter().for_each(|(sender, reply)| sender.send(reply));
            if questions.is_empty() {
                return Ok(());
            }
            for question in questions {
                self.engine.handle(Input::Answer(self.scheduler.store.answer(question).await?), time::now());
            }
        }
    }

    fn release(&mut self, effects: Effects, committed: Committed) {
        let bus = &self.scheduler.bus;
        effects.kills.into_iter().for_each(|kill| bus.notify(Notice::Kill(kill)));
        effects.assignments.into_iter().for_each(|assignment| bus.assign(assignment));
        effects.waits_ended.chunks(Notice::WAITS).for_each(|waits| bus.notify(Notice::WaitsEnded(waits.into())));
        effects.waits_begun.chunks(Notice::WAITS).for_each(|waits| bus.notify(Notice::WaitsBegun(waits.into())));
        let signals = [
            (effects.watches_changed, Notice::WatchesChanged),
            (committed.new_deliveries, Notice::AlertsRaised),
            (committed.new_feed, Notice::FeedGrew),
            (committed.new_catalog && !committed.new_feed, Notice::CatalogChanged),
        ];
        signals.into_iter().filter(|(happened, _)| *happened).for_each(|(_, notice)| bus.notify(notice));
        self.behind |= committed.new_events;
    }
}
