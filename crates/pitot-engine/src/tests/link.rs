//! DAGs that a linked Airflow has too.

use pitot_model::time::{Interval, isoformat};

use super::*;

/// A daily DAG that catches up from three days ago, and is paused as a new Airflow file is.
fn daily(steps: impl IntoIterator<Item = Step>) -> Dag {
    let timetable = timetable("@daily", Some(START - days(3)), None);
    Dag { timetable, catchup: true, starts_paused: true, ..dag("d", steps) }
}

fn linked(dag: Dag) -> World {
    let mut world = World::new([dag]);
    world.store.is_linked = true;
    world.restart();
    step(&mut world, LinkStep::Seen(vec![("d".into(), false)]));
    reconciled(&mut world);
    world
}

fn step(world: &mut World, step: LinkStep) {
    world.must_accept(Command::Link(step));
}

fn reconciled(world: &mut World) {
    step(world, LinkStep::Reconciled { dag: "d".into(), deleted_runs: Vec::new() });
}

fn adopt(world: &mut World) {
    world.must_accept(Command::Adopt { dag: "d".into() });
    step(world, LinkStep::Adopted { dag: "d".into(), counted_through: 0, also_counted: Vec::new(), owed: Vec::new() });
}

fn home(world: &World) -> Option<Home> {
    world.store.dags["d"].home()
}

/// Returns Airflow's scheduled run of `days_ago`. `tasks` has a word such as `a:success` or `m[0]:` for each instance.
fn copy(days_ago: u64, state: RunState, tasks: &str) -> RunCopy {
    let start = START - days(days_ago);
    let end = start + days(1);
    let task = |word: &str| {
        let (label, state) = word.split_once(':').unwrap();
        let (id, index) = label.trim_end_matches(']').split_once('[').unwrap_or((label, "-1"));
        TaskCopy {
            task_id: id.into(),
            map_index: index.parse().unwrap(),
            state: (!state.is_empty()).then(|| state.to_owned()),
            try_number: 1,
            started_at: Some(end),
            ended_at: Some(end),
            xcoms: JsonMap::new(),
        }
    };
    RunCopy {
        dag_id: "d".into(),
        run_id: format!("scheduled__{}", isoformat(end)).into(),
        kind: RunKind::Scheduled,
        state,
        logical_date: Some(start),
        interval: Some(Interval { start, end }),
        run_after: end,
        partition: None,
        conf: JsonMap::new(),
        queued_at: end,
        started_at: (state != RunState::Queued).then_some(end),
        ended_at: state.is_finished().then_some(end),
        tasks: tasks.split_whitespace().map(task).collect(),
    }
}

fn report(world: &mut World, copy: RunCopy) {
    step(world, LinkStep::Copy(Box::new(copy)));
}

#[test]
fn a_copy_is_stored_and_never_executed() {
    let mut world = linked(daily([job("a"), job("m").mapped().after("a")]));
    report(&mut world, copy(3, RunState::Running, "a:deferred m: gone:success"));
    world.restart();
    world.advance(days(1));
    assert_eq!([world.runs("d"), world.tasks(1)], ["running", "a:running m:none"]);
    assert_eq!(world.note(1, "a"), "deferred in Airflow");

    report(&mut world, copy(3, RunState::Failed, "a:success m[1]:failed m[0]:success"));
    assert_eq!(world.tasks(1), "a:success m:failed m[0]:success m[1]:failed");
    let feed = world.store.feed.len();
    report(&mut world, copy(3, RunState::Failed, "a:success m[1]:failed m[0]:success"));
    assert_eq!(world.store.feed.len(), feed);
    for command in [
        Command::Pause { dag: "d".into(), paused: false },
        Command::Cancel { dag: "d".into(), run_id: None, dry_run: false },
    ] {
        assert!(world.command(command).unwrap_err().to_string().starts_with("DAG d runs in Airflow"));
    }
    world.assert_idle();
}

#[test]
fn an_adopted_dag_goes_on_after_airflows_last_run_and_depends_on_it() {
    let mut world = linked(daily([job("a").depends_on_past()]));
    report(&mut world, copy(3, RunState::Failed, "a:failed"));
    report(&mut world, copy(2, RunState::Queued, "a:"));
    adopt(&mut world);
    assert_eq!(world.runs("d"), "failed queued", "nothing starts before the queued run is taken over");
    report(&mut world, copy(2, RunState::Queued, "a:"));
    reconciled(&mut world);
    assert_eq!([world.runs("d"), world.tasks(2)], ["failed running", "a:none"]);

    world.mark(1, "a", RunState::Success);
    world.work();
    assert_eq!([world.runs("d"), world.dates("d", "%d")], ["success success success", "26 27 28"]);
    assert!(world.store.runs.values().all(|run| !run.detail.in_airflow));
    // Airflow's copy of a run is behind until the link has sent the run again.
    report(&mut world, copy(2, RunState::Queued, "a:"));
    assert_eq!(world.runs("d"), "success success success");
    world.assert_idle();
}

#[test]
fn a_clear_in_airflow_runs_those_tasks_again_here_once() {
    let mut world = linked(daily([job("a"), job("b").after("a")]));
    report(&mut world, copy(2, RunState::Success, "a:success b:success"));
    adopt(&mut world);
    reconciled(&mut world);
    world.work();
    for (days_ago, key) in [(2, 1), (1, 2)] {
        let cleared = RunCopy { queued_at: world.now + seconds(5), ..copy(days_ago, RunState::Queued, "a:success b:") };
        report(&mut world, cleared.clone());
        assert_eq!(world.tasks(key), "a:success b:running");
        world.work();
        report(&mut world, cleared);
        assert_eq!((world.run(key).state, world.task(key, "b").try_number), (RunState::Success, 2));
    }
    world.assert_idle();
}

