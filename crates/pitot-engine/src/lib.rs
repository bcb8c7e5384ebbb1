//! Every scheduling decision. The engine takes inputs and the time, and gathers a [`Batch`] of changes and effects.
//! Whoever drives it must commit a batch's changes before releasing its effects, and must answer its questions from
//! the store before giving any other input. After a failed commit the engine is stale: restore a new one.

#![warn(missing_docs)]

mod active_run;
mod admission;
mod alerts;
mod backfill;
mod batch;
mod branching;
mod catalog;
mod clearing;
mod control;
mod endings;
mod folding;
mod freshness;
mod inbox;
mod input;
mod lines;
mod mapping;
mod marking;
mod past;
mod plan;
mod requirements;
mod restore;
mod runs;
mod schedule;
#[cfg(test)]
mod sim;
mod slots;
mod tasks;
#[cfg(test)]
mod tests;
mod timers;
mod turn;
mod verdict;
mod version_change;
mod why;
mod workers;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use active_run::ActiveRun;
pub use batch::*;
use catalog::DagEntry;
pub use input::*;
use pitot_model::scheduling::*;
use timers::{Timer, Timers};
pub use turn::{Environment, EventPage, Leader, Message, TermEnd, Writes};

use pitot_model::record::{DatasetRecord, InstanceIndex, RunKey};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name, WorkerId};

#[derive(Default)]
pub struct Engine {
    now: Time,
    restored_at: Time,
    cursor: Cursor,
    dags: BTreeMap<DagId, DagEntry>,
    datasets: BTreeMap<DatasetName, DatasetRecord>,
    /// The DAGs that each dataset triggers.
    listeners: HashMap<DatasetName, Vec<DagId>>,
    /// Unfinished runs, and finished ones until their batch is taken.
    runs: HashMap<RunKey, Box<ActiveRun>>,
    /// The bytes of `conf` in `runs`.
    conf_bytes: usize,
    awaited: requirements::Awaited,
    /// The runs that depend on each run as their past.
    followers: HashMap<RunKey, BTreeSet<RunKey>>,
    slots: slots::Slots,
    workers: BTreeMap<WorkerId, workers::Worker>,
    timers: Timers,
    /// Task instances whose standing may have changed. A queue, so that a long chain needs no deep recursion.
    to_evaluate: VecDeque<(RunKey, InstanceIndex)>,
    /// DAGs that may be able to make or start a run.
    dags_to_review: BTreeSet<DagId>,
    batch: Batch,
    dirty: Dirty,
}

impl Engine {
    pub fn handle(&mut self, input: Input, now: Time) {
        self.now = now;
        match input {
            Input::Definitions(definitions) => self.define(definitions),
            Input::Event(event) => self.fold(event),
            Input::Report(Report::Started { attempt, worker }) => self.on_started(attempt, worker),
            Input::Report(Report::Finished { attempt, worker, outcome }) => self.on_finished(attempt, worker, outcome),
            Input::Report(Report::Heartbeat(heartbeat)) => self.on_heartbeat(heartbeat),
            Input::Answer(Answer::HasEvent { run, need, found }) => self.on_event_found(run, &need, found),
            Input::Answer(Answer::HasRun { dag, tick, run_id, found }) => {
                self.on_tick_checked(&dag, tick, run_id, found)
            }
            Input::Answer(Answer::PreviousRun { run, previous }) => self.on_previous_found(run, previous),
            Input::ExtendWorkerLeases { node } => self.extend_worker_leases(node.as_deref()),
            // A clock that is set back must not fire timers that would only be set again.
            Input::FireTimers { through } => self.fire_timers(through.min(now)),
        }
        self.evaluate_all();
    }

    /// Starts whatever can start, and gives all that was decided since the last batch.
    pub fn take_batch(&mut self, now: Time) -> Batch {
        self.now = now;
        self.start_runs();
        self.dispatch();
        self.seal_batch()
    }

    /// When to give the next [`Input::FireTimers`] and take a batch, if no other input comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        if self.dags_to_review.is_empty() { self.timers.next() } else { Some(self.now) }
    }

    /// Whether an [`Input::FireTimers`] through `now` would fire a timer.
    pub fn has_timer_due(&self, now: Time) -> bool {
        self.timers.next().is_some_and(|at| at <= now)
    }

    /// The file that defines a DAG, relative to the DAG folder.
    pub fn file_of(&self, dag: &str) -> Option<&Name> {
        self.dags.get(dag).map(|entry| &entry.record.file)
    }

    /// How many workers are alive.
    pub fn worker_count(&self) -> usize {
        self.workers.len()
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    fn fire_timers(&mut self, through: Time) {
        while let Some(timer) = self.timers.pop_due(through) {
            match timer {
                Timer::Task(run, instance_index) => self.on_task_due(run, instance_index),
                Timer::Run(run) => self.on_run_due(run, through),
                Timer::Schedule(dag) => self.on_schedule_due(dag),
                Timer::Expiry(dag) => self.on_expiry_due(&dag, through),
                Timer::Freshness(dataset) => self.on_late(&dataset),
                Timer::Worker(worker) => self.on_worker_silent(&worker),
            }
            self.evaluate_all();
        }
    }

    fn run(&self, key: RunKey) -> &ActiveRun {
        &self.runs[&key]
    }

    /// Gives a run to be changed, and marks its record for the next batch.
    fn run_to_change(&mut self, key: RunKey) -> &mut ActiveRun {
        self.dirty.runs.push(key);
        self.run_mut(key)
    }

    fn run_mut(&mut self, key: RunKey) -> &mut ActiveRun {
        self.runs.get_mut(&key).expect("a run stays in memory until its last batch is taken")
    }

    fn dag_mut(&mut self, id: &str) -> &mut DagEntry {
        self.dags.get_mut(id).expect("a DAG stays in memory while it has runs or events")
    }
}
