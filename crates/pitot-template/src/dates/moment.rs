//! A date, a time of day or both, and how to move it.

use chrono::{Datelike, MappedLocalTime, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use minijinja::Value;
use pitot_model::time::Time;

use super::zone::show_offset;
use super::{DAY, Span, Zone, out_of_range};
use crate::python::args::{Arg, bind};
use crate::python::{Result, fail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Date,
    Time,
    DateTime,
}

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub shape: Shape,
    /// The local date and time.
    pub local: NaiveDateTime,
    /// A naive moment has no zone, and counts as UTC when it is compared with one that has.
    pub zone: Option<Zone>,
    /// The offset from UTC, in seconds east.
    pub offset: i32,
    /// Python's `fold`: a repeated time means its second occurrence, and a missing one moves later.
    pub fold: bool,
}

type DateFormat = fn(Moment) -> String;

/// Airflow's formats of a date. Each is a filter, and also a name that formats the logical date.
pub const DATE_FORMATS: [(&str, DateFormat); 5] = [
    ("ds", Moment::ds),
    ("ds_nodash", |moment| moment.ds().replace('-', "")),
    ("ts", Moment::isoformat),
    ("ts_nodash", |moment| moment.local.format("%Y%m%dT%H%M%S").to_string()),
    ("ts_nodash_with_tz", |moment| moment.isoformat().replace(['-', ':'], "")),
];

impl From<Moment> for Value {
    fn from(moment: Moment) -> Self {
        Self::from_object(moment)
    }
}

impl Moment {
    pub fn utc(time: Time) -> Self {
        Self { shape: Shape::DateTime, local: time.naive_utc(), zone: Some(Zone::UTC), offset: 0, fold: false }
    }

    /// Returns the moment at which clocks in `zone` show `local`.
    pub fn new(local: NaiveDateTime, zone: Option<Zone>, fold: bool) -> Result<Self> {
        let local = in_range(Some(local))?;
        let offset = match zone.map(|zone| (zone, zone.offsets_for(local))) {
            None => 0,
            Some((_, MappedLocalTime::Single(offset))) => offset,
            Some((_, MappedLocalTime::Ambiguous(first, second))) => [first, second][usize::from(fold)],
            Some((zone, MappedLocalTime::None)) => {
                let beside_the_gap = zone.offset_at(local + TimeDelta::days(if fold { -1 } else { 1 }));
                return Self::at(local - TimeDelta::seconds(beside_the_gap.into()), Some(zone));
            }
        };
        Ok(Self { shape: Shape::DateTime, local, zone, offset, fold })
    }

    fn at(utc: NaiveDateTime, zone: Option<Zone>) -> Result<Self> {
        let offset = zone.map_or(0, |zone| zone.offset_at(utc));
        let local = in_range(utc.checked_add_signed(TimeDelta::seconds(offset.into())))?;
        let first = zone.and_then(|zone| zone.offsets_for(local).earliest());
        Ok(Self { shape: Shape::DateTime, local, zone, offset, fold: first.is_some_and(|first| first != offset) })
    }

    /// Python's `datetime(…)`.
    pub fn construct(args: &[Value]) -> Result<Self> {
        let [fields @ .., zone] =
            bind(args, ["year", "month", "day", "hour", "minute", "second", "microsecond", "tzinfo"])?;
        for required in &fields[..3] {
            required.int()?;
        }
        Self::new(with_fields(NaiveDateTime::default(), &fields)?, zone.optional(Zone::from_arg)?, false)
    }

    pub fn of(value: &Value) -> Option<Self> {
        value.downcast_object_ref().copied()
    }

    pub fn from_arg(arg: &Arg) -> Result<Self> {
        arg.read("a date", Self::of)
    }

    pub fn with_shape(self, shape: Shape) -> Self {
        match shape {
            Shape::Date => Self { shape, local: self.local.date().into(), ..self.naive() },
            Shape::Time => Self { shape, local: NaiveDate::default().and_time(self.local.time()), ..self.naive() },
            Shape::DateTime => Self { shape, ..self },
        }
    }

    pub fn naive(self) -> Self {
        Self { zone: None, offset: 0, ..self }
    }

    pub fn instant(self) -> NaiveDateTime {
        self.local - TimeDelta::seconds(self.offset.into())
    }

    /// Returns the microseconds since 1970.
    pub fn micros(self) -> i64 {
        self.instant().and_utc().timestamp_micros()
    }

    pub fn timestamp(self) -> f64 {
        self.micros() as f64 / 1e6
    }

    pub fn in_zone(self, zone: Zone) -> Result<Self> {
        Self::at(self.instant(), Some(zone))
    }

    /// Returns the moment in the same zone whose local time is `local`.
    pub fn with_local(self, local: NaiveDateTime) -> Result<Self> {
        Ok(Self::new(local, self.zone, self.fold)?.with_shape(self.shape))
    }

    /// Adds elapsed time, whatever clocks do meanwhile. A date moves by whole days only.
    pub fn after(self, micros: i64) -> Result<Self> {
        let utc = in_range(self.instant().checked_add_signed(TimeDelta::microseconds(micros)))?;
        Ok(Self::at(utc, self.zone)?.with_shape(self.shape))
    }

