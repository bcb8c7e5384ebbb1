//! Tracks `requires`: the data that a run waits for before it starts. A run that waits does not count towards
//! `max_active_runs`.

use std::collections::{BTreeSet, HashMap};

use pitot_model::DatasetName;
use pitot_model::definition::{AtCutoff, Cutoff};
use pitot_model::record::{EventSeq, NeedMet, Run, RunKey};
use pitot_model::scheduling::{Need, Question};
use pitot_model::time::{Time, later};

use super::Pending;
use crate::batch::OpenBatch;
use crate::tasks::ActiveRun;

/// The requirements that queued runs still wait for, by run and by the event that would meet them.
#[derive(Default)]
pub(crate) struct Requirements {
    /// A run that waits for nothing has no entry.
    unmet: HashMap<RunKey, Vec<Unmet>>,
    /// The runs that wait for each dataset, under a canonical partition or under none.
    waiting: HashMap<(DatasetName, Option<String>), BTreeSet<RunKey>>,
}

struct Unmet {
    need: Need,
    cutoff: Option<Cutoff>,
    /// Whether the store has said that it has no such event. Until then the cut-off does not count.
    is_confirmed: bool,
}

impl Requirements {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.unmet.is_empty() && self.waiting.is_empty()
    }

    pub fn is_waiting(&self, key: RunKey) -> bool {
        self.unmet.contains_key(&key)
    }

    pub fn unmet(&self, key: RunKey) -> impl Iterator<Item = &Need> {
        self.unmet.get(&key).into_iter().flatten().map(|unmet| &unmet.need)
    }

    /// Makes a run that has not started wait for its DAG's requirements, and asks the store which are met already.
    pub fn begin_waiting(&mut self, run: &ActiveRun, batch: &mut OpenBatch) {
        let key = run.record.key;
        self.stop_waiting(key);
        for requirement in &run.plan.dag.requires {
            let need = Need::of_requirement(requirement, &run.record, &run.plan.dag);
            for index_key in index_keys(&need) {
                self.waiting.entry(index_key).or_default().insert(key);
            }
            batch.ask(Question::HasEvent { run: key, need: need.clone() });
            self.unmet.entry(key).or_default().push(Unmet { need, cutoff: requirement.cutoff, is_confirmed: false });
        }
    }

    pub fn stop_waiting(&mut self, key: RunKey) {
        self.remove_needs(key, |_| true);
    }

    /// Lets a run go without one of its needs.
    pub fn waive(&mut self, key: RunKey, need: &Need) {
        self.remove_needs(key, |other| other == need);
    }

    /// Takes the store's answer to whether an earlier event meets `need`.
    pub fn on_answer(&mut self, key: RunKey, need: &Need, found: Option<EventSeq>, batch: &mut OpenBatch) {
        for unmet in self.unmet.get_mut(&key).into_iter().flatten() {
            unmet.is_confirmed |= unmet.need == *need;
        }
        if let Some(seq) = found {
            self.meet_needs(key, seq, |other| other == need, batch);
        }
    }

    /// Lets a new event meet the needs that it fits. Returns the runs that may have fewer needs now.
    pub fn on_event(&mut self, event: &Pending, batch: &mut OpenBatch) -> BTreeSet<RunKey> {
        if self.waiting.is_empty() {
            return BTreeSet::new();
        }
        let partition = event.join_key();
        let waiting = [None, partition.clone()].map(|name| self.waiting.get(&(event.dataset.clone(), name)));
        let keys = BTreeSet::from_iter(waiting.into_iter().flatten().flatten().copied());
        for &key in &keys {
            let is_met = |need: &Need| need.is_met_by(&event.dataset, partition.as_ref(), event.stored_at);
            self.meet_needs(key, event.seq, is_met, batch);
        }
        keys
    }

    /// Returns the time, the need and the action of the run's nearest cut-off.
    pub fn next_cutoff(&self, run: &Run) -> Option<(Time, &Need, AtCutoff)> {
        let confirmed = self.unmet.get(&run.key)?.iter().filter(|unmet| unmet.is_confirmed);
        let cutoffs = confirmed.filter_map(|Unmet { need, cutoff, .. }| {
            cutoff.map(|cutoff| (later(run.created_at, cutoff.after), need, cutoff.then))
        });
        cutoffs.min_by_key(|(at, ..)| *at)
    }

    /// Lets the event `seq` meet those of a run's needs that `is_met` accepts, and records that it did.
    fn meet_needs(&mut self, key: RunKey, seq: EventSeq, is_met: impl Fn(&Need) -> bool, batch: &mut OpenBatch) {
        if self.unmet(key).any(&is_met) {
            batch.add_need_met(NeedMet { run: key, task: None, seq });
            self.remove_needs(key, is_met);
        }
    }

    fn remove_needs(&mut self, key: RunKey, should_remove: impl Fn(&Need) -> bool) {
        let Some(unmet) = self.unmet.remove(&key) else { return };
        let (removed, kept): (Vec<_>, Vec<_>) = unmet.into_iter().partition(|unmet| should_remove(&unmet.need));
        let still_indexed = Vec::from_iter(kept.iter().flat_map(|unmet| index_keys(&unmet.need)));
        for index_key in removed.iter().flat_map(|unmet| index_keys(&unmet.need)) {
            if !still_indexed.contains(&index_key)
                && let Some(runs) = self.waiting.get_mut(&index_key)
            {
                runs.remove(&key);
                if runs.is_empty() {
                    self.waiting.remove(&index_key);
                }
            }
        }
        if !kept.is_empty() {
            self.unmet.insert(key, kept);
        }
    }
}

fn index_keys(need: &Need) -> Vec<(DatasetName, Option<String>)> {
    match need.partitions.as_slice() {
        [] => vec![(need.dataset.clone(), None)],
        partitions => partitions.iter().map(|name| (need.dataset.clone(), Some(name.clone()))).collect(),
    }
}
