//! Makes the runs of a DAG that has a `rollup`: one when a period is whole, and one when its cut-off passes.
//!
//! A period's events wait in the inbox under the partition of its run. The DAG's record keeps the hours that runs have
//! claimed, so a late or repeated hour finds the rest of its period there, whatever retention has deleted.

use pitot_model::definition::{AtCutoff, Dag};
use pitot_model::record::{EventSeq, RunDetail, RunKey};
use pitot_model::rollup::{Missing, Period, Rollup};
use pitot_model::time::{Time, later, show};
use pitot_model::timetable::PlannedDates;
use pitot_model::{DagId, Name};

use super::{JoinKey, Pending};
use crate::Engine;
use crate::catalog::DagEntry;
use crate::runs::NewRun;

/// A period whose cut-off has passed.
struct Overdue {
    key: JoinKey,
    action: AtCutoff,
    /// Names what the period lacks.
    note: String,
}

impl Engine {
    /// Adds an event to its period. If the period is then whole, a run claims the period's pending events.
    pub(super) fn join_period(&mut self, dag: &DagId, rollup: &Rollup, event: Pending) {
        let entry = self.catalog.dag_mut(dag);
        let part = match rollup.part(&event.dataset, event.partition.as_deref()) {
            Ok(part) => part,
            Err(misfit) => return entry.drop_event(event.seq, &misfit.to_string(), &mut self.batch),
        };
        let event = event.placed_in(rollup, part);
        let key = event.join_key();
        entry.inbox.insert(key.clone(), event);
        if entry.is_active() && entry.missing(rollup, part.period).is_empty() {
            self.claim_period(dag, key);
        }
    }

    /// Applies the cut-offs that are due by `as_of` or, for a rollup without one, the expiry. A new event passes its own
    /// time, so that a burst after an outage gives the runs that a trickle would have given.
    pub(super) fn close_overdue_periods(&mut self, dag: &DagId, as_of: Time) {
        let entry = self.catalog.dag_mut(dag);
        if !entry.is_active() || entry.plan().dag.rollup.is_none() {
            return;
        }
        let expired = entry.expired_parts(as_of);
        entry.drop_expired(expired, self.now, &mut self.batch);
        while let Some(Overdue { key, action, note }) = self.catalog[dag].next_overdue(as_of) {
            // The cut-off must not fail or skip an earlier run of the period, which `grouping` may have left open.
            if let Some(earlier) = self.catalog[dag].runs.gathering(&key) {
                self.stop_gathering(earlier);
                self.review_queued(earlier);
            }
            if let Some(run) = self.claim_period(dag, key) {
                self.stop_gathering(run);
                self.act_at_cutoff(run, action, &note);
                self.review_queued(run);
            }
        }
        self.arm_expiry(dag);
    }

    /// Gives a period's pending events to a run, and remembers their hours. Returns the run, unless they were dropped.
    fn claim_period(&mut self, dag: &DagId, key: JoinKey) -> Option<RunKey> {
        let events = self.catalog.dag_mut(dag).inbox.take_join(&key);
        let hours = events.iter().filter_map(|event| Some((event.dataset.clone(), event.part.as_ref()?.hours)));
        let hours = Vec::from_iter(hours);
        let run = self.claim(dag, key, events)?;
        if self.catalog[dag].plan().dag.rollup.as_ref().is_some_and(Rollup::remembers_hours) {
            self.catalog.add_claimed_hours(dag, hours);
        }
        Some(run)
    }
}

impl DagEntry {
    fn missing<'a>(&self, rollup: &'a Rollup, period: Period) -> Missing<'a> {
        let claimed = &self.record().claimed_hours;
        Missing::of(rollup, period, self.inputs(), claimed, |dataset| self.inbox.parts().covered(dataset, &period))
    }

    /// Returns when the cut-off passes for a pending event or, without a cut-off, when the event expires.
    fn deadline_of(&self, event: &Pending) -> Time {
        let dag = &self.plan().dag;
        let cutoff = dag.rollup.as_ref().and_then(|rollup| rollup.cutoff);
        later(event.waits_from(), cutoff.map_or(dag.expire_after, |cutoff| cutoff.after))
    }

    /// Returns the nearest deadline of any period, or `None` if no period is pending.
    pub(super) fn next_period_deadline(&self) -> Option<Time> {
        self.inbox.longest_waiting_parts().next().map(|event| self.deadline_of(event))
    }

    fn expired_parts(&self, as_of: Time) -> Vec<Pending> {
        if self.plan().dag.rollup.as_ref().is_some_and(|rollup| rollup.cutoff.is_some()) {
            return Vec::new();
        }
        self.inbox.longest_waiting_parts().take_while(|event| self.deadline_of(event) <= as_of).cloned().collect()
    }

    fn next_overdue(&self, as_of: Time) -> Option<Overdue> {
        let rollup = self.plan().dag.rollup.as_ref()?;
        let event = self.inbox.longest_waiting_parts().next().filter(|event| self.deadline_of(event) <= as_of)?;
        let action = rollup.cutoff?.then;
        let note = format!("the cut-off passed without {}", self.missing(rollup, event.part.as_ref()?.period));
        Some(Overdue { key: event.join_key(), action, note })
    }

    /// Returns the pending events that `event` repeats: those of its dataset and partition.
    pub(super) fn repeated_by(&self, event: &Pending) -> Vec<EventSeq> {
        let Some(rollup) = &self.plan().dag.rollup else {
            return self.inbox.of_dataset(&event.join_key(), &event.dataset).collect();
        };
        let part = rollup.part(&event.dataset, event.partition.as_deref());
        part.map(|part| self.inbox.parts().events_for(&event.dataset, part.hours)).unwrap_or_default()
    }

    /// Says what the pending period `key` lacks, and when its cut-off is. Returns `None` if the period is whole.
    pub(crate) fn why_period_waits(&self, rollup: &Rollup, key: &JoinKey) -> Option<String> {
        let first = self.inbox.first_of_join(key)?;
        let missing = self.missing(rollup, first.part.as_ref()?.period);
        let cutoff = match rollup.cutoff.is_some() && self.is_active() {
            true => format!("; its cut-off is at {}", show(self.deadline_of(first))),
            false => String::new(),
        };
        (!missing.is_empty()).then(|| format!("{missing}{cutoff}"))
    }
}

/// Gives `run` the partition and the dates of the period of `event`. Under a DAG without a rollup, it changes nothing.
pub(super) fn for_period(run: NewRun, dag: &Dag, event: &Pending, now: Time) -> NewRun {
    let (Some(rollup), Some(part)) = (&dag.rollup, &event.part) else { return run };
    let period = part.period;
    // The tasks of an Airflow file get the period's start as their `partition_date`.
    let dates =
        PlannedDates { run_after: now, previous: None, next: None, partition_date: Some(period.interval.start) };
    NewRun {
        logical_date: period.logical_date(),
        interval: period.interval,
        partition: Some(Name::from(rollup.partition_of(&period))),
        detail: RunDetail { planned: dag.airflow.is_some().then(|| Box::new(dates)), ..run.detail },
        ..run
    }
}
