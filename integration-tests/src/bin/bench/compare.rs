//! Measures Pitot, Airflow and the floor (the same work with no engine) on the same work, one after the other.

use std::path::Path;

use pitot_integration_tests::S3;

use crate::latency::{self, SAMPLES};
use crate::measure::{MIB, cpu_percent, minio, report, report_rate, seconds};
use crate::plot::{self, Panel};
use crate::{airflow_baseline, floor, work};

const CHAIN: usize = 1_000;
const FAN: usize = 5_000;
const EVENTS: usize = 100_000;
const WAITS: usize = 100_000;
const WAITS_PER_RUN: usize = 100;

/// The measurements of one system. Times are in milliseconds, and rates are per second.
pub struct Figures {
    pub median: f64,
    pub p99: f64,
    pub hop: f64,
    pub fan_rate: f64,
    pub run_rate: f64,
    /// The memory of one deferred wait, in KiB.
    pub wait_memory: f64,
    pub release_rate: f64,
    /// The memory of the idle system, in MiB.
    pub idle_memory: f64,
    pub idle_cpu: f64,
    pub ready: f64,
}

/// Measures Pitot, with a new store for each kind of work.
async fn measure_pitot(s3: &S3, scale: usize) -> Figures {
    let mut pitot = work::pitot(&[], s3).build();
    let ready = 1e3 * seconds(pitot.start()).await;
    let idle_cpu = cpu_percent(|| pitot.cpu_time(), work::IDLE_WINDOW).await;
    let idle_memory = pitot.memory().rss as f64 / MIB;
    let (median, p99) = latency::of_events(&pitot, SAMPLES * scale).await;
    drop(pitot);

    let with = async |dag: &str| work::pitot(&[dag], s3).start().await;
    let hop = work::hop(&with(&work::chain_dag(CHAIN * scale)).await, CHAIN * scale).await;
    let fan_rate = work::fan_rate(&with(&work::fan_dag(FAN * scale)).await, FAN * scale).await;
    let run_rate = work::run_rate(&with(work::EMPTY_DAG).await, EVENTS * scale).await;
    let pitot = with(&work::held_dag(WAITS_PER_RUN)).await;
    let waits = WAITS * scale;
    let wait_memory = work::defer(&pitot, "held", waits / WAITS_PER_RUN, waits).await;
    let release_rate = waits as f64 / work::release(&pitot, s3, waits / WAITS_PER_RUN).await;
    Figures { median, p99, hop, fan_rate, run_rate, wait_memory, release_rate, idle_memory, idle_cpu, ready }
}

/// With `plot_path`, Airflow is measured too.
pub async fn run(scale: usize, plot_path: Option<&Path>) {
    let s3 = minio(&[]).await;
    let latency = floor::latency(SAMPLES).await;
    let hop = floor::hop(CHAIN).await;
    let fan_rate = floor::fan_rate(FAN).await;
    report("Floor: request to the first line, median", latency, "ms", None);
    report("Floor: one hop", hop, "ms", None);
    report_rate("Floor: independent commands", fan_rate, None);

    let pitot = measure_pitot(&s3, scale).await;
    print("Pitot", &pitot, Some((latency, fan_rate)));
    let waits = WAITS * scale;
    report(
        &format!("Pitot: {waits} waits released"),
        waits as f64 / pitot.release_rate,
        "s",
        Some(10.0 * scale as f64),
    );
    let Some(plot_path) = plot_path else { return };
    let airflow = airflow_baseline::measure(&s3).await;
    print("Airflow", &airflow, None);

    let panel = |title, unit, figure: fn(&Figures) -> f64, floor| Panel {
        title,
        unit,
        bars: [Some(figure(&airflow)), Some(figure(&pitot)), floor],
    };
    let panels = [
        panel("Event to a task's first line (less is better)", "ms", |of| of.median, Some(latency)),
        panel("One hop in a chain (less is better)", "ms", |of| of.hop, Some(hop)),
        panel("Independent tasks (more is better)", "a second", |of| of.fan_rate, Some(fan_rate)),
        panel("Finished empty runs (more is better)", "a second", |of| of.run_rate, None),
        panel("Memory of a deferred wait (less is better)", "KiB", |of| of.wait_memory, None),
        panel("Idle memory (less is better)", "MiB", |of| of.idle_memory, None),
    ];
    std::fs::write(plot_path, plot::svg(&panels)).expect("write the plot");
}

/// Prints the figures of one system. `floor` is the floor's latency and rate; without it, no targets are shown.
fn print(who: &str, figures: &Figures, floor: Option<(f64, f64)>) {
    let work = |what| format!("{who}: {what}");
    let target = |limit| floor.map(|_| limit);
    report(&work("event to the first line, median"), figures.median, "ms", floor.map(|(latency, _)| 3.0 * latency));
    report(&work("event to the first line, p99"), figures.p99, "ms", target(25.0));
    report(&work("one hop"), figures.hop, "ms", target(4.0));
    report_rate(&work("independent tasks"), figures.fan_rate, floor.map(|(_, rate)| rate / 2.0));
    report_rate(&work("finished empty runs"), figures.run_rate, target(10_000.0));
    report(&work("memory of a wait"), figures.wait_memory, "KiB", target(1.0));
    report_rate(&work("waits released"), figures.release_rate, None);
    report(&work("idle memory"), figures.idle_memory, "MiB", target(30.0));
    report(&work("idle CPU"), figures.idle_cpu, "% of a core", target(0.1));
    report(&work("ready after"), figures.ready, "ms", target(200.0));
}
