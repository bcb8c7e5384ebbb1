//! The people who send commands, and the promises that each answer must keep.

use std::collections::BTreeMap;
use std::time::Duration;

use pitot_model::record::EventSeq;
use pitot_model::scheduling::{Command, CommandAnswer, CommandFailure, Terms, TimedCommand};
use pitot_model::time::Time;

use super::World;
use super::store::Store;
use crate::Message;

const TIME_TO_LIVE: Duration = Duration::from_secs(25);
/// A question arrives in one turn, and is answered at the latest in the next, after one more read of events.
const TURNS_FOR_A_QUESTION: u32 = 2;

#[derive(Default)]
pub struct Commands {
    sent: u64,
    unanswered: BTreeMap<u64, Sent>,
    answers: BTreeMap<u64, CommandAnswer>,
}

struct Sent {
    command: Command,
    expires_at: Time,
    /// The last event that had been acknowledged when the command was sent.
    last_event: EventSeq,
    /// Whether a turn has begun after `expires_at`.
    has_expired: bool,
    turns: u32,
}

impl World {
    /// Sends a command, which the scheduler takes in its next turn. Returns the command's number.
    pub fn send_command(&mut self, command: Command) -> u64 {
        self.send_command_on(Terms::default(), command)
    }

    pub fn send_command_on(&mut self, terms: Terms, command: Command) -> u64 {
        let expires_at = self.now + TIME_TO_LIVE;
        let last_event = self.store.events.last().map_or(0, |event| event.seq);
        let commands = &mut self.commands;
        commands.sent += 1;
        let sent = Sent { command: command.clone(), expires_at, last_event, has_expired: false, turns: 0 };
        commands.unanswered.insert(commands.sent, sent);
        let author = pitot_model::record::Author::named(format!("sender {}", commands.sent));
        self.inbox
            .push_back(Message::Command(Box::new(TimedCommand { command, author, terms, expires_at }), commands.sent));
        commands.sent
    }
}

impl Commands {
    pub fn begin_turn(&mut self, now: Time, store: &Store) {
        for sent in self.unanswered.values_mut() {
            sent.turns += 1;
            // A command that was carried out in time may be answered only now, if its work is still going on.
            let is_busy = sent.command.dag().and_then(|dag| store.dags.get(dag)?.sliced_work.as_ref()).is_some();
            sent.has_expired |= sent.expires_at <= now && !is_busy;
        }
    }

    pub fn end_turn(&self) {
        for sent in self.unanswered.values().filter(|sent| sent.command.only_reads()) {
            assert!(sent.turns < TURNS_FOR_A_QUESTION, "{:?} waits behind a backlog", sent.command);
        }
    }

    /// The senders of unanswered commands learn only that the outcome is unknown.
    pub fn give_up(&mut self) {
        self.unanswered.clear();
    }

    pub fn receive_answer(&mut self, number: u64, answer: CommandAnswer, store: &Store) {
        let Sent { command, last_event, has_expired, .. } =
            self.unanswered.remove(&number).expect("a command is answered once");
        match (&answer, &command) {
            (Ok(_), _) => {
                assert!(!has_expired, "{command:?} was carried out after its sender had given up");
                let may_skip_events = command.joins_a_batch() || command.only_reads();
                assert!(may_skip_events || store.cursor.folded >= last_event, "{command:?} overtook an event");
            }
            (Err(CommandFailure::NotCarriedOut(_)), Command::Trigger { dag, run }) => {
                let is_its_own = |conf: Option<&_>| conf.is_some() && conf == run.conf.as_ref();
                assert!(
                    !store.runs_of(dag).any(|run| is_its_own(run.detail.conf())),
                    "{command:?} was refused, but ran"
                );
            }
            (Err(_), _) => {}
        }
        self.answers.insert(number, answer);
    }

    pub fn take_answer(&mut self, number: u64) -> Option<CommandAnswer> {
        self.answers.remove(&number)
    }
}
