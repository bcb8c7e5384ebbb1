//! The days, weeks and months of a time zone, and the partitions that name them or their hours.

use std::fmt;

use chrono::{Datelike, Days, FixedOffset, Months, NaiveDate, NaiveTime, TimeDelta, TimeZone};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Hour, Hours};
use crate::partition::{self, YEARS};
use crate::time::{self, Interval, Time, Zone};

/// The length of a period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PeriodKind {
    /// A day, which has 23 or 25 hours when clocks change.
    Day,
    /// An ISO week, from Monday to Sunday.
    Week,
    /// A calendar month.
    Month,
}

/// One day, week or month in a time zone. It is shown as `2026-01-31`, `2026-W05` or `2026-01`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// Its length.
    pub kind: PeriodKind,
    /// The date on which it begins.
    pub first_day: NaiveDate,
    /// When it begins and ends.
    pub interval: Interval,
    zone: Zone,
}

impl Period {
    /// Returns the period that `day` lies in.
    pub fn of_day(kind: PeriodKind, day: NaiveDate, zone: Zone) -> Self {
        let days_before = match kind {
            PeriodKind::Day => 0,
            PeriodKind::Week => day.weekday().num_days_from_monday(),
            PeriodKind::Month => day.day0(),
        };
        let first_day = day - Days::new(u64::from(days_before));
        let interval = Interval { start: start_of(first_day, zone), end: start_of(day_after(kind, first_day), zone) };
        Self { kind, first_day, interval, zone }
    }

    /// Returns the period in which `hour` begins.
    pub fn of_hour(kind: PeriodKind, hour: Hour, zone: Zone) -> Self {
        let period = Self::of_day(kind, hour.start().with_timezone(&zone).date_naive(), zone);
        // Clocks that go back just after midnight show the old date once more, although the new day has begun.
        if hour.start() < period.interval.end { period } else { period.next() }
    }

    /// Returns the period that comes before this one.
    pub fn previous(&self) -> Self {
        Self::of_day(self.kind, self.first_day - Days::new(1), self.zone)
    }

    /// Returns the period that follows this one.
    pub fn next(&self) -> Self {
        Self::of_day(self.kind, day_after(self.kind, self.first_day), self.zone)
    }

    /// Returns the hours that begin within the period.
    pub fn hours(&self) -> Hours {
        Hours::of(self.interval)
    }

    /// Returns the period's days, in order.
    pub fn days(&self) -> Vec<Self> {
        let end = day_after(self.kind, self.first_day);
        let days = self.first_day.iter_days().take_while(|day| *day < end);
        days.map(|day| Self::of_day(PeriodKind::Day, day, self.zone)).collect()
    }

    /// Returns the logical date of the period's run. It is midnight in UTC, as for any other run with a day as its
    /// partition, so that `ds` is the first day in every zone.
    pub fn logical_date(&self) -> Time {
        self.first_day.and_time(NaiveTime::MIN).and_utc()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = match self.kind {
            PeriodKind::Day => "%Y-%m-%d",
            PeriodKind::Week => "%G-W%V",
            PeriodKind::Month => "%Y-%m",
        };
        write!(out, "{}", self.first_day.format(format))
    }
}

/// Returns the first day of the period after the one that begins on `first_day`.
fn day_after(kind: PeriodKind, first_day: NaiveDate) -> NaiveDate {
    match kind {
        PeriodKind::Day => first_day + Days::new(1),
        PeriodKind::Week => first_day + Days::new(7),
        PeriodKind::Month => first_day + Months::new(1),
    }
}

/// Returns when `day` begins. Where midnight comes twice, that is the first time. Where clocks skip it, it is their jump.
fn start_of(day: NaiveDate, zone: Zone) -> Time {
    let midnight = day.and_time(NaiveTime::MIN);
    let first = zone.from_local_datetime(&midnight).earliest();
    first.map_or_else(|| time::from_local(midnight, zone), |first| first.to_utc())
}

/// The time that a partition names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// One hour.
    Hour(Hour),
    /// A whole day, week or month.
    Period(Period),
}

impl Span {
    /// Reads a partition. An hour is in UTC unless it has an offset, and so is never ambiguous. A day, week or month
    /// is the one in `zone`. Returns `None` for any other text.
    pub fn read(partition: &str, zone: Zone) -> Option<Self> {
        let partition = partition.trim();
        if let Some(Interval { start, end }) = partition::interval(partition) {
            return Some(match end - start == TimeDelta::hours(1) {
                true => Self::Hour(Hour::at_or_after(start)),
                false => Self::Period(Period::of_day(PeriodKind::Day, start.date_naive(), zone)),
            });
        }
        hour_with_offset(partition).map(Self::Hour).or_else(|| week_or_month(partition, zone).map(Self::Period))
    }
}

/// Reads an hour such as `2026-10-25T02:00:00+02:00` or `2026-10-25T02+0200`. Its date must have dashes.
fn hour_with_offset(partition: &str) -> Option<Hour> {
    let (local, suffix) = partition.split_at(partition.rfind(['+', '-'])?);
    let offset: FixedOffset = suffix.parse().ok()?;
    let with_colon = offset.to_string();
    // Right after the hour, a dash and four digits may as well number a file.
    let may_lack_colon = suffix.starts_with('+') || local.ends_with(":00");
    let is_an_offset = suffix == with_colon || (may_lack_colon && suffix == with_colon.replace(':', ""));
    let Interval { start, end } = partition::interval(local).filter(|_| is_an_offset)?;
    let is_an_hour = end - start == TimeDelta::hours(1) && local.starts_with(&partition::day_of(start));
    is_an_hour.then(|| Hour::at_or_after(start - TimeDelta::seconds(i64::from(offset.local_minus_utc()))))
}

/// Reads `2026-W05` or `2026-01`.
fn week_or_month(partition: &str, zone: Zone) -> Option<Period> {
    let (kind, format) = match partition.contains('W') {
        true => (PeriodKind::Week, "%G-W%V-%u"),
        false => (PeriodKind::Month, "%Y-%m-%d"),
    };
    let first_day = NaiveDate::parse_from_str(&format!("{partition}-1"), format).ok()?;
    let period = YEARS.contains(&first_day.year()).then(|| Period::of_day(kind, first_day, zone))?;
    (period.to_string() == partition).then_some(period)
}
