//! Folds events into the engine's state. For each DAG that listens, an event gets one fate: it is pending, claimed by
//! one run, or dropped with a reason.

use pitot_model::definition::{Dag, Grouping};
use pitot_model::record::{Event, EventSelection, Fate, RunDetail, RunKey, RunKind};
use pitot_model::scheduling::Discard;
use pitot_model::time::{Interval, Time, isoformat, later};
use pitot_model::{DagId, DatasetName, RunId, limits, partition};

use super::rollups::for_period;
use super::{JoinKey, Pending};
use crate::Engine;
use crate::runs::NewRun;
use crate::timers::Timer;

impl Engine {
    pub(crate) fn fold(&mut self, event: Event) {
        if !self.batch.advance_cursor(event.seq) {
            return;
        }
        let pending = Pending::of(&event);
        let only_for = event.body.origin.only_for.clone();
        let is_new_data = !event.body.is_replay();
        if only_for.is_none() {
            self.batch.announce_event(event);
        }
        if is_new_data {
            self.batch.count_event(&pending);
            self.catalog.datasets.refresh(&pending.dataset, pending.stored_at, &mut self.timers);
            for key in self.requirements.on_event(&pending, &mut self.batch) {
                self.review_queued(key);
            }
        }
        let listeners = self.catalog.listeners(&pending.dataset).to_vec();
        for dag in listeners {
            let is_addressed = only_for.as_ref().is_none_or(|only| *only == dag);
            let is_busy = self.sliced.is_busy(&dag);
            if !is_busy {
                self.close_overdue_periods(&dag, pending.stored_at);
            }
            let entry = self.catalog.dag_mut(&dag);
            if !is_addressed || !entry.accept_event(&pending, self.now, &mut self.batch) {
                continue;
            }
            if is_busy {
                entry.inbox.add_unfolded(Pending { came_while_busy: true, ..pending.clone() });
                self.keep_up_with_events(&dag);
            } else {
                entry.drop_repeated(&pending, &mut self.batch);
                self.join(&dag, pending.clone());
                self.arm_expiry(&dag);
            }
        }
    }

    /// Adds an event to a DAG's inbox. If `triggered_by` then holds for its partition, a run claims that partition's
    /// events.
    pub(crate) fn join(&mut self, dag: &DagId, mut event: Pending) {
        if std::mem::take(&mut event.came_while_busy) {
            self.close_overdue_periods(dag, event.stored_at);
            self.catalog.dag_mut(dag).drop_repeated(&event, &mut self.batch);
        }
        let definition = self.catalog[dag].plan().dag.clone();
        if let Some(rollup) = &definition.rollup {
            return self.join_period(dag, rollup, event);
        }
        let entry = self.catalog.dag_mut(dag);
        let event = event.seen_by(&definition);
        let key = event.join_key();
        let is_active = entry.is_active();
        if is_active {
            // Expiry goes by the event's own time, so that a burst after an outage joins as a trickle would have.
            entry.expire_events(event.stored_at, self.now, &mut self.batch);
        }
        let is_like_airflow = entry.plan().dag.grouping == Grouping::LikeAirflow;
        let has_a_run = is_like_airflow && self.gathering_run(dag, &key, event.stored_at).is_some();
        let entry = self.catalog.dag_mut(dag);
        entry.inbox.insert(key.clone(), event);
        let has = |dataset: &DatasetName| entry.inbox.of_dataset(&key, dataset).next().is_some();
        let condition = entry.plan().dag.triggered_by.as_ref();
        if is_active && condition.is_some_and(|condition| has_a_run || condition.holds(&has)) {
            let events = entry.inbox.take_join(&key);
            self.claim(dag, key, events);
        }
    }

    /// Gives events to the run that is gathering their partition, or to a new run. Returns the run, unless the events
    /// were dropped.
    pub(super) fn claim(&mut self, dag: &DagId, key: JoinKey, events: Vec<Pending>) -> Option<RunKey> {
        let last = events.last()?;
        let Some(ancestor_dags) = shortest_ancestry(dag, &events) else {
            let reason = "it stems from a run of this same DAG, through a cycle of datasets";
            for event in &events {
                self.catalog.dag_mut(dag).drop_event(event.seq, reason, &mut self.batch);
            }
            return None;
        };
        let grouping = self.catalog[dag].plan().dag.grouping;
        let run = match self.gathering_run(dag, &key, last.stored_at) {
            Some(run) => {
                self.runs.edit(run).record.detail.last_joined = last.seq;
                self.catalog.dag_mut(dag).runs.note_change(&self.runs[run]);
                run
            }
            None => {
                let definition = &self.catalog[dag].plan().dag;
                let new_run = dataset_run(definition, &events, ancestor_dags.to_vec());
                let new_run = for_period(new_run, definition, last, self.now);
                let run = self.make_run(new_run);
                if grouping != Grouping::Each {
                    self.catalog.dag_mut(dag).runs.start_gathering(key, run);
                }
                run
            }
        };
        let spans_its_events = grouping == Grouping::LikeAirflow && self.catalog[dag].plan().dag.names_runs_by_date;
        let record = &mut self.runs.edit(run).record;
        if spans_its_events {
            let so_far = (record.detail.events > 0).then_some(record.interval);
            record.interval = span_of(so_far, &events).unwrap_or(record.interval);
        }
        let detail = &mut record.detail;
        for event in &events {
            self.batch.set_fate(event.seq, dag, Fate::Claimed(run));
            detail.events += 1;
            detail.extra_bytes += u64::from(event.extra_bytes);
        }
        if ancestor_dags.len() < detail.ancestor_dags.len() {
            detail.ancestor_dags = ancestor_dags.to_vec();
        }
        if is_full(detail, grouping) {
            self.stop_gathering(run);
            self.review_queued(run);
        }
        Some(run)
    }

