//! Examples of timetables, and the helpers that the other timetable tests share.

mod clock_changes;
mod properties;
mod syntax;
mod table;

use chrono_tz::Tz;

use super::*;

fn at(text: &str) -> Time {
    time::parse(text, Tz::UTC).unwrap()
}

fn timetable(schedule: &str, timezone: Tz, semantics: Semantics) -> Timetable {
    Timetable { schedule: schedule.parse().unwrap(), timezone: timezone.into(), semantics, start: None, end: None }
}

fn from_new_year(schedule: &str, semantics: Semantics) -> Timetable {
    Timetable { start: Some(at("2025-01-01")), ..timetable(schedule, Tz::UTC, semantics) }
}

fn span(start: &str, end: &str) -> Interval {
    Interval { start: at(start), end: at(end) }
}

#[test]
fn the_latest_due_tick_is_the_last_whole_interval() {
    let hourly = from_new_year("@hourly", Semantics::Interval);
    let latest = |now| hourly.latest_due(at(now)).map(|tick| tick.interval);
    assert_eq!(latest("2027-01-01 10:30"), Some(span("2027-01-01 09:00", "2027-01-01 10:00")));
    assert_eq!(latest("2025-01-01 01:00"), Some(span("2025-01-01 00:00", "2025-01-01 01:00")));
    assert_eq!(latest("2025-01-01 00:59"), None);
}

#[test]
fn the_end_bounds_the_logical_date_inclusively() {
    let daily = Timetable { end: Some(at("2025-01-03")), ..from_new_year("@daily", Semantics::Interval) };
    let last = daily.latest_due(at("2030-01-01")).unwrap();
    assert_eq!(last.interval, span("2025-01-03", "2025-01-04"));
    assert_eq!(daily.next_after(last.run_after), None);
    assert_eq!(daily.between(Time::MIN_UTC, Time::MAX_UTC).count(), 3);
}

#[test]
fn once_has_one_tick_at_its_start() {
    let once = from_new_year("@once", Semantics::Interval);
    let start = at("2025-01-01");
    let tick = Tick { logical_date: start, interval: Interval::at(start), run_after: start };
    assert_eq!(once.between(Time::MIN_UTC, Time::MAX_UTC).collect::<Vec<_>>(), [tick]);
    assert_eq!([once.first(), once.next_after(at("2024-01-01")), once.latest_due(start)], [Some(tick); 3]);
    assert_eq!([once.next_after(start), once.latest_due(at("2024-01-01"))], [None; 2]);
    assert!(!once.is_periodic());
    assert_eq!(Timetable { start: None, ..once }.latest_due(start), None);
}

#[test]
fn an_interval_without_a_start_counts_from_the_epoch() {
    let weekly = timetable("7d", Tz::Asia__Tokyo, Semantics::Interval);
    assert_eq!(weekly.first(), None);
    assert_eq!(weekly.after(at("1970-01-02")), Some(at("1970-01-08")));
    assert_eq!(weekly.before(at("1970-01-01")), Some(at("1969-12-25")));
}

#[test]
fn a_manual_run_covers_the_span_from_its_date() {
    let infer = |schedule, semantics, date| from_new_year(schedule, semantics).infer(at(date));
    let noon = "2025-02-01 12:00";
    assert_eq!(infer("@daily", Semantics::Interval, "2025-02-01"), span("2025-02-01", "2025-02-02"));
    assert_eq!(infer("@daily", Semantics::Interval, noon), span(noon, "2025-02-02"));
    assert_eq!(infer("1d", Semantics::Interval, noon), span(noon, "2025-02-02 12:00"));
    assert_eq!(infer("@daily", Semantics::Trigger, noon), span(noon, noon));
    assert_eq!(infer("@once", Semantics::Interval, "2024-01-01"), span("2024-01-01", "2024-01-01"));
}

#[test]
fn the_ends_of_time_have_nothing_beyond_them() {
    for schedule in ["* * * * *", "0 0 29 2 *", "1s", "36500d"] {
        let table = timetable(schedule, Tz::Pacific__Apia, Semantics::Interval);
        assert_eq!([table.after(Time::MAX_UTC), table.before(Time::MIN_UTC)], [None; 2], "{schedule}");
        assert!(table.next_after(Time::MIN_UTC).is_some() && table.latest_due(Time::MAX_UTC).is_some(), "{schedule}");
        assert_eq!(table.infer(Time::MAX_UTC), Interval::at(Time::MAX_UTC));
    }
}

#[test]
fn a_timetable_is_stored_with_its_schedule_as_written() {
    for schedule in ["@daily", "0 9 * * FRI#3", "1h30m", "@once"] {
        let table = from_new_year(schedule, Semantics::Trigger);
        let json = serde_json::to_value(&table).unwrap();
        assert_eq!([&json["schedule"], &json["semantics"]], [schedule, "trigger"]);
        assert_eq!(serde_json::from_value::<Timetable>(json).unwrap(), table);
    }
}
