//! Whole days, weeks and months from their parts.

use chrono::TimeDelta;
use chrono_tz::Tz;
use pitot_model::rollup::{AirflowKeys, PeriodKind, Rollup};

use super::*;

fn by(period: PeriodKind) -> Rollup {
    Rollup { period, timezone: Tz::UTC.into(), cutoff: None, airflow_keys: None }
}

fn with_cutoff(then: AtCutoff) -> Rollup {
    Rollup { cutoff: Some(Cutoff { after: hours(2), then }), ..by(PeriodKind::Day) }
}

fn rolling(condition: &str, rollup: Rollup) -> Dag {
    Dag { triggered_by: on(condition), rollup: Some(rollup), alerts: all_alerts(), ..dag("d", [empty("t")]) }
}

/// Returns the words for some hours of `dataset`, which count from the start of `day` in UTC.
fn hourly(dataset: &str, day: &str, numbers: impl IntoIterator<Item = i64>) -> String {
    let word = |number: i64| format!("{dataset}@{} ", (at(day) + TimeDelta::hours(number)).format("%Y-%m-%dT%H:%M:%S"));
    numbers.into_iter().map(word).collect()
}

fn claim_counts(world: &World) -> Vec<u32> {
    world.store.runs_of("d").map(|run| run.detail.events).collect()
}

fn why_lines(world: &mut World) -> Vec<String> {
    let why = Command::Why { dag: "d".into(), run_id: None, task: None };
    let Ok(Reply::Why(reasons)) = world.command(why) else { panic!("no reasons") };
    reasons.into_iter().map(|reason| reason.text).collect()
}

#[test]
fn a_day_of_25_hours_gives_one_run_with_its_own_dates() {
    let berlin = Rollup { timezone: Tz::Europe__Berlin.into(), ..by(PeriodKind::Day) };
    let mut world = World::new([rolling("clicks", berlin)]);
    world.publish(&hourly("clicks", "2025-10-26", (-2..22).chain([5])));
    assert_eq!(world.runs("d"), "");
    world.publish(&hourly("clicks", "2025-10-26", [22, 23]));
    assert_eq!((claim_counts(&world), world.pending("d")), (vec![26], vec![27]));

    let manual = world.trigger_with("d", Trigger { partition: Some("2025-10-26".into()), ..Trigger::default() });
    for run in [world.run(1), world.run(manual.unwrap())] {
        assert_eq!((run.partition.as_deref(), run.logical_date), (Some("2025-10-26"), at("2025-10-26")));
        assert_eq!((run.interval.start, run.interval.end), (at("2025-10-25 22:00"), at("2025-10-26 23:00")));
    }
}

#[test]
fn hours_join_a_day_and_what_is_no_part_is_dropped() {
    let requires = vec![Requirement { dataset: "fx".into(), matching: RequirementMatch::Partition, cutoff: None }];
    let mut world = World::new([Dag { requires, ..rolling("clicks & rates", by(PeriodKind::Day)) }]);
    assert_eq!(why_lines(&mut world), ["no event is pending; the next run needs a whole day of clicks & rates"]);
    world.publish("clicks clicks@eu rates@2026-02");
    assert_eq!(world.dropped("d", "(rollup)"), [1, 2, 3]);

    world.publish(&hourly("clicks", "2026-02-01", (0..18).filter(|hour| *hour != 5)));
    let lacks = "2026-02-01T05, 2026-02-01T18 to 2026-02-01T23 of clicks, and all of rates";
    assert_eq!(why_lines(&mut world), [format!("pending for partition 2026-02-01: clicks (17); still lacks {lacks}")]);
    assert_eq!(world.diagnose("d", None).headline.text, format!("Waiting for {lacks} in partition 2026-02-01"));

    world.publish(&hourly("clicks", "2026-02-01", (18..24).chain([5])));
    assert_eq!(world.runs("d"), "");
    world.publish("rates@20260201");
    assert_eq!((world.runs("d"), claim_counts(&world)), ("queued".to_owned(), vec![25]));
    world.publish("fx@2026-02-01");
    assert_eq!(world.runs("d"), "success");
}

