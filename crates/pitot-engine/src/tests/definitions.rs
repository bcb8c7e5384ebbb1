//! What edits to the DAG folder do to events and runs.

use super::*;

fn version(task: &str) -> Dag {
    Dag { triggered_by: on("raw"), ..dag("load", [job(task)]) }
}

fn broken(file: &str) -> Definitions {
    Definitions { broken_files: [in_file(file, version("a")).source()].into(), ..Definitions::default() }
}

#[test]
fn a_missing_file_costs_no_event() {
    let mut world = World::new([version("a")]);
    world.define([]);
    world.publish("raw raw");
    world.restart();
    assert_eq!((world.runs("load"), world.pending("load")), ("".into(), vec![1, 2]));
    assert!(matches!(world.trigger_with("load", Trigger::default()), Err(Refusal::NotFound(_))));
    world.define([version("a")]);
    assert_eq!(world.claims("load"), [[1], [2]]);
}

#[test]
fn a_dag_that_stays_missing_gives_its_events_up_and_stops_listening() {
    let mut world = World::new([version("a")]);
    world.define([]);
    world.publish("raw");
    world.advance(days(30));
    world.publish("raw");
    assert_eq!(world.dropped("load", "no file has defined the DAG"), [1]);
    assert_eq!(world.store.fates.len(), 1);
}

#[test]
fn a_broken_file_leaves_the_last_good_version_in_force_across_a_restart() {
    let mut world = World::new([version("good")]);
    world.load(broken("load.yaml"));
    world.restart();
    world.publish("raw");
    assert_eq!(world.tasks(1), "good:running");
}

#[test]
fn breaking_a_file_does_not_bring_back_a_dag_that_had_left_it() {
    let mut world = World::new([version("a")]);
    world.define([]);
    world.publish("raw");
    world.load(broken("load.yaml"));
    assert_eq!(world.runs("load"), "");
    world.load(Definitions { dags: vec![in_file("moved.yaml", version("b"))], ..broken("load.yaml") });
    assert_eq!(world.tasks(1), "b:running");
}

#[test]
fn a_stray_copy_takes_nothing_over() {
    let own = in_file("load.yaml", version("own"));
    let copy = in_file("copy.yaml", version("copy"));
    let datasets = vec![("load.yaml".into(), fresh_within("raw", hours(1)))];
    let stray = vec![("copy.yaml".into(), fresh_within("raw", hours(2)))];
    let mut world = World::new([]);
    world.load(Definitions { dags: vec![own.clone()], datasets: datasets.clone(), ..Definitions::default() });
    let both = Definitions {
        dags: vec![copy.clone(), own],
        datasets: [stray.clone(), datasets].concat(),
        ..Definitions::default()
    };
    for folder in [both, Definitions { dags: vec![copy], datasets: stray, ..broken("load.yaml") }] {
        world.load(folder);
        assert_eq!(world.store.in_force("load"), &version("own"));
        assert_eq!(&*world.store.datasets["raw"].file, "load.yaml");
    }
}

#[test]
fn a_run_keeps_the_version_that_it_started_with() {
    let mut world = World::new([Dag { tasks: dag("", [job("a"), job("b").after("a")]).tasks, ..version("a") }]);
    world.publish("raw raw");
    world.define([version("new")]);
    world.restart();
    assert_eq!(world.work(), ["a", "b", "new"]);
    assert_eq!(world.run(2).version, version("new").version());
}

#[test]
fn a_changed_condition_is_applied_to_the_pending_events() {
    let mut world = World::new([Dag { triggered_by: on("raw & old & never"), ..version("a") }]);
    world.publish("raw old raw");
    world.define([version("a")]);
    assert_eq!(world.claims("load"), [[1], [3]]);
    assert_eq!(world.dropped("load", "no longer listens"), [2]);
}

#[test]
fn a_dag_can_be_deleted_only_once_no_file_defines_it() {
    let mut world = World::new([version("a")]);
    world.publish("raw raw");
    let delete = Command::DeleteDag { dag: "load".into() };
    assert!(matches!(world.command(delete.clone()), Err(Refusal::Conflict(_))));
    world.define([]);
    world.publish("raw");
    assert_eq!(world.must_accept(delete), Affected { runs: 2, events: 1, ..Affected::default() });
    world.publish("raw");
    assert_eq!((world.store.dags.len(), world.store.runs.len()), (0, 0));
    assert_eq!(world.dropped("load", ""), [1, 2, 3]);
    world.assert_idle();
}

fn expecting_data_every(freshness: Duration) -> Definitions {
    Definitions { datasets: vec![("raw.yaml".into(), fresh_within("raw", freshness))], ..Definitions::default() }
}

#[test]
fn a_late_dataset_alerts_once_until_its_next_event() {
    let mut world = World::new([]);
    world.load(expecting_data_every(hours(26)));
    world.advance(hours(25));
    world.publish("raw");
    world.advance(hours(25));
    world.restart();
    world.advance(days(5));
    world.restart();
    world.publish("raw");
    world.advance(days(5));
    let times = Vec::from_iter(world.store.deliveries.iter().map(|delivery| delivery.alert.time));
    assert_eq!(times, [START + hours(25 + 26), START + hours(50 + 120 + 26)]);
    assert_eq!(world.alerts(), ["Dataset raw is late"; 2]);
    assert_eq!(
        world.store.deliveries[0].alert.message,
        "No event since 2026-03-02T01:00:00Z; one is expected every 1d2h"
    );
}

#[test]
fn data_that_came_during_an_outage_is_not_late() {
    let mut world = World::new([]);
    world.load(expecting_data_every(hours(2)));
    for _ in 0..5 {
        world.now += hours(1);
        world.store_events("raw");
    }
    world.restart();
    assert_eq!(world.alerts(), [""; 0]);
}

#[test]
fn a_dataset_that_is_no_longer_declared_is_never_late() {
    let mut world = World::new([]);
    world.load(expecting_data_every(hours(2)));
    world.define([]);
    world.advance(days(1));
    assert_eq!(world.alerts(), [""; 0]);
}
