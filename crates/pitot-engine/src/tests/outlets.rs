//! How runs start other runs.

use serde_json::json;

use super::*;

fn relay(id: &str, condition: &str, outlet: &str) -> Dag {
    Dag { triggered_by: on(condition), ..dag(id, [job("a").outlet(outlet)]) }
}

#[test]
fn a_partition_and_its_dates_flow_down_a_chain() {
    let mut world = World::new([relay("first", "raw", "staged"), relay("second", "staged", "done")]);
    world.publish("raw@2026-02-01T06");
    world.work();
    let run = world.run(2);
    assert_eq!((&*run.dag, run.partition.as_deref()), ("second", Some("2026-02-01T06")));
    assert_eq!((run.logical_date, run.interval.end), (at("2026-02-01 06:00"), at("2026-02-01 07:00")));
}

#[test]
fn without_a_dated_partition_a_run_takes_its_producers_dates_or_the_time_of_its_event() {
    let nightly = Dag { timetable: timetable("@daily", None, None), ..dag("nightly", [empty("a").outlet("staged")]) };
    let mut world = World::new([nightly, relay("second", "staged", "done")]);
    world.advance(hours(30));
    world.publish("staged@eu");
    assert_eq!(world.dates("second", "%dT%H"), "01T00 02T06");
    assert_eq!(world.run(2).interval, world.run(1).interval);
}

#[test]
fn a_task_can_give_its_outlet_a_partition_and_extra() {
    let mut world = World::new([relay("first", "raw", "staged")]);
    world.publish("raw@eu");
    let extra = JsonMap::from_iter([("rows".to_owned(), json!(7))]);
    let outlets = vec![Emission { partition: Some("us".into()), extra: extra.clone(), through: None }];
    world.end(1, "a", Outcome::Success(Success { output: json!(7), outlets, ..Success::default() }));
    let event = &world.store.events[1].body;
    assert_eq!((&*event.dataset, event.partition.as_deref(), &*event.extra), ("staged", Some("us"), &extra));
}

#[test]
fn only_a_success_emits_and_each_success_does() {
    let mut world = World::new([dag("d", [job("a").outlet("out")])]);
    let run = world.trigger("d");
    world.fail(run, "a");
    world.clear(run, "a");
    world.end(run, "a", Outcome::Skipped { reason: "exit code 99".into() });
    assert_eq!(world.store.events.len(), 0);
    for emitted in 1..=2 {
        world.clear(run, "a");
        world.succeed(run, "a");
        assert_eq!(world.store.events.len(), emitted);
    }
}

#[test]
fn a_cycle_of_datasets_turns_once_for_each_event_from_outside() {
    let mut world = World::new([relay("x", "a", "b"), relay("y", "b", "a")]);
    for _ in 0..2 {
        world.publish("a");
        world.restart();
        world.work();
    }
    assert_eq!((world.claims("x"), world.claims("y")), (vec![vec![1], vec![4]], vec![vec![2], vec![5]]));
    assert_eq!(world.dropped("x", "cycle"), [3, 6]);
}

#[test]
fn dags_that_each_need_all_their_outlets_do_not_run_away() {
    let mut world = World::new([relay("x", "a & b", "a"), relay("y", "a & b", "b")]);
    world.publish("a b");
    world.work();
    assert_eq!(world.claims("x"), [[1, 2], [3, 4]]);
    assert_eq!(world.dropped("x", "cycle"), [5, 6]);
    world.assert_idle();
}

#[test]
fn a_loop_that_carries_state_over_keeps_working() {
    let mut world = World::new([relay("carry", "raw & state", "state")]);
    world.publish("state");
    for _ in 0..3 {
        world.publish("raw");
        world.work();
    }
    assert_eq!(world.claims("carry"), [[1, 2], [3, 4], [5, 6]]);
    assert_eq!(world.pending("carry"), [7]);
}
