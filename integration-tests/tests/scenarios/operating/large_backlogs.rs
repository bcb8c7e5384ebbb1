//! Backlogs and listings of large events take bounded memory.

use pitot_integration_tests::{Pitot, Shape, eventually_ok};
use serde_json::{Value, json};

/// About 90 KB of JSON, which takes many times that once it is parsed.
fn large_extra() -> Value {
    json!({"readings": Value::from_iter((0..4_500).map(|_| json!(["0123456789abc", 1])))})
}

#[tokio::test]
async fn a_backlog_of_large_events_is_scheduled_waited_for_and_listed_in_little_memory() {
    const EVENTS: usize = 200;
    let yaml = "
dag: each
triggered_by: raw
max_active_runs: 1000
tasks:
  hold: {wait_file: $ROOT/never}
---
dag: grouped
triggered_by: raw
grouping: {window: 1h, max: 10000}
tasks:
  count: {bash: 'echo {{ events | length }}'}
";
    let shape = Shape::cluster().await;
    let mut pitot = shape.pitot().memory_cap_mib(1_024).dags(yaml).start().await;
    pitot.terminate().await;
    let server = pitot.role("server").start().await;
    for _ in 0..EVENTS / 100 {
        server.publish(Value::from_iter((0..100).map(|_| json!({"dataset": "raw", "extra": large_extra()})))).await;
    }
    drop(server);

    pitot.start().await;
    pitot.wait_for_metric(r#"pitot_waits{source="file"}"#, EVENTS).await;
    for listing in ["/api/v1/events?limit=1000", "/api/v1/runs?limit=1000"] {
        let page = pitot.get(listing).await.success();
        assert!(page.text.len() < 24 << 20 && page.body["next"].is_string(), "{listing}: {} bytes", page.text.len());
    }
    let first_group = pitot.wait_for_run("grouped", "dataset__1", "success").await;
    assert_eq!(first_group["tasks"]["count"]["output"], "94", "a run stops gathering at 8 MiB");
    assert!(pitot.peak_memory_mib() < 400, "{} MiB", pitot.peak_memory_mib());
}

#[tokio::test]
async fn a_run_shows_its_first_events_and_pages_the_rest() {
    let yaml = "dag: d\ntriggered_by: raw\ngrouping: {window: 1h, max: 250}\ntasks:\n  t: {empty: true}\n";
    let pitot = Pitot::builder().dags(yaml).start().await;
    pitot.publish(Value::from_iter((0..250).map(|_| json!({"dataset": "raw"})))).await;
    let run = pitot.wait_for_runs("d", 1, "success").await.remove(0);
    assert_eq!((run["events"].as_array().unwrap().len(), &run["event_count"]), (100, &json!(250)));

    let mut seqs = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(after) = cursor {
        let page =
            pitot.get(&format!("{}/events?cursor={after}", pitot.run_path("d", "dataset__1"))).await.success().body;
        seqs.extend(page["items"].as_array().unwrap().iter().map(|event| event["seq"].as_u64().unwrap()));
        cursor = page["next"].as_str().map(str::to_owned);
    }
    assert_eq!(seqs, Vec::from_iter(1..=250));
}

#[tokio::test]
async fn a_run_with_large_outputs_leaves_them_to_its_tasks_routes() {
    let yaml = r#"
dag: d
tasks:
  small: {bash: echo 1}
  large: {expand: "{{ range(12) | list }}", bash: 'printf %200000d 1 | tr " " x'}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;
    let run = pitot.trigger("d", json!({})).await;
    let tasks = pitot.wait_for_run("d", &run, "success").await["tasks"].take();
    assert_eq!((&tasks["small"]["output"], &tasks["large[0]"]["output_left_out"]), (&json!("1"), &json!(true)));
    let task = pitot.get(&pitot.task_path("d", &run, "large[0]")).await.success().body;
    assert_eq!(task["output"].as_str().unwrap().len(), 200_000);
}

#[tokio::test]
async fn large_commands_are_completed_whole_even_if_pitot_is_killed_in_their_midst() {
    const EVENTS: usize = 6_000;
    let yaml = "{dag: busy, triggered_by: raw, tasks: {t: {wait_time: {delta: 1d}}}, max_active_runs: 1500}";
    let mut pitot = Pitot::builder().file("dags/busy.yaml", yaml).start().await;
    let path = pitot.dag_path("busy");
    pitot.post(&format!("{path}/pause"), json!({})).await.success();
    pitot.publish(Value::from_iter((0..EVENTS).map(|_| json!({"dataset": "raw"})))).await;

    // Each command is cut short as soon as its first slice shows.
    for (action, state) in [("unpause", "queued"), ("cancel", "failed")] {
        let series = format!(r#"pitot_runs{{state="{state}"}}"#);
        let has_begun = async || if pitot.metric(&series).await > 0.0 { Ok(()) } else { Err(String::new()) };
        let url = format!("{path}/{action}");
        tokio::select! {
            _ = pitot.post(&url, json!({})) => {}
            () = eventually_ok("the first slice", has_begun) => {}
        }
        pitot.kill9().await;
        pitot.start().await;
        let runs = if action == "cancel" { EVENTS } else { EVENTS - 1_500 };
        pitot.wait_for_metric(&series, runs).await;
        pitot.wait_for_metric(r#"pitot_runs{state="running"}"#, EVENTS - runs).await;
    }

    pitot.remove("dags/busy.yaml");
    eventually_ok("the DAG to be missing", async || {
        let dag = pitot.try_get(&path).await?;
        if dag["missing_since"].is_string() { Ok(()) } else { Err(dag.to_string()) }
    })
    .await;
    pitot.delete(&path).await.success();
    assert_eq!(pitot.get("/api/v1/runs").await.success().body["items"], json!([]));
}
