//! The answers to why something has not started or finished.

use super::*;

impl World {
    fn reasons(&mut self, run: Option<RunKey>, task: Option<&str>) -> Vec<Reason> {
        let run_id = run.map(|run| self.run(run).run_id.clone());
        let task = task.map(Name::from);
        let Ok(Reply::Why(reasons)) = self.command(Command::Why { dag: "d".into(), run_id, task }) else {
            panic!("no reasons")
        };
        reasons
    }

    fn why(&mut self, run: Option<RunKey>) -> Vec<String> {
        let line = |reason: Reason| {
            reason.task.as_ref().map(|task| format!("{task}: ")).unwrap_or_default() + &reason.full_text(|_| true)
        };
        self.reasons(run, None).into_iter().map(line).collect()
    }
}

#[test]
fn a_dag_names_the_inputs_that_it_still_lacks() {
    let mut world = World::new([Dag { triggered_by: on("a & b & c"), ..dag("d", [job("t")]) }]);
    assert_eq!(world.why(None), ["no event is pending; the next run needs a & b & c"]);
    world.publish("a a b@20260201 c@2026-02-01");
    world.pause("d");
    let lines = [
        "the DAG is paused",
        "pending for partition 2026-02-01: b (1), c (1); still lacks a",
        "pending: a (2); still lacks b & c",
    ];
    assert_eq!(world.why(None), lines);
}

#[test]
fn a_dag_tells_where_its_schedule_stands() {
    let mut world = World::new([dag("d", [job("t")])]);
    assert_eq!(world.why(None), ["it has no schedule or triggered_by, so it runs only when triggered"]);
    world.define([Dag { timetable: timetable("@daily", Some(START), None), catchup: true, ..dag("d", [job("t")]) }]);
    assert_eq!(world.why(None), ["the next scheduled run is due at 2026-03-02T00:00:00Z"]);
    world.pause("d");
    assert_eq!(world.why(None), ["the DAG is paused", "its schedule makes no runs meanwhile"]);
    world.unpause("d");
    world.advance(days(5));
    assert_eq!(world.why(None)[0], "scheduled runs owed since 2026-03-03T00:00:00Z: 4, made as slots free up");
}

#[test]
fn a_queued_run_names_what_it_waits_for() {
    let cutoff = Some(Cutoff { after: hours(2), then: AtCutoff::Fail });
    let requires = vec![Requirement { dataset: "fx".into(), matching: RequirementMatch::Partition, cutoff }];
    let grouping = Grouping::Window { window: minutes(1), max: 10 };
    let mut world = World::new([Dag { triggered_by: on("raw"), requires, grouping, ..dag("d", [job("t")]) }]);
    world.publish("raw@2026-02-01T06 raw@2026-02-01T07 raw@2026-02-01T08");
    let lines = [
        "queued: it requires an event of fx for partition 2026-02-01T08 or 2026-02-01",
        "queued: its cut-off is at 2026-03-01T02:00:00Z",
        "queued: it gathers events until 2026-03-01T00:01:00Z",
    ];
    assert_eq!(world.why(Some(3)), lines);
    world.publish("fx@2026-02-01");
    world.advance(minutes(1));
    assert_eq!(world.why(Some(3)), ["queued: max_active_runs is reached, with 1 running and 1 queued ahead"]);
}

#[test]
fn a_queued_run_names_its_max_age() {
    let matching = RequirementMatch::Latest { max_age: Some(hours(1)) };
    let requires = vec![Requirement { dataset: "fx".into(), matching, cutoff: None }];
    let mut world = World::new([Dag { requires, ..dag("d", [job("t")]) }]);
    let run = world.trigger("d");
    let line =
        "queued: it requires an event of fx since 2026-02-28T23:00:00Z, which is 1h before the run was made (max_age)";
    assert_eq!(world.why(Some(run)), [line]);
}

