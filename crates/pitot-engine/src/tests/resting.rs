//! Runs that only wait, and that stay in the store until something names them.

use super::*;

fn waiting_dag() -> Dag {
    Dag { triggered_by: on("a"), max_active_runs: None, ..dag("d", [sensor("s", days(1)), job("t").after("s")]) }
}

#[test]
fn runs_that_only_wait_leave_memory_and_return_for_their_results() {
    let mut world = World::new([waiting_dag()]);
    world.publish("a a a");
    assert_eq!(world.runs_in_memory(), 3);
    world.advance(seconds(2));
    assert_eq!(world.runs_in_memory(), 0);
    world.restart();
    assert_eq!(world.runs_in_memory(), 0);

    world.succeed(2, "s");
    assert_eq!((world.tasks(2), world.runs_in_memory()), ("s:success t:running".into(), 1));
    world.work();
    assert_eq!(world.runs("d"), "success success success");
    world.assert_idle();
}

#[test]
fn runs_in_the_store_count_towards_max_active_runs() {
    let mut world = World::new([Dag { max_active_runs: Some(2), ..waiting_dag() }]);
    world.publish("a a");
    world.restart();
    world.publish("a");
    assert_eq!(world.runs("d"), "running running queued");
    world.cancel(1);
    assert_eq!(world.runs("d"), "failed running running");
}

#[test]
fn deadlines_wake_runs_in_the_store_on_time() {
    let rules = Dag { sla: Some(minutes(1)), dagrun_timeout: Some(minutes(5)), alerts: all_alerts(), ..waiting_dag() };
    let mut world = World::new([rules]);
    world.slice = Some(2);
    world.publish("a a a a a");
    world.restart();
    world.advance(minutes(2));
    assert_eq!((world.alerts().len(), world.runs_in_memory()), (5, 0));
    world.advance(hours(1));
    assert_eq!(world.runs("d"), "failed failed failed failed failed");
    assert_eq!(world.run(5).ended_at, Some(START + minutes(5)));
    world.assert_idle();
}

#[test]
fn a_task_that_a_pause_held_back_starts_after_a_restart_and_an_unpause() {
    let steps = [sensor("long", days(1)), sensor("s", days(1)), job("t").after("s")];
    let mut world = World::new([dag("d", steps)]);
    let run = world.trigger("d");
    world.pause("d");
    world.succeed(run, "s");
    world.advance(seconds(5));
    world.restart();
    world.unpause("d");
    assert_eq!(world.task(run, "t").state, TaskState::Running);
}

#[test]
fn a_run_that_depends_on_the_past_waits_for_a_previous_run_in_the_store() {
    let mut world = World::new([waiting_dag()]);
    world.publish("a");
    world.advance(seconds(2));
    let depends = job("t").with(|task| task.depends_on_past = true);
    world.define([Dag { tasks: dag("d", [depends]).tasks, ..waiting_dag() }]);
    world.publish("a");
    assert_eq!(world.tasks(2), "t:none");
    world.succeed(1, "s");
    world.succeed(1, "t");
    assert_eq!(world.tasks(2), "t:running");
}

#[test]
fn why_explains_and_counts_the_runs_in_the_store() {
    let mut world = World::new([waiting_dag()]);
    world.publish(&"a ".repeat(25));
    world.restart();
    let Ok(Reply::Why(reasons)) = world.command(Command::Why { dag: "d".into(), run_id: None, task: None }) else {
        panic!("no reasons");
    };
    assert_eq!(reasons.iter().filter(|reason| reason.wait.is_some()).count(), 10);
    assert_eq!(reasons.last().unwrap().text, "and 15 more unfinished runs");
}
