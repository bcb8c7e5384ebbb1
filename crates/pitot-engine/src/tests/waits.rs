//! Sensors, `wait_command`, and their deadlines.

use serde_json::json;

use super::*;

fn soft(step: Step) -> Step {
    step.with(|task| task.wait_policy.soft_fail = true)
}

fn not_yet() -> Outcome {
    Outcome::NotYet { seen: "exit code 1".into() }
}

#[test]
fn a_sensor_needs_no_worker_and_no_pool() {
    let mut world = World::without_workers([dag("d", [sensor("s", hours(1))])]);
    world.set_pool(DEFAULT_POOL, Some(0));
    let run = world.trigger("d");
    assert_eq!(world.tasks(run), "s:deferred");
    world.succeed(run, "s");
    assert_eq!(world.runs("d"), "success");
    world.assert_idle();
}

#[test]
fn one_deadline_spans_retries_and_restarts() {
    for retry_delay in [seconds(1), minutes(5)] {
        let mut world = World::new([dag("d", [sensor("s", seconds(10)).retries(3, retry_delay)])]);
        let run = world.trigger("d");
        world.advance(seconds(4));
        world.end(run, "s", Outcome::failed("connection refused"));
        world.advance(seconds(2));
        world.restart();
        world.advance(hours(1));
        assert_eq!((world.tasks(run), world.task(run, "s").ended_at), ("s:failed".into(), Some(START + seconds(10))));
        assert!(world.note(run, "s").starts_with("timed out after 10s: "));
    }
}

#[test]
fn soft_fail_skips_at_the_deadline_and_hides_no_error() {
    let unsure = Outcome::TimedOut { last_seen: "access denied".into(), unsure: true };
    let steps = ["never", "invalid", "denied"].map(|id| soft(sensor(id, minutes(1))));
    let mut world =
        World::new([dag("d", steps.into_iter().chain([soft(sensor("retried", minutes(1))).retries(1, hours(1))]))]);
    let run = world.trigger("d");
    world.end(run, "invalid", Outcome::failed("syntax error at \"selct\""));
    world.end(run, "denied", unsure);
    world.end(run, "retried", Outcome::failed("no such connection"));
    world.advance(minutes(1));
    assert_eq!(world.tasks(run), "never:skipped invalid:failed denied:failed retried:failed");
    assert_eq!(world.note(run, "invalid"), "syntax error at \"selct\"");
    assert_eq!(world.note(run, "retried"), "timed out after 1m: no such connection");
}

#[test]
fn an_error_after_the_deadline_promises_no_retry() {
    let mut world =
        World::new([dag("d", [wait_command("w", seconds(5), minutes(1)).retries(3, seconds(1)).alerting()])]);
    let run = world.trigger("d");
    world.advance(minutes(2));
    world.fail(run, "w");
    assert_eq!(world.alerts(), ["Task w of d failed"]);
}

#[test]
fn a_cleared_wait_ignores_its_old_result_and_has_a_new_deadline() {
    let mut world = World::new([dag("d", [sensor("s", seconds(10))])]);
    let run = world.trigger("d");
    let attempt = world.attempt(run, "s");
    world.advance(seconds(6));
    world.clear(run, "s");
    world.runners.reports.push(Report::Finished {
        attempt,
        worker: None,
        outcome: Outcome::Success(Success::default()),
    });
    world.advance(seconds(9));
    assert_eq!(world.tasks(run), "s:deferred");
    world.advance(seconds(1));
    assert_eq!(world.tasks(run), "s:failed");
}

#[test]
fn an_end_in_the_triggerer_has_the_same_effects_as_one_on_a_worker() {
    for step in [sensor("t", hours(1)), job("t")] {
        let mut world = World::new([dag("d", [step.outlet("out").retries(1, seconds(0)).alerting()])]);
        let run = world.trigger("d");
        world.fail(run, "t");
        world.fail(run, "t");
        world.clear(run, "t");
        world.succeed_with(run, "t", json!("found"));
        assert_eq!(
            world.alerts(),
            ["Task t of d failed and will be retried", "Task t of d failed", "Task t of d succeeded"]
        );
        assert_eq!(Vec::from_iter(world.store.events.iter().map(|event| &*event.body.dataset)), ["out"]);
        assert_eq!(Vec::from_iter(world.store.outputs.values()), [&json!("found")]);
    }
}

#[test]
fn a_task_that_defers_gives_its_slot_up() {
    let mut world = World::without_workers([dag("d", [job("a"), job("b")])]);
    world.add_worker("small", 1, &["*"]);
    let run = world.trigger("d");
    world.end(run, "a", Outcome::Deferred { output: json!({"run_id": "child"}) });
    assert_eq!(world.tasks(run), "a:deferred b:running");
    world.succeed(run, "a");
    assert_eq!((world.tasks(run), world.task(run, "a").try_number), ("a:success b:running".into(), 1));
}

#[test]
fn a_wait_command_holds_a_slot_only_while_it_checks() {
    let mut world = World::without_workers([dag("d", [wait_command("w", seconds(30), hours(1)), job("a")])]);
    world.add_worker("small", 1, &["*"]);
    let run = world.trigger("d");
    world.end(run, "w", not_yet());
    assert_eq!(world.tasks(run), "w:up_for_reschedule a:running");
    world.succeed(run, "a");
    world.advance(seconds(29));
    world.restart();
    assert_eq!(world.tasks(run), "w:up_for_reschedule a:success");
    world.advance(seconds(1));
    world.succeed(run, "w");
    assert_eq!((world.runs("d"), world.task(run, "w").try_number), ("success".into(), 1));
}

#[test]
fn a_wait_command_checks_one_last_time_at_its_deadline() {
    let mut world = World::new([dag("d", [soft(wait_command("w", minutes(10), minutes(1))).retries(3, seconds(1))])]);
    let run = world.trigger("d");
    world.end(run, "w", not_yet());
    world.advance(minutes(1));
    world.end(run, "w", not_yet());
    assert_eq!((world.tasks(run), world.note(run, "w")), ("w:skipped".into(), "timed out after 1m: exit code 1"));
}

#[test]
fn a_wait_command_outlives_its_worker_at_the_cost_of_no_try() {
    let mut world = World::new([dag("d", [wait_command("w", seconds(30), hours(1))])]);
    let run = world.trigger("d");
    world.runners.workers[0].reboot(START + seconds(1));
    world.advance(minutes(1));
    assert_eq!((world.tasks(run), world.task(run, "w").try_number), ("w:running".into(), 1));
}
