//! How sensors end: met, timed out, skipped or broken.

use chrono::TimeDelta;
use pitot_integration_tests::{CountingProxy, Pitot, Postgres, S3, Shape, StubHttp, on_each_s3, on_each_shape};
use serde_json::{Value, json};

use super::support::{assert_mentions, column, items, list, run_to, sorted, text, time, wait_for_item};

on_each_shape!(every_kind_of_wait_defers_and_holds_no_slot, a_sensor_has_the_same_effects_as_a_task_on_a_worker);
on_each_s3!(a_key_gives_the_same_verdict_whether_it_came_before_or_after_the_wait);

async fn every_kind_of_wait_defers_and_holds_no_slot(shape: Shape) {
    let yaml = r#"
dag: waits
default_args: {poke_interval: 50ms}
tasks:
  object: {wait_s3: {key: "s3://landing/{{ ds }}/_SUCCESS", conn: lake}}
  rows: {wait_sql: {conn: dwh, query: "select count(*) from orders where day = '{{ ds }}'"}}
  file: {wait_file: "$ROOT/{{ ds }}.done"}
  task: {wait_task: {dag: busy, task: work}}
  time: {wait_time: {delta: 50ms, from: task_start}}
---
dag: busy
tasks:
  work: {bash: $ROOT/gate work}
"#;
    let s3 = S3::in_process();
    let dwh = Postgres::start().await;
    s3.create_bucket("landing").await;
    dwh.execute("CREATE TABLE orders (day text); INSERT INTO orders VALUES ('2026-01-30')").await;
    let builder = shape.pitot().dags(yaml).conn("lake", &s3.conn_uri()).conn("dwh", &dwh.url());
    let pitot = builder.arg("--slots").arg("1").start().await;
    let day = json!({"logical_date": "2026-01-31"});
    pitot.trigger("busy", day.clone()).await;
    pitot.gate("work").wait_for_arrivals(1).await;

    // The only slot is taken from here on.
    let run_id = pitot.trigger("waits", day).await;
    for task in ["object", "rows", "file", "task"] {
        let wait = wait_for_item(&pitot, "waits", |wait| wait["task"] == task && !wait["last_seen"].is_null()).await;
        assert_mentions(text(&wait["seeks"]), &["2026-01-31"]);
        assert_eq!(pitot.run("waits", &run_id).await["tasks"][task]["state"], "deferred");
    }
    s3.put("landing", "2026-01-31/_SUCCESS", "").await;
    dwh.execute("INSERT INTO orders VALUES ('2026-01-31')").await;
    pitot.write("2026-01-31.done", "");
    for task in ["object", "rows", "file", "time"] {
        pitot.wait_for_task("waits", &run_id, task, "success").await;
    }
    assert_eq!(column(&items(&pitot, "waits").await, "/task"), ["task"]);

    pitot.gate("work").open();
    pitot.wait_for_run("waits", &run_id, "success").await;
}

