//! Which queued runs start, and in what order.

use std::collections::BTreeSet;

use super::Engine;
use super::active_run::ActiveRun;
use crate::record::{RunKey, RunState};
use crate::{Name, partition};

/// A batch starts runs until it has laid out this many tasks, so that a burst delays no other input for long.
const TASKS_PER_BATCH: usize = 10_000;

/// Runs that share one `max_active_runs`.
#[derive(Default)]
pub(super) struct Lane {
    /// Queued runs that wait for nothing but their turn.
    pub ready: BTreeSet<(i64, RunKey)>,
    pub running: u32,
}

impl ActiveRun {
    pub fn lane(&self) -> Option<u64> {
        self.record.backfill.map(|backfill| backfill.id)
    }

    /// Runs go in the order of their making, unless their dates matter.
    pub fn place_in_lane(&self) -> (i64, RunKey) {
        let date = self.record.logical_date.timestamp_micros();
        match self.record.backfill {
            Some(backfill) if backfill.backwards => (-date, self.record.key),
            None if !self.plan.uses_past => (0, self.record.key),
            _ => (date, self.record.key),
        }
    }
}

impl Engine {
    /// Puts a queued run in line if it waits for nothing else, and sets its timer.
    pub(super) fn review_queued(&mut self, key: RunKey) {
        let run = self.run(key);
        if run.record.state != RunState::Queued {
            return;
        }
        let ready = run.unmet.is_empty() && run.record.detail.gathers_until.is_none_or(|until| until <= self.now);
        let (dag, lane, place) = (run.record.dag.clone(), run.lane(), run.place_in_lane());
        if ready {
            self.dag_mut(&dag).lanes.entry(lane).or_default().ready.insert(place);
            self.stirred.insert(dag);
        }
        self.arm_run(key);
    }

    /// Takes a run out of its lane, whether it is queued or running there.
    pub(super) fn leave_lane(&mut self, key: RunKey) {
        let run = self.run(key);
        let (dag, id, place) = (run.record.dag.clone(), run.lane(), run.place_in_lane());
        let running = run.record.state == RunState::Running;
        let lanes = &mut self.dag_mut(&dag).lanes;
        if let Some(lane) = lanes.get_mut(&id) {
            lane.ready.remove(&place);
            lane.running -= u32::from(running);
            if lane.running == 0 && lane.ready.is_empty() {
                lanes.remove(&id);
            }
        }
        self.stirred.insert(dag);
    }

    /// Lets no more events join a run.
    pub(super) fn stop_gathering(&mut self, key: RunKey) {
        let record = &self.runs[&key].record;
        let Some(entry) = self.dags.get_mut(&record.dag).filter(|entry| !entry.gathering.is_empty()) else { return };
        let partition = record.partition.as_deref().map(partition::canonical);
        if entry.gathering.get(&partition) == Some(&key) {
            entry.gathering.remove(&partition);
        }
    }

    /// Moves the runs that have not started to their DAG's new version.
    pub(super) fn reconsider_queued_runs(&mut self, dag: &Name) {
        let plan = self.dags[dag].plan.clone();
        for key in self.dags[dag].run_keys() {
            let run = self.run(key);
            if run.record.state == RunState::Queued && !run.has_started() && run.plan.version != plan.version {
                self.leave_lane(key);
                self.run_mut(key).plan = plan.clone();
                self.await_requirements(key);
                self.review_queued(key);
            }
        }
    }

    pub(super) fn start_runs(&mut self) {
        let mut laid_out = 0;
        // Each stirred DAG starts one run a round, so that one DAG's backlog does not hold up another's first run.
        while !self.stirred.is_empty() && laid_out < TASKS_PER_BATCH {
            for dag in std::mem::take(&mut self.stirred) {
                match self.next_to_start(&dag) {
                    Some(key) => {
                        self.start_run(key);
                        laid_out += self.run(key).instances.len();
                        self.evaluate_all();
                    }
                    None => self.advance_schedule(&dag),
                }
            }
        }
    }

    fn next_to_start(&self, dag: &Name) -> Option<RunKey> {
        let entry = self.dags.get(dag).filter(|entry| entry.is_live())?;
        entry.lanes.values().find_map(|lane| {
            let &(_, key) = lane.ready.first()?;
            let of_backfill = self.run(key).record.backfill.map(|backfill| backfill.max_active_runs);
            of_backfill.or(entry.plan.dag.max_active_runs).is_none_or(|limit| lane.running < limit).then_some(key)
        })
    }
}
