//! The ways to publish a dataset event, and that an id counts once over all of them.

use pitot_integration_tests::{Answer, Nats, Pitot, Shape, on_each_shape};
use reqwest::Method;
use serde_json::{Value, json};

use super::broker::{request, store_message};
use super::support::{LISTENER, assert_mentions, column, event_ids, items, list, order, run_to, settled_runs, text};

on_each_shape!(
    every_form_over_http_gives_a_run_with_the_events_fields,
    a_repeated_id_changes_nothing_even_after_a_crash,
    an_outlet_emits_once_and_only_on_success,
);

async fn every_form_over_http_gives_a_run_with_the_events_fields(shape: Shape) {
    let pitot = shape.pitot().dags(LISTENER).start().await;
    let partition = "2026-01-31";
    let extra = json!({"rows": 3, "who": "é \"q\""});
    let plain = |id| json!({"dataset": "orders", "id": id, "partition": partition, "extra": extra});
    let cloud = |id| {
        json!({
            "specversion": "1.0", "id": id, "source": "urn:shop", "type": "com.example.orders",
            "subject": "orders", "partition": partition, "data": extra,
        })
    };

    let receipt = pitot.publish(plain("plain")).await;
    assert_eq!((&receipt["accepted"], &receipt["events"][0]["id"]), (&json!(1), &json!("plain")));
    let structured = pitot.request(Method::POST, "/api/v1/events").body(cloud("structured").to_string());
    Answer::to(structured.header("content-type", "application/cloudevents+json")).await.success();
    let attributes = [("specversion", "1.0"), ("id", "binary"), ("source", "urn:shop"), ("type", "t")];
    let attributes = attributes.into_iter().chain([("subject", "orders"), ("partition", partition)]);
    let binary = pitot.request(Method::POST, "/api/v1/events").json(&extra);
    Answer::to(attributes.fold(binary, |request, (name, value)| request.header(format!("ce-{name}"), value)))
        .await
        .success();
    assert_eq!(pitot.publish(json!([plain("first"), cloud("second")])).await["accepted"], 2);
    assert_eq!(pitot.publish(json!([])).await["accepted"], 0);

    let runs = pitot.wait_for_runs("load", 5, "success").await;
    assert_eq!(event_ids(&runs), ["plain", "structured", "binary", "first", "second"]);
    for run in &runs {
        let event = &run["events"][0];
        assert_eq!(json!([event["dataset"], event["partition"], event["extra"]]), json!(["orders", partition, extra]));
        assert_eq!(run["logical_date"], "2026-01-31T00:00:00Z");
    }
}

async fn a_repeated_id_changes_nothing_even_after_a_crash(shape: Shape) {
    let mut pitot = shape.pitot().dags(LISTENER).start().await;
    let receipt = pitot.publish(json!([order("a"), order("b"), order("a")])).await;
    assert_eq!(
        Value::from_iter(list(&receipt["events"]).iter().map(|one| one["duplicate"].clone())),
        json!([false, false, true])
    );

    pitot.crash_and_restart().await;
    let repeat = pitot.publish(json!({"dataset": "orders", "id": "a", "extra": {"changed": true}})).await;
    assert_eq!((&repeat["accepted"], &repeat["duplicates"]), (&json!(0), &json!(1)));
    assert_mentions(&pitot.cli(&["publish", "orders", "--id", "b"]).await.success().stdout, &["duplicate"]);
    let others = json!([{"dataset": "refunds", "id": "a"}, {"dataset": "orders", "id": "a", "source": "another shop"}]);
    assert_eq!(pitot.publish(others).await["accepted"], 2);

    let runs = settled_runs(&pitot).await;
    assert_eq!(event_ids(&runs), ["a", "b", "a"]);
    assert_eq!(runs[0]["events"][0]["extra"], json!({}));
}

async fn an_outlet_emits_once_and_only_on_success(shape: Shape) {
    let producer = r#"
dag: extract
tasks:
  second_try:
    bash: test "$PITOT_TRY" = 2 && echo 42
    retries: 1
    retry_delay: 10ms
    outlets: [{dataset: orders, partition: eu, extra: {rows: "{{ output }}"}}]
  fails: {bash: exit 1, outlets: [orders]}
  skips: {bash: exit 99, outlets: [orders]}
"#;
    let mut pitot = shape.pitot().dags(LISTENER).file("dags/extract.yaml", producer).start().await;
    let extract = run_to(&pitot, "extract", "failed").await;
    pitot.crash_and_restart().await;

    let runs = settled_runs(&pitot).await;
    assert_eq!(column(&runs, "/partition"), ["eu"]);
    let event = &runs[0]["events"][0];
    assert_eq!(event["extra"], json!({"rows": "42"}));
    let producer = json!([event["producer"]["dag"], event["producer"]["run_id"], event["producer"]["task"]]);
    assert_eq!(producer, json!(["extract", extract["run_id"], "second_try"]));
    assert_eq!(runs[0]["logical_date"], extract["logical_date"]);
}

