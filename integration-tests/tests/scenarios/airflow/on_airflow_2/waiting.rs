//! Tasks that wait: for a poke, a trigger, another DAG or a sub-DAG.

use serde_json::json;

use super::super::support::*;
use super::team;

#[tokio::test]
async fn sensors_triggers_and_other_dags_are_awaited() {
    let pitot = team("waiting").env("AIRFLOW_VAR_REGION", "north").start().await;
    pitot.begin("waits", "r").await;
    pitot.begin("parent", "r").await;

    let waits = pitot.ended("waits", "r").await;
    assert_eq!(tasks_in(&waits, "success"), ["at_once", "deferred", "ending", "poking"]);
    assert_eq!(waits["tasks"]["deferred"]["output"], json!(["deferred", "north", 1]));
    assert_eq!(waits["tasks"]["at_once"]["output"], json!(["at_once", "north"]));
    assert_eq!(waits["tasks"]["ending"]["output"], "from the trigger");
    assert_failed(&waits, "late", &["AirflowSensorTimeout"]);
    assert_failed(&waits, "endless", &["TaskDeferralError", "timeout"]);
    assert_failed(&waits, "refused", &["Trigger failure"]);
    assert_mentions(&pitot.logs("waits", "r", "refused").await, &["nothing that stands for its table log"]);

    let parent = pitot.ended("parent", "r").await;
    assert_eq!(tasks_in(&parent, "failed"), ["misspelt", "nowhere", "twice"], "{parent:#}");
    assert_failed(&parent, "misspelt", &["the DAG child has no task gret"]);
    assert_failed(&parent, "nowhere", &["DagNotFound"]);
    assert_failed(&parent, "twice", &["DagRunAlreadyExists"]);
    assert_eq!(parent["tasks"]["pull"]["output"], "hello");
    assert_eq!(pitot.lines("out"), ["r {'day': '2026-03-01'} True"; 2]);

    assert_succeeded(&pitot.run_once("remembers").await);
}

#[tokio::test]
async fn only_its_operator_starts_a_sub_dag_and_a_retry_reruns_what_failed() {
    let pitot = team("subdags").env("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", "True").start().await;
    let run_id = "scheduled__2026-03-01T00:00:00+00:00";

    pitot.says("dags unpause parent").await;
    pitot.wait_for_runs("parent", 1, "success").await;

    let run = pitot.ended("parent", run_id).await;
    assert_eq!(tasks_in(&run, "skipped"), ["after"]);
    assert_eq!(run["tasks"]["section"]["try"], 2);
    let lines = ["2026-03-02".to_owned(), format!("1 {run_id} handed down"), format!("2 {run_id} handed down")];
    assert_eq!(pitot.lines("out"), lines);
    assert_eq!(column(&pitot.runs("parent.section").await, "run_id"), json!([run_id]));
}
