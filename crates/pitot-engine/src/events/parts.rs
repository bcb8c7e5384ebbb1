//! The indexes over the pending events of a DAG that has a `rollup`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pitot_model::DatasetName;
use pitot_model::record::EventSeq;
use pitot_model::rollup::{Hours, Period};
use pitot_model::time::Time;

use super::Pending;

/// Finds pending events by the hours that they cover, and by how long they have waited. Repeats of an hour share an
/// entry, so the work for one event does not grow with the backlog.
#[derive(Default)]
pub(crate) struct Parts {
    by_hours: HashMap<DatasetName, BTreeMap<Hours, BTreeSet<EventSeq>>>,
    by_wait: BTreeSet<(Time, EventSeq)>,
}

impl Pending {
    /// Returns the time from which the event's cut-off and expiry count. No period can be whole before it has ended.
    pub(super) fn waits_from(&self) -> Time {
        self.part.as_ref().map_or(self.stored_at, |part| part.period.interval.end.max(self.stored_at))
    }
}

impl Parts {
    pub fn insert(&mut self, event: &Pending) {
        let Some(part) = &event.part else { return };
        self.by_hours.entry(event.dataset.clone()).or_default().entry(part.hours).or_default().insert(event.seq);
        self.by_wait.insert((event.waits_from(), event.seq));
    }

    pub fn remove(&mut self, event: &Pending) {
        let Some(part) = &event.part else { return };
        self.by_wait.remove(&(event.waits_from(), event.seq));
        if let Some(of_dataset) = self.by_hours.get_mut(&event.dataset)
            && of_dataset.get_mut(&part.hours).is_some_and(|seqs| seqs.remove(&event.seq) && seqs.is_empty())
        {
            of_dataset.remove(&part.hours);
        }
    }

    /// Returns the hours of `period` that the events of `dataset` cover.
    pub fn covered(&self, dataset: &DatasetName, period: &Period) -> Vec<Hours> {
        let Some(of_dataset) = self.by_hours.get(dataset) else { return Vec::new() };
        of_dataset.range(period.hours().starting_within()).map(|(hours, _)| *hours).collect()
    }

    /// Returns the events of `dataset` that cover exactly these hours.
    pub fn events_for(&self, dataset: &DatasetName, hours: Hours) -> Vec<EventSeq> {
        let seqs = self.by_hours.get(dataset).and_then(|of_dataset| of_dataset.get(&hours));
        seqs.into_iter().flatten().copied().collect()
    }

    /// Returns the events, beginning with the one that has waited longest.
    pub fn longest_waiting(&self) -> impl Iterator<Item = EventSeq> {
        self.by_wait.iter().map(|(_, seq)| *seq)
    }
}
