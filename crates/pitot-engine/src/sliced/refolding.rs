//! Folds a DAG's pending events again, in their order, and drops those that a command has selected.

use pitot_model::DagId;
use pitot_model::record::EventSelection;
use pitot_model::scheduling::Discard;

use crate::Engine;
use crate::pace::Allowance;

impl Engine {
    /// Begins to fold a DAG's pending events again, after its definition, its pause or its home has changed.
    pub(crate) fn refold(&mut self, dag: &DagId) {
        self.catalog.dag_mut(dag).inbox.unfold();
        self.work_on(dag);
    }

    pub(crate) fn count_events(&self, dag: &DagId, selection: &EventSelection) -> usize {
        let inbox = &self.catalog[dag].inbox;
        if selection.filter == Discard::default() {
            return inbox.count_through(selection.through);
        }
        inbox.iter().filter(|event| event.is_in(selection)).count()
    }

    /// Folds one event of a busy DAG for one that has just come, so that no stream of events keeps the DAG busy.
    pub(crate) fn keep_up_with_events(&mut self, dag: &DagId) {
        let progress = self.sliced.of(dag);
        if progress.cancel_after.is_none() && progress.review_after.is_none() {
            self.fold_some(dag, &mut Allowance::of_runs(1));
        }
    }

    /// Drops the selected events, and returns how many they are. If they are many, the DAG is busy with them afterwards.
    pub(crate) fn drop_events(&mut self, dag: &DagId, selection: EventSelection) -> usize {
        let count = self.count_events(dag, &selection);
        if count > self.pace.slice(self.now) {
            self.catalog.dag_mut(dag).inbox.unfold();
            self.sliced.of(dag).work.discard = Some(selection);
        } else {
            self.drop_events_at_once(dag, &selection);
        }
        self.arm_expiry(dag);
        count
    }

    pub(super) fn drop_events_at_once(&mut self, dag: &DagId, selection: &EventSelection) {
        let entry = self.catalog.dag_mut(dag);
        for seq in Vec::from_iter(entry.inbox.iter().filter(|event| event.is_in(selection)).map(|event| event.seq)) {
            entry.drop_event(seq, &selection.reason, &mut self.batch);
        }
    }

    /// Returns whether no event is left to fold.
    pub(super) fn fold_some(&mut self, dag: &DagId, allowance: &mut Allowance) -> bool {
        while !allowance.is_spent() {
            let entry = self.catalog.dag_mut(dag);
            let Some(event) = entry.inbox.take_next_unfolded() else { break };
            allowance.spend_on_run(1);
            let discard = self.sliced.of(dag).work.discard.as_ref();
            if let Some(selection) = discard.filter(|selection| event.is_in(selection)) {
                entry.drop_event(event.seq, &selection.reason, &mut self.batch);
            } else if entry.listens_to(&event.dataset) {
                self.join(dag, event);
            } else {
                entry.drop_event(event.seq, "the DAG no longer listens to this dataset", &mut self.batch);
            }
        }
        self.catalog[dag].inbox.first_unfolded().is_none()
    }
}
