//! Brokers and accounts with limits, and backlogs of large messages.

use async_nats::jetstream::stream::Config;
use pitot_integration_tests::{Nats, Pitot, Port, Postgres, Shape, eventually, in_time};
use serde_json::{Value, json};

use super::broker_access::refusal;
use super::support::*;
use crate::basics::broker::{Subscriber, request, store_message};

const WORKING: &str = "{dag: load, triggered_by: orders, tasks: {work: {bash: 'true'}}}";

/// The configuration of a server whose clients all land in one account with these settings.
fn account(settings: &str) -> String {
    format!("accounts {{ A {{ {settings}, users: [{{user: a, password: a}}] }} }}\nno_auth_user: a")
}

fn large_event(dataset: &str, bytes: usize) -> Value {
    json!({"dataset": dataset, "extra": {"note": "x".repeat(bytes)}})
}

#[tokio::test]
async fn events_become_runs_under_the_limits_of_a_server_or_an_account() {
    let hub = Port::reserve();
    let configurations = [
        account("jetstream {max_file: 8MB, max_bytes_required: true, max_ack_pending: 2}"),
        account("jetstream {max_bytes_required: true, disk_max_stream_bytes: 2MB}"),
        "jetstream {limits {max_ack_pending: 1, max_request_batch: 2}}".to_owned(),
        format!("server_name: leaf\nleafnodes {{ remotes: [{{url: \"nats://{}\"}}] }}", hub.address()),
    ];
    for configuration in configurations {
        let nats = Nats::configured(&configuration, &[]).await;
        let mut pitot = Pitot::builder().dags(WORKING).nats(&nats.url()).start().await;
        pitot.terminate().await;
        let jetstream = nats.jetstream().await;
        for id in numbered(5) {
            store_message(&jetstream, "pitot.in.dataset", order(&id).to_string()).await;
        }
        pitot.start().await;
        assert_eq!(sorted(event_ids(&pitot.wait_for_runs("load", 5, "success").await)), numbered(5), "{configuration}");
    }
}

#[tokio::test]
async fn a_limit_that_leaves_no_way_to_work_is_named() {
    let home = Pitot::builder().build();
    for (configuration, setting) in
        [(account("jetstream {max_streams: 3}"), "max_streams"), ("max_payload: 1024".to_owned(), "max_payload")]
    {
        let nats = Nats::configured(&configuration, &[]).await;
        assert_mentions(&refusal(home.role("up").nats(&nats.url())).await, &[setting]);
    }
}

#[tokio::test]
async fn what_is_larger_than_max_payload_holds_nothing_up() {
    let yaml = "{dag: talk, tasks: {say: {bash: 'printf %020000d 7'}}}";
    let nats = Nats::configured("max_payload: 4096", &[]).await;
    let pitot = Pitot::builder().dags(yaml).nats(&nats.url()).start().await;

    pitot.publish(json!([large_event("files", 10_000), large_event("files", 10)])).await;

    let mut subscriber = Subscriber::durable(&nats, "audit", "pitot.events.>").await;
    let heard = subscriber.until(2, "pitot.events.dataset.files").await;
    assert_eq!(heard[0].event["dataref"], "/api/v1/stream?after=0");
    assert_eq!(heard[0].event["data"]["dataset"], "files");
    assert_eq!(heard[1].event["data"]["extra"]["note"], "x".repeat(10));
    let whole = pitot.stream(Some("0")).await.next_event().await;
    assert_eq!(whole.data["data"]["extra"]["note"], "x".repeat(10_000));

    let run = run_to(&pitot, "talk", "success").await;
    let task = pitot.get(&pitot.task_path("talk", text(&run["run_id"]), "say")).await.success();
    assert_mentions(&task.text, &[&format!("{:020000}", 7)]);
}

