//! The SQLite store's disk runs out of room. A limit on the size of Pitot's files stands for a small disk.

use pitot_integration_tests::{Pitot, eventually};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::support::{assert_mentions, assert_problem, wait_for_item};

const MIB: u64 = 1024 * 1024;
const DAGS: &str = r#"
{dag: flood, tasks: {t: {bash: 'seq -f %0999g 10000'}}}
---
{dag: greet, tasks: {t: {bash: echo hello}}}
"#;

fn limit_files(pitot: &Pitot, bytes: u64) {
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    prlimit(Pid::from_raw(pitot.pid() as i32), Resource::Fsize, limit).unwrap();
}

fn store_bytes(pitot: &Pitot) -> u64 {
    std::fs::metadata(pitot.path("state/pitot.db")).unwrap().len()
}

/// Gives the log of the run's task.
async fn succeed(pitot: &Pitot, dag: &str, run_id: &str) -> String {
    pitot.trigger(dag, json!({"run_id": run_id})).await;
    pitot.wait_for_run(dag, run_id, "success").await;
    pitot.logs(dag, run_id, "t").await
}

async fn wait_for_a_small_store(pitot: &Pitot) {
    eventually("the store's file to shrink", async || (store_bytes(pitot) < MIB).then_some(())).await;
}

#[tokio::test]
async fn logs_leave_room_for_work_and_a_deleted_run_gives_its_space_back() {
    let pitot = Pitot::builder().dags(DAGS).start().await;
    limit_files(&pitot, 12 * MIB);

    let log = succeed(&pitot, "flood", "r").await;
    assert_eq!(log.matches("Lines were dropped from this log here: the store's disk is full").count(), 1);
    assert_mentions(&succeed(&pitot, "greet", "crowded").await, &["Lines were dropped"]);

    // Something other than Pitot takes the rest of the disk.
    limit_files(&pitot, store_bytes(&pitot) + MIB);
    let large = json!({"dataset": "orders", "extra": {"text": "x".repeat(100_000)}});
    assert_problem(&pitot.post("/api/v1/events", large.clone()).await, 503, "disk is full");
    pitot.delete(&pitot.run_path("flood", "r")).await.success();

    wait_for_a_small_store(&pitot).await;
    pitot.publish(large).await;
    assert_eq!(succeed(&pitot, "greet", "roomy").await, "hello\n");
}

#[tokio::test]
async fn retention_gives_space_back_on_a_disk_that_logs_have_filled() {
    let pitot = Pitot::builder().dags(DAGS).arg("--retention=1s").start().await;
    limit_files(&pitot, 12 * MIB);
    succeed(&pitot, "flood", "old").await;
    assert!(store_bytes(&pitot) > 4 * MIB);

    // A DAG's newest run is never pruned, so the run that filled the disk is followed by one that prints nothing.
    pitot.write(
        "dags/main.yaml",
        "{dag: flood, tasks: {t: {bash: 'true'}}}\n---\n{dag: edited, tasks: {t: {empty: true}}}",
    );
    wait_for_item(&pitot, "dags", |dag| dag["dag"] == "edited").await;
    succeed(&pitot, "flood", "new").await;

    wait_for_a_small_store(&pitot).await;
}
