//! The bounds of days, weeks, months and longer units, and weekdays within them.

use chrono::{NaiveDateTime, TimeDelta};

use super::moment::{add_months, fields, from_fields};
use super::{Moment, out_of_range};
use crate::python::{Result, excerpt, fail};

/// Returns the first and last microsecond, in local time, of the `unit` that holds `moment`.
fn bounds(moment: Moment, unit: &str) -> Result<(NaiveDateTime, NaiveDateTime)> {
    let [year, month, day, hour, minute, second, _] = fields(moment.local);
    let months = |year, month, count| -> Result<_> {
        let start = from_fields([year, month, 1, 0, 0, 0, 0])?;
        Ok((start, add_months(start, count)?))
    };
    let fixed_length = |[hour, minute, second]: [i64; 3], days_back: u32, seconds| -> Result<_> {
        let start = from_fields([year, month, day, hour, minute, second, 0])? - TimeDelta::days(days_back.into());
        Ok((start, start + TimeDelta::seconds(seconds)))
    };
    let (start, next) = match unit {
        "second" => fixed_length([hour, minute, second], 0, 1),
        "minute" => fixed_length([hour, minute, 0], 0, 60),
        "hour" => fixed_length([hour, 0, 0], 0, 3600),
        "day" => fixed_length([0; 3], 0, 86_400),
        "week" => fixed_length([0; 3], moment.weekday(), 7 * 86_400),
        "month" => months(year, month, 1),
        "quarter" => months(year, month - (month - 1) % 3, 3),
        "year" => months(year, 1, 12),
        "decade" => months(year - year % 10, 1, 120),
        "century" => months(year - (year - 1) % 100, 1, 1200),
        _ => Err(fail(format!("{} is not a unit; write one such as hour, day, week, month or year", excerpt(unit)))),
    }?;
    Ok((start, next - TimeDelta::microseconds(1)))
}

pub fn start_of(moment: Moment, unit: &str) -> Result<Moment> {
    // Where clocks skip midnight, the day starts after the gap, not in the day before.
    let start = bounds(moment, unit)?.0;
    let shown = moment.with_local(start)?;
    if shown.local < start { Moment { fold: true, ..moment }.with_local(start) } else { Ok(shown) }
}

pub fn end_of(moment: Moment, unit: &str) -> Result<Moment> {
    moment.with_local(bounds(moment, unit)?.1)
}

/// Counts the days from `moment` to the nearest `weekday` on or after it, or on or before it if `step` is -1.
pub fn days_to(moment: Moment, weekday: i64, step: i64) -> Result<i64> {
    match weekday {
        0..=6 => Ok(((weekday - i64::from(moment.weekday())) * step).rem_euclid(7) * step),
        _ => Err(fail("a day of the week goes from 0 for Monday to 6 for Sunday")),
    }
}

/// Returns the next `weekday` after `moment`, or the last before it if `step` is -1.
pub fn neighbour(moment: Moment, weekday: i64, step: i64, keep_time: bool) -> Result<Moment> {
    let days = Some(days_to(moment, weekday, step)?).filter(|days| *days != 0).unwrap_or(7 * step);
    let found = moment.days_later(days)?;
    if keep_time { Ok(found) } else { start_of(found, "day") }
}

/// Returns the start of the `nth` `weekday` in a unit, or of its first day if there is no `weekday`. An `nth` of -1 is
/// the last.
pub fn nth_of(moment: Moment, unit: &str, nth: i64, weekday: Option<i64>) -> Result<Moment> {
    let (start, end) = bounds(moment, unit)?;
    let (edge, step) = if nth < 0 { (end, -1) } else { (start, 1) };
    let edge = Moment::new(edge.date().into(), None, false)?;
    let days = weekday.map(|weekday| days_to(edge, weekday, step)).transpose()?.unwrap_or(0);
    let weeks = (nth - step).checked_mul(7).ok_or_else(out_of_range)?;
    match edge.days_later(days.saturating_add(weeks))?.local {
        found if (start..=end).contains(&found) => Moment { fold: true, ..moment }.with_local(found),
        _ => Err(fail(format!("the {unit} has no occurrence {nth} of that day"))),
    }
}
