//! A simulated world around the scheduler's real loop: a store, workers, a triggerer, and a clock that the test moves.
//! Every commit and every answer to a command is audited, so each test also checks the engine's promises.

mod actions;
mod audit;
pub mod build;
mod causes;
mod chaos;
mod commands;
mod environment;
mod generate;
mod inspection;
mod properties;
mod queries;
mod records;
mod rollups;
mod runners;
mod store;
mod timetables;
mod view;

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use commands::Commands;
pub use environment::CommitFault;
use environment::{Clock, Disorder};
use pitot_model::definition::{Dag, Problem};
use pitot_model::scheduling::{Command, Definitions, Refusal, Reply, Report, Submission, Terms};
use pitot_model::time::Time;
use runners::Runners;
use store::Store;
use timetables::Timetables;

use crate::{Engine, Input, Leader, Message};

/// More turns than any test needs at one instant. A loop that takes them all is spinning.
const TURNS: usize = 5_000;

pub struct World {
    /// The true time.
    pub now: Time,
    pub store: Store,
    pub runners: Runners,
    pub timetables: Timetables,
    /// The stored problems.
    pub problems: Vec<Problem>,
    /// The most events that one read returns.
    pub events_per_read: usize,
    /// How much of a backlog one commit takes, if not the usual amount.
    pub slice: Option<usize>,
    /// What goes wrong with the next commit.
    pub commit_fault: Option<CommitFault>,
    /// `None` only while it takes a turn.
    leader: Option<Leader<World>>,
    clock: Clock,
    /// Set in a world where things also happen in the middle of a turn.
    disorder: Option<Disorder>,
    folder: Definitions,
    has_new_definitions: bool,
    has_event_notice: bool,
    inbox: VecDeque<Message<World>>,
    /// The reports that have been sent and not confirmed, by number. Their senders repeat them after a crash.
    unconfirmed: BTreeMap<u64, Report>,
    reports_sent: u64,
    commands: Commands,
    /// No record is dated later than this.
    latest_time: Time,
    /// An engine that starts after the clock was set back corrects the dates in its own copy of the records.
    has_corrected_dates: bool,
}

impl World {
    /// A world with one large worker that serves every queue.
    pub fn new(dags: impl IntoIterator<Item = Dag>) -> Self {
        let mut world = Self::without_workers(dags);
        world.add_worker("main", 100, &["*"]);
        world
    }

    pub fn without_workers(dags: impl IntoIterator<Item = Dag>) -> Self {
        let store = Store::default();
        let mut world = Self {
            now: build::START,
            leader: Some(Leader::new(store.snapshot(), build::START)),
            store,
            runners: Runners::default(),
            timetables: Timetables::default(),
            problems: Vec::new(),
            events_per_read: usize::MAX,
            slice: None,
            commit_fault: None,
            clock: Clock::default(),
            disorder: None,
            folder: Definitions::default(),
            has_new_definitions: false,
            has_event_notice: false,
            inbox: VecDeque::new(),
            unconfirmed: BTreeMap::new(),
            reports_sent: 0,
            commands: Commands::default(),
            latest_time: build::START,
            has_corrected_dates: false,
        };
        world.define(dags);
        world
    }

    fn engine(&self) -> &Engine {
        self.leader.as_ref().expect("no turn is under way").engine()
    }

    /// Hands the engine an input that the loop would not send, to show that the engine withstands it.
    pub fn give(&mut self, input: Input) {
        self.leader.as_mut().expect("no turn is under way").engine_mut().handle(input, self.now);
    }

    /// Changes the DAG folder. The scheduler sees that in its next turn.
    pub fn save_folder(&mut self, folder: Definitions) {
        self.folder = folder;
        self.has_new_definitions = true;
    }

    pub fn send_report(&mut self, report: Report) {
        self.reports_sent += 1;
        // A heartbeat is not repeated, since the next one follows anyway.
        if !matches!(report, Report::Heartbeat(_)) {
            self.unconfirmed.insert(self.reports_sent, report.clone());
        }
        self.inbox.push_back(Message::Submissions(vec![Submission::Report(report)], self.reports_sent));
    }

    /// Lets the scheduler take one turn, and start afresh if that ends its term. Returns whether it could now sleep.
    pub fn turn(&mut self) -> bool {
        let mut leader = self.leader.take().expect("no turn is under way");
        leader.engine_mut().pace.fixed_slice = self.slice;
        self.commands.begin_turn(self.now, &self.store);
        let Poll::Ready(outcome) = pin!(leader.turn(self)).poll(&mut Context::from_waker(Waker::noop())) else {
            panic!("nothing in the simulation waits");
        };
        match outcome {
            Ok(sleep) => {
                if !self.has_corrected_dates {
                    inspection::assert_mirrors(leader.engine(), &self.store);
                }
                self.commands.end_turn();
                self.leader = Some(leader);
                !sleep.is_zero()
            }
            Err(end) => {
                leader.resign(self, Some(&end));
                self.crash();
                false
            }
        }
    }

    /// Ends the scheduler without warning, and starts another. All that was not committed is lost.
    pub fn crash(&mut self) {
        self.leader = Some(Leader::new(self.store.snapshot(), self.now));
        self.has_new_definitions = true;
        self.has_corrected_dates = self.latest_time > self.now;
        self.inbox.clear();
        self.timetables.forget_questions();
        self.commands.give_up();
        self.runners.reports.splice(..0, std::mem::take(&mut self.unconfirmed).into_values());
        self.runners.waits = self.store.deferred();
    }

    pub fn restart(&mut self) {
        self.crash();
        self.runners.beat();
        self.settle();
    }

    /// Sends a command, and lets the world come to rest.
    pub fn command(&mut self, command: Command) -> Result<Reply, Refusal> {
        self.command_on(Terms::default(), command)
    }

    pub fn command_on(&mut self, terms: Terms, command: Command) -> Result<Reply, Refusal> {
        let number = self.send_command_on(terms, command);
        self.settle();
        self.commands.take_answer(number).expect("the command is answered").expect("the command reaches the engine")
    }

    /// Goes on until nothing more happens at this instant. Tasks that workers take stay running until they are ended.
    pub fn settle(&mut self) {
        self.store.finish_publishing();
        self.has_event_notice = true;
        for _ in 0..TURNS {
            for report in std::mem::take(&mut self.runners.reports) {
                self.send_report(report);
            }
            let could_sleep = self.turn();
            self.runners.act(&self.store, self.now);
            if could_sleep && self.inbox.is_empty() && self.runners.reports.is_empty() && self.timetables.is_quiet() {
                return;
            }
        }
        panic!("the scheduler never comes to rest");
    }

    /// Lets time pass, jumping from one deadline to the next.
    pub fn advance(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.now = self.next_deadline().map_or(end, |deadline| deadline.clamp(self.now, end));
            self.runners.beat();
            self.settle();
        }
    }

    /// The leases of workers that answer are left out, since each jump begins with their heartbeats.
    fn next_deadline(&self) -> Option<Time> {
        let of_engine = inspection::next_timer(self.engine(), |worker| self.runners.answers(worker));
        self.runners.waits.iter().filter_map(|&wait| self.store.deadline(wait)).chain(of_engine).min()
    }
}
