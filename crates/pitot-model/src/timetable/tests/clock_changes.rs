//! Schedules across daylight saving time and other clock changes.

use std::collections::BTreeSet;

use chrono::{NaiveDate, TimeDelta};

use super::*;

const ZONES: [Tz; 2] = [Tz::Europe__Paris, Tz::Australia__Lord_Howe];

/// The scheduled times of 2025, after checking that their intervals tile the year.
fn year(schedule: &str, zone: Tz) -> Vec<Time> {
    let local = |text| time::parse(text, zone).unwrap();
    let table = timetable(schedule, zone, Semantics::Interval);
    let ticks: Vec<Tick> = table.between(local("2025-01-01"), local("2025-12-31 23:59")).collect();
    for pair in ticks.windows(2) {
        assert!(pair[0].logical_date < pair[1].logical_date, "{schedule} in {zone}: {pair:?}");
        assert_eq!(pair[0].interval.end, pair[1].interval.start, "{schedule} in {zone}");
        assert_eq!(table.before(pair[1].logical_date), Some(pair[0].logical_date), "{schedule} in {zone}");
    }
    ticks.iter().map(|tick| tick.logical_date).collect()
}

#[test]
fn fixed_times_fire_once_a_day_all_year() {
    for zone in ZONES {
        for (schedule, per_day) in [("30 2 * * *", 1), ("15 2 * * *", 1), ("45 1 * * *", 1), ("0 7-21 * * *", 15)] {
            let days: Vec<_> = year(schedule, zone).iter().map(|time| time.with_timezone(&zone).date_naive()).collect();
            let counts: Vec<usize> = days.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
            assert_eq!(counts, [per_day; 365], "{schedule} in {zone}");
        }
    }
}

#[test]
fn every_five_minutes_keeps_its_pace_all_year() {
    for zone in ZONES {
        let times = year("*/5 * * * *", zone);
        assert_eq!(times.len(), 365 * 288);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] == TimeDelta::minutes(5)), "{zone}");
    }
}

#[test]
fn hourly_runs_stay_on_the_hour_when_clocks_move_by_half_of_one() {
    let zone = Tz::Australia__Lord_Howe;
    let shown = year("@hourly", zone).into_iter().map(|time| time.with_timezone(&zone).naive_local().to_string());
    // Only 02:00 on that day is missing, and it moves by the length of the gap.
    assert_eq!(shown.filter(|time| !time.ends_with(":00:00")).collect::<Vec<_>>(), ["2025-10-05 02:30:00"]);
}

/// Stepping from any minute must agree with listing every wall-clock time and placing each one.
#[test]
fn stepping_agrees_with_enumeration_around_unusual_changes() {
    let changes = [
        (Tz::Australia__Lord_Howe, "2025-04-05 15:00"),
        (Tz::Australia__Lord_Howe, "2025-10-04 15:30"),
        (Tz::America__Santiago, "2025-04-06 03:00"),
        (Tz::America__Santiago, "2025-09-07 04:00"),
        (Tz::Antarctica__Troll, "2025-03-30 01:00"),
        (Tz::Antarctica__Troll, "2025-10-26 01:00"),
        (Tz::Pacific__Apia, "2011-12-30 10:00"),
    ];
    for (zone, change) in changes.map(|(zone, change)| (zone, at(change))) {
        for (minutes, hours) in [([10, 35], 0..=3), ([0, 50], 0..=23), ([20, 45], 2..=23)] {
            let schedule = format!("{},{} {}-{} * * *", minutes[0], minutes[1], hours.start(), hours.end());
            let table = timetable(&schedule, zone, Semantics::Trigger);
            let first_day: NaiveDate = (change - TimeDelta::days(3)).date_naive();
            let mut all = BTreeSet::new();
            for (day, hour) in first_day.iter_days().take(7).flat_map(|day| hours.clone().map(move |hour| (day, hour)))
            {
                for local in minutes.map(|minute| day.and_hms_opt(hour, minute, 0).unwrap()) {
                    all.insert(time::from_local(local, zone));
                    let first = local.and_local_timezone(zone).earliest().filter(|_| hours == (0..=23));
                    all.extend(first.map(|time| time.to_utc()));
                }
            }
            for from in (-320..320).map(|step| change + TimeDelta::minutes(5 * step)) {
                assert_eq!(table.before(from).as_ref(), all.range(..from).next_back(), "{schedule} in {zone}, {from}");
                assert_eq!(
                    table.after(from).as_ref(),
                    all.range(from + INSTANT..).next(),
                    "{schedule} in {zone}, {from}"
                );
            }
        }
    }
}
