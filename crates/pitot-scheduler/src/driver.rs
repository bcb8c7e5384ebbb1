//! The leader's loop: take what has arrived, commit once, release the effects, and sleep until the next input or deadline.

use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use pitot_bus::{
    Answerer, CommandAnswer, CommandFailure, CommandReply, ForScheduler, Notice, Notices, Request, Submission,
};
use pitot_engine::{Effects, Engine, Input};
use pitot_model::cluster::{ALONE, Membership};
use pitot_model::record::{DeadLetter, FeedItem, NewEvent};
use pitot_model::scheduling::{Reason, Reply, Report};
use pitot_model::time::{self, SMALLEST_JUMP, Time};
use pitot_store::{Commit, Committed, Error, Result, Term};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::event_reader::EventReader;
use crate::folder::Followed;
use crate::waiting_commands::{CommandRequest, WaitingCommands};
use crate::{Scheduler, SchedulerState, journal};

const INPUTS_PER_BATCH: usize = 4_000;
/// Each of these commands takes a commit of its own.
const WAITING_COMMANDS_PER_TURN: usize = 16;
/// Bounds how long a lost notice can delay an event, and how long a machine's sleep can delay a timer.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Driver<'a> {
    scheduler: &'a Scheduler,
    term: Term,
    engine: Engine,
    inbox: BoxStream<'static, ForScheduler>,
    notices: Notices,
    folder: Followed,
    events: EventReader,
    waiting: WaitingCommands,
    last_turn_at: Time,
    unsaved: Unsaved,
}

/// What goes into the next commit beside the engine's batch, and who waits for that commit.
#[derive(Default)]
struct Unsaved {
    commit: Commit,
    events: Vec<NewEvent>,
    dead_letters: Vec<DeadLetter>,
    /// Read once a batch, and only if a triggerer's word needs it.
    membership: Option<Membership>,
    confirmations: Vec<Answerer<()>>,
    replies: Vec<(Answerer<CommandAnswer>, CommandReply)>,
}

impl<'a> Driver<'a> {
    pub async fn drive(
        scheduler: &'a Scheduler,
        term: Term,
        folder: Followed,
        others_must_resync: bool,
        turns: watch::Sender<Instant>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let notices = scheduler.bus.notices();
        let inbox = scheduler.bus.for_scheduler().await;
        let engine = Engine::restore(scheduler.store.snapshot().await?, time::now());
        let mut driver = Self {
            scheduler,
            term,
            events: EventReader::new(scheduler.store.clone(), engine.cursor().folded),
            engine,
            inbox,
            notices,
            folder,
            waiting: WaitingCommands::default(),
            last_turn_at: time::now(),
            unsaved: Unsaved::default(),
        };
        if others_must_resync {
            scheduler.bus.notify(Notice::Resync);
        }
        driver.take_definitions();
        let outcome = driver.run(turns, stop).await;
        driver.fail_commands(outcome.as_ref().err());
        outcome
    }

    async fn run(&mut self, turns: watch::Sender<Instant>, stop: &CancellationToken) -> Result<()> {
        let mut first = None;
        while !stop.is_cancelled() {
            self.take_inputs(first).await?;
            self.commit().await?;
            self.carry_out_waiting_commands().await?;
            turns.send_replace(Instant::now());
            self.scheduler.set_state(SchedulerState::Leading);
            self.scheduler.metrics.workers.set(self.engine.worker_count() as i64);
            self.check_clock()?;
            first = stop.run_until_cancelled(self.wait()).await.flatten();
        }
        Ok(())
    }

    /// Timers that were set before the clock was set back lie too far ahead. An engine that starts afresh mends them.
    fn check_clock(&mut self) -> Result<()> {
        let now = time::now();
        match std::mem::replace(&mut self.last_turn_at, now) - now > SMALLEST_JUMP {
            true => Err(Error::Refused("the clock was set back, so the scheduler starts afresh".to_owned())),
            false => Ok(()),
        }
    }

    /// Tells the senders of all commands in hand what has become of them, as the term ends.
    fn fail_commands(&mut self, error: Option<&Error>) {
        let cause = error.map_or_else(|| "the scheduler is stopping".to_owned(), Error::to_string);
        let failure = match error {
            Some(Error::Undecided(_)) => CommandFailure::OutcomeUnknown(cause.clone()),
            _ => CommandFailure::NotCarriedOut(cause.clone()),
        };
        self.unsaved.replies.drain(..).for_each(|(sender, _)| sender.send(Err(failure.clone())));
        self.waiting.refuse_all(&cause);
    }

