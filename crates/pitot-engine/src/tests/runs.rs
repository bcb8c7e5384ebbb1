//! How runs are triggered, go on and end.

use super::*;

#[test]
fn a_failure_fails_the_run_only_if_it_reaches_a_leaf() {
    for (rule, tasks, state) in [
        (TriggerRule::AllSuccess, "a:failed b:upstream_failed c:upstream_failed", "failed"),
        (TriggerRule::AllDone, "a:failed b:upstream_failed c:success", "success"),
        (TriggerRule::AllSkipped, "a:failed b:upstream_failed c:skipped", "success"),
    ] {
        let mut world = World::new([dag("d", [job("a"), job("b").after("a"), empty("c").after("b").rule(rule)])]);
        let run = world.trigger("d");
        world.fail(run, "a");
        assert_eq!([world.tasks(run), world.runs("d")], [tasks, state]);
    }
}

#[test]
fn a_run_ends_only_when_all_its_tasks_have() {
    let steps = [job("a"), job("b"), empty("first").after("a b").rule(TriggerRule::OneSuccess)];
    let mut world = World::new([Dag { alerts: all_alerts(), ..dag("d", steps) }]);
    let run = world.trigger("d");
    world.succeed(run, "a");
    assert_eq!([world.tasks(run), world.runs("d")], ["a:success b:running first:success", "running"]);
    world.fail(run, "b");
    assert_eq!(world.alerts(), ["A run of d succeeded"]);
}

#[test]
fn the_feed_tells_of_each_change_in_order() {
    let mut world = World::new([Dag { triggered_by: on("raw"), ..dag("d", [job("a")]) }]);
    world.publish("raw");
    world.work();
    let topics = Vec::from_iter(world.store.feed.iter().map(|news| news.topic().join(".")));
    let expected =
        "dataset.raw run.d.queued run.d.running task.d.a.queued task.d.a.running task.d.a.success run.d.success";
    assert_eq!(topics.join(" "), expected);
}

#[test]
fn a_long_chain_of_empty_tasks_ends_in_one_batch() {
    let link = |index: u32| Task {
        id: format!("t{index}").into(),
        upstream: Vec::from_iter(index.checked_sub(1)),
        ..Task::default()
    };
    let mut world = World::new([Dag { tasks: (0..5_000).map(link).collect(), ..dag("d", []) }]);
    world.send_command(Command::Trigger { dag: "d".into(), run: Trigger::default() });
    world.turn();
    assert_eq!(world.runs("d"), "success");
}

#[test]
fn a_trigger_is_refused_for_an_id_that_is_taken_or_unfit() {
    let mut world = World::new([dag("load", [empty("a")])]);
    let mut named = |id: &str| world.trigger_with("load", Trigger { run_id: Some(id.into()), ..Trigger::default() });
    assert_eq!(named("mine"), Ok(1));
    assert_eq!(named("mine"), Err(Refusal::RunExists { dag: "load".into(), run_id: "mine".into() }));
    for unfit in ["", "..", "two\nlines", "dataset__7", &"x".repeat(251)] {
        assert!(matches!(named(unfit), Err(Refusal::Invalid(_))), "{unfit}");
    }
    let unknown = Refusal::NotFound("there is no DAG \"laod\"; did you mean load?".into());
    assert_eq!(world.trigger_with("laod", Trigger::default()), Err(unknown));
}

#[test]
fn a_pause_lets_running_tasks_end_and_starts_nothing() {
    let mut world = World::without_workers([dag("d", [job("a"), job("b"), empty("c").after("a")])]);
    world.add_worker("small", 1, &["*"]);
    let run = world.trigger("d");
    world.pause("d");
    world.trigger("d");
    world.succeed(run, "a");
    world.restart();
    assert_eq!([world.tasks(run), world.runs("d")], ["a:success b:scheduled c:none", "running queued"]);
    world.unpause("d");
    assert_eq!(world.tasks(run), "a:success b:running c:success");
}

