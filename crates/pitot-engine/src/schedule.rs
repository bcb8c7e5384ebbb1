//! Makes scheduled runs: one at a time, and only when it could start, so that catching up is lazy.

use super::catalog::DagEntry;
use super::runs::NewRun;
use super::timers::Timer;
use super::{Engine, Question};
use pitot_model::record::{RunDetail, RunKind};
use pitot_model::time::isoformat;
use pitot_model::timetable::Tick;
use pitot_model::{DagId, RunId, limits};

/// How far catching up goes ahead of runs that still wait for their requirements.
const CATCHUP_AHEAD: u32 = 1_000;

impl DagEntry {
    fn has_room_for_a_tick(&self) -> bool {
        let in_lane = self.lanes.get(&None).map_or(0, |lane| lane.running.len() + lane.ready.len());
        let free = self.plan.dag.max_active_runs.is_none_or(|limit| in_lane < limit as usize);
        let ahead = if self.plan.dag.catchup { CATCHUP_AHEAD } else { limits::BACKLOG as u32 };
        // The first scheduled run always gets in line, so that a stream of events cannot starve the schedule.
        self.unfinished_scheduled == 0 || (free && self.unfinished_scheduled < ahead)
    }
}

impl Engine {
    pub(super) fn advance_schedule(&mut self, dag: &DagId) {
        let Some(entry) = self.dags.get_mut(dag).filter(|entry| entry.is_live() && !entry.checking_tick) else {
            return;
        };
        let Some(timetable) = &entry.plan.dag.timetable else { return };
        let next = entry.record.next_tick(timetable);
        self.timers.set(Timer::Schedule(dag.clone()), next.map(|tick| tick.run_after).filter(|at| *at > self.now));
        let Some(next) = next.filter(|tick| tick.run_after <= self.now && entry.has_room_for_a_tick()) else { return };
        let tick = if entry.plan.dag.catchup { next } else { timetable.latest_due(self.now).unwrap_or(next) };
        entry.checking_tick = true;
        let named_by = if entry.plan.dag.names_runs_by_date { tick.logical_date } else { tick.run_after };
        let run_id = format!("{}__{}", RunKind::Scheduled, isoformat(named_by)).into();
        self.batch.effects.questions.push(Question::HasRun { dag: dag.clone(), tick, run_id });
    }

    pub(super) fn on_tick_checked(&mut self, dag: &DagId, tick: Tick, run_id: RunId, has_run: bool) {
        let Some(entry) = self.dags.get_mut(dag) else { return };
        entry.record.last_tick = Some(tick.run_after);
        self.dirty.dags.insert(dag.clone());
        // Going on by a timer lets other inputs in between the runs of a long catch-up.
        self.timers.set(Timer::Schedule(dag.clone()), Some(self.now));
        if !has_run {
            self.make_run(tick_run(dag, tick, run_id, RunKind::Scheduled));
        }
    }

    pub(super) fn on_schedule_due(&mut self, dag: DagId) {
        self.dag_mut(&dag).checking_tick = false;
        self.dags_to_review.insert(dag);
    }

    /// Gives up the ticks that are owed, and says how many there were.
    pub(super) fn skip_owed_ticks(&mut self, dag: &DagId, dry_run: bool) -> usize {
        let now = self.now;
        let entry = self.dag_mut(dag);
        let Some(timetable) = &entry.plan.dag.timetable else { return 0 };
        let owed = entry.record.ticks_owed(timetable, entry.plan.dag.catchup, now);
        if owed > 0 && !dry_run {
            entry.record.last_tick = Some(now);
            self.dirty.dags.insert(dag.clone());
            self.dags_to_review.insert(dag.clone());
        }
        owed
    }
}

pub(super) fn tick_run(dag: &DagId, tick: Tick, run_id: RunId, kind: RunKind) -> NewRun {
    NewRun {
        dag: dag.clone(),
        run_id,
        kind,
        logical_date: tick.logical_date,
        interval: tick.interval,
        partition: None,
        backfill: None,
        detail: RunDetail::default(),
    }
}
