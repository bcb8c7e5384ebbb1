//! `wait_airflow`, against a real Airflow. It is slow to start, so one scenario takes several steps.

use std::time::{Duration, Instant};

use pitot_integration_tests::{Airflow, CountingProxy, Pitot, Reply};
use serde_json::json;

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

#[tokio::test]
async fn tasks_and_runs_of_an_outside_airflow_are_awaited() {
    let airflow = Airflow::start().await;
    let proxy = CountingProxy::start(airflow.url());
    let wrong = airflow.conn_uri().replace(Airflow::PASSWORD, "mistyped");
    let builder = Pitot::builder().conn("old", &Airflow::conn_uri_via(&proxy.url())).conn("wrong", &wrong);
    let pitot = builder.dags(DAGS).start().await;

    assert_mentions(&pitot.cli(&["connections", "test", "old"]).await.success().stdout, &["accepted the credentials"]);
    assert_mentions(&pitot.cli(&["connections", "test", "wrong"]).await.exit_code(1).stderr, &["401"]);
    states_are_followed(&pitot, &airflow, &proxy).await;
    faults_are_named(&pitot).await;
    requests_are_shared(&pitot, &airflow, &proxy).await;
}

async fn states_are_followed(pitot: &Pitot, airflow: &Airflow, proxy: &CountingProxy) {
    const RUN: &str = "manual:2024+1";
    let report = Run::dated(pitot, "report", "2024-03-01").await;
    report.sees("task", "has no run").await;
    airflow.create_run(RUN, Some("2024-03-01T00:00:00Z")).await;
    report.sees("run", "is queued").await;

    proxy.answer_all(Reply::status(503));
    report.troubled("task", "503").await;
    proxy.answer_normally();
    // Airflow answers like this when Pitot's token has expired.
    proxy.answer_next([Reply::status(401).json(json!({"detail": "Token Expired"}))]);

    airflow.set_task_state(RUN, "extract", "success").await;
    airflow.set_task_state(RUN, "load.orders", "success").await;
    let output = report.output("task").await;
    assert_eq!((&output["run_id"], &output["tasks"]), (&json!(RUN), &json!({"extract": "success"})));
    report.sees("group", "load.customers").await;
    airflow.set_task_state(RUN, "load.customers", "success").await;
    report.output("group").await;

    airflow.set_task_state(RUN, "end", "failed").await;
    assert_mentions(&report.failure("fails").await, &["end", "failed"]);
    airflow.set_run_state(RUN, "success").await;
    for task in ["run", "by_id", "latest"] {
        assert_eq!(report.output(task).await["run_id"], RUN, "{task}");
    }
    assert_eq!(proxy.count(|request| request.path == "/auth/token"), 2);
}

async fn faults_are_named(pitot: &Pitot) {
    let faulty = Run::start(pitot, "faulty").await;
    assert_mentions(&faulty.failure("dag").await, &["nigthly"]);
    assert_mentions(&faulty.failure("task").await, &["extrcat", "extract"]);
    let login = faulty.failure("login").await;
    assert!(login.contains("401") && !login.contains("mistyped"), "{login}");
}

async fn requests_are_shared(pitot: &Pitot, airflow: &Airflow, proxy: &CountingProxy) {
    for day in 1..=6 {
        airflow.create_run(&format!("day-{day}"), Some(&format!("2023-01-0{day}T00:00:00Z"))).await;
    }
    let crowd = Run::start(pitot, "crowd").await;
    crowd.unmet("day[99]").await;
    crowd.still_unmet("day[0]").await;

    let since = Instant::now();
    proxy.take_requests();
    crowd.still_unmet("day[0]").await;
    let requests = proxy.take_requests().len();
    assert!((1..=3 * most_rounds(since, Duration::from_millis(500))).contains(&requests), "{requests} requests");

    airflow.set_task_state("day-3", "end", "success").await;
    assert_eq!(crowd.output("day[2]").await["run_id"], "day-3");
    assert_eq!(pitot.stats().await["tasks"]["deferred"], 99);
}
