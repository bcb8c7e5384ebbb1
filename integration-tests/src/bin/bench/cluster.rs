//! Every role in a process of its own, on a PostgreSQL that syncs every commit.

use std::time::Instant;

use pitot_integration_tests::faults::{self, Plan};
use pitot_integration_tests::{Nats, Pitot, PitotBuilder, Postgres, Shape};
use serde_json::json;

use crate::latency::{self, SAMPLES, STAMP, probe_dag};
use crate::measure::{S3_WAITS, minio, publish_numbered, report, report_rate, until_metric};
use crate::waits::waiting_dag;
use crate::work;

const LEADING: &str = "pitot_scheduler_leading";
/// The default of `--lease`.
const LEASE_SECONDS: f64 = 8.0;
const POKE_SECONDS: u64 = 30;

struct Cluster {
    scheduler: Pitot,
    triggerer: Pitot,
    worker: Pitot,
    server: Pitot,
    _servers: Shape,
}

async fn start(prepare: impl FnOnce(PitotBuilder) -> PitotBuilder) -> Cluster {
    let servers = Shape { postgres: Some(Postgres::durable().await), nats: Some(Nats::start().await) };
    let home = prepare(servers.pitot()).build();
    let [scheduler, triggerer, worker, server] =
        ["scheduler", "triggerer", "worker", "server"].map(|role| home.role(role).start());
    let (scheduler, triggerer, worker, server) = tokio::join!(scheduler, triggerer, worker, server);
    Cluster { scheduler, triggerer, worker, server, _servers: servers }
}

pub async fn speed(scale: usize) {
    let events = 100_000 * scale;
    let cluster = start(|home| home.dags(&(probe_dag() + work::EMPTY_DAG))).await;
    let (median, p99) = latency::of_events(&cluster.server, SAMPLES * scale).await;
    report("Cluster: event to the first line, median", median, "ms", Some(10.0));
    report("Cluster: event to the first line, p99", p99, "ms", None);
    let rate = work::run_rate(&cluster.server, events).await;
    report_rate(&format!("Cluster: {events} events into finished runs"), rate, Some(2_000.0));
}

/// Measures how soon a lost worker or scheduler is replaced, with the default heartbeat and lease.
pub async fn take_over(waits: usize) {
    let s3 = minio(&[]).await;
    let dags = format!(
        "{}---\ndag: probe\ntasks:\n  clock: {{wait_time: {{delta: 1ms, from: task_start}}}}\n  \
         stamp:\n    after: clock\n    bash: '{STAMP}'\n---\n\
         {{dag: held, tasks: {{work: {{bash: $ROOT/gate work, retries: 1, retry_delay: 0s}}}}}}",
        waiting_dag(100, POKE_SECONDS)
    );
    let mut cluster = start(|home| home.dags(&dags).conn("lake", &s3.conn_uri())).await;
    let server = &cluster.server;
    let seconds = |since: Instant| since.elapsed().as_secs_f64();

    server.trigger("held", json!({})).await;
    server.gate("work").wait_for_arrivals(1).await;
    let _spare = server.role("worker").start().await;
    let began = Instant::now();
    cluster.worker.kill9().await;
    server.gate("work").wait_for_arrivals(2).await;
    report("kill -9 of a worker, until its task runs on another", seconds(began), "s", Some(15.0));
    server.gate("work").open();

    let standby = server.role("scheduler").start().await;
    let began = Instant::now();
    cluster.scheduler.terminate().await;
    until_metric(&standby, LEADING, 1).await;
    report("SIGTERM to the leading scheduler, until the standby leads", seconds(began), "s", None);
    let mut leader = standby;
    let standby = server.role("scheduler").start().await;

    publish_numbered(server, "go", waits / 100).await;
    until_metric(&cluster.triggerer, S3_WAITS, waits).await;
    let began = Instant::now();
    leader.kill9().await;
    until_metric(&standby, "pitot_scheduler_terms_total", 1).await;
    report(
        &format!("kill -9 of the leader with {waits} waits, until the standby has the lease"),
        seconds(began),
        "s",
        Some(10.0),
    );
    until_metric(&standby, LEADING, 1).await;
    server.trigger("probe", json!({})).await;
    latency::take_stamps(&server.path(""), 1).await;
    let target = LEASE_SECONDS + 2.0;
    report("The same, until a new run has got through a wait and a task", seconds(began), "s", Some(target));
}

pub async fn long_fault_run(seed: u64) {
    let outcome = faults::run(&Plan { seed, faults: 208, events: 100_000 }).await.expect("the faults need MinIO");
    let verdict = &outcome.verdict;
    let count =
        |what: &str, count: usize, at_most| report(&format!("Faults, seed {seed}: {what}"), count as f64, "", at_most);
    outcome.faults.iter().for_each(|(fault, times)| count(fault, *times, None));
    count("minutes", outcome.took.as_secs() as usize / 60, None);
    count("events and objects acknowledged", verdict.acknowledged, None);
    count("runs", verdict.runs, None);
    count("tasks retried", verdict.retried, None);
    count("log lines of all roles", outcome.log_lines, None);
    let faults = [
        ("lost", &verdict.lost),
        ("doubled", &verdict.doubled),
        ("stuck", &verdict.stuck),
        ("misreported", &verdict.misreported),
    ];
    faults.iter().for_each(|(what, found)| count(what, found.len(), Some(0.0)));
    assert!(verdict.is_clean(), "{verdict:#?}");
}
