//! Cron expressions: the wall-clock times that one names, and the instants at which those come in a time zone.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike};

use super::calendar::Days;
use super::field::{HOUR, MINUTE, MONTH, SECOND, Set};
use super::{Direction, ScheduleError};
use crate::Name;
use crate::time::{Time, Zone, from_local};

const YEARS: RangeInclusive<i32> = 1..=9999;
/// Between them, these years start on every weekday, both as leap years and as common ones.
const EVERY_KIND_OF_YEAR: RangeInclusive<i32> = 2001..=2028;
/// No clock change is larger, so none further away than this can affect an instant.
const LARGEST_CLOCK_CHANGE: TimeDelta = TimeDelta::days(1);

/// A parsed cron expression, which is known to fire at some time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cron {
    source: Name,
    seconds: Set,
    minutes: Set,
    hours: Set,
    days: Days,
    months: Set,
}

impl Cron {
    /// As in croniter, the seconds come last.
    pub(super) fn new(source: &str, fields: [&str; 6]) -> Result<Self, ScheduleError> {
        let [minute, hour, day, month, weekday, second] = fields;
        let minutes = MINUTE.list(minute)?;
        let hours = HOUR.list(hour)?;
        let days = Days::new(day, weekday)?;
        let months = MONTH.list(month)?;
        let seconds = SECOND.list(second)?;
        let fires_in = |year| months.onward(1, Direction::Forward).any(|month| days.within(year, month).len() > 0);
        if !EVERY_KIND_OF_YEAR.into_iter().any(fires_in) {
            return Err(ScheduleError::NeverFires(source.to_owned()));
        }
        Ok(Self { source: source.into(), seconds, minutes, hours, days, months })
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// The nearest instant strictly beyond `from` at which the expression fires.
    ///
    /// Around a clock change, wall-clock order is not the order of instants. So the search takes in every wall-clock
    /// time that any offset in force nearby could place between `from` and the best instant found.
    pub(super) fn step(&self, from: Time, zone: Zone, direction: Direction) -> Option<Time> {
        let earliest = NaiveDate::from_ymd_opt(*YEARS.start() - 1, 1, 1)?.and_hms_opt(0, 0, 0)?.and_utc();
        let latest = NaiveDate::from_ymd_opt(*YEARS.end() + 1, 12, 31)?.and_hms_opt(0, 0, 0)?.and_utc();
        let from = from.clamp(earliest, latest);
        let mut local = nearest_wall_time(from, zone, direction);
        let mut best: Option<Time> = None;
        while let Some(next) = self.step_wall_clock(local, direction) {
            local = next;
            let beyond = self.instants(local, zone).filter(|instant| direction.leads(from, *instant));
            best = beyond.chain(best).reduce(|a, b| direction.nearer(a, b));
            if best.is_some_and(|best| !direction.leads(local, nearest_wall_time(best, zone, direction.reversed()))) {
                break;
            }
        }
        best
    }

    /// A repeated time fires at its second occurrence, and also at its first if the expression covers every hour.
    fn instants(&self, local: NaiveDateTime, zone: Zone) -> impl Iterator<Item = Time> {
        let first = (self.hours.len() == 24).then(|| zone.from_local_datetime(&local).earliest()).flatten();
        first.map(|time| time.to_utc()).into_iter().chain([from_local(local, zone)])
    }

    /// The nearest wall-clock time strictly beyond `from` that the expression names.
    fn step_wall_clock(&self, from: NaiveDateTime, direction: Direction) -> Option<NaiveDateTime> {
        let (from, years, unbounded) = match direction {
            Direction::Forward => (from + TimeDelta::seconds(1), 1, 0),
            Direction::Backward => (from - TimeDelta::nanoseconds(1), -1, 63),
        };
        // A field resumes from its value in `from` only while all larger fields still have theirs.
        let values = |set: Set, resumes: bool, value: u32| {
            let onward = set.onward(if resumes { value } else { unbounded }, direction);
            onward.map(move |found| (found, resumes && found == value))
        };
        let mut year = direction.reversed().nearer(from.year(), direction.nearer(*YEARS.start(), *YEARS.end()));
        while YEARS.contains(&year) {
            for (month, resumes) in values(self.months, year == from.year(), from.month()) {
                for (day, resumes) in values(self.days.within(year, month), resumes, from.day()) {
                    for (hour, resumes) in values(self.hours, resumes, from.hour()) {
                        for (minute, resumes) in values(self.minutes, resumes, from.minute()) {
                            if let Some((second, _)) = values(self.seconds, resumes, from.second()).next() {
                                return NaiveDate::from_ymd_opt(year, month, day)?.and_hms_opt(hour, minute, second);
                            }
                        }
                    }
                }
            }
            year += years;
        }
        None
    }
}

/// Of the wall-clock readings that the offsets in force around `instant` give it, the first in `direction`.
fn nearest_wall_time(instant: Time, zone: Zone, direction: Direction) -> NaiveDateTime {
    let utc = instant.naive_utc();
    let reading = |at: NaiveDateTime| utc + zone.offset_from_utc_datetime(&at).fix();
    let around = direction.nearer(reading(utc - LARGEST_CLOCK_CHANGE), reading(utc + LARGEST_CLOCK_CHANGE));
    direction.nearer(reading(utc), around)
}
