//! Partitions are free text. Those that name a day or an hour also give a run its dates.

use std::ops::Range;

use chrono::{NaiveDate, TimeDelta};

use crate::time::{Interval, Time};

/// Eight digits may as well be a customer number, so only years near our own count.
pub(crate) const YEARS: Range<i32> = 1900..2200;

/// The UTC day or hour that a partition names: `2026-01-31`, `20260131`, `2026/01/31`, each perhaps followed by an
/// hour, as in `2026-01-31T06`, `2026/01/31/06`, `2026-01-31/hour=06` or `2026-01-31T06:00:00Z`.
pub fn interval(partition: &str) -> Option<Interval> {
    let (day, rest) = split_day(partition.trim())?;
    let midnight = day.and_hms_opt(0, 0, 0)?.and_utc();
    if rest.is_empty() {
        return Some(Interval { start: midnight, end: midnight + TimeDelta::days(1) });
    }
    let rest = rest.strip_prefix(['T', ' ', '/', '-', '_']).unwrap_or(rest);
    let rest = ["hour=", "hr=", "h="].iter().find_map(|label| rest.strip_prefix(label)).unwrap_or(rest);
    let (hour, minutes) = rest.split_at_checked(2)?;
    let on_the_hour = ["", ":00", ":00:00"].contains(&minutes.trim_end_matches("+00:00").trim_end_matches('Z'));
    let start = day.and_hms_opt(digits(hour).filter(|_| on_the_hour)?, 0, 0)?.and_utc();
    Some(Interval { start, end: start + TimeDelta::hours(1) })
}

/// One spelling for all partitions that name the same day or hour; any other partition without the space around it.
pub fn canonical(partition: &str) -> String {
    match interval(partition) {
        Some(Interval { start, end }) if end - start == TimeDelta::days(1) => day_of(start),
        Some(Interval { start, .. }) => hour_of(start),
        None => partition.trim().to_owned(),
    }
}

/// The canonical partitions that cover a run's own: itself and, for an hour, its day. A run without a partition
/// stands for the hour of its logical date.
pub fn covering(partition: Option<&str>, logical_date: Time) -> Vec<String> {
    let own = partition.map_or_else(|| hour_of(logical_date), canonical);
    let day = interval(&own).map(|interval| day_of(interval.start)).filter(|day| *day != own);
    std::iter::once(own).chain(day).collect()
}

/// The canonical partition of the UTC day that `time` lies in.
pub fn day_of(time: Time) -> String {
    time.format("%Y-%m-%d").to_string()
}

/// The canonical partition of the UTC hour that `time` lies in.
pub fn hour_of(time: Time) -> String {
    time.format("%Y-%m-%dT%H").to_string()
}

fn split_day(partition: &str) -> Option<(NaiveDate, &str)> {
    let (year, rest) = partition.split_at_checked(4)?;
    let separator = ["-", "/", ""].into_iter().find(|separator| rest.starts_with(separator))?;
    let (month, rest) = rest.strip_prefix(separator)?.split_at_checked(2)?;
    let (day, rest) = rest.strip_prefix(separator)?.split_at_checked(2)?;
    let year = digits(year).map(|year| year as i32).filter(|year| YEARS.contains(year))?;
    Some((NaiveDate::from_ymd_opt(year, digits(month)?, digits(day)?)?, rest))
}

fn digits(text: &str) -> Option<u32> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_day_or_hour_share_one_form() {
        for day in ["2026-01-31", "20260131", "2026/01/31", " 2026-01-31\u{a0}"] {
            assert_eq!(canonical(day), "2026-01-31");
        }
        for hour in ["2026-01-31T06", "2026-01-31 06", "2026013106", "2026-01-31/hour=06", "2026-01-31T06:00:00+00:00"]
        {
            assert_eq!(canonical(hour), "2026-01-31T06");
        }
    }

    #[test]
    fn other_text_is_no_date() {
        for text in
            ["eu", "12340101", "2026-02-30", "2026-01-31T24", "2026-01-31T06:30", "2026-01-31-eu", "日本語の日付"]
        {
            assert_eq!(interval(text), None, "{text}");
        }
    }

    #[test]
    fn an_hour_is_covered_by_its_day() {
        let noon = interval("2026-01-31T12").unwrap().start;
        assert_eq!(covering(Some("2026/01/30/06"), noon), ["2026-01-30T06", "2026-01-30"]);
        assert_eq!(covering(Some("2026-01-30"), noon), ["2026-01-30"]);
        assert_eq!(covering(Some("eu"), noon), ["eu"]);
        assert_eq!(covering(None, noon), ["2026-01-31T12", "2026-01-31"]);
    }
}
