//! How waits and watchers give account of themselves: `pitot waits`, `why`, `datasets` and `/metrics`.

use chrono::TimeDelta;
use pitot_integration_tests::{Pitot, Reply, S3, Shape, StubHttp, on_each_shape};

use super::support::*;

const DAGS: &str = r#"
dataset: orders
description: As the shop exports them
watch: {s3: {key: s3://lake/in/, conn: lake}, poke_interval: 10m}
---
dag: load
triggered_by: orders
tasks: {load: {empty: true}}
---
dag: report
tasks:
  export: {wait_s3: {key: "s3://lake/{{ ds }}/_SUCCESS", conn: lake}, poke_interval: 1h, timeout: 6h}
  api: {wait_http: {conn: api, url: /ready}, poke_interval: 50ms}
  send: {after: [export, api], empty: true}
"#;

on_each_shape!(every_wait_and_watcher_explains_itself);

async fn every_wait_and_watcher_explains_itself(shape: Shape) {
    let s3 = S3::in_process();
    let stub = StubHttp::start();
    s3.create_bucket("lake").await;
    stub.answer_all(Reply::status(503).text("down for repairs"));
    let pitot = shape.pitot().conn("lake", &s3.conn_uri()).conn("api", &stub.url()).dags(DAGS).start().await;
    let print = async |args: &[&str]| pitot.cli(args).await.success().stdout;
    assert_mentions(&print(&["waits"]).await, &["Nothing is waiting"]);
    let run = Run::dated(&pitot, "report", "2024-03-01").await;
    run.troubled("api", "down for repairs").await;

    let wait = run.unmet("export").await;
    assert_eq!([&wait["kind"], &wait["seeks"]], ["wait_s3", "s3://lake/2024-03-01/_SUCCESS"]);
    assert_eq!(time(&wait["deadline"]) - time(&wait["since"]), TimeDelta::hours(6));
    assert!(time(&wait["next_check"]) - time(&wait["checked_at"]) <= TimeDelta::hours(1), "{wait}");
    let account =
        ["s3://lake/2024-03-01/_SUCCESS", "not there yet", "/ready", "down for repairs", "next check", "deadline"];
    assert_mentions(&print(&["waits"]).await, &account);
    assert_mentions(&print(&["why", "report"]).await, &account);
    assert_mentions(&print(&["why", "report", &run.id, "send"]).await, &["export", "api"]);
    assert!(!print(&["why", "report", &run.id, "export"]).await.contains("/ready"));
    let listed = pitot.cli(&["waits", "report", "--json"]).await.success().json();
    assert_eq!(sorted(listed.as_array().unwrap().iter().map(|wait| text(&wait["task"]))), ["api", "export"]);
    assert_mentions(&print(&["waits", "load"]).await, &["Nothing is waiting"]);

    Watch::started(&pitot, "orders").await;
    assert_mentions(
        &print(&["datasets"]).await,
        &["orders", "watching", "144 requests a day", "s3://lake/in/", "next check"],
    );
    assert_mentions(&print(&["why", "load"]).await, &["orders", "s3://lake/in/"]);
    let datasets = pitot.cli(&["datasets", "--json"]).await.success().json();
    assert_eq!([&datasets[0]["description"], &datasets[0]["watch"]["source"]], ["As the shop exports them", "s3"]);

    pitot.post(&format!("{}/cancel", pitot.run_path("report", &run.id)), serde_json::json!({})).await.success();
    assert_mentions(&print(&["waits"]).await, &["Nothing is waiting"]);
    pitot.wait_for_metric(r#"pitot_waits{source="s3"}"#, 0).await;
}

#[tokio::test]
async fn metrics_count_waits_probes_errors_and_lag_by_source() {
    let yaml = r#"
dag: report
default_args: {poke_interval: 50ms}
tasks:
  api: {expand: [1, 2, 3], wait_http: {conn: api, url: /ready}}
  flag: {wait_file: flag}
"#;
    let stub = StubHttp::start();
    stub.answer_all(Reply::status(404));
    let pitot = Pitot::builder().conn("api", &stub.url()).dags(yaml).start().await;
    let run = Run::start(&pitot, "report").await;
    pitot.wait_for_metric(r#"pitot_waits{source="http"}"#, 3).await;
    pitot.wait_for_metric(r#"pitot_waits{source="file"}"#, 1).await;
    pitot.wait_for_metric(r#"pitot_checks{source="http"}"#, 1).await;

    stub.answer_next([Reply::status(503), Reply::status(502), Reply::status(403)]);
    run.failure("api[0]").await;
    pitot.wait_for_metric(r#"pitot_waits{source="http"}"#, 0).await;
    let requests = stub.requests().len() as f64;
    for (series, expected) in [
        (r#"pitot_probes_total{source="http"}"#, requests),
        (r#"pitot_probe_errors_total{source="http",kind="passing"}"#, 2.0),
        (r#"pitot_probe_errors_total{source="http",kind="lasting"}"#, 1.0),
        (r#"pitot_check_lag_seconds_count{source="http"}"#, requests),
    ] {
        assert_eq!(pitot.metric(series).await, expected, "{series}");
    }
}
