//! Schedules whose runs a timetable in the user's Python names, and the runs that it has named.

use serde::{Deserialize, Serialize};

use super::{Schedule, Tick};
use crate::time::{Interval, Time};
use crate::{Name, RunId};

/// What Pitot knows of a timetable in an Airflow file without asking it. Nothing here changes as time passes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PythonSchedule {
    /// The schedule in words, for people to read.
    pub summary: Name,
    /// Whether the runs follow a pattern, so that a past range can be backfilled.
    pub is_periodic: bool,
    /// Whether the timetable may name other runs tomorrow although its DAG is the same, as the user's own code may.
    pub may_change: bool,
    /// A schedule of Pitot's own that gives manual runs the same intervals. With `None`, Python is asked for those too.
    pub like: Option<Schedule>,
}

/// A run as a timetable in Python has named it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedRun {
    /// The id that the timetable gives the run.
    pub run_id: RunId,
    /// The date that the run stands for.
    pub logical_date: Time,
    /// The span of data that the run covers.
    pub interval: Interval,
    /// The key of the partition that the run works on.
    pub partition: Option<Name>,
    /// The other dates, which the run keeps for its templates.
    pub dates: PlannedDates,
}

/// The dates of a run that Pitot cannot work out again, since a timetable in Python chose them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedDates {
    /// When the run is due. That need not be the end of its interval.
    pub run_after: Time,
    /// The logical date before the run's own, if the timetable can tell.
    pub previous: Option<Time>,
    /// The logical date after the run's own, if there is one.
    pub next: Option<Time>,
    /// The date that the run's partition stands for.
    pub partition_date: Option<Time>,
}

impl PlannedRun {
    /// Stands in for a run of which only the time is known.
    pub fn at(time: Time) -> Self {
        let dates = PlannedDates { run_after: time, previous: None, next: None, partition_date: None };
        Self { run_id: RunId::default(), logical_date: time, interval: Interval::at(time), partition: None, dates }
    }

    /// Returns the dates that the runs of every schedule have.
    pub fn tick(&self) -> Tick {
        Tick { logical_date: self.logical_date, interval: self.interval, run_after: self.dates.run_after }
    }
}
