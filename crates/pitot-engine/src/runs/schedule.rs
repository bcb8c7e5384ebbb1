//! Decides when a DAG's schedule makes a run. Runs are made one at a time, and only when they could start, so that
//! catching up is lazy.

use pitot_model::limits;
use pitot_model::record::RunKind;
use pitot_model::scheduling::Question;
use pitot_model::time::{Time, isoformat};

use crate::batch::OpenBatch;
use crate::catalog::DagEntry;
use crate::timers::{Timer, Timers};

/// While catching up, at most this many scheduled runs may be unfinished, for instance waiting for their requirements.
const CATCHUP_AHEAD: u32 = 1_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum ScheduleState {
    #[default]
    Idle,
    /// The store has been asked whether a tick has a run already. This lasts until the schedule's timer next fires.
    CheckingTick,
}

impl DagEntry {
    /// Sets the timer for the next tick. If a tick is due and has room, asks the store whether it has a run already.
    pub(super) fn advance_own_schedule(&mut self, now: Time, timers: &mut Timers, batch: &mut OpenBatch) {
        if self.schedule == ScheduleState::CheckingTick {
            return;
        }
        let id = &self.record().id;
        let dag = &self.plan().dag;
        let Some(timetable) = &dag.timetable else { return };
        let next = self.record().next_tick(timetable);
        timers.set(Timer::Schedule(id.clone()), next.map(|tick| tick.run_after).filter(|at| *at > now));
        let Some(next) = next.filter(|tick| tick.run_after <= now && self.has_room_for_a_tick()) else { return };
        let tick = if dag.catchup { next } else { timetable.latest_due(now).unwrap_or(next) };
        let named_by = if dag.names_runs_by_date { tick.logical_date } else { tick.run_after };
        let run_id = format!("{}__{}", RunKind::Scheduled, isoformat(named_by)).into();
        batch.ask(Question::HasRun { dag: id.clone(), tick, run_id });
        self.schedule = ScheduleState::CheckingTick;
    }

    /// Counts the ticks that are due and have no run yet.
    pub fn ticks_owed(&self, now: Time) -> usize {
        let dag = &self.plan().dag;
        dag.timetable.as_ref().map_or(0, |timetable| self.record().ticks_owed(timetable, dag.catchup, now))
    }

    pub(super) fn has_room_for_a_tick(&self) -> bool {
        let dag = &self.plan().dag;
        let in_lane = self.runs.lanes().count_outside_backfills();
        let lane_has_room = dag.max_active_runs.is_none_or(|limit| in_lane < limit as usize);
        let most_unfinished = if dag.catchup { CATCHUP_AHEAD } else { limits::BACKLOG as u32 };
        let unfinished = self.runs.unfinished_scheduled();
        // The first scheduled run is always made, so that a stream of events cannot starve the schedule.
        unfinished == 0 || (lane_has_room && unfinished < most_unfinished)
    }
}
