//! The leading scheduler's loop. Each turn takes what has arrived, commits once, and releases the effects.
//!
//! This module decides when events are read, how far timers may run, which commands wait, how large a batch gets, and
//! whose results still count. It reaches the outside only through [`Environment`], so the simulation runs this very code.

mod backlogs;
mod environment;
mod event_reader;
mod held_replies;
mod submissions;
mod timetables;
mod waiting_commands;

use std::collections::BTreeMap;
use std::time::Duration;

pub use environment::{Environment, EventPage, Message, Writes};
use event_reader::EventReader;
use held_replies::{Held, HeldReplies};
use pitot_model::Name;
use pitot_model::cluster::Membership;
use pitot_model::definition::Problem;
use pitot_model::record::{AuditEntry, DeadLetter, FeedItem, NewEvent, WatchUpdate};
use pitot_model::scheduling::{Changes, CommandFailure, CommandReply, Reason, Refusal, Reply, Snapshot, TimedCommand};
use pitot_model::time::{self, SMALLEST_JUMP, Time};
use pitot_model::timetable::PlannedRun;
use submissions::Unfinished;
use waiting_commands::{Waiting, WaitingCommands};

use crate::{Batch, Engine, Input};

const INPUTS_PER_BATCH: usize = 4_000;
/// Each of these commands takes a commit of its own.
const WAITING_COMMANDS_PER_TURN: usize = 16;
/// Bounds how long a lost notice can delay an event, and how long a machine's sleep can delay a timer.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Why a [`Leader`] cannot go on. Its engine no longer matches the store, so the next term must restore a new one.
#[derive(Debug, thiserror::Error)]
pub enum TermEnd<StoreError> {
    /// A read or a commit has failed.
    #[error("{0}")]
    Store(#[from] StoreError),
    /// The timers that were set before lie too far ahead, which a restore mends.
    #[error("the clock was set back, so the scheduler starts afresh")]
    ClockSetBack,
}

/// A scheduler for the length of one term.
pub struct Leader<E: Environment> {
    engine: Engine,
    events: EventReader,
    waiting: WaitingCommands<E>,
    unsaved: Unsaved<E>,
    /// The engine's replies to commands whose changes are not committed yet.
    replies: Vec<(E::Commander, CommandReply)>,
    /// The same, for the commands that have left their DAGs busy. Their commit moves them to `held`.
    replies_to_hold: Vec<Held<E>>,
    held: HeldReplies<E>,
    unfinished_messages: Vec<Unfinished<E>>,
    /// The DAG folder's problems. Those of timetables are stored along with them.
    folder_problems: Vec<Problem>,
    last_turn_at: Time,
}

/// What goes into the next commit beside the engine's batch, and who waits for that commit.
struct Unsaved<E: Environment> {
    events: Vec<NewEvent>,
    watch_updates: Vec<WatchUpdate>,
    dead_letters: Vec<DeadLetter>,
    audit: Vec<AuditEntry>,
    /// The replies to keep for requests that may be repeated.
    replies: BTreeMap<Name, Reply>,
    problems: Option<Vec<Problem>>,
    /// Read at most once for each batch, and only if a triggerer's submission needs it.
    membership: Option<Membership>,
    submitters: Vec<E::Submitter>,
}

impl<E: Environment> Unsaved<E> {
    fn new() -> Self {
        Self {
            events: Vec::new(),
            watch_updates: Vec::new(),
            dead_letters: Vec::new(),
            audit: Vec::new(),
            replies: BTreeMap::new(),
            problems: None,
            membership: None,
            submitters: Vec::new(),
        }
    }

    /// Returns the reply that a request got, if it has been carried out in this batch or an earlier one.
    async fn earlier_reply(&mut self, environment: &mut E, request: Option<&Name>) -> Result<Option<Reply>, E::Error> {
        let Some(request) = request else { return Ok(None) };
        match self.replies.get(request).cloned() {
            Some(reply) => Ok(Some(reply)),
            None => environment.kept_reply(request).await,
        }
    }

