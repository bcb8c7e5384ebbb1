//! One DAG's pending events.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::ops::Bound;

use pitot_model::definition::{Dag, Grouping};
use pitot_model::record::{Event, EventSelection, EventSeq};
use pitot_model::rollup::{Hours, Part, Period, Rollup};
use pitot_model::scheduling::Discard;
use pitot_model::time::{Interval, Time};
use pitot_model::{DagId, DatasetName, Name, partition};

use super::parts::Parts;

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
    /// Set if the DAG, as it is defined now, has a `rollup`.
    pub part: Option<Box<PendingPart>>,
    /// Whether it came while the DAG was busy with its backlog, and has not been folded yet.
    pub came_while_busy: bool,
}

/// The place of a pending event in its DAG's rollup.
#[derive(Clone, Debug)]
pub(crate) struct PendingPart {
    pub period: Period,
    pub hours: Hours,
    /// The canonical partition of the period's run.
    key: String,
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
            part: None,
            came_while_busy: false,
        }
    }

    pub fn is_in(&self, EventSelection { through, filter, .. }: &EventSelection) -> bool {
        let Discard { dataset, partition, seq, seqs, .. } = filter;
        self.seq <= *through
            && dataset.as_ref().is_none_or(|dataset| *dataset == self.dataset)
            && seq.is_none_or(|seq| seq == self.seq)
            && seqs.as_ref().is_none_or(|seqs| seqs.contains(&self.seq))
            && (partition.is_none() || *partition == self.join_key() || *partition == self.own_key())
    }

    /// Applies the grouping and the rollup of the DAG that receives the event.
    pub fn seen_by(self, dag: &Dag) -> Self {
        if let Some(rollup) = &dag.rollup
            && let Ok(part) = rollup.part(&self.dataset, self.partition.as_deref())
        {
            return self.placed_in(rollup, part);
        }
        Self { ignores_partition: dag.grouping == Grouping::LikeAirflow, part: None, ..self }
    }

    pub fn placed_in(self, rollup: &Rollup, Part { period, hours }: Part) -> Self {
        let key = partition::canonical(&rollup.partition_of(&period));
        Self { ignores_partition: false, part: Some(Box::new(PendingPart { period, hours, key })), ..self }
    }

    pub fn join_key(&self) -> JoinKey {
        self.part.as_ref().map(|part| part.key.clone()).or_else(|| self.own_key())
    }

    /// Returns the key of the event's own partition. Under a rollup, the event waits under that of its period.
    pub fn own_key(&self) -> JoinKey {
        self.partition.as_deref().filter(|_| !self.ignores_partition).map(partition::canonical)
    }
}

/// A canonical partition. Events go into the same run only if they have the same key.
pub(crate) type JoinKey = Option<String>;

/// The pending events of one partition, by dataset.
type Join = BTreeMap<DatasetName, BTreeSet<EventSeq>>;

/// The events that wait for a DAG's `triggered_by` condition, in the store's order and by partition.
#[derive(Default)]
pub(crate) struct Inbox {
    events: BTreeMap<EventSeq, Pending>,
    joins: BTreeMap<JoinKey, Join>,
    parts: Parts,
    /// The events that are still to be folded while the DAG is busy. They follow `events`, and are in no index.
    unfolded: BTreeMap<EventSeq, Pending>,
    /// What `joins` held of those events. It is freed bit by bit, since freeing it at once would hold up other DAGs.
    stale_joins: BTreeMap<JoinKey, Join>,
    /// Whether the last event was dropped because the DAG's backlog was full.
    is_overflowing: bool,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.events.len() + self.unfolded.len()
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
        self.folded().chain(self.unfolded.values())
    }

    pub fn count_through(&self, seq: EventSeq) -> usize {
        let later = (Bound::Excluded(seq), Bound::Unbounded);
        self.len() - self.events.range(later).count() - self.unfolded.range(later).count()
    }

    pub fn folded(&self) -> impl Iterator<Item = &Pending> {
        self.events.values()
    }

    /// Returns each partition, with its pending events by dataset.
    pub fn joins(&self) -> btree_map::Iter<'_, JoinKey, Join> {
        self.joins.iter()
    }

    pub fn of_dataset(&self, key: &JoinKey, dataset: &DatasetName) -> impl Iterator<Item = EventSeq> {
        self.joins.get(key).and_then(|join| join.get(dataset)).into_iter().flatten().copied()
    }

    /// Returns the oldest event of one partition.
    pub fn first_of_join(&self, key: &JoinKey) -> Option<&Pending> {
        self.events.get(self.joins.get(key)?.values().filter_map(BTreeSet::first).min()?)
    }

    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    /// Returns the events of a rollup, beginning with the one that has waited longest.
    pub fn longest_waiting_parts(&self) -> impl Iterator<Item = &Pending> {
        self.parts.longest_waiting().filter_map(move |seq| self.events.get(&seq))
    }

    pub fn insert(&mut self, key: JoinKey, event: Pending) {
        self.parts.insert(&event);
        self.joins.entry(key).or_default().entry(event.dataset.clone()).or_default().insert(event.seq);
        self.events.insert(event.seq, event);
    }

    pub fn remove(&mut self, seq: EventSeq) -> Option<Pending> {
        let Some(event) = self.events.remove(&seq) else { return self.unfolded.remove(&seq) };
        self.parts.remove(&event);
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
        let events = Vec::from_iter(seqs.iter().filter_map(|seq| self.events.remove(seq)));
        for event in &events {
            self.parts.remove(event);
        }
        events
    }

    /// Takes every event out of the indexes, so that each can be folded again.
    pub fn unfold(&mut self) {
        self.unfolded.append(&mut self.events);
        self.stale_joins = std::mem::take(&mut self.joins);
        self.parts = Parts::default();
    }

    /// Puts a new event behind those that are still to be folded.
    pub fn add_unfolded(&mut self, event: Pending) {
        self.unfolded.insert(event.seq, event);
    }

    pub fn first_unfolded(&self) -> Option<&Pending> {
        self.unfolded.values().next()
    }

    pub fn take_next_unfolded(&mut self) -> Option<Pending> {
        self.stale_joins.pop_first();
        self.unfolded.pop_first().map(|(_, event)| event)
    }
}
