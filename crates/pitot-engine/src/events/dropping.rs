//! The policies by which a DAG drops events: its backlog limit, `while_paused` and `expire_after`.
//! Each dropped event is stored with the reason.

use std::time::Duration;

use pitot_model::definition::WhilePaused;
use pitot_model::limits;
use pitot_model::record::{DROPPED_WHILE_PAUSED, EventSeq, Fate, Home};
use pitot_model::time::{Time, later, show_duration};

use super::Pending;
use crate::alerts;
use crate::batch::OpenBatch;
use crate::catalog::DagEntry;

/// An event that is this far past its expiry when the engine starts suggests that the clock is wrong.
const SUSPECT_DELAY: Duration = Duration::from_secs(3_600);
/// How long after the engine's start such an event is kept, so that the clock can be set right.
const TIME_TO_SET_THE_CLOCK: Duration = Duration::from_secs(600);

impl DagEntry {
    /// Applies the DAG's policies to a new event. Returns whether the event is now pending, and must join the inbox.
    pub(super) fn accept_event(&mut self, event: &Pending, now: Time, batch: &mut OpenBatch) -> bool {
        if self.keeps_events_until().is_some_and(|until| until <= event.stored_at) {
            return false;
        }
        if self.record().home() == Some(Home::Airflow) {
            self.drop_event(event.seq, "the DAG runs in Airflow, which gets the event too", batch);
            return false;
        }
        let is_full = self.inbox.len() + self.runs.unfinished() >= limits::BACKLOG;
        let has_just_filled = self.inbox.set_overflowing(is_full);
        if is_full {
            let reason = format!("the DAG's backlog is at its limit of {} runs and events", limits::BACKLOG);
            if has_just_filled {
                let message = format!("Events are being dropped, and can be replayed later: {reason}");
                alerts::events_dropped(&self.plan().dag, message, now, batch);
            }
            self.drop_event(event.seq, &reason, batch);
            return false;
        }
        if self.policy_of_pause() == Some(WhilePaused::Drop) {
            self.drop_event(event.seq, DROPPED_WHILE_PAUSED, batch);
            return false;
        }
        batch.set_fate(event.seq, &self.record().id, Fate::Pending);
        true
    }

    /// Drops the events that a new one repeats, if the DAG is paused and keeps only the latest.
    pub(super) fn drop_repeated(&mut self, event: &Pending, batch: &mut OpenBatch) {
        if self.policy_of_pause() == Some(WhilePaused::Latest) {
            for older in self.repeated_by(event) {
                self.drop_event(older, "a newer event came while the DAG was paused (while_paused: latest)", batch);
            }
        }
    }

    fn policy_of_pause(&self) -> Option<WhilePaused> {
        // A DAG that is being adopted is paused only until Airflow has stopped running it.
        let is_paused = self.record().paused && self.record().home() != Some(Home::Adopting);
        is_paused.then_some(self.plan().dag.while_paused)
    }

    pub fn drop_event(&mut self, seq: EventSeq, reason: &str, batch: &mut OpenBatch) {
        self.inbox.remove(seq);
        batch.set_fate(seq, &self.record().id, Fate::Dropped { reason: reason.into() });
    }

    /// Returns when the next pending event expires, or reaches the cut-off of its rollup. Neither happens while the
    /// DAG is paused.
    pub(super) fn next_expiry(&self, restored_at: Time) -> Option<Time> {
        let oldest = self.inbox.oldest()?;
        let due = match self.is_active() {
            true => self.next_period_deadline().unwrap_or(later(oldest.stored_at, self.plan().dag.expire_after)),
            false => self.keeps_events_until()?,
        };
        let is_suspect = later(due, SUSPECT_DELAY) < restored_at;
        Some(if is_suspect { later(restored_at, TIME_TO_SET_THE_CLOCK) } else { due })
    }

    /// Drops the events that have been pending for `expire_after` by the time `as_of`.
    pub(super) fn expire_events(&mut self, as_of: Time, now: Time, batch: &mut OpenBatch) {
        let expire_after = self.plan().dag.expire_after;
        let expired = self.inbox.folded().take_while(|event| later(event.stored_at, expire_after) <= as_of);
        let expired = Vec::from_iter(expired.cloned());
        self.drop_expired(expired, now, batch);
    }

    /// Drops events that have expired, and raises one alert for them.
    pub(super) fn drop_expired(&mut self, expired: Vec<Pending>, now: Time, batch: &mut OpenBatch) {
        let Some(first) = expired.first() else { return };
        let reason = format!("it stayed unjoined for {} (expire_after)", show_duration(self.plan().dag.expire_after));
        for event in &expired {
            self.drop_event(event.seq, &reason, batch);
        }
        let partition = first.partition.as_ref().map(|name| format!(", partition {name}")).unwrap_or_default();
        let summary = format!("{} dropped, the first of {}{partition}: {reason}", expired.len(), first.dataset);
        alerts::events_dropped(&self.plan().dag, summary, now, batch);
    }
}
