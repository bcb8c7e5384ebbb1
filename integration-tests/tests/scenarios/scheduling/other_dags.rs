//! `trigger_dag` and `airflow_dag`.

use pitot_integration_tests::{Airflow, AirflowRelease, Pitot, Shape, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(a_parent_defers_until_its_child_ends);

async fn a_parent_defers_until_its_child_ends(shape: Shape) {
    let yaml = "
dag: parent
tasks:
  start: {trigger_dag: {dag: child, conf: {region: 'eu-{{ ds_nodash }}'}, wait: true}}
  then: {after: start, bash: 'echo parent {{ outputs.start.run_id }} >> $ROOT/out'}
---
dag: child
tasks:
  input: {wait_dataset: go}
  work: {after: input, bash: 'echo child {{ ds }} {{ dag_run.conf.region }} >> $ROOT/out'}
";
    let mut pitot = shape.pitot().dags(yaml).arg("--slots=1").start().await;
    pitot.begin("parent", "r").await;
    pitot.wait_for_task("parent", "r", "start", "deferred").await;

    pitot.crash_and_restart().await;
    pitot.publish(event("go", "go")).await;

    assert_succeeded(&pitot.ended("parent", "r").await);
    let children = pitot.runs("child").await;
    assert_eq!(children.len(), 1);
    assert_eq!(
        pitot.lines("out"),
        ["child 2026-03-01 eu-20260301", &format!("parent {}", text(&children[0]["run_id"]))]
    );
}

#[tokio::test]
async fn a_retry_finds_the_same_child_and_a_failed_child_fails_its_parent() {
    let yaml = "
dag: parent
tasks:
  strict: {trigger_dag: {dag: failing, wait: true}, retries: 2, retry_delay: 10ms}
  lenient: {trigger_dag: {dag: failing, run_id: 'named-{{ ds }}', wait: true, allowed_states: [success, failed]}}
  detached: {trigger_dag: {dag: endless, logical_date: '{{ tomorrow_ds }}'}}
  impatient: {trigger_dag: {dag: endless, wait: true}, timeout: 500ms, soft_fail: true}
  lost: {trigger_dag: \"{{ 'faling' }}\"}
---
{dag: failing, tasks: {t: {bash: exit 1}}}
---
{dag: endless, tasks: {t: {wait_dataset: never}}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    let run = pitot.run_once("parent").await;

    assert_eq!(
        (tasks_in(&run, "success"), tasks_in(&run, "skipped")),
        (vec!["detached", "lenient"], vec!["impatient"])
    );
    assert_failed(&run, "strict", &["failing", "failed"]);
    assert_failed(&run, "lost", &["no DAG", "failing"]);
    assert_eq!(run["tasks"]["strict"]["try"], 3);
    assert_eq!(pitot.runs("failing").await.len(), 2);
    assert_eq!(pitot.run("failing", "named-2026-03-01").await["state"], "failed");
    let detached = pitot.run("endless", text(&run["tasks"]["detached"]["output"]["run_id"])).await;
    assert_eq!(detached["logical_date"], "2026-03-02T00:00:00Z");

    pitot.says("tasks clear parent r lenient strict").await;
    pitot.ended("parent", "r").await;
    assert_eq!(pitot.runs("failing").await.len(), 3, "a cleared task starts a new run, unless it names one");
}

#[tokio::test]
async fn a_run_is_started_once_in_a_real_airflow_and_followed_to_its_end() {
    let airflow = Airflow::start_release(AirflowRelease::Three).await;
    let yaml = "
dag: d
tasks:
  legacy:
    airflow_dag: {conn: airflow, dag: nightly, conf: {day: '{{ ds }}'}, wait: true}
    poke_interval: 200ms
    retries: 1
    retry_delay: 10ms
---
dag: others
tasks:
  detached: {airflow_dag: {conn: airflow, dag: nightly, run_id: from_pitot, logical_date: '2026-04-01'}}
  lost: {airflow_dag: {conn: airflow, dag: nigthly}}
";
    let mut pitot = Pitot::builder().dags(yaml).conn("airflow", &airflow.conn_uri()).start().await;
    pitot.begin("d", "r").await;
    pitot.wait_for_task("d", "r", "legacy", "deferred").await;
    let started = airflow.runs().await.remove(0);
    assert_eq!(
        (&started["logical_date"], &started["conf"]),
        (&json!("2026-03-01T00:00:00Z"), &json!({"day": "2026-03-01"}))
    );
    let run_id = text(&started["dag_run_id"]);

    pitot.crash_and_restart().await;
    airflow.set_run_state(run_id, "failed").await;
    let run = pitot.ended("d", "r").await;
    assert_failed(&run, "legacy", &["nightly", "failed"]);
    assert_eq!(run["tasks"]["legacy"]["try"], 2);
    assert_eq!(airflow.runs().await.len(), 1);

    pitot.trigger("d", json!({"run_id": "next", "logical_date": "2026-03-02"})).await;
    pitot.wait_for_task("d", "next", "legacy", "deferred").await;
    airflow.set_run_state(text(&airflow.runs().await[1]["dag_run_id"]), "success").await;
    assert_succeeded(&pitot.ended("d", "next").await);

    let others = pitot.run_once("others").await;
    assert_eq!(others["tasks"]["detached"]["output"], json!({"dag": "nightly", "run_id": "from_pitot"}));
    assert_failed(&others, "lost", &["nigthly"]);
    assert_eq!(airflow.runs().await.len(), 3);
}
