//! Editing the DAG folder under a running server.

use pitot_integration_tests::{Pitot, Shape, eventually, on_each_shape};
use serde_json::json;

use super::support::{
    assert_mentions, assert_problem, column, event_ids, items, order, text, wait_for_item, wait_for_watcher,
};

on_each_shape!(
    a_broken_file_leaves_its_last_good_version_in_force_across_restarts,
    a_file_that_is_briefly_missing_or_empty_costs_no_event,
    a_run_keeps_the_version_that_it_started_with,
);

/// A DAG that appends its edition and its event's id to `out`, once past the gate `first`.
fn edition(name: &str) -> String {
    format!(
        "
dag: load
description: {name}
triggered_by: orders
tasks:
  first: {{bash: $ROOT/gate first}}
  note_{name}:
    after: first
    bash: echo {name} {{{{ event.id }}}} >> $ROOT/out
"
    )
}

async fn install(pitot: &Pitot, path: &str, name: &str) {
    pitot.write(path, &edition(name));
    wait_for_item(pitot, "dags", |dag| dag["description"] == name && dag["missing_since"].is_null()).await;
}

/// Returns once the server has read all that was written to the folder before. `label` must be new.
async fn wait_for_reload(pitot: &Pitot, label: &str) {
    // The scan that sees the first marker may have passed the other files earlier; the one after it cannot have.
    for round in 1..=2 {
        let description = format!("{label}-{round}");
        pitot.write(
            "dags/marker.yaml",
            &format!("{{dag: marker, description: {description}, tasks: {{a: {{empty: true}}}}}}"),
        );
        wait_for_item(pitot, "dags", |dag| dag["description"] == description.as_str()).await;
    }
}

#[tokio::test]
async fn new_edited_moved_and_removed_files_take_effect_without_a_restart() {
    let pitot = Pitot::builder().start().await;
    pitot.gate("first").open();
    install(&pitot, "dags/team/load.yaml", "one").await;
    pitot.publish(order("a")).await;
    pitot.wait_for_runs("load", 1, "success").await;

    install(&pitot, "dags/team/load.yaml", "two").await;
    std::fs::rename(pitot.path("dags/team/load.yaml"), pitot.path("dags/moved.yml")).unwrap();
    wait_for_item(&pitot, "dags", |dag| dag["file"] == "moved.yml").await;
    pitot.publish(order("b")).await;
    pitot.wait_for_runs("load", 2, "success").await;
    assert_eq!(pitot.lines("out"), ["one a", "two b"]);

    pitot.remove("dags/moved.yml");
    wait_for_item(&pitot, "dags", |dag| !dag["missing_since"].is_null()).await;
    assert_problem(&pitot.post("/api/v1/dags/load/runs", json!({})).await, 404, "moved.yml");
    assert_eq!(pitot.runs("load").await.len(), 2, "its history stays");
}

async fn a_broken_file_leaves_its_last_good_version_in_force_across_restarts(shape: Shape) {
    let mut pitot = shape.pitot().dags(&edition("good")).start().await;
    pitot.gate("first").open();

    pitot.write("dags/main.yaml", &(edition("faulty") + "    retrys: 3\n"));
    let problem = wait_for_item(&pitot, "problems", |problem| problem["severity"] == "error").await;
    assert_eq!(problem["file"], "main.yaml");
    assert_mentions(&pitot.log(), &["main.yaml:10:5", "retrys"]);
    pitot.publish(order("a")).await;
    pitot.wait_for_runs("load", 1, "success").await;

    pitot.kill9().await;
    pitot.write("dags/main.yaml", "dag: [not even YAML");
    pitot.start().await;
    pitot.publish(order("b")).await;
    pitot.wait_for_runs("load", 2, "success").await;

    install(&pitot, "dags/main.yaml", "mended").await;
    pitot.publish(order("c")).await;
    pitot.wait_for_runs("load", 3, "success").await;
    assert_eq!(pitot.lines("out"), ["good a", "good b", "mended c"]);
    assert!(items(&pitot, "problems").await.iter().all(|problem| problem["severity"] == "warning"));
}

