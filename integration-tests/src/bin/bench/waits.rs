//! What deferred waits cost, and how punctual timers are.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use pitot_integration_tests::{Pitot, Port};
use serde_json::{Value, json};

use crate::latency::{self, probe_dag};
use crate::measure::{MIB, S3_WAITS, cpu_percent, minio, percentile, report, tasks, until_metric, until_successes};
use crate::{search, work};

const CPU_WINDOW: Duration = Duration::from_secs(20);
/// Ten million waits may take 2 GiB.
const MIB_FOR_A_MILLION: f64 = 2048.0 / 10.0;
const S3_REQUESTS: &str = r#"pitot_probes_total{source="s3"}"#;

/// Each event of `go` starts a run with this many waits, on keys of their own that never land.
pub fn waiting_dag(waits: usize, poke_seconds: u64) -> String {
    let wait =
        |number| format!(r#"{{wait_s3: {{conn: lake, key: "s3://lake/in/{{{{ event.extra.n }}}}/part-{number}"}}}}"#);
    format!(
        "dag: waits\ntriggered_by: go\nmax_active_runs: unlimited\ndefault_args: {{poke_interval: {poke_seconds}s}}\n{}",
        tasks(waits, wait)
    )
}

pub async fn deferred(runs: usize, waits_per_run: usize) {
    let s3 = minio(&[]).await;
    let waits = runs * waits_per_run;
    let dags = probe_dag() + &waiting_dag(waits_per_run, work::POKE_SECONDS);
    let mut pitot = Pitot::builder().dags(&dags).conn("lake", &s3.conn_uri()).port(Port::reserve()).start().await;
    let has_targets = waits_per_run > 1;
    let target = |for_a_million: f64| has_targets.then_some(for_a_million * waits as f64 / 1e6);
    let subject = format!("{runs} runs of {waits_per_run} S3 waits");
    let work = |what: &str| format!("{subject}: {what}");
    let report_peak = |pitot: &Pitot, what: &str| {
        report(&work(what), pitot.memory().peak_rss as f64 / MIB, "MiB", target(MIB_FOR_A_MILLION));
    };

    let began = Instant::now();
    let memory = work::defer(&pitot, "go", runs, waits).await;
    report(&work("memory of one"), memory, "KiB", Some(1.0));
    report(&work("until all are deferred"), began.elapsed().as_secs_f64(), "s", target(60.0));
    // The second listing shows that the first round of checks is over.
    until_more_listings(&pitot, 2).await;
    let cpu = cpu_percent(|| pitot.cpu_time(), CPU_WINDOW).await;
    report(&work("CPU while nothing lands"), cpu, "% of a core", target(2.0));
    report_peak(&pitot, "peak memory");

    let began = Instant::now();
    let restart = latency::after_crash(&mut pitot).await;
    report(&work("from kill -9 until a new event's task has run"), restart, "s", has_targets.then_some(1.0));
    until_metric(&pitot, S3_WAITS, waits).await;
    until_more_listings(&pitot, 1).await;
    report(&work("from kill -9 until all are checked again"), began.elapsed().as_secs_f64(), "s", target(20.0));
    report_peak(&pitot, "peak memory after the restart");

    let last_key = |run: usize| format!("in/{run}/part-{}", waits_per_run - 1);
    search::measure(&pitot, &subject, "waits", runs, last_key, target(search::TARGET_MS)).await;
    report_peak(&pitot, "peak memory after the searches");
}

/// All waits lie under one empty prefix, so one listing checks them all.
async fn until_more_listings(pitot: &Pitot, count: usize) {
    let before = pitot.metric(S3_REQUESTS).await as usize;
    until_metric(pitot, S3_REQUESTS, before + count).await;
}

/// Every wait has a run of its own, which must end too.
pub async fn released(runs: usize) {
    let s3 = minio(&[]).await;
    let pitot = work::pitot(&[&work::held_dag(1)], &s3).start().await;
    let memory = work::defer(&pitot, "held", runs, runs).await;
    report(&format!("{runs} runs of one wait: memory of one, with its run"), memory, "KiB", Some(1.0));
    let seconds = work::release(&pitot, &s3, runs).await;
    report(&format!("{runs} runs of one wait, released"), seconds, "s", Some(runs as f64 / 10_000.0));
}

/// Each timer has an instant of its own, one every 100 µs, or `scale` times as often.
pub async fn timers(scale: usize) {
    const TIMERS_PER_RUN: usize = 100;
    let runs = 1_000 * scale;
    let timer = |number| format!("{{wait_time: {{delta: {}ms, from: interval_start}}}}", 100 * (number + 1));
    let dag = format!("dag: timers\nmax_active_runs: unlimited\n{}", tasks(TIMERS_PER_RUN, timer));
    let pitot = Pitot::builder().dags(&dag).start().await;
    let first = Utc::now() + TimeDelta::seconds(10 + 5 * scale as i64);
    let mut run_ids = Vec::new();
    for run in 0..runs {
        let date = first + TimeDelta::microseconds((100 * run / scale) as i64);
        run_ids.push(pitot.trigger("timers", json!({"logical_date": date.to_rfc3339()})).await);
    }
    until_metric(&pitot, r#"pitot_waits{source="time"}"#, runs * TIMERS_PER_RUN).await;
    assert!(Utc::now() < first, "the timers were not all set before the first fell due");
    tokio::time::sleep((first + TimeDelta::seconds(11) - Utc::now()).to_std().unwrap_or_default()).await;
    until_successes(&pitot, runs).await;

    let time = |value: &Value| DateTime::parse_from_rfc3339(value.as_str().expect("a time")).expect("a time");
    let mut lateness = Vec::new();
    for run_id in run_ids {
        let run = pitot.run("timers", &run_id).await;
        let tasks = run["tasks"].as_object().expect("tasks").values();
        lateness.extend(
            tasks.map(|task| (time(&task["ended_at"]) - time(&task["output"]["target"])).as_seconds_f64() * 1e3),
        );
    }
    let work = format!("{} timers due over 10 s: late", lateness.len());
    report(&format!("{work}, median"), percentile(&mut lateness, 50), "ms", None);
    report(&format!("{work}, p99"), percentile(&mut lateness, 99), "ms", Some(100.0));
}
