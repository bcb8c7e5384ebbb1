//! Cancels many runs. From the first commit on, a selected run can only end as cancelled.

use pitot_model::DagId;
use pitot_model::record::{RunKey, RunSelection};
use pitot_model::scheduling::{Resting, StoredRun};

use crate::Engine;
use crate::pace::Allowance;

impl Engine {
    pub(super) fn plan_cancel(&mut self, dag: &DagId, selection: RunSelection) {
        let progress = self.sliced.of(dag);
        progress.work.cancel = Some(selection);
        progress.cancel_after = Some(0);
        // The runs of a backfill never rest.
        progress.cancel_resting_after = selection.backfill.is_none().then_some(0);
    }

    /// Begins to cancel runs, and returns how many they are. While the DAG is still busy, that is an upper bound.
    pub(crate) fn cancel_runs(&mut self, dag: &DagId, selection: RunSelection) -> usize {
        let at_most = self.count_at_most(dag, selection);
        if at_most == 0 && !self.sliced.is_busy(dag) {
            self.dags_to_review.insert(dag.clone());
            return 0;
        }
        self.plan_cancel(dag, selection);
        self.work_on(dag);
        match self.sliced.is_busy(dag) {
            true => at_most,
            false => self.sliced.cancelled_by_finished(dag).unwrap_or(at_most),
        }
    }

    /// Counts the selected runs. The number is too high only if a run that rests in the store has been left out.
    pub(crate) fn count_at_most(&self, dag: &DagId, selection: RunSelection) -> usize {
        let runs = &self.catalog[dag].runs;
        let is_selected = |key: &RunKey| selection.includes(&self.runs[*key].record);
        if selection.backfill.is_some() {
            return runs.keys().filter(is_selected).count();
        }
        let changed = runs.changed_since_made().take_while(|key| *key <= selection.through);
        let spared = runs.count_in_memory_after(selection.through) + changed.filter(|key| !is_selected(key)).count();
        runs.unfinished() - spared
    }

    /// Whether a cancel that is under way has yet to reach this run.
    pub(crate) fn awaits_cancel(&self, key: RunKey) -> bool {
        if self.sliced.is_idle() {
            return false;
        }
        self.runs.get(key).is_some_and(|run| {
            let selection = self.sliced.busy.get(&run.record.dag).and_then(|progress| progress.work.cancel);
            selection.is_some_and(|selection| selection.includes(&run.record))
        })
    }

    /// Cancels a run at once if a cancel that is under way selects it. Returns whether it did.
    pub(crate) fn cancel_if_selected(&mut self, key: RunKey) -> bool {
        let is_selected = self.awaits_cancel(key);
        if is_selected {
            self.sliced.of(&self.runs[key].record.dag).cancelled += 1;
            self.end_as_cancelled(key);
        }
        is_selected
    }

    /// Names the runs that the DAG's next slice needs from the store, if it needs any.
    pub(crate) fn resting_runs_to_cancel<'a>(&self, dag: &'a DagId) -> Option<Resting<'a>> {
        let entry = &self.catalog[dag];
        let after = self.sliced.busy.get(dag)?.cancel_resting_after.filter(|_| entry.runs.in_store() > 0)?;
        let limit = self.pace.allowance(self.now).runs_of(entry.plan().dag.tasks.len());
        Some(Resting::OfDag { dag, after, limit })
    }

    pub(super) fn cancel_resting(&mut self, dag: &DagId, mut runs: Vec<StoredRun>) {
        let progress = self.sliced.of(dag);
        let through = progress.work.cancel.map_or(0, |selection| selection.through);
        runs.retain(|stored| stored.run.key <= through);
        let keys = Vec::from_iter(runs.iter().map(|stored| stored.run.key));
        progress.cancel_resting_after = keys.last().copied();
        self.wake(runs, self.now);
        for key in keys {
            self.cancel_if_selected(key);
        }
    }

    /// Cancels some of the selected runs in memory, once none is left in the store. Returns whether all are cancelled.
    pub(super) fn cancel_some(&mut self, dag: &DagId, allowance: &mut Allowance) -> bool {
        if self.resting_runs_to_cancel(dag).is_some() {
            return false;
        }
        let after = self.sliced.of(dag).cancel_after;
        let after = self.pass_over_runs(dag, after, allowance, |engine, key| _ = engine.cancel_if_selected(key));
        self.sliced.of(dag).cancel_after = after;
        after.is_none()
    }
}
