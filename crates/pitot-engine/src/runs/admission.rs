//! Starts queued runs once they have their data and their turn, and makes the runs that schedules call for.

use pitot_model::definition::AtCutoff;
use pitot_model::record::{EventSeq, RunKey, RunKind, RunState, TaskState};
use pitot_model::scheduling::{Need, PreviousRun};
use pitot_model::time::Time;
use pitot_model::timetable::Tick;
use pitot_model::{DagId, RunId, text};

use super::{NewRun, ScheduleState};
use crate::timers::Timer;
use crate::{Engine, alerts};

impl Engine {
    /// Makes a queued run ready to start if it waits for nothing but its turn, and sets its timer.
    pub(crate) fn review_queued(&mut self, key: RunKey) {
        let run = &self.runs[key];
        if run.record.state != RunState::Queued {
            return;
        }
        if !self.requirements.is_waiting(key) && run.record.detail.gathers_until.is_none() {
            self.catalog.dag_mut(&run.record.dag).runs.set_ready(run);
            self.dags_to_review.insert(run.record.dag.clone());
        }
        self.arm_run(key);
    }

    /// Lets no more events join a run.
    pub(crate) fn stop_gathering(&mut self, key: RunKey) {
        let run = self.runs.edit(key);
        self.catalog.dag_mut(&run.record.dag).runs.stop_gathering(run);
    }

    /// Moves a queued run to its DAG's new version, unless the run has started before.
    pub(crate) fn move_to_latest_version_if_unstarted(&mut self, key: RunKey) {
        let run = self.runs.get_mut(key);
        let entry = self.catalog.dag_mut(&run.record.dag);
        let plan = entry.plan().clone();
        if !run.has_started() && run.plan.version != plan.version {
            entry.runs.update(run, |run| run.plan = plan);
            self.requirements.begin_waiting(run, &mut self.batch);
            self.review_queued(key);
        }
    }

    pub(crate) fn start_runs(&mut self) {
        let mut allowance = self.pace.take_allowance_for_starts(self.now);
        // Each DAG starts one run a round, so that one DAG's backlog does not hold up another's first run.
        while !self.dags_to_review.is_empty() && !allowance.is_spent() {
            for dag in std::mem::take(&mut self.dags_to_review) {
                self.requeue_for_release(&dag);
                let Some(entry) = self.catalog.get(&dag).filter(|entry| entry.is_active()) else { continue };
                if self.awaits_airflow(entry) || self.sliced.is_busy(&dag) {
                    continue;
                }
                match entry.runs.lanes().next_to_start(entry.plan().dag.max_active_runs, &self.runs) {
                    Some(key) => {
                        self.start_run(key);
                        self.pace.note_work(&dag, self.now);
                        allowance.spend_on_run(self.runs[key].indices().len());
                        self.evaluate_all();
                    }
                    None => {
                        self.requeue_stalled_run(&dag);
                        self.advance_schedule(&dag);
                    }
                }
            }
        }
    }

    /// Queues a run again if it waits for its previous run while an earlier run waits for its place in the lane.
    /// Otherwise each might wait for the other for ever.
    fn requeue_stalled_run(&mut self, dag: &DagId) {
        let lanes = self.catalog[dag].runs.lanes();
        let stalled = lanes.running_out_of_turn().find(|&key| self.followers.is_stalled(&self.runs[key]));
        if let Some(key) = stalled {
            self.requeue(key);
        }
    }

    /// Takes a stalled run's place in its lane away.
    pub(crate) fn requeue(&mut self, key: RunKey) {
        self.followers.stop_following(key);
        self.set_run_state(key, RunState::Queued);
        self.review_queued(key);
    }

    pub(crate) fn review_if_stalled(&mut self, key: RunKey) {
        let run = &self.runs[key];
        if self.followers.is_stalled(run) {
            self.dags_to_review.insert(run.record.dag.clone());
        }
    }

    pub(crate) fn on_previous_found(&mut self, key: RunKey, previous: Option<PreviousRun>) {
        let Some(run) = self.runs.get(key) else { return };
        if self.followers.on_answer(run, previous) {
            self.to_evaluate.extend(run.indices().map(|index| (key, index)));
            self.review_if_stalled(key);
        }
    }

    pub(crate) fn on_event_found(&mut self, key: RunKey, need: &Need, found: Option<EventSeq>) {
        if self.runs.get(key).is_some() {
            self.requirements.on_answer(key, need, found, &mut self.batch);
            self.review_queued(key);
        }
    }

    /// Applies the cut-offs of a run's unmet requirements that are due by `through`.
    pub(super) fn apply_cutoffs(&mut self, key: RunKey, through: Time) {
        while let Some((at, need, action)) = self.requirements.next_cutoff(&self.runs[key].record) {
            if at > through {
                return;
            }
            let need = need.clone();
            let note = format!("the cut-off passed without {need}");
            self.requirements.waive(key, &need);
            self.act_at_cutoff(key, action, &note);
        }
    }

    /// Does to a run that has not started what its `at_cutoff` says. `note` names the data that has not come.
    pub(crate) fn act_at_cutoff(&mut self, key: RunKey, action: AtCutoff, note: &str) {
        match action {
            AtCutoff::Run => self.runs.edit(key).record.detail.note = Some(text::note(note)),
            AtCutoff::Fail => {
                self.fail_run_early(key, note, TaskState::Skipped);
                alerts::run_ended(&self.runs[key], None, self.now, &mut self.batch);
            }
            AtCutoff::Skip => self.skip_run(key, &format!("skipped: {note}")),
        }
    }

    /// Makes the run for a tick of the schedule, unless the store has said that the tick has one.
    pub(crate) fn on_tick_checked(&mut self, dag: &DagId, tick: Tick, run_id: RunId, has_run: bool) {
        if self.catalog.get(dag).is_none() {
            return;
        }
        let planned = self.catalog.pass_tick(dag, tick);
        // The schedule goes on by a timer, which lets other inputs in between the runs of a long catch-up.
        self.timers.set(Timer::Schedule(dag.clone()), Some(self.now));
        if !has_run {
            self.make_run(match planned {
                Some(planned) => NewRun { run_id, ..NewRun::planned(dag, planned, RunKind::Scheduled) },
                None => NewRun::for_tick(dag, tick, run_id, RunKind::Scheduled),
            });
        }
    }

    pub(crate) fn on_schedule_due(&mut self, dag: DagId) {
        self.catalog.dag_mut(&dag).schedule = ScheduleState::Idle;
        self.dags_to_review.insert(dag);
    }

    /// Moves a DAG's schedule on, whether Pitot works it out or a timetable in Python does.
    fn advance_schedule(&mut self, id: &DagId) {
        let dag = self.catalog[id].plan().dag.clone();
        let Some(timetable) = dag.timetable.as_ref().filter(|timetable| !timetable.is_switched_off()) else { return };
        match timetable.python() {
            Some(schedule) => self.follow_timetable(id, schedule),
            None => self.catalog.dag_mut(id).advance_own_schedule(self.now, &mut self.timers, &mut self.batch),
        }
    }
}
