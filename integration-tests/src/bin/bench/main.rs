//! Measures the real binary against its targets, and prints a Markdown table. `scripts/bench` builds and runs it.

mod latency;
mod measure;
mod scale;
mod sharing;
mod waits;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Arguments {
    /// [default: all]
    benchmarks: Vec<Benchmark>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// 10,000 runs of 100 waits on distinct S3 keys
    MillionWaits,
    /// 100,000 runs of one wait
    SingleWaits,
    /// 100,000 timers that fall due over 10 s
    Timers,
    /// Requests for many waits under a sparse prefix, and for equal SQL waits
    Sharing,
    /// Waits and a watcher in a prefix of 100,000 objects
    DensePrefix,
    /// From a PUT to the task's start, with notifications
    Notifications,
    /// Idle cost and event latency, with one DAG and with 10,000
    ManyDags,
    /// DAGs of 1,000 and of 10,000 tasks
    BigDags,
}

#[tokio::main]
async fn main() {
    let chosen = Arguments::parse().benchmarks;
    println!("| Work | Measured | Target | Met |\n|---|---|---|---|");
    for benchmark in if chosen.is_empty() { Benchmark::value_variants() } else { &chosen } {
        match benchmark {
            Benchmark::MillionWaits => waits::deferred(10_000, 100).await,
            Benchmark::SingleWaits => waits::deferred(100_000, 1).await,
            Benchmark::Timers => waits::timers().await,
            Benchmark::Sharing => sharing::sparse_prefix_and_equal_queries().await,
            Benchmark::DensePrefix => sharing::dense_prefix().await,
            Benchmark::Notifications => latency::notifications().await,
            Benchmark::ManyDags => scale::many_dags().await,
            Benchmark::BigDags => scale::big_dags().await,
        }
    }
}
