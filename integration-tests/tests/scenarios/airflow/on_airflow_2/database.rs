//! Code that uses Airflow's database gets Pitot's records, or an error.

use serde_json::json;

use super::super::support::*;
use super::team;

#[tokio::test]
async fn a_query_is_answered_in_full_or_refused() {
    let pitot = team("database").conn("dwh", "postgres://warehouse.invalid/shop").start().await;
    let history = pitot.wait_until_run("history", "scheduled__2026-02-04T00:00:00+00:00", "the end", |run| {
        run["state"] == "success" || run["state"] == "failed"
    });
    let history = history.await;
    assert_eq!(of_tasks(&history, "state"), json!({"work": "success", "latest": "success", "only_now": "skipped"}));

    assert_succeeded(&pitot.run_once("answered").await);

    let refused = pitot.run_once("refused").await;
    for (task, cause) in [
        ("audit_log", "nothing that stands for its table log"),
        ("pools", "nothing that stands for its table slot_pool"),
        ("raw_sql", "runs only queries built with SQLAlchemy"),
        ("unknown_column", "no values for task_instance.job_id"),
        ("unknown_attribute", "no value for DagModel.next_dagrun"),
        ("new_connection", "would lose a new row in its table connection"),
        ("other_state", "may only change its own row"),
        ("other_xcoms", "would lose a deletion from its table xcom"),
        ("changed_conf", "would lose a change to conf in its table dag_run"),
        ("program", "a program that it started, has opened Airflow's database"),
    ] {
        assert_failed(&refused, task, &[cause]);
    }
    assert_eq!(tasks_in(&refused, "success"), ["first"]);
}