    async fn membership(&mut self, environment: &mut E) -> Result<&Membership, E::Error> {
        let membership = match self.membership.take() {
            Some(membership) => membership,
            None => environment.membership().await?,
        };
        Ok(self.membership.insert(membership))
    }
}

impl<E: Environment> Leader<E> {
    /// Begins a term with what the store holds.
    pub fn new(snapshot: Snapshot, now: Time) -> Self {
        let engine = Engine::restore(snapshot, now);
        Self {
            // Reading goes on after the last event that the engine has dealt with.
            events: EventReader::new(engine.cursor().folded),
            engine,
            waiting: WaitingCommands::new(),
            unsaved: Unsaved::new(),
            replies: Vec::new(),
            replies_to_hold: Vec::new(),
            held: HeldReplies::new(),
            unfinished_messages: Vec::new(),
            folder_problems: Vec::new(),
            last_turn_at: now,
        }
    }

    /// Takes one turn. Returns how long the caller may sleep before the next, unless something arrives sooner.
    /// After an error, the caller must call [`Self::resign`].
    pub async fn turn(&mut self, environment: &mut E) -> Result<Duration, TermEnd<E::Error>> {
        let now = environment.now();
        // A smaller step back is an ordinary correction of the clock.
        if self.last_turn_at - now > SMALLEST_JUMP {
            return Err(TermEnd::ClockSetBack);
        }
        self.last_turn_at = now;
        let inputs = self.take_inputs(environment, now).await?;
        if !self.engine.pace.give_way(inputs, now) {
            self.work_on_a_backlog(environment).await?;
        }
        self.commit(environment).await?;
        self.carry_out_waiting_commands(environment).await?;
        self.ask_timetables(environment);
        Ok(self.time_to_sleep(environment))
    }

    /// Ends the term, and tells the senders of all commands in hand what has become of them.
    pub fn resign(self, environment: &mut E, end: Option<&TermEnd<E::Error>>) {
        let cause = end.map_or_else(|| "the scheduler is stopping".to_owned(), ToString::to_string);
        let failure = match end {
            Some(TermEnd::Store(error)) if E::may_have_committed(error) => {
                CommandFailure::OutcomeUnknown(cause.clone())
            }
            _ => CommandFailure::NotCarriedOut(cause.clone()),
        };
        let senders = self.replies.into_iter().map(|(sender, _)| sender);
        for sender in senders.chain(self.replies_to_hold.into_iter().map(|held| held.sender)) {
            environment.answer_command(sender, Err(failure.clone()));
        }
        self.held.send_all(environment);
        self.waiting.refuse_all(&cause, environment);
    }

    /// How many workers are alive.
    pub fn worker_count(&self) -> usize {
        self.engine.worker_count()
    }

    #[cfg(test)]
    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    #[cfg(test)]
    pub(crate) fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn time_to_sleep(&self, environment: &E) -> Duration {
        let has_a_command = self.waiting.has_one_ready(&self.events, &self.engine.sliced, environment);
        if self.events.is_behind() || has_a_command || !self.unfinished_messages.is_empty() {
            return Duration::ZERO;
        }
        let until_deadline = self.engine.next_deadline().map(|deadline| time::between(environment.now(), deadline));
        until_deadline.map_or(LONGEST_SLEEP, |span| span.min(LONGEST_SLEEP))
    }

    /// Returns whether the definitions had changed.
    fn take_definitions(&mut self, environment: &mut E) -> bool {
        let Some((definitions, problems)) = environment.take_definitions() else { return false };
        self.engine.handle(Input::Definitions(definitions), environment.now());
        self.folder_problems = problems;
        self.save_problems();
        true
    }

