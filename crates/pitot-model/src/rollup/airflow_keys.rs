//! Reads and writes partitions as Airflow's `RollupMapper` does in UTC.

use std::collections::BTreeSet;
use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{NaiveDate, TimeDelta};
use serde::{Deserialize, Serialize};

use super::{Hour, Hours, Misfit, Part, Period, PeriodKind};
use crate::DatasetName;
use crate::partition::YEARS;
use crate::time::{Interval, Time, Zone};

/// The formats of a partition mapper. They hold only directives that Python and chrono treat alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AirflowKeys {
    /// How the hours of a day are written, or the days of a week or month.
    pub input_format: String,
    /// How the partition of a run is written.
    pub output_format: String,
    /// The inputs that have the `IdentityMapper`. Each of their events names a whole period, as a run does.
    pub whole_inputs: BTreeSet<DatasetName>,
}

impl AirflowKeys {
    pub(super) fn part(&self, kind: PeriodKind, dataset: &DatasetName, key: &str) -> Result<Part, Misfit> {
        if self.whole_inputs.contains(dataset) {
            let period = self.period_named(kind, key).ok_or_else(|| Misfit::OtherFormat(self.output_format.clone()))?;
            return Ok(Part { period, hours: period.hours() });
        }
        let hour = read_hour(key, &self.input_format).ok_or_else(|| Misfit::OtherFormat(self.input_format.clone()))?;
        let unit = match kind {
            PeriodKind::Day => Interval { start: hour, end: hour + TimeDelta::hours(1) },
            PeriodKind::Week | PeriodKind::Month => {
                Period::of_day(PeriodKind::Day, hour.date_naive(), Zone::UTC).interval
            }
        };
        // Airflow gives the run a key such as 10:42:15 too, but counts only the exact key of each hour or day.
        let hours = match self.input_key(unit.start) == key {
            true => Hours::of(unit),
            false => Hours::none_at(Hour::at_or_after(unit.start)),
        };
        Ok(Part { period: Period::of_day(kind, hour.date_naive(), Zone::UTC), hours })
    }

    pub(super) fn period_named(&self, kind: PeriodKind, key: &str) -> Option<Period> {
        let period = Period::of_day(kind, read_hour(key, &self.output_format)?.date_naive(), Zone::UTC);
        (self.output_key(&period) == key).then_some(period)
    }

    /// Returns the key of the hour or day that begins at `start`.
    pub(super) fn input_key(&self, start: Time) -> String {
        written(start, &self.input_format)
    }

    pub(super) fn output_key(&self, period: &Period) -> String {
        written(period.interval.start, &self.output_format)
    }
}

/// Returns the start of the hour that a key lies in. As in Python, a day or hour that the format lacks is the first.
fn read_hour(key: &str, format: &str) -> Option<Time> {
    let mut parsed = Parsed::new();
    parse(&mut parsed, key, StrftimeItems::new(format)).ok()?;
    let year = parsed.year().filter(|year| YEARS.contains(year))?;
    let day = NaiveDate::from_ymd_opt(year, parsed.month()?, parsed.day().unwrap_or(1))?;
    let hour = 12 * parsed.hour_div_12().unwrap_or(0) + parsed.hour_mod_12().unwrap_or(0);
    Some(day.and_hms_opt(hour, 0, 0)?.and_utc())
}

fn written(time: Time, format: &str) -> String {
    let mut key = String::new();
    // `to_string` would panic on a bad format. Such a format reads no key, so nothing is ever written with it.
    _ = write!(key, "{}", time.format(format));
    key
}
