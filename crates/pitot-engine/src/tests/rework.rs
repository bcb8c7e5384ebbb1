//! Clearing and marking.

use serde_json::json;

use super::*;

fn chain() -> Dag {
    dag("d", [job("a"), job("b").after("a").outlet("out"), job("c").after("b")])
}

/// Run 1, which has failed at `b`.
fn failed_midway() -> World {
    let mut world = World::new([chain()]);
    world.trigger("d");
    world.succeed_with(1, "a", json!("first"));
    world.fail(1, "b");
    world
}

#[test]
fn a_dry_run_names_the_tasks_that_a_clear_selects() {
    let mut world = failed_midway();
    let of_b = Clear { tasks: names("b"), dry_run: true, ..Clear::default() };
    for (clear, expected) in [
        (of_b.clone(), "b"),
        (Clear { upstream: true, ..of_b.clone() }, "a b"),
        (Clear { downstream: true, ..of_b.clone() }, "b c"),
        (Clear { tasks: Vec::new(), ..of_b.clone() }, "a b c"),
        (Clear { tasks: Vec::new(), only_failed: true, ..of_b }, "b c"),
    ] {
        assert_eq!(world.clear_with(1, clear).tasks, names(expected));
    }
    assert_eq!(world.tasks(1), "a:success b:failed c:upstream_failed");
    world.assert_idle();
}

#[test]
fn a_cleared_run_queues_for_its_turn_and_runs_only_what_was_cleared() {
    let mut world = failed_midway();
    let other = world.trigger("d");
    world.clear(1, "b c");
    world.restart();
    assert_eq!([world.runs("d"), world.tasks(1)], ["queued running", "a:success b:none c:none"]);
    world.cancel(other);
    assert_eq!(world.work(), ["b", "c"]);
    assert_eq!(world.runs("d"), "success failed");
    world.assert_idle();
}

#[test]
fn clearing_keeps_the_history_and_grants_fresh_retries() {
    let mut world = World::new([dag("d", [job("a").retries(1, seconds(0))])]);
    let run = world.trigger("d");
    world.fail(run, "a");
    world.fail(run, "a");
    world.clear(run, "a");
    world.fail(run, "a");
    assert_eq!((world.tasks(run), world.task(run, "a").try_number), ("a:running".into(), 4));
    assert_eq!(Vec::from_iter(world.store.past_tries.values().map(|old| old.try_number)), [1, 2, 3]);
}

#[test]
fn clearing_a_running_task_kills_and_restarts_it() {
    let mut world = World::new([chain()]);
    let run = world.trigger("d");
    world.clear(run, "a");
    assert_eq!((world.runners.held_attempts(), world.task(run, "a").try_number), (vec![world.attempt(run, "a")], 2));
    assert_eq!(world.store.past_tries[&(run, "a".into(), 1)].note.as_deref(), Some("cleared"));
}

#[test]
fn an_output_goes_when_its_task_starts_again() {
    let mut world = failed_midway();
    world.pause("d");
    world.clear(1, "a");
    assert_eq!(world.store.outputs.len(), 1);
    world.unpause("d");
    assert_eq!(world.store.outputs.len(), 0);
}

#[test]
fn a_cleared_run_takes_the_latest_version_unless_told_not_to() {
    let mut world = failed_midway();
    let newer = dag("d", [job("new"), job("a"), job("b").after("a new")]);
    world.define([newer.clone()]);
    world.clear_with(1, Clear { tasks: names("b"), latest_version: false, ..Clear::default() });
    world.fail(1, "b");
    assert_eq!(world.tasks(1), "a:success b:failed c:upstream_failed");

    assert_eq!(world.clear(1, "b").tasks, names("b new"));
    world.restart();
    assert_eq!((world.tasks(1), &world.run(1).version), ("new:running a:success b:none".into(), &newer.version()));
    assert_eq!(world.work(), ["new", "b"]);
    assert_eq!(world.task(1, "b").try_number, 3);
    world.assert_idle();
}

#[test]
fn an_unfinished_run_takes_the_latest_version_while_its_other_tasks_go_on() {
    let tasks = || [job("broken"), job("long").outlet("out"), job("killed"), sensor("wait", hours(1))];
    let mut world = World::new([dag("d", tasks())]);
    let run = world.trigger("d");
    world.fail(run, "broken");
    let long = world.attempt(run, "long");
    let deadline = world.store.deadline(world.attempt(run, "wait"));

    for added in [vec![job("one")], vec![job("two"), job("one")]] {
        world.define([dag("d", added.into_iter().chain(tasks()).collect::<Vec<_>>())]);
        world.clear(run, "broken");
        world.restart();
    }
    assert_eq!(world.tasks(run), "two:running one:running broken:running long:running killed:running wait:deferred");
    assert_eq!(world.store.deadline(world.attempt(run, "wait")), deadline);

    world.runners.end(long, Outcome::Success(Success::default()));
    world.settle();
    assert_eq!((world.task(run, "long").state, world.task(run, "long").try_number), (TaskState::Success, 1));
    assert_eq!(world.store.events.len(), 1);
    world.cancel(run);
    world.assert_idle();
}

