//! `examples/s3-landing`: an object lands, sensors wait, a task runs, its outlet starts a DAG, a subscriber hears.

use std::collections::BTreeSet;

use pitot_integration_tests::{Nats, Pitot, S3, on_each_s3};
use serde_json::{Value, json};

use super::broker::{Heard, Subscriber};
use super::support::{column, text, time, wait_for_watcher};

const DAYS: [&str; 3] = ["2026-01-29", "2026-01-30", "2026-01-31"];
const KEY: &str = "orders/dt=2026-01-30/part-0.csv";

on_each_s3!(an_object_starts_a_chain_of_dags_that_a_subscriber_hears);

async fn an_object_starts_a_chain_of_dags_that_a_subscriber_hears(s3: S3) {
    s3.create_bucket("landing").await;
    s3.put("landing", "orders/dt=2026-01-01/before-the-watch.csv", "old").await;
    let nats = Nats::start().await;
    let mut subscriber = Subscriber::plain(&nats, "pitot.events.>").await;
    let example = Pitot::builder().copy("examples/s3-landing/dags", "dags").conn("lake", &s3.conn_uri());
    let pitot = example.nats(&nats.url()).arg("--slots").arg("1").start().await;
    assert_eq!(pitot.cli(&["check", "dags", "--json"]).await.success().json()["problems"], json!([]));
    wait_for_watcher(&pitot, "raw.orders").await;

    let mut etags = Vec::new();
    for (count, day) in (1..).zip(DAYS) {
        etags.push(s3.put("landing", &format!("orders/dt={day}/part-0.csv"), day).await);
        let run = pitot.wait_for_runs("load_orders", count, "running").await.pop().unwrap();
        pitot.wait_for_task("load_orders", text(&run["run_id"]), "manifest", "deferred").await;
    }

    // The one slot is free for the second day, while the first and the third still wait.
    s3.put("landing", "manifests/2026-01-30/_SUCCESS", "").await;
    let report = pitot.wait_for_runs("report", 1, "success").await.remove(0);
    let loads = pitot.runs("load_orders").await;
    assert_eq!(column(&loads, "/partition"), DAYS);
    assert_eq!(column(&loads, "/state"), ["running", "success", "running"]);
    let extra = &loads[1]["events"][0]["extra"];
    let object = json!([extra["bucket"], extra["key"], extra["size"], extra["etag"]]);
    assert_eq!(object, json!(["landing", KEY, 10, etags[1]]));
    let log = pitot.logs("load_orders", text(&loads[1]["run_id"]), "load").await;
    assert_eq!(log, format!("loading 10 bytes from s3://landing/{KEY}\n"));
    let log = pitot.logs("report", text(&report["run_id"]), "send").await;
    assert_eq!(log, format!("the orders of 2026-01-30 are in, from {KEY}\n"));

    s3.put_many("landing", ["manifests/2026-01-29/_SUCCESS", "manifests/2026-01-31/_SUCCESS"]).await;
    let heard = subscriber.until(DAYS.len(), "pitot.events.run.report.success").await;
    assert_eq!(pitot.stats().await["runs"], json!({"queued": 0, "running": 0, "success": 6, "failed": 0}));
    heard.iter().for_each(|one| assert_is_cloud_event(&one.event));
    assert_eq!(BTreeSet::from_iter(heard.iter().map(|one| text(&one.event["id"]))).len(), heard.len());
    DAYS.iter().for_each(|day| assert_told_in_order(&heard, day));
}

fn assert_is_cloud_event(event: &Value) {
    assert_eq!(event["specversion"], "1.0");
    assert!(["id", "source", "type"].iter().all(|name| !text(&event[name]).is_empty()), "{event}");
    time(&event["time"]);
}

fn assert_told_in_order(heard: &[Heard], day: &str) {
    let of_day = heard.iter().filter(|one| one.event["data"]["partition"] == day);
    let story = Vec::from_iter(of_day.map(|one| one.subject.trim_start_matches("pitot.events.")));
    let main_line = [
        "dataset.raw%2Eorders",
        "run.load_orders.queued",
        "run.load_orders.running",
        "task.load_orders.manifest.deferred",
        "task.load_orders.manifest.success",
        "task.load_orders.load.running",
        "task.load_orders.load.success",
        "dataset.dwh%2Eorders",
        "run.report.queued",
        "run.report.running",
        "task.report.send.success",
        "run.report.success",
    ];
    let side_line = [
        "task.load_orders.settle.deferred",
        "task.load_orders.settle.success",
        "task.load_orders.load.running",
        "task.load_orders.load.success",
        "run.load_orders.success",
    ];
    for line in [&main_line[..], &side_line] {
        assert_eq!(Vec::from_iter(story.iter().copied().filter(|step| line.contains(step))), line, "{day}");
    }
}
