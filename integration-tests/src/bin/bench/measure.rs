//! Taking figures, and reporting them.

use std::time::{Duration, Instant};

use pitot_integration_tests::{Notify, Pitot, S3, eventually_within};
use serde_json::{Value, json};

pub const SUCCESSES: &str = r#"pitot_runs{state="success"}"#;
pub const FAILURES: &str = r#"pitot_runs{state="failed"}"#;
pub const S3_WAITS: &str = r#"pitot_waits{source="s3"}"#;
pub const MIB: f64 = 1024.0 * 1024.0;
pub const WAIT_LIMIT: Duration = Duration::from_secs(1_800);

/// Formats a number with two or three significant digits.
pub fn rounded(figure: f64) -> String {
    let decimals = match figure.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        1.0.. => 1,
        _ => 2,
    };
    format!("{figure:.decimals$}")
}

/// Prints one row. `at_most` is the target, if there is one.
pub fn report(work: &str, figure: f64, unit: &str, at_most: Option<f64>) {
    row(work, figure, unit, at_most.map(|limit| (limit, figure <= limit)));
}

pub fn report_rate(work: &str, per_second: f64, at_least: Option<f64>) {
    row(work, per_second, "a second", at_least.map(|limit| (limit, per_second >= limit)));
}

fn row(work: &str, figure: f64, unit: &str, target: Option<(f64, bool)>) {
    let verdict = |(limit, is_met)| format!("{} {unit} | {}", rounded(limit), if is_met { "yes" } else { "NO" });
    println!("| {work} | {} {unit} | {} |", rounded(figure), target.map_or(" | ".to_owned(), verdict));
}

pub async fn seconds(work: impl Future<Output = ()>) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64()
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

/// Percent of one core that is used over `window`.
pub async fn cpu_percent(cpu_time: impl Fn() -> Duration, window: Duration) -> f64 {
    let before = cpu_time();
    let began = Instant::now();
    tokio::time::sleep(window).await;
    100.0 * cpu_time().saturating_sub(before).as_secs_f64() / began.elapsed().as_secs_f64()
}

/// Waits until `/metrics` shows at least `count` for `series`.
pub async fn until_metric(pitot: &Pitot, series: &str, count: usize) {
    eventually_within(WAIT_LIMIT, series, async || {
        let value = pitot.metric(series).await;
        if value >= count as f64 { Ok(()) } else { Err(value.to_string()) }
    })
    .await;
}

pub async fn until_successes(pitot: &Pitot, runs: usize) {
    until_metric(pitot, SUCCESSES, runs).await;
}

/// Publishes `count` events of `dataset`, each with its number as `extra.n`.
pub async fn publish_numbered(pitot: &Pitot, dataset: &str, count: usize) {
    publish_each(pitot, count, |n| json!({"dataset": dataset, "extra": {"n": n}})).await;
}

/// Publishes `count` events, each made by `event` from its number, in the largest messages that Pitot takes.
pub async fn publish_each(pitot: &Pitot, count: usize, event: impl Fn(usize) -> Value) {
    for first in (0..count).step_by(10_000) {
        pitot.publish(Value::from_iter((first..count.min(first + 10_000)).map(&event))).await;
    }
}

/// Waits until the scheduler has read every stored event.
pub async fn until_events_are_read(pitot: &Pitot) {
    eventually_within(WAIT_LIMIT, "the scheduler to read the events", async || {
        let lag = pitot.metric("pitot_event_lag_seconds").await;
        if lag > 0.0 { Err(format!("a lag of {lag} s")) } else { Ok(()) }
    })
    .await;
}

/// `tasks:` with `count` tasks named `t0` onwards, each made by `task` from its number.
pub fn tasks(count: usize, task: impl Fn(usize) -> String) -> String {
    (0..count).fold("tasks:\n".to_owned(), |yaml, number| yaml + &format!("  t{number}: {}\n", task(number)))
}

pub async fn minio(targets: &[Notify<'_>]) -> S3 {
    let s3 = S3::minio_with(targets).await.expect("the benchmarks need MinIO; `scripts/test --setup` installs it");
    s3.create_bucket("lake").await;
    s3
}

/// Seconds from just before `cause` until `count` more runs have succeeded.
pub async fn seconds_to_succeed(pitot: &Pitot, count: usize, cause: impl Future) -> f64 {
    let before = pitot.metric(SUCCESSES).await as usize;
    seconds(async {
        cause.await;
        until_successes(pitot, before + count).await;
    })
    .await
}