#[tokio::test]
async fn a_timeout_is_one_deadline_across_errors_retries_and_restarts() {
    let yaml = "
dag: waits
default_args: {poke_interval: 50ms, retries: 3, retry_delay: 10ms}
tasks:
  short: {wait_s3: {key: s3://landing/never, conn: lake}, timeout: 4s}
  long: {wait_s3: {key: s3://landing/never, conn: lake}, timeout: 1h}
";
    let s3 = S3::in_process();
    s3.create_bucket("landing").await;
    let mut proxy = CountingProxy::start(s3.url());
    let mut pitot = Pitot::builder().dags(yaml).conn("lake", &S3::conn_uri_via(&proxy.url())).start().await;
    let run_id = pitot.trigger("waits", json!({})).await;
    let is_well = |wait: &Value| wait["task"] == "long" && wait["error"].is_null() && !wait["last_seen"].is_null();
    let before = wait_for_item(&pitot, "waits", is_well).await;

    proxy.stop().await;
    wait_for_item(&pitot, "waits", |wait| wait["task"] == "long" && !wait["error"].is_null()).await;
    proxy.resume();
    pitot.crash_and_restart().await;

    let after = wait_for_item(&pitot, "waits", is_well).await;
    assert_eq!(time(&after["deadline"]), time(&before["since"]) + TimeDelta::hours(1));
    let short = pitot.wait_for_task("waits", &run_id, "short", "failed").await["tasks"]["short"].take();
    assert_mentions(text(&short["note"]), &["timed out after 4s"]);
    assert!(time(&short["ended_at"]) >= time(&before["since"]) + TimeDelta::seconds(4));
    assert_eq!(short["try"], 1, "neither the lost connection, the restart nor the deadline costs a retry");
}

#[tokio::test]
async fn soft_fail_skips_at_the_deadline_but_hides_no_error() {
    let yaml = "
dag: waits
default_args: {poke_interval: 50ms, soft_fail: true}
tasks:
  never: {wait_s3: {key: s3://landing/never, conn: lake}, timeout: 1s}
  after_never: {after: never, bash: touch $ROOT/ran}
  invalid: {wait_sql: {conn: dwh, query: selec 1}, timeout: 1h}
  unknown_conn: {wait_sql: {conn: dhw, query: select 1}, timeout: 1s}
";
    let s3 = S3::in_process();
    let dwh = Postgres::start().await;
    s3.create_bucket("landing").await;
    let pitot = Pitot::builder().dags(yaml).conn("lake", &s3.conn_uri()).conn("dwh", &dwh.url()).start().await;
    let tasks = run_to(&pitot, "waits", "failed").await["tasks"].take();

    let states = ["never", "after_never", "invalid", "unknown_conn"].map(|task| text(&tasks[task]["state"]));
    assert_eq!(states, ["skipped", "skipped", "failed", "failed"], "{tasks:#}");
    assert!(time(&tasks["never"]["ended_at"]) - time(&tasks["never"]["started_at"]) >= TimeDelta::seconds(1));
    assert_mentions(text(&tasks["invalid"]["note"]), &[r#"syntax error at or near "selec""#]);
    assert_mentions(text(&tasks["unknown_conn"]["note"]), &["dhw"]);
    assert!(!pitot.path("ran").exists());
}

async fn a_sensor_has_the_same_effects_as_a_task_on_a_worker(shape: Shape) {
    let hook = StubHttp::start();
    let yaml = r#"
for_each:
  - {dag: on_a_worker, kind: bash, good: "true", bad: "false"}
  - {dag: in_the_triggerer, kind: wait_sql, good: {conn: db, query: select 1}, bad: {conn: db, query: selec 1}}
dag: ${{ dag }}
default_args:
  retries: 1
  retry_delay: 10ms
  on_success: &hook {webhook: "HOOK/${{ dag }}"}
  on_retry: *hook
  on_failure: *hook
tasks:
  good:
    ${{ kind }}: ${{ good }}
    outlets: [{dataset: "${{ dag }}.done", partition: "{{ ds }}", extra: {outcome: good}}]
  bad:
    ${{ kind }}: ${{ bad }}
    outlets: ["${{ dag }}.done"]
"#;
    let builder = shape.pitot().dags(&yaml.replace("HOOK", &hook.url())).file("empty.db", "");
    let pitot = builder.conn("db", "sqlite://$ROOT/empty.db").start().await;

    for dag in ["on_a_worker", "in_the_triggerer"] {
        let run_id = pitot.trigger(dag, json!({"logical_date": "2026-01-31"})).await;
        pitot.wait_for_run(dag, &run_id, "failed").await;
        let events = items(&pitot, &format!("events?dataset={dag}.done")).await;
        assert_eq!(column(&events, "/partition"), ["2026-01-31"], "{dag}");
        assert_eq!(events[0]["extra"], json!({"outcome": "good"}));

        let requests = hook.wait_for_requests(3).await;
        hook.take_requests();
        let alerts = requests.iter().map(|request| request.json());
        let alerts = sorted(alerts.map(|alert| {
            format!("{} {} {} {}", text(&alert["dag"]), text(&alert["task"]), text(&alert["kind"]), alert["try"])
        }));
        assert_eq!(alerts, ["bad failure 2", "bad retry 1", "good success 1"].map(|alert| format!("{dag} {alert}")));
    }
}

async fn a_key_gives_the_same_verdict_whether_it_came_before_or_after_the_wait(s3: S3) {
    let yaml = r#"
dag: waits
default_args: {poke_interval: 50ms}
tasks:
  exact: {wait_s3: {key: s3://landing/day/part-0.csv, conn: lake}}
  glob: {wait_s3: {key: "s3://landing/day/*.csv", match: glob, conn: lake}}
"#;
    s3.create_bucket("landing").await;
    let pitot = Pitot::builder().dags(yaml).conn("lake", &s3.conn_uri()).start().await;
    let early_wait = pitot.trigger("waits", json!({})).await;
    for task in ["exact", "glob"] {
        wait_for_item(&pitot, "waits", |wait| wait["task"] == task && !wait["last_seen"].is_null()).await;
    }

    let etag = s3.put("landing", "day/part-0.csv", "1,widget").await;
    let runs = [pitot.wait_for_run("waits", &early_wait, "success").await, run_to(&pitot, "waits", "success").await];

    let output = &runs[0]["tasks"]["exact"]["output"];
    assert_eq!(json!([output["key"], output["size"], output["etag"]]), json!(["day/part-0.csv", 8, etag]));
    assert_eq!(list(&output["keys"]), ["day/part-0.csv"]);
    for (run, task) in runs.iter().flat_map(|run| [(run, "exact"), (run, "glob")]) {
        assert_eq!(&run["tasks"][task]["output"], output, "{task}");
    }
}
