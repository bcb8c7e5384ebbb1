//! kill -9, and then a restart.

use chrono::TimeDelta;
use pitot_integration_tests::{Shape, on_each_shape};
use serde_json::{Value, json};

use super::support::{PROCESS_TREE, TREE_SIZE, assert_mentions, items, text, time, wait_for_deaths, wait_for_item};

on_each_shape!(
    a_running_task_is_retried_or_failed_and_leaves_no_process,
    waits_resume_with_their_deadlines_and_see_what_came_meanwhile,
    a_retry_keeps_its_delay,
);

async fn a_running_task_is_retried_or_failed_and_leaves_no_process(shape: Shape) {
    let yaml = "
dag: etl
tasks:
  done: {bash: echo done >> $ROOT/out}
  retried: {after: done, bash: test $PITOT_TRY = 2 || $ROOT/tree, retries: 1, retry_delay: 10ms}
  lost: {after: done, bash: $ROOT/tree}
  waiting_for_a_slot: {after: done, bash: echo later >> $ROOT/out, priority_weight: -1}
";
    let mut pitot = shape.pitot().dags(yaml).file("tree", PROCESS_TREE).arg("--slots").arg("2").start().await;
    let run_id = pitot.trigger("etl", json!({})).await;
    let pids = pitot.gate("tree").wait_for_arrivals(2 * TREE_SIZE).await;

    pitot.kill9().await;
    wait_for_deaths(&pids).await;
    pitot.start().await;

    let tasks = pitot.wait_for_run("etl", &run_id, "failed").await["tasks"].take();
    let ending = |task: &str| json!([tasks[task]["state"], tasks[task]["try"]]);
    assert_eq!(ending("retried"), json!(["success", 2]));
    assert_eq!(ending("lost"), json!(["failed", 1]));
    assert_mentions(text(&tasks["lost"]["note"]), &["worker", "restarted"]);
    assert_eq!(pitot.lines("out"), ["done", "later"]);
    assert_eq!(pitot.gate("tree").arrivals(), pids);
}

async fn waits_resume_with_their_deadlines_and_see_what_came_meanwhile(shape: Shape) {
    let yaml = "
dag: patient
default_args: {poke_interval: 50ms, timeout: 1h}
tasks:
  meanwhile: {wait_file: $ROOT/meanwhile}
  afterwards: {wait_file: $ROOT/afterwards}
  upstream: {wait_task: {dag: other, match: latest}}
  far: {wait_time: {delta: 30m, from: task_start}}
  near: {wait_time: {delta: 2s, from: task_start}}
---
dag: other
tasks:
  noop: {empty: true}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    let run_id = pitot.trigger("patient", json!({})).await;
    let is_checked = |task: &'static str| move |wait: &Value| wait["task"] == task && !wait["checked_at"].is_null();
    let promise = |wait: Value| json!([wait["since"], wait["deadline"], wait["seeks"]]);
    let mut promises = Vec::new();
    for task in ["afterwards", "upstream", "far"] {
        promises.push((task, promise(wait_for_item(&pitot, "waits", is_checked(task)).await)));
    }
    let began = time(&pitot.run("patient", &run_id).await["tasks"]["near"]["started_at"]);

    pitot.kill9().await;
    pitot.write("meanwhile", "");
    pitot.start().await;

    for (task, before) in promises {
        assert_eq!(promise(wait_for_item(&pitot, "waits", is_checked(task)).await), before, "{task}");
    }
    pitot.write("afterwards", "");
    pitot.trigger("other", json!({})).await;
    for task in ["meanwhile", "afterwards", "upstream", "near"] {
        assert_eq!(pitot.wait_for_task("patient", &run_id, task, "success").await["tasks"][task]["try"], 1, "{task}");
    }
    let near = pitot.run("patient", &run_id).await["tasks"]["near"].take();
    assert_eq!(time(&near["output"]["target"]), began + TimeDelta::seconds(2));
    assert!(time(&near["ended_at"]) >= began + TimeDelta::seconds(2));
    assert_eq!(items(&pitot, "waits").await.len(), 1);
}

async fn a_retry_keeps_its_delay(shape: Shape) {
    let yaml = "{dag: etl, tasks: {flaky: {bash: test $PITOT_TRY = 2, retries: 1, retry_delay: 2s}}}";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    let mut stream = pitot.stream(None).await;
    let run_id = pitot.trigger("etl", json!({})).await;
    stream.until("the first try to fail", |event| event.data["type"] == "pitot.task.up_for_retry").await;

    pitot.crash_and_restart().await;

    pitot.wait_for_run("etl", &run_id, "success").await;
    let task = pitot.get(&pitot.task_path("etl", &run_id, "flaky")).await.success().body;
    assert_eq!(task["try"], 2);
    assert!(time(&task["started_at"]) - time(&task["past_tries"][0]["ended_at"]) >= TimeDelta::seconds(2));
}
