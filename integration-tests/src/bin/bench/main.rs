//! Measures the real binary against its targets, and prints a Markdown table. `scripts/bench` builds and runs it.

mod airflow_baseline;
mod airflow_files;
mod airflow_folder;
mod beside;
mod busy;
mod cluster;
mod compare;
mod deploys;
mod floor;
mod latency;
mod loaded;
mod many_dags;
mod mapped;
mod measure;
mod noisy;
mod plot;
mod probe;
mod reading;
mod restate;
mod search;
mod sharing;
mod soak;
mod waits;
mod work;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::airflow_files::Release;

#[derive(Parser)]
struct Arguments {
    /// [default: all but targets, restate, beside, soak and faults]
    benchmarks: Vec<Benchmark>,
    /// Multiplies Pitot's work in all but beside, soak and faults
    #[arg(long, default_value_t = 1)]
    scale: usize,
    /// How many sensors beside gives Airflow
    #[arg(long, default_value_t = 1_000)]
    sensors: usize,
    /// Where compare puts its plot
    #[arg(long, default_value = "target/compare.svg")]
    plot: PathBuf,
    /// Picks the order and the length of the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Says that restate has started this process, in a network namespace of its own
    #[arg(long, hide = true)]
    isolated: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Pitot, Airflow, Restate and the floor on the same work
    Compare,
    /// Only Pitot and the floor
    Targets,
    /// Only Pitot and Restate: latency, memory, and a restart with 100,000 runs asleep
    Restate,
    /// Another DAG's starts while 300,000 events or runs are published, searched, unpaused, deleted or cancelled
    Busy,
    /// Another DAG's starts beside stalled subscribers, clients that search, and tasks that print without pause
    Noisy,
    /// A task mapped over 1,000 to 10,000 items of an output, and of events
    Mapped,
    /// Following a 32 MiB log, and searching a million events
    Reading,
    /// Speed with a million waits deferred and a million runs stored
    Loaded,
    /// 100,000 runs of one wait, released at once
    Released,
    /// 10,000 runs of 100 waits on distinct S3 keys: their cost, a restart, and searches
    MillionWaits,
    /// 100,000 runs of one wait
    SingleWaits,
    /// 100,000 timers that fall due over 10 s
    Timers,
    /// Requests for many waits under a sparse prefix of each store, and for equal SQL waits
    Sharing,
    /// Waits and a watcher in a prefix of 100,000 objects
    DensePrefix,
    /// From a PUT to the task's start, with notifications
    Notifications,
    /// Idle cost and event latency, with 10,000 DAGs
    ManyDags,
    /// Latency and throughput with every role in a process of its own
    Cluster,
    /// How soon a lost worker or scheduler is replaced, the latter with a million waits
    TakeOver,
    /// Airflow's files: the start of a Python task on each release, and 1,000 S3KeySensors in poke mode
    AirflowFiles,
    /// Loading 100 Airflow files on each release, beside Airflow's DagBag, and restarting with them
    AirflowFolder,
    /// How soon a commit is in force among 100 Airflow files, and the event latency of another project meanwhile
    Deploys,
    /// S3 sensors in a real Airflow, without and with the provider, which takes about 20 minutes
    Beside,
    /// Half an hour of mixed work with retention on
    Soak,
    /// The long run of the fault suite, which takes a quarter of an hour
    Faults,
}

#[tokio::main]
async fn main() {
    let Arguments { mut benchmarks, scale, sensors, plot, seed, isolated } = Arguments::parse();
    if isolated {
        return restate::run(scale).await;
    }
    if benchmarks.is_empty() {
        let on_request =
            [Benchmark::Targets, Benchmark::Restate, Benchmark::Beside, Benchmark::Soak, Benchmark::Faults];
        benchmarks.extend(Benchmark::value_variants().iter().filter(|benchmark| !on_request.contains(benchmark)));
    }
    println!("| Work | Measured | Target | Met |\n|---|---|---|---|");
    for benchmark in benchmarks {
        match benchmark {
            Benchmark::Compare => {
                compare::run(scale, Some(&plot)).await;
                restate::run_isolated(scale).await;
            }
            Benchmark::Targets => compare::run(scale, None).await,
            Benchmark::Restate => restate::run_isolated(scale).await,
            Benchmark::Busy => busy::run(scale).await,
            Benchmark::Noisy => noisy::run(scale).await,
            Benchmark::Mapped => mapped::run(scale).await,
            Benchmark::Reading => reading::run(scale).await,
            Benchmark::Loaded => loaded::run(scale).await,
            Benchmark::Released => waits::released(100_000 * scale).await,
            Benchmark::Soak => soak::run().await,
            Benchmark::MillionWaits => waits::deferred(10_000 * scale, 100).await,
            Benchmark::SingleWaits => waits::deferred(100_000 * scale, 1).await,
            Benchmark::Timers => waits::timers(scale).await,
            Benchmark::Sharing => sharing::sparse_prefix_and_equal_queries(scale).await,
            Benchmark::DensePrefix => sharing::dense_prefix(100_000 * scale).await,
            Benchmark::Notifications => latency::notifications(latency::SAMPLES * scale).await,
            Benchmark::ManyDags => many_dags::run(10_000 * scale).await,
            Benchmark::Cluster => cluster::speed(scale).await,
            Benchmark::TakeOver => cluster::take_over(1_000_000 * scale).await,
            Benchmark::AirflowFiles => {
                airflow_files::task_start(Release::Two, scale).await;
                airflow_files::task_start(Release::Three, scale).await;
                airflow_files::sensors(scale).await;
            }
            Benchmark::AirflowFolder => {
                airflow_folder::load_and_restart(Release::Two, 100 * scale).await;
                airflow_folder::load_and_restart(Release::Three, 100 * scale).await;
            }
            Benchmark::Deploys => deploys::run(100 * scale).await,
            Benchmark::Beside => beside::run(sensors).await,
            Benchmark::Faults => cluster::long_fault_run(seed).await,
        }
    }
}
