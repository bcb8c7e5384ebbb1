//! `wait_airflow`, against a real Airflow 2 and 3. They are slow to start, so each scenario takes several steps.

use std::time::{Duration, Instant};

use pitot_integration_tests::{Airflow, AirflowRelease, CountingProxy, Pitot, Reply};
use serde_json::json;

use crate::airflow::comparing::a_folder_is_compared_with;
use crate::sources::support::*;

const DAGS: &str = r#"
dag: report
default_args: {poke_interval: 300ms}
tasks:
  task: {wait_airflow: {conn: old, dag: nightly, task: extract}}
  group: {wait_airflow: {conn: old, dag: nightly, group: load}}
  fails: {wait_airflow: {conn: old, dag: nightly, task: end, failed_states: [failed]}}
  run: {wait_airflow: {conn: old, dag: nightly}}
  by_id: {wait_airflow: {conn: old, dag: nightly, run_id: "manual:2024+1"}}
  latest: {wait_airflow: {conn: old, dag: nightly, match: latest}}
---
dag: faulty
default_args: {soft_fail: true}
tasks:
  dag: {wait_airflow: {conn: old, dag: nigthly}}
  task: {wait_airflow: {conn: old, dag: nightly, task: extrcat}}
  login: {wait_airflow: {conn: wrong, dag: nightly}}
---
dag: crowd
tasks:
  day:
    expand: "{{ range(100) | list }}"
    wait_airflow: {conn: old, dag: nightly, task: end, logical_date: "{{ macros.ds_add('2023-01-01', item) }}"}
    poke_interval: 500ms
"#;

const DAILY_DAGS: &str = r#"
dag: starts
schedule: "@daily"
tasks:
  legacy: {airflow_dag: {conn: old, dag: daily, run_id: "for-{{ ds }}"}}
---
dag: after_airflow
schedule: "@daily"
tasks:
  legacy: {wait_airflow: {conn: old, dag: daily, task: end}, poke_interval: 1s}
---
dag: shifted
schedule: "@daily"
tasks:
  legacy: {wait_airflow: {conn: old, dag: daily, task: end, execution_delta: 1d}}
"#;

#[tokio::test]
async fn tasks_and_runs_of_an_outside_airflow_2_are_awaited() {
    tasks_and_runs_are_awaited(AirflowRelease::Two).await;
}

#[tokio::test]
async fn tasks_and_runs_of_an_outside_airflow_3_are_awaited() {
    tasks_and_runs_are_awaited(AirflowRelease::Three).await;
}

async fn tasks_and_runs_are_awaited(release: AirflowRelease) {
    let airflow = Airflow::start_release(release).await;
    let proxy = CountingProxy::start(airflow.url());
    let wrong = airflow.conn_uri().replace(Airflow::PASSWORD, "mistyped");
    let builder = Pitot::builder().conn("old", &Airflow::conn_uri_via(&proxy.url())).conn("wrong", &wrong);
    let pitot = builder.dags(DAGS).start().await;

    assert_mentions(&pitot.cli(&["connections", "test", "old"]).await.success().stdout, &["accepted the credentials"]);
    let refusal = if release == AirflowRelease::Two { "auth_backends" } else { "401" };
    assert_mentions(&pitot.cli(&["connections", "test", "wrong"]).await.exit_code(1).stderr, &[refusal]);
    states_are_followed(&pitot, &airflow, &proxy).await;
    faults_are_named(&pitot, refusal).await;
    requests_are_shared(&pitot, &airflow, &proxy).await;
    drop(pitot);
    the_same_days_run_is_started_and_awaited(&airflow).await;
    a_folder_is_compared_with(&airflow).await;
}

