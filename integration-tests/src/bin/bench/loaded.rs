//! Whether a full store and a full memory slow anything down.

use pitot_integration_tests::Pitot;

use crate::latency::{self, SAMPLES};
use crate::measure::{MIB, minio, percentile, report, report_rate, seconds};
use crate::waits::waiting_dag;
use crate::{floor, work};

const MILLION: usize = 1_000_000;
const FAN: usize = 5_000;
const WAITS_PER_RUN: usize = 100;
const POKE_SECONDS: u64 = 30;
/// The requests that the web page makes.
const VIEWS: [&str; 9] = [
    "status",
    "runs?state=failed",
    "dags?runs=10",
    "dags/empty/grid?limit=25",
    "dags/waits/why",
    "waits",
    "waits/longest",
    "waits/groups",
    "waits?q=nowhere",
];

pub async fn run(scale: usize) {
    let s3 = minio(&[]).await;
    let count = MILLION * scale;
    let floor_latency = floor::latency(SAMPLES).await;
    let floor_rate = floor::fan_rate(FAN).await;
    let pitot = work::pitot(&[work::EMPTY_DAG, &work::fan_dag(FAN), &waiting_dag(WAITS_PER_RUN, POKE_SECONDS)], &s3)
        .start()
        .await;
    report_rate(&format!("{count} events into finished runs"), work::run_rate(&pitot, count).await, Some(10_000.0));
    let memory = work::defer(&pitot, "go", count / WAITS_PER_RUN, count).await;
    report(&format!("{count} waits on distinct keys: memory of one"), memory, "KiB", Some(1.0));

    let (median, p99) = latency::of_events(&pitot, SAMPLES).await;
    report("With both: event to the first line, median", median, "ms", Some(6.0 * floor_latency));
    report("With both: event to the first line, p99", p99, "ms", Some(50.0));
    report_rate("With both: independent tasks", work::fan_rate(&pitot, FAN).await, Some(floor_rate / 2.0));
    report("With both: peak memory", pitot.memory().peak_rss as f64 / MIB, "MiB", None);
    views(&pitot, "With both", &VIEWS).await;
}

pub async fn views(pitot: &Pitot, work: &str, paths: &[&str]) {
    for path in paths {
        let mut times = Vec::new();
        for _ in 0..3 {
            times.push(1e3 * seconds(async { drop(pitot.get(&format!("/api/v1/{path}")).await.success()) }).await);
        }
        report(&format!("{work}: GET {path}"), percentile(&mut times, 50), "ms", None);
    }
}