#[test]
fn a_running_task_whose_outlets_have_changed_starts_again_with_the_cleared_one() {
    let mut world = World::new([dag("d", [job("a"), job("b").outlet("old")])]);
    let run = world.trigger("d");
    world.define([dag("d", [job("a"), job("b").outlet("new")])]);
    assert_eq!(world.clear(run, "a").tasks, names("a b"));
}

#[test]
fn clearing_downstream_follows_the_edges_of_the_latest_version() {
    let mut world = World::new([dag("d", [job("a"), job("b")])]);
    let run = world.trigger("d");
    world.work();
    world.define([dag("d", [job("a"), job("b").after("a")])]);
    world.clear_with(run, Clear { tasks: names("a"), downstream: true, ..Clear::default() });
    assert_eq!(world.work(), ["a", "b"]);
}

#[test]
fn clearing_says_so_when_the_fix_has_not_loaded() {
    let mut world = failed_midway();
    let mut broken = folder([chain()]);
    broken.broken_files.insert(broken.dags.remove(0).source());
    world.load(broken);
    let Run { dag, run_id, .. } = world.run(1).clone();
    let refusal = world.command(Command::Clear { dag, run_id, clear: Clear::default() }).unwrap_err();
    assert!(refusal.to_string().contains("has an error, so the latest version of DAG d is not loaded"), "{refusal}");
    world.clear_with(1, Clear { latest_version: false, ..Clear::default() });
    assert_eq!(world.work(), ["a", "b", "c"]);
}

#[test]
fn clearing_says_so_when_no_file_defines_the_dag() {
    let mut world = failed_midway();
    world.define([]);
    let Run { dag, run_id, .. } = world.run(1).clone();
    let refusal = world.command(Command::Clear { dag, run_id, clear: Clear::default() }).unwrap_err();
    assert!(matches!(refusal, Refusal::Conflict(_)), "{refusal}");
    assert!(refusal.to_string().contains("no file defines DAG d any more"), "{refusal}");
    assert_eq!(world.runs("d"), "failed");
    world.define([chain()]);
    world.clear_with(1, Clear::default());
    assert_eq!(world.work(), ["a", "b", "c"]);
}

fn two_chains_and_a_join() -> Dag {
    let join = job("join").after("a2 b2").rule(TriggerRule::NoneFailed);
    dag("d", [job("a"), job("a2").after("a"), job("b"), job("b2").after("b"), join])
}

#[test]
fn a_cancelled_run_stays_failed_until_all_that_was_cut_short_has_run() {
    let mut world = World::new([two_chains_and_a_join()]);
    let run = world.trigger("d");
    world.cancel(run);
    world.restart();
    assert_eq!(world.clear(run, "a").tasks, names("a a2 join"));
    assert_eq!(world.work(), ["a", "a2"]);
    assert_eq!(world.tasks(run), "a:success a2:success b:failed b2:skipped join:upstream_failed");
    assert_eq!(world.runs("d"), "failed");

    world.clear_with(run, Clear { only_failed: true, ..Clear::default() });
    assert_eq!(world.work(), ["b", "b2", "join"]);
    assert_eq!((world.runs("d"), &world.run(run).detail.note), ("success".into(), &None));
}

#[test]
fn marking_a_success_resumes_what_was_cut_short_after_it() {
    let mut world = World::new([chain()]);
    let run = world.trigger("d");
    world.cancel(run);
    world.mark(run, "a", RunState::Success);
    assert_eq!(world.work(), ["b", "c"]);
    assert_eq!(world.runs("d"), "success");
}

#[test]
fn a_run_that_timed_out_stays_failed_when_only_one_task_is_cleared() {
    let tasks = [job("a"), job("m").mapped(), job("last").after("m")];
    let mut world = World::new([Dag { dagrun_timeout: Some(minutes(1)), ..dag("d", tasks) }]);
    let run = world.trigger("d");
    world.expand(run, "m", 2);
    world.advance(minutes(1));
    for task in ["a", "m[0]"] {
        world.clear(run, task);
        assert_eq!(world.work(), [task]);
        assert_eq!(world.runs("d"), "failed");
    }
    assert_eq!(world.task(run, "m").state, TaskState::Failed);
}

