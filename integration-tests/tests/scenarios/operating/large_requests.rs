//! Bodies of very many small values, each of which takes a hundred times its size once it is parsed.

use futures::future::join_all;
use pitot_integration_tests::{Answer, Nats, Pitot, Postgres};
use reqwest::Method;
use serde_json::{Value, json};

use crate::basics::broker::request;
use crate::basics::support::{LISTENER, assert_mentions, assert_problem, items, order, text};

const MIB: usize = 1024 * 1024;
const MEMORY_CAP_MIB: u64 = 768;
/// What requests may add to the most memory that Pitot has held.
const GROWTH_MIB: u64 = 256;

/// Returns a JSON array of about this many bytes, in the form that takes the most memory to parse.
fn small_values(bytes: usize) -> String {
    format!("[{}0]", "[[[[0]]]],".repeat(bytes / 10))
}

fn event_with(values: &str) -> String {
    format!(r#"{{"dataset": "orders", "extra": {{"values": {values}}}}}"#)
}

async fn send(pitot: &Pitot, method: Method, path: &str, body: String) -> Answer {
    Answer::to(pitot.request(method, &format!("/api/v1/{path}")).body(body)).await
}

#[tokio::test]
async fn every_route_refuses_millions_of_values_without_parsing_them() {
    let pitot = Pitot::builder().dags(LISTENER).memory_cap_mib(MEMORY_CAP_MIB).start().await;
    let before = pitot.peak_memory_mib();
    let values = small_values(6 * MIB);
    let escaped = values.replace(',', r"\u002c");
    let cloud_event = r#""specversion": "1.0", "id": "1", "source": "s", "type": "t", "subject": "orders""#;

    let requests = [
        (Method::POST, "events", event_with(&values)),
        (Method::POST, "events", format!("[{}]", event_with(&values))),
        (Method::POST, "events", format!(r#"{{{cloud_event}, "data": {values}}}"#)),
        (Method::POST, "notifications/s3", format!(r#"{{"Records": {values}}}"#)),
        (Method::POST, "notifications/s3", format!(r#"{{"Type": "Notification", "Message": "{escaped}"}}"#)),
        (Method::POST, "dags/load/runs", format!(r#"{{"conf": {{"values": {values}}}}}"#)),
        (Method::PUT, "variables/big", format!(r#"{{"value": {values}}}"#)),
        (Method::PUT, "connections/big", format!("http://host?values={}", values.replace(',', "%2C"))),
        (Method::POST, "variables", format!(r#"{{"big": {values}}}"#)),
        (Method::POST, "connections", "a=b://\n".repeat(MIB)),
    ];
    for answer in join_all(requests.map(|(method, path, body)| send(&pitot, method, path, body))).await {
        assert_problem(&answer, 400, "limit");
    }
    let binary = pitot.request(Method::POST, "/api/v1/events").header("ce-specversion", "1.0").body(values.clone());
    assert_problem(&Answer::to(binary).await, 400, "limit");
    assert_problem(&send(&pitot, Method::POST, "events", values).await, 413, "10000");

    assert!(pitot.peak_memory_mib() - before < GROWTH_MIB, "{} MiB", pitot.peak_memory_mib());
    pitot.publish(order("good")).await;
    pitot.wait_for_runs("load", 1, "success").await;
}

#[tokio::test]
async fn many_large_requests_at_once_take_turns() {
    let pitot = Pitot::builder().memory_cap_mib(MEMORY_CAP_MIB).start().await;
    let before = pitot.peak_memory_mib();
    let body = axum::body::Bytes::from(event_with(&format!(r#""{}""#, "x".repeat(30 * MIB))));

    let requests = (0..32).map(|_| Answer::to(pitot.request(Method::POST, "/api/v1/events").body(body.clone())));
    for answer in join_all(requests).await {
        assert_problem(&answer, 400, "extra");
    }
    assert!(pitot.peak_memory_mib() - before < GROWTH_MIB, "{} MiB", pitot.peak_memory_mib());
}

#[tokio::test]
async fn a_message_of_many_full_events_is_stored_whole_over_http_and_nats() {
    let (postgres, nats) = tokio::join!(Postgres::start(), Nats::configured("max_payload: 8MB", &[]));
    let home = Pitot::builder().db(&postgres.url()).nats(&nats.url()).build();
    let server = home.role("server").memory_cap_mib(MEMORY_CAP_MIB).start().await;
    let before = server.peak_memory_mib();
    let values = small_values(100_000);
    let message = format!("[{}]", vec![event_with(&values); 25].join(","));

    assert_eq!(send(&server, Method::POST, "events", message.clone()).await.success().body["accepted"], 25);
    assert_eq!(request(&nats, message).await["accepted"], 25);
    assert_mentions(text(&request(&nats, event_with(&small_values(6 * MIB))).await["detail"]), &["extra"]);

    assert!(server.peak_memory_mib() - before < GROWTH_MIB, "{} MiB", server.peak_memory_mib());
    let values: Value = serde_json::from_str(&values).unwrap();
    assert_eq!(items(&server, "events?limit=1").await[0]["extra"], json!({"values": values}));
}
