//! The order in which a DAG's queued runs start. A lane is a set of runs that share one `max_active_runs`: each
//! backfill has a lane, and all the DAG's other runs share one more.

use std::collections::{BTreeMap, BTreeSet};

use pitot_model::record::RunKey;

use super::ActiveRuns;
use crate::tasks::ActiveRun;

/// A run's rank in its lane, and its key. The lowest goes first.
type Position = (i64, RunKey);

/// One DAG's lanes, by the id of their backfill. An empty lane is removed.
#[derive(Default)]
pub(crate) struct Lanes(BTreeMap<Option<u64>, Lane>);

impl Lane {
    fn count_running(&self) -> usize {
        self.running.len() + self.in_store
    }
}

#[derive(Default)]
struct Lane {
    /// The queued runs that wait for nothing but their turn.
    ready: BTreeSet<Position>,
    running: BTreeSet<Position>,
    /// How many more runs are running, and rest in the store.
    in_store: usize,
}

/// Runs go in the order in which they were made, unless they depend on the past or belong to a backfill.
fn position(run: &ActiveRun) -> Position {
    let date = run.record.logical_date.timestamp_micros();
    let rank = match run.record.backfill {
        _ if run.plan.uses_past => date,
        Some(backfill) if backfill.backwards => -date,
        Some(_) => date,
        None => i64::MIN,
    };
    (rank, run.record.key)
}

impl Lanes {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add_ready(&mut self, run: &ActiveRun) {
        self.0.entry(run.backfill_id()).or_default().ready.insert(position(run));
    }

    pub(super) fn add_running(&mut self, run: &ActiveRun) {
        self.0.entry(run.backfill_id()).or_default().running.insert(position(run));
    }

    /// Counts the running runs that have left memory. None of them belongs to a backfill.
    pub fn in_store(&self) -> usize {
        self.0.get(&None).map_or(0, |lane| lane.in_store)
    }

    pub(super) fn set_in_store(&mut self, count: usize) {
        self.0.entry(None).or_default().in_store = count;
    }

    /// Takes a run out of its lane, whether it is ready or running there.
    pub(super) fn remove(&mut self, run: &ActiveRun) {
        let Some(lane) = self.0.get_mut(&run.backfill_id()) else { return };
        let position = position(run);
        lane.ready.remove(&position);
        lane.running.remove(&position);
        if lane.count_running() == 0 && lane.ready.is_empty() {
            self.0.remove(&run.backfill_id());
        }
    }

    /// Returns the first ready run of a lane that has room. `max_active_runs` is the DAG's own limit.
    pub fn next_to_start(&self, max_active_runs: Option<u32>, runs: &ActiveRuns) -> Option<RunKey> {
        self.0.values().find_map(|lane| {
            let &(_, key) = lane.ready.first()?;
            let limit = runs[key].record.backfill.map(|backfill| backfill.max_active_runs).or(max_active_runs);
            limit.is_none_or(|limit| lane.count_running() < limit as usize).then_some(key)
        })
    }

    /// Returns the running runs that rank after a ready run of their lane, last first.
    pub fn running_out_of_turn(&self) -> impl Iterator<Item = RunKey> {
        let by_lane = self.0.values().filter_map(|lane| Some(lane.running.range(lane.ready.first()?..).rev()));
        by_lane.flatten().map(|&(_, key)| key)
    }

    /// Counts the ready and running runs that belong to no backfill.
    pub fn count_outside_backfills(&self) -> usize {
        self.0.get(&None).map_or(0, |lane| lane.count_running() + lane.ready.len())
    }

    /// Returns how many runs of this run's lane are running, and how many are ready ahead of it.
    pub fn running_and_ahead_of(&self, run: &ActiveRun) -> Option<(usize, usize)> {
        let lane = self.0.get(&run.backfill_id())?;
        Some((lane.count_running(), lane.ready.range(..position(run)).count()))
    }
}
