//! The rules that only Airflow's files set: fail_fast, pausing after failures, a task's dates, and mapping's sources.

use std::num::NonZeroU32;

use super::*;

#[test]
fn fail_fast_stops_all_but_teardowns_and_the_run_fails() {
    let teardown = job("tidy").after("slow").rule(TriggerRule::AllDone).with(|task| task.role = Role::Teardown);
    let mut dag = dag("d", [job("bad").retries(1, minutes(1)), job("slow"), job("later").after("bad"), teardown]);
    dag.rules.fail_fast = true;
    let mut world = World::new([dag]);
    world.trigger("d");

    world.fail(1, "bad");
    assert_eq!(world.tasks(1), "bad:up_for_retry slow:running later:none tidy:none");
    world.advance(minutes(1));
    world.fail(1, "bad");
    assert_eq!(world.tasks(1), "bad:failed slow:failed later:skipped tidy:running");
    world.succeed(1, "tidy");
    assert_eq!(world.runs("d"), "failed");
}

#[test]
fn a_dag_pauses_itself_only_after_enough_failures_in_a_row() {
    let mut dag = dag("d", [job("t")]);
    dag.rules.pause_after_failures = NonZeroU32::new(2);
    let mut world = World::new([dag]);
    let mut paused = Vec::new();
    for (run, fails) in (1..).zip([true, false, true, true]) {
        world.advance(minutes(1));
        world.trigger("d");
        if fails {
            world.fail(run, "t")
        } else {
            world.succeed(run, "t")
        }
        paused.push(world.store.dags["d"].paused);
    }
    assert_eq!(paused, [false, false, false, true]);
}

fn ended_yesterday(step: Step) -> Step {
    step.with(|task| task.rules.end_date = Some(START - days(1)))
}

#[test]
fn a_task_outside_its_dates_is_not_part_of_the_run() {
    let lenient = empty("lenient").after("old current").rule(TriggerRule::OneSuccess);
    let mut world = World::new([dag("d", [ended_yesterday(empty("old")), empty("current"), lenient])]);
    world.trigger("d");
    assert_eq!([world.tasks(1), world.runs("d")], ["old:removed current:success lenient:success", "success"]);
}

#[test]
fn a_task_that_waits_for_an_absent_one_fails_the_run() {
    let last = empty("last").after("next").rule(TriggerRule::AllDone);
    let mut world = World::new([dag("d", [ended_yesterday(empty("old")), empty("next").after("old"), last])]);
    world.trigger("d");
    assert_eq!([world.tasks(1), world.runs("d")], ["old:removed next:removed last:removed", "failed"]);
    assert_eq!(world.note(1, "next"), "it waits for old, which is not part of this run");
}

#[test]
fn a_mapped_task_needs_its_source_whatever_its_rule() {
    let load =
        job("load").after("list").mapped().rule(TriggerRule::AllDone).with(|task| task.rules.expands_over = vec![0]);
    let mut world = World::new([dag("d", [job("list"), load])]);
    world.trigger("d");
    world.fail(1, "list");
    assert_eq!([world.tasks(1), world.runs("d")], ["list:failed load:upstream_failed", "failed"]);
}
