//! `requires` and its cut-offs.

use super::*;

const ANY: RequirementMatch = RequirementMatch::Latest { max_age: None };

fn requiring(matching: RequirementMatch, cutoff: Option<Cutoff>) -> Dag {
    let requires = vec![Requirement { dataset: "fx".into(), matching, cutoff }];
    Dag { triggered_by: on("raw"), requires, ..dag("load", [job("a")]) }
}

fn after_an_hour(then: AtCutoff) -> Dag {
    Dag { alerts: all_alerts(), ..requiring(ANY, Some(Cutoff { after: hours(1), then })) }
}

#[test]
fn one_daily_event_serves_all_the_hours_of_its_day() {
    let mut world = World::new([Dag { max_active_runs: None, ..requiring(RequirementMatch::Partition, None) }]);
    world.publish("raw@2026-02-01T06 raw@2026-02-01T07 raw@2026-02-02T06 fx fx@2026-02-01T05");
    assert_eq!(world.runs("load"), "queued queued queued");
    world.restart();
    world.publish("fx@20260201");
    world.publish("raw@2026-02-01T08");
    assert_eq!(world.runs("load"), "running running queued running");
}

#[test]
fn the_event_that_meets_a_requirement_is_on_record_whether_it_came_before_the_run_or_after() {
    let mut world = World::new([requiring(RequirementMatch::Partition, None)]);
    world.publish("fx@eu raw@eu raw@us");
    world.publish("fx@asia fx@us fx@us");
    assert_eq!(Vec::from_iter(world.store.needs_met.iter().map(|met| (met.run, met.seq))), [(1, 1), (2, 5)]);
}

#[test]
fn a_replay_meets_no_requirement_and_makes_no_dataset_fresh() {
    let mut definitions = folder([requiring(ANY, None)]);
    definitions.datasets.push(("fx.yaml".into(), fresh_within("fx", hours(1))));
    let mut world = World::new([]);
    world.load(definitions);
    world.publish("raw");
    world.advance(hours(2));
    world
        .store
        .append(NewEvent { dataset: "fx".into(), source: REPLAY_SOURCE.into(), ..NewEvent::default() }, world.now);
    world.settle();
    assert_eq!(world.runs("load"), "queued");
    assert!(world.store.datasets["fx"].late);
    world.restart();
    assert_eq!(world.runs("load"), "queued");
}

#[test]
fn a_run_that_was_marked_without_its_data_waits_for_it_when_it_is_cleared() {
    let mut world = World::new([requiring(ANY, None)]);
    let run = world.trigger("load");
    world.mark(run, "", RunState::Success);
    world.clear(run, "a");
    assert_eq!(world.runs("load"), "queued");
    world.restart();
    assert_eq!(world.runs("load"), "queued");
    world.publish("fx");
    assert_eq!(world.work(), ["a"]);
    world.assert_idle();
}

#[test]
fn a_run_that_waits_for_data_holds_up_no_other() {
    let mut world = World::new([requiring(RequirementMatch::Partition, None)]);
    world.publish("raw@eu raw@us fx@us");
    assert_eq!(world.runs("load"), "queued running");
    world.publish("fx@eu");
    world.work();
    assert_eq!(world.runs("load"), "success success");
    world.assert_idle();
}

#[test]
fn a_daily_run_is_not_served_by_the_first_hour_of_its_day() {
    let daily = Dag { timetable: timetable("@daily", None, None), ..requiring(RequirementMatch::Partition, None) };
    let mut world = World::new([daily]);
    world.advance(days(1));
    world.publish("fx@2026-03-01T00");
    assert_eq!(world.runs("load"), "queued");
    world.publish("fx@2026-03-01");
    assert_eq!(world.runs("load"), "running");
}

#[test]
fn the_latest_event_serves_until_it_is_too_old() {
    let recent = requiring(RequirementMatch::Latest { max_age: Some(hours(26)) }, None);
    let mut world = World::new([Dag { max_active_runs: None, ..recent }]);
    world.publish("fx@any");
    world.advance(hours(26));
    world.publish("raw");
    world.advance(seconds(1));
    world.publish("raw");
    assert_eq!(world.runs("load"), "running queued");
    world.publish("fx");
    assert_eq!(world.runs("load"), "running running");
}