#[test]
fn a_scheduled_task_names_the_slot_that_it_lacks() {
    let steps =
        [job("a").pool("db", 1), job("b").pool("db", 1), job("c"), job("d").pool("nope", 1), job("e").queue("gpu")];
    let mut world = World::without_workers([Dag { max_active_tasks: Some(1), ..dag("d", steps) }]);
    world.set_pool("db", Some(1));
    world.add_worker("small", 1, &["default"]);
    let run = world.trigger("d");
    let lines = [
        "b: scheduled: pool db is full (size 1), held by d/a",
        "c: scheduled: all 1 worker slots of queue default are busy",
        "d: scheduled: there is no pool nope; make it with `pitot pools set nope SLOTS`",
        "e: scheduled: no worker serves queue gpu",
    ];
    assert_eq!(world.why(Some(run))[2..], lines);
    let for_a_stranger = world.reasons(Some(run), Some("b"))[1].full_text(|_| false);
    assert_eq!(for_a_stranger, "scheduled: pool db is full (size 1)");
    world.add_worker("large", 8, &["default"]);
    assert_eq!(world.why(Some(run))[3], "c: scheduled: the run has 1 tasks under way (max_active_tasks)");
}

#[test]
fn a_running_run_names_its_causes_and_not_the_tasks_that_merely_follow() {
    let steps = [
        job("a").retries(1, minutes(5)),
        sensor("s", hours(1)),
        wait_command("w", minutes(1), hours(1)),
        job("z").after("a s"),
    ];
    let mut world = World::new([dag("d", steps)]);
    let run = world.trigger("d");
    world.fail(run, "a");
    world.end(run, "w", Outcome::NotYet { seen: "not mounted".into() });
    let lines = [
        "running since 2026-03-01T00:00:00Z",
        "a: tries again at 2026-03-01T00:05:00Z, after try 1 failed: exit code 1",
        "s: deferred since 2026-03-01T00:00:00Z",
        "w: checks again at 2026-03-01T00:01:00Z (deadline 2026-03-01T01:00:00Z); the last check: not mounted",
    ];
    assert_eq!(world.why(Some(run)), lines);
    assert_eq!(world.reasons(Some(run), Some("s"))[1].wait, Some(world.attempt(run, "s")));
    let text = "its trigger rule is all_success, and a is up_for_retry, s is deferred";
    assert_eq!(world.reasons(Some(run), Some("z"))[1].text, text);
}

#[test]
fn a_failure_is_named_in_its_own_run_and_in_the_one_that_it_blocks() {
    let mut world = World::new([Dag { triggered_by: on("raw"), ..dag("d", [job("a").depends_on_past()]) }]);
    world.publish("raw raw");
    world.fail(1, "a");
    assert_eq!(world.why(Some(1)), ["ended as failed", "a: failed: exit code 1"]);
    assert_eq!(world.why(Some(2))[1], "a: it depends on the past, and a is failed in run dataset__1");
}

#[test]
fn a_long_answer_is_cut_short_with_a_count() {
    let mut world = World::new([Dag { triggered_by: on("raw"), ..dag("d", [job("a")]) }]);
    world.publish(&"raw ".repeat(25));
    let last = world.reasons(None, None).pop().unwrap();
    assert_eq!(last.text, "and 15 more unfinished runs");
    assert_eq!(last.more, Some(More::Runs { dag: "d".into() }));
}

#[test]
fn the_newest_of_many_pending_days_comes_first() {
    let mut world = World::new([Dag { triggered_by: on("a & b"), ..dag("d", [job("t")]) }]);
    world.publish(&String::from_iter((1..=25).map(|day| format!("a@2026-01-{day:02} "))));
    let reasons = world.reasons(None, None);
    assert_eq!(reasons[0].text, "pending for partition 2026-01-25: a (1); still lacks b");
    assert_eq!(reasons[20].text, "and 5 more partitions");
    assert_eq!(reasons[20].more, Some(More::PendingEvents { dag: "d".into() }));
}

#[test]
fn a_failed_instance_comes_before_many_others_and_stands_for_its_mapped_task() {
    let mut world = World::new([Dag { max_active_tasks: None, ..dag("d", [job("m").mapped()]) }]);
    let run = world.trigger("d");
    world.expand(run, "m", 60);
    world.fail(run, "m[59]");
    assert_eq!(world.why(Some(run))[1], "m[59]: failed: exit code 1");
    world.work();
    assert_eq!(world.why(Some(run)), ["ended as failed", "m[59]: failed: exit code 1"]);
}
