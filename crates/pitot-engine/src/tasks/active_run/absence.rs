//! Tasks that a run does not have, because its logical date lies outside their dates. They are shown as removed.

use pitot_model::record::{InstanceIndex, RunKind, TaskState};

use super::ActiveRun;

impl ActiveRun {
    /// Whether the run's logical date lies outside the `start_date` and `end_date` of a task.
    pub fn lacks(&self, index: InstanceIndex) -> bool {
        let goes_by_date = match self.record.kind {
            RunKind::Scheduled | RunKind::Manual => true,
            // Only Airflow 2 gives such a run a logical date.
            RunKind::Dataset => self.plan.dag.names_runs_by_date,
            RunKind::Backfill => false,
        };
        goes_by_date && !self.task(index).rules.covers(self.record.logical_date)
    }

    /// Returns a removed parent of a task that still waits although all its parents have ended. As in Airflow, no
    /// trigger rule counts such a parent as done, so the task can never start.
    pub fn parent_that_never_ends(&self, index: InstanceIndex) -> Option<InstanceIndex> {
        // A run that has moved to another version keeps the tasks that its earlier version removed.
        if !self.plan.has_dated_tasks && self.record.detail.reworked_at.is_none() {
            return None;
        }
        let parents = &self.task(index).upstream;
        // The last parents tend to end last, which keeps this quick for a task with many.
        let have_ended = parents.iter().rev().all(|&parent| self.instance(parent).state.is_finished());
        let mut removed = parents.iter().copied().filter(|&parent| self.instance(parent).state == TaskState::Removed);
        have_ended.then(|| removed.next())?
    }

    /// Returns a task that could never start, since it waits for one that the run does not have.
    pub fn deadlocked_task(&self) -> Option<InstanceIndex> {
        self.indices().find(|&index| {
            let instance = self.instance(index);
            instance.state == TaskState::Removed && instance.map_index.is_none() && !self.lacks(index)
        })
    }
}
