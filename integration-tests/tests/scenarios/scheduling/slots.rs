//! Pools, priorities, queues and the limits on what runs at once.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(a_pool_limits_its_tasks_and_can_be_resized, a_task_waits_for_a_worker_of_its_queue);

async fn a_pool_limits_its_tasks_and_can_be_resized(shape: Shape) {
    let yaml = "
dag: d
default_args: {pool: warehouse}
tasks:
  wide: {bash: $ROOT/gate work, pool_slots: 2, priority_weight: 3}
  first: {bash: $ROOT/gate work, priority_weight: 2}
  second: {bash: $ROOT/gate work}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    let pools = pitot.json("pools").await;
    assert_eq!((column(list(&pools), "name"), &pools[0]["slots"]), (json!(["default_pool"]), &json!(128)));
    pitot.begin("d", "r").await;
    pitot.wait_until_says("why d r wide", "pitot pools set warehouse").await;

    pitot.says("pools set warehouse 0 Sessions").await;
    pitot.restart().await;
    assert_mentions(&pitot.says("pools").await, &["warehouse", "Sessions"]);
    pitot.says("pools set warehouse 3").await;
    pitot.gate("work").wait_for_arrivals(2).await;
    assert_eq!(tasks_in(&pitot.run("d", "r").await, "scheduled"), ["second"]);
    assert_mentions(&pitot.says("why d r second").await, &["pool warehouse is full"]);
    assert_eq!(pitot.get("/api/v1/pools").await.body["items"][1]["used"], 3);

    pitot.put("/api/v1/pools/warehouse", json!({"slots": -1})).await.success();
    pitot.gate("work").wait_for_arrivals(3).await;
    pitot.gate("work").open();
    pitot.wait_for_run("d", "r", "success").await;
    assert_eq!(column(list(&pitot.json("pools").await), "used"), json!([0, 0]));

    pitot.says("pools delete warehouse").await;
    assert_eq!(pitot.delete("/api/v1/pools/warehouse").await.status, 404);
    assert_mentions(&pitot.refuses("pools delete default_pool").await, &["not deleted"]);
    assert_mentions(&pitot.refuses("pools set warehouse -2").await, &["-1 for unlimited"]);
}

#[tokio::test]
async fn the_higher_weight_goes_first_and_then_the_earlier_date() {
    let yaml = "
x-note: &note echo $PITOT_TASK {{ ds }} >> $ROOT/out
dag: d
max_active_runs: 2
default_args: {pool: narrow}
tasks:
  modest: {bash: *note, priority_weight: 2}
  urgent: {bash: *note, priority_weight: 50}
  blocking: {bash: *note}
  absolute: {bash: *note, weight_rule: absolute}
  heavy: {after: [blocking, absolute], empty: true, priority_weight: 10, pool: default_pool}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    pitot.says("pools set narrow 0").await;
    for day in ["2026-03-02", "2026-03-01"] {
        pitot.trigger("d", json!({"logical_date": day})).await;
    }
    pitot.wait_for_runs("d", 2, "running").await;

    pitot.says("pools set narrow 1").await;

    let tasks = ["urgent", "blocking", "modest", "absolute"];
    let expected = tasks.map(|task| [format!("{task} 2026-03-01"), format!("{task} 2026-03-02")]);
    assert_eq!(pitot.wait_for_lines("out", 8).await, expected.concat());
}

async fn a_task_waits_for_a_worker_of_its_queue(shape: Shape) {
    let yaml = "{dag: d, tasks: {plain: {bash: 'true'}, train: {bash: 'true', queue: gpu}}}";
    let mut pitot = shape.pitot().dags(yaml).env("PITOT_QUEUES", "default").start().await;

    pitot.begin("d", "r").await;
    assert_eq!(tasks_in(&pitot.wait_for_task("d", "r", "plain", "success").await, "scheduled"), ["train"]);
    assert_mentions(&pitot.says("why d").await, &["train", "no worker serves queue gpu"]);

    pitot.set_env("PITOT_QUEUES", "default,gpu");
    pitot.restart().await;
    pitot.wait_for_run("d", "r", "success").await;
}

#[tokio::test]
async fn runs_and_tasks_stay_within_their_limits_but_waits_do_not_count() {
    let yaml = "
dag: d
max_active_runs: 2
max_active_tasks: 2
tasks:
  wait: {wait_dataset: go, priority_weight: 9}
  work: {expand: [1, 2, 3], bash: $ROOT/gate work}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    for run_id in ["one", "two", "three"] {
        pitot.begin("d", run_id).await;
    }

    pitot.gate("work").wait_for_arrivals(4).await;
    assert_eq!(column(&pitot.runs("d").await, "state"), json!(["running", "running", "queued"]));
    for run_id in ["one", "two"] {
        let run = pitot.run("d", run_id).await;
        assert_eq!((tasks_in(&run, "deferred"), tasks_in(&run, "scheduled")), (vec!["wait"], vec!["work[2]"]));
    }
    assert_mentions(&pitot.says("why d").await, &["max_active_tasks", "max_active_runs"]);

    pitot.gate("work").open();
    pitot.publish(event("go", "go")).await;
    pitot.wait_for_runs("d", 3, "success").await;
    assert_eq!(pitot.gate("work").arrivals().len(), 9);
}
