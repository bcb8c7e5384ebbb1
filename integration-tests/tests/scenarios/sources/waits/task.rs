//! Which tasks and states a `wait_task` heeds. Every wait has an interval of an hour, so only a push can end it.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use crate::sources::support::*;

on_each_shape!(a_task_several_a_group_or_a_run_is_awaited);

async fn a_task_several_a_group_or_a_run_is_awaited(shape: Shape) {
    let yaml = "
dag: nightly
tasks:
  extract: {bash: $ROOT/gate extract}
  load:
    after: extract
    tasks:
      orders: {bash: $ROOT/gate orders}
      customers: {expand: [eu, us], bash: '$ROOT/gate {{ item }}'}
  load_log: {after: load, bash: $ROOT/gate log}
---
dag: report
default_args: {poke_interval: 1h}
tasks:
  task: {wait_task: {dag: nightly, task: extract}}
  tasks: {wait_task: {dag: nightly, tasks: [extract, load.orders]}}
  mapped: {wait_task: {dag: nightly, task: load.customers}}
  group: {wait_task: {dag: nightly, group: load}}
  begun: {wait_task: {dag: nightly, task: load.orders, allowed_states: [running]}}
  run: {wait_task: nightly}
";
    let pitot = shape.pitot().dags(yaml).start().await;
    let report = Run::dated(&pitot, "report", "2024-03-01").await;
    report.sees("task", "no runs").await;
    let nightly = Run::dated(&pitot, "nightly", "2024-03-01").await;
    report.sees("task", "is running").await;

    pitot.gate("extract").open();
    let output = report.output("task").await;
    assert_eq!([&output["dag"], &output["run_id"]], ["nightly", &nightly.id]);
    assert_eq!(output["tasks"], json!({"extract": "success"}));
    report.output("begun").await;
    report.sees("tasks", "load.orders").await;

    pitot.gate("orders").open();
    pitot.gate("eu").open();
    report.output("tasks").await;
    nightly.output("load.customers[0]").await;
    report.sees("mapped", "load.customers").await;
    report.sees("group", "load.customers").await;

    pitot.gate("us").open();
    report.output("mapped").await;
    report.output("group").await;
    report.sees("run", "is running").await;

    pitot.gate("log").open();
    assert_eq!(report.output("run").await["state"], "success");
}

#[tokio::test]
async fn other_ends_fail_skip_or_leave_the_wait() {
    let yaml = "
dag: nightly
tasks:
  broken: {bash: $ROOT/gate broken && test -e $ROOT/mended}
  behind: {after: broken, empty: true}
  idle: {bash: $ROOT/gate broken && exit 99}
---
dag: report
default_args: {poke_interval: 1h}
tasks:
  fails: {wait_task: {dag: nightly, task: broken, failed_states: [failed]}}
  fails_behind: {wait_task: {dag: nightly, tasks: [idle, behind], failed_states: [failed, upstream_failed]}}
  fails_with_run: {wait_task: {dag: nightly, failed_states: [failed]}}
  skips: {wait_task: {dag: nightly, task: idle, skipped_states: [skipped]}}
  allows: {wait_task: {dag: nightly, tasks: [broken, idle], allowed_states: [failed, skipped]}}
  stays: {wait_task: {dag: nightly, task: broken}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    let nightly = Run::dated(&pitot, "nightly", "2024-03-01").await;
    let report = Run::dated(&pitot, "report", "2024-03-01").await;
    assert!(report.verdicts().await.values().all(|verdict| verdict == "unmet"));

    pitot.gate("broken").open();
    assert_mentions(&report.failure("fails").await, &["broken", "nightly", "failed"]);
    assert_mentions(&report.failure("fails_behind").await, &["behind", "upstream_failed"]);
    assert_mentions(&report.failure("fails_with_run").await, &[&nightly.id, "failed"]);
    report.ends("skips", "skipped").await;
    assert_eq!(report.output("allows").await["tasks"], json!({"broken": "failed", "idle": "skipped"}));
    report.sees("stays", "is failed").await;

    pitot.write("mended", "");
    pitot
        .post(&format!("{}/clear", pitot.run_path("nightly", &nightly.id)), json!({"tasks": ["broken"]}))
        .await
        .success();
    report.output("stays").await;
}

#[tokio::test]
async fn what_does_not_exist_is_an_error() {
    let yaml = "
dag: nightly
tasks: {extract: {empty: true}}
---
dag: report
default_args: {soft_fail: true}
tasks:
  dag: {wait_task: nigthly}
  task: {wait_task: {dag: nightly, task: extrcat}}
  group: {wait_task: {dag: nightly, group: load}}
  partition: {wait_task: {dag: nightly, match: partition}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    let report = Run::start(&pitot, "report").await;

    assert_mentions(&report.failure("dag").await, &["nigthly", "nightly"]);
    assert_mentions(&report.failure("task").await, &["extrcat", "extract"]);
    assert_mentions(&report.failure("group").await, &["no group", "load"]);
    assert_mentions(&report.failure("partition").await, &["no partition"]);
}
