//! Bad input gets a clear error or a visible dead letter, and stops nothing.

use pitot_integration_tests::{Answer, Nats, Pitot, Shape, eventually, on_each_shape};
use reqwest::Method;
use serde_json::{Value, json};

use super::broker::{Subscriber, request, store_message};
use super::support::{LISTENER, assert_mentions, assert_problem, event_ids, items, order, settled_runs, text};

on_each_shape!(a_bad_event_is_refused_whole_with_its_cause, a_bad_request_about_runs_is_refused_with_its_cause);

async fn post_raw(pitot: &Pitot, path: &str, body: impl Into<Vec<u8>>) -> Answer {
    Answer::to(pitot.request(Method::POST, path).header("content-type", "application/json").body(body.into())).await
}

async fn a_bad_event_is_refused_whole_with_its_cause(shape: Shape) {
    let pitot = shape.pitot().dags(LISTENER).start().await;
    let deep = "[".repeat(100_000);
    let malformed: [&[u8]; 5] =
        [b"", b"{\"dataset\": ", b"dataset=orders", b"{\"dataset\": \"\xFF\"}", deep.as_bytes()];
    for body in malformed {
        assert_problem(&post_raw(&pitot, "/api/v1/events", body).await, 400, "not valid JSON");
    }

    let with = |field: &str, value: Value| json!({"dataset": "orders", field: value});
    let faults = [
        (json!("orders"), 400, "an event is an object"),
        (json!({"id": "1"}), 400, "dataset is missing"),
        (json!({"dataset": ""}), 400, "dataset"),
        (json!({"dataset": "or\0ders"}), 400, "NUL"),
        (with("id", json!("a\0")), 400, "NUL"),
        (with("partition", json!("\0")), 400, "NUL"),
        (with("extra", json!({"key": ["\0"]})), 400, "NUL"),
        (with("extra", json!({"k\0": 1})), 400, "NUL"),
        (with("extra", json!({"blob": "x".repeat(200_000)})), 400, "extra"),
        (with("id", json!("x".repeat(751))), 400, "750"),
        (with("time", json!("yesterday")), 400, "yesterday"),
        (with("partiton", json!("eu")), 400, "did you mean partition"),
        (json!([order("good"), {"dataset": 7}]), 400, "index 1"),
        (Value::from(vec![order("many"); 10_001]), 413, "10000"),
    ];
    for (body, status, cause) in faults {
        assert_problem(&pitot.post("/api/v1/events", body).await, status, cause);
    }
    assert_eq!(items(&pitot, "events").await, [] as [Value; 0]);

    let longest = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(750));
    pitot
        .publish(json!([{"dataset": longest, "id": longest, "source": longest, "partition": longest}, order("good")]))
        .await;
    assert_eq!(event_ids(&settled_runs(&pitot).await), ["good"]);
}

#[tokio::test]
async fn an_oversized_body_is_refused_with_the_limit() {
    let pitot = Pitot::builder().dags(LISTENER).start().await;
    let limit = 32 * 1024 * 1024;
    assert_problem(&post_raw(&pitot, "/api/v1/events", vec![b' '; limit + 1]).await, 413, &limit.to_string());

    pitot.publish(order("good")).await;
    pitot.wait_for_runs("load", 1, "success").await;
}

