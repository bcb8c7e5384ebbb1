//! Commands that wait for the scheduler to catch up with what their senders had seen. All other work goes on meanwhile.

use std::collections::VecDeque;
use std::time::Instant;

use pitot_bus::{CommandAnswer, CommandFailure, Request, TimedCommand};
use pitot_model::Name;
use pitot_model::record::EventSeq;
use pitot_model::time::Time;

use crate::event_reader::EventReader;
use crate::folder::Followed;

pub type CommandRequest = Request<TimedCommand, CommandAnswer>;

#[derive(Default)]
pub struct WaitingCommands(VecDeque<Waiting>);

struct Waiting {
    request: CommandRequest,
    /// The last event that was acknowledged before the command came.
    after_event: EventSeq,
    /// The file that must be read again first.
    file: Option<Name>,
    arrived: Instant,
}

impl Waiting {
    /// What it still waits for, in words.
    fn obstacle(&self, events: &EventReader, folder: &Followed) -> Option<String> {
        // A question is answered from what is known, rather than after a long backlog.
        let skips_the_backlog = self.request.body.command.only_reads() && events.has_backlog();
        if !events.has_read(self.after_event) && !skips_the_backlog {
            return Some(format!("the scheduler still has {} earlier events to read", events.unread()));
        }
        let unread_file = self.file.as_ref().filter(|file| !folder.has_read(file, self.arrived));
        unread_file.map(|file| format!("{file} is still being loaded"))
    }
}

impl WaitingCommands {
    pub fn add(&mut self, request: CommandRequest, after_event: EventSeq, file: Option<Name>) {
        self.0.push_back(Waiting { request, after_event, file, arrived: Instant::now() });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_one_ready(&self, events: &EventReader, folder: &Followed) -> bool {
        self.0.iter().any(|waiting| waiting.obstacle(events, folder).is_none())
    }

    /// Takes the oldest command that waits for nothing more.
    pub fn take_ready(&mut self, events: &EventReader, folder: &Followed) -> Option<CommandRequest> {
        let ready = self.0.iter().position(|waiting| waiting.obstacle(events, folder).is_none())?;
        self.0.remove(ready).map(|waiting| waiting.request)
    }

    pub fn refuse_expired(&mut self, now: Time, events: &EventReader, folder: &Followed) {
        while let Some(waiting) = self.0.pop_front_if(|waiting| waiting.request.body.expires_at <= now) {
            let cause = waiting.obstacle(events, folder).unwrap_or_else(|| "the scheduler is too busy".to_owned());
            waiting.request.answer.send(Err(CommandFailure::NotCarriedOut(cause)));
        }
    }

    pub fn refuse_all(&mut self, cause: &str) {
        for waiting in self.0.drain(..) {
            waiting.request.answer.send(Err(CommandFailure::NotCarriedOut(cause.to_owned())));
        }
    }
}
