//! `when`: a test of the date and time.

use chrono::Datelike;
use pitot_model::definition::When;
use pitot_model::text::Template;
use pitot_model::time::{self, BadTime, Time, Zone};
use serde_json::Value;

use super::{Job, Result};

pub async fn run(job: &Job<'_>, test: &When) -> Result<Value> {
    let run = &job.context.run;
    let instant = if test.use_logical_date { run.run.logical_date } else { time::now() };
    let zone = run.dag.timezone;
    let render = |bound: &Option<Template>| bound.as_ref().map(|bound| job.scope.text(bound)).transpose();
    let first = render(&test.not_before)?;
    let last = render(&test.not_after)?;
    let holds = lies_within(instant, zone, first.as_deref(), last.as_deref())? && fits_calendar(test, instant, zone);
    let local = instant.with_timezone(&zone);
    let verdict = if holds { "holds" } else { "does not hold" };
    job.log.note(format!("The test {verdict} for {} in {zone}", local.format("%a %Y-%m-%d %H:%M:%S"))).await;
    job.logged(if holds { &test.then } else { &test.otherwise }.clone()).await
}

fn fits_calendar(test: &When, instant: Time, zone: Zone) -> bool {
    let local = instant.with_timezone(&zone);
    let clock = local.time();
    let day = local.day() as i8;
    let day_from_the_end = day - local.num_days_in_month() as i8 - 1;
    (test.weekdays.is_empty() || test.weekdays.contains(&local.weekday()))
        && (test.days.is_empty() || test.days.contains(&day) || test.days.contains(&day_from_the_end))
        && test.between.is_none_or(|(from, to)| match from <= to {
            true => (from..=to).contains(&clock),
            false => from <= clock || clock <= to,
        })
}

fn lies_within(
    instant: Time,
    zone: Zone,
    first: Option<&str>,
    last: Option<&str>,
) -> std::result::Result<bool, BadTime> {
    let first = first.map(|text| time::parse(text, zone)).transpose()?;
    // Only a bare date takes a time of day after it, and it stands for all of that day.
    let end_of = |text: &str| time::parse(&format!("{} 23:59:59.999999", text.trim()), zone);
    let last = last.map(|text| end_of(text).or_else(|_| time::parse(text, zone))).transpose()?;
    Ok(first.is_none_or(|first| first <= instant) && last.is_none_or(|last| instant <= last))
}

#[cfg(test)]
mod tests {
    use chrono::Weekday;

    use super::*;

    const ZONE: Zone = Zone::Named(chrono_tz::Tz::Asia__Tokyo);

    fn always() -> When {
        When {
            use_logical_date: false,
            weekdays: Vec::new(),
            days: Vec::new(),
            between: None,
            not_before: None,
            not_after: None,
            then: true.into(),
            otherwise: false.into(),
        }
    }

    fn fits<const N: usize>(test: When, instants: [&str; N]) -> [bool; N] {
        instants.map(|text| fits_calendar(&test, time::parse(text, ZONE).unwrap(), ZONE))
    }

    #[test]
    fn days_are_those_of_the_zone() {
        let sundays = When { weekdays: vec![Weekday::Sun], ..always() };
        assert_eq!(fits(sundays, ["2026-01-31T14:59:59Z", "2026-01-31T15:00:00Z"]), [false, true]);
        let ends = When { days: vec![1, -1], ..always() };
        assert_eq!(fits(ends, ["2024-02-28", "2024-02-29", "2026-02-28", "2026-03-01"]), [false, true, true, true]);
    }

    #[test]
    fn a_range_of_times_is_inclusive_and_wraps() {
        let between = |from: &str, to: &str| When { between: from.parse().ok().zip(to.parse().ok()), ..always() };
        let instants = ["2026-01-01 05:00", "2026-01-01 06:00", "2026-01-01 12:00", "2026-01-01 22:00"];
        assert_eq!(fits(between("06:00", "22:00"), instants), [false, true, true, true]);
        assert_eq!(fits(between("22:00", "06:00"), instants), [true, true, false, true]);
    }

    #[test]
    fn every_part_must_hold() {
        let test = When { weekdays: vec![Weekday::Fri], days: vec![13], ..always() };
        assert_eq!(fits(test, ["2026-02-13", "2026-01-13", "2026-02-20"]), [true, false, false]);
    }

    #[test]
    fn a_date_as_a_bound_takes_in_its_whole_day() {
        let within = |first, last| lies_within(time::parse("2026-01-31 23:00", ZONE).unwrap(), ZONE, first, last);
        assert_eq!(within(Some("2026-01-31"), Some("2026-01-31")), Ok(true));
        assert_eq!(within(Some("2026-01-31T14:00:00Z"), Some("2026-01-31 23:00")), Ok(true));
        assert_eq!(within(None, Some("2026-01-31 00:00")), Ok(false));
        assert_eq!(within(None, Some("2026-01-30")), Ok(false));
        assert_eq!(within(Some("2026-02-01"), None), Ok(false));
        assert_eq!(within(None, Some("soon")), Err(BadTime("soon".into())));
    }
}