    /// Returns how many events, submissions and commands it has taken.
    async fn take_inputs(&mut self, environment: &mut E, now: Time) -> Result<usize, E::Error> {
        self.take_definitions(environment);
        self.take_timetable_answers(environment);
        self.wake_runs_that_are_due(environment, now).await?;
        let timer_is_due = self.engine.has_timer_due(now);
        if timer_is_due {
            // A notice may be late or lost, and a timer must not overtake an event that was stored before it.
            self.events.note_stored_through(environment.last_event_once_committed().await?);
        }
        let events = self.events.read(environment, self.engine.pace.slice(now)).await?;
        let read_at = environment.now();
        let mut inputs = events.len();
        for event in events {
            self.engine.handle(Input::Event(event), read_at);
        }

        for message in std::mem::take(&mut self.unfinished_messages) {
            inputs += self.take_slice_of(environment, message).await?;
        }
        let most_inputs = inputs + INPUTS_PER_BATCH;
        while inputs < most_inputs
            && let Some(message) = environment.next_message()
        {
            match message {
                Message::Submissions(submissions, sender) => {
                    let message = Unfinished { submissions: submissions.into_iter(), sender };
                    inputs += self.take_slice_of(environment, message).await?;
                }
                Message::Command(command, sender) => {
                    inputs += 1;
                    self.take_command(environment, *command, sender).await?;
                }
            }
        }

        let can_hear = environment.can_hear_workers();
        if timer_is_due || !can_hear {
            // A worker in this very process is alive. While no worker can be heard, none counts as lost.
            // Without a node, the lease of every worker is extended.
            let node = can_hear.then(|| environment.node().to_owned());
            self.engine.handle(Input::ExtendWorkerLeases { node }, environment.now());
        }
        if timer_is_due {
            // While stored events are unread, timers fire only up to the time that reading has reached.
            self.engine.handle(Input::FireTimers { through: self.events.read_until(now) }, environment.now());
        }
        Ok(inputs)
    }

    async fn take_command(
        &mut self,
        environment: &mut E,
        command: TimedCommand,
        sender: E::Commander,
    ) -> Result<(), E::Error> {
        let question = self.engine.ask_timetable_for(&command.command, environment.now());
        if command.command.joins_a_batch() && question.is_none() {
            return self.carry_out(environment, command, None, sender).await;
        }
        // Any other command waits until the events stored before it have been read. A clear onto the latest version
        // also waits until the file of its DAG has been read again.
        let after_event = match environment.last_event().await {
            Ok(last_event) => last_event,
            Err(error) => return Err(refuse(environment, sender, error)),
        };
        self.events.note_stored_through(after_event);
        let arrived = environment.uptime();
        let file = command.command.dag_to_reload().and_then(|dag| self.engine.file_of(dag));
        if let Some(file) = &file {
            environment.request_scan(&file.project);
        }
        self.waiting.add(Waiting { command, sender, after_event, file, arrived, question, planned: None });
        Ok(())
    }

    /// Each of these commands gets a batch of its own, since it must find only committed runs in the store.
    async fn carry_out_waiting_commands(&mut self, environment: &mut E) -> Result<(), E::Error> {
        self.waiting.refuse_expired(&self.events, &self.engine.sliced, environment);
        for _ in 0..WAITING_COMMANDS_PER_TURN {
            if !self.waiting.has_one_ready(&self.events, &self.engine.sliced, environment) {
                break;
            }
            if self.take_definitions(environment) {
                self.commit(environment).await?;
            }
            // A new definition may have made the command's DAG busy.
            let ready = self.waiting.take_ready(&self.events, &self.engine.sliced, environment);
            let Some(Waiting { command, sender, planned, .. }) = ready else { break };
            self.carry_out(environment, command, planned, sender).await?;
            self.commit(environment).await?;
        }
        Ok(())
    }

