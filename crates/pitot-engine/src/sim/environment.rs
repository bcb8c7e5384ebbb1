//! The world as the scheduler's loop sees it.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::TimeDelta;
use fastrand::Rng;
use pitot_model::cluster::Membership;
use pitot_model::definition::Problem;
use pitot_model::record::{EventSeq, RunKey};
use pitot_model::scheduling::{
    Answer, CommandAnswer, Definitions, Question, Recall, Reply, Resting, StoredRun, TimetableAnswer, TimetableQuestion,
};
use pitot_model::time::{ClockGuard, Time, between};

use super::build::START;
use super::generate::one_in;
use super::{World, audit};
use crate::{Effects, Environment, EventPage, Message, Writes};

/// A way for a commit to fail.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum CommitFault {
    #[error("the store refused the commit")]
    Refused,
    /// The commit takes effect, and its effects are never released.
    #[error("the store's answer was lost")]
    AnswerLost,
}

/// What can happen between any two of the loop's calls to the store.
pub struct Disorder {
    rng: Rng,
    /// For this many more calls, a sweep is likely. It does most harm soon after a finished run was recalled.
    calls_at_risk: u32,
}

impl Disorder {
    pub fn new(rng: Rng) -> Self {
        Self { rng, calls_at_risk: 0 }
    }
}

/// The scheduler's view of the time.
#[derive(Default)]
pub struct Clock {
    /// How far the wall clock is off, and the true time at which it is set right again.
    jump: Option<(TimeDelta, Time)>,
}

impl Clock {
    pub fn jump(&mut self, by: TimeDelta, until: Time) {
        self.jump = Some((by, until));
    }
}

impl World {
    fn meanwhile(&mut self) {
        let Some(Disorder { rng, calls_at_risk }) = &mut self.disorder else { return };
        if one_in(rng, 8) {
            self.store.finish_publishing();
        }
        if one_in(rng, if *calls_at_risk > 0 { 3 } else { 200 }) {
            self.store.sweep();
        }
        *calls_at_risk = calls_at_risk.saturating_sub(1);
    }
}

impl Environment for World {
    type Error = CommitFault;
    type Submitter = u64;
    type Commander = u64;
    type Committed = ();

    /// A jump passes through the guard that the real scheduler reads its clock with.
    fn now(&self) -> Time {
        let Some((error, _)) = self.clock.jump.filter(|(_, until)| self.now < *until) else { return self.now };
        let mut guard = ClockGuard::NEW;
        guard.read(self.now, self.uptime());
        guard.read(self.now + error, self.uptime())
    }

    fn uptime(&self) -> Duration {
        between(START, self.now)
    }

    fn node(&self) -> &str {
        "scheduler"
    }

    fn can_hear_workers(&self) -> bool {
        true
    }

    fn next_message(&mut self) -> Option<Message<Self>> {
        self.inbox.pop_front()
    }

    fn take_event_notice(&mut self) -> bool {
        std::mem::take(&mut self.has_event_notice)
    }

    fn release(&mut self, effects: Effects, (): ()) {
        self.runners.hear(&effects);
        assert_eq!(self.runners.waits, self.store.deferred(), "the triggerer was not told of every wait");
    }

    fn confirm(&mut self, report: u64) {
        self.unconfirmed.remove(&report);
    }

    fn answer_command(&mut self, command: u64, answer: CommandAnswer) {
        self.commands.receive_answer(command, answer, &self.store);
    }

    fn take_definitions(&mut self) -> Option<(Definitions, Vec<Problem>)> {
        std::mem::take(&mut self.has_new_definitions).then(|| (self.folder.clone(), Vec::new()))
    }

    fn request_scan(&mut self, _: &str) {}

    fn has_read_file(&self, _: &pitot_model::definition::ProjectFile, _: Duration) -> bool {
        true
    }

    fn ask_timetable(&mut self, question: TimetableQuestion) {
        self.timetables.ask(question);
    }

    fn next_timetable_answer(&mut self) -> Option<TimetableAnswer> {
        self.timetables.next_answer(self.now)
    }

    fn is_store_shared(&self) -> bool {
        true
    }

    async fn last_event(&mut self) -> Result<EventSeq, CommitFault> {
        self.meanwhile();
        Ok(self.store.last_event())
    }

    async fn last_event_once_committed(&mut self) -> Result<EventSeq, CommitFault> {
        self.store.finish_publishing();
        Ok(self.store.last_event())
    }

    async fn read_events(&mut self, after: EventSeq, limit: usize) -> Result<EventPage, CommitFault> {
        let limit = limit.min(self.events_per_read);
        let events = Vec::from_iter(self.store.events_after(after).iter().take(limit).cloned());
        self.meanwhile();
        Ok(EventPage { has_more: events.len() == limit, events })
    }

    async fn membership(&mut self) -> Result<Membership, CommitFault> {
        Ok(Membership::default())
    }

    async fn kept_reply(&mut self, request: &pitot_model::Name) -> Result<Option<Reply>, CommitFault> {
        Ok(self.store.replies.get(request).cloned())
    }

    async fn recall(&mut self, recall: Recall<'_>) -> Result<Vec<StoredRun>, CommitFault> {
        let runs = self.store.recall(recall);
        self.store.spare(&runs);
        if let Some(disorder) = &mut self.disorder
            && runs.iter().any(|stored| stored.run.state.is_finished())
        {
            disorder.calls_at_risk = 3;
        }
        self.meanwhile();
        Ok(runs)
    }

    async fn resting_runs(&mut self, which: Resting<'_>) -> Result<Vec<StoredRun>, CommitFault> {
        Ok(self.store.resting_runs(which))
    }

    async fn first_ends_of_rest(&mut self, limit: usize) -> Result<Vec<(Time, RunKey)>, CommitFault> {
        let ends = BTreeSet::from_iter(self.store.resting().filter_map(|run| Some((run.rests_until?, run.key))));
        Ok(ends.into_iter().take(limit).collect())
    }

    async fn answer_question(&mut self, question: Question) -> Result<Answer, CommitFault> {
        Ok(self.store.answer(question))
    }

    async fn commit(&mut self, Writes { changes, problems, .. }: Writes, now: Time) -> Result<(), CommitFault> {
        assert_eq!(now, self.now, "a commit is dated by a wrong clock");
        self.meanwhile();
        let fault = self.commit_fault.take();
        if fault != Some(CommitFault::Refused) {
            let admitted = audit::before_commit(&self.store, &changes);
            self.store.apply(&changes, now);
            audit::after_commit(&self.store, &changes, &admitted, &self.runners);
            if let Some(problems) = problems {
                self.problems = problems;
            }
            self.latest_time = self.latest_time.max(now);
        }
        fault.map_or(Ok(()), Err)
    }

    fn may_have_committed(fault: &CommitFault) -> bool {
        *fault == CommitFault::AnswerLost
    }
}
