//! Pools, priorities, queues and `max_active_tasks`.

use WeightRule::{Absolute, Downstream, Upstream};

use super::*;
use crate::catalog::Plan;

#[test]
fn a_pool_is_shared_by_all_dags_and_holds_up_only_its_own_tasks() {
    let mut world = World::new([dag("x", [job("a").pool("db", 2)]), dag("y", [job("b").pool("db", 2), job("c")])]);
    world.set_pool("db", Some(3));
    let x = world.trigger("x");
    let y = world.trigger("y");
    world.restart();
    assert_eq!(world.tasks(y), "b:scheduled c:running");
    let Ok(Reply::Pools(pools)) = world.command(Command::ListPools) else { panic!("no pools") };
    assert_eq!(Vec::from_iter(pools.iter().map(|one| (&*one.pool.name, one.used))), [("db", 2), (DEFAULT_POOL, 1)]);
    world.succeed(x, "a");
    assert_eq!(world.tasks(y), "b:running c:running");
}

#[test]
fn tasks_wait_for_a_pool_that_is_missing_or_closed() {
    let mut world = World::new([dag("d", [job("a").pool("db", u32::MAX), job("b").pool("db", u32::MAX)])]);
    let run = world.trigger("d");
    assert_eq!(world.tasks(run), "a:scheduled b:scheduled");
    world.set_pool("db", Some(0));
    assert_eq!(world.tasks(run), "a:scheduled b:scheduled");
    world.set_pool("db", None);
    assert_eq!(world.tasks(run), "a:running b:running");
}

#[test]
fn a_task_that_its_pool_could_never_hold_fails() {
    let mut world = World::new([dag("d", [job("a").pool("db", 3), job("b").after("a").rule(TriggerRule::AllDone)])]);
    world.set_pool("db", Some(2));
    let run = world.trigger("d");
    assert_eq!(world.tasks(run), "a:failed b:running");
    assert_eq!(world.note(run, "a"), "it needs 3 slots of pool db, which has 2");
}

#[test]
fn the_default_pool_has_128_slots_and_cannot_be_deleted() {
    let wide = Dag { max_active_tasks: None, ..dag("d", (0..130).map(|index| job(&format!("t{index}")))) };
    let mut world = World::new([wide]);
    world.add_worker("huge", u32::MAX, &["*"]);
    world.trigger("d");
    assert_eq!(world.runners.held_attempts().len(), 128);
    assert!(matches!(world.command(Command::DeletePool { name: DEFAULT_POOL.into() }), Err(Refusal::Invalid(_))));
}

#[test]
fn each_weight_rule_adds_the_weights_of_distinct_tasks() {
    for (rule, priorities) in
        [(Downstream, [1_111, 1_010, 1_100, 1_000]), (Upstream, [1, 11, 101, 1_111]), (Absolute, [1, 10, 100, 1_000])]
    {
        let diamond = [("a", "", 1), ("b", "a", 10), ("c", "a", 100), ("d", "b c", 1_000)];
        let diamond = dag("d", diamond.map(|(id, after, weight)| job(id).after(after).weight(weight, rule)));
        assert_eq!(Plan::new("".into(), diamond.into()).priority, priorities);
    }
}

#[test]
fn weights_add_up_along_a_long_chain() {
    let link = |index: i32| job(&format!("t{index}")).after(&format!("t{}", index - 1));
    let chain = dag("d", [job("t0")].into_iter().chain((1..200).map(link)));
    assert_eq!(Plan::new("".into(), chain.into()).priority, Vec::from_iter((1..=200).rev()));
}

#[test]
fn a_higher_priority_goes_first_and_then_an_earlier_date() {
    let one = |id, weight| dag(id, [job(id).weight(weight, Absolute).pool(id, 1)]);
    let mut world = World::without_workers([one("late", 1), one("early", 1), one("urgent", 5)]);
    for (id, day) in [("late", 2), ("early", 1), ("urgent", 3)] {
        world.set_pool(id, Some(1));
        world.trigger_with(id, Trigger { logical_date: Some(START + days(day)), ..Trigger::default() }).unwrap();
    }
    world.add_worker("small", 1, &["*"]);
    assert_eq!(world.work(), ["urgent", "early", "late"]);
}

#[test]
fn a_queue_falls_to_the_workers_of_any_queue_only_while_it_has_none_of_its_own() {
    let mut world = World::new([dag("d", [job("a").queue("gpu")])]);
    world.add_worker("gpu", 1, &["gpu"]);
    let first = world.trigger("d");
    let second = world.trigger("d");
    assert_eq!(world.task(first, "a").worker.as_ref(), Some(&world.runners.workers[1].id));
    world.runners.workers[1].frozen = true;
    world.advance(minutes(1));
    assert_eq!(world.task(second, "a").worker.as_ref(), Some(&world.runners.workers[0].id));
}

#[test]
fn a_restart_does_not_forget_which_worker_slots_are_taken() {
    let mut world = World::without_workers([dag("d", [job("a"), job("b"), job("c")])]);
    world.add_worker("small", 2, &["*"]);
    let run = world.trigger("d");
    world.restart();
    assert_eq!(world.tasks(run), "a:running b:running c:scheduled");
}

#[test]
fn max_active_tasks_limits_each_run_and_counts_no_wait() {
    let steps = [sensor("s", hours(1)), job("a"), job("b"), job("urgent").weight(9, Absolute)];
    let mut world = World::new([Dag { max_active_tasks: Some(2), max_active_runs: None, ..dag("d", steps) }]);
    let runs = [world.trigger("d"), world.trigger("d")];
    world.restart();
    assert_eq!(runs.map(|run| world.tasks(run)), ["s:deferred a:running b:scheduled urgent:running"; 2]);
    world.succeed(1, "a");
    assert_eq!(world.tasks(1), "s:deferred a:success b:running urgent:running");
}

#[test]
fn a_task_that_has_no_worker_does_not_use_up_the_room_of_its_run() {
    let steps = [job("a"), job("train").queue("gpu"), job("b")];
    let mut world = World::without_workers([Dag { max_active_tasks: Some(1), ..dag("d", steps) }]);
    world.add_worker("plain", 4, &["default"]);
    world.add_worker("gpu", 1, &["gpu"]);
    let run = world.trigger("d");
    world.runners.workers[1].frozen = true;
    world.advance(minutes(1));
    world.succeed(run, "a");
    assert_eq!(world.tasks(run), "a:success train:scheduled b:running");
}
