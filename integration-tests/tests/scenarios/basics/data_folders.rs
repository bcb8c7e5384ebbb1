//! No file in a watched or awaited folder is loaded as a definition.

use pitot_integration_tests::{Pitot, eventually};
use serde_json::json;

use super::support::{assert_mentions, text, wait_for_end};

const WATCH: &str = "dataset: inbox\nwatch: {file: inbox/*.csv}";

fn dag(id: &str) -> String {
    format!("dag: {id}\ntasks: {{t: {{empty: true}}}}")
}

async fn is_loaded(pitot: &Pitot, id: &str) -> bool {
    pitot.get(&pitot.dag_path(id)).await.status == 200
}

/// Returns after a scan that has begun since the call.
async fn rescan(pitot: &Pitot, marker: &str) {
    pitot.write(&format!("dags/{marker}.yaml"), &dag(marker));
    eventually("a new DAG", async || is_loaded(pitot, marker).await.then_some(())).await;
}

#[tokio::test]
async fn a_watched_folder_stays_data_while_its_definition_is_broken_or_gone() {
    let mut pitot = Pitot::builder().dags(WATCH).file("dags/inbox/early.yaml", &dag("early")).start().await;
    assert_mentions(&pitot.cli(&["check", "dags"]).await.success().stdout, &["inbox: watched or awaited", "0 DAGs"]);
    pitot.write("dags/inbox/below/late.yml", &dag("late"));
    pitot.write("dags/inbox/.pitotignore", "!*");
    std::os::unix::fs::symlink("inbox/below", pitot.path("dags/shortcut")).unwrap();
    rescan(&pitot, "first").await;

    pitot.write("dags/main.yaml", "dataset: [");
    pitot.restart().await;
    rescan(&pitot, "second").await;
    pitot.remove("dags/main.yaml");
    pitot.restart().await;
    rescan(&pitot, "third").await;

    assert!(!is_loaded(&pitot, "early").await && !is_loaded(&pitot, "late").await);
    assert_mentions(&pitot.get("/api/v1/problems").await.body.to_string(), &["still data"]);

    std::fs::remove_dir_all(pitot.path("dags/inbox")).unwrap();
    rescan(&pitot, "fourth").await;
    pitot.write("dags/inbox/own.yaml", &dag("own"));
    eventually("the folder to be read again", async || is_loaded(&pitot, "own").await.then_some(())).await;
}

#[tokio::test]
async fn a_file_that_is_data_turns_no_definition_into_data() {
    let waits = "dag: waits\ntasks: {a: {wait_file: 'drop/{{ ds }}/*'}, b: {wait_file: ready.yaml}}";
    let builder = Pitot::builder().dags(waits).file("dags/team/own.yaml", &dag("own"));
    let builder = builder.file("dags/drop/upload.yaml", "dataset: upload\nwatch: {file: ../team/*}");
    let pitot = builder.file("dags/ready.yaml", &dag("ready")).build();

    let report = pitot.cli(&["check", "dags", "--json"]).await.success().json();
    assert_eq!(json!([report["dags"], report["datasets"], report["data"]]), json!([2, 0, ["drop", "ready.yaml"]]));
}

#[tokio::test]
async fn the_folder_of_the_definitions_cannot_be_watched_or_awaited() {
    let pitot = Pitot::builder().dags("").build();
    for path in ["*.csv", ".", "../**/*.csv", "$ROOT/dags/*", "sales-{{ ds }}.csv"] {
        pitot.write("dags/main.yaml", &format!("dag: d\ntasks: {{t: {{wait_file: '{path}'}}}}"));
        let printed = pitot.cli(&["check", "dags"]).await.exit_code(1).stdout;
        assert_mentions(&printed, &["holds definitions", "a folder of its own", "0 DAGs"]);
    }
    pitot.write("dags/main.yaml", "dataset: d\nwatch: {file: '*.csv'}");
    assert_mentions(&pitot.cli(&["check", "dags"]).await.exit_code(1).stdout, &["holds definitions"]);
    pitot.write("dags/main.yaml", "dataset: d\nwatch: {file: '../*.csv'}");
    assert_mentions(&pitot.cli(&["check", "dags"]).await.success().stdout, &["1 dataset"]);
}

#[tokio::test]
async fn a_computed_path_may_lead_to_data_but_not_to_definitions() {
    let waits = "dag: d\ntasks: {t: {wait_file: '{{ dag_run.conf.path }}'}}";
    let builder = Pitot::builder().dags(waits).file("dags/watch.yaml", WATCH);
    let pitot = builder.file("dags/inbox/a.csv", "").file("outside/a.csv", "").start().await;
    for path in ["inbox/a.csv", "../outside/a.csv"] {
        let run_id = pitot.trigger("d", json!({"conf": {"path": path}})).await;
        wait_for_end(&pitot, "d", &run_id, "success").await;
    }
    for path in ["drop/a.csv", "inbox/../a.csv"] {
        let run_id = pitot.trigger("d", json!({"conf": {"path": path}})).await;
        let run = wait_for_end(&pitot, "d", &run_id, "failed").await;
        assert_mentions(text(&run["tasks"]["t"]["note"]), &["where definitions are read"]);
    }
}
