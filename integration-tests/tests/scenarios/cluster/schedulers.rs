//! One scheduler leads, and a standby takes over.

use pitot_integration_tests::{Signal, eventually};
use serde_json::json;

use super::support::*;

const HELD: &str = "{dag: held, tasks: {work: {bash: $ROOT/gate work}}}";

#[tokio::test]
async fn a_thousand_events_give_a_thousand_runs_though_the_leader_is_killed_midway() {
    let yaml = format!("{LISTENER}max_active_runs: 4");
    let mut cluster = Cluster::prepared(|home| home.dags(&yaml), short_lived).await;
    let standby = cluster.role("scheduler").start().await;
    let ids = numbered(1_000);
    assert_eq!(standby.metric(LEADING).await, 0.0);

    for (number, some) in ids.chunks(100).enumerate() {
        cluster.publish(orders(some)).await;
        if number == 5 {
            cluster.wait_for_runs("load", 1, "success").await;
            cluster.scheduler.kill9().await;
        }
    }

    cluster.wait_for_runs("load", ids.len(), "success").await;
    assert_eq!(event_ids(&settled_runs(&cluster).await), ids);
}

#[tokio::test]
async fn a_clean_stop_hands_over_without_waiting_for_the_lease() {
    let mut cluster = Cluster::start(HELD).await;
    let (standby, _worker) = tokio::join!(cluster.role("scheduler").start(), cluster.role("worker").start());
    let run_id = cluster.trigger("held", json!({})).await;
    cluster.gate("work").wait_for_arrivals(1).await;

    assert!(cluster.scheduler.terminate().await.success());
    standby.wait_for_metric(LEADING, 1).await;
    cluster.gate("work").open();
    assert_eq!(wait_for_end(&cluster, "held", &run_id, "success").await["tasks"]["work"]["try"], 1);
}

#[tokio::test]
async fn a_leader_that_wakes_deposed_writes_nothing_and_swallows_no_result() {
    let yaml = format!("{LISTENER}  work: {{bash: $ROOT/gate work}}\nmax_active_runs: 20");
    let mut cluster = Cluster::prepared(|home| home.dags(&yaml), short_lived).await;
    let (standby, _worker) = tokio::join!(cluster.role("scheduler").start(), cluster.role("worker").start());
    let ids = numbered(20);

    cluster.scheduler.signal(Signal::STOP);
    cluster.publish(orders(&ids)).await;
    cluster.gate("work").wait_for_arrivals(ids.len()).await;
    cluster.gate("work").open();
    cluster.scheduler.signal(Signal::CONT);

    cluster.scheduler.wait_for_log("standing by").await;
    assert_eq!(event_ids(&cluster.wait_for_runs("load", ids.len(), "success").await), ids);
    assert_eq!(cluster.gate("work").arrivals().len(), ids.len());
    standby.wait_for_metric(LEADING, 1).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_from_nats_gives_way() {
    let mut cluster = Cluster::start(HELD).await;
    let link = cluster.link_to_nats().await;
    cluster.scheduler.terminate().await;
    let leader = short_lived(cluster.role("scheduler")).nats(&link.address()).start().await;
    let (standby, _worker) = tokio::join!(cluster.role("scheduler").start(), cluster.role("worker").start());

    link.cut();
    assert_mentions(&wait_for_health(&leader, 503).await.text, &["NATS"]);
    standby.wait_for_metric(LEADING, 1).await;
    // The old leader learns of its successor only at its next turn.
    leader.wait_for_metric(LEADING, 0).await;
    cluster.gate("work").open();
    run_to(&cluster, "held", "success").await;

    link.mend();
    wait_for_health(&leader, 200).await;
    assert_eq!((leader.metric(LEADING).await, standby.metric(LEADING).await), (0.0, 1.0));
}

#[tokio::test]
async fn late_heartbeats_within_the_lease_move_nothing() {
    let mut cluster = Cluster::start(HELD).await;
    let [standby, peer, triggerer, worker] =
        ["scheduler", "triggerer", "triggerer", "worker"].map(|role| cluster.role(role).start());
    let (standby, _peer, mut triggerer, mut worker) = tokio::join!(standby, peer, triggerer, worker);
    let run_id = cluster.trigger("held", json!({})).await;
    cluster.gate("work").wait_for_arrivals(1).await;
    let holders = "SELECT term, (SELECT value FROM counters WHERE name = 'epoch') FROM lease";
    let before = cluster.postgres().rows(holders).await;

    [&mut cluster.scheduler, &mut triggerer, &mut worker].into_iter().for_each(|late| late.signal(Signal::STOP));
    // The peer has had five heartbeats since.
    let spread = "SELECT max(expires_at) - min(expires_at) FROM triggerers";
    eventually("late heartbeats", async || (cluster.postgres().count(spread).await > 1_200_000).then_some(())).await;
    [&mut cluster.scheduler, &mut triggerer, &mut worker].into_iter().for_each(|late| late.signal(Signal::CONT));

    cluster.gate("work").open();
    assert_eq!(wait_for_end(&cluster, "held", &run_id, "success").await["tasks"]["work"]["try"], 1);
    assert_eq!((cluster.postgres().rows(holders).await, standby.metric(LEADING).await), (before, 0.0));
}