#[tokio::test]
async fn an_id_counts_once_across_nats_http_and_the_command_line() {
    let nats = Nats::start().await;
    let mut pitot = Pitot::builder().nats(&nats.url()).dags(LISTENER).start().await;
    let jetstream = nats.jetstream().await;
    store_message(&jetstream, "pitot.in.dataset", order("stream").to_string()).await;
    pitot.wait_for_runs("load", 1, "success").await;
    assert_eq!(request(&nats, order("request")).await["accepted"], 1);
    assert_eq!(items(&pitot, "events?id=request").await.len(), 1, "the answer comes after the commit");
    pitot.publish(order("http")).await;
    pitot.cli(&["publish", "orders", "--id", "cli"]).await.success();

    pitot.restart().await;
    let ids = ["stream", "request", "http", "cli"];
    for id in ids {
        assert_eq!(pitot.publish(order(id)).await["duplicates"], 1, "{id}");
        assert_eq!(request(&nats, order(id)).await["duplicates"], 1, "{id}");
        assert_eq!(pitot.cli(&["publish", "orders", "--id", id, "--json"]).await.success().json()["duplicates"], 1);
        store_message(&jetstream, "pitot.in.dataset", order(id).to_string()).await;
    }
    store_message(&jetstream, "pitot.in.dataset", order("last").to_string()).await;

    let runs = pitot.wait_for_runs("load", 5, "success").await;
    assert_eq!(event_ids(&runs), ["stream", "request", "http", "cli", "last"]);
}

#[tokio::test]
async fn nats_keeps_what_is_published_while_pitot_is_down() {
    let nats = Nats::start().await;
    let mut pitot = Pitot::builder().nats(&nats.url()).dags(LISTENER).start().await;
    assert!(pitot.terminate().await.success());

    let jetstream = nats.jetstream().await;
    let numbered = |number| json!({"dataset": "orders", "extra": {"n": number}});
    for payload in [numbered("1"), numbered("1"), json!([numbered("2"), numbered("3")])] {
        store_message(&jetstream, "pitot.in.dataset", payload.to_string()).await;
    }
    pitot.start().await;

    // Without an id, equal messages are still two events.
    let runs = pitot.wait_for_runs("load", 4, "success").await;
    assert_eq!(column(&runs, "/events/0/extra/n"), ["1", "1", "2", "3"]);
}

#[tokio::test]
async fn a_whole_number_beyond_64_bits_keeps_its_digits() {
    const HUGE: &str = "123456789012345678901234567890";
    let dags = "{dag: d, triggered_by: orders, tasks: {t: {bash: 'echo {{ event.extra.n }} >> $ROOT/out'}}}";
    let pitot = Pitot::builder().dags(dags).start().await;
    let extra = format!(r#"{{"n": {HUGE}}}"#);
    let body = format!(r#"{{"dataset": "orders", "extra": {extra}}}"#);
    Answer::to(pitot.request(Method::POST, "/api/v1/events").body(body)).await.success();
    pitot.cli(&["publish", "orders", "--extra", &extra]).await.success();
    assert_eq!(pitot.wait_for_lines("out", 2).await, [HUGE, HUGE]);
}

#[tokio::test]
async fn the_command_line_publishes_and_shows_what_became_of_each_event() {
    let pitot = Pitot::builder().dags(LISTENER).start().await;
    let publish = ["publish", "orders", "--partition", "2026-01-31", "--extra", r#"{"rows": 3}"#];
    pitot.cli(&publish).await.success();
    pitot.cli(&publish).await.success();
    pitot.cli(&["publish", "unheard"]).await.success();
    let refused = pitot.cli(&["publish", "orders", "--extra", "[1]"]).await.exit_code(2);
    assert_mentions(&refused.stderr, &["--extra", "JSON object"]);

    let runs = pitot.wait_for_runs("load", 2, "success").await;
    assert_eq!(column(&runs, "/partition"), ["2026-01-31"; 2]);
    assert_eq!(runs[1]["events"][0]["extra"], json!({"rows": 3}));
    let ledger = pitot.cli(&["events", "--json"]).await.success().json();
    assert_eq!(column(list(&ledger), "/dataset"), ["unheard", "orders", "orders"]);
    assert_eq!(ledger[0]["fates"], json!([]));
    assert_eq!(
        ledger[1]["fates"],
        json!([{"fate": "claimed", "dag": "load", "run_id": runs[1]["run_id"], "state": "success"}])
    );
    assert_mentions(&pitot.cli(&["events"]).await.success().stdout, &["unheard", text(&runs[0]["run_id"])]);
}
