//! Follows a timetable in the user's Python, as Airflow's scheduler does: it is asked for the runs after the last one,
//! and its answer is kept in the DAG's record until the first of them is due. So a restart loses and repeats nothing.

use std::sync::Arc;
use std::time::Duration;

use pitot_model::definition::{Dag, Problem};
use pitot_model::scheduling::{Question, TimetableAnswer, TimetableQuestion, Urgency, WantedRuns};
use pitot_model::time::{Time, later};
use pitot_model::timetable::{PlannedRun, PythonSchedule};
use pitot_model::{DagId, text};

use super::ScheduleState;
use crate::Engine;
use crate::catalog::DagEntry;
use crate::timers::Timer;

/// A timetable that has failed, or that may change its mind, is asked this often. Airflow's own default is the same.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

/// The questions to timetables that the scheduler's loop has not sent yet.
#[derive(Default)]
pub(crate) struct TimetableQuestions {
    last_number: u64,
    unsent: Vec<TimetableQuestion>,
}

impl TimetableQuestions {
    /// Returns the new question's number.
    pub fn add(&mut self, dag: Arc<Dag>, wanted: WantedRuns, urgency: Urgency) -> u64 {
        self.last_number += 1;
        self.unsent.push(TimetableQuestion { number: self.last_number, dag, revision: None, wanted, urgency });
        self.last_number
    }
}

/// How the engine stands with one DAG's timetable. None of this is stored.
#[derive(Debug, Default)]
pub(crate) struct TimetableState {
    asking: Asking,
    /// When the question was put that the planned runs answer. It is `None` if they are from an earlier term.
    asked_at: Option<Time>,
    /// Why the latest question got no answer.
    failure: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Asking {
    /// The timetable is to be asked, unless the next run is known.
    #[default]
    IfUnknown,
    /// The timetable is to be asked once the DAG has room for a run.
    WhenThereIsRoom,
    Awaiting {
        number: u64,
        since: Time,
    },
    AgainAt(Time),
    /// The answer holds until its first run has been made.
    NotAgain,
}

impl TimetableState {
    /// Makes the answer to any open question count for nothing, so that the timetable is asked afresh.
    pub fn start_over(&mut self) {
        self.asking = Asking::IfUnknown;
    }
}

impl DagEntry {
    /// Whether the timetable would name this run whenever it was asked. That holds for the past while catching up.
    /// Any other run may depend on the time of the question, as one of `@continuous` does.
    pub fn is_settled(&self, run: &PlannedRun) -> bool {
        self.plan().dag.catchup && self.timetable.asked_at.is_some_and(|asked_at| run.dates.run_after < asked_at)
    }

    /// Says why the DAG's timetable has named no next run.
    pub fn why_nothing_is_planned(&self) -> String {
        let may_change = self.plan().dag.python_schedule().is_some_and(|schedule| schedule.may_change);
        let text = match (&self.timetable.failure, self.timetable.asking) {
            _ if !self.is_active() => "its timetable is not asked for runs meanwhile",
            (Some(failure), _) => return failed(failure),
            (None, Asking::WhenThereIsRoom) => "its timetable is asked for the next run once there is room for one",
            (None, Asking::IfUnknown | Asking::Awaiting { .. }) => "its timetable is being asked for the next run",
            (None, Asking::AgainAt(_)) if may_change => "its timetable names no more runs, and is asked again later",
            (None, Asking::AgainAt(_) | Asking::NotAgain) => "its schedule has no more runs",
        };
        text.to_owned()
    }

    /// Whether the runs that an earlier term had planned are so old that, without catchup, the first is not the latest.
    fn has_outdated_plan(&self, now: Time) -> bool {
        let is_second_due = self.record().planned.get(1).is_some_and(|run| run.dates.run_after <= now);
        is_second_due && self.timetable.asked_at.is_none() && !self.plan().dag.catchup
    }

    fn due_run(&self, now: Time) -> Option<&PlannedRun> {
        self.record().planned.first().filter(|run| run.dates.run_after <= now)
    }