#[test]
fn an_hour_that_comes_again_starts_one_run_even_when_the_first_run_and_its_events_are_gone() {
    let mut world = World::new([rolling("clicks & rates", by(PeriodKind::Day))]);
    world.publish(&(hourly("clicks", "2026-02-01", 0..48) + "rates@2026-02-01 rates@2026-02-02"));
    world.store.sweep();
    let kept = world.claims("d").remove(0);
    world.store.events.retain(|event| kept.contains(&event.seq));
    world.restart();
    assert_eq!(world.dates("d", "%F"), "2026-02-02");

    let again = NewEvent { dataset: "clicks".into(), partition: Some("2026-02-01T07".into()), ..NewEvent::default() };
    world.store.append(again, world.now);
    world.settle();
    assert_eq!((world.dates("d", "%F"), claim_counts(&world)), ("2026-02-02 2026-02-01".to_owned(), vec![25, 1]));
}

#[test]
fn a_window_makes_one_run_of_a_day_that_is_sent_again() {
    let grouping = Grouping::Window { window: minutes(1), max: 1_000 };
    let mut world = World::new([Dag { grouping, ..rolling("clicks", by(PeriodKind::Day)) }]);
    for _ in 0..2 {
        world.publish(&hourly("clicks", "2026-02-01", 0..24));
        world.advance(minutes(5));
    }
    assert_eq!((world.runs("d"), claim_counts(&world)), ("success success".to_owned(), vec![24, 24]));
}

#[test]
fn the_cutoff_counts_from_the_end_of_the_day_and_late_hours_share_one_further_run() {
    for (then, state) in [(AtCutoff::Run, "success"), (AtCutoff::Skip, "success"), (AtCutoff::Fail, "failed")] {
        let mut world = World::new([rolling("clicks", with_cutoff(then))]);
        world.publish(&hourly("clicks", "2026-03-01", 0..22));
        assert!(why_lines(&mut world)[0].ends_with("of clicks; its cut-off is at 2026-03-02T02:00:00Z"));
        world.advance(hours(26) - seconds(1));
        assert_eq!(world.runs("d"), "");
        world.advance(seconds(1));
        assert_eq!(world.runs("d"), state);
        let note = world.run(1).detail.note.as_deref().unwrap();
        assert!(note.ends_with("the cut-off passed without 2026-03-01T22, 2026-03-01T23 of clicks"), "{note}");

        world.restart();
        world.publish("clicks@2026-03-01T22");
        world.advance(hours(1));
        world.publish("clicks@2026-03-01T23");
        assert_eq!((world.runs("d"), claim_counts(&world)), (format!("{state} success"), vec![22, 2]));
        world.assert_idle();
    }
}

#[test]
fn a_day_that_becomes_whole_during_a_pause_is_not_cut_off() {
    let definition = Dag { while_paused: WhilePaused::Latest, ..rolling("clicks", with_cutoff(AtCutoff::Fail)) };
    let mut world = World::new([definition]);
    world.pause("d");
    world.publish(&hourly("clicks", "2026-02-01", (0..23).chain([3, 24])));
    world.advance(hours(5));
    world.publish("clicks@2026-02-01T23");
    assert_eq!((world.runs("d"), world.dropped("d", "latest")), (String::new(), vec![4]));
    world.unpause("d");
    assert_eq!((world.runs("d"), claim_counts(&world)), ("success failed".to_owned(), vec![24, 1]));
}

