//! The indexes over one DAG's runs in memory, and the counts of those that rest in the store.

use std::collections::{BTreeMap, BTreeSet};

use pitot_model::RunId;
use pitot_model::record::{RunKey, RunKind, RunState};
use pitot_model::scheduling::RestingCount;

use super::lanes::Lanes;
use crate::events::JoinKey;
use crate::tasks::ActiveRun;

/// Finds one DAG's runs by id, by lane, and by the partition whose events they gather.
#[derive(Default)]
pub(crate) struct DagRuns {
    by_id: BTreeMap<RunId, RunKey>,
    queued: BTreeSet<RunKey>,
    running: BTreeSet<RunKey>,
    /// Those of them that have been cleared or marked, or that a later event has joined.
    changed_since_made: BTreeSet<RunKey>,
    lanes: Lanes,
    /// For each partition, the queued run that further events may join.
    gathering: BTreeMap<JoinKey, RunKey>,
    unfinished_scheduled: u32,
}

/// Whether a run is one of those that its DAG's schedule waits for.
fn is_unfinished_scheduled(run: &ActiveRun) -> bool {
    run.record.kind == RunKind::Scheduled && run.record.backfill.is_none() && !run.record.state.is_finished()
}

impl DagRuns {
    /// Counts the unfinished runs, in memory and in the store.
    pub fn unfinished(&self) -> usize {
        self.queued.len() + self.running.len() + self.in_store()
    }

    /// Counts the running runs that have left memory.
    pub fn in_store(&self) -> usize {
        self.lanes.in_store()
    }

    pub fn has_running(&self) -> bool {
        !self.running.is_empty() || self.in_store() > 0
    }

    /// Whether every index is empty.
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty() && self.lanes.is_empty() && self.gathering.is_empty() && self.unfinished_scheduled == 0
    }

    pub fn key_of(&self, run_id: &RunId) -> Option<RunKey> {
        self.by_id.get(run_id).copied()
    }

    /// Returns the unfinished runs in memory: the running ones and then the queued ones, each oldest first.
    pub fn keys(&self) -> impl Iterator<Item = RunKey> {
        self.running().chain(self.queued.iter().copied())
    }

    pub fn running(&self) -> impl Iterator<Item = RunKey> {
        self.running.iter().copied()
    }

    /// Returns the unfinished run in memory that was made next after the run `after`.
    pub fn next_unfinished(&self, after: RunKey) -> Option<RunKey> {
        [&self.queued, &self.running].into_iter().filter_map(|keys| keys.range(after + 1..).next()).min().copied()
    }

    pub fn count_in_memory_after(&self, after: RunKey) -> usize {
        self.queued.range(after + 1..).count() + self.running.range(after + 1..).count()
    }

    /// Returns the runs for which an earlier preview may no longer hold, oldest first.
    pub fn changed_since_made(&self) -> impl Iterator<Item = RunKey> {
        self.changed_since_made.iter().copied()
    }

    /// Call it after a clear, a mark or a further event of a run.
    pub fn note_change(&mut self, run: &ActiveRun) {
        let detail = &run.record.detail;
        if !run.record.state.is_finished() && (detail.reworked_at.is_some() || detail.last_joined > 0) {
            self.changed_since_made.insert(run.record.key);
        }
    }

    pub fn restore_count(&mut self, count: &RestingCount) {
        self.lanes.set_in_store(count.runs as usize);
        self.unfinished_scheduled += count.scheduled;
    }

    /// Forgets a resting run that leaves memory. It still counts as running.
    pub(super) fn count_departure(&mut self, run: &ActiveRun) {
        self.lanes.set_in_store(self.in_store() + 1);
        self.unfinished_scheduled += u32::from(is_unfinished_scheduled(run));
        self.unindex(run);
        self.remove(run);
    }

    /// Stops counting a run as being in the store, since it has been inserted again.
    pub(super) fn count_return(&mut self, run: &ActiveRun) {
        self.lanes.set_in_store(self.in_store() - 1);
        self.unfinished_scheduled -= u32::from(is_unfinished_scheduled(run));
    }

    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// Counts the unfinished runs that the schedule made.
    pub fn unfinished_scheduled(&self) -> u32 {
        self.unfinished_scheduled
    }

    pub(super) fn insert(&mut self, run: &ActiveRun) {
        self.by_id.insert(run.record.run_id.clone(), run.record.key);
        self.index(run);
    }

    /// Forgets a finished run.
    pub fn remove(&mut self, run: &ActiveRun) {
        self.by_id.remove(&run.record.run_id);
    }

    /// Forgets a run in any state.
    pub fn forget(&mut self, run: &mut ActiveRun) {
        self.stop_gathering(run);
        self.unindex(run);
        self.remove(run);
    }

    /// Applies a change to a run's state or version, on which the indexes depend. A queued run is no longer ready
    /// afterwards, until it is reviewed again.
    pub fn update<T>(&mut self, run: &mut ActiveRun, change: impl FnOnce(&mut ActiveRun) -> T) -> T {
        self.unindex(run);
        let result = change(run);
        self.index(run);
        result
    }

    fn unindex(&mut self, run: &ActiveRun) {
        self.lanes.remove(run);
        self.queued.remove(&run.record.key);
        self.running.remove(&run.record.key);
        self.changed_since_made.remove(&run.record.key);
        self.unfinished_scheduled -= u32::from(is_unfinished_scheduled(run));
    }

    fn index(&mut self, run: &ActiveRun) {
        self.unfinished_scheduled += u32::from(is_unfinished_scheduled(run));
        self.note_change(run);
        if run.record.state == RunState::Running {
            self.lanes.add_running(run);
            self.running.insert(run.record.key);
        } else if run.record.state == RunState::Queued {
            self.queued.insert(run.record.key);
        }
    }

    /// Lets a queued run start when its turn comes.
    pub(super) fn set_ready(&mut self, run: &ActiveRun) {
        self.lanes.add_ready(run);
    }

    pub fn gathering(&self, partition: &JoinKey) -> Option<RunKey> {
        self.gathering.get(partition).copied()
    }

    pub fn start_gathering(&mut self, partition: JoinKey, key: RunKey) {
        self.gathering.insert(partition, key);
    }

    /// Lets no more events join a run.
    pub(super) fn stop_gathering(&mut self, run: &mut ActiveRun) {
        run.record.detail.gathers_until = None;
        if self.gathering.is_empty() {
            return;
        }
        let partition = run.join_key();
        if self.gathering(&partition) == Some(run.record.key) {
            self.gathering.remove(&partition);
        }
    }
}
