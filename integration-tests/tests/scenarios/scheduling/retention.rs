//! Pruning old history.

use pitot_integration_tests::{Shape, eventually, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(old_runs_go_but_active_runs_pending_events_and_ids_stay);

async fn old_runs_go_but_active_runs_pending_events_and_ids_stay(shape: Shape) {
    let yaml = "
{dag: load, triggered_by: orders, tasks: {t: {bash: 'echo {{ event.id }} | tee -a $ROOT/loaded'}}}
---
{dag: join, triggered_by: a & b, tasks: {t: {empty: true}}}
---
dag: slow
max_active_runs: 2
tasks:
  early: {bash: echo kept}
  wait: {after: early, wait_dataset: {dataset: go, partition: '{{ run_id }}'}}
  late: {after: wait, bash: 'echo {{ outputs.early }} > $ROOT/{{ run_id }}'}
";
    let mut pitot = shape.pitot().dags(yaml).arg("--retention=2s").start().await;
    pitot.deliver(json!([event("a", "pending"), event_for("done", "go", "go1")])).await;
    pitot.begin("slow", "active").await;
    pitot.wait_for_task("slow", "active", "wait", "deferred").await;
    pitot.begin("slow", "done").await;
    pitot.wait_for_run("slow", "done", "success").await;

    pitot.publish(event("orders", "o1")).await;
    let old = pitot.wait_for_runs("load", 1, "success").await.remove(0);
    pitot.publish(json!([event("orders", "o2"), event("orders", "o3")])).await;
    eventually("all but the newest run to be pruned", async || {
        (claims(&pitot.runs("load").await) == json!([["o3"]])).then_some(())
    })
    .await;
    assert_eq!(pitot.get(&(pitot.task_path("load", text(&old["run_id"]), "t") + "/logs")).await.status, 404);
    assert_eq!(pitot.stats().await["runs"]["success"], 2);
    assert_mentions(&pitot.says("events --id o1").await, &[text(&old["run_id"])]);

    pitot.restart().await;
    assert_eq!(pitot.publish(event("orders", "o1")).await["duplicates"], 1);
    assert_mentions(&pitot.logs("slow", "active", "early").await, &["kept"]);
    pitot.publish(json!([event("b", "partner"), event_for("active", "go", "go2")])).await;
    assert_eq!(pitot.wait_for_lines("active", 1).await, ["kept"]);
    assert_eq!(claims(&pitot.wait_for_runs("join", 1, "success").await), json!([["pending", "partner"]]));
    assert_eq!(pitot.lines("loaded"), ["o1", "o2", "o3"]);
}
