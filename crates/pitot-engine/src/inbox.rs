//! One DAG's pending events.

use std::collections::{BTreeMap, BTreeSet};

use pitot_model::record::{Event, EventSeq};
use pitot_model::time::{Interval, Time};
use pitot_model::{DagId, DatasetName, Name, partition};

/// As much of an event as deciding its fate needs.
#[derive(Clone, Debug)]
pub(super) struct Pending {
    pub seq: EventSeq,
    pub dataset: DatasetName,
    pub partition: Option<Name>,
    pub stored_at: Time,
    pub extra_bytes: u32,
    /// The logical date and interval of the run that produced it.
    pub dates: Option<(Time, Interval)>,
    pub ancestor_dags: Vec<DagId>,
    /// Whether the DAG, as it is defined now, disregards the partition and the dates.
    pub is_bare: bool,
}

impl Pending {
    pub fn of(event: &Event) -> Self {
        Self {
            seq: event.seq,
            dataset: event.body.dataset.clone(),
            partition: event.body.partition.as_deref().map(Name::from),
            stored_at: event.stored_at,
            extra_bytes: event.body.extra.bytes() as u32,
            dates: event.body.origin.producer.as_ref().map(|producer| (producer.logical_date, producer.interval)),
            ancestor_dags: event.body.origin.ancestor_dags.clone(),
            is_bare: false,
        }
    }

    pub fn seen_by(self, dag: &pitot_model::definition::Dag) -> Self {
        Self { is_bare: dag.grouping == pitot_model::definition::Grouping::LikeAirflow, ..self }
    }

    pub fn join_key(&self) -> JoinKey {
        self.partition.as_deref().filter(|_| !self.is_bare).map(partition::canonical)
    }
}

/// A canonical partition. Events join only under the same one.
pub(super) type JoinKey = Option<String>;

#[derive(Default)]
pub(super) struct Inbox {
    events: BTreeMap<EventSeq, Pending>,
    joins: BTreeMap<JoinKey, BTreeMap<DatasetName, BTreeSet<EventSeq>>>,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    pub fn oldest(&self) -> Option<&Pending> {
        self.events.values().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pending> {
        self.events.values()
    }

    /// Each partition, with its pending events by dataset.
    pub fn joins(&self) -> impl ExactSizeIterator<Item = (&JoinKey, &BTreeMap<DatasetName, BTreeSet<EventSeq>>)> {
        self.joins.iter()
    }

    pub fn of_dataset(&self, key: &JoinKey, dataset: &DatasetName) -> impl Iterator<Item = EventSeq> {
        self.joins.get(key).and_then(|join| join.get(dataset)).into_iter().flatten().copied()
    }

    pub fn insert(&mut self, key: JoinKey, event: Pending) {
        self.joins.entry(key).or_default().entry(event.dataset.clone()).or_default().insert(event.seq);
        self.events.insert(event.seq, event);
    }

    pub fn remove(&mut self, seq: EventSeq) -> Option<Pending> {
        let event = self.events.remove(&seq)?;
        let key = event.join_key();
        let join = self.joins.get_mut(&key)?;
        if join.get_mut(&event.dataset).is_some_and(|seqs| seqs.remove(&seq) && seqs.is_empty()) {
            join.remove(&event.dataset);
        }
        if join.is_empty() {
            self.joins.remove(&key);
        }
        Some(event)
    }

    /// Removes one partition's events, and gives them in the store's order.
    pub fn take_join(&mut self, key: &JoinKey) -> Vec<Pending> {
        let seqs: BTreeSet<EventSeq> =
            self.joins.remove(key).into_iter().flat_map(BTreeMap::into_values).flatten().collect();
        seqs.iter().filter_map(|seq| self.events.remove(seq)).collect()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Pending> + use<> {
        std::mem::take(self).events.into_values()
    }
}
