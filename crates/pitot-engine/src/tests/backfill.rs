//! Runs for past dates.

use super::*;

fn daily(step: Step) -> Dag {
    Dag { timetable: timetable("@daily", None, None), ..dag("d", [step]) }
}

/// From 1 February to `last_day`. The backfill takes one number from the run keys.
fn february(last_day: u64) -> BackfillRequest {
    let from = at("2026-02-01");
    let reprocess = Reprocess::None;
    let to = from + days(last_day - 1);
    BackfillRequest { from, to, reprocess, max_active_runs: 2, backwards: false, conf: None, dry_run: false }
}

impl World {
    fn backfill(&mut self, backfill: BackfillRequest) -> Result<BackfillPlan, Refusal> {
        let Reply::Backfill(plan) = self.command(Command::Backfill { dag: "d".into(), backfill })? else {
            panic!("no plan")
        };
        Ok(plan)
    }
}

#[test]
fn a_backfill_goes_oldest_first_under_its_own_limit() {
    let mut world = World::new([daily(job("a"))]);
    assert_eq!(world.backfill(february(4)).unwrap().create, 4);
    world.trigger("d");
    assert_eq!(world.dates("d", "%m-%d"), "02-01 02-02 02-03 02-04 03-01");
    assert_eq!(world.runs("d"), "running running queued queued running");
    world.restart();
    world.succeed(3, "a");
    assert_eq!(world.runs("d"), "running success running queued running");
    world.work();
    world.assert_idle();
}

#[test]
fn a_backfill_can_go_backwards() {
    let mut world = World::new([daily(job("a"))]);
    world.backfill(BackfillRequest { backwards: true, ..february(4) }).unwrap();
    assert_eq!(world.runs("d"), "queued queued running running");
}

#[test]
fn each_mode_reruns_only_its_own_finished_runs() {
    use BackfillAction::{Create, Leave, Rerun};
    for (reprocess, actions, states) in [
        (Reprocess::None, [Leave, Leave, Leave, Create], "success failed running running"),
        (Reprocess::Failed, [Leave, Rerun, Leave, Create], "success running running running"),
        (Reprocess::Completed, [Rerun, Rerun, Leave, Create], "running running running queued"),
    ] {
        let mut world = World::new([daily(job("a"))]);
        for day in 0..3 {
            let logical_date = Some(at("2026-02-01") + days(day));
            world.trigger_with("d", Trigger { logical_date, ..Trigger::default() }).unwrap();
        }
        world.succeed(1, "a");
        world.fail(2, "a");
        let request = BackfillRequest { reprocess, ..february(4) };
        let preview = world.backfill(BackfillRequest { dry_run: true, ..request.clone() }).unwrap();
        assert_eq!(Vec::from_iter(preview.dates.iter().map(|date| date.action)), actions);
        assert_eq!((preview.id, world.runs("d")), (None, "success failed running".into()));
        assert_eq!(world.backfill(request), Ok(BackfillPlan { id: Some(4), preview: None, ..preview }));
        assert_eq!(world.runs("d"), states);
    }
}

#[test]
fn a_rerun_moves_to_the_latest_version() {
    let mut world = World::new([daily(job("old"))]);
    world.backfill(february(2)).unwrap();
    world.work();
    world.define([daily(job("new"))]);
    world.backfill(BackfillRequest { reprocess: Reprocess::Completed, ..february(2) }).unwrap();
    assert_eq!(world.work(), ["new", "new"]);
    assert_eq!(world.runs("d"), "success success");
    world.assert_idle();
}

#[test]
fn only_intervals_that_have_ended_are_covered_and_the_schedule_does_not_repeat_them() {
    let mut world = World::new([Dag { catchup: true, ..daily(empty("a")) }]);
    world.pause("d");
    world.advance(hours(60));
    world.backfill(BackfillRequest { from: START + days(1), to: START + days(9), ..february(1) }).unwrap();
    world.unpause("d");
    assert_eq!(world.dates("d", "%d"), "02 01");
}

#[test]
fn rerunning_scheduled_runs_does_not_let_events_starve_the_schedule() {
    let mut world = World::new([Dag { triggered_by: on("raw"), ..daily(job("a")) }]);
    world.advance(days(1));
    world.work();
    world.backfill(BackfillRequest { from: START, to: START, reprocess: Reprocess::Completed, ..february(1) }).unwrap();
    world.publish("raw");
    world.advance(days(1));
    assert_eq!(world.runs("d"), "running running queued");
}

#[test]
fn cancelling_a_backfill_leaves_the_other_runs_alone() {
    let mut world = World::new([daily(job("a"))]);
    let id = world.backfill(february(4)).unwrap().id.unwrap();
    world.succeed(2, "a");
    world.trigger("d");
    assert_eq!(world.must_accept(Command::CancelBackfill { dag: "d".into(), id, dry_run: false }).runs, 3);
    assert_eq!(world.runs("d"), "success failed failed failed running");
}

#[test]
fn the_first_run_of_a_backfill_has_no_past_and_the_rest_go_in_turn() {
    let mut world = World::new([daily(job("a").depends_on_past())]);
    let earlier = world.trigger_with("d", Trigger { logical_date: Some(at("2026-01-31")), ..Trigger::default() });
    world.fail(earlier.unwrap(), "a");
    world.backfill(BackfillRequest { reprocess: Reprocess::Failed, ..february(2) }).unwrap();
    assert_eq!([world.tasks(3), world.tasks(4)], ["a:running", "a:none"]);
    assert_eq!(world.work().len(), 2);
}

#[test]
fn a_backfill_that_makes_no_sense_is_refused_with_its_cause() {
    let every_second = Dag { timetable: timetable("1s", None, None), ..daily(job("a")) };
    for (dag, request, cause) in [
        (dag("d", [job("a")]), february(2), "no periodic schedule"),
        (daily(job("a")), BackfillRequest { from: START, ..february(2) }, "after its end"),
        (daily(job("a")), BackfillRequest { from: START, to: START, ..february(2) }, "no ended interval"),
        (daily(job("a")), BackfillRequest { max_active_runs: 0, ..february(2) }, "at least 1"),
        (daily(job("a").depends_on_past()), february(2), "depends on the past"),
        (every_second, february(28), "more than 100000 runs"),
    ] {
        let refusal = World::new([dag]).backfill(request).unwrap_err();
        assert!(matches!(&refusal, Refusal::Invalid(message) if message.contains(cause)), "{refusal}");
    }
}

#[test]
fn a_dag_has_one_backfill_at_a_time() {
    let mut world = World::new([daily(job("a"))]);
    world.backfill(february(1)).unwrap();
    assert_eq!(world.backfill(february(2)), Err(Refusal::Conflict("backfill 1 of DAG d is still under way".into())));
    world.work();
    assert_eq!(world.backfill(february(2)).map(|plan| (plan.create, plan.leave)), Ok((1, 1)));
}
