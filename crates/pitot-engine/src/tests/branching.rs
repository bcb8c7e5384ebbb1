//! Branches and short-circuits.

use serde_json::{Value, json};

use super::*;

fn after_choosing(output: Value, below: impl IntoIterator<Item = Step>) -> World {
    let mut world = World::new([dag("d", [job("pick").decides(Decision::Branch)].into_iter().chain(below))]);
    world.trigger("d");
    world.succeed_with(1, "pick", output);
    world
}

fn two_ways() -> [Step; 2] {
    [empty("left").after("pick"), empty("right").after("pick")]
}

#[test]
fn a_branch_follows_the_tasks_that_it_names() {
    for (output, expected) in [
        (json!("left\n"), "left:success right:skipped"),
        (json!(["left", "right"]), "left:success right:success"),
        (json!("['right']"), "left:skipped right:success"),
        (json!(null), "left:skipped right:skipped"),
        (json!("None"), "left:skipped right:skipped"),
    ] {
        assert_eq!(after_choosing(output, two_ways()).tasks(1), format!("pick:success {expected}"));
    }
}

#[test]
fn a_branch_that_names_no_task_fails_and_says_what_it_could_name() {
    let world = after_choosing(json!("middle"), two_ways());
    assert_eq!(world.tasks(1), "pick:failed left:upstream_failed right:upstream_failed");
    assert_eq!(world.note(1, "pick"), "the branch chose \"middle\", which is no task or group; next are left, right");
    assert_eq!(after_choosing(json!(7), two_ways()).note(1, "pick"), "a branch must give task ids, but it gave 7");
}

#[test]
fn trigger_rules_decide_below_the_skipped_tasks() {
    let lenient = empty("lenient").after("left right").rule(TriggerRule::NoneFailedMinOneSuccess);
    let world =
        after_choosing(json!("left"), two_ways().into_iter().chain([empty("strict").after("left right"), lenient]));
    assert_eq!(world.tasks(1), "pick:success left:success right:skipped strict:skipped lenient:success");
}

#[test]
fn a_child_that_lies_below_the_chosen_task_is_not_skipped() {
    let world = after_choosing(json!("extra"), [empty("extra").after("pick"), empty("join").after("pick extra")]);
    assert_eq!(world.tasks(1), "pick:success extra:success join:success");
}

#[test]
fn a_branch_can_choose_a_group() {
    let below = [empty("g.a").after("pick"), empty("g.b").after("pick"), empty("other").after("pick")];
    assert_eq!(after_choosing(json!("g"), below).tasks(1), "pick:success g.a:success g.b:success other:skipped");
}

#[test]
fn a_skipped_child_that_is_cleared_is_skipped_again() {
    let mut world = after_choosing(json!("left"), two_ways());
    world.clear(1, "right");
    assert_eq!([world.tasks(1), world.runs("d")], ["pick:success left:success right:skipped", "success"]);
}

#[test]
fn a_cleared_branch_chooses_afresh() {
    let mut world = after_choosing(json!("left"), two_ways());
    world.clear_with(1, Clear { tasks: names("pick"), downstream: true, ..Clear::default() });
    world.succeed_with(1, "pick", json!("right"));
    assert_eq!(world.tasks(1), "pick:success left:skipped right:success");
}

fn after_a_gate(output: Value, ignore_downstream_trigger_rules: bool) -> World {
    let gate = job("gate").decides(Decision::ShortCircuit { ignore_downstream_trigger_rules });
    let below = |id, above| empty(id).after(above).rule(TriggerRule::AllDone);
    let mut world = World::new([dag("d", [gate, below("child", "gate"), below("last", "child")])]);
    world.trigger("d");
    world.succeed_with(1, "gate", output);
    world
}

#[test]
fn a_false_short_circuit_skips_all_below_it_whatever_their_rules() {
    for output in [json!(false), json!(null), json!(0), json!([]), json!(""), json!("False\n"), json!("0")] {
        assert_eq!(after_a_gate(output, true).tasks(1), "gate:success child:skipped last:skipped");
    }
    assert_eq!(after_a_gate(json!("3"), true).tasks(1), "gate:success child:success last:success");
}

#[test]
fn a_short_circuit_can_leave_all_but_its_children_to_their_rules() {
    let mut world = after_a_gate(json!(false), false);
    assert_eq!(world.tasks(1), "gate:success child:skipped last:success");
    world.clear(1, "child");
    assert_eq!(world.tasks(1), "gate:success child:skipped last:success");
}
