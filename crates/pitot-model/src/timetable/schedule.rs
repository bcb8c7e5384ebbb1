//! What `schedule:` may say: a cron expression, a preset, a fixed interval or `@once`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cron, Direction, PythonSchedule};
use crate::time::{self, BadDuration, Time, show_duration};
use crate::{Name, limits};

const SOURCE_BYTES: usize = 1_000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
const ONCE: &str = "@once";
const PRESETS: [(&str, &str); 8] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@quarterly", "0 0 1 */3 *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

/// The times at which a DAG is scheduled. It is stored as its author wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "StoredSchedule", into = "StoredSchedule")]
pub enum Schedule {
    /// A cron expression or a preset.
    Cron(Cron),
    /// A fixed interval, such as `90m`.
    Every(Period),
    /// `@once`: a single run.
    Once,
    /// A timetable in an Airflow file, which is asked for its runs.
    Python(Box<PythonSchedule>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredSchedule {
    Text(String),
    Python(Box<PythonSchedule>),
}

/// A fixed interval. It counts elapsed time, so time zones do not affect it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period {
    source: Name,
    length: Duration,
}

/// Why text is not a schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScheduleError {
    /// The text has none of the known forms.
    #[error(
        "{0:?} is not a schedule; write a cron expression such as \"30 6 * * *\", a preset such as @daily, \
         or an interval such as 90m"
    )]
    Unknown(String),
    /// The text starts with `@`, and is no known preset.
    #[error("{0:?} is not a preset; use {presets} or {ONCE}", presets = PRESETS.map(|preset| preset.0).join(", "))]
    Preset(String),
    /// A cron expression has this many fields instead of five or six.
    #[error(
        "a cron expression has 5 fields (minute, hour, day of month, month, day of week) and perhaps the second as a \
         sixth, but this has {0}"
    )]
    FieldCount(usize),
    /// One field of a cron expression is wrong.
    #[error("in the {field} field, {problem}")]
    Field {
        /// The field's name, such as `minute`.
        field: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// A cron expression names only days that do not exist.
    #[error("{0:?} never fires: none of its months has such a day; check the day of month and day of week fields")]
    NeverFires(String),
    /// A fixed interval is too short or too long.
    #[error("an interval must be from 1s to {}", show_duration(limits::DURATION))]
    Length,
    /// A fixed interval counts in months or years.
    #[error("months and years vary in length; use @monthly, @yearly or a cron expression (minutes are a small m)")]
    UnevenUnit,
    /// The text is past the limit on its size.
    #[error("a schedule may have at most {SOURCE_BYTES} bytes")]
    TooLong,
}

impl FromStr for Schedule {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        let source = text.trim();
        if source.len() > SOURCE_BYTES {
            return Err(ScheduleError::TooLong);
        }
        if source.eq_ignore_ascii_case(ONCE) {
            return Ok(Self::Once);
        }
        let preset = PRESETS.iter().find(|preset| preset.0.eq_ignore_ascii_case(source));
        let expression = preset.map_or(source, |preset| preset.1).to_ascii_lowercase();
        let fields: Vec<&str> = expression.split_ascii_whitespace().collect();
        if let [minute, hour, day, month, weekday] = fields[..] {
            return Cron::new(source, [minute, hour, day, month, weekday, "0"]).map(Self::Cron);
        }
        if let Ok(fields) = <[&str; 6]>::try_from(fields.as_slice()) {
            return Cron::new(source, fields).map(Self::Cron);
        }
        match time::parse_duration(source) {
            // A bare number might as well be a cron expression that was cut short.
            Ok(_) if !source.contains(char::is_alphabetic) => Err(ScheduleError::Unknown(source.to_owned())),
            Ok(length) => Period::new(source, length).map(Self::Every),
            Err(_) if source.starts_with('@') => Err(ScheduleError::Preset(source.to_owned())),
            Err(_) if fields.len() > 3 || source.contains('*') => Err(ScheduleError::FieldCount(fields.len())),
            Err(BadDuration::Ambiguous) => Err(ScheduleError::UnevenUnit),
            Err(BadDuration::TooLong) => Err(ScheduleError::Length),
            Err(BadDuration::Unreadable) => Err(ScheduleError::Unknown(source.to_owned())),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Cron(cron) => cron.source(),
            Self::Every(period) => &period.source,
            Self::Once => ONCE,
            Self::Python(python) => &python.summary,
        })
    }
}

impl TryFrom<StoredSchedule> for Schedule {
    type Error = ScheduleError;

    fn try_from(stored: StoredSchedule) -> Result<Self, ScheduleError> {
        match stored {
            StoredSchedule::Text(text) => text.parse(),
            StoredSchedule::Python(python) => Ok(Self::Python(python)),
        }
    }
}

impl From<Schedule> for StoredSchedule {
    fn from(schedule: Schedule) -> Self {
        match schedule {
            Schedule::Python(python) => Self::Python(python),
            Schedule::Cron(_) | Schedule::Every(_) | Schedule::Once => Self::Text(schedule.to_string()),
        }
    }
}

impl Period {
    fn new(source: &str, length: Duration) -> Result<Self, ScheduleError> {
        if !(Duration::from_secs(1)..=limits::DURATION).contains(&length) {
            return Err(ScheduleError::Length);
        }
        // Ticks must survive the store, which keeps microseconds.
        Ok(Self { source: source.into(), length: Duration::from_micros(length.as_micros() as u64) })
    }

    /// Returns the time between two ticks, to the microsecond.
    pub fn length(&self) -> Duration {
        self.length
    }

    /// The nearest time beyond `from` that is a whole number of periods from `anchor`.
    pub(super) fn step(&self, from: Time, anchor: Time, direction: Direction) -> Option<Time> {
        let nanos =
            |time: Time| i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos());
        let elapsed = nanos(from) - nanos(anchor);
        let length = self.length.as_nanos() as i128;
        let periods = match direction {
            Direction::Forward => elapsed.div_euclid(length) + 1,
            Direction::Backward => (elapsed - 1).div_euclid(length),
        };
        let found = nanos(anchor) + periods * length;
        let seconds = i64::try_from(found.div_euclid(NANOS_PER_SECOND)).ok()?;
        Time::from_timestamp(seconds, found.rem_euclid(NANOS_PER_SECOND) as u32)
    }
}
