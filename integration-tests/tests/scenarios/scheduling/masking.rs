//! Masking changes what people are shown, and never what tasks are given.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use super::secrets::{MARKER, assert_clean, assert_clean_at_rest};
use super::support::*;

on_each_shape!(a_secret_in_data_reaches_tasks_and_nobody_else);

const PASSING_ON: &str = r#"
dag: first
tasks:
  make:
    exec: [echo, "s3://{{ var.value.TOKENIZED_BUCKET }}/{{ conn.dwh.password }}"]
    outlets: {dataset: made, extra: {said: "{{ output }}"}}
  each: {after: make, expand: ["{{ outputs.make }}"], bash: 'echo {{ item }} {{ dag_run.conf.given }} > $ROOT/first'}
  wait: {after: each, wait_dataset: made}
  read: {after: wait, bash: 'echo {{ outputs.wait.extra.said }} >> $ROOT/first'}
---
dag: second
triggered_by: made
tasks:
  take: {bash: 'echo {{ event.extra.said }} | tee -a $ROOT/second'}
"#;

async fn a_secret_in_data_reaches_tasks_and_nobody_else(shape: Shape) {
    let password = format!("{MARKER}11");
    let path = format!("s3://analytics-prod-lake/{password}");
    let mut pitot = shape.pitot().dags(PASSING_ON).start().await;
    pitot.says("variables set TOKENIZED_BUCKET analytics-prod-lake").await;
    pitot.says(&format!("connections set dwh postgres://etl:{password}@db.invalid/dwh")).await;

    pitot.trigger("first", json!({"run_id": "r", "conf": {"given": password}})).await;
    assert_succeeded(&pitot.ended("first", "r").await);
    pitot.wait_for_runs("second", 1, "success").await;
    pitot.publish(json!({"dataset": "made", "extra": {"said": password}})).await;
    let run_id = pitot.wait_for_runs("second", 2, "success").await[0]["run_id"].clone();
    assert_eq!(pitot.lines("first"), [format!("{path} {password}"), path.clone()]);
    assert_eq!(pitot.lines("second"), [path, password]);

    pitot.says("connections delete dwh").await;
    pitot.restart().await;
    pitot.says(&format!("runs clear second {}", text(&run_id))).await;
    assert_mentions(&pitot.wait_for_lines("second", 3).await[2], &[MARKER]);
    pitot.wait_for_runs("second", 2, "success").await;

    let run = pitot.run("first", "r").await;
    assert_eq!(run["tasks"]["make"]["output"], "s3://analytics-prod-lake/***");
    assert_eq!(run["conf"], json!({"given": "***"}));
    let task = pitot.task_path("second", text(&run_id), "take");
    let general = ["events", "runs", "dags/first/runs/r", "dags/first/runs/r/tasks/make"];
    let general = general.map(|path| format!("/api/v1/{path}"));
    for path in general.into_iter().chain([format!("{task}/logs"), format!("{task}/rendered")]) {
        let shown = pitot.get(&path).await.success().text;
        assert_clean(&path, &shown);
        assert!(shown.contains("***") && !shown.contains("<sealed:"), "{path}: {shown}");
    }
    let mut stream = pitot.stream(Some("0")).await;
    let heard = stream.until("the outlet's event", |event| event.data["type"] == "pitot.dataset").await;
    assert_mentions(&format!("{heard:?}"), &["s3://analytics-prod-lake/***"]);
    assert_clean_at_rest(&shape, &pitot).await;
}

#[tokio::test]
async fn data_from_before_a_value_was_a_secret_is_masked_for_good() {
    let mut pitot = Pitot::builder().dags("dag: d\ntasks: {t: {bash: 'echo {{ dag_run.conf.given }}'}}").start().await;
    pitot.trigger("d", json!({"run_id": "r", "conf": {"given": MARKER}})).await;
    assert_eq!(pitot.ended("d", "r").await["tasks"]["t"]["output"], MARKER);

    pitot.says(&format!("variables set db_password {MARKER}")).await;
    pitot.says("variables set db_password another-password").await;
    pitot.restart().await;

    assert_clean("the run", &pitot.run("d", "r").await.to_string());
    assert_eq!(pitot.logs("d", "r", "t").await, "***\n");
}