    /// Recalls the stored runs that a command needs, since the engine holds only active ones, and applies it.
    /// The next commit must hold the command's changes, because retention spares the recalled runs only until then.
    async fn carry_out(
        &mut self,
        environment: &mut E,
        TimedCommand { command, author, terms, expires_at }: TimedCommand,
        planned: Option<Result<Vec<PlannedRun>, String>>,
        sender: E::Commander,
    ) -> Result<(), E::Error> {
        let earlier_reply = match self.unsaved.earlier_reply(environment, terms.request.as_ref()).await {
            Ok(earlier_reply) => earlier_reply,
            Err(error) => return Err(refuse(environment, sender, error)),
        };
        if let Err(error) = self.wake_runs_for(environment, &command, terms.expected.as_ref()).await {
            return Err(refuse(environment, sender, error));
        }
        let recalled = match timetables::recall(environment, &command, planned.as_ref()).await {
            Ok(recalled) => recalled,
            Err(error) => return Err(refuse(environment, sender, error)),
        };
        let now = environment.now();
        if expires_at <= now {
            let cause = "the command reached the scheduler too late; if this goes on, compare the machines' clocks";
            environment.answer_command(sender, Err(CommandFailure::NotCarriedOut(cause.to_owned())));
            return Ok(());
        }
        if let Some(reply) = earlier_reply {
            self.replies.push((sender, Ok(reply)));
            return Ok(());
        }
        let expected = terms.expected.as_ref();
        let is_recorded = !self.engine.repeats_a_setting(&command);
        let mut reply = match planned {
            None => self.engine.command(command.clone(), expected, recalled, now),
            Some(Ok(planned)) => self.engine.planned_command(command.clone(), expected, planned, recalled, now),
            Some(Err(cause)) => Err(Refusal::Conflict(format!("the DAG's timetable has failed: {cause}"))),
        };
        let accepted = reply.as_ref().ok().filter(|_| is_recorded);
        self.unsaved.audit.extend(accepted.and_then(|reply| command.audit_entry(reply, &author, now)));
        if let (Some(request), Ok(reply)) = (terms.request, &reply)
            && reply.follows_a_change()
        {
            self.unsaved.replies.insert(request, reply.clone());
        }
        if let Ok(Reply::Why(reasons)) = &mut reply
            && self.events.has_backlog()
        {
            let text = format!("the scheduler still has {} stored events to read", self.events.unread());
            reasons.insert(0, Reason::general(text));
        }
        match (command.dag().filter(|dag| self.engine.sliced.is_busy(dag)), reply) {
            (Some(dag), Ok(reply @ (Reply::Affected(_) | Reply::Backfill(_)))) => {
                self.replies_to_hold.push(Held { dag: dag.clone(), reply, sender, expires_at });
            }
            (_, reply) => self.replies.push((sender, reply)),
        }
        Ok(())
    }

    /// Commits the engine's batch, and then each batch that the answers to its questions lead to.
    async fn commit(&mut self, environment: &mut E) -> Result<(), E::Error> {
        loop {
            let now = environment.now();
            let Batch { mut changes, mut effects, finished_work } = self.engine.take_batch(now);
            let Unsaved { events, watch_updates, dead_letters, audit, replies, problems, submitters, .. } =
                std::mem::replace(&mut self.unsaved, Unsaved::new());
            // A command that found nothing to change, such as a pause of a paused DAG, leaves no entry.
            if !audit.is_empty() && changes != Changes::default() {
                changes.audit = audit;
            }
            changes.replies = replies;
            changes.events.extend(events);
            changes.feed.extend(dead_letters.into_iter().map(|letter| FeedItem::DeadLetter(Box::new(letter))));
            if !changes.events.is_empty() {
                self.events.note_new_events();
            }
            let committed = environment.commit(Writes { changes, watch_updates, problems }, now).await?;

            let questions = std::mem::take(&mut effects.questions);
            environment.release(effects, committed);
            for sender in submitters {
                environment.confirm(sender);
            }
            for (sender, reply) in self.replies.drain(..) {
                environment.answer_command(sender, Ok(reply));
            }
            for held in self.replies_to_hold.drain(..) {
                self.held.add(held);
            }
            self.held.send_due(&finished_work, environment);
            if questions.is_empty() {
                return Ok(());
            }
            for question in questions {
                let answer = environment.answer_question(question).await?;
                self.engine.handle(Input::Answer(answer), environment.now());
            }
        }
    }
}

/// Tells a command's sender of the error that kept the command from being carried out, and returns that error.
fn refuse<E: Environment>(environment: &mut E, sender: E::Commander, error: E::Error) -> E::Error {
    environment.answer_command(sender, Err(CommandFailure::NotCarriedOut(error.to_string())));
    error
}
