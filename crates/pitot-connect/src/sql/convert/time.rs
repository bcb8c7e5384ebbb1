//! Reads dates and times, and accepts only the spellings that have one meaning.

use std::sync::LazyLock;

use chrono::{FixedOffset, Month, NaiveDate, NaiveDateTime, NaiveTime};
use regex::Regex;

use super::{Fitted, TargetSettings};
use crate::Dialect;
use crate::sql::statement::Param;

const NOT_A_DATE: &str = "is not a date; write one as 2026-01-31, or as 2026-01-31 18:30:00";
const NOT_A_TIME: &str = "has no valid time of day; write one as 18:30:00, and any time zone as Z or +02:00";

/// Matches an optional weekday, the three parts of a date, and then any time of day.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) ^ (?: (?:mon|tue|wed|thu|fri|sat|sun) [a-z]* ,? \x20+ )?
        (?: ([0-9]{4}) ([0-9]{2}) ([0-9]{2})
          | ([0-9]{1,4}|[a-z]{3,9}) [-/.\x20]+ ([0-9]{1,2}|[a-z]{3,9}) [-/.,\x20]+ ([0-9]{1,4}) )
        (?: (?:T|,?\x20+) (?<clock>.+) )? $",
    )
});
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) ^ (?<sign>-)? (?<hours>[0-9]{1,3}) : (?<minutes>[0-5][0-9])
        (?: : (?<seconds>[0-5][0-9]) (?: [.,] (?<fraction>[0-9]+) )? )?
        \x20* (?<half>am|pm)? \x20* (?<zone> z | utc | gmt | [+-][0-9]{2} (?: :? [0-5][0-9] ){0,2} )? $",
    )
});
/// Matches the spelling that SQLite's own date functions read.
static SQLITE_TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z|[+-][0-9]{2}:[0-9]{2})?)?$")
});
static POSTGRES_ONLY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(-?infinity|[0-9]{4}-[0-9]{2}-[0-9]{2}.* BC)$"));
static MYSQL_ONLY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[0-9]{4}-(00-[0-9]{2}|[0-9]{2}-00)([T ][0-9]{2}:[0-9]{2}:[0-9]{2})?$"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

#[derive(Clone, Copy)]
pub(in crate::sql) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A time of day, or in MySQL a span of time.
#[derive(Default)]
struct Clock {
    is_negative: bool,
    hours: u32,
    minutes: u32,
    seconds: u32,
    /// The digits after the point, without zeros at their end.
    fraction: String,
    offset: Option<FixedOffset>,
}

pub(super) fn date(text: &str, settings: TargetSettings) -> Fitted {
    if is_dialect_specific(text, settings.dialect) {
        return Ok(Param::Text(text.to_owned()));
    }
    let (datetime, clock) = read_datetime(text, settings)?;
    let is_shifted = clock.offset.is_some_and(|offset| offset.local_minus_utc() != 0);
    if datetime.time() != NaiveTime::MIN || !clock.fraction.is_empty() || is_shifted {
        return Err("has a time of day or an offset, which a date column would drop".into());
    }
    Ok(Param::Text(datetime.date().to_string()))
}

/// Converts a date with a time. For a column without a time zone, a time with an offset is converted to UTC.
pub(super) fn timestamp(text: &str, digits: usize, has_zone: bool, settings: TargetSettings) -> Fitted {
    if is_dialect_specific(text, settings.dialect) {
        return Ok(Param::Text(text.to_owned()));
    }
    let (datetime, clock) = read_datetime(text, settings)?;
    let fraction = clock.fraction_within(digits)?;
    // SQLite compares times as text, so respelling one would change what a query finds.
    if settings.dialect == Dialect::Sqlite && SQLITE_TIMESTAMP.is_match(text) {
        return Ok(Param::Text(text.to_owned()));
    }
    let Some(offset) = clock.offset else { return Ok(Param::Text(format!("{datetime}{fraction}"))) };
    let utc = datetime - offset;
    Ok(Param::Text(match (settings.dialect, settings.offset) {
        _ if !has_zone => format!("{utc}{fraction}"),
        // MariaDB takes no offset, and reads a time in the session's zone.
        (Dialect::MySql, Some(session)) => format!("{}{fraction}", utc + session),
        (Dialect::MySql, None) => {
            return Err("has an offset, but the session's time zone has none that is fixed; \
                        add `set time_zone = '+00:00'` to `before`"
                .into());
        }
        (Dialect::Postgres | Dialect::Sqlite, _) => format!("{utc}{fraction}+00"),
    }))
}

pub(super) fn time_of_day(text: &str, digits: usize, has_zone: bool, dialect: Dialect) -> Fitted {
    let clock = Clock::parse(text).ok_or(NOT_A_TIME)?;
    let is_end_of_day = (clock.hours, clock.minutes, clock.seconds) == (24, 0, 0) && clock.fraction.is_empty();
    let is_within_day = !clock.is_negative && (clock.hours < 24 || is_end_of_day);
    if !is_within_day && dialect != Dialect::MySql {
        return Err(NOT_A_TIME.into());
    }
    if clock.offset.is_some() && !has_zone {
        return Err("has an offset, which the column would drop".into());
    }
    let sign = if clock.is_negative { "-" } else { "" };
    let fraction = clock.fraction_within(digits)?;
    let offset = clock.offset.map(|offset| offset.to_string()).unwrap_or_default();
    Ok(Param::Text(format!("{sign}{:02}:{:02}:{:02}{fraction}{offset}", clock.hours, clock.minutes, clock.seconds)))
}

