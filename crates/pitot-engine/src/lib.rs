//! Makes every scheduling decision. The engine takes inputs and the time, and gathers a [`Batch`] of changes and
//! effects. It must not know the store, the broker or the clock: it does no I/O, and the time is an argument.
//!
//! The caller must commit a batch's changes before releasing its effects, and must answer the batch's questions from
//! the store before giving any other input. After a failed commit the engine is stale: restore a new one.
//!
//! [`Engine`] is made of parts that each keep their own state consistent. Its own methods are the steps that involve
//! several parts.

#![warn(missing_docs)]

mod alerts;
mod batch;
mod catalog;
mod commands;
mod detours;
mod dispatch;
mod events;
mod input;
mod link;
mod pace;
mod restore;
mod runs;
#[cfg(test)]
mod sim;
mod sliced;
mod tasks;
#[cfg(test)]
mod tests;
mod timers;
mod turn;

use std::collections::BTreeSet;

use pitot_model::DagId;
use pitot_model::definition::ProjectFile;
use pitot_model::scheduling::{Answer, Cursor, Definitions, Report};
use pitot_model::time::Time;

use batch::OpenBatch;
pub use batch::{Batch, Effects};
use catalog::Catalog;
use dispatch::Dispatch;
use events::Requirements;
pub use input::Input;
use link::LinkState;
use pace::Pace;
use runs::{ActiveRuns, Followers, Rests, TimetableQuestions};
use sliced::Sliced;
use tasks::EvaluationQueue;
use timers::{Timer, Timers};
pub use turn::{Environment, EventPage, Leader, Message, TermEnd, Writes};

/// The scheduler's state in memory: the definitions, the pending events, the active runs and the workers.
/// Build one with [`Engine::restore`].
#[derive(Default)]
pub struct Engine {
    /// The time of the call in progress.
    now: Time,
    restored_at: Time,
    catalog: Catalog,
    runs: ActiveRuns,
    rests: Rests,
    sliced: Sliced,
    pace: Pace,
    requirements: Requirements,
    followers: Followers,
    dispatch: Dispatch,
    timers: Timers,
    to_evaluate: EvaluationQueue,
    /// The DAGs that may be able to make or start a run.
    dags_to_review: BTreeSet<DagId>,
    timetable_questions: TimetableQuestions,
    link: LinkState,
    batch: OpenBatch,
}

impl Engine {
    /// Applies one input. What follows from it goes into the next batch.
    pub fn handle(&mut self, input: Input, now: Time) {
        self.now = now;
        match input {
            Input::Definitions(definitions) => self.define(&definitions),
            Input::Event(event) => self.fold(event),
            Input::Report(Report::Started { attempt, worker }) => self.on_started(attempt, worker),
            Input::Report(Report::Finished { attempt, worker, outcome }) => self.on_finished(attempt, worker, outcome),
            Input::Report(Report::Heartbeat(heartbeat)) => self.on_heartbeat(heartbeat),
            Input::Answer(Answer::HasEvent { run, need, found }) => self.on_event_found(run, &need, found),
            Input::Answer(Answer::HasRun { dag, tick, run_id, found }) => {
                self.on_tick_checked(&dag, tick, run_id, found)
            }
            Input::Answer(Answer::PreviousRun { run, previous }) => self.on_previous_found(run, previous),
            Input::Answer(Answer::LatestRunsFailed { dag, all_failed }) => {
                if all_failed {
                    // The DAG may have been deleted since the question was asked.
                    _ = self.set_paused(&dag, true);
                }
            }
            Input::Answer(Answer::HasRunsThrough { found: true, .. }) => {}
            Input::Answer(Answer::HasRunsThrough { dag, found: false }) => self.on_runs_purged(&dag),
            Input::ExtendWorkerLeases { node } => self.dispatch.extend_leases(node.as_deref(), now, &mut self.timers),
            // A clock that is set back must not fire timers that would only be set again.
            Input::FireTimers { through } => self.fire_timers(through.min(now)),
        }
        self.evaluate_all();
    }

    /// Starts whatever can start, and returns all that was decided since the last batch.
    pub fn take_batch(&mut self, now: Time) -> Batch {
        self.now = now;
        self.start_runs();
        self.assign_tasks();
        self.review_rests();
        let finished_work = self.save_sliced_work();
        let batch = Batch { finished_work, ..self.batch.close(&mut self.catalog, &mut self.runs) };
        self.release_resting_runs();
        while let Some(run) = self.runs.evict_next() {
            self.followers.on_evicted(&run);
            self.catalog.dag_mut(&run.record.dag).runs.remove(&run);
        }
        for dag in &batch.changes.deleted_dags {
            self.catalog.evict(dag);
            self.dags_to_review.remove(dag);
        }
        batch
    }

    /// When to give the next [`Input::FireTimers`] and take a batch, if no other input comes first.
    pub fn next_deadline(&self) -> Option<Time> {
        if !self.dags_to_review.is_empty() || !self.sliced.is_idle() {
            return Some(self.now);
        }
        self.timers.next().into_iter().chain(self.rests.first_end()).min()
    }

    /// Whether an [`Input::FireTimers`] through `now` would fire a timer.
    pub fn has_timer_due(&self, now: Time) -> bool {
        self.timers.next().is_some_and(|at| at <= now)
    }

    /// The file that defines a DAG. One that only a linked Airflow has ever had has none.
    pub fn file_of(&self, dag: &str) -> Option<ProjectFile> {
        self.catalog.get(dag).filter(|entry| !entry.record().file.is_empty()).map(|entry| entry.source())
    }

    /// How many workers are alive.
    pub fn worker_count(&self) -> usize {
        self.dispatch.worker_count()
    }

    /// The last event read and the last run key used, including those of the batch that has not been taken yet.
    pub fn cursor(&self) -> Cursor {
        self.batch.cursor()
    }

    fn define(&mut self, definitions: &Definitions) {
        let ids = definitions.dags.iter().map(|defined| &defined.dag.id);
        let new = BTreeSet::from_iter(ids.filter(|id| self.catalog.get(id).is_none()));
        let changed = self.catalog.define_dags(definitions, self.now, &mut self.batch);
        self.catalog.projects.define(definitions, self.now, &mut self.batch);
        for dag in changed {
            if new.contains(&dag) {
                self.hold_new_dag_for_airflow(&dag);
            }
            self.apply_new_definition(&dag);
            self.batch.reload_watches();
        }
        self.catalog.datasets.define(definitions, self.now, &mut self.timers, &mut self.batch);
    }

    /// Fires one slice of the timers that are due.
    fn fire_timers(&mut self, through: Time) {
        for _ in 0..self.pace.slice(self.now) {
            let Some(timer) = self.timers.pop_due(through) else { return };
            match timer {
                Timer::Task(run, _) | Timer::Run(run) if self.cancel_if_selected(run) => {}
                Timer::Task(run, index) => self.on_task_due(run, index),
                Timer::Run(run) => self.on_run_due(run, through),
                Timer::Schedule(dag) => self.on_schedule_due(dag),
                Timer::Expiry(dag) => self.on_expiry_due(&dag, through),
                Timer::Freshness(dataset) => self.catalog.datasets.on_late(&dataset, self.now, &mut self.batch),
                Timer::Worker(worker) => self.on_worker_silent(&worker),
            }
            self.evaluate_all();
        }
    }
}
