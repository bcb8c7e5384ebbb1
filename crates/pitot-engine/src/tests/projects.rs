//! Which commit a run uses, and what several projects mean for each other.

use super::*;

fn in_sales(dag: Dag) -> Dag {
    Dag { project: "sales".into(), ..dag }
}

fn load() -> Dag {
    in_sales(Dag { triggered_by: on("raw"), ..dag("load", [job("a")]) })
}

fn sales_at(commit: &str) -> ProjectStatus {
    ProjectStatus {
        name: "sales".into(),
        commit: Some(commit.into()),
        dags: Some("dags".into()),
        ..ProjectStatus::default()
    }
}

fn deployed(status: ProjectStatus) -> Definitions {
    Definitions { projects: vec![status], ..folder([load()]) }
}

fn commit_of(world: &World, run: RunKey) -> &str {
    &world.run(run).detail.revision.as_ref().unwrap().commit
}

#[test]
fn a_run_keeps_the_commit_that_it_started_with_until_it_is_cleared() {
    let mut world = World::new([]);
    world.load(deployed(sales_at("one")));
    world.publish("raw raw");
    world.load(deployed(sales_at("two")));
    world.restart();
    world.fail(1, "a");
    // The second run was made under the first commit, and started under the second.
    assert_eq!([commit_of(&world, 1), commit_of(&world, 2)], ["one", "two"]);

    world.clear_with(1, Clear { latest_version: false, ..Clear::default() });
    assert_eq!(commit_of(&world, 1), "one");
    world.succeed(2, "a");
    world.clear_with(1, Clear { latest_version: true, ..Clear::default() });
    assert_eq!(commit_of(&world, 1), "two");
}

#[test]
fn a_dag_whose_file_no_longer_loads_stays_on_the_commit_that_defined_it() {
    let broken_in = |commit: &str| {
        let mut definitions = deployed(sales_at(commit));
        definitions.broken_files.insert(definitions.dags.remove(0).source());
        definitions
    };
    let mut world = World::new([]);
    world.load(deployed(sales_at("one")));
    world.load(broken_in("two"));
    world.restart();
    world.load(broken_in("three"));
    world.publish("raw");
    world.succeed(1, "a");
    world.load(deployed(sales_at("four")));
    world.publish("raw");
    assert_eq!([commit_of(&world, 1), commit_of(&world, 2)], ["one", "four"]);
}

#[test]
fn an_unread_project_keeps_its_dags_and_another_project_cannot_take_them_over() {
    let mut world = World::new([]);
    world.load(deployed(sales_at("one")));
    let copy = Dag { triggered_by: on("raw"), ..dag("load", [job("copy")]) };
    world.load(Definitions {
        unread_projects: ["sales".into()].into(),
        projects: vec![sales_at("one")],
        ..folder([copy])
    });
    world.publish("raw");
    assert_eq!((world.tasks(1).as_str(), commit_of(&world, 1)), ("a:running", "one"));
}

#[test]
fn a_dag_that_may_be_in_a_loading_file_is_not_said_to_be_missing() {
    let mut world = World::new([]);
    world.load(deployed(ProjectStatus { loading_files: ["slow.py".to_owned()].into(), ..sales_at("one") }));
    let refusal = world.trigger_with("slow", Trigger::default()).unwrap_err();
    assert_eq!(refusal.to_string(), r#"DAG "slow" has not been loaded so far: slow.py is still loading"#);
}

#[test]
fn each_outage_and_each_refused_commit_raises_one_alert() {
    let in_trouble = |trouble: &str, refused: Option<&str>| {
        let refused_commit = refused.map(Name::from);
        deployed(ProjectStatus { trouble: Some(trouble.to_owned()), refused_commit, ..sales_at("one") })
    };
    let mut world = World::new([]);
    world.load(in_trouble("the remote is down", None));
    world.restart();
    world.load(in_trouble("the remote is still down", None));
    world.load(in_trouble("two is broken", Some("two")));
    world.load(in_trouble("three is broken", Some("three")));
    let alerts = world.store.feed.iter().filter_map(|item| match item {
        FeedItem::Alert(alert) => Some(alert.message.as_str()),
        _ => None,
    });
    let expected = ["the remote is down", "two is broken", "three is broken"];
    assert_eq!(Vec::from_iter(alerts), expected.map(|it| format!("project sales: {it}; commit one stays in force")));
}
