//! Runs that the clock makes.

use super::*;

fn scheduled(schedule: &str, start: Option<Time>) -> Dag {
    Dag { timetable: timetable(schedule, start, None), ..dag("report", [job("a")]) }
}

#[test]
fn a_run_is_made_when_its_interval_ends() {
    let mut world = World::new([scheduled("@hourly", None)]);
    world.advance(minutes(59));
    assert_eq!(world.runs("report"), "");
    world.advance(minutes(1));
    world.restart();
    let run = world.run(1);
    assert_eq!((&*run.run_id, run.logical_date), ("scheduled__2026-03-01T01:00:00+00:00", START));
    assert_eq!((run.interval.end, world.runs("report")), (START + hours(1), "running".into()));
}

#[test]
fn a_start_date_two_years_back_gives_only_the_latest_run() {
    let mut world = World::new([scheduled("@hourly", Some(START - days(730)))]);
    world.work();
    assert_eq!(world.dates("report", "%FT%R"), "2026-02-28T23:00");
}

#[test]
fn a_day_of_pause_gives_only_the_latest_run() {
    let mut world = World::new([scheduled("* * * * *", None)]);
    world.pause("report");
    world.advance(days(1));
    assert_eq!(world.unpause("report").owed_runs, 1);
    world.work();
    assert_eq!(world.dates("report", "%FT%R"), "2026-03-01T23:59");
}

#[test]
fn catching_up_tells_its_count_and_makes_runs_only_as_slots_free_up() {
    let catching_up = Dag { catchup: true, max_active_runs: Some(2), ..scheduled("* * * * *", Some(START)) };
    let mut world = World::new([catching_up]);
    world.pause("report");
    world.advance(days(1));
    assert_eq!(world.unpause("report").owed_runs, 1_440);
    assert_eq!(world.runs("report"), "running running");
    world.restart();
    world.succeed(1, "a");
    assert_eq!(world.runs("report"), "success running running");
    assert_eq!(world.dates("report", "%R"), "00:00 00:01 00:02");
}

#[test]
fn a_long_catch_up_lets_other_inputs_in_between_its_runs() {
    let timetable = timetable("@hourly", Some(START - days(1)), None);
    let mut world = World::new([]);
    world.save_folder(folder([Dag { timetable, catchup: true, ..dag("report", [empty("a")]) }]));
    world.turn();
    assert_eq!(world.runs("report"), "success");
    world.settle();
    assert_eq!(world.store.runs.len(), 24);
}

#[test]
fn ticks_that_a_slow_run_overlaps_are_passed_over() {
    let mut world = World::new([scheduled("@hourly", None)]);
    world.advance(hours(5));
    world.work();
    assert_eq!(world.dates("report", "%R"), "00:00 04:00");
}

#[test]
fn once_means_once_with_or_without_a_start_date() {
    for (start, date) in [(None, "01"), (Some(START + days(2)), "03"), (Some(START - days(2)), "27")] {
        let mut world = World::new([scheduled("@once", start)]);
        world.advance(days(3));
        world.work();
        world.restart();
        world.advance(days(3));
        assert_eq!(world.dates("report", "%d"), date);
    }
}

#[test]
fn the_end_date_is_the_last_logical_date() {
    let timetable = timetable("@daily", Some(START - days(1)), Some(START + days(1)));
    let mut world = World::new([Dag { timetable, catchup: true, ..dag("report", [empty("a")]) }]);
    world.advance(days(10));
    assert_eq!(world.dates("report", "%m-%d"), "02-28 03-01 03-02");
}

#[test]
fn a_backlog_of_events_does_not_starve_the_schedule() {
    let mut world = World::new([Dag { triggered_by: on("raw"), ..scheduled("@hourly", None) }]);
    world.publish("raw raw");
    world.advance(hours(1));
    world.publish("raw");
    let kinds = Vec::from_iter(world.store.runs.values().map(|run| run.kind));
    assert_eq!(kinds, [RunKind::Dataset, RunKind::Dataset, RunKind::Scheduled, RunKind::Dataset]);
    assert_eq!(world.work().len(), 4);
}

#[test]
fn an_edited_schedule_takes_over_from_the_last_run() {
    let every = |schedule| Dag { timetable: timetable(schedule, None, None), ..dag("report", [empty("a")]) };
    let mut world = World::new([every("@hourly")]);
    world.advance(hours(1));
    world.define([every("*/20 * * * *")]);
    world.advance(hours(1));
    assert_eq!(world.dates("report", "%R"), "00:00 01:00 01:20 01:40");
}

#[test]
fn a_manual_run_takes_its_interval_from_the_schedule_and_no_tick_from_it() {
    let mut world = World::new([scheduled("@daily", None)]);
    let run = world.trigger_with("report", Trigger { logical_date: Some(START), ..Trigger::default() }).unwrap();
    assert_eq!(world.run(run).interval.end, START + days(1));
    world.advance(days(1));
    assert_eq!(world.dates("report", "%d"), "01 01");
}

#[test]
fn a_clock_that_is_set_back_fires_nothing_early() {
    let mut world = World::new([Dag { dagrun_timeout: Some(minutes(5)), ..dag("d", [job("a")]) }]);
    world.trigger("d");
    world.give(Input::FireTimers { through: START + hours(1) });
    world.settle();
    assert_eq!(world.runs("d"), "running");
}
