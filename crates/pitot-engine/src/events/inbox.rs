//! One DAG's pending events.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use pitot_model::definition::{Dag, Grouping};
use pitot_model::record::{Event, EventSeq};
use pitot_model::time::{Interval, Time};
use pitot_model::{DagId, DatasetName, Name, partition};

/// The parts of an event that the engine needs in order to decide its fate.
#[derive(Clone, Debug)]
pub(crate) struct Pending {
    pub seq: EventSeq,
    pub dataset: DatasetName,
    pub partition: Option<Name>,
    pub stored_at: Time,
    pub extra_bytes: u32,
    /// The logical date and interval of the run that produced it.
    pub dates: Option<(Time, Interval)>,
    /// The DAGs of a dataset cycle that led to this event.
    pub ancestor_dags: Vec<DagId>,
    /// Whether the DAG, as it is defined now, disregards the partition and the dates.
    pub ignores_partition: bool,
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
            ignores_partition: false,
        }
    }

    /// Applies the grouping of the DAG that receives the event.
    pub fn seen_by(self, dag: &Dag) -> Self {
        Self { ignores_partition: dag.grouping == Grouping::LikeAirflow, ..self }
    }

    pub fn join_key(&self) -> JoinKey {
        self.partition.as_deref().filter(|_| !self.ignores_partition).map(partition::canonical)
    }
}

/// A canonical partition. Events go into the same run only if they have the same key.
pub(crate) type JoinKey = Option<String>;

/// The events that wait for a DAG's `triggered_by` condition, in the store's order and by partition.
#[derive(Default)]
pub(crate) struct Inbox {
    events: BTreeMap<EventSeq, Pending>,
    joins: BTreeMap<JoinKey, BTreeMap<DatasetName, BTreeSet<EventSeq>>>,
    /// Whether the last event was dropped because the DAG's backlog was full.
    is_overflowing: bool,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Records whether the DAG's backlog is full. Returns true if it has only now become so.
    pub fn set_overflowing(&mut self, is_full: bool) -> bool {
        let was_full = std::mem::replace(&mut self.is_overflowing, is_full);
        is_full && !was_full
    }

    pub fn oldest(&self) -> Option<&Pending> {
        self.events.values().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pending> {
        self.events.values()
    }

    /// Returns each partition, with its pending events by dataset.
    pub fn joins(&self) -> btree_map::Iter<'_, JoinKey, BTreeMap<DatasetName, BTreeSet<EventSeq>>> {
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

    /// Removes one partition's events, and returns them in the store's order.
    pub fn take_join(&mut self, key: &JoinKey) -> Vec<Pending> {
        let seqs: BTreeSet<EventSeq> =
            self.joins.remove(key).into_iter().flat_map(BTreeMap::into_values).flatten().collect();
        seqs.iter().filter_map(|seq| self.events.remove(seq)).collect()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Pending> + use<> {
        self.joins.clear();
        std::mem::take(&mut self.events).into_values()
    }
}
