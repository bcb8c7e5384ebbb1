//! An engine with all that surrounds it, driven as the scheduler drives it, on a clock that the test moves.
//! Every commit is audited, so each test also checks the engine's promises.

mod actions;
mod audit;
pub mod build;
mod crew;
mod inspection;
mod queries;
mod store;
mod view;

use std::time::Duration;

use crew::Crew;
use store::Store;

use crate::timers::Timer;
use crate::{Command, Definitions, Effects, Engine, Input, Refusal, Reply, Report};
use pitot_model::definition::Dag;
use pitot_model::time::Time;

/// More turns than any test needs at one instant. An engine that takes them all is spinning.
const TURNS: usize = 5_000;

pub struct World {
    pub now: Time,
    pub store: Store,
    pub crew: Crew,
    engine: Engine,
    folder: Definitions,
    /// Reports that the engine has had since the last commit. Their senders repeat them after a crash.
    unconfirmed: Vec<Report>,
    latest_commit: Time,
}

impl World {
    /// With one large worker that serves every queue.
    pub fn new(dags: impl IntoIterator<Item = Dag>) -> Self {
        let mut world = Self::without_workers(dags);
        world.add_worker("main", 100, &["*"]);
        world
    }

    pub fn without_workers(dags: impl IntoIterator<Item = Dag>) -> Self {
        let now = build::START;
        let store = Store::default();
        let engine = Engine::restore(store.snapshot(), now);
        let folder = Definitions::default();
        let mut world =
            Self { now, store, crew: Crew::default(), engine, folder, unconfirmed: Vec::new(), latest_commit: now };
        world.define(dags);
        world
    }

    pub fn give(&mut self, input: Input) {
        match &input {
            Input::Definitions(folder) => self.folder = folder.clone(),
            Input::Report(Report::Heartbeat(_)) => {}
            Input::Report(report) => self.unconfirmed.push(report.clone()),
            _ => {}
        }
        self.engine.handle(input, self.now);
    }

    pub fn read_events(&mut self, limit: usize) {
        let unread = self.store.events_after(self.engine.cursor().folded);
        Vec::from_iter(unread.iter().take(limit).cloned()).into_iter().for_each(|event| self.give(Input::Event(event)));
    }

    fn is_behind(&self) -> bool {
        !self.store.events_after(self.engine.cursor().folded).is_empty()
    }

    /// Fires the timers that are due, short of any that would overtake an unread event.
    pub fn tick(&mut self) {
        let last_read = || self.store.event(self.engine.cursor().folded).map_or(build::START, |last| last.stored_at);
        self.give(Input::FireTimers { through: if self.is_behind() { last_read() } else { self.now } });
    }

    /// Commits one batch, and gives its effects unreleased.
    pub fn commit_batch(&mut self) -> Effects {
        let batch = self.engine.take_batch(self.now);
        let admitted = audit::before_commit(&self.store, &batch.changes);
        self.store.apply(&batch.changes, self.now);
        audit::after_commit(&self.store, &batch.changes, &admitted, &self.crew);
        self.latest_commit = self.latest_commit.max(self.now);
        // After the clock was set back, the engine corrects the dates in its own copy of the records.
        if self.latest_commit == self.now {
            inspection::assert_mirrors(&self.engine, &self.store);
        }
        batch.effects
    }

    /// Gives whether there were questions, whose answers call for another batch.
    pub fn release(&mut self, effects: Effects) -> bool {
        self.unconfirmed.clear();
        self.crew.hear(&effects);
        assert_eq!(self.crew.waits, self.store.deferred(), "the triggerer was not told of every wait");
        for question in &effects.questions {
            self.give(Input::Answer(self.store.answer(question.clone())));
        }
        !effects.questions.is_empty()
    }

    pub fn commit(&mut self) {
        for _ in 0..TURNS {
            let effects = self.commit_batch();
            if !self.release(effects) {
                return;
            }
        }
        panic!("the engine never stops asking");
    }

    /// Loses all that is not committed. As in the scheduler, inputs may reach the new engine before its first batch.
    pub fn crash(&mut self) {
        self.engine = Engine::restore(self.store.snapshot(), self.now);
        self.crew.reports.splice(..0, self.unconfirmed.drain(..));
        self.crew.waits = self.store.deferred();
        self.give(Input::Definitions(self.folder.clone()));
    }

    pub fn restart(&mut self) {
        self.crash();
        self.crew.beat();
        self.settle();
    }

    /// Gives a command, and leaves its batch open.
    pub fn begin_command(&mut self, command: Command) -> Result<Reply, Refusal> {
        if !matches!(command, Command::Trigger { .. }) {
            self.read_events(usize::MAX);
            self.commit();
        }
        let recalled = self.store.recall(command.recall());
        self.engine.command(command, recalled, self.now)
    }

    pub fn command(&mut self, command: Command) -> Result<Reply, Refusal> {
        let reply = self.begin_command(command);
        self.commit();
        self.settle();
        reply
    }

    /// Goes on until nothing more happens at this instant. Tasks that workers take stay running until they are ended.
    pub fn settle(&mut self) {
        for _ in 0..TURNS {
            self.read_events(2_000);
            std::mem::take(&mut self.crew.reports).into_iter().for_each(|report| self.give(Input::Report(report)));
            self.tick();
            self.commit();
            self.crew.act(&self.store, self.now);
            let is_due = self.engine.next_deadline().is_some_and(|deadline| deadline <= self.now);
            if !is_due && !self.is_behind() && self.crew.reports.is_empty() {
                return;
            }
        }
        panic!("the engine never comes to rest");
    }

    /// Lets time pass, jumping from one deadline to the next.
    pub fn advance(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.now = self.next_deadline().map_or(end, |deadline| deadline.clamp(self.now, end));
            self.crew.beat();
            self.settle();
        }
    }

    /// The leases of workers that answer are left out, since each jump begins with their heartbeats.
    fn next_deadline(&self) -> Option<Time> {
        let is_renewed = |timer: &Timer| matches!(timer, Timer::Worker(id) if self.crew.answers(id));
        let of_engine = self.engine.timers.iter().find(|(_, timer)| !is_renewed(timer)).map(|(at, _)| *at);
        self.crew.waits.iter().filter_map(|&wait| self.store.deadline(wait)).chain(of_engine).min()
    }
}
