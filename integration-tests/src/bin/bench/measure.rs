//! Taking figures, and reporting them.

use std::time::{Duration, Instant};

use pitot_integration_tests::{Notify, Pitot, S3, eventually_within};
use serde_json::{Value, json};

pub const MIB: f64 = 1024.0 * 1024.0;
const PATIENCE: Duration = Duration::from_secs(600);

/// Prints one row. `at_most` is the target, if there is one.
pub fn report(work: &str, figure: f64, unit: &str, at_most: Option<f64>) {
    let decimals = if figure >= 100.0 || figure.fract() == 0.0 {
        0
    } else if figure >= 1.0 {
        1
    } else {
        2
    };
    let target = at_most.map(|limit| format!("{limit} {unit}")).unwrap_or_default();
    let met = at_most.map_or("", |limit| if figure <= limit { "yes" } else { "NO" });
    println!("| {work} | {figure:.decimals$} {unit} | {target} | {met} |");
}

pub fn report_rate(work: &str, per_second: f64, at_least: f64) {
    let met = if per_second >= at_least { "yes" } else { "NO" };
    println!("| {work} | {per_second:.0} a second | {at_least} a second | {met} |");
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

/// Percent of one core that the server uses over `window`.
pub async fn cpu_percent(pitot: &Pitot, window: Duration) -> f64 {
    let (before, began) = (pitot.cpu_time(), Instant::now());
    tokio::time::sleep(window).await;
    100.0 * (pitot.cpu_time() - before).as_secs_f64() / began.elapsed().as_secs_f64()
}

/// Waits until `/metrics` shows at least `count` for `series`.
pub async fn until_metric(pitot: &Pitot, series: &str, count: usize) {
    eventually_within(PATIENCE, series, async || {
        let value = pitot.metric(series).await;
        if value >= count as f64 { Ok(()) } else { Err(value.to_string()) }
    })
    .await;
}

pub async fn until_successes(pitot: &Pitot, runs: usize) {
    until_metric(pitot, r#"pitot_runs{state="success"}"#, runs).await;
}

/// Publishes `count` events of `dataset`, each with its number as `extra.n`.
pub async fn publish_numbered(pitot: &Pitot, dataset: &str, count: usize) {
    for numbers in Vec::from_iter(0..count).chunks(10_000) {
        pitot.publish(Value::from_iter(numbers.iter().map(|n| json!({"dataset": dataset, "extra": {"n": n}})))).await;
    }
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
