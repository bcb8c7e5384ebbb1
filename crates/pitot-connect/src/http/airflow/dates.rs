//! Which date an outside Airflow gives to the run that goes with one of Pitot's.
//!
//! A daily run that is due on 2 March has the logical date 1 March if it is dated by the start of its interval, and
//! 2 March if it is dated by when it is due. Either side may do either.

use chrono::TimeDelta;
use pitot_model::record::RunContext;
use pitot_model::time::{Interval, Time, show};
use pitot_model::timetable::Semantics;

use super::AirflowRun;
use crate::Fault;

/// How a DAG dates its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Dating {
    /// By the start of an interval of this length, at whose end the run is due.
    IntervalStart(TimeDelta),
    DueTime,
    /// By whatever starts them, since it has no schedule.
    Unscheduled,
}

impl Dating {
    /// Tells it from the interval of one of a DAG's scheduled runs.
    fn of(scheduled: Option<Interval>) -> Self {
        match scheduled {
            Some(Interval { start, end }) if end > start => Self::IntervalStart(end - start),
            Some(_) => Self::DueTime,
            None => Self::Unscheduled,
        }
    }
}

/// The dates of a run in Pitot that waits for a run in Airflow, or starts one.
///
/// In its methods, `scheduled` is the data interval of a scheduled run of Airflow's DAG, if it has a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwnDates {
    logical_date: Time,
    dating: Dating,
}

impl OwnDates {
    /// Reads them from the run.
    pub fn of(context: &RunContext) -> Self {
        let logical_date = context.run.logical_date;
        let end = context.run.interval.end;
        let dating = match &context.dag.timetable {
            _ if end > logical_date => Dating::IntervalStart(end - logical_date),
            Some(timetable) if timetable.semantics == Semantics::Trigger => Dating::DueTime,
            _ => Dating::Unscheduled,
        };
        Self { logical_date, dating }
    }

    /// Returns the logical date and the data interval for a new run in Airflow. Left to itself, Airflow would give the
    /// run the interval before that date.
    pub fn of_new_run(self, scheduled: Option<Interval>) -> (Time, Option<Interval>) {
        let start = self.logical_date;
        match (self.dating, Dating::of(scheduled)) {
            (Dating::IntervalStart(length), Dating::DueTime) => (start + length, None),
            (Dating::IntervalStart(length), Dating::IntervalStart(_)) => {
                (start, Some(Interval { start, end: start + length }))
            }
            _ => (start, None),
        }
    }

    /// Returns the logical date of the run to wait for. `asked` is the own logical date minus any `execution_delta`.
    ///
    /// Where the two sides date runs differently, a delta that makes up most of the difference was written with that in
    /// mind. Any other could mean either of two runs, and is refused.
    pub fn of_awaited_run(self, asked: Time, scheduled: Option<Interval>) -> Result<Time, Fault> {
        let ahead = asked - self.logical_date;
        match (self.dating, Dating::of(scheduled)) {
            (Dating::IntervalStart(length), Dating::DueTime) if ahead.is_zero() => Ok(asked + length),
            (Dating::IntervalStart(length), Dating::DueTime) if ahead < length / 2 => Err(Fault::permanent(
                "Airflow dates this DAG's runs by when they are due, and this run is dated by the start of its \
                 interval, so `execution_delta` could pick the wrong run; give a `logical_date` such as \
                 \"{{ data_interval_end - macros.timedelta(minutes=10) }}\" instead",
            )),
            (Dating::DueTime, Dating::IntervalStart(length)) if -ahead < length / 2 => Err(Fault::permanent(format!(
                "Airflow dates this DAG's runs by the start of their intervals, and this run is dated by when it is \
                 due, so Airflow's run of {} is due one interval later; add that interval to `execution_delta`, or \
                 give `logical_date`",
                show(asked)
            ))),
            _ => Ok(asked),
        }
    }

    /// Refuses a run that has the awaited date and covers another interval, as one that was triggered by hand does.
    pub fn check_interval(self, asked: Time, run: &AirflowRun) -> Result<(), Fault> {
        match (self.dating, run.interval()) {
            (Dating::IntervalStart(_), Some(Interval { start, end })) if end > start && start != asked => {
                Err(Fault::permanent(format!(
                    "Airflow's run {} covers {} to {}, and not the interval from {}; give `logical_date` or `run_id` \
                     to wait for it all the same",
                    run.run_id,
                    show(start),
                    show(end),
                    show(asked)
                )))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hour(number: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::hours(number)
    }

    #[test]
    fn the_awaited_run_is_the_same_days_or_is_refused() {
        let daily = Dating::IntervalStart(TimeDelta::days(1));
        let by_start = Some(Interval { start: hour(0), end: hour(24) });
        let by_due_time = Some(Interval::at(hour(0)));
        // The own run has the logical date of hour 48.
        let cases = [
            (daily, 48, by_start, Some(48)),
            (daily, 47, by_start, Some(47)),
            (daily, 48, None, Some(48)),
            (daily, 48, by_due_time, Some(72)),
            (daily, 72, by_due_time, Some(72)),
            (daily, 71, by_due_time, Some(71)),
            (daily, 47, by_due_time, None),
            (daily, 49, by_due_time, None),
            (Dating::DueTime, 47, by_due_time, Some(47)),
            (Dating::DueTime, 48, by_start, None),
            (Dating::DueTime, 24, by_start, Some(24)),
            (Dating::Unscheduled, 48, by_start, Some(48)),
            (Dating::Unscheduled, 48, by_due_time, Some(48)),
        ];
        for (dating, asked, scheduled, awaited) in cases {
            let found = OwnDates { logical_date: hour(48), dating }.of_awaited_run(hour(asked), scheduled);
            assert_eq!(found.ok(), awaited.map(hour), "{dating:?} asks for {asked} of {scheduled:?}");
        }
    }
}
