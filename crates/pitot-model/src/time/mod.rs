//! Instants and intervals, and how they are shown.

mod clock;
mod parsing;
mod zone;

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, SecondsFormat, TimeDelta, TimeZone, Utc};
pub use clock::{ClockGuard, SMALLEST_JUMP, now, wait_for_the_clock};
pub use parsing::{BadDuration, BadTime, parse, parse_duration, parse_end, parse_time_of_day};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use zone::{BadZone, Zone, ZoneOffset};

/// An instant. Stored to the microsecond.
pub type Time = DateTime<Utc>;

/// The span of data that a run covers. `start` equals `end` for a run that is a point in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    /// When the span begins.
    pub start: Time,
    /// When the span ends.
    pub end: Time,
}

impl Interval {
    /// Returns the interval of no length at `instant`.
    pub fn at(instant: Time) -> Self {
        Self { start: instant, end: instant }
    }
}

/// `time + span`, saturating.
pub fn later(time: Time, span: Duration) -> Time {
    TimeDelta::from_std(span).ok().and_then(|span| time.checked_add_signed(span)).unwrap_or(Time::MAX_UTC)
}

/// `time - span`, saturating.
pub fn earlier(time: Time, span: Duration) -> Time {
    TimeDelta::from_std(span).ok().and_then(|span| time.checked_sub_signed(span)).unwrap_or(Time::MIN_UTC)
}

/// The time from `from` to `to`, or zero if `to` comes first.
pub fn between(from: Time, to: Time) -> Duration {
    (to - from).to_std().unwrap_or_default()
}

/// RFC 3339 with `Z`, for messages.
pub fn show(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// RFC 3339 to the second, as clocks in `zone` show it, with their offset.
pub fn show_in(time: Time, zone: Zone) -> String {
    time.with_timezone(&zone).fixed_offset().to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// A duration as definitions write it, to the millisecond.
pub fn show_duration(span: Duration) -> String {
    let days = span.as_secs() / 86_400;
    let rest = span.as_millis() % 86_400_000;
    let rest = humantime::format_duration(Duration::from_millis(rest as u64)).to_string().replace(' ', "");
    match (days, rest.as_str()) {
        (0, _) => rest,
        (_, "0s") => format!("{days}d"),
        _ => format!("{days}d{rest}"),
    }
}

/// Python's `isoformat()`, as Airflow writes it into run ids.
pub fn isoformat(time: Time) -> String {
    let precision = if time.timestamp_subsec_micros() == 0 { SecondsFormat::Secs } else { SecondsFormat::Micros };
    time.to_rfc3339_opts(precision, false)
}

/// The instant at which clocks in `zone` show `local`. As in Airflow, a repeated time means its second occurrence,
/// and a missing one moves later by the length of the gap.
pub fn from_local(local: NaiveDateTime, zone: impl Into<Zone>) -> Time {
    let zone: Zone = zone.into();
    let shown = |local| zone.from_local_datetime(&local).latest().map(|time| time.to_utc());
    let by_the_offset_before_the_gap = || Some(shown(local - TimeDelta::days(2))? + TimeDelta::days(2));
    shown(local).or_else(by_the_offset_before_the_gap).unwrap_or(local.and_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_shown_as_they_are_written() {
        let shown = [0, 500, 5_400_000, 604_800_000, 93_600_000].map(|ms| show_duration(Duration::from_millis(ms)));
        assert_eq!(shown, ["0s", "500ms", "1h30m", "7d", "1d2h"]);
    }
}
