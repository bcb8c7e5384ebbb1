//! Trigger, pause, cancel, clear, mark and delete, through the CLI and the API.

use pitot_integration_tests::{Pitot, Reply, Shape, StubHttp, eventually, is_alive, on_each_shape};
use serde_json::{Value, json};

use super::support::*;

on_each_shape!(
    clearing_reruns_the_chosen_tasks_and_keeps_their_history,
    the_result_of_a_wait_that_was_cleared_is_ignored,
    cancelling_a_dag_ends_its_processes_and_its_backlog_for_good,
    marking_moves_a_run_on,
    runs_and_dags_can_be_deleted,
);

const CHAIN: &str = "
dag: chain
tasks:
  a: {bash: echo try $PITOT_TRY}
  b: {after: a, bash: test ! -e $ROOT/broken}
  c: {after: b, bash: 'true', outlets: {dataset: chained, partition: '{{ ds }}'}}
  aside: {bash: 'true'}
";

#[tokio::test]
async fn a_trigger_takes_an_id_a_date_and_conf_and_a_pause_holds_its_tasks() {
    let yaml = "
dag: greet
params: {name: world, mark: '!'}
tasks:
  first: {bash: $ROOT/gate first}
  say: {after: first, bash: 'echo {{ run_id }} {{ ds }} {{ params.name }}{{ params.mark }} >> $ROOT/out'}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    pitot.says(r#"runs trigger greet --run-id one --date 2026-03-01 --conf {"name":"Ada"}"#).await;
    assert_mentions(&pitot.refuses("runs trigger greet --run-id one").await, &["already has a run"]);
    assert_eq!(pitot.post("/api/v1/dags/greet/runs", json!({"run_id": "one"})).await.status, 409);
    assert_eq!(pitot.post("/api/v1/dags/greet/runs", json!({"logical_date": "soon"})).await.status, 400);
    pitot.trigger("greet", json!({"run_id": "two", "logical_date": "2026-03-02"})).await;
    assert_mentions(&pitot.says("why greet two").await, &["max_active_runs"]);

    pitot.gate("first").wait_for_arrivals(1).await;
    pitot.says("dags pause greet").await;
    pitot.gate("first").open();
    pitot.wait_for_task("greet", "one", "first", "success").await;
    assert_mentions(&pitot.says("why greet one say").await, &["paused"]);
    assert_mentions(&pitot.says("dags").await, &["paused"]);
    assert_eq!(pitot.run("greet", "one").await["tasks"]["say"]["try"], 0);

    pitot.says("dags unpause greet").await;
    assert_eq!(pitot.wait_for_lines("out", 2).await, ["one 2026-03-01 Ada!", "two 2026-03-02 world!"]);
}

async fn clearing_reruns_the_chosen_tasks_and_keeps_their_history(shape: Shape) {
    let mut pitot = shape.pitot().dags(CHAIN).file("broken", "").start().await;
    assert_eq!(tasks_in(&pitot.run_once("chain").await, "upstream_failed"), ["c"]);
    assert_mentions(&pitot.says("why chain r c").await, &["b is failed"]);
    pitot.remove("broken");
    pitot.restart().await;

    assert_eq!(pitot.json("runs clear chain r --only-failed --dry-run").await["tasks"], json!(["b", "c"]));
    assert_eq!(pitot.run("chain", "r").await["state"], "failed");
    for (arguments, [a, b, c, aside]) in [
        ("--only-failed", [1, 2, 1, 1]),
        ("b", [1, 3, 1, 1]),
        ("b --upstream", [2, 4, 1, 1]),
        ("b --downstream", [2, 5, 2, 1]),
    ] {
        pitot.says(&format!("tasks clear chain r {arguments}")).await;
        let run = pitot.ended("chain", "r").await;
        assert_succeeded(&run);
        assert_eq!(of_tasks(&run, "try"), json!({"a": a, "b": b, "c": c, "aside": aside}), "{arguments}");
    }
    pitot.post("/api/v1/dags/chain/runs/r/clear", json!({})).await.success();
    assert_eq!(of_tasks(&pitot.ended("chain", "r").await, "try"), json!({"a": 3, "b": 6, "c": 3, "aside": 2}));

    let history = pitot.json("tasks show chain r b").await;
    assert_eq!(column(&list(&history["past_tries"])[..2], "state"), json!(["failed", "success"]));
    assert_mentions(&pitot.says("logs chain r a --try 2").await, &["try 2"]);
    assert_mentions(&pitot.says("logs chain r a").await, &["try 3"]);
    assert_mentions(&pitot.refuses("tasks clear chain r asid").await, &["no task", "aside"]);
}

#[tokio::test]
async fn a_cleared_run_takes_the_latest_version_unless_told_not_to() {
    let version = |word: &str| format!("dag: d\ndescription: {word}\ntasks:\n  t:\n    bash: echo {word} >> $ROOT/out");
    let pitot = Pitot::builder().dags(&version("old")).start().await;
    pitot.run_once("d").await;
    pitot.write("dags/main.yaml", &version("mended"));
    pitot.wait_until_says("dags show d", "mended").await;

    for command in
        ["runs clear d latest --latest-version=false", "runs clear d latest", "runs clear d latest --latest-version"]
    {
        pitot.says(command).await;
        pitot.ended("d", "r").await;
    }
    assert_eq!(pitot.lines("out"), ["old", "old", "mended", "mended"]);
}

async fn the_result_of_a_wait_that_was_cleared_is_ignored(shape: Shape) {
    let service = StubHttp::start();
    service.answer_next([Reply::ok().text("done")]);
    service.stall();
    let yaml = "
dag: d
tasks:
  ready:
    wait_http: {conn: service, url: '/try/{{ ti.try_number }}', condition: body == 'done'}
    poke_interval: 50ms
    timeout: 1h
";
    let pitot = shape.pitot().dags(yaml).conn("service", &service.url()).start().await;
    pitot.begin("d", "r").await;
    assert_eq!(service.wait_for_requests(1).await[0].path, "/try/1");
    let first = pitot.json("waits").await[0].clone();

    pitot.says("tasks clear d r ready").await;
    let is_waiting_again =
        |run: &Value| run["tasks"]["ready"]["state"] == "deferred" && run["tasks"]["ready"]["try"] == 2;
    pitot.wait_until_run("d", "r", "a second wait", is_waiting_again).await;
    service.answer_normally();
    eventually("five more checks", async || (service.count(|request| request.path == "/try/2") >= 5).then_some(()))
        .await;

    assert!(is_waiting_again(&pitot.run("d", "r").await));
    let waits = pitot.json("waits").await;
    assert_eq!(list(&waits).len(), 1);
    assert!(time(&waits[0]["deadline"]) > time(&first["deadline"]));
    service.answer_all(Reply::ok().text("done"));
    assert_eq!(pitot.wait_for_run("d", "r", "success").await["tasks"]["ready"]["try"], 2);
}

async fn wait_for_deaths(processes: &[u32]) {
    eventually("the processes to die", async || (!processes.iter().any(|&pid| is_alive(pid))).then_some(())).await;
}

async fn cancelling_a_dag_ends_its_processes_and_its_backlog_for_good(shape: Shape) {
    let yaml = "
dag: busy
triggered_by: a & b
schedule: '@yearly'
start_date: 2000-01-01
catchup: true
max_active_runs: 2
tasks:
  work:
    bash: $ROOT/gate work & (setsid $ROOT/gate work &); $ROOT/gate work
    retries: 5
    retry_delay: 10ms
---
{dag: other, tasks: {t: {bash: 'true'}}}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    let processes = pitot.gate("work").wait_for_arrivals(6).await;
    pitot
        .deliver(json!([event("a", "a1"), event("b", "b1"), event("a", "a2"), event("b", "b2"), event("a", "a3")]))
        .await;

    let plan = pitot.post("/api/v1/dags/busy/cancel", json!({"dry_run": true})).await.success().body;
    assert_eq!((&plan["runs"], &plan["events"]), (&json!(4), &json!(1)));
    assert!(plan["owed_runs"].as_u64() >= Some(23), "{plan}");
    assert_eq!(pitot.gate("work").waiting(), 6);
    assert_mentions(
        &pitot.says("dags cancel busy").await,
        &["cancelled 4 runs, 1 pending event", "owed scheduled runs"],
    );
    wait_for_deaths(&processes).await;

    pitot.crash_and_restart().await;
    pitot.deliver(event("b", "b3")).await;
    assert_succeeded(&pitot.run_once("other").await);
    assert_eq!(column(&pitot.runs("busy").await, "state"), json!(["failed", "failed", "failed", "failed"]));
    assert_eq!(pitot.gate("work").arrivals(), processes);
    assert_mentions(text(&pitot.entry("a3").await["fates"][0]["reason"]), &["cancelled"]);
}

#[tokio::test]
async fn cancelling_one_run_lets_the_next_begin() {
    let yaml = "
dag: d
tasks:
  work: {bash: '$ROOT/gate {{ run_id }}', retries: 3, retry_delay: 10ms}
  wait: {wait_dataset: never}
  cleanup: {after: work, trigger_rule: all_done, bash: touch $ROOT/cleaned}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    pitot.begin("d", "one").await;
    pitot.begin("d", "two").await;
    let first = pitot.gate("one").wait_for_arrivals(1).await;

    pitot.says("runs cancel d one").await;
    let second = pitot.gate("two").wait_for_arrivals(1).await;
    wait_for_deaths(&first).await;
    let run = pitot.run("d", "one").await;
    assert_eq!((&run["state"], &run["note"]), (&json!("failed"), &json!("cancelled")));
    assert_failed(&run, "work", &["cancelled"]);
    assert_mentions(&pitot.refuses("runs cancel d one").await, &["already ended"]);

    pitot.post("/api/v1/dags/d/runs/two/cancel", json!({})).await.success();
    wait_for_deaths(&second).await;
    assert_eq!(pitot.json("waits").await, json!([]));
    assert!(!pitot.path("cleaned").exists());
}

async fn marking_moves_a_run_on(shape: Shape) {
    let stuck = "{dag: stuck, tasks: {work: {bash: $ROOT/gate work}, next: {after: work, bash: touch $ROOT/went_on}}}";
    let pitot = shape.pitot().dags(CHAIN).file("dags/stuck.yaml", stuck).file("broken", "").start().await;
    assert_eq!(pitot.run_once("chain").await["state"], "failed");

    assert_mentions(
        &pitot.says("tasks mark chain r success b --dry-run").await,
        &["would have marked as success 1 task"],
    );
    pitot.says("tasks mark chain r success b").await;
    let run = pitot.wait_for_run("chain", "r", "success").await;
    assert_eq!(of_tasks(&run, "try"), json!({"a": 1, "b": 1, "c": 1, "aside": 1}));
    pitot.post("/api/v1/dags/chain/runs/r/mark", json!({"state": "failed", "tasks": ["c"]})).await.success();
    pitot.wait_for_run("chain", "r", "failed").await;
    pitot.says("runs mark chain r success").await;
    assert_eq!(tasks_in(&pitot.wait_for_run("chain", "r", "success").await, "success"), ["a", "aside", "b", "c"]);
    let emitted = pitot.json("events --dataset chained").await;
    assert_eq!(column(list(&emitted), "partition"), json!(["2026-03-01", "2026-03-01"]));

    for (count, state) in [(1, "failed"), (2, "success")] {
        pitot.begin("stuck", state).await;
        let processes = pitot.gate("work").wait_for_arrivals(count).await;
        pitot.says(&format!("runs mark stuck {state} {state}")).await;
        wait_for_deaths(&processes).await;
        assert_eq!(pitot.ended("stuck", state).await["state"], state);
    }
    assert!(!pitot.path("went_on").exists());
    assert_mentions(&pitot.refuses("runs mark chain r running").await, &["success or failed"]);
}

async fn runs_and_dags_can_be_deleted(shape: Shape) {
    let doomed = "{dag: doomed, tasks: {t: {bash: 'echo hello && $ROOT/gate {{ run_id }}'}}}";
    let mut pitot = shape.pitot().dags(CHAIN).file("dags/doomed.yaml", doomed).start().await;
    for run_id in ["one", "two", "three"] {
        pitot.begin("doomed", run_id).await;
        assert_mentions(&pitot.refuses(&format!("runs delete doomed {run_id}")).await, &["cancel it first"]);
        pitot.gate(run_id).open();
        pitot.wait_for_run("doomed", run_id, "success").await;
    }

    pitot.says("runs delete doomed one").await;
    pitot.delete("/api/v1/dags/doomed/runs/two").await.success();
    pitot.restart().await;
    assert_eq!(column(&pitot.runs("doomed").await, "run_id"), json!(["three"]));
    assert_eq!(pitot.get("/api/v1/dags/doomed/runs/one/tasks/t/logs").await.status, 404);
    assert_eq!(pitot.stats().await["runs"]["success"], 1);
    pitot.begin("doomed", "one").await;
    assert_eq!(pitot.ended("doomed", "one").await["tasks"]["t"]["try"], 1);

    assert_mentions(&pitot.refuses("dags delete doomed").await, &["doomed.yaml still defines"]);
    pitot.remove("dags/doomed.yaml");
    pitot.wait_until_says("dags", "missing").await;
    pitot.says("dags delete doomed").await;
    assert_eq!(column(list(&pitot.json("dags").await), "dag"), json!(["chain"]));
    assert_eq!(pitot.json("runs").await, json!([]));
}