#[test]
fn a_mapped_task_that_airflow_has_cleared_as_a_whole_is_expanded_again() {
    let mut world = linked(daily([job("a"), job("m").mapped().after("a")]));
    report(&mut world, copy(1, RunState::Success, "a:success m[0]:success m[1]:success"));
    adopt(&mut world);
    reconciled(&mut world);
    let cleared = RunCopy { queued_at: world.now + seconds(5), ..copy(1, RunState::Queued, "a: m[0]: m[1]:") };
    report(&mut world, cleared);
    assert_eq!(world.tasks(1), "a:running m:none");
}

#[test]
fn a_run_that_waits_for_a_failed_one_moves_back_with_its_dag() {
    let mut world = linked(daily([job("a").depends_on_past()]));
    report(&mut world, copy(2, RunState::Failed, "a:failed"));
    adopt(&mut world);
    reconciled(&mut world);
    assert_eq!(world.runs("d"), "failed running");
    world.must_accept(Command::Release { dag: "d".into() });
    step(&mut world, LinkStep::Released("d".into()));
    assert_eq!((home(&world), world.runs("d")), (Some(Home::Airflow), "failed queued".to_owned()));
}

#[test]
fn a_release_cannot_be_called_off_once_the_link_is_unpausing_the_dag() {
    let mut world = linked(daily([job("a")]));
    report(&mut world, copy(1, RunState::Success, "a:success"));
    adopt(&mut world);
    world.must_accept(Command::Release { dag: "d".into() });
    step(&mut world, LinkStep::Seen(vec![("d".into(), false)]));
    assert!(world.command(Command::Adopt { dag: "d".into() }).unwrap_err().to_string().contains("being handed back"));
}

#[test]
fn a_request_waits_for_airflow_and_is_replaced_by_its_run() {
    let mut world = linked(daily([job("a")]));
    let asked = world.trigger("d");
    let refused = world.trigger("d");
    let run_id = world.run(asked).run_id.clone();
    let answer =
        RunCopy { run_id, kind: RunKind::Manual, queued_at: world.now, ..copy(1, RunState::Success, "a:success") };
    report(&mut world, answer.clone());
    let run_id = world.run(refused).run_id.clone();
    step(&mut world, LinkStep::Refused { dag: "d".into(), run_id, reason: "the date is taken".to_owned() });
    assert_eq!(world.runs("d"), "success failed");

    world.advance(seconds(1));
    world.clear(asked, "a");
    report(&mut world, answer.clone());
    assert_eq!(world.runs("d"), "queued failed", "Airflow has not heard of the clear yet");
    let queued_at = world.now;
    report(&mut world, RunCopy { queued_at, ..answer });
    assert_eq!(world.runs("d"), "success failed");
    world.assert_idle();
}

#[test]
fn events_count_once_across_an_adoption_and_a_release() {
    let consumer = Dag { triggered_by: on("x"), while_paused: WhilePaused::Drop, ..dag("d", [job("a")]) };
    let mut world = linked(Dag { starts_paused: true, ..consumer });
    world.publish("x");
    world.must_accept(Command::Adopt { dag: "d".into() });
    world.publish("x x x");
    world.restart();
    step(&mut world, LinkStep::Seen(Vec::new()));
    step(
        &mut world,
        LinkStep::Adopted { dag: "d".into(), counted_through: 2, also_counted: vec![4], owed: Vec::new() },
    );
    reconciled(&mut world);
    assert_eq!((world.dropped("d", "Airflow"), world.claims("d")), (vec![1, 2, 4], vec![vec![3]]));

    world.must_accept(Command::Release { dag: "d".into() });
    world.publish("x");
    step(&mut world, LinkStep::Released("d".into()));
    assert_eq!((home(&world), world.pending("d")), (Some(Home::Releasing), vec![5]), "a run is still running");
    world.must_accept(Command::Adopt { dag: "d".into() });
    world.work();
    assert_eq!((home(&world), world.claims("d")), (Some(Home::Pitot), vec![vec![3], vec![5]]));

    world.must_accept(Command::Release { dag: "d".into() });
    world.publish("x");
    world.work();
    step(&mut world, LinkStep::Released("d".into()));
    assert_eq!((home(&world), world.runs("d")), (Some(Home::Airflow), "success success".to_owned()));
    world.assert_idle();
}

#[test]
fn a_dag_that_was_unpaused_in_airflow_while_pitot_was_down_makes_no_run() {
    let mut world = linked(daily([job("a")]));
    report(&mut world, copy(1, RunState::Success, "a:success"));
    adopt(&mut world);
    reconciled(&mut world);
    world.now += days(2);
    world.restart();
    step(&mut world, LinkStep::Seen(vec![("d".into(), false)]));
    assert_eq!((home(&world), world.runs("d")), (Some(Home::Releasing), "success".to_owned()));
}

#[test]
fn without_the_link_an_unpause_takes_a_dag_over_after_its_last_copy() {
    let mut world = linked(daily([job("a")]));
    report(&mut world, copy(2, RunState::Running, "a:running"));
    world.store.is_linked = false;
    world.restart();
    world.delete(1).unwrap();
    world.unpause("d");
    assert_eq!((home(&world), world.dates("d", "%d")), (None, "28".to_owned()));
}
