//! Scenarios for `wait_time`, which waits for an instant.

use std::time::Duration;

use pitot_integration_tests::Pitot;
use serde_json::json;

use crate::sources::support::*;

#[tokio::test]
async fn each_form_aims_at_its_instant() {
    // The interval ends on Sunday 31 March, two hours before Berlin's clocks go forward.
    let yaml = r#"
dag: times
schedule: "@daily"
timezone: Europe/Berlin
start_date: 2024-03-30
end_date: 2024-03-30
catchup: true
tasks:
  delta: {wait_time: {delta: 5m}}
  from_start: {wait_time: {delta: 2h, from: interval_start}}
  time_of_day: {wait_time: {at: 06:30}}
  day_before: {wait_time: {at: 06:30, from: interval_start}}
  weekday: {wait_time: {weekday: [thu, tuesday], at: 06:30}}
  same_weekday: {wait_time: {weekday: sun}}
  local_instant: {wait_time: {at: 2024-01-01 12:00}}
  template: {wait_time: {at: "{{ data_interval_end + macros.timedelta(hours=1) }}"}}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;
    let run = Run::first(&pitot, "times").await;

    for (task, instant) in [
        ("delta", "2024-03-30T23:05:00Z"),
        ("from_start", "2024-03-30T01:00:00Z"),
        ("time_of_day", "2024-03-31T04:30:00Z"),
        ("day_before", "2024-03-30T05:30:00Z"),
        ("weekday", "2024-04-02T04:30:00Z"),
        ("same_weekday", "2024-03-30T23:00:00Z"),
        ("local_instant", "2024-01-01T11:00:00Z"),
        ("template", "2024-03-31T00:00:00Z"),
    ] {
        assert_eq!(time(&run.output(task).await["target"]), time(&json!(instant)), "{task}");
    }
}

#[tokio::test]
async fn a_timer_never_fires_early_and_needs_no_poke() {
    let yaml = r#"
dag: times
default_args: {poke_interval: 1h}
tasks:
  first: {wait_time: {delta: 400ms, from: run_start}}
  second: {after: first, wait_time: {delta: 300ms, from: task_start}}
  far: {wait_time: {at: 2090-01-01T00:00:00Z}, timeout: 36000d}
  late: {wait_time: {at: 2090-01-01T00:00:00Z}, timeout: 200ms}
  nonsense: {wait_time: {at: "{{ dag_run.conf.at }}"}}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;
    let run = Run::start_with(&pitot, "times", json!({"conf": {"at": "teatime"}})).await;

    let first = run.ends("first", "success").await;
    let second = run.ends("second", "success").await;
    let started = time(&pitot.run("times", &run.id).await["started_at"]);
    assert!(time(&first["ended_at"]) >= started + Duration::from_millis(400), "{started}: {first}");
    assert!(time(&second["ended_at"]) >= time(&first["ended_at"]) + Duration::from_millis(300), "{first} {second}");

    assert_eq!(time(&run.unmet("far").await["next_check"]), time(&json!("2090-01-01T00:00:00Z")));
    assert_mentions(&run.failure("late").await, &["2090-01-01"]);
    assert_mentions(&run.failure("nonsense").await, &["teatime"]);
}
