//! Retries, timeouts, and tasks that depend on the previous run.

use chrono::TimeDelta;
use pitot_integration_tests::{Pitot, Shape, eventually, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(retries_back_off_and_keep_their_count_through_a_crash, a_task_waits_for_its_past);

async fn retries_back_off_and_keep_their_count_through_a_crash(shape: Shape) {
    let yaml = "
dag: flaky
tasks:
  t: {bash: 'test $PITOT_TRY = 4', retries: 5, retry_delay: 100ms, retry_exponential_backoff: true, max_retry_delay: 2s}
---
dag: hopeless
tasks:
  t: {bash: 'echo no luck on try $PITOT_TRY >&2; exit 3', retries: 1, retry_delay: 3s}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    assert_succeeded(&pitot.run_once("flaky").await);
    let task = pitot.json("tasks show flaky r t").await;
    let tries = [list(&task["past_tries"]), std::slice::from_ref(&task)].concat();
    assert_eq!(column(&tries, "try"), json!([1, 2, 3, 4]));
    for (pair, pause) in tries.windows(2).zip([100, 200, 400]) {
        assert!(
            time(&pair[1]["started_at"]) - time(&pair[0]["ended_at"]) >= TimeDelta::milliseconds(pause),
            "{pair:?}"
        );
    }

    pitot.begin("hopeless", "r").await;
    pitot.wait_until_run("hopeless", "r", "a failed try", |run| run["tasks"]["t"]["note"].is_string()).await;
    pitot.crash_and_restart().await;
    assert_eq!(pitot.ended("hopeless", "r").await["tasks"]["t"]["try"], 2);
    let task = pitot.json("tasks show hopeless r t").await;
    assert_mentions(text(&task["past_tries"][0]["note"]), &["exit code 3", "no luck on try 1"]);
    assert!(time(&task["started_at"]) - time(&task["past_tries"][0]["ended_at"]) >= TimeDelta::seconds(3));
}

#[tokio::test]
async fn timeouts_end_a_try_or_a_whole_run() {
    let yaml = "
dag: slow_task
tasks:
  t: {bash: $ROOT/gate never, execution_timeout: 500ms, retries: 1, retry_delay: 10ms}
---
dag: slow_run
dagrun_timeout: 1s
tasks:
  t: {bash: $ROOT/gate never, retries: 3}
  wait: {wait_dataset: never}
  later: {after: t, empty: true, trigger_rule: all_done}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    let (slow_task, slow_run) = tokio::join!(pitot.run_once("slow_task"), pitot.run_once("slow_run"));

    assert_failed(&slow_task, "t", &["500ms", "execution_timeout"]);
    assert_eq!(slow_task["tasks"]["t"]["try"], 2);
    assert_eq!(slow_run["state"], "failed");
    assert_mentions(text(&slow_run["note"]), &["dagrun_timeout"]);
    assert_eq!(tasks_in(&slow_run, "skipped"), ["later", "t", "wait"]);
    assert!(time(&slow_run["ended_at"]) - time(&slow_run["started_at"]) >= TimeDelta::seconds(1));
    eventually("the processes to die", async || (pitot.gate("never").waiting() == 0).then_some(())).await;
}

async fn a_task_waits_for_its_past(shape: Shape) {
    let yaml = "
dag: d
max_active_runs: 2
tasks:
  cumulative: {bash: 'test ! -e $ROOT/broken', depends_on_past: true}
  stage: {bash: 'true', wait_for_downstream: true}
  load: {after: stage, bash: 'test ! -e $ROOT/broken'}
  free: {bash: 'true'}
";
    let mut pitot = shape.pitot().dags(yaml).file("broken", "").start().await;
    assert_eq!(tasks_in(&pitot.run_once("d").await, "failed"), ["cumulative", "load"]);
    pitot.remove("broken");

    pitot.trigger("d", json!({"run_id": "next", "logical_date": "2026-03-02"})).await;
    pitot.wait_for_task("d", "next", "free", "success").await;
    pitot.crash_and_restart().await;
    assert_mentions(
        &pitot.wait_until_says("why d next cumulative", "failed").await,
        &["depends on the past", "in run r"],
    );
    assert_mentions(&pitot.says("why d next stage").await, &["load", "failed"]);
    assert_eq!(tasks_in(&pitot.run("d", "next").await, "none"), ["cumulative", "load", "stage"]);

    pitot.says("tasks clear d r cumulative").await;
    assert_eq!(tasks_in(&pitot.wait_for_task("d", "next", "cumulative", "success").await, "none"), ["load", "stage"]);
    pitot.says("tasks mark d r success load").await;
    pitot.wait_for_run("d", "next", "success").await;
}
