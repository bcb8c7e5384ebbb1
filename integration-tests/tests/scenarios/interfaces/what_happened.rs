//! What the API shows of the past is what happened: each try's command, its times and its log.

use pitot_integration_tests::{Pitot, Shape, eventually, on_each_shape};
use serde_json::{Value, json};

use crate::airflow::support::wait_for_tasks;
use crate::basics::support::assert_problem;
use crate::scheduling::support::*;

on_each_shape!(the_past_is_shown_as_it_happened);

const DAGS: &str = r#"
dag: load
doc_md: |
  # Loading
  See [the runbook](https://example.com/book), [not this](javascript:alert(1)) or <script>alert(1)</script>.
tasks:
  copy:
    doc_md: Copies *everything*.
    bash: |
      echo {{ var.value.bucket }} {{ var.value.api_token }} {{ macros.uuid.uuid4() }} >> $ROOT/ran
      echo job-$PITOT_TRY
    env: {FIRST: "{{ macros.uuid.uuid4() }}", SECOND: "{{ macros.uuid.uuid4() }}"}
    links:
      Job: https://example.com/jobs/{{ output }}?run={{ run_id }}
      Script: "{{ 'javascript:alert(1)' }}"
---
dag: tolerant
tasks:
  each: {expand: [0, 1, 0], bash: "exit {{ item }}"}
  tidy: {after: each, trigger_rule: all_done, empty: true}
---
dag: broken
tasks: {fail: {bash: exit 1}}
"#;

/// Returns what a try ran, once that is stored. The record of a try that prints nothing may follow its end.
pub async fn rendered(pitot: &Pitot, task_path: &str, try_number: u32) -> Value {
    let path = format!("{task_path}/rendered?try={try_number}");
    eventually("the try's record", async || pitot.try_get(&path).await.ok()).await
}

async fn the_past_is_shown_as_it_happened(shape: Shape) {
    let pitot = shape.pitot().dags(DAGS).env("PITOT_VAR_API_TOKEN", "hunter2-hunter2").start().await;
    each_try_keeps_its_command(&pitot).await;
    docs_and_links_lead_only_to_web_pages(&pitot).await;
    a_failed_instance_counts_once(&pitot).await;
    metrics_name_dags_only_to_a_token(&pitot).await;
    a_renamed_task_keeps_its_tries(&pitot).await;
}

async fn clear(pitot: &Pitot, body: Value) -> Value {
    pitot.post(&format!("{}/clear", pitot.run_path("load", "r")), body).await.success();
    pitot.wait_for_run("load", "r", "success").await
}

async fn each_try_keeps_its_command(pitot: &Pitot) {
    let task = pitot.task_path("load", "r", "copy");
    pitot.says("variables set bucket monday").await;
    let first = pitot.run_once("load").await;
    pitot.says("variables set bucket tuesday").await;
    assert_mentions(&pitot.says("tasks render load copy --run r").await, &["echo monday ***"]);
    let second = clear(pitot, json!({})).await;
    pitot.says("variables set bucket wednesday").await;

    assert_eq!(pitot.lines("ran").len(), 2);
    for (number, ran) in (1..).zip(pitot.lines("ran")) {
        let fields = rendered(pitot, &task, number).await;
        assert_mentions(text(&fields["bash"]), &[&ran.replace("hunter2-hunter2", "***")]);
        assert_ne!(text(&fields["env.FIRST"]), text(&fields["env.SECOND"]));
    }
    assert_problem(&pitot.get(&format!("{task}/rendered?try=3")).await, 404, "no try 3");
    assert_eq!(pitot.get(&task).await.body["rendered_tries"], json!([1, 2]));

    assert!(first["requeued_at"].is_null());
    assert!(time(&second["requeued_at"]) > time(&first["ended_at"]));
    for field in ["try", "state", "started_at", "ended_at"] {
        assert_eq!(second["past_tries"]["copy"][0][field], first["tasks"]["copy"][field]);
    }
    let took = time(&second["tasks"]["copy"]["ended_at"]) - time(&second["tasks"]["copy"]["started_at"]);
    let durations = pitot.get("/api/v1/dags/load/tasks/copy/durations").await.success().body;
    assert_eq!(column(list(&durations["items"]), "run_id"), json!(["r"]));
    assert!((durations["usual_seconds"].as_f64().unwrap() - took.as_seconds_f64()).abs() < 0.001, "{durations}");
    assert_problem(&pitot.get("/api/v1/dags/load/tasks/cpoy/durations").await, 404, "no task");
}

async fn docs_and_links_lead_only_to_web_pages(pitot: &Pitot) {
    let links = pitot.get(&pitot.task_path("load", "r", "copy")).await.body["links"].take();
    assert_eq!(links, json!([{"name": "Job", "url": "https://example.com/jobs/job-2?run=r"}]));
    let html = pitot.get("/api/v1/dags/load/doc").await.success().body["html"].take();
    let parts = ["<h1>Loading</h1>", r#"<a href="https://example.com/book">"#, ", not this or &lt;script&gt;"];
    assert_mentions(text(&html), &parts);
    assert_eq!(pitot.get("/api/v1/dags/load/doc?task=copy").await.body["html"], "<p>Copies <em>everything</em>.</p>\n");
}

async fn a_failed_instance_counts_once(pitot: &Pitot) {
    let run = pitot.run_once("tolerant").await;
    assert_succeeded(&run);
    assert_eq!(run["failed_tasks"], 1);
    assert_mentions(&pitot.says("runs list tolerant").await, &["success, but 1 task failed"]);
    let listed = pitot.get("/api/v1/runs?has_failed_tasks=true").await.success().body["items"].take();
    assert_eq!(listed[0]["dag"], "tolerant");
    assert!(listed.as_array().unwrap().iter().all(|run| run["failed_tasks"] != 0));
    let column = pitot.get("/api/v1/dags/tolerant/grid").await.success().body["items"][0].take();
    assert_eq!(column["failed_tasks"], 1);
    assert_eq!(column["instances"], json!({"each": {"success": 2, "failed": 1}}));
    let ran = rendered(pitot, &pitot.task_path("tolerant", "r", "each[1]"), 1).await;
    assert_eq!(ran, json!({"bash": r#"exit "${PITOT_DATA_1}""#, "env.PITOT_DATA_1": "1"}));

    let mark = json!({"state": "success", "tasks": ["each[1]"]});
    pitot.post(&format!("{}/mark", pitot.run_path("tolerant", "r")), mark).await.success();
    let is_clean = |run: &Value| run["state"] == "success" && run["failed_tasks"] == 0;
    pitot.wait_until_run("tolerant", "r", "a clean success", is_clean).await;
}

async fn metrics_name_dags_only_to_a_token(pitot: &Pitot) {
    assert_eq!(pitot.run_once("broken").await["failed_tasks"], 0);
    let ended_at = time(&pitot.run("load", "r").await["ended_at"]).timestamp();
    let metrics = pitot.get("/api/v1/metrics").await.success().text;
    let series = [
        r#"pitot_dag_runs{dag="broken",project="default",state="failed"} 1"#,
        r#"pitot_dag_runs{dag="load",project="default",state="failed"} 0"#,
        r#"pitot_dag_last_run_failed{dag="broken",project="default"} 1"#,
        r#"pitot_dag_last_run_failed{dag="load",project="default"} 0"#,
        &format!(r#"pitot_dag_last_success_timestamp_seconds{{dag="load",project="default"}} {ended_at}"#),
    ];
    assert_mentions(&metrics, &series);
    assert!(!metrics.contains(r#"pitot_dag_last_success_timestamp_seconds{dag="broken""#));
    assert!(!pitot.get("/api/v1/metrics?project=other").await.success().text.contains("broken"));
    assert_eq!(pitot.with_token(None).get("/api/v1/metrics").await.status, 401);
    assert!(!pitot.get("/metrics").await.text.contains("tolerant"));
}

async fn a_renamed_task_keeps_its_tries(pitot: &Pitot) {
    let old_task = pitot.task_path("load", "r", "copy");
    let edit = async |tasks: &str, ids: &[&str]| {
        pitot.write("dags/main.yaml", &format!("{{dag: load, tasks: {{{tasks}}}}}"));
        wait_for_tasks(pitot, "load", ids).await;
    };
    edit("moved: {bash: echo moved}, other: {empty: true}", &["moved", "other"]).await;
    clear(pitot, json!({})).await;
    // This time the clear does not touch the task that goes.
    edit("other: {empty: true}", &["other"]).await;
    let run = clear(pitot, json!({"tasks": ["other"]})).await;

    assert_eq!(of_tasks(&run, "state"), json!({"other": "success"}));
    assert_eq!(column(list(&run["past_tries"]["copy"]), "try"), json!([1, 2]));
    assert_eq!(pitot.get(&old_task).await.success().body["state"], "removed");
    assert_eq!(pitot.get(&format!("{old_task}/logs?try=1")).await.text, "job-1\n");
    assert_mentions(text(&rendered(pitot, &old_task, 2).await["bash"]), &["echo tuesday"]);
    assert_eq!(pitot.logs("load", "r", "moved").await, "moved\n");
    assert_problem(&pitot.get(&pitot.task_path("load", "r", "never")).await, 404, "no task");
}
