//! Several workers: queues, pools, logs, and the loss of one.

use pitot_integration_tests::{Pitot, Signal, eventually, is_alive};
use serde_json::json;

use super::support::*;

const HELD: &str = "
dag: held
tasks:
  work:
    bash: echo on $WHERE; $ROOT/gate work; echo done
    retries: 1
    retry_delay: 0s
";

fn worker(cluster: &Cluster, name: &str) -> pitot_integration_tests::PitotBuilder {
    cluster.role("worker").env("WHERE", name)
}

/// Gives the run's id and its process, once its log shows through the API.
async fn start_held(cluster: &Cluster) -> (String, u32) {
    let run_id = cluster.trigger("held", json!({})).await;
    let pid = cluster.gate("work").wait_for_arrivals(1).await[0];
    eventually("a live log", async || (cluster.logs("held", &run_id, "work").await == "on first\n").then_some(()))
        .await;
    (run_id, pid)
}

async fn first_log(server: &Pitot, run_id: &str) -> String {
    server.get(&format!("{}/logs?try=1", server.task_path("held", run_id, "work"))).await.success().text
}

#[tokio::test]
async fn the_task_of_a_killed_worker_is_retried_once_and_its_log_outlasts_it() {
    let cluster = Cluster::start(HELD).await;
    let mut first = short_lived(worker(&cluster, "first")).start().await;
    let (run_id, pid) = start_held(&cluster).await;
    let _second = worker(&cluster, "second").start().await;

    first.kill9().await;
    wait_for_deaths(&[pid]).await;
    cluster.gate("work").open();

    assert_eq!(wait_for_end(&cluster, "held", &run_id, "success").await["tasks"]["work"]["try"], 2);
    assert_eq!(first_log(&cluster, &run_id).await, "on first\n");
    assert_eq!(cluster.logs("held", &run_id, "work").await, "on second\ndone\n");
}

#[tokio::test]
async fn a_task_that_ends_while_its_worker_is_paused_keeps_its_result() {
    let cluster = Cluster::start(HELD).await;
    let mut first = worker(&cluster, "first").start().await;
    let (run_id, pid) = start_held(&cluster).await;
    let _second = worker(&cluster, "second").start().await;

    first.signal(Signal::STOP);
    cluster.gate("work").open();
    wait_for_deaths(&[pid]).await;
    first.signal(Signal::CONT);

    assert_eq!(wait_for_end(&cluster, "held", &run_id, "success").await["tasks"]["work"]["try"], 1);
    assert_eq!(first_log(&cluster, &run_id).await, "on first\ndone\n");
}

#[tokio::test]
async fn a_worker_that_wakes_after_its_lease_kills_the_try_that_was_taken_from_it() {
    let cluster = Cluster::start(HELD).await;
    let mut first = short_lived(worker(&cluster, "first")).start().await;
    let (run_id, stale) = start_held(&cluster).await;
    let _second = worker(&cluster, "second").start().await;

    first.signal(Signal::STOP);
    let current = cluster.gate("work").wait_for_arrivals(2).await[1];
    first.signal(Signal::CONT);
    wait_for_deaths(&[stale]).await;

    assert!(is_alive(current));
    cluster.gate("work").open();
    assert_eq!(wait_for_end(&cluster, "held", &run_id, "success").await["tasks"]["work"]["try"], 2);
}

#[tokio::test]
async fn cancelling_needs_no_worker_and_reaches_it_later() {
    let cluster = Cluster::start(HELD).await;
    let mut first = worker(&cluster, "first").start().await;
    let (run_id, pid) = start_held(&cluster).await;

    first.signal(Signal::STOP);
    cluster.cli(&["runs", "cancel", "held", &run_id]).await.success();
    assert_eq!(cluster.run("held", &run_id).await["state"], "failed");
    first.signal(Signal::CONT);
    wait_for_deaths(&[pid]).await;
}

#[tokio::test]
async fn a_draining_worker_finishes_its_task_and_takes_no_other() {
    let cluster = Cluster::start(&format!("{HELD}---\n{{dag: next, tasks: {{say: {{bash: echo $WHERE}}}}}}")).await;
    let mut first = worker(&cluster, "first").flag("--grace", "forever").start().await;
    let (run_id, _) = start_held(&cluster).await;

    first.signal(Signal::TERM);
    assert_mentions(&wait_for_health(&first, 503).await.text, &["stopping"]);
    let next = cluster.trigger("next", json!({})).await;
    let _second = worker(&cluster, "second").start().await;
    wait_for_end(&cluster, "next", &next, "success").await;
    assert_eq!(cluster.logs("next", &next, "say").await, "second\n");

    cluster.gate("work").open();
    assert!(first.wait_for_exit().await.success());
    assert_eq!(wait_for_end(&cluster, "held", &run_id, "success").await["tasks"]["work"]["try"], 1);
}

#[tokio::test]
async fn queues_choose_the_worker_and_pools_and_priorities_hold_across_workers() {
    let task = |weight: usize| {
        let queue = ["default", "gpu"][weight % 2];
        let script =
            format!("mkdir $ROOT/busy && echo {weight} $WHERE >> $ROOT/out && $ROOT/gate work && rmdir $ROOT/busy");
        format!("  t{weight}: {{pool: one, queue: {queue}, priority_weight: {weight}, bash: {script}}}\n")
    };
    let cluster = Cluster::start(&format!("dag: ranked\ntasks:\n{}", String::from_iter([3, 1, 4, 2].map(task)))).await;
    let _workers =
        tokio::join!(worker(&cluster, "plain").start(), worker(&cluster, "gpu").flag("--queues", "gpu").start());
    cluster.scheduler.wait_for_metric("pitot_workers", 2).await;
    cluster.cli(&["pools", "set", "one", "1"]).await.success();

    let run_id = cluster.trigger("ranked", json!({})).await;
    cluster.gate("work").wait_for_arrivals(1).await;
    assert_eq!(cluster.stats().await["tasks"]["scheduled"], 3);
    cluster.gate("work").open();

    wait_for_end(&cluster, "ranked", &run_id, "success").await;
    assert_eq!(cluster.lines("out"), ["4 plain", "3 gpu", "2 plain", "1 gpu"]);
}

#[tokio::test]
async fn no_worker_runs_more_tasks_than_it_has_slots() {
    let cluster = Cluster::start(&format!("{LISTENER}  work: {{bash: $ROOT/gate $WHERE}}\nmax_active_runs: 9")).await;
    let [small, large] =
        [("small", "1"), ("large", "3")].map(|(name, slots)| worker(&cluster, name).flag("--slots", slots).start());
    let _workers = tokio::join!(small, large);

    cluster.publish(orders(&numbered(9))).await;
    cluster.gate("small").wait_for_arrivals(1).await;
    cluster.gate("large").wait_for_arrivals(3).await;
    assert_eq!(cluster.stats().await["tasks"]["scheduled"], 5);

    cluster.gate("large").open();
    cluster.wait_for_runs("load", 8, "success").await;
    assert_eq!(cluster.gate("small").arrivals().len(), 1);
}