#[test]
fn new_data_must_have_come_since_the_previous_scheduled_time() {
    let mut world =
        World::new([Dag { timetable: timetable("@daily", None, None), ..requiring(RequirementMatch::New, None) }]);
    world.advance(hours(12));
    world.publish("fx");
    world.advance(hours(12));
    world.work();
    world.advance(days(1));
    assert_eq!(world.runs("load"), "success queued");
    world.publish("fx");
    assert_eq!(world.runs("load"), "success running");
}

#[test]
fn all_requirements_must_be_met() {
    let mut both = requiring(ANY, None);
    both.requires.push(Requirement { dataset: "calendar".into(), matching: ANY, cutoff: None });
    let mut world = World::new([both]);
    world.publish("raw fx fx");
    assert_eq!(world.runs("load"), "queued");
    world.publish("calendar");
    assert_eq!(world.runs("load"), "running");
}

fn at_the_cutoff(then: AtCutoff) -> World {
    let mut world = World::new([after_an_hour(then)]);
    world.publish("raw");
    world.advance(minutes(59));
    world.restart();
    assert_eq!(world.runs("load"), "queued");
    world.advance(minutes(1));
    world
}

#[test]
fn a_cutoff_fails_the_run_and_a_clear_starts_it_once_the_data_is_there() {
    let mut world = at_the_cutoff(AtCutoff::Fail);
    assert_eq!((world.runs("load"), world.alerts()), ("failed".into(), vec!["A run of load failed"]));
    assert_eq!(world.store.deliveries[0].alert.message, "the cut-off passed without an event of fx");
    world.assert_idle();
    world.publish("fx");
    world.clear(1, "");
    assert_eq!(world.tasks(1), "a:running");
}

#[test]
fn a_cutoff_can_start_the_run_without_the_data() {
    let world = at_the_cutoff(AtCutoff::Run);
    assert_eq!(world.tasks(1), "a:running");
    assert_eq!(world.run(1).detail.note.as_deref(), Some("the cut-off passed without an event of fx"));
}

#[test]
fn a_cutoff_can_skip_every_task() {
    let world = at_the_cutoff(AtCutoff::Skip);
    assert_eq!((world.runs("load"), world.tasks(1)), ("success".into(), "a:skipped".into()));
    world.assert_idle();
}

#[test]
fn a_run_that_has_its_data_is_not_cut_off_by_a_restart_or_an_edit() {
    let mut world = World::new([after_an_hour(AtCutoff::Fail)]);
    world.publish("fx raw raw");
    world.advance(hours(2));
    world.restart();
    world.define([Dag { description: Some("edited".into()), ..after_an_hour(AtCutoff::Fail) }]);
    assert_eq!(world.runs("load"), "running queued");
}

#[test]
fn taking_a_requirement_out_frees_the_runs_that_wait_for_it() {
    let mut world = World::new([requiring(ANY, None)]);
    world.publish("raw");
    world.define([Dag { requires: Vec::new(), ..requiring(ANY, None) }]);
    assert_eq!(world.work(), ["a"]);
    world.assert_idle();
}

#[test]
fn marking_some_tasks_cannot_start_a_run_without_its_data() {
    let endings: [fn(&mut World); 3] = [
        |_| {},
        |world| {
            world.cancel(1);
        },
        |world| world.advance(hours(1)),
    ];
    for end in endings {
        let tasks = dag("load", [job("a"), job("b")]).tasks;
        let mut world = World::new([Dag { tasks, ..after_an_hour(AtCutoff::Fail) }]);
        world.publish("raw");
        end(&mut world);
        for state in [RunState::Success, RunState::Failed] {
            let Run { dag, run_id, .. } = world.run(1).clone();
            let mark = Mark { state, tasks: names("a"), dry_run: false };
            let refusal = world.command(Command::Mark { dag, run_id, mark, outlets: Default::default() }).unwrap_err();
            assert!(matches!(refusal, Refusal::Conflict(_)), "{refusal}");
            assert!(refusal.to_string().contains("mark the whole run, or clear it"), "{refusal}");
        }
        assert_eq!(world.tasks(1), "");
        world.mark(1, "", RunState::Success);
        assert_eq!(world.tasks(1), "a:success b:success");
        world.assert_idle();
    }
}

#[test]
fn a_task_can_be_marked_in_a_queued_run_that_has_its_data() {
    let tasks = dag("load", [job("a"), job("b")]).tasks;
    let mut world = World::new([Dag { tasks, ..requiring(ANY, None) }]);
    world.publish("fx");
    world.trigger("load");
    let queued = world.trigger("load");
    assert_eq!(world.runs("load"), "running queued");
    assert_eq!(world.mark(queued, "a", RunState::Success).tasks, names("a"));
}