#[test]
fn a_mark_leaves_the_try_as_it_ended() {
    let mut world = failed_midway();
    let failed_try = world.task(1, "b").clone();
    world.mark(1, "b", RunState::Success);
    assert_eq!(world.task(1, "b").ended_by, Some(EndedBy::Mark));
    world.clear(1, "b");
    assert_eq!(world.store.past_tries[&(1, "b".into(), 1)], failed_try);
}

#[test]
fn a_result_from_an_earlier_layout_ends_no_other_task() {
    let mut world = World::new([dag("d", [sensor("old", hours(1))])]);
    let run = world.trigger("d");
    let attempt = world.attempt(run, "old");
    world.cancel(run);
    world.define([dag("d", [sensor("new", hours(1))])]);
    world.clear_with(run, Clear::default());
    world.runners.reports.push(Report::Finished { attempt, worker: None, outcome: Outcome::failed("late") });
    world.settle();
    assert_eq!(world.tasks(run), "new:deferred");
}

#[test]
fn a_task_that_is_no_longer_mapped_leaves_no_outputs_behind() {
    let mut world = World::new([dag("d", [job("m").mapped()])]);
    let run = world.trigger("d");
    world.expand(run, "m", 1);
    world.succeed_with(run, "m[0]", json!("part"));
    world.define([dag("d", [job("m")])]);
    world.clear_with(run, Clear { tasks: names("m[0]"), ..Clear::default() });
    assert_eq!(world.tasks(run), "m:running");
    assert!(world.store.outputs.keys().all(|output| output.is_item));
}

#[test]
fn what_cannot_be_cleared_is_refused_with_its_cause() {
    let mut world = World::new([dag("d", [job("load")])]);
    world.trigger_with("d", Trigger { run_id: Some("mine".into()), ..Trigger::default() }).unwrap();
    for (run_id, clear, cause) in [
        ("other", Clear::default(), "DAG d has no run \"other\""),
        (
            "mine",
            Clear { tasks: names("laod"), ..Clear::default() },
            "run mine has no task \"laod\"; did you mean load?",
        ),
    ] {
        let refusal = world.command(Command::Clear { dag: "d".into(), run_id: run_id.into(), clear }).unwrap_err();
        assert_eq!(refusal.to_string(), cause);
    }
}

#[test]
fn marking_a_success_emits_its_outlets_once_and_clears_the_tasks_that_failed_because_of_it() {
    let mut world = failed_midway();
    assert_eq!(world.mark(1, "b", RunState::Success).tasks, names("b"));
    assert_eq!(world.mark(1, "b", RunState::Success).tasks, []);
    assert_eq!([world.tasks(1), world.runs("d")], ["a:success b:success c:running", "running"]);
    assert_eq!((world.store.events.len(), world.note(1, "b")), (1, "marked by hand"));
}

#[test]
fn marking_a_running_task_failed_kills_it_without_a_retry() {
    let mut world = World::new([dag("d", [job("a").retries(3, seconds(0)), job("b").after("a")])]);
    let run = world.trigger("d");
    world.mark(run, "a", RunState::Failed);
    assert_eq!([world.tasks(run), world.runs("d")], ["a:failed b:upstream_failed", "failed"]);
    world.assert_idle();
}

#[test]
fn a_whole_run_can_be_marked_in_any_state() {
    let mut world = failed_midway();
    let [running, queued, also_queued] = [(); 3].map(|()| world.trigger("d"));
    world.mark(1, "", RunState::Success);
    world.mark(queued, "", RunState::Success);
    world.mark(also_queued, "", RunState::Failed);
    world.mark(running, "", RunState::Failed);
    assert_eq!(world.runs("d"), "success failed success failed");
    assert_eq!(
        [world.tasks(running), world.tasks(queued)],
        ["a:failed b:skipped c:skipped", "a:success b:success c:success"]
    );
    world.assert_idle();
}

#[test]
fn marking_a_failure_does_not_turn_a_cancelled_run_into_a_success() {
    let mut world = World::new([chain()]);
    let run = world.trigger("d");
    world.cancel(run);
    for task in ["a", "b"] {
        world.mark(run, task, RunState::Failed);
        assert_eq!(world.runs("d"), "failed");
    }
}

#[test]
fn marking_a_task_of_a_gathering_run_closes_its_window() {
    let grouping = Grouping::Window { window: hours(1), max: 10 };
    let mut world = World::new([Dag { triggered_by: on("raw"), grouping, ..chain() }]);
    world.publish("raw");
    world.mark(1, "a", RunState::Success);
    world.publish("raw");
    assert_eq!((world.tasks(1), world.claims("d")), ("a:success b:running c:none".into(), vec![vec![1], vec![2]]));
}
