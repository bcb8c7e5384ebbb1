//! Decides how much of a backlog one commit takes.

use std::time::Duration;

use pitot_model::DagId;
use pitot_model::time::{Time, later};

/// While one DAG has all the work, large slices spread the cost of a commit over many runs.
const SLICE_ALONE: usize = 1_000;
/// While several DAGs have work, each commit takes a few milliseconds, so that none waits long for another.
const SLICE_SHARED: usize = 100;
/// For how long slices stay small after the work has passed from one DAG to another.
const SHARED_FOR: Duration = Duration::from_secs(5);
/// Storing a run costs about as much as storing this many of its task instances.
const TASKS_PER_RUN: usize = 4;

#[derive(Default)]
pub(crate) struct Pace {
    last_served: Option<DagId>,
    shared_until: Time,
    /// Set while the next commit is to take no more of any backlog than this many runs.
    giving_way_to: Option<usize>,
    gave_way_last_turn: bool,
    /// The simulation sets this, so that its small backlogs take many slices too.
    #[cfg(test)]
    pub fixed_slice: Option<usize>,
}

impl Pace {
    /// Records that a DAG has been given some work.
    pub fn note_work(&mut self, dag: &DagId, now: Time) {
        if self.last_served.as_ref() != Some(dag) && self.last_served.replace(dag.clone()).is_some() {
            self.shared_until = later(now, SHARED_FOR);
        }
    }

    /// Records that a DAG begins to work through this many runs and events.
    pub fn note_backlog(&mut self, dag: &DagId, size: usize, now: Time) {
        if size > SLICE_SHARED {
            self.note_work(dag, now);
        }
    }

    /// Decides whether backlogs give way to a turn's inputs, so that those are committed sooner. They do so in every
    /// other turn at most. Returns whether they do.
    pub fn give_way(&mut self, inputs: usize, now: Time) -> bool {
        let gives_way = inputs > 0 && self.slice(now) < SLICE_ALONE && !self.gave_way_last_turn;
        self.gave_way_last_turn = gives_way;
        self.giving_way_to = gives_way.then(|| inputs.min(self.slice(now)));
        gives_way
    }

    /// Returns how many runs the batch may start.
    pub fn take_allowance_for_starts(&mut self, now: Time) -> Allowance {
        self.giving_way_to.take().map_or_else(|| self.allowance(now), Allowance::of_runs)
    }

    /// Returns how many events, results, timers or runs of one task go into one commit.
    pub fn slice(&self, now: Time) -> usize {
        #[cfg(test)]
        if let Some(slice) = self.fixed_slice {
            return slice;
        }
        if now < self.shared_until { SLICE_SHARED } else { SLICE_ALONE }
    }

    pub fn allowance(&self, now: Time) -> Allowance {
        Allowance::of_runs(self.slice(now))
    }
}

/// What is left of one slice, counted in task instances.
pub(crate) struct Allowance(usize);

impl Allowance {
    /// Allows this many runs of one task.
    pub fn of_runs(runs: usize) -> Self {
        Self(runs * Self::cost_of_run(1))
    }

    fn cost_of_run(tasks: usize) -> usize {
        TASKS_PER_RUN + tasks
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    pub fn spend_on_run(&mut self, tasks: usize) {
        self.0 = self.0.saturating_sub(Self::cost_of_run(tasks));
    }

    /// Returns how many runs with this many tasks are still allowed. That is at least one.
    pub fn runs_of(&self, tasks: usize) -> usize {
        (self.0 / Self::cost_of_run(tasks)).max(1)
    }
}
