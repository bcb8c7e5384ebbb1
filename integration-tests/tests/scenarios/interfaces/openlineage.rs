//! Reports to an OpenLineage collector, on their own and beside those of Airflow's provider.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use pitot_integration_tests::{
    Pitot, PitotBuilder, Reply, Shape, StubHttp, eventually, eventually_ok, on_each_shape, openlineage_packages,
    venv_program,
};
use serde_json::{Value, json};

use crate::airflow::support::{with_airflow, with_airflow_2};
use crate::basics::support::output_of;
use crate::scheduling::support::{Shorthands, assert_mentions, assert_succeeded, text};

const KEY: &str = "the-key-of-the-collector";
const PASSWORD: &str = "correct-horse-battery";

const DAGS: &str = r#"
dataset: orders
watch: {file: $ROOT/inbox/*.csv}
---
dag: load
triggered_by: orders
tasks:
  ready: {wait_file: "$ROOT/flags/{{ partition }}/*.ok", poke_interval: 50ms}
  table: {sql: {conn: shop, query: CREATE TABLE totals (n)}}
  copy: {after: table, sql_copy: {from: {conn: shop, query: SELECT 1 AS n}, to: {conn: shop, table: totals}}}
  polled: {wait_command: "test -e $ROOT/polled || ! touch $ROOT/polled", poke_interval: 10ms}
  flaky:
    bash: "test -e $ROOT/tried || { touch $ROOT/tried; echo {{ var.value.db_password }} >&2; exit 3; }"
    retries: 1
    retry_delay: 10ms
  each: {bash: "true", expand: [a, b]}
  unneeded: {after: flaky, bash: "true", trigger_rule: all_failed}
  done: {empty: true, after: [ready, copy, polled, flaky, each], outlets: ["s3://lake/loaded/", summary]}
---
dag: stuck
tasks:
  hold: {bash: $ROOT/gate hold}
"#;

const AIRFLOW_FILE: &str = r#"
from datetime import datetime
from airflow import DAG
from airflow.datasets import Dataset
from airflow.hooks.base import BaseHook
from airflow.operators.bash import BashOperator

class Reads(BashOperator):
    def get_openlineage_facets_on_start(self):
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import InputDataset
        return OperatorLineage(inputs=[InputDataset(BaseHook.get_connection("shop").host, "orders")])

MACRO = "{{ macros.OpenLineageProviderPlugin.lineage_%s(task_instance) }}"
with DAG("d", schedule="@once", start_date=datetime(2026, 3, 1)):
    command = f"echo {MACRO % 'parent_id'} {MACRO % 'root_run_id'} >> $ROOT/out"
    Reads(task_id="t", bash_command=command, inlets=[Dataset("s3://lake/in")])
"#;

/// Returns the distinct events that Pitot has posted, and those of other producers, in order.
fn posted(collector: &StubHttp) -> (Vec<Value>, Vec<Value>) {
    let mut events = Vec::new();
    for request in collector.requests() {
        let event = request.json();
        if !events.contains(&event) {
            events.push(event);
        }
    }
    events.into_iter().partition(|event| text(&event["producer"]).starts_with("urn:pitot:"))
}

/// Returns the events of `job` that have the type `kind`.
fn matching<'a>(events: &'a [Value], job: &str, kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["job"]["name"] == job && event["eventType"] == kind).collect()
}

/// Waits until `count` runs of `dag` are reported as complete, and returns Pitot's events.
async fn wait_for_complete(collector: &StubHttp, dag: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} complete runs of {dag} at the collector"), async || {
        let (events, _) = posted(collector);
        let complete = matching(&events, dag, "COMPLETE").len();
        (complete == count).then_some(events)
    })
    .await
}

async fn wait_for_trouble(pitot: &Pitot, words: &str) {
    eventually_ok(&format!("{words:?} in the status"), async || {
        let troubles = pitot.try_get("/api/v1/status").await?["troubles"].to_string();
        if troubles.contains(words) { Ok(()) } else { Err(troubles) }
    })
    .await;
}

/// Returns, for each job, the types of the events of each of its runs.
fn courses(events: &[Value]) -> Value {
    let mut by_run = BTreeMap::<(&str, &str), Vec<&str>>::new();
    for event in events {
        let run = (text(&event["job"]["name"]), text(&event["run"]["runId"]));
        by_run.entry(run).or_default().push(text(&event["eventType"]));
    }
    let mut by_job = BTreeMap::<&str, Vec<String>>::new();
    for ((job, _), kinds) in by_run {
        let runs = by_job.entry(job).or_default();
        runs.push(kinds.join(" "));
        runs.sort();
    }
    json!(by_job)
}

/// Checks the events against the specification's schemas, and reads them with OpenLineage's Python client.
async fn assert_valid(pitot: &Pitot, events: &[Value]) {
    pitot.write("events.jsonl", &Vec::from_iter(events.iter().map(Value::to_string)).join("\n"));
    let mut python = Command::new(venv_program("python"));
    python.env_clear().env("PYTHONPATH", openlineage_packages());
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/openlineage/validate.py"));
    python.arg(pitot.path("events.jsonl"));
    assert_eq!(output_of(python).await.success().stdout.trim(), format!("{} valid events", events.len()));
}

on_each_shape!(lineage_outlasts_an_absent_collector_a_crash_and_a_refusal);

async fn lineage_outlasts_an_absent_collector_a_crash_and_a_refusal(shape: Shape) {
    let mut collector = StubHttp::start();
    collector.stop().await;
    let builder = shape.pitot().dags(DAGS).file("inbox/keep", "").file("flags/eu/a.ok", "").file("shop.db", "");
    let builder = builder.conn("shop", "sqlite://$ROOT/shop.db").env("PITOT_VAR_DB_PASSWORD", PASSWORD);
    let builder = builder.flag("--openlineage", &collector.url()).env("PITOT_OPENLINEAGE_NAMESPACE", "prod");
    let mut pitot = builder.env("PITOT_OPENLINEAGE_API_KEY", KEY).start().await;

    pitot.publish(json!({"dataset": "orders", "partition": "eu"})).await;
    pitot.wait_for_runs("load", 1, "success").await;
    wait_for_trouble(&pitot, "OpenLineage events are kept for later").await;

    // The collector comes back after a crash, and leaves the first event unanswered.
    pitot.kill9().await;
    collector.stall();
    collector.resume();
    pitot.start().await;
    collector.wait_for_requests(1).await;
    let parent_id = "019ca6b1-dc00-730f-bd30-21f36ff27745";
    let parent = json!({"parentRunId": parent_id, "parentJobNamespace": "old", "parentJobName": "up.start"});
    pitot.trigger("stuck", json!({"run_id": "r", "logical_date": "2026-03-01", "conf": {"openlineage": parent}})).await;
    pitot.wait_for_task("stuck", "r", "hold", "running").await;
    pitot.says("runs cancel stuck r").await;
    pitot.wait_for_run("stuck", "r", "failed").await;
    pitot.gate("hold").open();
    pitot.says("runs clear stuck r").await;
    pitot.wait_for_run("stuck", "r", "success").await;

    collector.answer_normally();
    collector.answer_with(|request| {
        let event = request.json();
        let is_refused = event["job"]["name"] == "load.table" && event["eventType"] == "START";
        is_refused.then(|| Reply::status(422).text(&format!("not for {KEY}")))
    });
    let events = wait_for_complete(&collector, "stuck", 1).await;

    let once = ["START COMPLETE"];
    let expected = json!({
        "load": once,
        "load.ready": once,
        "load.table": once,
        "load.copy": once,
        "load.polled": once,
        "load.flaky": ["START COMPLETE", "START FAIL"],
        "load.each": ["START COMPLETE", "START COMPLETE"],
        "load.done": once,
        "stuck": ["START ABORT", "START COMPLETE"],
        "stuck.hold": ["START ABORT", "START COMPLETE"],
    });
    assert_eq!(courses(&events), expected);
    assert_valid(&pitot, &events).await;

    let end_of = |job: &str| matching(&events, job, "COMPLETE")[0].clone();
    let outlets =
        json!([{"namespace": "pitot://prod", "name": "summary"}, {"namespace": "s3://lake", "name": "loaded"}]);
    assert_eq!(end_of("load")["inputs"], json!([{"namespace": "file", "name": pitot.path("inbox")}]));
    assert_eq!(end_of("load")["outputs"], outlets);
    assert_eq!(end_of("load.done")["outputs"], outlets);
    assert_eq!(end_of("load.ready")["inputs"], json!([{"namespace": "file", "name": pitot.path("flags/eu")}]));
    let database = format!("sqlite://{}", pitot.path("shop.db").display());
    assert_eq!(end_of("load.copy")["outputs"], json!([{"namespace": database, "name": "totals"}]));

    let facets = end_of("stuck.hold")["run"]["facets"].clone();
    assert_eq!(facets["parent"]["job"], json!({"namespace": "prod", "name": "stuck"}));
    assert_eq!(facets["parent"]["run"]["runId"], end_of("stuck")["run"]["runId"]);
    assert_eq!(facets["parent"]["root"]["run"]["runId"], parent_id);
    assert_eq!(facets["nominalTime"]["nominalStartTime"], "2026-03-01T00:00:00Z");
    let failure = matching(&events, "load.flaky", "FAIL")[0];
    assert_mentions(text(&failure["run"]["facets"]["errorMessage"]["message"]), &["3", "***"]);

    for request in collector.requests() {
        assert_eq!(request.path, "/api/v1/lineage");
        assert_eq!(request.header("authorization").unwrap(), format!("Bearer {KEY}"));
        assert!(!request.text().contains(PASSWORD));
    }
    assert!(pitot.metric("pitot_openlineage_refused_total").await > 0.0);
    wait_for_trouble(&pitot, "the collector answered 422").await;
    pitot.wait_for_log("START of load.table is refused").await;
    assert!(!pitot.log().contains(KEY));
}

#[tokio::test]
async fn lineage_passes_many_events_that_get_500_and_loses_none_to_an_outage() {
    let dags = "
dag: wide
tasks: {t: {empty: true, expand: '{{ range(55) | list }}'}}
---
dag: d
tasks: {a: {empty: true, outlets: [first]}, b: {empty: true, after: a, outlets: [second]}}
";
    let collector = StubHttp::start();
    collector.answer_with(|request| (request.json()["job"]["name"] == "wide.t").then(|| Reply::status(500)));
    let pitot = Pitot::builder().dags(dags).flag("--openlineage", &collector.url()).start().await;
    assert_succeeded(&pitot.run_once("wide").await);
    assert_succeeded(&pitot.run_once("d").await);
    wait_for_complete(&collector, "d", 1).await;
    assert_eq!(pitot.metric("pitot_openlineage_refused_total").await, 110.0);
    assert_eq!(collector.count(|request| request.json()["job"]["name"] == "d.a"), 2, "each is sent once");

    // The collector comes back with the end of a task, whose start it has failed on.
    collector.take_requests();
    let mut is_back = false;
    collector.answer_with(move |request| {
        is_back |= request.json()["eventType"] == "COMPLETE";
        (!is_back).then(|| Reply::status(500))
    });
    pitot.says("runs clear d r b").await;
    let events = wait_for_complete(&collector, "d", 1).await;
    let sent = Vec::from_iter(collector.requests().iter().map(|request| request.json()));
    let last_sent = &sent[sent.len() - 4..];
    assert_eq!(courses(last_sent), json!({"d": ["START COMPLETE"], "d.b": ["START COMPLETE"]}));
    let outputs = &matching(&events, "d", "COMPLETE")[0]["outputs"];
    assert_eq!(*outputs, json!([{"namespace": "pitot://default", "name": "second"}]), "only `b` has run again");
}

#[tokio::test]
async fn lineage_that_is_pruned_before_the_collector_returns_is_counted() {
    let mut collector = StubHttp::start();
    collector.stop().await;
    let builder = Pitot::builder().dags("{dag: d, tasks: {t: {bash: 'true'}}}").flag("--openlineage", &collector.url());
    let pitot = builder.flag("--retention", "1s").flag("--id-retention", "1s").start().await;
    for run_id in ["pruned", "newest"] {
        pitot.begin("d", run_id).await;
    }
    eventually("the first run to be pruned", async || (pitot.runs("d").await.len() == 1).then_some(())).await;

    collector.resume();
    pitot.wait_for_log("entries of the feed are lost").await;
    wait_for_trouble(&pitot, "OpenLineage events were lost").await;
    assert!(pitot.metric("pitot_openlineage_lost_total").await > 0.0);
}

#[tokio::test]
async fn lineage_from_the_provider_names_pitots_runs_on_airflow_2() {
    the_provider_names_pitots_runs(with_airflow_2(Pitot::builder())).await;
}

#[tokio::test]
async fn lineage_from_the_provider_names_pitots_runs_on_airflow_3() {
    the_provider_names_pitots_runs(with_airflow(Pitot::builder())).await;
}

/// Runs one task in a scheduled run, in a manual run of the same date, and in that run again after a clear.
async fn the_provider_names_pitots_runs(builder: PitotBuilder) {
    let collector = StubHttp::start();
    let builder = builder.file("dags/main.py", AIRFLOW_FILE).conn("shop", "postgres://db.invalid/shop");
    let builder = builder.env("PYTHONPATH", &openlineage_packages().to_string_lossy());
    let builder = builder.env("OPENLINEAGE_URL", &collector.url()).flag("--openlineage", &collector.url());
    let pitot = builder.flag("--openlineage-namespace", "prod").start().await;

    wait_for_complete(&collector, "d", 1).await;
    assert_succeeded(&pitot.run_once("d").await);
    pitot.says("runs clear d r").await;
    let events = wait_for_complete(&collector, "d", 3).await;
    let thrice = ["START COMPLETE"; 3];
    assert_eq!(courses(&events), json!({"d": thrice, "d.t": thrice}));

    let ids_of = |event: &Value| {
        let job = format!("{}/{}", text(&event["job"]["namespace"]), text(&event["job"]["name"]));
        format!("{job}/{} {}", text(&event["run"]["runId"]), text(&event["run"]["facets"]["parent"]["run"]["runId"]))
    };
    let starts = matching(&events, "d.t", "START");
    let own_ids = BTreeSet::from_iter(starts.iter().copied().map(ids_of));
    let (_, providers) = posted(&collector);
    assert_eq!(BTreeSet::from_iter(providers.iter().map(ids_of)), own_ids, "the provider's events");
    assert_eq!(BTreeSet::from_iter(pitot.lines("out")), own_ids, "the provider's macros");
    assert_eq!(starts[0]["inputs"], json!([{"namespace": "s3://lake", "name": "in"}]));
    assert_eq!(providers[0]["inputs"][0]["namespace"], "db.invalid", "the provider can look up a connection");
}
