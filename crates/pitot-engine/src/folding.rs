//! Gives each event its fate for each DAG that listens: pending, claimed by one run, or dropped with a reason.

use std::time::Duration;

use super::Engine;
use super::inbox::{JoinKey, Pending};
use super::runs::NewRun;
use super::timers::Timer;
use pitot_model::definition::{Grouping, WhilePaused};
use pitot_model::record::{Event, EventSeq, Fate, FeedItem, RunDetail, RunKey, RunKind};
use pitot_model::time::{Interval, Time, later, show_duration};
use pitot_model::{DagId, DatasetName, limits, partition};

const SUSPECT_DELAY: Duration = Duration::from_secs(3_600);
const TIME_TO_SET_THE_CLOCK: Duration = Duration::from_secs(600);

impl Engine {
    pub(super) fn fold(&mut self, event: Event) {
        if event.seq <= self.cursor.folded {
            return;
        }
        self.cursor.folded = event.seq;
        self.dirty.cursor = true;
        let pending = Pending::of(&event);
        let only_for = event.body.origin.only_for.clone();
        let is_new_data = !event.body.is_replay();
        if only_for.is_none() {
            self.batch.changes.feed.push(FeedItem::Dataset(Box::new(event)));
        }
        if is_new_data {
            let activity = self.batch.changes.activity.entry(pending.dataset.clone()).or_default();
            activity.events += 1;
            activity.last_seq = pending.seq;
            activity.last_at = pending.stored_at;
            self.refresh(&pending.dataset, pending.stored_at);
            self.meet_requirements(&pending);
        }
        for dag in self.listeners.get(&pending.dataset).cloned().unwrap_or_default() {
            if only_for.as_ref().is_none_or(|only| *only == dag) {
                self.receive(&dag, pending.clone());
            }
        }
    }

    fn receive(&mut self, dag: &DagId, event: Pending) {
        let entry = self.dag_mut(dag);
        if entry.retires_at().is_some_and(|at| at <= event.stored_at) {
            return;
        }
        let full = entry.inbox.len() + entry.runs.len() >= limits::BACKLOG;
        let was_full = std::mem::replace(&mut entry.overflowing, full);
        if full {
            let reason = format!("the DAG's backlog is at its limit of {} runs and events", limits::BACKLOG);
            if !was_full {
                self.alert_dropped(dag, format!("Events are being dropped, and can be replayed later: {reason}"));
            }
            return self.drop_event(dag, event.seq, &reason);
        }
        match entry.record.paused.then_some(entry.plan.dag.while_paused) {
            Some(WhilePaused::Drop) => {
                return self.drop_event(dag, event.seq, "the DAG was paused (while_paused: drop)");
            }
            Some(WhilePaused::Latest) => {
                for older in Vec::from_iter(entry.inbox.of_dataset(&event.join_key(), &event.dataset)) {
                    self.drop_event(dag, older, "a newer event came while the DAG was paused (while_paused: latest)");
                }
            }
            Some(WhilePaused::Keep) | None => {}
        }
        self.batch.changes.fates.insert((event.seq, dag.clone()), Fate::Pending);
        self.join(dag, event);
        self.arm_expiry(dag);
    }

    /// Folds a DAG's pending events again, after its definition or its pause has changed.
    pub(super) fn refold(&mut self, dag: &DagId) {
        for event in self.dag_mut(dag).inbox.take_all() {
            match self.dags[dag].inputs.contains(&event.dataset) {
                true => self.join(dag, event),
                false => self.drop_event(dag, event.seq, "the DAG no longer listens to this dataset"),
            }
        }
        self.arm_expiry(dag);
    }

    fn join(&mut self, dag: &DagId, event: Pending) {
        let event = event.seen_by(&self.dags[dag].plan.dag);
        let key = event.join_key();
        let live = self.dags[dag].is_live();
        if live {
            // By the event's own time, so that a burst after an outage joins as a trickle would have.
            self.expire(dag, event.stored_at);
        }
        let is_like_airflow = self.dags[dag].plan.dag.grouping == Grouping::LikeAirflow;
        let has_a_run = is_like_airflow && self.gathering_run(dag, &key, event.stored_at).is_some();
        let entry = self.dag_mut(dag);
        entry.inbox.insert(key.clone(), event);
        let has = |dataset: &DatasetName| entry.inbox.of_dataset(&key, dataset).next().is_some();
        if live && entry.plan.dag.triggered_by.as_ref().is_some_and(|condition| has_a_run || condition.holds(&has)) {
            let events = entry.inbox.take_join(&key);
            self.claim(dag, key, events);
        }
    }

