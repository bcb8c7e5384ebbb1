//! Seeded kills under steady publishing. The check compares three accounts: the publishers' own, the files that tasks
//! wrote, and what Pitot says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use async_nats::jetstream;
use futures::future::join_all;
use pitot_integration_tests::{Answer, Api, Pitot, Port, Shape, eventually, eventually_ok, on_each_shape};
use reqwest::Method;
use serde_json::json;

use super::broker::{Subscriber, store_message};
use super::support::{column, event_ids, order, sorted, text};

const SEED: u64 = 0x5EED;
const EVENTS: usize = 160;
const PUBLISHERS: usize = 4;
const KILLS: usize = 6;
/// Publishers stay this far ahead of the first task, so that every kill finds events at every stage.
const LEAD: usize = 16;

const DAGS: &str = r#"
dag: load
triggered_by: orders
max_active_runs: 8
default_args: {retries: 20, retry_delay: 10ms}
tasks:
  copy:
    bash: echo {{ event.id }} >> $ROOT/copied
  settle:
    after: copy
    wait_time: {delta: 20ms, from: task_start}
    outlets: [{dataset: loaded, extra: {order: "{{ event.id }}"}}]
---
dag: report
triggered_by: loaded
max_active_runs: 8
default_args: {retries: 20, retry_delay: 10ms}
tasks:
  send:
    bash: echo {{ event.extra.order }} $PITOT_RUN_ID $PITOT_TRY >> $ROOT/reported
"#;

on_each_shape!(every_acknowledged_event_gets_exactly_one_run_of_each_dag);

async fn every_acknowledged_event_gets_exactly_one_run_of_each_dag(shape: Shape) {
    let mut pitot = shape.pitot().port(Port::reserve()).dags(DAGS).start().await;
    let mut random = fastrand::Rng::with_seed(SEED);
    let kill_points = sorted((0..KILLS).map(|_| random.usize(1..EVENTS - LEAD)));
    let ids = Vec::from_iter((0..EVENTS).map(|number| format!("event-{number:03}")));
    let api = pitot.api();
    let copied = pitot.path("copied");
    let jetstream = match &shape.nats {
        Some(nats) => Some(nats.jetstream().await),
        None => None,
    };

    let publishers = (0..PUBLISHERS).map(async |publisher| {
        for (number, id) in ids.iter().enumerate().skip(publisher).step_by(PUBLISHERS) {
            wait_for_progress(&copied, number.saturating_sub(LEAD)).await;
            publish_until_acknowledged(&api, jetstream.as_ref().filter(|_| publisher % 2 == 0), id).await;
        }
    });
    let killer = async {
        for point in kill_points {
            wait_for_progress(&copied, point).await;
            pitot.crash_and_restart().await;
        }
    };
    tokio::join!(join_all(publishers), killer);

    pitot.wait_for_runs("report", EVENTS, "success").await;
    assert_runs_match(&pitot, &ids).await;
    assert_tasks_match(&pitot, &ids);
    assert_each_run_was_announced_once(&pitot, &shape).await;
}

async fn wait_for_progress(copied: &Path, count: usize) {
    eventually_ok(&format!("{count} events to be copied"), async || {
        let done = BTreeSet::from_iter(std::fs::read_to_string(copied).unwrap_or_default().lines()).len();
        if done >= count { Ok(()) } else { Err(done.to_string()) }
    })
    .await;
}

/// Never repeats an acknowledged event, so that nothing could make up for its loss.
async fn publish_until_acknowledged(api: &Api, jetstream: Option<&jetstream::Context>, id: &str) {
    if let Some(jetstream) = jetstream {
        return store_message(jetstream, "pitot.in.dataset", order(id).to_string()).await;
    }
    let send = || Answer::try_to(api.request(Method::POST, "/api/v1/events").json(&order(id)));
    eventually("an acknowledgement", async || send().await.ok().filter(Answer::is_success)).await;
}

async fn assert_runs_match(pitot: &Pitot, ids: &[String]) {
    assert_eq!(sorted(event_ids(&pitot.runs("load").await)), ids);
    assert_eq!(sorted(column(&pitot.runs("report").await, "/events/0/extra/order")), ids);
    let stats = pitot.stats().await;
    assert_eq!(stats["runs"], json!({"queued": 0, "running": 0, "success": 2 * EVENTS, "failed": 0}));
    let tasks = Vec::from_iter(stats["tasks"].as_object().unwrap().iter().filter(|(_, count)| **count != 0));
    assert_eq!(json!(tasks), json!([["success", 3 * EVENTS]]));
}

/// A task may have run more than once, but only as further tries within one run.
fn assert_tasks_match(pitot: &Pitot, ids: &[String]) {
    let lines = pitot.lines("reported");
    assert_eq!(BTreeSet::from_iter(&lines).len(), lines.len(), "one try ran twice");
    let runs = BTreeSet::from_iter(lines.iter().filter_map(|line| line.rsplit_once(' ')?.0.split_once(' ')));
    assert_eq!(Vec::from_iter(runs.into_iter().map(|(id, _)| id)), ids);
}

async fn assert_each_run_was_announced_once(pitot: &Pitot, shape: &Shape) {
    pitot.publish(json!({"dataset": "end"})).await;
    let feed = pitot.stream(Some("0")).await.until("the end", |event| event.data["data"]["dataset"] == "end").await;
    let changes = Vec::from_iter(
        feed.iter().map(|event| &event.data).filter(|event| text(&event["type"]).starts_with("pitot.run.")),
    );
    let mut stories = BTreeMap::<_, Vec<_>>::new();
    for change in &changes {
        stories.entry(text(&change["subject"])).or_default().push(text(&change["data"]["state"]));
    }
    assert_eq!(stories.len(), 2 * EVENTS);
    stories.iter().for_each(|(run, story)| assert_eq!(story, &["queued", "running", "success"], "{run}"));

    if let Some(nats) = &shape.nats {
        let mut subscriber = Subscriber::durable(nats, "audit", "pitot.events.run.>").await;
        for change in changes {
            assert_eq!(&subscriber.next().await.event, change);
        }
    }
}
