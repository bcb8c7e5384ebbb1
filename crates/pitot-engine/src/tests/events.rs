//! How events become runs.

use super::*;

fn listener(condition: &str) -> Dag {
    Dag { triggered_by: on(condition), ..dag("load", [job("a")]) }
}

#[test]
fn events_that_come_during_a_run_each_get_a_run_with_no_further_input() {
    let mut world = World::new([listener("raw")]);
    world.publish("raw");
    world.publish("raw raw raw");
    assert_eq!(world.runs("load"), "running queued queued queued");
    world.succeed(1, "a");
    assert_eq!(world.runs("load"), "success running queued queued");
    world.work();
    assert_eq!(world.runs("load"), "success success success success");
    assert_eq!(world.claims("load"), [[1], [2], [3], [4]]);
    world.assert_idle();
}

#[test]
fn a_burst_gives_the_same_runs_as_a_trickle() {
    let mut burst = World::new([listener("raw")]);
    let mut trickle = World::new([listener("raw")]);
    burst.publish(&"raw ".repeat(100));
    for _ in 0..100 {
        trickle.publish("raw");
        trickle.work();
    }
    let expected = Vec::from_iter((1..=100).map(|seq| [seq]));
    assert_eq!(burst.claims("load"), expected);
    assert_eq!(trickle.claims("load"), expected);
}

#[test]
fn every_event_of_many_bursts_is_in_exactly_one_run() {
    let mut world = World::new([Dag { triggered_by: on("raw"), ..dag("load", [empty("a")]) }]);
    for burst in 0..20 {
        world.store_events(&"raw ".repeat(50));
        world.events_per_read = burst * 3 + 1;
        world.turn();
    }
    world.settle();
    assert_eq!(world.claims("load"), Vec::from_iter((1..=1_000).map(|seq| [seq])));
    world.assert_idle();
}

#[test]
fn an_and_gives_each_run_a_whole_set_of_its_own() {
    let mut world = World::new([listener("a & b")]);
    world.publish("a b a");
    assert_eq!((world.claims("load"), world.pending("load")), (vec![vec![1, 2]], vec![3]));
    world.advance(hours(1));
    world.publish("b");
    assert_eq!(world.claims("load"), [[1, 2], [3, 4]]);
}

#[test]
fn a_run_claims_the_repeats_that_came_before_its_last_input() {
    let mut world = World::new([listener("a & b")]);
    world.publish("a a a b");
    assert_eq!(world.claims("load"), [[1, 2, 3, 4]]);
}

#[test]
fn sixteen_producers_that_finish_together_give_one_run() {
    let inputs = Vec::from_iter((0..16).map(|index| format!("part{index}")));
    let producers = inputs.iter().map(|name| Dag { triggered_by: on("go"), ..dag(name, [job("a").outlet(name)]) });
    let mut world = World::new(producers.chain([listener(&inputs.join(" & "))]));
    world.publish("go");
    world.work();
    assert_eq!(world.claims("load"), [Vec::from_iter(2..=17)]);
}

#[test]
fn an_or_gives_one_run_for_each_event() {
    let mut world = World::new([listener("a | b")]);
    world.publish("a b other a");
    assert_eq!(world.claims("load"), [[1], [2], [4]]);
}

#[test]
fn a_mixed_condition_is_met_by_either_side() {
    let mut world = World::new([listener("a & b | c")]);
    world.publish("c a b a c");
    assert_eq!(world.claims("load"), [vec![1], vec![2, 3], vec![4, 5]]);
}

#[test]
fn only_equal_partitions_join_however_they_are_spelled() {
    let mut world = World::new([listener("a & b")]);
    world.publish("a@2026-02-01 b@2026-02-02 b a@20260202 b@2026/02/01");
    assert_eq!((world.claims("load"), world.pending("load")), (vec![vec![2, 4], vec![1, 5]], vec![3]));
    assert_eq!(world.dates("load", "%F"), "2026-02-02 2026-02-01");
    assert_eq!(world.run(1).interval.end, at("2026-02-03"));
}

#[test]
fn a_repeated_id_or_a_second_reading_makes_no_second_run() {
    let mut world = World::new([listener("raw")]);
    let event = NewEvent { dataset: "raw".into(), id: "same".into(), ..NewEvent::default() };
    assert_eq!([(); 2].map(|()| world.store.append(event.clone(), START)), [true, false]);
    world.settle();
    world.give(Input::Event(world.store.events[0].clone()));
    world.restart();
    assert_eq!(world.claims("load"), [[1]]);
}

#[test]
fn a_replay_for_one_dag_reaches_no_other() {
    let mut world = World::new([listener("raw"), Dag { id: "other".into(), ..listener("raw") }]);
    let origin = Origin { only_for: Some("other".into()), ..Origin::default() };
    world.store.append(NewEvent { dataset: "raw".into(), origin, ..NewEvent::default() }, START);
    world.settle();
    assert_eq!((world.runs("load"), world.runs("other")), ("".into(), "running".into()));
}