async fn a_bad_request_about_runs_is_refused_with_its_cause(shape: Shape) {
    let pitot = shape.pitot().dags(LISTENER).start().await;
    pitot.trigger("load", json!({"run_id": "taken"})).await;

    let posts = [
        ("laod/runs", json!({}), 404, "did you mean load"),
        ("laod/pause", json!({}), 404, "laod"),
        ("load/runs", json!({"run_id": "taken"}), 409, "taken"),
        ("load/runs", json!({"run_id": "a\0b"}), 400, "NUL"),
        ("load/runs", json!({"conf": {"a": "\0"}}), 400, "NUL"),
        ("load/runs", json!({"conf": "text"}), 400, "conf"),
        ("load/runs", json!({"logical_date": "31/01/2026"}), 400, "logical_date"),
        ("load/runs", json!({"runid": "typo"}), 400, "runid"),
    ];
    for (path, body, status, cause) in posts {
        assert_problem(&pitot.post(&format!("/api/v1/dags/{path}"), body).await, status, cause);
    }
    assert_problem(&post_raw(&pitot, "/api/v1/dags/load/runs", "{").await, 400, "not valid JSON");

    let gets = [
        ("/api/v1/dags/laod/runs", 404, "did you mean load"),
        ("/api/v1/dags/laod/runs/taken", 404, "laod"),
        ("/api/v1/dags/load/runs/absent", 404, "absent"),
        ("/api/v1/dags/load/runs/taken/tasks/nope/logs", 404, "nope"),
        ("/api/v1/dags/lo%00ad/runs", 400, "NUL"),
        ("/api/v1/events?dataset=%00", 400, "NUL"),
        ("/api/v1/dags/%FF/runs", 400, "UTF-8"),
        ("/api/v1/dags/load/pause", 405, "GET"),
        ("/api/v2/stats", 404, "/api/v1"),
    ];
    for (path, status, cause) in gets {
        assert_problem(&pitot.get(path).await, status, cause);
    }
    assert_mentions(&pitot.cli(&["runs", "laod"]).await.exit_code(1).stderr, &["did you mean load"]);
    assert_eq!(pitot.wait_for_runs("load", 1, "success").await.len(), 1);
}

#[tokio::test]
async fn poison_on_nats_becomes_one_dead_letter_and_holds_nothing_up() {
    let shape = Shape::cluster().await;
    let nats = shape.nats.as_ref().unwrap();
    let mut letters = Subscriber::plain(nats, "pitot.events.dead_letter").await;
    let pitot = shape.pitot().dags(LISTENER).start().await;
    let poison: [(&str, &[u8], &str); 5] = [
        ("pitot.in.dataset", b"{not json", "not valid JSON"),
        ("pitot.in.dataset", b"\xFF\x00\xFE", "not valid JSON"),
        ("pitot.in.dataset", br#"{"dataset": "or\u0000ders"}"#, "NUL"),
        ("pitot.in.s3", b"<xml/>", "JSON"),
        ("pitot.in.datasets", br#"{"dataset": "orders"}"#, "subject"),
    ];
    let jetstream = nats.jetstream().await;
    for (subject, payload, cause) in poison {
        store_message(&jetstream, subject, payload).await;
        let letter = letters.next().await.event;
        assert_eq!(letter["data"]["origin"], subject);
        assert_mentions(text(&letter["data"]["reason"]), &[cause]);
    }
    store_message(&jetstream, "pitot.in.dataset", order("good").to_string()).await;

    assert_eq!(event_ids(&pitot.wait_for_runs("load", 1, "success").await), ["good"]);
    let inbound = jetstream.get_stream(jetstream.stream_by_subject("pitot.in.dataset").await.unwrap()).await.unwrap();
    let drained = async || (inbound.get_info().await.unwrap().state.messages == 0).then_some(());
    eventually("every message to be acknowledged", drained).await;
    assert_eq!(items(&pitot, "dead-letters").await.len(), poison.len());
    assert_mentions(&pitot.cli(&["events", "dead-letters"]).await.success().stdout, &["pitot.in.dataset", "{not json"]);
}

#[tokio::test]
async fn a_bad_request_on_nats_is_answered_with_a_problem() {
    let nats = Nats::start().await;
    let pitot = Pitot::builder().nats(&nats.url()).dags(LISTENER).start().await;
    for (payload, cause) in [("{", "not valid JSON"), (r#"{"id": "1"}"#, "dataset is missing")] {
        let problem = request(&nats, payload).await;
        assert_eq!(problem["status"], 400);
        assert_mentions(text(&problem["detail"]), &[cause]);
    }

    assert_eq!(request(&nats, order("good")).await["accepted"], 1);
    assert_eq!(event_ids(&settled_runs(&pitot).await), ["good"]);
}
