//! The stream of events holds the feed in order and without gaps, whatever happens to the messages on their way.

use async_nats::jetstream::stream::Config;
use pitot_integration_tests::{Nats, Pitot, eventually};
use serde_json::{Value, json};

use super::support::*;
use crate::basics::broker::{Subscriber, store_message};

const EVENTS: &str = "PITOT_EVENTS";
const SUBJECT: &str = "pitot.events.dataset.orders";

/// The ids in the stream, once it holds `last`.
async fn ids_through(nats: &Nats, last: u64) -> Vec<u64> {
    let stream = nats.jetstream().await.get_stream(EVENTS).await.unwrap();
    let mut ids = Vec::new();
    let mut sequence = stream.cached_info().state.first_sequence.max(1);
    eventually(&format!("event {last} in the stream"), async || {
        while let Ok(message) = stream.get_raw_message(sequence).await {
            let event: Value = serde_json::from_slice(&message.payload).unwrap();
            ids.extend(event["id"].as_str().map(|id| id.parse::<u64>().unwrap()));
            sequence += 1;
        }
        ids.contains(&last).then_some(())
    })
    .await;
    ids
}

async fn limit_message_size(nats: &Nats, max_message_size: i32) {
    let jetstream = nats.jetstream().await;
    let config = jetstream.get_stream(EVENTS).await.unwrap().cached_info().config.clone();
    jetstream.update_stream(Config { max_message_size, ..config }).await.unwrap();
}

async fn publish_five_and_refuse_the_third(pitot: &Pitot, nats: &Nats) {
    limit_message_size(nats, 2_000).await;
    let large = json!({"dataset": "orders", "extra": {"note": "x".repeat(2_000)}});
    pitot.publish(json!([order("a"), order("b"), large, order("c"), order("d")])).await;
    pitot.wait_for_log("cannot send events to NATS subscribers").await;
}

#[tokio::test]
async fn no_event_overtakes_one_that_the_broker_did_not_take() {
    for crash in [false, true] {
        let nats = Nats::start().await;
        let mut pitot = Pitot::builder().nats(&nats.url()).start().await;
        publish_five_and_refuse_the_third(&pitot, &nats).await;
        assert_eq!(ids_through(&nats, 2).await, [1, 2]);

        if crash {
            pitot.crash_and_restart().await;
        }
        limit_message_size(&nats, -1).await;
        assert_eq!(ids_through(&nats, 5).await, [1, 2, 3, 4, 5]);
    }
}

#[tokio::test]
async fn events_that_the_broker_acknowledged_and_then_lost_are_sent_again() {
    for restart in [false, true] {
        let mut nats = Nats::start().await;
        let mut pitot = Pitot::builder().nats(&nats.url()).start().await;
        pitot.publish(order("kept")).await;
        ids_through(&nats, 1).await;
        let earlier = nats.snapshot().await;
        pitot.publish(order("forgotten")).await;
        ids_through(&nats, 2).await;

        nats.roll_back(earlier).await;
        if restart {
            pitot.restart().await;
        }
        pitot.publish(order("last")).await;
        assert_eq!(ids_through(&nats, 3).await, [1, 2, 3]);
    }
}

#[tokio::test]
async fn a_purge_or_another_clients_message_disturbs_nothing() {
    let nats = Nats::start().await;
    let pitot = Pitot::builder().nats(&nats.url()).start().await;
    let jetstream = nats.jetstream().await;
    pitot.publish(order("first")).await;
    ids_through(&nats, 1).await;
    store_message(&jetstream, SUBJECT, "{}").await;
    pitot.publish(orders(&numbered(3))).await;
    assert_eq!(ids_through(&nats, 4).await, [1, 2, 3, 4]);

    jetstream.get_stream(EVENTS).await.unwrap().purge().await.unwrap();
    pitot.publish(order("last")).await;
    assert_eq!(ids_through(&nats, 5).await, [5]);
}

/// The real case needs another client's message to arrive in the middle of the relay's batch, so the test writes what
/// the stream would then hold.
#[tokio::test]
async fn an_event_whose_place_another_clients_message_took_is_sent_again() {
    let nats = Nats::start().await;
    let pitot = Pitot::builder().nats(&nats.url()).start().await;
    let jetstream = nats.jetstream().await;
    let mut on_their_way = Subscriber::plain(&nats, "pitot.events.>").await;
    publish_five_and_refuse_the_third(&pitot, &nats).await;
    let window = on_their_way.until(5, SUBJECT).await;

    store_message(&jetstream, SUBJECT, "{}").await;
    store_message(&jetstream, SUBJECT, window[3].event.to_string()).await;
    limit_message_size(&nats, -1).await;
    assert_eq!(ids_through(&nats, 5).await, [1, 2, 4, 3, 4, 5]);
}
