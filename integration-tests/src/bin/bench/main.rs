//! Measures the real binary against its targets, and prints a Markdown table. `scripts/bench` builds and runs it.

mod airflow;
mod cluster;
mod latency;
mod measure;
mod scale;
mod sharing;
mod waits;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Arguments {
    /// [default: all but faults]
    benchmarks: Vec<Benchmark>,
    /// Picks the order and the length of the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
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
    /// Latency and throughput with every role in a process of its own
    Cluster,
    /// How soon a lost worker or scheduler is replaced, the latter with a million waits
    TakeOver,
    /// Airflow's files: the start of a Python task, and 1,000 S3KeySensors in poke mode
    Airflow,
    /// The long run of the fault suite, which takes a quarter of an hour
    Faults,
}

#[tokio::main]
async fn main() {
    let Arguments { mut benchmarks, seed } = Arguments::parse();
    if benchmarks.is_empty() {
        benchmarks.extend(Benchmark::value_variants().iter().filter(|benchmark| **benchmark != Benchmark::Faults));
    }
    println!("| Work | Measured | Target | Met |\n|---|---|---|---|");
    for benchmark in benchmarks {
        match benchmark {
            Benchmark::MillionWaits => waits::deferred(10_000, 100).await,
            Benchmark::SingleWaits => waits::deferred(100_000, 1).await,
            Benchmark::Timers => waits::timers().await,
            Benchmark::Sharing => sharing::sparse_prefix_and_equal_queries().await,
            Benchmark::DensePrefix => sharing::dense_prefix().await,
            Benchmark::Notifications => latency::notifications().await,
            Benchmark::ManyDags => scale::many_dags().await,
            Benchmark::BigDags => scale::big_dags().await,
            Benchmark::Cluster => cluster::speed().await,
            Benchmark::TakeOver => cluster::take_over().await,
            Benchmark::Airflow => airflow::tasks_and_sensors().await,
            Benchmark::Faults => cluster::long_fault_run(seed).await,
        }
    }
}