#[test]
fn expiry_counts_from_the_end_of_a_month_and_an_hour_can_be_discarded() {
    let mut world = World::new([Dag { expire_after: days(1), ..rolling("clicks", by(PeriodKind::Month)) }]);
    world.publish("clicks@2026-03-01T00 clicks@2026-03-01T01 clicks@2026-03-02");
    let discard = Discard { partition: Some("2026030101".into()), ..Discard::default() };
    assert_eq!(world.must_accept(Command::Discard { dag: "d".into(), discard }).events, 1);
    world.advance(days(32) - seconds(1));
    assert_eq!(world.pending("d"), [1, 3]);
    world.advance(seconds(1));
    assert_eq!((world.dropped("d", "expire_after"), world.alerts()), (vec![1, 3], vec!["Events for d were dropped"]));
}

#[test]
fn a_backlog_of_days_rolls_up_into_a_week_and_is_remembered_as_one_stretch() {
    let daily = Dag { tasks: dag("d", [empty("t").outlet("days")]).tasks, ..rolling("clicks", by(PeriodKind::Day)) };
    let weekly = Dag { id: "weekly".into(), ..rolling("days", by(PeriodKind::Week)) };
    let mut world = World::new([daily, weekly]);
    world.publish(&hourly("clicks", "2026-02-02", (0..10 * 24).rev()));
    assert_eq!(claim_counts(&world), [24; 10]);
    let weeks = Vec::from_iter(world.store.runs_of("weekly").map(|run| (run.partition.as_deref(), run.detail.events)));
    assert_eq!(weeks, [(Some("2026-W06"), 7)]);
    let stored = serde_json::to_value(&world.store.dags["d"].claimed_hours).unwrap();
    assert_eq!(stored["clicks"].as_array().unwrap().len(), 1);
}

#[test]
fn why_follows_a_missing_hour_upstream_and_puts_yesterday_before_today() {
    let load = Dag { triggered_by: on("raw"), ..dag("load", [job("copy").outlet("clicks")]) };
    let mut world = World::new([rolling("clicks", by(PeriodKind::Day)), load]);
    world.publish(&hourly("clicks", "2026-02-28", (0..24).filter(|hour| *hour != 5)));
    world.advance(hours(1));
    world.publish("clicks@2026-03-01T00");
    assert_eq!(world.diagnose("d", None).headline.text, "Upstream, load lacks raw for 2026-02-28T05");
    world.publish("raw@2026-02-28T05");
    world.fail(1, "copy");
    assert_eq!(world.diagnose("d", None).headline.text, "Upstream, load failed for 2026-02-28T05");
}

#[test]
fn a_run_that_feeds_its_own_rollup_does_not_loop() {
    let tasks = dag("d", [empty("t").outlet("state")]).tasks;
    let mut world = World::new([Dag { tasks, ..rolling("clicks & state", by(PeriodKind::Day)) }]);
    world.publish("clicks@2026-02-01 state@2026-02-01");
    assert_eq!((world.runs("d"), world.dropped("d", "cycle")), ("success".to_owned(), vec![3]));
}

#[test]
fn as_in_airflow_only_exact_keys_count_and_a_second_run_needs_the_whole_day_again() {
    let keys = AirflowKeys {
        input_format: "%Y-%m-%dT%H:%M:%S".into(),
        output_format: "%Y%m%d".into(),
        whole_inputs: ["rates".into()].into(),
    };
    let mut world = World::new([rolling("clicks & rates", Rollup { airflow_keys: Some(keys), ..by(PeriodKind::Day) })]);
    world.publish("clicks@2026-02-01T00 clicks@2026-02-01T00:42:15 rates@20260201");
    world.publish(&hourly("clicks", "2026-02-01", 1..24));
    assert!(why_lines(&mut world)[0].ends_with("still lacks 2026-02-01T00:00:00 of clicks"));
    world.publish("clicks@2026-02-01T00:00:00 clicks@2026-02-01T00:00:00");
    assert_eq!((claim_counts(&world), world.dropped("d", "format"), world.pending("d")), (vec![26], vec![1], vec![28]));
    assert_eq!(world.run(1).partition.as_deref(), Some("20260201"));
}