    fn claim(&mut self, dag: &DagId, key: JoinKey, events: Vec<Pending>) {
        let Some(last) = events.last() else { return };
        // A run descends from just one of its events, and a line of descent meets each DAG once, so a cycle dies out.
        let lines =
            events.iter().map(|event| &event.ancestor_dags).filter(|ancestor_dags| !ancestor_dags.contains(dag));
        let Some(ancestor_dags) = lines.min_by_key(|ancestor_dags| ancestor_dags.len()) else {
            let reason = "it stems from a run of this same DAG, through a cycle of datasets";
            return events.iter().for_each(|event| self.drop_event(dag, event.seq, reason));
        };
        let run = match self.gathering_run(dag, &key, last.stored_at) {
            Some(run) => run,
            None => self.make_dataset_run(dag, key, &events, ancestor_dags.clone()),
        };
        for event in &events {
            self.batch.changes.fates.insert((event.seq, dag.clone()), Fate::Claimed(run));
        }
        let grouping = self.dags[dag].plan.dag.grouping;
        let detail = &mut self.run_to_change(run).record.detail;
        detail.events += events.len() as u32;
        detail.extra_bytes += events.iter().map(|event| u64::from(event.extra_bytes)).sum::<u64>();
        if ancestor_dags.len() < detail.ancestor_dags.len() {
            detail.ancestor_dags = ancestor_dags.clone();
        }
        if is_full(detail, grouping) {
            self.stop_gathering(run);
            self.review_queued(run);
        }
    }

    /// The queued run that an event stored at `stored_at` joins, if any.
    fn gathering_run(&self, dag: &DagId, key: &JoinKey, stored_at: Time) -> Option<RunKey> {
        let entry = &self.dags[dag];
        let run = &self.run(*entry.gathering.get(key)?).record;
        let open = match entry.plan.dag.grouping {
            Grouping::Each => false,
            Grouping::Coalesce | Grouping::LikeAirflow => true,
            Grouping::Window { .. } => run.detail.gathers_until.is_some_and(|until| stored_at < until),
        };
        (open && !is_full(&run.detail, entry.plan.dag.grouping)).then_some(run.key)
    }

    fn make_dataset_run(&mut self, dag: &DagId, key: JoinKey, events: &[Pending], ancestor_dags: Vec<DagId>) -> RunKey {
        let last = &events[events.len() - 1];
        let grouping = self.dags[dag].plan.dag.grouping;
        let named = last.partition.clone().filter(|_| !last.is_bare);
        let of_partition = named.as_deref().and_then(partition::interval).map(|span| (span.start, span));
        let of_producer = || events.iter().rev().find_map(|event| event.dates).filter(|_| !last.is_bare);
        let (logical_date, interval) =
            of_partition.or_else(of_producer).unwrap_or((last.stored_at, Interval::at(last.stored_at)));
        let gathers_until = match grouping {
            Grouping::Window { window, .. } => Some(later(last.stored_at, window)),
            _ => None,
        };
        let run = self.make_run(NewRun {
            dag: dag.clone(),
            run_id: format!("{}__{}", RunKind::Dataset, last.seq).into(),
            kind: RunKind::Dataset,
            logical_date,
            interval,
            partition: named,
            backfill: None,
            detail: RunDetail { gathers_until, ancestor_dags, ..RunDetail::default() },
        });
        if grouping != Grouping::Each {
            self.dag_mut(dag).gathering.insert(key, run);
        }
        run
    }

    pub(super) fn drop_event(&mut self, dag: &DagId, seq: EventSeq, reason: &str) {
        self.dag_mut(dag).inbox.remove(seq);
        self.batch.changes.fates.insert((seq, dag.clone()), Fate::Dropped { reason: reason.into() });
    }

    pub(super) fn arm_expiry(&mut self, dag: &DagId) {
        let entry = &self.dags[dag];
        let due = entry.inbox.oldest().and_then(|oldest| match entry.is_live() {
            true => Some(later(oldest.stored_at, entry.plan.dag.expire_after)),
            false => entry.retires_at(),
        });
        // Events that are far overdue at a start may only seem so, by a wrong clock that is about to be set right.
        let doubted = |due: Time| later(due, SUSPECT_DELAY) < self.restored_at;
        let due = due.map(|due| if doubted(due) { later(self.restored_at, TIME_TO_SET_THE_CLOCK) } else { due });
        self.timers.set(Timer::Expiry(dag.clone()), due);
    }

    pub(super) fn on_expiry_due(&mut self, dag: &DagId, through: Time) {
        if self.dags[dag].is_live() {
            self.expire(dag, through);
        } else {
            let reason = "no file has defined the DAG for as long as its expire_after";
            self.dag_mut(dag).inbox.take_all().for_each(|event| self.drop_event(dag, event.seq, reason));
        }
        self.arm_expiry(dag);
    }

    fn expire(&mut self, dag: &DagId, as_of: Time) {
        let entry = &self.dags[dag];
        let wait_policy = entry.plan.dag.expire_after;
        let stale = Vec::from_iter(
            entry.inbox.iter().take_while(|event| later(event.stored_at, wait_policy) <= as_of).cloned(),
        );
        let Some(first) = stale.first() else { return };
        let reason = format!("it stayed unjoined for {} (expire_after)", show_duration(wait_policy));
        let partition = first.partition.as_ref().map(|name| format!(", partition {name}")).unwrap_or_default();
        let summary = format!("{} dropped, the first of {}{partition}: {reason}", stale.len(), first.dataset);
        stale.iter().for_each(|event| self.drop_event(dag, event.seq, &reason));
        self.alert_dropped(dag, summary);
    }
}

/// Whether a run has gathered all the events that it may.
fn is_full(run: &RunDetail, grouping: Grouping) -> bool {
    let most_events = match grouping {
        Grouping::Window { max, .. } => max,
        _ => limits::EVENTS_PER_RUN,
    };
    run.events >= most_events || run.extra_bytes >= limits::GATHERED_EXTRA_BYTES
}
