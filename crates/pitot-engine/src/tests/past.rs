//! `depends_on_past` and `wait_for_downstream`.

use super::*;

#[test]
fn a_run_goes_on_once_the_previous_one_has_moved_to_a_version_without_the_failed_task() {
    let depends = job("t").with(|task| task.depends_on_past = true);
    let mut world = World::new([Dag { max_active_runs: None, ..dag("d", [job("other"), depends]) }]);
    let first = world.trigger("d");
    world.fail(first, "t");
    world.advance(seconds(1));
    let second = world.trigger("d");
    world.define([Dag { max_active_runs: None, ..dag("d", [job("other")]) }]);
    world.clear(first, "other");
    assert_eq!(world.task(second, "t").state, TaskState::Running);
}

/// Runs 1 to 3, for three days in a row, as far as `max_active_runs` lets them start.
fn three_days(steps: impl IntoIterator<Item = Step>, max_active_runs: Option<u32>) -> World {
    let timetable = timetable("@daily", Some(START - days(3)), None);
    World::new([Dag { timetable, catchup: true, max_active_runs, ..dag("d", steps) }])
}

#[test]
fn a_task_waits_until_it_has_succeeded_or_been_skipped_in_the_previous_run() {
    let mut world = three_days([job("a").depends_on_past(), job("free")], None);
    assert_eq!([world.tasks(1), world.tasks(2)], ["a:running free:running", "a:none free:running"]);
    world.succeed(1, "a");
    world.restart();
    assert_eq!([world.tasks(2), world.tasks(3)], ["a:running free:running", "a:none free:running"]);
    world.end(2, "a", Outcome::Skipped { reason: "exit code 99".into() });
    assert_eq!(world.tasks(3), "a:running free:running");
    world.work();
    world.assert_idle();
}

#[test]
fn waiting_for_downstream_also_waits_for_the_direct_children() {
    let first = job("a").with(|task| task.wait_for_downstream = true);
    let mut world = three_days([first, job("b").after("a"), job("c").after("b")], None);
    world.succeed(1, "a");
    assert_eq!(world.tasks(2), "a:none b:none c:none");
    world.succeed(1, "b");
    assert_eq!(world.tasks(2), "a:running b:none c:none");
}

fn blocked_by_a_failure() -> World {
    let mut world = three_days([job("a").depends_on_past()], Some(1));
    world.fail(1, "a");
    world.advance(hours(1));
    assert_eq!([world.runs("d"), world.tasks(2)], ["failed running", "a:none"]);
    world
}

#[test]
fn marking_the_failure_a_success_lets_the_next_run_go_on() {
    let mut world = blocked_by_a_failure();
    world.restart();
    world.mark(1, "a", RunState::Success);
    assert_eq!(world.tasks(2), "a:running");
}

#[test]
fn deleting_the_failed_run_lets_the_next_run_go_on() {
    let mut world = blocked_by_a_failure();
    world.delete(1).unwrap();
    assert_eq!(world.tasks(2), "a:running");
}

#[test]
fn a_run_that_waits_for_a_cleared_one_gives_it_its_place() {
    let mut world = blocked_by_a_failure();
    world.clear(1, "a");
    assert_eq!(world.runs("d"), "running queued");
    world.work();
    assert_eq!(world.runs("d"), "success success success");
    world.assert_idle();
}

#[test]
fn a_run_gives_its_place_up_only_once_its_other_tasks_have_ended() {
    let mut world = three_days([job("a").depends_on_past(), job("free")], Some(1));
    world.fail(1, "a");
    world.succeed(1, "free");
    world.clear(1, "a");
    assert_eq!(world.runs("d"), "queued running");
    world.succeed(2, "free");
    assert_eq!([world.runs("d"), world.tasks(2)], ["running queued", "a:none free:success"]);
}

/// The second task of a mapped group failed in run 1, and run 2 has got as far as that task.
fn mapped_group_blocked_by_a_failure() -> World {
    let member = |id| job(id).mapped().depends_on_past().with(|task| task.mapped_group = Some("group".into()));
    let mut world = three_days([member("a"), member("b").after("a")], Some(1));
    world.expand(1, "a", 1);
    world.succeed(1, "a[0]");
    world.fail(1, "b[0]");
    world.expand(2, "a", 1);
    world.succeed(2, "a[0]");
    world
}

#[test]
fn every_task_of_a_mapped_group_waits_for_its_past() {
    let mut world = mapped_group_blocked_by_a_failure();
    assert_eq!(world.task(2, "b[0]").state, TaskState::None);
    world.mark(1, "b", RunState::Success);
    assert_eq!(world.task(2, "b[0]").state, TaskState::Running);
}

#[test]
fn a_run_whose_mapped_group_waits_for_a_cleared_one_gives_it_its_place() {
    let mut world = mapped_group_blocked_by_a_failure();
    world.clear(1, "b");
    assert_eq!(world.runs("d"), "running queued");
    world.restart();
    world.work();
    assert_eq!(world.runs("d"), "success success success");
    world.assert_idle();
}

#[test]
fn a_manual_run_counts_as_the_past_unless_the_dag_catches_up() {
    for (catchup, expected) in [(false, "a:none"), (true, "a:running")] {
        let timetable = timetable("@daily", Some(START), None);
        let mut world = World::new([Dag { timetable, catchup, ..dag("d", [job("a").depends_on_past()]) }]);
        world.trigger_with("d", Trigger { logical_date: Some(START - hours(1)), ..Trigger::default() }).unwrap();
        world.fail(1, "a");
        world.advance(days(1));
        assert_eq!(world.tasks(2), expected);
    }
}

#[test]
fn a_task_that_the_previous_run_did_not_have_has_no_past() {
    let mut world = World::new([dag("d", [job("old")])]);
    world.trigger("d");
    world.fail(1, "old");
    world.define([dag("d", [job("new").depends_on_past()])]);
    let run = world.trigger("d");
    assert_eq!(world.tasks(run), "new:running");
}
