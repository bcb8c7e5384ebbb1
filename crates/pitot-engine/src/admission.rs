//! Which queued runs start, and in what order.

use std::collections::BTreeSet;

use super::Engine;
use super::active_run::ActiveRun;
use pitot_model::record::{RunKey, RunKind, RunState};
use pitot_model::{DagId, partition};

/// A batch starts runs until it has laid out this many tasks, so that a burst delays no other input for long.
const TASKS_PER_BATCH: usize = 10_000;

pub(super) type Place = (i64, RunKey);

/// Runs that share one `max_active_runs`.
#[derive(Default)]
pub(super) struct Lane {
    /// Queued runs that wait for nothing but their turn.
    pub ready: BTreeSet<Place>,
    pub running: BTreeSet<Place>,
}

impl ActiveRun {
    pub fn lane(&self) -> Option<u64> {
        self.record.backfill.map(|backfill| backfill.id)
    }

    /// Runs go in the order of their making, unless their dates matter.
    pub fn place_in_lane(&self) -> Place {
        let date = self.record.logical_date.timestamp_micros();
        let rank = match self.record.backfill {
            _ if self.plan.uses_past => date,
            Some(backfill) if backfill.backwards => -date,
            Some(_) => date,
            None => i64::MIN,
        };
        (rank, self.record.key)
    }

    /// Whether it is one of the runs that its DAG's schedule waits for.
    pub fn holds_a_tick(&self) -> bool {
        self.record.kind == RunKind::Scheduled && self.record.backfill.is_none() && !self.record.state.is_finished()
    }
}

impl Engine {
    /// Puts a queued run in line if it waits for nothing else, and sets its timer.
    pub(super) fn review_queued(&mut self, key: RunKey) {
        let run = self.run(key);
        if run.record.state != RunState::Queued {
            return;
        }
        let ready = run.unmet.is_empty() && run.record.detail.gathers_until.is_none();
        let dag = run.record.dag.clone();
        let lane = run.lane();
        let place = run.place_in_lane();
        if ready {
            self.dag_mut(&dag).lanes.entry(lane).or_default().ready.insert(place);
            self.dags_to_review.insert(dag);
        }
        self.arm_run(key);
    }

    pub(super) fn enter_running_lane(&mut self, key: RunKey) {
        let run = self.run(key);
        let dag = run.record.dag.clone();
        let lane = run.lane();
        let place = run.place_in_lane();
        self.dag_mut(&dag).lanes.entry(lane).or_default().running.insert(place);
    }

    /// Takes a run out of its lane, whether it is queued or running there.
    pub(super) fn leave_lane(&mut self, key: RunKey) {
        let run = self.run(key);
        let dag = run.record.dag.clone();
        let id = run.lane();
        let place = run.place_in_lane();
        let lanes = &mut self.dag_mut(&dag).lanes;
        if let Some(lane) = lanes.get_mut(&id) {
            lane.ready.remove(&place);
            lane.running.remove(&place);
            if lane.running.is_empty() && lane.ready.is_empty() {
                lanes.remove(&id);
            }
        }
        self.dags_to_review.insert(dag);
    }

    /// Lets no more events join a run.
    pub(super) fn stop_gathering(&mut self, key: RunKey) {
        self.run_to_change(key).record.detail.gathers_until = None;
        let record = &self.runs[&key].record;
        let Some(entry) = self.dags.get_mut(&record.dag).filter(|entry| !entry.gathering.is_empty()) else { return };
        let partition = record.partition.as_deref().map(partition::canonical);
        if entry.gathering.get(&partition) == Some(&key) {
            entry.gathering.remove(&partition);
        }
    }

    /// Moves the runs that have not started to their DAG's new version.
    pub(super) fn reconsider_queued_runs(&mut self, dag: &DagId) {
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
        while !self.dags_to_review.is_empty() && laid_out < TASKS_PER_BATCH {
            for dag in std::mem::take(&mut self.dags_to_review) {
                match self.next_to_start(&dag) {
                    Some(key) => {
                        self.start_run(key);
                        laid_out += self.run(key).instances.len();
                        self.evaluate_all();
                    }
                    None => {
                        self.make_way_for_the_past(&dag);
                        self.advance_schedule(&dag);
                    }
                }
            }
        }
    }

    fn next_to_start(&self, dag: &DagId) -> Option<RunKey> {
        let entry = self.dags.get(dag).filter(|entry| entry.is_live())?;
        entry.lanes.values().find_map(|lane| {
            let &(_, key) = lane.ready.first()?;
            let of_backfill = self.run(key).record.backfill.map(|backfill| backfill.max_active_runs);
            let limit = of_backfill.or(entry.plan.dag.max_active_runs);
            limit.is_none_or(|limit| lane.running.len() < limit as usize).then_some(key)
        })
    }
}