#[test]
fn coalescing_joins_the_queued_run_of_the_same_partition() {
    let mut world = World::new([Dag { grouping: Grouping::Coalesce, ..listener("raw") }]);
    world.publish("raw");
    world.publish("raw raw@eu");
    world.restart();
    world.publish("raw raw@eu");
    world.succeed(1, "a");
    world.publish("raw");
    assert_eq!(world.claims("load"), [vec![1], vec![2, 4], vec![3, 5], vec![6]]);
}

fn windowed(max: u32) -> Dag {
    Dag { grouping: Grouping::Window { window: seconds(30), max }, max_active_runs: None, ..listener("raw") }
}

#[test]
fn a_window_gathers_from_its_first_event_until_it_ends() {
    let mut world = World::new([windowed(10)]);
    world.publish("raw");
    world.advance(seconds(29));
    world.restart();
    world.publish("raw");
    assert_eq!(world.runs("load"), "queued");
    world.advance(seconds(1));
    world.publish("raw");
    assert_eq!((world.runs("load"), world.claims("load")), ("running queued".into(), vec![vec![1, 2], vec![3]]));
}

#[test]
fn a_full_window_starts_at_once() {
    let mut world = World::new([windowed(2)]);
    world.publish("raw raw raw");
    assert_eq!((world.runs("load"), world.claims("load")), ("running queued".into(), vec![vec![1, 2], vec![3]]));
}

#[test]
fn a_window_stays_open_until_the_events_from_within_it_are_read() {
    let mut world = World::new([windowed(10)]);
    world.store_events("raw raw");
    world.now += hours(1);
    world.events_per_read = 1;
    world.settle();
    assert_eq!((world.runs("load"), world.claims("load")), ("running".into(), vec![vec![1, 2]]));
}

fn after_a_pause(while_paused: WhilePaused) -> World {
    let mut world = World::new([Dag { while_paused, ..listener("raw") }]);
    world.pause("load");
    world.publish("raw raw@eu raw");
    world.advance(days(90));
    world.restart();
    assert_eq!(world.runs("load"), "");
    world.unpause("load");
    world
}

#[test]
fn events_outlast_a_pause_of_any_length() {
    assert_eq!(after_a_pause(WhilePaused::Keep).claims("load"), [[1], [2], [3]]);
}

#[test]
fn a_pause_can_keep_only_the_latest_event_of_each_partition() {
    let world = after_a_pause(WhilePaused::Latest);
    assert_eq!(world.claims("load"), [[2], [3]]);
    assert_eq!(world.dropped("load", "while_paused: latest"), [1]);
}

#[test]
fn events_that_a_pause_drops_are_on_record() {
    let world = after_a_pause(WhilePaused::Drop);
    assert_eq!((world.runs("load"), world.dropped("load", "while_paused: drop")), ("".into(), vec![1, 2, 3]));
}

#[test]
fn an_unjoined_event_expires_on_record_and_with_an_alert() {
    let mut world = World::new([Dag { expire_after: hours(2), alerts: all_alerts(), ..listener("a & b") }]);
    world.publish("a@eu");
    world.advance(hours(1));
    world.publish("a@us");
    world.restart();
    world.advance(hours(1));
    assert_eq!((world.dropped("load", "unjoined for 2h"), world.pending("load")), (vec![1], vec![2]));
    assert_eq!(world.alerts(), ["Events for load were dropped"]);
    let message = &world.store.deliveries[0].alert.message;
    assert_eq!(message, "1 dropped, the first of a, partition eu: it stayed unjoined for 2h (expire_after)");
}

#[test]
fn expiry_goes_by_when_events_were_stored_and_not_by_when_they_are_read() {
    let mut world = World::new([Dag { expire_after: hours(2), ..listener("a & b") }]);
    for (gap, events) in [(0, "a@eu a@us"), (1, "b@eu"), (2, "b@us"), (1, "a@us")] {
        world.now += hours(gap);
        world.store_events(events);
    }
    world.now += days(1);
    world.restart();
    assert_eq!((world.claims("load"), world.dropped("load", "expire_after")), (vec![vec![1, 3], vec![4, 5]], vec![2]));
}

#[test]
fn discarding_drops_the_selected_pending_events() {
    let mut world = World::new([listener("a & b & c")]);
    world.publish("a@2026-02-01 b@2026-02-01 a@eu b@eu");
    let mut discard = |discard| world.must_accept(Command::Discard { dag: "load".into(), discard }).events;
    assert_eq!(discard(Discard { dry_run: true, ..Discard::default() }), 4);
    assert_eq!(
        discard(Discard { dataset: Some("a".into()), partition: Some("20260201".into()), ..Discard::default() }),
        1
    );
    assert_eq!(discard(Discard { seq: Some(4), ..Discard::default() }), 1);
    assert_eq!((world.dropped("load", "by hand"), world.pending("load")), (vec![1, 4], vec![2, 3]));
}
