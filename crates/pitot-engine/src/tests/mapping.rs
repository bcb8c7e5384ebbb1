//! Mapped tasks.

use serde_json::json;

use super::*;
use pitot_model::limits::MAPPED_INSTANCES;

/// Run 1, in which `m` is expanded and `sum` follows it.
fn expanded(step: Step, items: usize) -> World {
    let mut world = World::new([dag("d", [step.mapped(), empty("sum").after("m")])]);
    world.trigger("d");
    world.expand(1, "m", items);
    world
}

#[test]
fn one_instance_runs_for_each_item_and_what_follows_waits_for_all() {
    let mut world = expanded(job("m").outlet("out"), 2);
    let item = OutputKey { run: 1, task: "m".into(), map_index: Some(1), is_item: true };
    assert_eq!(world.store.outputs[&item], json!("item 1"));
    world.succeed(1, "m[1]");
    world.restart();
    assert_eq!(world.tasks(1), "m:running sum:none m[0]:running m[1]:success");
    world.succeed(1, "m[0]");
    assert_eq!(world.tasks(1), "m:success sum:success m[0]:success m[1]:success");
    assert_eq!(world.store.events.len(), 2);
    world.assert_idle();
}

#[test]
fn each_instance_has_its_own_retries_and_alerts() {
    let mut world = expanded(job("m").retries(1, seconds(0)).alerting(), 2);
    world.fail(1, "m[1]");
    world.fail(1, "m[1]");
    world.succeed(1, "m[0]");
    assert_eq!(world.tasks(1), "m:failed sum:upstream_failed m[0]:success m[1]:failed");
    assert_eq!(world.note(1, "m"), "1 of 2 instances failed");
    let expected = ["Task m[1] of d failed and will be retried", "Task m[1] of d failed", "Task m[0] of d succeeded"];
    assert_eq!(world.alerts(), expected);
}

#[test]
fn a_mapped_sensor_waits_once_for_each_item() {
    assert_eq!(expanded(sensor("m", hours(1)), 2).tasks(1), "m:running sum:none m[0]:deferred m[1]:deferred");
}

#[test]
fn no_items_skip_the_task_and_too_many_fail_it() {
    assert_eq!(expanded(job("m"), 0).tasks(1), "m:skipped sum:skipped");
    let world = expanded(job("m"), MAPPED_INSTANCES + 1);
    assert_eq!(
        (world.runs("d"), world.note(1, "m")),
        ("failed".into(), "expand gave 100001 items; the limit is 100000")
    );
}

#[test]
fn items_from_a_task_that_is_not_mapped_fail_it() {
    let mut world = expanded(job("m"), 1);
    world.expand(1, "m[0]", 3);
    assert_eq!(world.tasks(1), "m:failed sum:upstream_failed m[0]:failed");
}

#[test]
fn a_cleared_task_can_expand_to_fewer_items_and_then_to_more() {
    let mut world = expanded(job("m"), 3);
    for label in ["m[0]", "m[1]", "m[2]"] {
        world.succeed_with(1, label, json!("old"));
    }
    world.clear(1, "");
    world.expand(1, "m", 1);
    world.restart();
    world.succeed(1, "m[0]");
    assert_eq!(world.tasks(1), "m:success sum:success m[0]:success m[1]:removed m[2]:removed");
    assert!(world.store.outputs.keys().all(|output| output.is_item));

    world.clear(1, "");
    world.expand(1, "m", 4);
    assert_eq!(world.work(), ["m[0]", "m[1]", "m[2]", "m[3]"]);
    assert_eq!(["m[0]", "m[2]", "m[3]"].map(|label| world.task(1, label).try_number), [3, 2, 1]);
    assert_eq!(world.runs("d"), "success");
    world.assert_idle();
}

#[test]
fn clearing_the_failures_reruns_only_the_failed_instances() {
    let mut world = expanded(job("m"), 2);
    world.succeed(1, "m[0]");
    world.fail(1, "m[1]");
    assert_eq!(world.clear_with(1, Clear { only_failed: true, ..Clear::default() }).tasks, names("sum m[1]"));
    assert_eq!(world.work(), ["m[1]"]);
    assert_eq!(world.tasks(1), "m:success sum:success m[0]:success m[1]:success");
}