#[tokio::test]
async fn a_short_secret_is_masked_only_in_the_runs_that_use_it() {
    let yaml = "
dag: user
tasks:
  login: {bash: 'echo {{ conn.dwh.password }} > $ROOT/password'}
  print: {after: login, bash: cat $ROOT/password}
  choose: {after: print, branch: {bash: echo to_airflow}}
  to_airflow: {after: choose, bash: 'echo {{ outputs.print }} > $ROOT/out'}
  elsewhere: {after: choose, bash: 'true'}
---
dag: bystander
tasks:
  print: {bash: 'echo /opt/airflow {{ var.json.model.max_tokens }}'}
";
    let builder = Pitot::builder().dags(yaml).conn("dwh", "postgres://airflow:airflow@db.invalid/dwh");
    let pitot = builder.env("PITOT_VAR_MODEL", r#"{"max_tokens": 4096}"#).start().await;

    let run = pitot.run_once("user").await;
    assert_succeeded(&run);
    assert_eq!(tasks_in(&run, "skipped"), ["elsewhere"]);
    assert_eq!(run["tasks"]["print"]["output"], "***");
    assert_eq!(pitot.logs("user", "r", "print").await, "***\n");
    assert_eq!(pitot.lines("out"), ["airflow"]);

    assert_eq!(pitot.run_once("bystander").await["tasks"]["print"]["output"], "/opt/airflow 4096");
    assert_eq!(pitot.logs("bystander", "r", "print").await, "/opt/airflow 4096\n");
    assert_mentions(&pitot.says("variables get model").await, &["4096"]);
    assert_eq!(pitot.get("/api/v1/connections/dwh").await.success().body["login"], "airflow");
}

#[tokio::test]
async fn text_that_looks_like_a_token_stays_as_it_is() {
    let yaml = "dag: d\ntriggered_by: in\ntasks: {t: {bash: 'echo \"$GIVEN\" | tee $ROOT/out', env: {GIVEN: '{{ event.extra.given }}'}}}";
    let pitot = Pitot::builder().dags(yaml).start().await;
    let given = format!("<sealed:{}> <sealed:>", "A".repeat(40));

    pitot.publish(json!({"dataset": "in", "extra": {"given": given}})).await;

    let run_id = pitot.wait_for_runs("d", 1, "success").await[0]["run_id"].clone();
    let run = pitot.run("d", text(&run_id)).await;
    assert_eq!(run["events"][0]["extra"]["given"], given);
    assert_eq!(run["tasks"]["t"]["output"], given);
    assert_eq!(pitot.lines("out"), [given]);
}

#[tokio::test]
async fn the_limit_of_a_conf_counts_its_secrets_as_they_were_given() {
    let builder = Pitot::builder().dags("dag: d\ntasks: {t: {bash: 'true'}}");
    let pitot = builder.env("PITOT_VAR_API_KEY", MARKER).start().await;
    let start = |count: usize| json!({"conf": {"keys": vec![MARKER; count]}});

    pitot.post("/api/v1/dags/d/runs", start(10_000)).await.success();
    let refusal = pitot.post("/api/v1/dags/d/runs", start(11_000)).await;

    assert_eq!(refusal.status, 400);
    assert_mentions(&refusal.text, &["conf is 132010 bytes"]);
}

#[tokio::test]
async fn a_webhook_task_sends_the_secret_that_its_log_and_output_hide() {
    let hook = pitot_integration_tests::StubHttp::start();
    let yaml = "dag: d\ntasks:\n  t: {webhook: {conn: hook, url: /, json: {key: '{{ var.value.api_token }}'}}}\n";
    let secret = "token-0123456789";
    let pitot = Pitot::builder().dags(yaml).conn("hook", &hook.url()).env("PITOT_VAR_API_TOKEN", secret).start().await;
    hook.answer_all(pitot_integration_tests::Reply::ok());

    let run = pitot.run_once("d").await;

    assert_eq!(hook.requests()[0].json(), json!({"key": secret}));
    assert_eq!(run["tasks"]["t"]["output"], json!({"key": "***"}));
    assert!(!pitot.logs("d", "r", "t").await.contains(secret));
}
