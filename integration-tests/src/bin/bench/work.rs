//! The work that Pitot is compared on. `airflow_baseline.rs` runs the same work on Airflow, and `floor.rs` runs it
//! with no engine.

use std::time::Duration;

use pitot_integration_tests::{Pitot, PitotBuilder, S3};
use serde_json::json;

use crate::latency::{STAMP, median_hop, probe_dag, take_stamps};
use crate::measure::{S3_WAITS, publish_numbered, seconds_to_succeed, tasks, until_metric};

/// How many tasks run at once, for Pitot, Airflow and the floor alike.
pub const SLOTS: usize = 16;
pub const POKE_SECONDS: u64 = 5;
pub const IDLE_WINDOW: Duration = Duration::from_secs(30);

pub const EMPTY_DAG: &str =
    "{dag: empty, triggered_by: many, max_active_runs: unlimited, tasks: {t: {empty: true}}}\n---\n";

/// Tasks, in YAML.
pub const EMPTY: &str = "{empty: true}";
pub const SLEEP: &str = "{wait_time: {delta: 1d, from: task_start}}";

/// The most unfinished runs and pending events that one DAG may have.
pub const BACKLOG_LIMIT: usize = 1_000_000;

/// One DAG's part of some work that may be too large for a single DAG.
pub struct Share {
    /// The name of the DAG, and of the dataset that triggers it.
    pub name: String,
    pub count: usize,
}

impl Share {
    pub fn triggered_dag(&self, max_active_runs: &str, task: &str) -> String {
        let name = &self.name;
        format!("dag: {name}\ntriggered_by: {name}\nmax_active_runs: {max_active_runs}\ntasks: {{t: {task}}}\n---\n")
    }
}

/// Divides `count` among as few DAGs as `limit` allows.
pub fn shares(name: &str, count: usize, limit: usize) -> Vec<Share> {
    let share = |number: usize| Share { name: format!("{name}{number}"), count: limit.min(count - number * limit) };
    (0..count.div_ceil(limit)).map(share).collect()
}

pub fn pitot(dags: &[&str], s3: &S3) -> PitotBuilder {
    Pitot::builder()
        .dags(&(probe_dag() + &dags.concat()))
        .flag("--slots", &SLOTS.to_string())
        .conn("lake", &s3.conn_uri())
}

pub fn chain_dag(length: usize) -> String {
    let after = |number: usize| number.checked_sub(1).map(|up| format!("t{up}")).unwrap_or_default();
    format!("dag: chain\n{}---\n", tasks(length, |number| format!("{{bash: '{STAMP}', after: [{}]}}", after(number))))
}

pub fn fan_dag(width: usize) -> String {
    format!("dag: fan\n{}---\n", tasks(width, |_| "{bash: 'true'}".to_owned()))
}

/// Each event of `held` starts a run with this many waits, all for the object `released`.
pub fn held_dag(waits: usize) -> String {
    let wait = |_| format!("{{wait_s3: {{conn: lake, key: s3://lake/released}}, poke_interval: {POKE_SECONDS}s}}");
    format!("dag: held\ntriggered_by: held\nmax_active_runs: unlimited\n{}---\n", tasks(waits, wait))
}

pub async fn hop(pitot: &Pitot, length: usize) -> f64 {
    seconds_to_succeed(pitot, 1, pitot.trigger("chain", json!({}))).await;
    median_hop(&take_stamps(&pitot.path(""), length).await)
}

pub async fn fan_rate(pitot: &Pitot, width: usize) -> f64 {
    width as f64 / seconds_to_succeed(pitot, 1, pitot.trigger("fan", json!({}))).await
}

pub async fn run_rate(pitot: &Pitot, events: usize) -> f64 {
    events as f64 / seconds_to_succeed(pitot, events, publish_numbered(pitot, "many", events)).await
}

/// Starts `runs` of the DAG that `dataset` triggers, and gives the KiB that each of their `waits` added.
pub async fn defer(pitot: &Pitot, dataset: &str, runs: usize, waits: usize) -> f64 {
    let before = pitot.memory().rss;
    publish_numbered(pitot, dataset, runs).await;
    until_metric(pitot, S3_WAITS, waits).await;
    pitot.memory().rss.saturating_sub(before) as f64 / 1024.0 / waits as f64
}

/// Seconds from the PUT until all `runs` of `held` have ended, with up to one poke interval in them.
pub async fn release(pitot: &Pitot, s3: &S3, runs: usize) -> f64 {
    let seconds = seconds_to_succeed(pitot, runs, s3.put("lake", "released", "")).await;
    s3.delete("lake", "released").await;
    seconds
}