/// Reads `Z`, `UTC`, `GMT`, `+02`, `+0530` or `-05:30`.
pub(in crate::sql) fn fixed_offset(zone: &str) -> Option<FixedOffset> {
    if ["z", "utc", "gmt"].iter().any(|name| zone.eq_ignore_ascii_case(name)) {
        return FixedOffset::east_opt(0);
    }
    let digits = zone.strip_prefix(['+', '-'])?.replace(':', "");
    let part = |index: usize| digits.get(index..index + 2).unwrap_or("0").parse::<i32>().ok();
    let seconds = part(0)? * 3600 + part(2)? * 60 + part(4)?;
    FixedOffset::east_opt(if zone.starts_with('-') { -seconds } else { seconds })
}

/// Whether the text is a value that only this database has, such as `infinity` or `0000-00-00`.
fn is_dialect_specific(text: &str, dialect: Dialect) -> bool {
    match dialect {
        Dialect::Postgres => POSTGRES_ONLY.is_match(text),
        Dialect::MySql => MYSQL_ONLY.is_match(text),
        Dialect::Sqlite => false,
    }
}

/// Returns the date and time to the second, and the [`Clock`], which also has the fraction and the offset.
fn read_datetime(text: &str, settings: TargetSettings) -> Result<(NaiveDateTime, Clock), String> {
    let found = DATE.captures(text).ok_or(NOT_A_DATE)?;
    let parts = Vec::from_iter((1..=6).filter_map(|group| found.get(group)).map(|part| part.as_str()));
    let &[first, second, third] = parts.as_slice() else { return Err(NOT_A_DATE.into()) };
    let date = read_date(first, second, third, settings)?;
    let clock = match found.name("clock") {
        Some(clock) => Clock::parse(&with_colons(clock.as_str())).ok_or(NOT_A_TIME)?,
        None => Clock::default(),
    };
    let datetime = date.and_hms_opt(clock.hours, clock.minutes, clock.seconds).filter(|_| !clock.is_negative);
    Ok((datetime.ok_or(NOT_A_TIME)?, clock))
}

fn read_date(first: &str, second: &str, third: &str, settings: TargetSettings) -> Result<NaiveDate, String> {
    let is_name = |part: &str| part.starts_with(char::is_alphabetic);
    let is_year = |part: &str| part.len() == 4 && !is_name(part);
    let (year, month, day) = match settings.date_order {
        _ if is_year(first) => (first, second, third),
        _ if !is_year(third) => return Err("has no year of four digits; write a date as 2026-01-31".into()),
        _ if is_name(first) => (third, first, second),
        _ if is_name(second) => (third, second, first),
        Some(DateOrder::DayFirst) => (third, second, first),
        Some(DateOrder::MonthFirst) => (third, first, second),
        None => {
            let choice = match settings.dialect {
                Dialect::Postgres => ", or add `set local datestyle to DMY` or `MDY` to `before`",
                Dialect::MySql | Dialect::Sqlite => "",
            };
            return Err(format!("may have the day or the month first; write a date as 2026-01-31{choice}"));
        }
    };
    let month = month.parse::<u32>().ok().or_else(|| month.parse::<Month>().ok().map(|name| name.number_from_month()));
    let date = match (year.parse(), month, day.parse()) {
        (Ok(year), Some(month), Ok(day)) => NaiveDate::from_ymd_opt(year, month, day),
        _ => None,
    };
    date.ok_or_else(|| "is not a day of the calendar".into())
}

/// After a date, ISO 8601 also allows `183000` for `18:30:00`.
fn with_colons(clock: &str) -> String {
    match clock.bytes().take_while(u8::is_ascii_digit).count() {
        6 => format!("{}:{}:{}", &clock[..2], &clock[2..4], &clock[4..]),
        _ => clock.to_owned(),
    }
}

impl Clock {
    fn parse(text: &str) -> Option<Self> {
        let found = CLOCK.captures(text)?;
        let part = |name: &str| found.name(name).map(|part| part.as_str());
        let number = |name: &str| part(name).unwrap_or("0").parse::<u32>().ok();
        let hours = match (number("hours")?, part("half")) {
            (hours, None) => hours,
            (hours @ 1..=12, Some(half)) => hours % 12 + if half.eq_ignore_ascii_case("pm") { 12 } else { 0 },
            _ => return None,
        };
        let offset = match part("zone") {
            Some(zone) => Some(fixed_offset(zone)?),
            None => None,
        };
        Some(Self {
            is_negative: part("sign").is_some(),
            hours,
            minutes: number("minutes")?,
            seconds: number("seconds")?,
            fraction: part("fraction").unwrap_or_default().trim_end_matches('0').to_owned(),
            offset,
        })
    }

    /// Returns the fraction of a second with its point, if a column with `digits` decimal places can hold it.
    fn fraction_within(&self, digits: usize) -> Result<String, String> {
        match self.fraction.len() {
            0 => Ok(String::new()),
            length if length <= digits => Ok(format!(".{}", self.fraction)),
            _ => Err(format!("would be rounded to the column's {digits} decimal places of a second")),
        }
    }
}
