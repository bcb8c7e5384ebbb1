//! Commands on a backlog that takes many commits.

use super::*;

/// A world in which `busy` has 15 runs that wait, 15 that are queued and 15 pending events.
fn backlog() -> World {
    let busy = Dag { triggered_by: on("a"), max_active_runs: Some(15), ..dag("busy", [sensor("s", days(1))]) };
    let mut world = World::new([busy, other()]);
    world.publish(&"a ".repeat(30));
    world.pause("busy");
    world.publish(&"a ".repeat(15));
    world.restart();
    world.slice = Some(2);
    world
}

fn other() -> Dag {
    Dag { triggered_by: on("b"), ..dag("other", [empty("t")]) }
}

fn cancel_all() -> Command {
    Command::Cancel { dag: "busy".into(), run_id: None, dry_run: false }
}

fn is_busy(world: &World) -> bool {
    world.store.dags["busy"].sliced_work.is_some()
}

#[test]
fn another_dag_runs_while_a_backlog_is_unpaused() {
    let mut world = backlog();
    world.send_command(Command::Pause { dag: "busy".into(), paused: false });
    world.turn();
    world.store_events("b");
    world.turn();
    assert!(is_busy(&world));
    assert_eq!(world.runs("other"), "success");
    world.settle();
    assert_eq!((world.store.runs_of("busy").count(), world.pending("busy")), (45, vec![]));
}

#[test]
fn a_cancel_is_answered_once_it_is_complete() {
    let mut world = backlog();
    let affected = world.must_accept(cancel_all());
    assert_eq!((affected.runs, affected.events), (30, 15));
    assert!(world.store.runs_of("busy").all(Run::was_cancelled));
    world.assert_idle();
}

#[test]
fn a_cancel_that_has_begun_is_completed_after_a_crash_at_any_point() {
    for turns in 1.. {
        let mut world = backlog();
        world.send_command(cancel_all());
        (0..turns).for_each(|_| _ = world.turn());
        if !is_busy(&world) {
            return assert!(turns > 20, "the cancel took only {turns} turns");
        }
        world.crash();
        // A result comes too late for its run, and a new event is none of the cancel's business.
        if let Some(&wait) = world.runners.waits.last() {
            world.runners.end(wait, Outcome::Success(Success::default()));
        }
        world.publish("a");
        assert!(world.store.runs_of("busy").all(Run::was_cancelled), "after {turns} turns");
        assert_eq!((world.dropped("busy", "cancelled").len(), world.pending("busy")), (15, vec![46]));
        world.assert_idle();
    }
}

#[test]
fn a_deletion_that_has_begun_is_completed_after_a_crash() {
    let mut world = backlog();
    world.define([other()]);
    world.send_command(Command::DeleteDag { dag: "busy".into() });
    while world.store.runs_of("busy").count() > 20 {
        world.turn();
    }
    world.restart();
    assert!(!world.store.dags.contains_key("busy") && world.store.runs.is_empty());
    world.assert_idle();
}

#[test]
fn a_dag_that_returns_during_its_deletion_starts_afresh() {
    let mut world = backlog();
    world.define([other()]);
    world.send_command(Command::DeleteDag { dag: "busy".into() });
    world.turn();
    world.save_folder(folder([Dag { triggered_by: on("a"), ..dag("busy", [empty("t")]) }, other()]));
    world.publish("a");
    assert_eq!(world.runs("busy"), "success");
    world.assert_idle();
}

#[test]
fn a_backlog_is_worked_off_although_events_keep_coming() {
    let mut world = backlog();
    world.send_command(Command::Pause { dag: "busy".into(), paused: false });
    for _ in 0..80 {
        world.store_events("a a");
        world.turn();
    }
    assert!(!is_busy(&world));
}

#[test]
fn a_backfill_that_has_begun_is_completed_after_a_crash() {
    let schedule = timetable("1m", Some(START - hours(1)), Some(START - minutes(1)));
    let mut world = World::new([Dag { timetable: schedule, catchup: false, ..dag("busy", [job("t")]) }]);
    let request = |from, reprocess| {
        let to = START - minutes(11);
        let backfill =
            BackfillRequest { from, to, reprocess, max_active_runs: 1, backwards: false, conf: None, dry_run: false };
        Command::Backfill { dag: "busy".into(), backfill }
    };
    world.command(request(START - minutes(15), Reprocess::None)).unwrap();
    world.work();
    world.slice = Some(2);
    world.send_command(request(START - minutes(30), Reprocess::Completed));
    (0..3).for_each(|_| _ = world.turn());
    assert!(is_busy(&world));
    world.restart();

    let of_backfill = world.store.unfinished().filter(|run| run.backfill.is_some());
    let dates = std::collections::BTreeSet::from_iter(of_backfill.map(|run| run.logical_date));
    assert!(dates.into_iter().eq((11..=30).rev().map(|back| START - minutes(back))));
    assert_eq!(world.work().len(), 20);
    world.assert_idle();
}

#[test]
fn a_pause_waits_for_the_unpause_before_it() {
    let mut world = backlog();
    world.send_command(Command::Pause { dag: "busy".into(), paused: false });
    world.turn();
    world.pause("busy");
    assert_eq!((world.store.runs_of("busy").count(), world.pending("busy")), (45, vec![]));
}

#[test]
fn a_confirmed_cancel_spares_newer_runs_and_a_run_that_a_later_event_has_joined() {
    let steps = [sensor("s", days(1))];
    let grouping = Grouping::Window { window: minutes(1), max: 2 };
    let mut world = World::new([Dag { triggered_by: on("a"), grouping, max_active_runs: None, ..dag("busy", steps) }]);
    world.publish(&"a ".repeat(41));
    let shown = world.must_accept(Command::Cancel { dag: "busy".into(), run_id: None, dry_run: true });
    world.publish("a a a");
    world.restart();
    world.slice = Some(2);

    let terms = Terms { expected: shown.preview.map(Expected::Tag), ..Terms::default() };
    let Ok(Reply::Affected(affected)) = world.command_on(terms, cancel_all()) else { panic!("it was refused") };
    assert_eq!((shown.runs, affected.runs), (21, 20));
    assert_eq!(Vec::from_iter(world.store.unfinished().map(|run| run.key)), [21, 22]);
}

#[test]
fn a_window_stays_open_for_the_events_that_are_still_to_be_folded() {
    let grouping = Grouping::Window { window: seconds(10), max: 100 };
    let mut world = World::new([Dag { triggered_by: on("a"), grouping, ..dag("busy", [empty("t")]) }]);
    world.pause("busy");
    world.publish("a a a a a a");
    world.advance(minutes(1));
    world.slice = Some(1);
    world.unpause("busy");
    world.advance(seconds(1));
    assert_eq!((world.claims("busy"), world.runs("busy")), (vec![vec![1, 2, 3, 4, 5, 6]], "success".into()));
}