async fn states_are_followed(pitot: &Pitot, airflow: &Airflow, proxy: &CountingProxy) {
    const RUN: &str = "manual:2024+1";
    let report = Run::dated(pitot, "report", "2024-03-01").await;
    report.sees("task", "has no run").await;
    airflow.create_run(Airflow::DAG, RUN, "2024-03-01T00:00:00Z").await;
    report.sees("run", "is queued").await;

    proxy.answer_all(Reply::status(503));
    report.troubled("task", "503").await;
    proxy.answer_normally();
    let has_tokens = airflow.release() == AirflowRelease::Three;
    if has_tokens {
        // Airflow answers like this when Pitot's token has expired.
        proxy.answer_next([Reply::status(401).json(json!({"detail": "Token Expired"}))]);
    }

    airflow.set_task_state(Airflow::DAG, RUN, "extract", "success").await;
    airflow.set_task_state(Airflow::DAG, RUN, "load.orders", "success").await;
    let output = report.output("task").await;
    assert_eq!((&output["run_id"], &output["tasks"]), (&json!(RUN), &json!({"extract": "success"})));
    report.sees("group", "load.customers").await;
    airflow.set_task_state(Airflow::DAG, RUN, "load.customers", "success").await;
    report.output("group").await;

    airflow.set_task_state(Airflow::DAG, RUN, "end", "failed").await;
    assert_mentions(&report.failure("fails").await, &["end", "failed"]);
    airflow.set_run_state(RUN, "success").await;
    for task in ["run", "by_id", "latest"] {
        assert_eq!(report.output(task).await["run_id"], RUN, "{task}");
    }
    assert_eq!(proxy.count(|request| request.path == "/auth/token"), if has_tokens { 2 } else { 0 });
}

async fn faults_are_named(pitot: &Pitot, refusal: &str) {
    let faulty = Run::start(pitot, "faulty").await;
    assert_mentions(&faulty.failure("dag").await, &["nigthly"]);
    assert_mentions(&faulty.failure("task").await, &["extrcat", "extract"]);
    let login = faulty.failure("login").await;
    assert!(login.contains(refusal) && !login.contains("mistyped"), "{login}");
}

async fn requests_are_shared(pitot: &Pitot, airflow: &Airflow, proxy: &CountingProxy) {
    for day in 1..=6 {
        airflow.create_run(Airflow::DAG, &format!("day-{day}"), &format!("2023-01-0{day}T00:00:00Z")).await;
    }
    let crowd = Run::start(pitot, "crowd").await;
    crowd.unmet("day[99]").await;
    crowd.still_unmet("day[0]").await;

    let since = Instant::now();
    proxy.take_requests();
    crowd.still_unmet("day[0]").await;
    let requests = proxy.take_requests().len();
    assert!((1..=3 * most_rounds(since, Duration::from_millis(500))).contains(&requests), "{requests} requests");

    airflow.set_task_state(Airflow::DAG, "day-3", "end", "success").await;
    assert_eq!(crowd.output("day[2]").await["run_id"], "day-3");
    assert_eq!(pitot.stats().await["tasks"]["deferred"], 99);
}

async fn the_same_days_run_is_started_and_awaited(airflow: &Airflow) {
    let pitot = Pitot::builder().conn("old", &airflow.conn_uri()).dags(DAILY_DAGS).start().await;
    for day in ["2024-03-01", "2024-03-02"] {
        Run::dated(&pitot, "starts", day).await.succeeds().await;
    }
    airflow.set_task_state(Airflow::DAILY_DAG, "for-2024-03-01", "end", "success").await;
    airflow.set_task_state(Airflow::DAILY_DAG, "for-2024-03-02", "end", "failed").await;
    let waiting = Run::dated(&pitot, "after_airflow", "2024-03-02").await;
    waiting.sees("legacy", "for-2024-03-02 of daily is failed").await;
    airflow.set_task_state(Airflow::DAILY_DAG, "for-2024-03-02", "end", "success").await;
    let awaited = waiting.output("legacy").await;

    let shifted = Run::dated(&pitot, "shifted", "2024-03-02").await;
    match airflow.release() {
        AirflowRelease::Two => {
            assert_eq!(awaited["logical_date"], "2024-03-02T00:00:00Z");
            assert_eq!(shifted.output("legacy").await["run_id"], "for-2024-03-01");
            airflow.create_run(Airflow::DAILY_DAG, "by-hand", "2024-03-10T00:00:00Z").await;
            let failure = Run::dated(&pitot, "after_airflow", "2024-03-10").await.failure("legacy").await;
            assert_mentions(&failure, &["by-hand", "covers 2024-03-09"]);
        }
        AirflowRelease::Three => {
            assert_eq!(awaited["logical_date"], "2024-03-03T00:00:00Z");
            assert_mentions(&shifted.failure("legacy").await, &["execution_delta", "data_interval_end"]);
        }
    }
}
