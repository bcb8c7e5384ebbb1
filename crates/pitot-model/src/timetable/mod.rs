//! When a DAG is due.

mod calendar;
mod cron;
mod field;
mod python;
mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::time::{self, Interval, Time, Zone};
pub use cron::Cron;
pub use python::{PlannedDates, PlannedRun, PythonSchedule};
pub use schedule::{Period, Schedule, ScheduleError};

/// The smallest step of a `Time`. It turns a strict bound into an inclusive one.
const INSTANT: Duration = Duration::from_nanos(1);

/// What a scheduled time means for the run that it dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Semantics {
    /// The run covers the span up to the next scheduled time, and starts when that span ends.
    Interval,
    /// The run starts at its own time, and covers no span.
    Trigger,
}

/// One scheduled run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tick {
    /// The date that the run stands for.
    pub logical_date: Time,
    /// The span of data that the run covers.
    pub interval: Interval,
    /// When the run is due.
    pub run_after: Time,
}

/// A schedule, with all else that decides the dates of its runs. For a timetable in Python, the methods that work out
/// times go by the schedule that it is [`PythonSchedule::like`], and find none without that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timetable {
    /// The scheduled times.
    pub schedule: Schedule,
    /// The zone in which a cron expression is read.
    pub timezone: Zone,
    /// Whether a run starts at its scheduled time, or at the end of the interval that begins then.
    pub semantics: Semantics,
    /// The earliest logical date. It anchors a fixed interval, and is the time of `@once`.
    pub start: Option<Time>,
    /// The latest logical date, inclusive.
    pub end: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Backward,
}

impl Timetable {
    /// `first` and every tick after it.
    pub fn starting_with(&self, first: Option<Tick>) -> impl Iterator<Item = Tick> {
        std::iter::successors(first, |tick| self.next_after(tick.run_after))
    }

    /// The first run from `start`.
    pub fn first(&self) -> Option<Tick> {
        self.first_from(self.start?)
    }

    /// The first tick that is due strictly after `run_after`.
    pub fn next_after(&self, run_after: Time) -> Option<Tick> {
        let open_interval = self.has_intervals().then(|| self.at_or_before(run_after)).flatten();
        self.first_from(open_interval.or_else(|| self.after(run_after))?)
    }

    /// The last tick that is due at or before `now`.
    pub fn latest_due(&self, now: Time) -> Option<Tick> {
        let run_after = self.at_or_before(now)?;
        let logical_date = if self.has_intervals() { self.before(run_after)? } else { run_after };
        match self.end {
            Some(end) if end < logical_date => self.tick(self.at_or_before(end)?),
            _ => self.tick(logical_date),
        }
    }

    /// The ticks whose logical date is from `from` to `to` inclusive, oldest first.
    pub fn between(&self, from: Time, to: Time) -> impl Iterator<Item = Tick> {
        let next =
            |tick: &Tick| self.tick(if self.has_intervals() { tick.run_after } else { self.after(tick.run_after)? });
        std::iter::successors(self.first_from(from), next).take_while(move |tick| tick.logical_date <= to)
    }

    /// The data interval of a run with this logical date, whether or not the schedule names the date.
    pub fn infer(&self, logical_date: Time) -> Interval {
        let end = match self.own_schedule() {
            _ if !self.has_intervals() => logical_date,
            Schedule::Every(period) => time::later(logical_date, period.length()),
            _ => self.after(logical_date).unwrap_or(logical_date),
        };
        Interval { start: logical_date, end }
    }

    /// The latest data interval that has ended by `time`, which is what Airflow gives a manual run.
    pub fn completed_by(&self, time: Time) -> Interval {
        match self.own_schedule() {
            _ if !self.has_intervals() => Interval::at(time),
            Schedule::Every(period) => Interval { start: time::earlier(time, period.length()), end: time },
            _ => {
                let end = self.at_or_before(time).unwrap_or(time);
                Interval { start: self.before(end).unwrap_or(end), end }
            }
        }
    }

    /// The scheduled time strictly before `time`, even outside `start` and `end`.
    pub fn before(&self, time: Time) -> Option<Time> {
        self.step(time, Direction::Backward)
    }

    /// The scheduled time strictly after `time`, even outside `start` and `end`.
    pub fn after(&self, time: Time) -> Option<Time> {
        self.step(time, Direction::Forward)
    }

    /// Whether the schedule repeats in a pattern, which `@once` and `@continuous` do not.
    pub fn is_periodic(&self) -> bool {
        self.python().map_or(self.schedule != Schedule::Once, |python| python.is_periodic)
    }

    /// Whether the schedule is only there to give manual runs their intervals. An `end` at the epoch says so.
    pub fn is_switched_off(&self) -> bool {
        self.end == Some(Time::UNIX_EPOCH)
    }

    /// Returns the timetable in Python, if that is what names the scheduled runs.
    pub fn python(&self) -> Option<&PythonSchedule> {
        match &self.schedule {
            Schedule::Python(python) => Some(python.as_ref()),
            Schedule::Cron(_) | Schedule::Every(_) | Schedule::Once => None,
        }
    }

    fn own_schedule(&self) -> &Schedule {
        self.python().and_then(|python| python.like.as_ref()).unwrap_or(&self.schedule)
    }

    fn has_intervals(&self) -> bool {
        self.semantics == Semantics::Interval && self.is_periodic()
    }

    fn step(&self, from: Time, direction: Direction) -> Option<Time> {
        match self.own_schedule() {
            Schedule::Python(_) => None,
            Schedule::Cron(cron) => cron.step(from, self.timezone, direction),
            Schedule::Every(period) => period.step(from, self.start.unwrap_or(Time::UNIX_EPOCH), direction),
            Schedule::Once => self.start.filter(|start| direction.leads(from, *start)),
        }
    }

    fn at_or_before(&self, time: Time) -> Option<Time> {
        self.before(time::later(time, INSTANT))
    }

    /// The first tick whose logical date is at or after `from`.
    fn first_from(&self, from: Time) -> Option<Tick> {
        let from = self.start.map_or(from, |start| start.max(from));
        self.tick(self.after(time::earlier(from, INSTANT))?)
    }

    /// The tick of a scheduled time, if that lies within `start` and `end`.
    fn tick(&self, logical_date: Time) -> Option<Tick> {
        if self.start.is_some_and(|start| logical_date < start) || self.end.is_some_and(|end| end < logical_date) {
            return None;
        }
        let run_after = if self.has_intervals() { self.after(logical_date)? } else { logical_date };
        Some(Tick { logical_date, interval: Interval { start: logical_date, end: run_after }, run_after })
    }
}

impl Direction {
    /// Whether going this way leads from `from` to a different `to`.
    fn leads<T: Ord>(self, from: T, to: T) -> bool {
        match self {
            Self::Forward => from < to,
            Self::Backward => from > to,
        }
    }

    /// The one of `a` and `b` that is met first on this way.
    fn nearer<T: Ord>(self, a: T, b: T) -> T {
        match self {
            Self::Forward => a.min(b),
            Self::Backward => a.max(b),
        }
    }

    fn reversed(self) -> Self {
        match self {
            Self::Forward => Self::Backward,
            Self::Backward => Self::Forward,
        }
    }
}
