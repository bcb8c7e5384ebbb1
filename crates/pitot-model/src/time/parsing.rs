//! The spellings that people give to instants, durations and times of day.

use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, SubsecRound, TimeDelta};

use super::{Time, Zone, from_local};

const DATES: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%B %d, %Y", "%B %d %Y"];

/// Text that is not a date or an instant. It holds the start of that text.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error(
    "{0:?} is not a date or time; write the year first, as in 2026-01-31, 2026-01-31 06:30 or 2026-01-31T06:30:00Z"
)]
pub struct BadTime(pub String);

/// Reads a date or an instant. One without an offset is in `zone`. Spellings with a numeric day or month first are
/// refused, since they are ambiguous.
pub fn parse(text: &str, zone: impl Into<Zone>) -> Result<Time, BadTime> {
    const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%H%M%S", "%I:%M %p"];
    let zone: Zone = zone.into();
    let trimmed = text.trim();
    let spelled = trimmed.strip_suffix("UTC").map_or(trimmed.to_owned(), |rest| format!("{}Z", rest.trim_end()));
    let read = |date: &str| {
        let day = NaiveDate::parse_from_str(&spelled, date).ok().map(|day| from_local(day.into(), zone));
        let mut formats = ["T", " "].into_iter().flat_map(|gap| CLOCKS.map(|clock| format!("{date}{gap}{clock}")));
        day.or_else(|| {
            formats.find_map(|format| match DateTime::parse_from_str(&spelled, &format!("{format}%#z")) {
                Ok(time) => Some(time.to_utc()),
                Err(_) => NaiveDateTime::parse_from_str(&spelled, &format).ok().map(|local| from_local(local, zone)),
            })
        })
    };
    let rfc3339 = DateTime::parse_from_rfc3339(trimmed).ok().map(|time| time.to_utc());
    let plausible = |time: &Time| (1000..=9999).contains(&time.year());
    let time = rfc3339.filter(plausible).or_else(|| DATES.into_iter().filter_map(read).find(plausible));
    time.map(|time| time.trunc_subsecs(6)).ok_or_else(|| BadTime(text.chars().take(60).collect()))
}

/// Reads the inclusive end of a range as [`parse`] does, except that a date alone means the last instant of that day.
pub fn parse_end(text: &str, zone: impl Into<Zone>) -> Result<Time, BadTime> {
    let zone: Zone = zone.into();
    let start = parse(text, zone)?;
    let mut days = DATES.into_iter().filter_map(|format| NaiveDate::parse_from_str(text.trim(), format).ok());
    let next_day = days.find(|&day| from_local(day.into(), zone) == start).and_then(|day| day.succ_opt());
    Ok(next_day.map_or(start, |day| from_local(day.into(), zone) - TimeDelta::microseconds(1)))
}

/// Why text is not a duration.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum BadDuration {
    /// It counts in months or years, or could be read so.
    #[error("months and years vary in length; write minutes as 5m, and longer spans in days, as 30d")]
    Ambiguous,
    /// It is past [`crate::limits::DURATION`].
    #[error("it is longer than 100 years")]
    TooLong,
    /// It has none of the known forms.
    #[error("write it as 500ms, 30s, 5m, 1h30m or 7d")]
    Unreadable,
}

/// Reads a duration such as `1h30m` or `PT5M`. A bare number is seconds, as in Airflow.
pub fn parse_duration(text: &str) -> Result<Duration, BadDuration> {
    let text = text.trim();
    // In ISO 8601, M is months before the T and minutes after it.
    let iso = text.strip_prefix('P').map(|terms| terms.split_once('T').unwrap_or((terms, "")));
    let iso = iso.map(|(days, clock)| format!("{days}{}", clock.to_lowercase()));
    let text = iso.as_deref().filter(|terms| terms.ends_with(char::is_alphabetic)).unwrap_or(text);
    let is_ambiguous = |unit: &str| {
        unit == "M" || matches!(unit.to_ascii_lowercase().trim_end_matches('s'), "mo" | "month" | "y" | "yr" | "year")
    };
    if text.split(|character: char| !character.is_alphabetic()).any(is_ambiguous) {
        return Err(BadDuration::Ambiguous);
    }
    // humantime panics on some sums close to 2^64 seconds, which take a long number or many terms.
    let whole_digits = |term: &str| term.bytes().take_while(|byte| *byte != b'.').filter(u8::is_ascii_digit).count();
    if text.len() > 64 {
        return Err(BadDuration::Unreadable);
    }
    if text.split(char::is_alphabetic).any(|term| whole_digits(term) > 12) {
        return Err(BadDuration::TooLong);
    }
    let is_bare_number = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    match humantime::parse_duration(&if is_bare_number { format!("{text}s") } else { text.to_lowercase() }) {
        Ok(duration) if duration <= crate::limits::DURATION => Ok(duration),
        Ok(_) => Err(BadDuration::TooLong),
        Err(_) => Err(BadDuration::Unreadable),
    }
}

/// Reads a time of day such as `06:30`, `06:30:15` or `6:30 PM`.
pub fn parse_time_of_day(text: &str) -> Option<NaiveTime> {
    ["%H:%M", "%H:%M:%S%.f", "%I:%M %p"].iter().find_map(|format| NaiveTime::parse_from_str(text.trim(), format).ok())
}

#[cfg(test)]
mod tests {
    use chrono_tz::Tz;

    use super::*;
    use crate::time::show;

    #[test]
    fn spellings_of_one_instant_agree() {
        let expected = parse("2026-01-31T06:30:00Z", Tz::UTC).unwrap();
        for text in [
            "2026-01-31 06:30",
            "2026/01/31 06:30:00",
            "2026-01-31 07:30:00+01:00",
            "20260131T063000",
            "31 Jan 2026 06:30",
        ] {
            assert_eq!(parse(text, Tz::UTC), Ok(expected), "{text}");
        }
        assert_eq!(parse("2026-01-31 06:30 UTC", Tz::Asia__Tokyo), Ok(expected));
        assert_eq!(parse("2026-01-31 07:30", Tz::Europe__Berlin), Ok(expected));
    }

    #[test]
    fn a_range_that_ends_with_a_date_holds_that_whole_day() {
        let berlin = |text| show(parse_end(text, Tz::Europe__Berlin).unwrap());
        assert_eq!(berlin("2025-03-30"), "2025-03-30T21:59:59.999999Z");
        assert_eq!(berlin("2025-03-30T00:00"), "2025-03-29T23:00:00Z");
    }

    #[test]
    fn ambiguous_dates_are_refused() {
        for text in ["01/02/2026", "01/02/03", "1.2.2026", "2026-02-30", "", "soon"] {
            assert!(parse(text, Tz::UTC).is_err(), "{text}");
        }
    }

    #[test]
    fn clock_changes_follow_airflow() {
        let berlin = |text| show(parse(text, Tz::Europe__Berlin).unwrap());
        assert_eq!(berlin("2025-03-30 02:30"), "2025-03-30T01:30:00Z");
        assert_eq!(berlin("2025-10-26 02:30"), "2025-10-26T01:30:00Z");
    }

    #[test]
    fn iso_durations_are_read_unless_they_hold_months() {
        let seconds = |text| parse_duration(text).map(|span| span.as_secs());
        assert_eq!(["PT5M", "P1DT1H30M", "P2W"].map(seconds), [Ok(300), Ok(91_800), Ok(1_209_600)]);
        assert_eq!(["P1M", "P5"].map(seconds), [Err(BadDuration::Ambiguous), Err(BadDuration::Unreadable)]);
    }
}
