//! Pitot's JetStream streams: their creation, their replicas, and their loss.

use async_nats::jetstream::stream::{Config, DiscardPolicy};
use futures::future::try_join_all;
use pitot_bus::Bus;
use pitot_bus::nats::{Broker, Claimant};
use pitot_integration_tests::{Nats, Pitot, Signal, eventually};
use serde_json::json;

use super::support::*;
use crate::basics::broker::{Subscriber, store_message};

pub const STREAMS: [&str; 4] = ["PITOT_IN", "PITOT_EVENTS", "PITOT_SUBMISSIONS", "PITOT_TASKS"];

pub async fn config(nats: &Nats, stream: &str) -> Config {
    let jetstream = nats.jetstream().await;
    eventually(stream, async || Some(jetstream.get_stream(stream).await.ok()?.cached_info().config.clone())).await
}

/// Real processes seldom start close enough together to race, so this test connects in the way that they do.
#[tokio::test]
async fn those_that_make_the_streams_at_the_same_moment_all_get_in() {
    let nats = Nats::start().await;
    for round in 0..30 {
        let url = nats.url();
        let prefix = format!("round{round}");
        let broker = Broker { url, prefix, credentials: None, authority: None, certificate: None, replicas: None };
        let claimant = || Claimant { installation: "ours".to_owned(), owner: "ours".to_owned(), may_adopt: false };
        let connected = try_join_all((0..8).map(|_| Bus::connect(&broker, claimant()))).await;
        assert_eq!(connected.err().map(|error| error.to_string()), None);
    }
}

#[tokio::test]
async fn queued_tasks_waits_and_unsent_events_go_out_again_when_the_broker_loses_its_streams() {
    let yaml = "{dag: load, triggered_by: orders, max_active_runs: 2, \
        tasks: {work: {bash: 'true'}, flag: {wait_file: $ROOT/flag, poke_interval: 100ms}}}";
    let mut cluster = Cluster::start(yaml).await;
    let (_triggerer, mut worker) = tokio::join!(cluster.role("triggerer").start(), cluster.role("worker").start());
    cluster.scheduler.wait_for_metric("pitot_workers", 1).await;
    worker.signal(Signal::STOP);
    cluster.publish(order("queued")).await;
    cluster.wait_for_metric(r#"pitot_tasks{state="queued"}"#, 1).await;

    cluster.shape.nats.as_mut().unwrap().stop().await;
    cluster.nats().wipe();
    cluster.publish(order("unsent")).await;
    cluster.wait_for_metric(r#"pitot_tasks{state="deferred"}"#, 2).await;
    cluster.write("flag", "");
    cluster.shape.nats.as_mut().unwrap().resume().await;
    worker.signal(Signal::CONT);

    let runs = cluster.wait_for_runs("load", 2, "success").await;
    assert_eq!(event_ids(&runs), ["queued", "unsent"]);
    config(cluster.nats(), "PITOT_EVENTS").await;
    let mut subscriber = Subscriber::durable(cluster.nats(), "audit", "pitot.events.>").await;
    let heard = subscriber.until(2, "pitot.events.run.load.success").await;
    assert!(heard.iter().any(|one| one.event["data"]["id"] == "unsent"), "{heard:#?}");
}

#[tokio::test]
async fn streams_have_three_copies_on_a_cluster_and_outlive_any_one_server() {
    let mut nodes = Nats::cluster().await;
    let urls = nodes.each_ref().map(Nats::url).join(",");
    let pitot = Pitot::builder().dags(&format!("{LISTENER}  work: {{bash: 'true'}}")).nats(&urls).start().await;
    for stream in STREAMS {
        assert_eq!(config(&nodes[0], stream).await.num_replicas, 3);
    }

    nodes[0].kill9().await;
    let jetstream = nodes[1].jetstream().await;
    eventually("an acknowledgement", async || {
        jetstream.publish("pitot.in.dataset", order("after").to_string().into()).await.ok()?.await.ok()
    })
    .await;
    assert_eq!(event_ids(&pitot.wait_for_runs("load", 1, "success").await), ["after"]);
}

#[tokio::test]
async fn the_number_of_copies_is_a_setting_that_only_its_flag_changes() {
    let nodes = Nats::cluster().await;
    let home = Pitot::builder().nats(&nodes[0].url()).build();
    for (flag, copies) in [(Some("1"), 1), (None, 1), (Some("3"), 3)] {
        let builder = flag.into_iter().fold(home.role("up"), |builder, count| builder.flag("--nats-replicas", count));
        builder.start().await.terminate().await;
        assert_eq!(config(&nodes[0], "PITOT_IN").await.num_replicas, copies);
    }
    let single = Nats::start().await;
    let refusal = home.cli(&["up", "--listen", "127.0.0.1:0", "--nats", &single.url(), "--nats-replicas", "3"]).await;
    assert_mentions(&refusal.exit_code(1).stderr, &["--nats-replicas is 3", "no cluster"]);
}

#[tokio::test]
async fn a_stream_that_would_drop_events_is_put_right_at_the_start() {
    let nats = Nats::start().await;
    let mut pitot = Pitot::builder().dags(LISTENER).nats(&nats.url()).start().await;
    pitot.terminate().await;
    let jetstream = nats.jetstream().await;
    let right = config(&nats, "PITOT_IN").await;
    let right = Config { description: Some("the operator's note".to_owned()), ..right };
    jetstream.update_stream(Config { discard: DiscardPolicy::Old, max_messages: 5, ..right.clone() }).await.unwrap();
    store_message(&jetstream, "pitot.in.dataset", json!({"dataset": "orders", "id": "kept"}).to_string()).await;

    pitot.start().await;
    assert_eq!((right.discard, config(&nats, "PITOT_IN").await), (DiscardPolicy::New, right));
    assert_eq!(event_ids(&pitot.wait_for_runs("load", 1, "success").await), ["kept"]);
}
