//! All that the scheduler's loop needs from outside. pitot-scheduler provides it from the store and the bus, and the
//! simulation provides it from memory.

use std::time::Duration;

use pitot_model::Name;
use pitot_model::cluster::Membership;
use pitot_model::definition::{Problem, ProjectFile};
use pitot_model::record::{Event, EventSeq, RunKey, WatchUpdate};
use pitot_model::scheduling::{
    Answer, Changes, CommandAnswer, Definitions, Question, Recall, Reply, Resting, StoredRun, Submission, TimedCommand,
    TimetableAnswer, TimetableQuestion,
};
use pitot_model::time::Time;

use crate::Effects;

/// A message for the scheduler, with the way to answer its sender.
pub enum Message<E: Environment> {
    /// Their sender repeats them until it gets a confirmation.
    Submissions(Vec<Submission>, E::Submitter),
    /// Its sender sends it once, and waits for the answer.
    Command(Box<TimedCommand>, E::Commander),
}

/// The next stored events, in the store's order.
pub struct EventPage {
    /// Empty if there are none.
    pub events: Vec<Event>,
    /// Whether a limit on the page's size ended it, so that more events may follow.
    pub has_more: bool,
}

/// What one transaction writes.
#[derive(Default)]
pub struct Writes {
    /// The engine's decisions, and the events that watchers have found.
    pub changes: Changes,
    /// What the watchers must remember of those events.
    pub watch_updates: Vec<WatchUpdate>,
    /// Replaces the stored problems of the DAG folder.
    pub problems: Option<Vec<Problem>>,
}

/// The clock, the bus, the DAG folder and the store, as the loop sees them. It makes no decisions.
pub trait Environment: Sized {
    /// A failure of the store. Any such failure ends the scheduler's term.
    type Error: std::fmt::Display;
    /// The sender of a [`Message::Submissions`].
    type Submitter;
    /// The sender of a [`Message::Command`].
    type Commander;
    /// What [`Self::release`] must know of the commit before it.
    type Committed;

    /// The wall clock.
    fn now(&self) -> Time;
    /// The time since some fixed moment, by a clock that nobody sets.
    fn uptime(&self) -> Duration;

    /// The name of this process. A worker with that name runs inside it.
    fn node(&self) -> &str;
    /// Whether heartbeats can reach this process at present.
    fn can_hear_workers(&self) -> bool;
    /// Takes a message that has arrived, without waiting for one.
    fn next_message(&mut self) -> Option<Message<Self>>;
    /// Whether a notice of new events has arrived since the last call. Notices can be lost.
    fn take_event_notice(&mut self) -> bool;
    /// Tells the workers, the triggerers and the subscribers what a commit means for them.
    fn release(&mut self, effects: Effects, committed: Self::Committed);
    /// Tells a sender that its submissions have been committed.
    fn confirm(&mut self, sender: Self::Submitter);
    /// Tells a sender what has become of its command.
    fn answer_command(&mut self, sender: Self::Commander, answer: CommandAnswer);

    /// The projects' definitions and problems, if they have changed. The first call of a term always returns them.
    fn take_definitions(&mut self) -> Option<(Definitions, Vec<Problem>)>;
    /// Has a project read again soon.
    fn request_scan(&mut self, project: &str);
    /// Whether the latest definitions hold `file` as it was at the uptime `since`, or later.
    fn has_read_file(&self, file: &ProjectFile, since: Duration) -> bool;

    /// Puts a question to a timetable in Python, without waiting for the answer.
    fn ask_timetable(&mut self, question: TimetableQuestion);
    /// Takes an answer to a question of this term, if one has arrived.
    fn next_timetable_answer(&mut self) -> Option<TimetableAnswer>;

    /// Whether other processes write to the store.
    fn is_store_shared(&self) -> bool;
    /// No event that has been acknowledged has a higher number than this.
    fn last_event(&mut self) -> impl Future<Output = Result<EventSeq, Self::Error>>;
    /// The same, after waiting for the publisher whose commit is under way, if there is one.
    fn last_event_once_committed(&mut self) -> impl Future<Output = Result<EventSeq, Self::Error>>;
    /// Reads at most `limit` events that follow the event `after`.
    fn read_events(&mut self, after: EventSeq, limit: usize) -> impl Future<Output = Result<EventPage, Self::Error>>;
    /// Reads which triggerers hold a lease.
    fn membership(&mut self) -> impl Future<Output = Result<Membership, Self::Error>>;
    /// Reads the runs that a command names. Retention spares them until the next commit, and no longer.
    fn recall(&mut self, recall: Recall<'_>) -> impl Future<Output = Result<Vec<StoredRun>, Self::Error>>;
    /// Reads runs that only wait, as the last commit left them.
    fn resting_runs(&mut self, which: Resting<'_>) -> impl Future<Output = Result<Vec<StoredRun>, Self::Error>>;
    /// Reads the first `limit` deadlines of such runs, in their order.
    fn first_ends_of_rest(&mut self, limit: usize) -> impl Future<Output = Result<Vec<(Time, RunKey)>, Self::Error>>;
    /// Reads the reply that a request got when it was carried out, if it has been.
    fn kept_reply(&mut self, request: &Name) -> impl Future<Output = Result<Option<Reply>, Self::Error>>;
    /// Looks up what the engine asks about history.
    fn answer_question(&mut self, question: Question) -> impl Future<Output = Result<Answer, Self::Error>>;
    /// Commits all of `writes` or nothing. It fails if another scheduler has taken the lead.
    fn commit(&mut self, writes: Writes, now: Time) -> impl Future<Output = Result<Self::Committed, Self::Error>>;
    /// Whether a commit that failed with `error` may have taken effect all the same.
    fn may_have_committed(error: &Self::Error) -> bool;
}