    /// Returns the queued run that an event stored at `stored_at` joins, if any.
    fn gathering_run(&self, dag: &DagId, key: &JoinKey, stored_at: Time) -> Option<RunKey> {
        let entry = &self.catalog[dag];
        let grouping = entry.plan().dag.grouping;
        let run = &self.runs[entry.runs.gathering(key)?].record;
        let is_open = match grouping {
            Grouping::Each => false,
            Grouping::Coalesce | Grouping::LikeAirflow => true,
            Grouping::Window { .. } => run.detail.gathers_until.is_some_and(|until| stored_at < until),
        };
        (is_open && !is_full(&run.detail, grouping)).then_some(run.key)
    }

    pub(crate) fn arm_expiry(&mut self, dag: &DagId) {
        // While the DAG is busy, the partner of an old event may still be waiting to be folded.
        let due = self.catalog[dag].next_expiry(self.restored_at).filter(|_| !self.sliced.is_busy(dag));
        self.timers.set(Timer::Expiry(dag.clone()), due);
    }

    pub(crate) fn on_expiry_due(&mut self, dag: &DagId, through: Time) {
        let entry = self.catalog.dag_mut(dag);
        if entry.is_active() && entry.plan().dag.rollup.is_some() {
            self.close_overdue_periods(dag, through);
        } else if entry.is_active() {
            entry.expire_events(through, self.now, &mut self.batch);
        } else {
            let reason = "no file has defined the DAG for as long as its expire_after".to_owned();
            self.drop_events(dag, EventSelection { through: self.cursor().folded, filter: Discard::default(), reason });
        }
        self.arm_expiry(dag);
    }
}

/// Returns the ancestor DAGs for a run that claims `events`, or `None` if every event stems from `dag` itself.
/// A run descends from just one of its events, and no ancestry holds a DAG twice, so a cycle of datasets dies out.
fn shortest_ancestry<'a>(dag: &DagId, events: &'a [Pending]) -> Option<&'a [DagId]> {
    let ancestries = events.iter().map(|event| event.ancestor_dags.as_slice());
    ancestries.filter(|ancestry| !ancestry.contains(dag)).min_by_key(|ancestry| ancestry.len())
}

/// Describes the run for `events`, which must not be empty. Its dates come from the partition, else from the run that
/// produced an event, else from the time of the last event.
fn dataset_run(dag: &Dag, events: &[Pending], ancestor_dags: Vec<DagId>) -> NewRun {
    let last = &events[events.len() - 1];
    let named = last.partition.clone().filter(|_| !last.ignores_partition);
    let of_partition = named.as_deref().and_then(partition::interval).map(|span| (span.start, span));
    let of_producer = || events.iter().rev().find_map(|event| event.dates).filter(|_| !last.ignores_partition);
    let (logical_date, interval) =
        of_partition.or_else(of_producer).unwrap_or((last.stored_at, Interval::at(last.stored_at)));
    let gathers_until = match dag.grouping {
        Grouping::Window { window, .. } => Some(later(last.stored_at, window)),
        Grouping::Each | Grouping::Coalesce | Grouping::LikeAirflow => None,
    };
    NewRun {
        dag: dag.id.clone(),
        run_id: dataset_run_id(dag, last),
        kind: RunKind::Dataset,
        logical_date,
        interval,
        partition: named,
        backfill: None,
        detail: RunDetail { gathers_until, ancestor_dags, ..RunDetail::default() },
    }
}

/// Returns the id of the run that `event` starts. Code in an Airflow file tells such runs by Airflow's prefix.
fn dataset_run_id(dag: &Dag, event: &Pending) -> RunId {
    if dag.airflow.is_none() {
        return format!("{}__{}", RunKind::Dataset, event.seq).into();
    }
    let prefix = if dag.names_runs_by_date { "dataset_triggered" } else { "asset_triggered" };
    format!("{prefix}__{}_{}", isoformat(event.stored_at), event.seq).into()
}

/// Returns Airflow 2's data interval for a run that claims `events`. It covers `so_far`, the interval of each event's
/// producer, and the time of each event that has none.
fn span_of(so_far: Option<Interval>, events: &[Pending]) -> Option<Interval> {
    let intervals = events.iter().map(|event| event.dates.map_or(Interval::at(event.stored_at), |(_, own)| own));
    intervals.chain(so_far).reduce(|all, one| Interval { start: all.start.min(one.start), end: all.end.max(one.end) })
}

/// Whether a run has gathered all the events that it may.
fn is_full(run: &RunDetail, grouping: Grouping) -> bool {
    let most_events = match grouping {
        Grouping::Window { max, .. } => max,
        Grouping::Each | Grouping::Coalesce | Grouping::LikeAirflow => limits::EVENTS_PER_RUN,
    };
    run.events >= most_events || run.extra_bytes >= limits::GATHERED_EXTRA_BYTES
}
