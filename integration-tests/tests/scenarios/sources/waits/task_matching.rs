//! Which run of the other DAG a `wait_task` picks.

use pitot_integration_tests::Pitot;
use serde_json::json;

use crate::sources::support::*;

#[tokio::test]
async fn a_run_is_picked_by_date_id_partition_or_recency() {
    let yaml = r#"
dag: nightly
max_active_runs: unlimited
tasks: {end: {bash: "$ROOT/gate {{ run_id }}"}}
---
dag: report
default_args: {poke_interval: 1h}
tasks:
  same: {wait_task: {dag: nightly, task: end}}
  before: {wait_task: {dag: nightly, task: end, execution_delta: 10m}}
  after: {wait_task: {dag: nightly, task: end, execution_delta: -1d}}
  template: {wait_task: {dag: nightly, logical_date: "{{ macros.ds_add(ds, -1) }}"}}
  id: {wait_task: {dag: nightly, run_id: "{{ dag_run.conf.run }}"}}
  own_partition: {wait_task: {dag: nightly, match: partition}}
  partition: {wait_task: {dag: nightly, match: partition, partition: "{{ dag_run.conf.run }}-part"}}
  latest: {wait_task: {dag: nightly, match: latest}}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;
    let runs = [
        ("next", "2024-03-02T07:00:00Z"),
        ("same", "2024-03-01T07:00:00Z"),
        ("early", "2024-03-01T06:50:00Z"),
        ("eve", "2024-02-29T00:00:00Z"),
    ];
    for (id, date) in runs {
        pitot.trigger("nightly", json!({"run_id": id, "logical_date": date, "partition": format!("{id}-part")})).await;
    }
    let body = json!({"logical_date": "2024-03-01T07:00:00Z", "partition": "early-part", "conf": {"run": "eve"}});
    let report = Run::start_with(&pitot, "report", body).await;
    assert!(report.verdicts().await.values().all(|verdict| verdict == "unmet"));

    let picks: [(_, &[_]); 4] = [
        ("eve", &["template", "id", "partition"]),
        ("early", &["before", "own_partition"]),
        ("same", &["same"]),
        ("next", &["after", "latest"]),
    ];
    for (id, tasks) in picks {
        pitot.gate(id).open();
        for task in tasks {
            assert_eq!(report.output(task).await["run_id"], id, "{task}");
        }
    }
}

#[tokio::test]
async fn a_day_waits_for_its_24_hours() {
    let yaml = r#"
dag: hourly
schedule: "@hourly"
start_date: 2024-02-29 23:00
end_date: 2024-03-02 00:00
catchup: true
max_active_runs: unlimited
tasks:
  load:
    bash: |
      case {{ ts_nodash }} in
        20240301T170000) $ROOT/gate late ;;
        20240229T230000 | 20240302T000000) exit 1 ;;
      esac
---
dag: daily
schedule: "@daily"
start_date: 2024-03-01
end_date: 2024-03-01
catchup: true
tasks:
  hours: {wait_task: {dag: hourly, task: load, match: interval, failed_states: [failed]}, poke_interval: 1h}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;
    let daily = Run::first(&pitot, "daily").await;
    pitot.wait_for_runs("hourly", 23, "success").await;
    pitot.wait_for_runs("hourly", 2, "failed").await;
    daily.sees("hours", "is running").await;

    pitot.gate("late").open();
    assert_eq!(daily.output("hours").await["run_ids"].as_array().map(Vec::len), Some(24));
}

#[tokio::test]
async fn why_names_the_date_sought_and_the_nearest_run() {
    let yaml = "
dag: nightly
tasks: {end: {empty: true}}
---
dag: report
tasks: {loaded: {wait_task: {dag: nightly, task: end}}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    Run::dated(&pitot, "nightly", "2024-03-01T09:00:00Z").await;
    let nearest = Run::dated(&pitot, "nightly", "2024-03-01T07:00:00Z").await;
    nearest.succeeds().await;
    let report = Run::dated(&pitot, "report", "2024-03-01T07:00:05Z").await;
    report.unmet("loaded").await;

    for args in [&["why", "report"][..], &["why", "report", &report.id], &["why", "report", "latest", "loaded"]] {
        assert_mentions(&pitot.cli(args).await.success().stdout, &["07:00:05", "nearest", &nearest.id]);
    }
}
