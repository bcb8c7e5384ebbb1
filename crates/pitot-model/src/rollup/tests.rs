//! Periods across clock changes, the spellings of their parts, and what Airflow's mappers make of the same keys.

use std::collections::BTreeSet;

use super::*;
use crate::limits;
use crate::time::show;

fn rollup(period: PeriodKind, zone: &str) -> Rollup {
    Rollup { period, timezone: Zone::try_from(zone.to_owned()).unwrap(), cutoff: None, airflow_keys: None }
}

fn part(rollup: &Rollup, partition: &str) -> Result<Part, Misfit> {
    rollup.part(&"clicks".into(), Some(partition))
}

fn missing(rollup: &Rollup, period: &str, claimed: &ClaimedHours, pending: &str) -> String {
    let hours = Vec::from_iter(pending.split_whitespace().map(|name| part(rollup, name).unwrap().hours));
    let inputs = BTreeSet::from([DatasetName::from("clicks")]);
    Missing::of(rollup, rollup.period_named(period).unwrap(), &inputs, claimed, |_| hours.clone()).to_string()
}

#[test]
fn a_day_has_the_hours_that_begin_in_it() {
    for (zone, day, start, count) in [
        ("UTC", "2025-03-30", "2025-03-30T00:00:00Z", 24),
        ("Europe/Berlin", "2025-03-30", "2025-03-29T23:00:00Z", 23),
        ("Europe/Berlin", "2025-10-26", "2025-10-25T22:00:00Z", 25),
        // Clocks skip midnight, repeat it, or go back from it.
        ("America/Havana", "2025-03-09", "2025-03-09T05:00:00Z", 23),
        ("America/Havana", "2025-11-02", "2025-11-02T04:00:00Z", 25),
        ("America/Santiago", "2025-04-05", "2025-04-05T03:00:00Z", 25),
        ("America/St_Johns", "2010-11-07", "2010-11-07T02:30:00Z", 25),
        ("Asia/Kolkata", "2025-03-30", "2025-03-29T18:30:00Z", 24),
        // Clocks change by half an hour.
        ("Australia/Lord_Howe", "2025-04-06", "2025-04-05T13:00:00Z", 25),
        ("Australia/Lord_Howe", "2025-10-05", "2025-10-04T13:30:00Z", 23),
    ] {
        let rollup = rollup(PeriodKind::Day, zone);
        let period = rollup.period_named(day).unwrap();
        assert_eq!((show(period.interval.start).as_str(), period.hours().each().count()), (start, count), "{zone}");
        for hour in period.hours().each() {
            assert_eq!(part(&rollup, &show(hour.start())).unwrap().period, period, "{zone}, {}", hour.start());
        }
    }
}

#[test]
fn an_offset_tells_the_two_readings_of_a_repeated_hour_apart() {
    let berlin = rollup(PeriodKind::Day, "Europe/Berlin");
    for (local, utc) in [
        ("2025-10-26T02:00:00+02:00", "2025-10-26T00"),
        ("2025-10-26T02+0100", "2025-10-26T01"),
        ("2025-10-26 02:00:00-0500", "2025-10-26T07"),
        ("2025-10-26T02-05:00", "2025-10-26T07"),
        ("2025-10-26T06:00+05:30", "2025-10-26T01"),
    ] {
        assert_eq!(part(&berlin, local).unwrap(), part(&berlin, utc).unwrap(), "{local}");
    }
    for text in ["eu", "2025-10-26T02-0100", "2025-10-26T02:30+01:00", "2025-10-26+01:00", "2025-1", "2025-W54", "é-é"]
    {
        assert_eq!(part(&berlin, text), Err(Misfit::NoTime(PeriodKind::Day)), "{text}");
    }
}

#[test]
fn weeks_and_months_take_hours_days_and_their_own_names() {
    let weeks = rollup(PeriodKind::Week, "Europe/Berlin");
    let months = rollup(PeriodKind::Month, "Europe/Berlin");
    for name in ["2025-12-28T23", "20260104", "2026-W01"] {
        assert_eq!(part(&weeks, name).unwrap().period.to_string(), "2026-W01", "{name}");
    }
    assert_eq!(part(&months, "2024-02").unwrap().period.days().len(), 29);
    assert_eq!(part(&months, "2026-W01"), Err(Misfit::OtherPeriod(PeriodKind::Week, PeriodKind::Month)));
}

#[test]
fn gaps_are_named_by_the_fewest_partitions() {
    let weeks = rollup(PeriodKind::Week, "UTC");
    let lacks = |pending: &str| missing(&weeks, "2026-W06", &ClaimedHours::default(), pending);
    assert_eq!(lacks(""), "all of clicks");
    assert_eq!(lacks("2026-02-03 2026-02-04 2026-02-06"), "2026-02-02, 2026-02-05, 2026-02-07, 2026-02-08 of clicks");
    assert_eq!(lacks("2026-02-02T01"), "2026-02-02T00, 2026-02-02T02 to 2026-02-08 of clicks");
}

#[test]
fn claimed_hours_merge_and_only_the_latest_stretches_are_kept() {
    let days = rollup(PeriodKind::Day, "UTC");
    let first = days.period_named("2020-01-01").unwrap();
    let periods = std::iter::successors(Some(first), |day| Some(day.next()));
    let every_other = periods.step_by(2).take(limits::ROLLUP_STRETCHES + 2);
    let mut hours = Vec::from_iter(every_other.map(|day| (DatasetName::from("clicks"), day.hours())));
    // This day joins two stretches into one, which leaves one stretch too many.
    hours.push(("clicks".into(), days.period_named("2020-01-04").unwrap().hours()));
    let mut claimed = ClaimedHours::default();
    claimed.add(hours, &BTreeSet::from([DatasetName::from("clicks")]));

    let lacks = [1, 2, 3, 4, 5, 6].map(|day| missing(&days, &format!("2020-01-0{day}"), &claimed, ""));
    assert_eq!(lacks, ["all of clicks", "all of clicks", "", "", "", "all of clicks"]);
}

/// What the classes of Airflow 3.3 made of some keys.
#[derive(Deserialize)]
struct Recorded {
    /// What Pitot translates the mapper to.
    rollup: Rollup,
    /// Each key, its run's key unless the mapper refuses it, and whether the run waits for exactly this key.
    keys: Vec<(String, Option<String>, bool)>,
    /// The key of one run, its `partition_date`, and all the keys that it waits for.
    run: (String, crate::time::Time, Vec<String>),
}

#[test]
fn keys_map_as_in_airflow() {
    let lines = include_str!("../../testdata/rollup_mappers.jsonl").lines();
    for Recorded { rollup, keys, run } in lines.map(|line| serde_json::from_str::<Recorded>(line).unwrap()) {
        for (key, run_key, counts) in keys {
            let mapped = part(&rollup, &key).ok();
            assert_eq!(mapped.map(|part| rollup.partition_of(&part.period)), run_key, "{key} in {rollup:?}");
            assert_eq!(mapped.is_some_and(|part| !part.hours.is_empty()), counts, "{key} in {rollup:?}");
        }
        let (run_key, date, awaited) = run;
        let period = rollup.period_named(&run_key).unwrap();
        let covered = awaited.iter().flat_map(|key| part(&rollup, key).unwrap().hours.each());
        assert_eq!(Vec::from_iter(covered), Vec::from_iter(period.hours().each()), "{rollup:?}");
        assert_eq!(period.logical_date(), date);
    }
}
