//! Works through a DAG's backlog in slices, so that other DAGs get their turns in between.
//!
//! An unpause, a cancel, a discard, a deletion, a backfill and a new definition can each concern a million runs or events. The
//! first commit stores what is to be done in the DAG's record, so the work is completed even after a crash. Until
//! then the DAG is *busy*: it starts no run, its new events queue behind the old ones, and its commands wait. So the
//! result is the same as if one commit had done it all. Work that fits into its first slice is never stored.

mod backfilling;
mod cancelling;
mod deleting;
mod refolding;

use std::collections::BTreeMap;
use std::ops::Bound;

use pitot_model::DagId;
use pitot_model::record::{RunKey, RunState, SlicedWork};
use pitot_model::scheduling::StoredRun;
use pitot_model::time::Time;

use crate::Engine;
use crate::pace::Allowance;

/// The DAGs that are busy.
#[derive(Default)]
pub(crate) struct Sliced {
    busy: BTreeMap<DagId, Progress>,
    last_served: Option<DagId>,
    /// The DAGs whose work has ended in this batch, each with the number of runs that it cancelled.
    finished: BTreeMap<DagId, usize>,
}

/// How far one DAG's work has come. Each position is `None` once its pass over the runs is complete.
#[derive(Default)]
struct Progress {
    work: SlicedWork,
    cancel_resting_after: Option<RunKey>,
    cancel_after: Option<RunKey>,
    cancelled: usize,
    review_after: Option<RunKey>,
    /// Whether that review also sets the tasks going that a pause has held back.
    resumes_tasks: bool,
}

impl Sliced {
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    pub fn is_busy(&self, dag: &DagId) -> bool {
        self.busy.contains_key(dag)
    }

    /// Returns how many runs a DAG's work has cancelled, if that work has ended in this batch.
    pub fn cancelled_by_finished(&self, dag: &DagId) -> Option<usize> {
        self.finished.get(dag).copied()
    }

    /// Makes the DAG busy, if it is not, and returns its progress.
    fn of(&mut self, dag: &DagId) -> &mut Progress {
        self.busy.entry(dag.clone()).or_default()
    }

    /// Returns the busy DAG whose turn it is.
    pub fn next_dag(&mut self) -> Option<DagId> {
        let after = self.last_served.take().map_or(Bound::Unbounded, Bound::Excluded);
        let next = self.busy.range((after, Bound::Unbounded)).chain(&self.busy).next();
        self.last_served = next.map(|(dag, _)| dag.clone());
        self.last_served.clone()
    }
}

impl Engine {
    /// Takes up the work that an earlier scheduler has left.
    pub(crate) fn resume_sliced_work(&mut self) {
        let stored = self.catalog.dags().map(|entry| entry.record());
        let stored = stored.filter_map(|record| Some((record.id.clone(), record.sliced_work.clone()?)));
        for (dag, work) in Vec::from_iter(stored) {
            self.catalog.dag_mut(&dag).inbox.unfold();
            if let Some(selection) = work.cancel {
                self.plan_cancel(&dag, selection);
            }
            self.sliced.of(&dag).work = *work;
            self.arm_expiry(&dag);
        }
    }

    /// Moves the runs that have not started to their DAG's new version, and folds its pending events again.
    pub(crate) fn apply_new_definition(&mut self, dag: &DagId) {
        self.sliced.of(dag).review_after = Some(0);
        self.refold(dag);
    }

    /// Sets going all that a pause has held back.
    pub(crate) fn apply_unpause(&mut self, dag: &DagId) {
        self.sliced.of(dag).resumes_tasks = true;
        self.apply_new_definition(dag);
    }

    /// Does the next slice of a busy DAG's work. `resting` holds the runs that [`Self::resting_runs_to_cancel`] named.
    pub(crate) fn take_slice(&mut self, dag: &DagId, resting: Option<Vec<StoredRun>>, now: Time) {
        self.now = now;
        self.pace.note_work(dag, now);
        match resting {
            Some(runs) => self.cancel_resting(dag, runs),
            None => self.work_on(dag),
        }
        self.evaluate_all();
    }

    fn work_on(&mut self, dag: &DagId) {
        let entry = &self.catalog[dag];
        self.pace.note_backlog(dag, entry.inbox.len() + entry.runs.unfinished(), self.now);
        let mut allowance = self.pace.allowance(self.now);
        let is_done = self.sliced.of(dag).work.backfill.is_none()
            && self.cancel_some(dag, &mut allowance)
            && self.review_some(dag, &mut allowance)
            && self.fold_some(dag, &mut allowance);
        if is_done && self.sliced.of(dag).work.delete {
            self.purge_some(dag, &allowance);
        } else if is_done {
            self.finish_work(dag);
        }
        self.arm_expiry(dag);
    }

    fn finish_work(&mut self, dag: &DagId) {
        let cancelled = self.sliced.busy.remove(dag).map_or(0, |progress| progress.cancelled);
        self.sliced.finished.insert(dag.clone(), cancelled);
        self.dags_to_review.insert(dag.clone());
    }

    /// Brings some of the DAG's runs in line with its definition and its pause. Returns whether all are now.
    fn review_some(&mut self, dag: &DagId, allowance: &mut Allowance) -> bool {
        let after = self.sliced.of(dag).review_after;
        let after = self.pass_over_runs(dag, after, allowance, |engine, key| {
            if engine.runs[key].record.state == RunState::Queued {
                engine.move_to_latest_version_if_unstarted(key);
            } else if engine.sliced.of(dag).resumes_tasks {
                engine.resume_tasks(key);
            }
        });
        self.sliced.of(dag).review_after = after;
        after.is_none()
    }

    /// Visits the DAG's unfinished runs in memory from the position `after`, as far as the allowance goes. Returns the
    /// new position.
    fn pass_over_runs(
        &mut self,
        dag: &DagId,
        after: Option<RunKey>,
        allowance: &mut Allowance,
        visit: impl Fn(&mut Self, RunKey),
    ) -> Option<RunKey> {
        let mut after = after?;
        loop {
            let key = self.catalog[dag].runs.next_unfinished(after)?;
            if allowance.is_spent() {
                return Some(after);
            }
            allowance.spend_on_run(self.runs[key].indices().len());
            visit(self, key);
            after = key;
        }
    }

    /// Has the batch store the work that is left. Returns the DAGs whose work it completes, with their cancelled runs.
    pub(crate) fn save_sliced_work(&mut self) -> BTreeMap<DagId, usize> {
        let finished = std::mem::take(&mut self.sliced.finished);
        for dag in finished.keys().chain(self.sliced.busy.keys()) {
            self.catalog.set_sliced_work(dag, self.sliced.busy.get(dag).map(|progress| &progress.work));
        }
        finished
    }
}