    /// Sleeps until there is something to do, and gives the message that woke it, if one did.
    async fn wait(&mut self) -> Option<ForScheduler> {
        let until_deadline = self.engine.next_deadline().map(|deadline| time::between(time::now(), deadline));
        let sleep = until_deadline.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP);
        if self.events.is_behind() || self.waiting.has_one_ready(&self.events, &self.folder) || sleep.is_zero() {
            // Lets the other roles run even while the backlog keeps this loop busy.
            tokio::task::yield_now().await;
            return None;
        }
        tokio::select! {
            message = self.inbox.next() => return message,
            () = self.notices.until(|notice| *notice == Notice::EventsStored) => self.events.note_new_events(),
            Ok(()) = self.folder.loaded.changed() => self.take_definitions(),
            Ok(()) = self.folder.last_scan.changed(), if !self.waiting.is_empty() => {}
            () = tokio::time::sleep(sleep) => {}
        }
        None
    }

    fn take_definitions(&mut self) {
        let loaded = self.folder.loaded.borrow_and_update().clone();
        self.engine.handle(Input::Definitions(loaded.definitions.clone()), time::now());
        self.unsaved.commit.problems = Some(loaded.problems.clone());
    }

    fn take_changed_definitions(&mut self) -> bool {
        let has_changed = self.folder.loaded.has_changed().unwrap_or(false);
        if has_changed {
            self.take_definitions();
        }
        has_changed
    }

    async fn take_inputs(&mut self, mut first: Option<ForScheduler>) -> Result<()> {
        self.take_changed_definitions();
        let now = time::now();
        let timer_is_due = self.engine.has_timer_due(now);
        if timer_is_due {
            // A notice may be late or lost, and a timer must not overtake an event that was stored before it.
            self.events.note_stored_through(self.scheduler.store.last_event_once_committed().await?);
        }
        if self.notices.arrived(|notice| *notice == Notice::EventsStored) {
            self.events.note_new_events();
        }
        let events = self.events.read().await?;
        let read_at = time::now();
        events.into_iter().for_each(|event| self.engine.handle(Input::Event(event), read_at));

        let mut taken = 0;
        while taken < INPUTS_PER_BATCH
            && let Some(message) = first.take().or_else(|| self.inbox.next().now_or_never().flatten())
        {
            taken += match message {
                ForScheduler::Submissions(request) => self.take_submissions(request).await?,
                ForScheduler::Command(request) => self.take_command(request).await.map(|()| 1)?,
            };
        }
        let bus = &self.scheduler.bus;
        let can_hear = bus.trouble().is_none() && bus.nats().is_none_or(|nats| nats.refusal().is_none());
        if timer_is_due || !can_hear {
            // A worker in this very process is alive, and without a broker none can be heard.
            let node = can_hear.then(|| self.scheduler.node.clone());
            self.engine.handle(Input::ExtendWorkerLeases { node }, time::now());
        }
        if timer_is_due {
            self.engine.handle(Input::FireTimers { through: self.events.read_until(now) }, time::now());
        }
        Ok(())
    }

    /// Gives how much of the batch they fill.
    async fn take_submissions(&mut self, Request { body, answer }: Request<Vec<Submission>, ()>) -> Result<usize> {
        let now = time::now();
        let mut weight = body.len();
        for submission in body {
            match submission {
                Submission::Report(report) => self.engine.handle(Input::Report(report), now),
                Submission::DeadLetter(letter) => self.unsaved.dead_letters.push(letter),
                Submission::Resolution { member_id, attempt, outcome } => {
                    if member_id == ALONE || !self.membership().await?.has_expelled(member_id) {
                        self.engine.handle(Input::Report(Report::Finished { attempt, worker: None, outcome }), now);
                    }
                }
                Submission::WatchUpdate(epoch, mut watch_update) => {
                    if epoch != ALONE && epoch < self.membership().await?.epoch {
                        continue;
                    }
                    weight += watch_update.remember.len();
                    self.unsaved.events.append(&mut watch_update.events);
                    self.unsaved.dead_letters.append(&mut watch_update.rejected);
                    self.unsaved.commit.watch_updates.push(watch_update);
                }
            }
        }
        self.unsaved.confirmations.push(answer);
        Ok(weight)
    }

    async fn membership(&mut self) -> Result<&Membership> {
        let membership = match self.unsaved.membership.take() {
            Some(membership) => membership,
            None => self.scheduler.store.membership().await?,
        };
        Ok(self.unsaved.membership.insert(membership))
    }

    async fn take_command(&mut self, request: CommandRequest) -> Result<()> {
        let command = &request.body.command;
        if command.joins_a_batch() {
            return self.carry_out(request).await;
        }
        let file = command.dag_to_reload().and_then(|dag| self.engine.file_of(dag)).cloned();
        let needs_a_scan = file.is_some();
        let last_event = match self.scheduler.store.last_event().await {
            Ok(last_event) => last_event,
            Err(error) => return Err(refuse(request.answer, error)),
        };
        self.events.note_stored_through(last_event);
        self.waiting.add(request, last_event, file);
        if needs_a_scan {
            self.folder.request_scan();
        }
        Ok(())
    }

    /// Each command gets a batch of its own, since it must find only committed runs in the store.
    async fn carry_out_waiting_commands(&mut self) -> Result<()> {
        self.waiting.refuse_expired(time::now(), &self.events, &self.folder);
        for _ in 0..WAITING_COMMANDS_PER_TURN {
            let Some(request) = self.waiting.take_ready(&self.events, &self.folder) else { break };
            if self.take_changed_definitions()
                && let Err(error) = self.commit().await
            {
                return Err(refuse(request.answer, error));
            }
            self.carry_out(request).await?;
            self.commit().await?;
        }
        Ok(())
    }

    async fn carry_out(&mut self, Request { body, answer }: CommandRequest) -> Result<()> {
        let recalled = match self.scheduler.store.recall(body.command.recall()).await {
            Ok(recalled) => recalled,
            Err(error) => return Err(refuse(answer, error)),
        };
        let now = time::now();
        if body.expires_at <= now {
            let cause = "the command reached the scheduler too late; if this goes on, compare the machines' clocks";
            answer.send(Err(CommandFailure::NotCarriedOut(cause.to_owned())));
            return Ok(());
        }
        let mut reply = self.engine.command(body.command, recalled, now);
        if let Ok(Reply::Why(reasons)) = &mut reply
            && self.events.has_backlog()
        {
            let text = format!("the scheduler still has {} stored events to read", self.events.unread());
            reasons.insert(0, Reason { run_id: None, task: None, text, wait: None });
        }
        self.unsaved.replies.push((answer, reply));
        Ok(())
    }

    /// Commits the engine's batch, and then each batch that the answers to its questions give.
    async fn commit(&mut self) -> Result<()> {
        loop {
            let now = time::now();
            let batch = self.engine.take_batch(now);
            // The replies stay in place until the commit has succeeded, so that its failure can be told to their senders.
            let fresh = Unsaved { replies: std::mem::take(&mut self.unsaved.replies), ..Unsaved::default() };
            let Unsaved { commit, events, dead_letters, confirmations, .. } =
                std::mem::replace(&mut self.unsaved, fresh);
            let mut changes = batch.changes;
            changes.events.extend(events);
            self.scheduler.metrics.dead_letters.inc_by(dead_letters.len() as u64);
            changes.feed.extend(dead_letters.into_iter().map(|letter| FeedItem::DeadLetter(Box::new(letter))));
            journal::log(&changes, now);
            let committed = self.scheduler.store.commit(self.term, Commit { changes, ..commit }, now).await?;

            let mut effects = batch.effects;
            let questions = std::mem::take(&mut effects.questions);
            self.release(effects, committed);
            confirmations.into_iter().for_each(|sender| sender.send(()));
            self.unsaved.replies.drain(..).for_each(|(sender, reply)| sender.send(Ok(reply)));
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
        if committed.new_events {
            self.events.note_new_events();
        }
    }
}

/// Tells a command's sender of the error that kept it from being carried out, and gives that error back.
fn refuse(sender: Answerer<CommandAnswer>, error: Error) -> Error {
    sender.send(Err(CommandFailure::NotCarriedOut(error.to_string())));
    error
}