    /// Returns how urgently the timetable must be asked, or `None` if it need not be asked now.
    fn urgency(&self, schedule: &PythonSchedule, now: Time) -> Option<Urgency> {
        match self.timetable.asking {
            Asking::IfUnknown if self.record().planned.is_empty() => Some(Urgency::Schedule),
            Asking::IfUnknown => schedule.may_change.then_some(Urgency::Repeat),
            Asking::WhenThereIsRoom => self.has_room_for_a_tick().then_some(Urgency::Schedule),
            Asking::AgainAt(at) => (at <= now).then_some(Urgency::Repeat),
            Asking::Awaiting { .. } | Asking::NotAgain => None,
        }
    }
}

fn failed(cause: &str) -> String {
    format!("its timetable has failed, and is asked again later: {cause}")
}

impl Engine {
    /// Begins to make the planned run that is due, or else asks the timetable if that is needed and sets the timer.
    pub(super) fn follow_timetable(&mut self, id: &DagId, schedule: &PythonSchedule) {
        if self.catalog[id].schedule == ScheduleState::CheckingTick {
            return;
        }
        if self.catalog[id].has_outdated_plan(self.now) {
            self.catalog.drop_planned_runs(id);
        }
        let entry = &self.catalog[id];
        if let Some(run) = entry.due_run(self.now) {
            if entry.has_room_for_a_tick() {
                self.batch.ask(Question::HasRun { dag: id.clone(), tick: run.tick(), run_id: run.run_id.clone() });
                self.catalog.dag_mut(id).schedule = ScheduleState::CheckingTick;
            } else if !entry.is_settled(run) {
                self.catalog.drop_planned_runs(id);
                self.catalog.dag_mut(id).timetable.asking = Asking::WhenThereIsRoom;
            }
            return;
        }

        let entry = self.catalog.dag_mut(id);
        if let Some(urgency) = entry.urgency(schedule, self.now) {
            let wanted = entry.record().next_runs_wanted();
            let number = self.timetable_questions.add(entry.plan().dag.clone(), wanted, urgency);
            entry.timetable.asking = Asking::Awaiting { number, since: self.now };
        }
        let mut wake_at = entry.record().planned.first().map(|run| run.dates.run_after);
        if let Asking::AgainAt(at) = entry.timetable.asking {
            wake_at = Some(wake_at.map_or(at, |due| due.min(at)));
        }
        self.timers.set(Timer::Schedule(id.clone()), wake_at);
    }

    /// Takes the questions to timetables that have come up since the last call.
    pub(crate) fn take_timetable_questions(&mut self) -> Vec<TimetableQuestion> {
        let mut questions = std::mem::take(&mut self.timetable_questions.unsent);
        for question in &mut questions {
            question.revision = self.catalog.revision_of(&question.dag.id);
        }
        questions
    }

    /// Applies an answer about a DAG's next runs. Returns whether [`Self::timetable_problems`] has changed.
    pub(crate) fn on_timetable_answer(&mut self, answer: TimetableAnswer, now: Time) -> bool {
        let id = answer.dag;
        let Some(entry) = self.catalog.get(&id) else { return false };
        let Asking::Awaiting { number, since } = entry.timetable.asking else { return false };
        if number != answer.number {
            return false;
        }
        let may_change = entry.plan().dag.python_schedule().is_some_and(|schedule| schedule.may_change);
        // A run that fell due while the question was open is still made, although the answer may have passed it over.
        let has_due_run = entry.due_run(now).is_some();
        let failure = answer.runs.as_ref().err().map(|cause| text::note(cause).to_string());
        if let Ok(runs) = answer.runs
            && !has_due_run
        {
            self.catalog.set_planned_runs(&id, runs);
            self.catalog.dag_mut(&id).timetable.asked_at = Some(since);
        }
        let state = &mut self.catalog.dag_mut(&id).timetable;
        let must_repeat = may_change || failure.is_some();
        state.asking = if must_repeat { Asking::AgainAt(later(now, REPEAT_AFTER)) } else { Asking::NotAgain };
        let has_changed = state.failure != failure;
        state.failure = failure;
        self.dags_to_review.insert(id);
        has_changed
    }

    /// Returns an error for each DAG whose timetable has not answered its latest question.
    pub(crate) fn timetable_problems(&self) -> impl Iterator<Item = Problem> {
        self.catalog.dags().filter(|entry| entry.record().missing_since.is_none()).filter_map(|entry| {
            let message = format!("DAG {}: {}", entry.record().id, failed(entry.timetable.failure.as_ref()?));
            Some(Problem::of_timetable(&entry.source(), message))
        })
    }
}
