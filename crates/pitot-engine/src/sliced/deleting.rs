//! Deletes a DAG: first its runs, a slice at a time, and then its record.

use pitot_model::DagId;
use pitot_model::record::{EventSelection, EventSeq};
use pitot_model::scheduling::{Discard, Purge};

use crate::Engine;
use crate::pace::Allowance;

impl Engine {
    /// Has the DAG deleted once the cancel that must follow this call has ended.
    pub(crate) fn plan_deletion(&mut self, dag: &DagId) {
        self.sliced.of(dag).work.delete = true;
    }

    pub(super) fn purge_some(&mut self, dag: &DagId, allowance: &Allowance) {
        let through = self.sliced.of(dag).work.cancel.map_or(0, |selection| selection.through);
        let limit = allowance.runs_of(self.catalog[dag].plan().dag.tasks.len());
        self.batch.purge(Purge { dag: dag.clone(), through, limit });
    }

    /// Completes a deletion, since the store has none of the DAG's old runs left.
    pub(crate) fn on_runs_purged(&mut self, dag: &DagId) {
        if !self.sliced.busy.get(dag).is_some_and(|progress| progress.work.delete) {
            return;
        }
        if self.catalog[dag].record().missing_since.is_none() {
            // A file has defined the DAG again meanwhile. That is a new DAG, with the runs and events that came since.
            self.sliced.of(dag).work.delete = false;
            self.catalog.start_afresh(dag, self.now);
            self.hold_new_dag_for_airflow(dag);
            self.batch.reload_watches();
            return self.apply_new_definition(dag);
        }
        let reason = "the DAG was deleted".to_owned();
        self.drop_events_at_once(dag, &EventSelection { through: EventSeq::MAX, filter: Discard::default(), reason });
        while let Some(key) = self.catalog[dag].runs.next_unfinished(0) {
            self.end_as_cancelled(key);
        }
        self.finish_work(dag);
        self.catalog.delete(dag, &mut self.timers, &mut self.batch);
    }
}