#[test]
fn one_instance_can_be_cleared_or_marked_by_its_label() {
    let mut world = expanded(job("m"), 2);
    world.succeed(1, "m[0]");
    world.fail(1, "m[1]");
    world.mark(1, "m[1]", RunState::Success);
    assert_eq!([world.tasks(1), world.runs("d")], ["m:success sum:success m[0]:success m[1]:success", "success"]);
    world.clear(1, "m[0]");
    assert_eq!(world.work(), ["m[0]"]);
}

#[test]
fn the_instances_that_a_cancel_cut_short_count_as_failed() {
    let mut world = World::new([Dag { max_active_tasks: Some(1), ..dag("d", [job("m").mapped()]) }]);
    let run = world.trigger("d");
    world.expand(run, "m", 3);
    world.cancel(run);
    world.clear_with(run, Clear { only_failed: true, ..Clear::default() });
    assert_eq!(world.work(), ["m[0]", "m[1]", "m[2]"]);
    assert_eq!(world.runs("d"), "success");
}

#[test]
fn an_instance_that_is_cleared_with_its_upstream_waits_for_it() {
    let mut world = World::new([dag("d", [job("a"), job("m").mapped().after("a")])]);
    world.trigger("d");
    world.succeed(1, "a");
    world.expand(1, "m", 2);
    world.work();
    world.clear_with(1, Clear { tasks: vec!["m[0]".into()], upstream: true, ..Clear::default() });
    assert_eq!(world.tasks(1), "a:running m:running m[0]:none m[1]:success");
    assert_eq!(world.work(), ["a", "m[0]"]);
    world.assert_idle();
}

#[test]
fn in_a_mapped_group_each_instance_follows_its_own_index() {
    let member = |id| job(id).mapped().with(|task| task.mapped_group = Some("group".into()));
    let mut world = World::new([dag("d", [member("a"), member("b").after("a"), empty("sum").after("b")])]);
    world.trigger("d");
    world.expand(1, "a", 3);
    world.succeed(1, "a[2]");
    world.fail(1, "a[0]");
    world.restart();
    assert_eq!(world.work(), ["a[1]", "b[2]", "b[1]"]);
    assert_eq!(world.task(1, "b[0]").state, TaskState::UpstreamFailed);
}

#[test]
fn a_mapped_branch_skips_its_own_index_until_it_is_cleared() {
    let member = |id| job(id).mapped().with(|task| task.mapped_group = Some("group".into()));
    let mut world = World::new([dag("d", [member("a"), member("b").after("a")])]);
    let skipped = |world: &World| {
        Vec::from_iter((0..10).filter(|index| world.task(1, &format!("b[{index}]")).state == TaskState::Skipped))
    };
    world.trigger("d");
    world.expand(1, "a", 10);
    for label in ["a[9]", "a[1]", "a[3]"] {
        world.end(1, label, Outcome::Success(Success { skips: names("b"), ..Success::default() }));
    }
    world.work();
    world.restart();
    world.clear_with(1, Clear { tasks: names("b[1] b[2] b[3] b[9]"), ..Clear::default() });
    world.work();
    assert_eq!(skipped(&world), [1, 3, 9]);
    assert_eq!(world.note(1, "b[9]"), "a[9] chose to skip it");

    world.clear_with(1, Clear { tasks: names("a[3] b[1] b[3]"), ..Clear::default() });
    world.work();
    assert_eq!(skipped(&world), [1, 9]);

    world.clear_with(1, Clear { tasks: names("a b"), ..Clear::default() });
    world.expand(1, "a", 10);
    world.work();
    assert!(skipped(&world).is_empty());
}

#[test]
fn a_cap_on_instances_holds_within_a_run_or_over_all() {
    let running_under = |cap: fn(&mut Task)| {
        let mut world = World::new([Dag { max_active_runs: None, ..dag("d", [job("m").mapped().with(cap)]) }]);
        world.trigger("d");
        world.trigger("d");
        world.expand(1, "m", 2);
        world.expand(2, "m", 2);
        world.runners.held_attempts().len()
    };
    assert_eq!(running_under(|task| task.max_active_per_run = Some(1)), 2);
    assert_eq!(running_under(|task| task.max_active_per_dag = Some(3)), 3);
}
