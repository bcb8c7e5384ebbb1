//! Measures Pitot and Restate on the same work, one after the other. Restate's figures are Pitot's targets.

use std::time::Duration;

use futures::StreamExt;
use pitot_integration_tests::{Pitot, Port, Restate, eventually_within, system_program};

use crate::latency::{self, REST, SAMPLES, STAMP, probe_dag};
use crate::measure::{MIB, WAIT_LIMIT, percentile, publish_numbered, report, until_metric};
use crate::work::{self, BACKLOG_LIMIT};

const SLEEPERS: usize = 100_000;
const DEFERRED_TASKS: &str = r#"pitot_tasks{state="deferred"}"#;
/// How long an engine is left alone before its memory is read.
const SETTLING: Duration = Duration::from_secs(5);
/// Restate gets its sleepers in batches, so that its memory shows runs that sleep, and not a queue of new ones.
const BATCH: usize = 1_000;
const CONNECTIONS: usize = 16;

/// The measurements of one engine. Memory is resident, in MiB, and leaves out Restate's handlers.
struct Figures {
    median_ms: f64,
    p99_ms: f64,
    idle_memory: f64,
    memory_asleep: f64,
    restart_seconds: f64,
    memory_after_restart: f64,
}

/// Runs this benchmark in a new process, whose network has only loopback. [`Restate::start`] says why.
pub async fn run_isolated(scale: usize) {
    let mut command = tokio::process::Command::new(system_program("unshare"));
    command.args(["--map-root-user", "--net", "sh", "-c", r#""$0" link set lo up && exec "$@""#]);
    command.arg(system_program("ip")).arg(std::env::current_exe().expect("find the running executable"));
    command.args(["restate", "--isolated", "--scale"]).arg(scale.to_string());
    let status = command.status().await.expect("start unshare");
    assert!(status.success(), "the comparison with Restate has failed, or this user may not make namespaces");
}

pub async fn run(scale: usize) {
    let sleepers = SLEEPERS * scale;
    let restate = measure_restate(sleepers).await;
    print("Restate", sleepers, &restate, None);
    let pitot = measure_pitot(sleepers).await;
    print("Pitot beside Restate", sleepers, &pitot, Some(&restate));
}

async fn measure_pitot(sleepers: usize) -> Figures {
    let shares = work::shares("sleep", sleepers, BACKLOG_LIMIT);
    let mut dags = probe_dag();
    for share in &shares {
        dags += &share.triggered_dag("unlimited", work::SLEEP);
    }
    let mut pitot = Pitot::builder().dags(&dags).port(Port::reserve()).start().await;
    tokio::time::sleep(SETTLING).await;
    let idle_memory = pitot.memory().rss as f64 / MIB;
    let (median_ms, p99_ms) = latency::of_events(&pitot, SAMPLES).await;

    for share in &shares {
        publish_numbered(&pitot, &share.name, share.count).await;
    }
    until_metric(&pitot, DEFERRED_TASKS, sleepers).await;
    tokio::time::sleep(SETTLING).await;
    let memory_asleep = pitot.memory().rss as f64 / MIB;

    let restart_seconds = latency::after_crash(&mut pitot).await;
    let memory_after_restart = pitot.memory().rss as f64 / MIB;
    pitot.wait_for_metric(DEFERRED_TASKS, sleepers).await;
    Figures { median_ms, p99_ms, idle_memory, memory_asleep, restart_seconds, memory_after_restart }
}

async fn measure_restate(sleepers: usize) -> Figures {
    let mut restate = Restate::start().await;
    tokio::time::sleep(SETTLING).await;
    let idle_memory = restate.server_memory().rss as f64 / MIB;
    report("Restate's handlers: idle memory", restate.handlers_memory().rss as f64 / MIB, "MiB", None);
    let send = async |_| drop(restate.send_script(STAMP).await.expect("Restate accepts the request"));
    let mut samples = latency::samples(restate.root(), SAMPLES, || REST, send).await;
    let median_ms = percentile(&mut samples, 50);
    let p99_ms = percentile(&mut samples, 99);

    for sent in (0..sleepers).step_by(BATCH) {
        let batch = futures::stream::iter(sent..sleepers.min(sent + BATCH));
        batch.for_each_concurrent(CONNECTIONS, |_| restate.send_sleeper()).await;
        until_count(sent, async || restate.sleepers().await).await;
    }
    until_count(sleepers, async || restate.sleepers().await).await;
    tokio::time::sleep(SETTLING).await;
    let memory_asleep = restate.server_memory().rss as f64 / MIB;
    until_count(sleepers, async || restate.stored_sleepers().await).await;

    let killed_at = latency::now();
    restate.crash_and_launch().await;
    eventually_within(WAIT_LIMIT, "Restate to accept a request", async || restate.send_script(STAMP).await).await;
    let restart_seconds = latency::take_stamps(restate.root(), 1).await[0] - killed_at;
    let memory_after_restart = restate.server_memory().rss as f64 / MIB;
    until_count(sleepers, async || restate.stored_sleepers().await).await;
    Figures { median_ms, p99_ms, idle_memory, memory_asleep, restart_seconds, memory_after_restart }
}

async fn until_count(wanted: usize, count: impl AsyncFn() -> Result<usize, String>) {
    eventually_within(WAIT_LIMIT, &format!("{wanted} sleepers"), async || {
        let found = count().await?;
        if found >= wanted { Ok(()) } else { Err(found.to_string()) }
    })
    .await;
}

fn print(who: &str, sleepers: usize, figures: &Figures, to_beat: Option<&Figures>) {
    let row = |what: &str, unit: &str, figure: fn(&Figures) -> f64| {
        report(&format!("{who}: {what}"), figure(figures), unit, to_beat.map(figure));
    };
    row("request to the first line, median", "ms", |of| of.median_ms);
    row("request to the first line, p99", "ms", |of| of.p99_ms);
    row("idle memory", "MiB", |of| of.idle_memory);
    row(&format!("memory with {sleepers} runs asleep"), "MiB", |of| of.memory_asleep);
    row("then, from kill -9 until a new event's task has run", "s", |of| of.restart_seconds);
    row("memory at that moment", "MiB", |of| of.memory_after_restart);
}
