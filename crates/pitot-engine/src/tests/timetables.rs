//! Runs that a timetable in Python names.

use pitot_model::timetable::{PythonSchedule, Schedule};

use super::*;

fn asking(is_periodic: bool, catchup: bool) -> Dag {
    let python = PythonSchedule { summary: "events".into(), is_periodic, may_change: is_periodic, like: None };
    let mut timetable = timetable("@once", None, None);
    timetable.as_mut().unwrap().schedule = Schedule::Python(Box::new(python));
    Dag { timetable, catchup, ..dag("d", [job("a")]) }
}

/// Returns a world whose timetable has an event at each of these numbers of minutes from the start.
fn world_with(dag: Dag, events: &[i64]) -> World {
    let mut world = World::new([]);
    world.timetables.events = events.iter().map(|&minute| START + chrono::TimeDelta::minutes(minute)).collect();
    world.define([dag]);
    world
}

fn why(world: &mut World) -> String {
    let Ok(Reply::Why(reasons)) = world.command(Command::Why { dag: "d".into(), run_id: None, task: None }) else {
        panic!("no reasons");
    };
    reasons[0].text.clone()
}

#[test]
fn each_named_run_is_made_when_it_is_due_and_has_the_timetables_id() {
    let mut world = world_with(asking(true, false), &[-5, 10, 20]);
    assert_eq!(why(&mut world), "the next scheduled run is due at 2026-03-01T00:10:00Z");
    world.advance(minutes(9));
    assert_eq!(world.runs("d"), "");
    world.advance(minutes(1));
    assert_eq!(&*world.run(1).run_id, "event-01-0010");
    world.work();
    world.advance(minutes(11));
    assert_eq!(world.dates("d", "%R"), "00:10 00:20");
    assert_eq!(why(&mut world), "its timetable names no more runs, and is asked again later");

    world.work();
    world.timetables.events.push(START + minutes(30));
    world.advance(minutes(9));
    assert_eq!(world.dates("d", "%R"), "00:10 00:20 00:30");
}

#[test]
fn catching_up_survives_failed_commits_and_asks_once_for_several_runs() {
    let events = [-7, -6, -5, -4, -3, -2, -1];
    let mut calm = world_with(asking(true, true), &events);
    calm.work();
    assert_eq!(calm.dates("d", "%M"), "53 54 55 56 57 58 59");
    assert_eq!(calm.timetables.questions, 4);

    for fault in [CommitFault::Refused, CommitFault::AnswerLost] {
        let mut world = world_with(asking(true, true), &events);
        for run in 1..=7 {
            assert_eq!(world.runs("d").matches("running").count(), 1);
            world.commit_fault = Some(fault);
            world.succeed(run, "a");
            world.restart();
        }
        assert_eq!(world.dates("d", "%M"), "53 54 55 56 57 58 59");
        world.assert_idle();
    }
}

#[test]
fn a_cancel_gives_up_runs_that_the_timetable_has_not_named_yet() {
    let mut world = world_with(asking(true, true), &[-3, -2, -1, 10]);
    world.pause("d");
    world.must_accept(Command::Cancel { dag: "d".into(), run_id: None, dry_run: false });
    world.unpause("d");
    world.advance(minutes(10));
    assert_eq!(world.dates("d", "%M"), "57 10");
}

#[test]
fn a_timetable_goes_on_after_the_last_run_of_the_schedule_before() {
    let own = Dag { timetable: timetable("@once", Some(START - minutes(2)), None), ..dag("d", [job("a")]) };
    let mut world = world_with(own, &[-3, -2, -1]);
    world.define([asking(true, true)]);
    world.work();
    assert_eq!(world.dates("d", "%M"), "58 59");
}

#[test]
fn a_run_that_fell_due_while_no_scheduler_ran_is_made() {
    let mut world = world_with(asking(true, false), &[10, 20]);
    world.now += minutes(11);
    world.restart();
    assert_eq!(world.dates("d", "%R"), "00:10");
}

#[test]
fn without_catchup_the_timetable_is_asked_afresh_after_a_pause_or_a_wait_for_room() {
    let mut world = world_with(asking(true, false), &[10, 20, 30, 40]);
    world.pause("d");
    world.advance(minutes(15));
    world.unpause("d");
    world.advance(minutes(20));
    assert_eq!(why(&mut world), "its timetable is asked for the next run once there is room for one");
    world.work();
    world.advance(minutes(5));
    assert_eq!(world.dates("d", "%R"), "00:20 00:40");
}

#[test]
fn a_continuous_run_covers_the_time_up_to_the_end_of_the_run_before() {
    let mut world = world_with(asking(false, true), &[-60]);
    world.advance(minutes(7));
    assert_eq!(world.runs("d"), "running");
    world.restart();
    world.succeed(1, "a");
    assert_eq!(world.runs("d"), "success running");
    assert_eq!(world.run(2).interval, pitot_model::time::Interval { start: START, end: START + minutes(7) });
}

#[test]
fn a_failure_is_a_problem_of_the_dag_until_the_timetable_answers() {
    let mut world = world_with(asking(true, true), &[]);
    world.timetables.failure = Some("KeyError: 'holidays'");
    world.advance(minutes(1));
    let said = "its timetable has failed, and is asked again later: KeyError: 'holidays'";
    assert_eq!(world.problems[0].message, format!("DAG d: {said}"));
    assert_eq!(why(&mut world), said);
    let refusal = world.trigger_with("d", Trigger::default()).unwrap_err();
    assert_eq!(refusal.to_string(), "the DAG's timetable has failed: KeyError: 'holidays'");

    world.timetables.failure = None;
    world.timetables.events.push(START);
    world.advance(minutes(1));
    assert!(world.problems.is_empty());
    assert_eq!(world.runs("d"), "running");
}

#[test]
fn a_timetable_that_hangs_holds_up_neither_other_dags_nor_the_run_that_it_has_named() {
    let mut world = world_with(asking(true, false), &[10]);
    world.define([asking(true, false), dag("other", [job("a")])]);
    world.timetables.hangs = true;
    world.advance(minutes(10));
    world.trigger("other");
    assert_eq!([world.runs("d"), world.runs("other")], ["running", "running"]);
}

#[test]
fn manual_runs_and_backfills_get_their_dates_and_ids_from_the_timetable() {
    let mut world = world_with(asking(true, false), &[-30, -20, -10, 10]);
    let noon = Trigger { logical_date: Some(START + hours(12)), ..Trigger::default() };
    let manual = world.trigger_with("d", noon.clone()).unwrap();
    assert_eq!(&*world.run(manual).run_id, "event-01-1200");
    assert_eq!(world.run(manual).interval.start, START + hours(11));
    world.work();
    assert!(matches!(world.trigger_with("d", noon), Err(Refusal::RunExists { .. })));

    let backfill = BackfillRequest {
        from: START - minutes(25),
        to: START + hours(1),
        reprocess: Reprocess::None,
        max_active_runs: 2,
        backwards: false,
        conf: None,
        dry_run: false,
    };
    world.command(Command::Backfill { dag: "d".into(), backfill }).unwrap();
    let ids = Vec::from_iter(world.store.runs_of("d").map(|run| run.run_id.to_string()));
    assert_eq!(ids, ["event-01-1200", "event-28-2340", "event-28-2350"]);
}