#[test]
fn a_timeout_counts_from_the_start_of_the_run_and_stops_its_tasks() {
    let steps = [job("a"), sensor("s", days(1)), job("b").after("a")];
    let mut world = World::new([Dag { dagrun_timeout: Some(hours(1)), alerts: all_alerts(), ..dag("d", steps) }]);
    let first = world.trigger("d");
    let second = world.trigger("d");
    world.advance(minutes(30));
    world.restart();
    world.advance(hours(2));
    assert_eq!([first, second].map(|run| world.run(run).ended_at), [Some(START + hours(1)), Some(START + hours(2))]);
    assert_eq!([world.tasks(first), world.runs("d")], ["a:skipped s:skipped b:skipped", "failed failed"]);
    assert_eq!(world.store.deliveries[0].alert.message, "the run took longer than 1h (dagrun_timeout)");
    world.assert_idle();
}

fn with_slas() -> Dag {
    let within = |id, sla| job(id).with(|task| task.sla = Some(sla));
    Dag {
        sla: Some(hours(2)),
        alerts: all_alerts(),
        ..dag("d", [within("quick", minutes(10)), within("slow", hours(1))])
    }
}

#[test]
fn each_missed_sla_alerts_once_and_stops_nothing() {
    let mut world = World::new([with_slas()]);
    let run = world.trigger("d");
    world.succeed(run, "quick");
    for _ in 0..6 {
        world.advance(minutes(30));
        world.restart();
    }
    assert_eq!(world.alerts(), ["Task slow of d missed its SLA", "A run of d missed its SLA"]);
    assert_eq!(world.store.deliveries[0].alert.time, START + hours(1));
    assert_eq!(world.tasks(run), "quick:success slow:running");
}

#[test]
fn a_run_that_cannot_start_misses_its_slas_too() {
    let mut world = World::new([with_slas()]);
    world.pause("d");
    world.trigger("d");
    world.advance(minutes(10));
    assert_eq!(world.alerts(), ["Task quick of d missed its SLA"]);
    assert_eq!(world.store.deliveries[0].alert.message, "Not finished 10m after the run was due; the run is queued");
}

#[test]
fn clearing_a_run_that_was_on_time_misses_no_sla() {
    let mut world = World::new([with_slas()]);
    let run = world.trigger("d");
    world.work();
    world.advance(days(1));
    world.clear(run, "");
    world.advance(days(1));
    assert_eq!(world.alerts(), ["A run of d succeeded"]);
}

#[test]
fn cancelling_stops_what_has_begun_without_retries_or_alerts() {
    let steps = [job("a").retries(3, seconds(1)).alerting(), sensor("s", days(1)), job("b").after("a")];
    let mut world = World::new([dag("d", steps)]);
    let run = world.trigger("d");
    assert_eq!(world.cancel(run).tasks, names("a s b"));
    world.advance(hours(1));
    assert_eq!([world.tasks(run), world.runs("d")], ["a:failed s:failed b:skipped", "failed"]);
    assert_eq!(world.alerts(), [""; 0]);
    world.assert_idle();
}

#[test]
fn nothing_comes_back_after_a_dag_is_cancelled_with_its_backlog() {
    let timetable = timetable("@daily", Some(START - days(10)), None);
    let mut world = World::new([Dag { triggered_by: on("a & b"), timetable, catchup: true, ..dag("d", [job("t")]) }]);
    world.publish("a b a b a");
    for dry_run in [true, false] {
        let affected = world.must_accept(Command::Cancel { dag: "d".into(), run_id: None, dry_run });
        let expected = Affected { runs: 3, events: 1, owed_runs: 9, dry_run, ..Affected::default() };
        assert_eq!(Affected { preview: None, ..affected }, expected);
    }
    world.restart();
    world.advance(hours(23));
    assert_eq!((world.runs("d"), world.dropped("d", "cancelled")), ("failed failed failed".into(), vec![5]));
    world.assert_idle();
    world.advance(hours(1));
    assert_eq!(world.run(4).logical_date, START);
}

#[test]
fn only_a_finished_run_can_be_deleted_and_its_event_stays_on_record() {
    let mut world = World::new([Dag { triggered_by: on("raw"), ..dag("d", [job("a")]) }]);
    world.publish("raw");
    assert_eq!(world.delete(1), Err(Refusal::Conflict("run dataset__1 is running; cancel it first".into())));
    world.work();
    world.delete(1).unwrap();
    world.restart();
    assert_eq!((world.runs("d"), world.dropped("d", "since deleted")), ("".into(), vec![1]));
    world.assert_idle();
}
