//! Stopping on a signal.

use pitot_integration_tests::{Pitot, Shape, Signal, on_each_shape};
use serde_json::json;

use super::support::{PROCESS_TREE, TREE_SIZE, assert_mentions, text, wait_for_health};

const STUBBORN: &str = "
dag: long
tasks:
  work:
    bash: test $PITOT_TRY = 2 || $ROOT/tree
    retries: 1
    retry_delay: 10ms
";

on_each_shape!(running_tasks_may_finish_and_the_rest_is_left_for_the_next_start);

async fn running_tasks_may_finish_and_the_rest_is_left_for_the_next_start(shape: Shape) {
    let yaml = "
dag: etl
tasks:
  first: {bash: $ROOT/gate first; echo first | tee -a $ROOT/out}
  second: {after: first, bash: echo second >> $ROOT/out}
  flag: {wait_file: $ROOT/flag, poke_interval: 50ms}
";
    let mut pitot = shape.pitot().dags(yaml).env("PITOT_GRACE", "forever").start().await;
    let run_id = pitot.trigger("etl", json!({})).await;
    pitot.gate("first").wait_for_arrivals(1).await;
    let _subscriber = pitot.stream(None).await;

    pitot.signal(Signal::TERM);
    wait_for_health(&pitot, 503).await;
    pitot.gate("first").open();
    assert!(pitot.wait_for_exit().await.success());
    assert_eq!(pitot.lines("out"), ["first"]);

    pitot.write("flag", "");
    pitot.start().await;
    let run = pitot.wait_for_run("etl", &run_id, "success").await;
    assert!(run["tasks"].as_object().unwrap().values().all(|task| task["try"] == 1), "{run:#}");
    assert_eq!(pitot.lines("out"), ["first", "second"]);
    assert_eq!(pitot.logs("etl", &run_id, "first").await, "first\n");
}

#[tokio::test]
async fn a_task_that_outlasts_the_grace_is_killed_and_retried() {
    let mut pitot =
        Pitot::builder().dags(STUBBORN).file("tree", PROCESS_TREE).env("PITOT_GRACE", "100ms").start().await;
    let run_id = pitot.trigger("long", json!({})).await;
    pitot.gate("tree").wait_for_arrivals(TREE_SIZE).await;

    assert!(pitot.terminate().await.success());
    assert_eq!(pitot.gate("tree").waiting(), 0);

    pitot.start().await;
    pitot.wait_for_run("long", &run_id, "success").await;
    let task = pitot.get(&pitot.task_path("long", &run_id, "work")).await.success().body;
    assert_eq!(task["try"], 2);
    assert_mentions(text(&task["past_tries"][0]["note"]), &["worker"]);
}

#[tokio::test]
async fn a_second_signal_ends_the_grace() {
    let mut pitot =
        Pitot::builder().dags(STUBBORN).file("tree", PROCESS_TREE).env("PITOT_GRACE", "forever").start().await;
    pitot.trigger("long", json!({})).await;
    pitot.gate("tree").wait_for_arrivals(TREE_SIZE).await;

    pitot.signal(Signal::INT);
    wait_for_health(&pitot, 503).await;
    assert_eq!(pitot.gate("tree").waiting(), TREE_SIZE);
    pitot.signal(Signal::INT);

    assert!(pitot.wait_for_exit().await.success());
    assert_eq!(pitot.gate("tree").waiting(), 0);
}
