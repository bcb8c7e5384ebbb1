//! Stands in for a timetable in Python. Like Airflow's, its answers depend on the time at which it is asked.

use std::collections::VecDeque;
use std::time::Duration;

use pitot_model::scheduling::{TimetableAnswer, TimetableQuestion, WantedRuns};
use pitot_model::time::{Interval, Time};
use pitot_model::timetable::PlannedRun;

/// The timetable names at most this many next runs in one answer.
const RUNS_AT_ONCE: usize = 3;

#[derive(Default)]
pub struct Timetables {
    /// The times of the runs, oldest first. Without catchup, those in the past are passed over.
    pub events: Vec<Time>,
    /// With this set, every answer is this failure.
    pub failure: Option<&'static str>,
    /// With this set, the questions stay open.
    pub hangs: bool,
    /// How many questions there have been.
    pub questions: usize,
    open: VecDeque<TimetableQuestion>,
}

impl Timetables {
    pub fn ask(&mut self, question: TimetableQuestion) {
        self.questions += 1;
        self.open.push_back(question);
    }

    pub fn forget_questions(&mut self) {
        self.open.clear();
    }

    /// Whether no answer is on its way.
    pub fn is_quiet(&self) -> bool {
        self.hangs || self.open.is_empty()
    }

    pub fn next_answer(&mut self, now: Time) -> Option<TimetableAnswer> {
        if self.hangs {
            return None;
        }
        let question = self.open.pop_front()?;
        let runs = self.failure.map_or_else(|| Ok(self.runs(&question, now)), |failure| Err(failure.to_owned()));
        Some(TimetableAnswer { number: question.number, dag: question.dag.id.clone(), runs })
    }

    fn runs(&self, TimetableQuestion { dag, wanted, .. }: &TimetableQuestion, now: Time) -> Vec<PlannedRun> {
        let events = self.events.iter().copied();
        let is_continuous = dag.python_schedule().is_some_and(|schedule| !schedule.is_periodic);
        match wanted {
            WantedRuns::Next { last, .. } if is_continuous => {
                let start = last.as_ref().map_or(self.events[0], |last| last.interval.end);
                vec![PlannedRun { logical_date: start, interval: Interval { start, end: now }, ..event(now) }]
            }
            WantedRuns::Next { last, due_after } => {
                let is_new = |time: &Time| last.as_ref().is_none_or(|last| last.interval.end < *time);
                let events = events.filter(|time| *due_after < Some(*time));
                events.filter(is_new).filter(|time| dag.catchup || now <= *time).take(RUNS_AT_ONCE).map(event).collect()
            }
            WantedRuns::Manual { logical_date, .. } => {
                let interval = Interval { start: *logical_date - Duration::from_secs(3_600), end: *logical_date };
                vec![PlannedRun { interval, ..event(*logical_date) }]
            }
            WantedRuns::Range { from, to, limit, .. } => {
                events.filter(|time| from <= time && to.is_none_or(|to| *time <= to)).take(*limit).map(event).collect()
            }
        }
    }
}

fn event(time: Time) -> PlannedRun {
    PlannedRun { run_id: time.format("event-%d-%H%M").to_string().into(), ..PlannedRun::at(time) }
}
