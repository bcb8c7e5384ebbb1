//! Logs go from the worker to the store, apart from everything else.

use pitot_integration_tests::eventually;
use serde_json::json;

use super::support::{Cluster, assert_mentions};

const DAGS: &str = r#"
{dag: flood, tasks: {t: {bash: 'seq -f %0999g 6000'}}}
---
{dag: quiet, tasks: {t: {bash: 'true'}}}
---
{dag: greet, tasks: {t: {bash: echo hello}}}
"#;

#[tokio::test]
async fn results_do_not_wait_behind_logs_and_a_slowed_log_is_whole() {
    let cluster = Cluster::start(DAGS).await;
    let _worker = cluster.role("worker").start().await;
    let mut blocker = cluster.postgres().pool().begin().await.unwrap();
    sqlx::raw_sql("LOCK TABLE logs").execute(&mut *blocker).await.unwrap();

    let flood = cluster.trigger("flood", json!({})).await;
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = CAST('logs' AS regclass)";
    eventually("a log to be held up", async || (cluster.postgres().count(waiting).await > 0).then_some(())).await;
    let quiet = cluster.trigger("quiet", json!({})).await;
    cluster.wait_for_run("quiet", &quiet, "success").await;
    assert_eq!(cluster.run("flood", &flood).await["state"], "running");

    blocker.rollback().await.unwrap();
    cluster.wait_for_run("flood", &flood, "success").await;
    assert_eq!(cluster.logs("flood", &flood, "t").await.len(), 6_000_000);
}

#[tokio::test]
async fn a_store_with_no_room_for_logs_fails_no_task_and_the_log_says_so() {
    let cluster = Cluster::start(DAGS).await;
    let _worker = cluster.role("worker").start().await;
    let fill = "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'; \
        CREATE TRIGGER no_room BEFORE INSERT ON logs EXECUTE FUNCTION no_room()";
    cluster.postgres().execute(fill).await;

    let run_id = cluster.trigger("greet", json!({})).await;
    cluster.wait_for_run("greet", &run_id, "success").await;

    cluster.postgres().execute("DROP TRIGGER no_room ON logs").await;
    let log = async || Some(cluster.logs("greet", &run_id, "t").await).filter(|log| !log.is_empty());
    assert_mentions(&eventually("the note of the gap", log).await, &["Lines were dropped", "disk is full"]);
}