#[tokio::test]
async fn the_stream_of_events_leaves_room_for_work() {
    for configuration in ["jetstream {max_file_store: 2MB}".to_owned(), account("jetstream {max_file: 2MB}")] {
        let nats = Nats::configured(&configuration, &[]).await;
        let pitot = Pitot::builder().dags(WORKING).nats(&nats.url()).start().await;
        let mut subscriber = Subscriber::plain(&nats, "pitot.events.run.>").await;

        pitot.publish((0..60).map(|_| large_event("files", 50_000)).collect()).await;
        pitot.publish(order("after")).await;

        subscriber.until(1, "pitot.events.run.load.success").await;
        pitot.get("/healthz").await.success();
    }
}

#[tokio::test]
async fn every_role_is_unhealthy_while_the_quota_stops_work() {
    let (nats, postgres) = tokio::join!(Nats::configured("jetstream {max_file_store: 2MB}", &[]), Postgres::start());
    let home = Pitot::builder().dags(WORKING).db(&postgres.url()).nats(&nats.url()).build();
    let roles = futures::future::join_all(["server", "scheduler", "worker"].map(|role| home.role(role).start())).await;
    let jetstream = nats.jetstream().await;
    let neighbour =
        Config { name: "NEIGHBOUR".to_owned(), subjects: vec!["neighbour".to_owned()], ..Config::default() };
    jetstream.create_stream(neighbour).await.unwrap();
    while jetstream.publish("neighbour", vec![0u8; 500_000].into()).await.unwrap().await.is_ok() {}

    roles[0].publish(order("held up")).await;

    for role in &roles {
        assert_problem(&wait_for_health(role, 503).await, 503, "max_file_store");
    }
    jetstream.delete_stream("NEIGHBOUR").await.unwrap();
    roles[0].wait_for_runs("load", 1, "success").await;
    for role in &roles {
        wait_for_health(role, 200).await;
    }
}

/// An event that takes `bytes` on the broker, and next to nothing once it is parsed.
fn padded(id: &str, bytes: usize) -> String {
    order(id).to_string() + &" ".repeat(bytes)
}

#[tokio::test]
async fn a_backlog_of_large_messages_is_taken_a_little_at_a_time() {
    let nats = Nats::configured("max_payload: 8MB", &[]).await;
    let mut pitot = Pitot::builder().dags(LISTENER).nats(&nats.url()).start().await;
    let at_rest = pitot.memory().peak_rss;
    pitot.terminate().await;
    let jetstream = nats.jetstream().await;
    store_message(&jetstream, "pitot.in.dataset", padded("larger than a pull", 5_000_000)).await;
    for id in numbered(150) {
        store_message(&jetstream, "pitot.in.dataset", padded(&id, 1_000_000)).await;
    }

    pitot.start().await;

    assert_eq!(pitot.wait_for_runs("load", 151, "success").await.len(), 151);
    let growth = pitot.memory().peak_rss.saturating_sub(at_rest);
    assert!(growth < 100_000_000, "memory grew by {growth} bytes");
}

#[tokio::test]
async fn requests_that_pile_up_while_the_store_is_away_are_refused() {
    let mut shape = Shape::cluster().await;
    let _pitot = shape.pitot().start().await;
    shape.postgres.as_mut().unwrap().stop().await;
    let nats = shape.nats.as_ref().unwrap();
    let client = nats.client().await;

    let requests = numbered(80).into_iter().map(|id| {
        let request = async_nats::Request::new().payload(padded(&id, 1_000_000).into()).timeout(None);
        Box::pin(client.send_request("pitot.publish", request))
    });
    let (first_answer, ..) = in_time("a refusal", futures::future::select_all(requests)).await;

    let problem: Value = serde_json::from_slice(&first_answer.unwrap().payload).unwrap();
    assert_eq!(problem["status"], 503);
    shape.postgres.as_mut().unwrap().resume().await;
    eventually("a request to be accepted", async || {
        (request(nats, order("later")).await["accepted"] == 1).then_some(())
    })
    .await;
}
