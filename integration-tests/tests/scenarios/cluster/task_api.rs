//! `pitot run-attempt` runs a task with nothing but a server's URL and the token of one attempt.

use std::convert::identity;

use pitot_integration_tests::{Answer, GitRemote, Signal, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::own_executor::OwnExecutor;
use super::support::*;
use crate::airflow::support::{python, with_airflow, with_airflow_2};
use crate::scheduling::secrets::{MARKER, assert_clean, assert_clean_at_rest};
use crate::scheduling::support::{Shorthands, assert_failed, assert_succeeded};

const GATED: &str = "
dag: d
tasks:
  t: {bash: 'echo before; $ROOT/gate first; seq 30000; $ROOT/gate second; echo after'}
";

const PASSING_SECRETS: &str = r#"
dag: d
tasks:
  make:
    bash: |
      echo "short: {{ conn.short.password }}"
      echo "never named: $(cat $ROOT/unnamed)"
      echo "{{ conn.dwh.password }} {{ dag_run.conf.given }} $(cat $ROOT/unnamed) $PGPASSWORD"
  each:
    after: make
    expand: ["{{ outputs.make }}", null]
    bash: 'echo "{{ item }}" >> $ROOT/items; echo used before: tiger'
  query: {after: each, sql: {conn: own, query: "SELECT 6 * 7 AS answer"}}
  start: {after: query, trigger_dag: {dag: other, run_id: started, conf: {passed: "{{ outputs.make }}"}}}
  slow: {after: start, bash: '$ROOT/gate never', execution_timeout: 100ms}
---
dag: other
tasks: {noop: {empty: true}}
"#;

#[tokio::test]
async fn native_tasks_get_their_secrets_in_a_pod_and_nobody_else_does() {
    let mut cluster = OwnExecutor::start(|home| {
        home.dags(PASSING_SECRETS)
            .conn("dwh", &format!("postgres://etl:{MARKER}1@db.invalid/dwh"))
            .conn("short", "postgres://scott:tiger@db.invalid/dwh")
            .conn("own", "sqlite://$ROOT/own.db")
            .env("PITOT_VAR_GIVEN_PASSWORD", &format!("{MARKER}2"))
            .env("PITOT_VAR_UNNAMED_PASSWORD", &format!("{MARKER}3"))
            .file("unnamed", &format!("{MARKER}3"))
            .file("own.db", "")
    })
    .await;
    cluster.trigger("d", json!({"run_id": "r", "conf": {"given": format!("{MARKER}2")}})).await;

    // One attempt counts the instances of `each`, and two run them.
    let run = cluster.run_in_pods("d", 7, |image| image.env("PGPASSWORD", &format!("{MARKER}4"))).await;

    assert_eq!(run["tasks"]["make"]["output"], "*** *** *** ***", "{run:#}");
    let passed = format!("{MARKER}1 {MARKER}2 {MARKER}3 {MARKER}4");
    assert_eq!(sorted(cluster.lines("items")), sorted([passed, "None".to_owned()]));
    assert_eq!(cluster.logs("d", "r", "make").await, "short: ***\nnever named: ***\n*** *** *** ***\n");
    assert_eq!(cluster.logs("d", "r", "each[0]").await, "used before: ***\n");
    let ran = cluster.get(&format!("{}/rendered?try=1", cluster.task_path("d", "r", "make"))).await.success();
    assert_mentions(text(&ran.body["bash"]), &["short: ***", "never named"]);
    assert_clean("the record of what ran", &ran.text);
    assert_eq!(run["tasks"]["query"]["output"], json!([{"answer": 42}]));
    assert_eq!(cluster.run("other", "started").await["conf"], json!({"passed": "*** *** *** ***"}));
    assert_failed(&run, "slow", &["timed out after 100ms"]);
    assert_mentions(&cluster.logs("d", "r", "slow").await, &["[pitot] Failed: timed out"]);
    assert_clean("the run", &run.to_string());
    assert_clean_at_rest(&cluster.shape, &cluster.server).await;
}

#[tokio::test]
async fn a_token_serves_one_process_of_one_attempt_and_nothing_else() {
    let mut cluster = OwnExecutor::start(|home| home.dags(GATED)).await;
    cluster.begin("d", "r").await;
    let token = cluster.next_token().await;
    let first = cluster.pod(&token, identity);
    let tasks = cluster.gate("first").wait_for_arrivals(1).await;

    let second = cluster.pod(&token, identity).wait().await.exit_code(1);
    assert_mentions(&second.stderr, &["another process has already started this attempt"]);
    let mistyped = cluster.pod(&token[..token.len() - 1], identity).wait().await.exit_code(1);
    assert_mentions(&mistyped.stderr, &["needs the token of an attempt"]);

    let as_pod = cluster.with_token(Some(&token));
    let forged = json!({"value": {"skipped": {"reason": "forged"}}, "secrets": []});
    assert_problem(&as_pod.post("/api/v1/attempt/outcome", forged).await, 403, "only the process that has started");
    assert_problem(&as_pod.get("/api/v1/dags").await, 401, "the token is wrong");
    assert_problem(&as_pod.post("/api/v1/events", order("1")).await, 401, "the token is wrong");
    assert_problem(&cluster.get("/api/v1/attempt").await, 401, "needs the token of an attempt");

    let old_image = json!({"process": "old", "version": "0.0"});
    assert_problem(&as_pod.post("/api/v1/attempt/start", old_image).await, 400, "update the pod's image");

    // The task runs again, as another attempt. The first pod finds out by itself that it is stale.
    cluster.post(&format!("{}/clear", cluster.run_path("d", "r")), json!({})).await.success();
    assert_problem(&as_pod.get("/api/v1/attempt").await, 410, "not running");
    let next_token = cluster.next_token().await;
    assert_problem(&as_pod.get("/api/v1/attempt").await, 410, "not running");
    first.wait().await.success();
    wait_for_deaths(&tasks).await;

    // SIGTERM stops a task too. The pod sends its log, and leaves the outcome to its executor.
    let mut next = cluster.pod(&next_token, identity);
    let tasks = cluster.gate("first").wait_for_arrivals(2).await;
    next.signal(Signal::TERM);
    next.wait().await.exit_code(143);
    wait_for_deaths(&tasks).await;
    assert_eq!(cluster.logs("d", "r", "t").await.lines().next(), Some("before"));
    assert_eq!(cluster.run("d", "r").await["tasks"]["t"]["state"], "running");
}

/// Starts the next attempt in the test's own name, and returns a function that posts to its routes.
async fn start_by_hand(cluster: &mut OwnExecutor) -> impl AsyncFn(&str, Value) -> Answer + use<> {
    let token = cluster.next_token().await;
    let client = cluster.with_token(Some(&token));
    let post = async move |route: &str, body: Value| {
        let request = client.request(Method::POST, &format!("/api/v1/attempt/{route}"));
        Answer::to(request.header("Pitot-Process", "test").json(&body)).await
    };
    let version = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    post("start", json!({"process": "test", "version": version})).await.success();
    post
}

fn request(value: Value) -> Value {
    json!({"value": value, "secrets": []})
}

#[tokio::test]
async fn a_native_task_may_ask_only_for_what_its_operator_uses() {
    let mut cluster = OwnExecutor::start(|home| home.dags(GATED).env("PITOT_VAR_REGION", "north")).await;
    cluster.begin("d", "r").await;
    let post = start_by_hand(&mut cluster).await;

    let region = post("requests", request(json!({"variable": {"key": "region"}}))).await.success();
    assert_eq!(region.body["value"], "north");
    for refused in [
        json!({"list": {"connection_ids": {}}}),
        json!({"set_variable": {"key": "region", "value": "south"}}),
        json!({"change": {"pause": {"dag": "d", "paused": true}}}),
    ] {
        assert_problem(&post("requests", request(refused)).await, 422, "may not make this request");
    }
    assert_problem(&post("requests", request(json!({"everything": {}}))).await, 422, "unknown variant");
    assert_problem(&post("log", json!({"number": 100, "text": "x".repeat(70_000)})).await, 400, "up to 65536 bytes");
}

#[tokio::test]
async fn a_pod_loses_nothing_while_the_server_is_away() {
    let mut cluster = OwnExecutor::start(|home| home.dags(GATED)).await;
    cluster.begin("d", "r").await;
    let token = cluster.next_token().await;

    cluster.server.kill9().await;
    let pod = cluster.pod(&token, identity);
    eventually("the pod to miss the server", async || pod.stderr().contains("cannot reach").then_some(())).await;
    cluster.server.start().await;
    cluster.gate("first").wait_for_arrivals(1).await;

    // The task goes on to its end without a server.
    cluster.server.kill9().await;
    cluster.gate("first").open();
    let tasks = cluster.gate("second").wait_for_arrivals(1).await;
    cluster.gate("second").open();
    wait_for_deaths(&tasks).await;
    cluster.server.start().await;
    pod.wait().await.success();

    let run = cluster.run("d", "r").await;
    assert_eq!(run["tasks"]["t"]["state"], "success");
    assert_eq!(run["tasks"]["t"]["output"], "after");
    let numbers = String::from_iter((1..=30_000).map(|number| format!("{number}\n")));
    assert!(cluster.logs("d", "r", "t").await == format!("before\n{numbers}after\n"), "the log is not whole");
}

const USING_FILES: &str = r#"
dag: d
tasks:
  look:
    bash: |
      ./show.sh
      cd "{{ dag.folder }}"
      test "$PWD" != $ROOT/team/dags && test "$LIBRARY" = "$PWD/lib" || exit 1
      find .. -type f | LC_ALL=C sort
  call: {after: look, python: 'lib/work.py:answer'}
---
dataset: arrivals
watch: {file: inbox/*.csv}
"#;

#[tokio::test]
async fn a_pod_gets_the_code_and_the_variables_of_its_project_and_no_other_files() {
    let settings = "[projects.team]\ndags = 'team/dags'\nenv = { LIBRARY = '${PITOT_DAG_FOLDER}/lib' }";
    let mut cluster = OwnExecutor::start(|home| {
        home.file("pitot.toml", settings)
            .file("dags/of_another_project.txt", "")
            .file("team/dags/main.yaml", USING_FILES)
            .file("team/dags/show.sh", "#!/bin/sh\necho shown")
            .file("team/dags/lib/work.py", "def answer():\n    return 42")
            .file("team/dags/inbox/first.csv", "")
            .file("team/dags/.env", "")
            .file("team/dags/cluster.conf", "")
            .flag("--kubeconfig", "$ROOT/team/dags/cluster.conf")
            .file("team/plugins/own.py", "")
            .file("team/notes.txt", "")
    })
    .await;
    wait_for_item(&cluster, "dags", |dag| dag["dag"] == "d").await;
    cluster.begin("d", "r").await;

    let run = cluster.run_in_pods("d", 2, identity).await;

    assert_succeeded(&run);
    let files = "../dags/lib/work.py\n../dags/main.yaml\n../dags/show.sh\n../plugins/own.py\n";
    assert_eq!(cluster.logs("d", "r", "look").await, format!("shown\n{files}"));
    assert_eq!(run["tasks"]["call"]["output"], 42);

    let dump = std::fs::File::create(cluster.path("team/dags/dump.bin")).unwrap();
    dump.set_len(300 << 20).unwrap();
    cluster.begin("d", "large").await;
    let token = cluster.next_token().await;
    cluster.pod(&token, identity).wait().await.success();
    assert_failed(&cluster.ended("d", "large").await, "look", &["256 MiB", "dags/dump.bin"]);
}

#[tokio::test]
async fn a_pod_gets_the_commit_that_its_run_started_with() {
    let remote = GitRemote::start();
    let yaml = "dag: d\ntasks: {t: {bash: cat ../version.txt}}";
    remote.commit(&[("dags/main.yaml", yaml), ("version.txt", "first")]);
    let mut cluster = OwnExecutor::start(|home| home.file("pitot.toml", &remote.table("sales"))).await;
    wait_for_item(&cluster, "dags", |dag| dag["dag"] == "d").await;
    cluster.begin("d", "r").await;
    let token = cluster.next_token().await;
    let later = remote.commit(&[("dags/main.yaml", yaml), ("version.txt", "second")]);
    cluster.wait_for_commit("sales", &later).await;

    cluster.pod(&token, identity).wait().await.success();

    assert_eq!(cluster.ended("d", "r").await["tasks"]["t"]["output"], "first");
}

const TRIGGER: &str = "
from airflow.triggers.base import BaseTrigger, TriggerEvent
class AtOnce(BaseTrigger):
    def serialize(self):
        return 'at_once.AtOnce', {}
    async def run(self):
        yield TriggerEvent('fired')
";

const AIRFLOW_3: &str = "
from airflow.sdk import BaseHook
from at_once import AtOnce

class Deferring(BaseOperator):
    def __init__(self, given, **named):
        super().__init__(**named)
        self.given = given
    def execute(self, context):
        self.defer(trigger=AtOnce(), method_name='go_on', kwargs={'kept': self.given})
    def go_on(self, context, event, kept):
        print('kept', kept)
        table = context['ti'].xcom_pull(task_ids='make', key='table')
        seen = context['triggering_asset_events'][Asset('orders')][0].extra['n']
        note(event, kept, len(table), Variable.get('count'), seen)

with DAG('d', schedule=[Asset('orders')]):
    @task
    def make(ti):
        Variable.set('count', Variable.get('count', default='') + '1')
        assert Variable.get('count') == '1'
        ti.xcom_push('table', 'a,' * 600_000)
        return [BaseHook.get_connection('dwh').password]
    Deferring.partial(task_id='wait').expand(given=make())
";

#[tokio::test]
async fn airflow_tasks_pass_xcoms_map_and_defer_in_pods() {
    let mut cluster = OwnExecutor::start(|home| {
        with_airflow(home)
            .file("dags/main.py", &python(AIRFLOW_3))
            .file("dags/at_once.py", TRIGGER)
            .conn("dwh", &format!("postgres://etl:{MARKER}@db.invalid/dwh"))
    })
    .await;
    let _triggerer = cluster.role("triggerer").start().await;
    wait_for_item(&cluster, "dags", |dag| dag["dag"] == "d").await;
    cluster.publish(json!({"dataset": "orders", "extra": {"n": 7}})).await;

    // The attempts are: `make`, the count of the instances, the deferral, and the resumption.
    for _ in 0..4 {
        let token = cluster.next_token().await;
        cluster.pod(&token, with_airflow).wait().await.success();
    }

    let runs = cluster.wait_for_runs("d", 1, "success").await;
    assert_eq!(cluster.lines("out"), [format!("fired {MARKER} 1200000 1 7")]);
    assert_mentions(&cluster.logs("d", text(&runs[0]["run_id"]), "wait[0]").await, &["kept ***"]);
    assert_clean_at_rest(&cluster.shape, &cluster.server).await;
}

const AIRFLOW_2: &str = "
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable

with DAG('d', schedule=None):
    @task
    def pass_on(ti=None, dag_run=None):
        ti.xcom_push('region', Variable.get('region'))
        return [ti.xcom_pull(task_ids='pass_on', key='region'), dag_run.get_task_instance('pass_on').state]
    pass_on()
";

#[tokio::test]
async fn an_airflow_2_task_queries_its_tables_from_a_pod() {
    let mut cluster = OwnExecutor::start(|home| {
        with_airflow_2(home).file("dags/main.py", AIRFLOW_2).env("PITOT_VAR_REGION", "north")
    })
    .await;
    wait_for_item(&cluster, "dags", |dag| dag["dag"] == "d").await;
    cluster.begin("d", "r").await;

    let run = cluster.run_in_pods("d", 1, with_airflow_2).await;

    assert_succeeded(&run);
    assert_eq!(run["tasks"]["pass_on"]["output"], json!(["north", "running"]));

    // A pod sends a trigger again if the answer was lost. Only a new trigger finds that the run exists.
    cluster.trigger("d", json!({"run_id": "second"})).await;
    let post = start_by_hand(&mut cluster).await;
    for (number, answer) in [(0, Value::Null), (0, Value::Null), (1, json!("exists"))] {
        let run = json!({"run_id": "child", "logical_date": "2026-04-01T00:00:00Z", "partition": null, "conf": null});
        let trigger = json!({"trigger_once": {"dag": "d", "run": run, "reset": false, "number": number}});
        assert_eq!(post("requests", request(trigger)).await.success().body["value"], answer);
    }
}
