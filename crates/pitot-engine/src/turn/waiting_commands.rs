//! Commands that wait for the scheduler to catch up with what their senders had seen. All other work goes on meanwhile.

use std::collections::VecDeque;
use std::time::Duration;

use pitot_model::definition::ProjectFile;
use pitot_model::record::EventSeq;
use pitot_model::scheduling::{CommandFailure, TimedCommand, TimetableAnswer};
use pitot_model::timetable::PlannedRun;

use super::Environment;
use super::event_reader::EventReader;
use crate::sliced::Sliced;

/// The oldest command comes first.
pub struct WaitingCommands<E: Environment>(VecDeque<Waiting<E>>);

pub struct Waiting<E: Environment> {
    pub command: TimedCommand,
    pub sender: E::Commander,
    /// The last event that was acknowledged before the command came.
    pub after_event: EventSeq,
    /// The file that must be read again first.
    pub file: Option<ProjectFile>,
    /// The uptime at which the command came.
    pub arrived: Duration,
    /// The number of the question to a timetable in Python that must be answered first.
    pub question: Option<u64>,
    /// The answer to that question.
    pub planned: Option<Result<Vec<PlannedRun>, String>>,
}

impl<E: Environment> Waiting<E> {
    /// What the command still waits for, in words.
    fn obstacle(&self, events: &EventReader, sliced: &Sliced, environment: &E) -> Option<String> {
        let command = &self.command.command;
        if let Some(dag) = command.dag().filter(|dag| !command.only_reads() && sliced.is_busy(dag)) {
            return Some(format!("the scheduler is still working through the backlog of DAG {dag}"));
        }
        // A question is answered from what is known, rather than after a long backlog.
        let skips_the_backlog = command.only_reads() && events.has_backlog();
        if !events.has_read(self.after_event) && !skips_the_backlog {
            return Some(format!("the scheduler still has {} earlier events to read", events.unread()));
        }
        if self.question.is_some() && self.planned.is_none() {
            return Some("the DAG's timetable has not answered yet".to_owned());
        }
        let unread_file = self.file.as_ref().filter(|file| !environment.has_read_file(file, self.arrived));
        unread_file.map(|file| format!("{} is still being loaded", file.path))
    }
}

impl<E: Environment> WaitingCommands<E> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn add(&mut self, waiting: Waiting<E>) {
        self.0.push_back(waiting);
    }

    /// Hands an answer to the command that waits for it. Returns the answer if no command does.
    pub fn offer(&mut self, answer: TimetableAnswer) -> Option<TimetableAnswer> {
        let Some(waiting) = self.0.iter_mut().find(|waiting| waiting.question == Some(answer.number)) else {
            return Some(answer);
        };
        waiting.planned = Some(answer.runs);
        None
    }

    pub fn has_one_ready(&self, events: &EventReader, sliced: &Sliced, environment: &E) -> bool {
        self.0.iter().any(|waiting| waiting.obstacle(events, sliced, environment).is_none())
    }

    /// Takes the oldest command that waits for nothing more.
    pub fn take_ready(&mut self, events: &EventReader, sliced: &Sliced, environment: &E) -> Option<Waiting<E>> {
        let ready = self.0.iter().position(|waiting| waiting.obstacle(events, sliced, environment).is_none())?;
        self.0.remove(ready)
    }

    pub fn refuse_expired(&mut self, events: &EventReader, sliced: &Sliced, environment: &mut E) {
        while let Some(waiting) = self.0.pop_front_if(|waiting| waiting.command.expires_at <= environment.now()) {
            let cause =
                waiting.obstacle(events, sliced, environment).unwrap_or_else(|| "the scheduler is too busy".to_owned());
            environment.answer_command(waiting.sender, Err(CommandFailure::NotCarriedOut(cause)));
        }
    }

    pub fn refuse_all(self, cause: &str, environment: &mut E) {
        for waiting in self.0 {
            environment.answer_command(waiting.sender, Err(CommandFailure::NotCarriedOut(cause.to_owned())));
        }
    }
}
