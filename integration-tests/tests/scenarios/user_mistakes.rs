//! What people do by mistake, or without thinking, must neither lose nor duplicate anything.

use pitot_integration_tests::{Nats, Pitot, Postgres, S3, eventually};
use serde_json::{Value, json};

/// Waits for an event whose `extra` has `last` in `field`. Returns that field of every event, oldest first.
async fn extras_until(pitot: &Pitot, field: &str, last: Value) -> Vec<Value> {
    eventually(&format!("an event with {field} = {last}"), async || {
        let events = pitot.get("/api/v1/events").await.body["items"].as_array()?.clone();
        let values = Vec::from_iter(events.iter().rev().map(|event| event["extra"][field].clone()));
        values.contains(&last).then_some(values)
    })
    .await
}

async fn until_watcher(pitot: &Pitot, field: &str, text: &str) {
    eventually(&format!("the watcher's {field} to hold {text}"), async || {
        let datasets = pitot.get("/api/v1/datasets").await.body;
        datasets["items"][0]["watch"][field].as_str()?.contains(text).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_nats_prefix_that_another_installation_uses_is_refused() {
    let nats = Nats::start().await;
    let _first = Pitot::builder().dags("").nats(&nats.url()).start().await;
    let second = Pitot::builder().dags("").build();
    let refused = second.cli(&["up", "--listen", "127.0.0.1:0", "--nats", &nats.url()]).await.exit_code(1);
    assert!(refused.stderr.contains("another store is using the NATS prefix pitot"), "{}", refused.stderr);
}

#[tokio::test]
async fn a_retention_needs_its_unit() {
    let refused = Pitot::builder().dags("").build().cli(&["up", "--retention", "90"]).await.exit_code(2);
    assert!(refused.stderr.contains("give a unit, as in 90s or 90d"), "{}", refused.stderr);
}

#[tokio::test]
async fn clearing_the_failures_of_a_cancelled_run_resumes_all_of_it() {
    let yaml = "dag: d\ntasks:\n  a: {bash: $ROOT/gate a}\n  b: {after: a, bash: echo b >> $ROOT/out}";
    let pitot = Pitot::builder().dags(yaml).start().await;
    let run = pitot.trigger("d", json!({})).await;
    pitot.gate("a").wait_for_arrivals(1).await;
    pitot.cli(&["runs", "cancel", "d", &run]).await.success();
    pitot.gate("a").open();
    pitot.cli(&["runs", "clear", "d", &run, "--only-failed"]).await.success();
    pitot.wait_for_run("d", &run, "success").await;
    assert_eq!(pitot.lines("out"), ["b"]);
}

#[tokio::test]
async fn a_dag_that_needs_an_event_can_be_tried_without_a_server() {
    let yaml = "dag: d\ntriggered_by: a & b\ntasks:\n  t: {exec: [echo, '{{ event.extra.key }}']}";
    let pitot = Pitot::builder().dags(yaml).build();
    let extra = r#"{"key": "a b"}"#;
    let run = pitot.cli(&["run", "d", "--extra", extra, "--json"]).await.success().json();
    assert_eq!(run["tasks"]["t"]["output"], "a b");
    let rendered = pitot.cli(&["tasks", "render", "d", "t", "--dags", "dags", "--extra", extra, "--json"]).await;
    assert_eq!(rendered.success().json()["exec.argv.1"], "a b");
}

#[tokio::test]
async fn an_event_waits_while_the_whole_dag_folder_is_gone() {
    let pitot = Pitot::builder().dags("dag: d\ntriggered_by: a\ntasks: {t: {bash: 'true'}}").start().await;
    std::fs::rename(pitot.path("dags"), pitot.path("away")).unwrap();
    let is_missing = async || pitot.get(&pitot.dag_path("d")).await.body["missing_since"].as_str().map(drop);
    eventually("the DAG to be missing", is_missing).await;
    pitot.publish(json!({"dataset": "a"})).await;
    std::fs::rename(pitot.path("away"), pitot.path("dags")).unwrap();
    assert_eq!(pitot.wait_for_runs("d", 1, "success").await.len(), 1);
}

#[tokio::test]
async fn a_row_that_is_updated_or_gains_a_column_is_not_new() {
    let postgres = Postgres::start().await;
    postgres.execute("create table log (id int, note text); insert into log values (1, 'a'), (2, 'a'), (2, 'b')").await;
    let watch = "dataset: rows\nwatch: {sql: {conn: dwh, table: log, cursor: id}, poke_interval: 50ms}";
    let pitot = Pitot::builder().dags(watch).conn("dwh", &postgres.url()).start().await;
    until_watcher(&pitot, "last_seen", "id = 2").await;

    postgres.execute("update log set note = 'changed' where id = 1; insert into log values (3, 'a')").await;
    extras_until(&pitot, "id", json!(3)).await;
    postgres.execute("alter table log add column more int; insert into log values (4, 'a', 0)").await;
    extras_until(&pitot, "id", json!(4)).await;
    postgres.execute("insert into log values (1, 'a twin that commits late', 0), (5, 'a', 0)").await;
    assert_eq!(extras_until(&pitot, "id", json!(5)).await, [3, 4, 1, 5]);
}

#[tokio::test]
async fn rows_that_a_broken_watch_must_take_for_existing_are_on_record() {
    let postgres = Postgres::start().await;
    postgres.execute("create table log (id int); insert into log values (7)").await;
    let watch = "dataset: rows\nwatch: {sql: {conn: dwh, table: log, cursor: id}, poke_interval: 50ms}";
    let pitot = Pitot::builder().dags(watch).start().await;
    until_watcher(&pitot, "state", "broken").await;
    pitot.cli(&["connections", "set", "dwh", &postgres.url()]).await.success();
    until_watcher(&pitot, "state", "watching").await;
    let letters = pitot.cli(&["events", "dead-letters"]).await.success().stdout;
    assert!(letters.contains("rows up to id = 7 count as existing"), "{letters}");
}

#[tokio::test]
async fn a_watched_folder_may_be_respelled_and_made_anew() {
    let watch = |path: &str| format!("dataset: files\nwatch: {{file: '{path}', poke_interval: 1h}}");
    let pitot = Pitot::builder().dags(&watch("drop/*.csv")).start().await;
    until_watcher(&pitot, "error", "does not exist").await;
    pitot.write("dags/drop/a.csv", "a");
    extras_until(&pitot, "name", json!("a.csv")).await;

    pitot.write("dags/main.yaml", &watch("$ROOT/dags/./drop/*"));
    until_watcher(&pitot, "seeks", "/./drop/").await;
    until_watcher(&pitot, "last_seen", "matching files: 1").await;
    std::fs::remove_dir_all(pitot.path("dags/drop")).unwrap();
    until_watcher(&pitot, "error", "does not exist").await;
    pitot.write("dags/drop/b.csv", "b");
    assert_eq!(extras_until(&pitot, "name", json!("b.csv")).await, ["a.csv", "b.csv"]);
}

#[tokio::test]
async fn a_watch_may_name_its_folders_in_braces() {
    let yaml = "dataset: files\nwatch: {file: '{b1,b2}/*.csv', poke_interval: 100ms, existing: emit}";
    let pitot = Pitot::builder().dags(yaml).start().await;
    pitot.write("dags/b1/a.csv", "a");
    extras_until(&pitot, "name", json!("a.csv")).await;
    pitot.write("dags/b3/other.csv", "other");
    pitot.write("dags/b2/b.csv", "b");
    assert_eq!(extras_until(&pitot, "name", json!("b.csv")).await, ["a.csv", "b.csv"]);
}

#[tokio::test]
async fn unfinished_writes_meet_no_glob_and_a_command_is_listed_among_the_waits() {
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    s3.put("lake", "out/_temporary/0/part-0", "half").await;
    let yaml = "
dag: d
default_args: {poke_interval: 1h}
tasks:
  command: {wait_command: 'echo no flag; false'}
  file: {wait_file: $ROOT/inbox}
  object: {wait_s3: {conn: lake, key: 's3://lake/out/**', match: glob}}
";
    let pitot =
        Pitot::builder().dags(yaml).file("inbox/.data.csv.MU2ErY", "").conn("lake", &s3.conn_uri()).start().await;
    pitot.trigger("d", json!({})).await;
    let seen = eventually("three waits to have looked", async || {
        let waits = pitot.get("/api/v1/waits").await.body["items"].as_array()?.clone();
        <[String; 3]>::try_from(Vec::from_iter(
            waits.iter().filter_map(|wait| wait["last_seen"].as_str().map(String::from)),
        ))
        .ok()
    });
    let [command, file, object] = seen.await;
    assert!(command.contains("no flag"), "{command}");
    assert!(file.ends_with(".data.csv.MU2ErY is not a finished write"), "{file}");
    assert!(object.ends_with("out/_temporary/0/part-0 is not a finished write"), "{object}");
}

#[tokio::test]
async fn a_stored_variable_is_not_shown_under_a_name_that_tasks_would_not_find() {
    let pitot = Pitot::builder().env("PITOT_VAR_ZONE", "north").start().await;
    pitot.put("/api/v1/variables/region", json!({"value": "eu"})).await.success();
    assert_eq!(pitot.get("/api/v1/variables/REGION").await.status, 404);
    assert_eq!(pitot.get("/api/v1/variables/Zone").await.body["value"], "north");
}

#[tokio::test]
async fn space_around_a_name_in_a_request_is_dropped() {
    let pitot = Pitot::builder().dags("dag: d\ntasks: {t: {bash: 'true', outlets: [out]}}").start().await;
    pitot.trigger("d", json!({"run_id": "r1"})).await;
    pitot.wait_for_run("d", "r1", "success").await;
    assert_eq!(pitot.cli(&["runs", "show", "d", "r1 ", "--json"]).await.success().json()["run_id"], "r1");
    pitot.cli(&["why", "d", " r1"]).await.success();
    pitot.cli(&["runs", "delete", "d", "r1 "]).await.success();
    pitot.get("/api/v1/lineage?dataset=out%20").await.success();

    pitot.publish(json!({"dataset": "in", "id": "e1\r"})).await;
    let found = pitot.cli(&["events", "--dataset", "in ", "--id", " e1", "--json"]).await.success().json();
    assert_eq!(found[0]["id"], "e1");

    let made = pitot.cli(&["tokens", "create", "ci ", "--scope", "read", "--json"]).await.success().json();
    assert_eq!(made["name"], "ci");
    pitot.cli(&["tokens", "revoke", " ci"]).await.success();

    for (family, name_field, value) in [("variables", "key", "1"), ("connections", "id", "sqlite:///unused.db")] {
        pitot.cli(&[family, "set", "n ", value]).await.success();
        assert_eq!(pitot.cli(&[family, "get", " n", "--json"]).await.success().json()[name_field], "n");
        pitot.cli(&[family, "delete", "n  "]).await.success();
    }
    pitot.cli(&["pools", "set", "p ", "1"]).await.success();
    pitot.cli(&["pools", "delete", " p"]).await.success();
}