    /// Adds months and microseconds to the local time. A day past a month's end becomes that month's last.
    pub fn on_calendar(self, months: i64, micros: i64) -> Result<Self> {
        let local = add_months(self.local, months)?.checked_add_signed(TimeDelta::microseconds(micros));
        Self { fold: true, ..self }.with_local(in_range(local)?)
    }

    pub fn days_later(self, days: i64) -> Result<Self> {
        self.on_calendar(0, days.saturating_mul(DAY))
    }

    /// Subtracts `start`. The result is pendulum's `Interval` if either moment has a zone, or else a `timedelta`.
    pub fn minus(self, start: Self) -> Span {
        Span { micros: self.micros() - start.micros(), ends: self.zone.or(start.zone).map(|_| (start, self)) }
    }

    /// Returns the day of the week, where Monday is 0.
    pub fn weekday(self) -> u32 {
        self.local.weekday().num_days_from_monday()
    }

    pub fn microsecond(self) -> u32 {
        self.local.nanosecond() / 1000
    }

    pub fn ds(self) -> String {
        self.local.date().to_string()
    }

    pub fn isoformat(self) -> String {
        self.isoformat_with("T", "auto").unwrap_or_default()
    }

    /// Python's `isoformat(separator, timespec)`.
    pub fn isoformat_with(self, separator: &str, timespec: &str) -> Result<String> {
        let length = match timespec {
            "hours" => 2,
            "minutes" => 5,
            "auto" if self.microsecond() == 0 => 8,
            "seconds" => 8,
            "milliseconds" => 12,
            "auto" | "microseconds" => 15,
            _ => return Err(fail("`timespec` must be auto, hours, minutes, seconds, milliseconds or microseconds")),
        };
        let hour = self.local.hour();
        let minute = self.local.minute();
        let second = self.local.second();
        let clock = format!("{hour:02}:{minute:02}:{second:02}.{:06}", self.microsecond());
        Ok(match self.shape {
            Shape::Date => self.ds(),
            Shape::Time => clock[..length].to_owned(),
            Shape::DateTime => format!("{}{separator}{}{}", self.ds(), &clock[..length], self.offset_text(":")),
        })
    }

    pub fn offset_text(self, separator: &str) -> String {
        self.zone.map(|_| show_offset(self.offset, separator)).unwrap_or_default()
    }

    pub fn zone_abbreviation(self) -> Option<String> {
        self.zone.map(|zone| zone.abbreviation(self.instant()))
    }

    /// Pendulum's `repr`, which shows when a date is printed within a list or dict.
    pub fn repr(self) -> String {
        let date = self.local.format("%-Y, %-m, %-d");
        let time = self.local.format("%-H, %-M, %-S");
        let micros = if self.microsecond() == 0 { String::new() } else { format!(", {}", self.microsecond()) };
        let zone = self.zone.map(|zone| format!(", tzinfo=Timezone('{}')", zone.name())).unwrap_or_default();
        match self.shape {
            Shape::Date => format!("Date({date})"),
            Shape::Time => format!("Time({time}{micros})"),
            Shape::DateTime => format!("DateTime({date}, {time}{micros}{zone})"),
        }
    }
}

fn in_range(time: Option<NaiveDateTime>) -> Result<NaiveDateTime> {
    time.filter(|time| (1..=9999).contains(&time.year())).ok_or_else(out_of_range)
}

pub fn add_months(local: NaiveDateTime, months: i64) -> Result<NaiveDateTime> {
    let count = Months::new(u32::try_from(months.unsigned_abs()).map_err(|_| out_of_range())?);
    in_range(if months < 0 { local.checked_sub_months(count) } else { local.checked_add_months(count) })
}

/// Returns the year, month, day, hour, minute, second and microsecond.
pub fn fields(local: NaiveDateTime) -> [i64; 7] {
    let year = local.year() as u32;
    let micros = local.nanosecond() / 1000;
    [year, local.month(), local.day(), local.hour(), local.minute(), local.second(), micros].map(i64::from)
}

pub fn from_fields(fields: [i64; 7]) -> Result<NaiveDateTime> {
    let [year, month, day, hour, minute, second, micros] = fields.map(|field| u32::try_from(field).unwrap_or(u32::MAX));
    let date = NaiveDate::from_ymd_opt(year.min(10_000) as i32, month, day);
    let date = date.ok_or_else(|| fail(format!("there is no day {}-{:02}-{:02}", fields[0], fields[1], fields[2])))?;
    let time = NaiveTime::from_hms_micro_opt(hour, minute, second, micros).filter(|_| micros < 1_000_000);
    let no_time =
        || fail(format!("there is no time {:02}:{:02}:{:02}.{:06}", fields[3], fields[4], fields[5], fields[6]));
    in_range(Some(date.and_time(time.ok_or_else(no_time)?)))
}

/// Returns `local` with each field replaced that `given` has. `given` starts with the year.
pub fn with_fields(local: NaiveDateTime, given: &[Arg]) -> Result<NaiveDateTime> {
    let mut fields = fields(local);
    for (field, arg) in fields.iter_mut().zip(given) {
        *field = arg.int_or(*field)?;
    }
    from_fields(fields)
}