async fn a_file_that_is_briefly_missing_or_empty_costs_no_event(shape: Shape) {
    let mut pitot = shape.pitot().dags(&edition("one")).start().await;
    pitot.gate("first").open();

    pitot.write("dags/main.yaml", "");
    wait_for_reload(&pitot, "emptied").await;
    pitot.publish(order("while-empty")).await;
    pitot.remove("dags/main.yaml");
    wait_for_reload(&pitot, "removed").await;
    pitot.publish(order("while-missing")).await;
    pitot.restart().await;
    pitot.publish(order("after-a-restart")).await;
    wait_for_item(&pitot, "events?pending_for=load", |event| event["id"] == "after-a-restart").await;

    pitot.write("dags/main.yaml", &edition("one"));
    let runs = pitot.wait_for_runs("load", 3, "success").await;
    assert_eq!(event_ids(&runs), ["while-empty", "while-missing", "after-a-restart"]);
}

#[tokio::test]
async fn a_watch_whose_file_is_briefly_missing_neither_skips_nor_repeats() {
    let watch =
        "dataset: orders\nwatch: {file: {path: $ROOT/inbox/*, quiet_for: 10ms}, poke_interval: 50ms, existing: skip}";
    let pitot =
        Pitot::builder().dags(&edition("one")).file("dags/watch.yaml", watch).file("inbox/.keep", "").start().await;
    pitot.gate("first").open();
    wait_for_watcher(&pitot, "orders").await;
    pitot.write("inbox/before", "1");
    pitot.wait_for_runs("load", 1, "success").await;

    pitot.remove("dags/watch.yaml");
    wait_for_reload(&pitot, "removed").await;
    pitot.write("inbox/meanwhile", "2");
    pitot.write("dags/watch.yaml", watch);
    pitot.wait_for_runs("load", 2, "success").await;
    pitot.write("inbox/later", "3");

    let runs = pitot.wait_for_runs("load", 3, "success").await;
    assert_eq!(column(&runs, "/events/0/extra/name"), ["before", "meanwhile", "later"]);
}

async fn a_run_keeps_the_version_that_it_started_with(shape: Shape) {
    let patient = |name| edition(name) + "default_args: {retries: 1, retry_delay: 10ms}\n";
    let mut pitot = shape.pitot().dags(&patient("old")).start().await;
    pitot.publish(json!([order("started"), order("queued")])).await;
    pitot.gate("first").wait_for_arrivals(1).await;

    install(&pitot, "dags/main.yaml", "new").await;
    pitot.crash_and_restart().await;
    pitot.gate("first").open();

    let runs = pitot.wait_for_runs("load", 2, "success").await;
    assert_eq!(pitot.lines("out"), ["old started", "new queued"]);
    assert_ne!(runs[0]["version"], runs[1]["version"]);
    let old = pitot.run("load", text(&runs[0]["run_id"])).await;
    assert_eq!(Vec::from_iter(old["tasks"].as_object().unwrap().keys()), ["first", "note_old"]);
}

#[tokio::test]
async fn a_folder_that_is_swapped_by_a_link_is_followed() {
    let pitot = Pitot::builder().file("one/load.yaml", &edition("one")).file("two/load.yaml", &edition("two")).build();
    let point_at = |checkout| {
        std::os::unix::fs::symlink(pitot.path(checkout), pitot.path("next")).unwrap();
        std::fs::rename(pitot.path("next"), pitot.path("current")).unwrap();
    };
    point_at("one");
    let mut up = pitot.spawn(&["up", "--dags", "current", "--listen", "127.0.0.1:0"]);
    up.next_line().await;
    let in_force = async || pitot.cli(&["dags", "--json"]).await.success().json()[0]["description"].clone();
    assert_eq!(in_force().await, "one");

    point_at("two");
    eventually("the second checkout", async || (in_force().await == "two").then_some(())).await;
}
