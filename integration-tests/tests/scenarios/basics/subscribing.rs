//! Hearing of events, runs and tasks: over NATS, as server-sent events, and with `pitot events --follow`.

use pitot_integration_tests::{Answer, EventStream, Nats, Pitot, Port, Shape, StreamEvent, eventually, on_each_shape};
use reqwest::Method;
use serde_json::{Value, json};

use super::broker::Subscriber;
use super::support::{LISTENER, assert_mentions, assert_problem, column, order, run_to};

const LOADED: &str = "pitot.events.run.load.success";
const ONE_RUN: [&str; 5] =
    ["pitot.dataset", "pitot.run.queued", "pitot.run.running", "pitot.task.success", "pitot.run.success"];

on_each_shape!(a_stream_resumes_from_the_last_event_id_after_a_crash);

async fn through_a_run(stream: &mut EventStream) -> Vec<StreamEvent> {
    stream.until("a run to succeed", |event| event.data["type"] == "pitot.run.success").await
}

fn bodies(events: &[StreamEvent]) -> Vec<Value> {
    events.iter().map(|event| event.data.clone()).collect()
}

async fn a_stream_resumes_from_the_last_event_id_after_a_crash(shape: Shape) {
    let mut pitot = shape.pitot().dags(LISTENER).start().await;
    let mut stream = pitot.stream(None).await;
    pitot.publish(order("heard")).await;
    let first = through_a_run(&mut stream).await;
    assert_eq!(column(&bodies(&first), "/type"), ONE_RUN);
    let ended = &first[4].data["data"];
    let run = pitot.runs("load").await.remove(0);
    assert_eq!(json!([ended["dag"], ended["run_id"], ended["state"]]), json!(["load", run["run_id"], "success"]));

    drop(stream);
    pitot.publish(order("missed")).await;
    pitot.crash_and_restart().await;

    let mut resumed = pitot.stream(Some(&first[1].id)).await;
    assert_eq!(bodies(&through_a_run(&mut resumed).await), bodies(&first[2..]));
    let missed = bodies(&through_a_run(&mut resumed).await);
    assert_eq!(column(&missed, "/type"), ONE_RUN);
    assert_eq!(missed[0]["data"]["id"], "missed");

    let mut fresh = pitot.stream(None).await;
    pitot.publish(order("live")).await;
    assert_eq!(resumed.next_event().await.data["data"]["id"], "live");
    assert_eq!(fresh.next_event().await.data["data"]["id"], "live");

    for unknown in ["soon", "999999"] {
        let request = pitot.request(Method::GET, "/api/v1/stream").header("Last-Event-ID", unknown);
        assert_problem(&Answer::to(request).await, 400, unknown);
    }
}

#[tokio::test]
async fn a_durable_subscriber_misses_nothing_and_hears_nothing_twice() {
    let nats = Nats::start().await;
    let mut pitot = Pitot::builder().nats(&nats.url()).dags(LISTENER).start().await;
    pitot.publish(order("before it subscribed")).await;
    let mut heard = Subscriber::durable(&nats, "audit", "pitot.events.>").await.until(1, LOADED).await;

    pitot.publish(order("before a restart")).await;
    pitot.restart().await;
    pitot.publish(order("before a crash")).await;
    pitot.wait_for_runs("load", 3, "success").await;
    pitot.crash_and_restart().await;
    pitot.publish(order("last")).await;
    heard.extend(Subscriber::durable(&nats, "audit", "pitot.events.>").await.until(3, LOADED).await);

    let heard = Vec::from_iter(heard.into_iter().map(|one| one.event));
    assert_eq!(column(&heard, "/type"), ONE_RUN.repeat(4));
    let last = &heard.last().unwrap()["id"];
    let streamed = pitot.stream(Some("0")).await.until("the last event", |event| event.data["id"] == *last).await;
    assert_eq!(heard, bodies(&streamed), "both transports carry the same events with the same ids");
}

#[tokio::test]
async fn a_plain_subscriber_hears_no_repeats_after_restarts() {
    let nats = Nats::start().await;
    let mut subscriber = Subscriber::plain(&nats, "pitot.events.>").await;
    let mut pitot = Pitot::builder().nats(&nats.url()).dags(LISTENER).start().await;
    for (id, crash) in [("first", false), ("second", true), ("third", false)] {
        pitot.publish(order(id)).await;
        let heard = Vec::from_iter(subscriber.until(1, LOADED).await.into_iter().map(|one| one.event));
        assert_eq!(column(&heard, "/type"), ONE_RUN);
        assert_eq!(heard[0]["data"]["id"], id);
        if crash { pitot.crash_and_restart().await } else { pitot.restart().await }
    }
}

#[tokio::test]
async fn any_name_is_one_token_of_a_subject_below_the_prefix() {
    let yaml = "
dag: team.load
tasks:
  stage:
    tasks:
      copy: {bash: echo the disk is full >&2; exit 3}
";
    let nats = Nats::start().await;
    let mut datasets = Subscriber::plain(&nats, "acme.events.dataset.*").await;
    let mut failures = Subscriber::plain(&nats, "acme.events.task.*.*.failed").await;
    let pitot = Pitot::builder().nats(&nats.url()).env("PITOT_NATS_PREFIX", "acme").dags(yaml).start().await;

    pitot.publish(json!({"dataset": "s3://lake/a b.*>é"})).await;
    let heard = datasets.next().await;
    assert_eq!(heard.subject, "acme.events.dataset.s3%3A%2F%2Flake%2Fa%20b%2E%2A%3E%C3%A9");
    assert_eq!(heard.event["data"]["dataset"], "s3://lake/a b.*>é");

    run_to(&pitot, "team.load", "failed").await;
    let heard = failures.next().await;
    assert_eq!(heard.subject, "acme.events.task.team%2Eload.stage%2Ecopy.failed");
    assert_eq!(heard.event["data"]["note"], "exit code 3: the disk is full");
}

#[tokio::test]
async fn the_command_line_follows_events_across_a_restart() {
    let mut pitot = Pitot::builder().port(Port::reserve()).dags(LISTENER).start().await;
    let mut all = pitot.spawn(&["events", "--follow", "--json"]);
    let mut runs = pitot.spawn(&["events", "--follow", "--kind", "run"]);
    for follower in [&all, &runs] {
        eventually("the follower to connect", async || follower.stderr().contains("following").then_some(())).await;
    }

    for id in ["before", "after"] {
        pitot.publish(order(id)).await;
        let mut lines = Vec::<Value>::new();
        for _ in ONE_RUN {
            lines.push(serde_json::from_str(&all.next_line().await).expect("one CloudEvent a line"));
        }
        assert_eq!(column(&lines, "/type"), ONE_RUN);
        assert_eq!(lines[0]["data"]["id"], id);
        for state in ["run.queued", "run.running", "run.success"] {
            assert_mentions(&runs.next_line().await, &[state, "load/"]);
        }
        pitot.restart().await;
    }
}
