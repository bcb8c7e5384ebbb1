//! Half an hour of steady, mixed work with a short retention. Nothing may keep growing.

use std::time::Duration;

use pitot_integration_tests::{Pitot, eventually};
use serde_json::{Value, json};

use crate::measure::{MIB, report};

const MINUTES: usize = 30;
const EVENTS_PER_SECOND: usize = 200;
const DAGS: &str = "
dataset: landed
watch: {file: {path: 'inbox/*', quiet_for: 100ms}, poke_interval: 1s}
---
dag: load
triggered_by: landed
max_active_runs: unlimited
tasks:
  settle: {wait_time: {delta: 5s, from: task_start}}
  there: {wait_file: '{{ event.extra.path }}', poke_interval: 1s}
  work: {after: [settle, there], bash: 'seq 1000; rm {{ event.extra.path }}', outlets: [many]}
---
dag: count
triggered_by: many
max_active_runs: unlimited
tasks: {pause: {wait_time: {delta: 1s, from: task_start}}, end: {after: pause, empty: true}}
";
const MEASURES: [(&str, &str); 4] = [("memory", "MiB"), ("descriptors", ""), ("threads", ""), ("the store", "MiB")];

fn measure(pitot: &Pitot) -> [f64; 4] {
    let count =
        |folder| std::fs::read_dir(format!("/proc/{}/{folder}", pitot.pid())).expect("Pitot runs").count() as f64;
    let size = |file| pitot.path(file).metadata().expect("the store").len() as f64 / MIB;
    [pitot.memory().rss as f64 / MIB, count("fd"), count("task"), size("state/pitot.db") + size("state/pitot.db-wal")]
}

pub async fn run() {
    let pitot =
        Pitot::builder().dags(DAGS).flag("--retention", "2m").flag("--id-retention", "2m").inspectable().start().await;
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    let mut samples = Vec::new();
    for second in 0..60 * MINUTES {
        seconds.tick().await;
        samples.push(measure(&pitot));
        pitot.write(&format!("dags/inbox/{second}"), "data");
        pitot.publish(Value::from(vec![json!({"dataset": "many"}); EVENTS_PER_SECOND])).await;
        for view in ["status", "lineage", "waits/longest"] {
            pitot.get(&format!("/api/v1/{view}")).await.success();
        }
    }
    let is_done = |stats: Value| stats["runs"]["running"] == 0 && stats["runs"]["queued"] == 0;
    eventually("the last runs", async || is_done(pitot.stats().await).then_some(())).await;
    report("Soak: events published", (60 * MINUTES * EVENTS_PER_SECOND) as f64, "", None);
    report(
        "Soak: files not taken",
        std::fs::read_dir(pitot.path("dags/inbox")).expect("the inbox").count() as f64,
        "",
        Some(0.0),
    );

    for (at, (what, unit)) in MEASURES.into_iter().enumerate() {
        let mean = |third: &[[f64; 4]]| third.iter().map(|sample| sample[at]).sum::<f64>() / third.len() as f64;
        let thirds = Vec::from_iter(samples.chunks(samples.len() / 3).map(mean));
        report(&format!("Soak: {what}, mean of the first third"), thirds[0], unit, None);
        report(&format!("Soak: {what}, of the second"), thirds[1], unit, None);
        report(&format!("Soak: {what}, of the last"), thirds[2], unit, Some(1.05 * thirds[1]));
    }
}
