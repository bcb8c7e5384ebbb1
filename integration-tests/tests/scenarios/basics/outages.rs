//! NATS or PostgreSQL restarts under a running Pitot.

use pitot_integration_tests::{Pitot, Shape};
use serde_json::json;

use super::broker::{Subscriber, request, store_message};
use super::support::{
    assert_mentions, assert_problem, event_ids, order, text, wait_for_end, wait_for_health, wait_for_item,
};

const DAG: &str = "
dag: load
triggered_by: orders
tasks:
  flag: {wait_file: $ROOT/flag, poke_interval: 50ms}
  work:
    bash: $ROOT/gate work && echo {{ event.id }} | tee -a $ROOT/out
";

/// Leaves a run with one task running and one deferred.
async fn start_a_run(shape: &Shape) -> Pitot {
    let pitot = shape.pitot().dags(DAG).start().await;
    pitot.publish(order("before")).await;
    let run = pitot.wait_for_runs("load", 1, "running").await.remove(0);
    pitot.wait_for_task("load", text(&run["run_id"]), "work", "running").await;
    pitot.gate("work").wait_for_arrivals(1).await;
    pitot
}

async fn let_its_tasks_end(pitot: &Pitot) {
    pitot.write("flag", "");
    pitot.gate("work").open();
    pitot.wait_for_lines("out", 1).await;
}

/// The DAG has no retries, so a task that was taken for lost would fail its run.
async fn assert_each_ran_once(pitot: &Pitot, ids: &[&str]) {
    let runs = pitot.wait_for_runs("load", ids.len(), "success").await;
    assert_eq!(event_ids(&runs), ids);
    assert_eq!(pitot.lines("out"), ids);
    assert_eq!(pitot.logs("load", text(&runs[0]["run_id"]), "work").await, "before\n");
}

#[tokio::test]
async fn work_that_ends_while_nats_is_down_is_recorded_once_it_is_back() {
    let mut shape = Shape::cluster().await;
    let pitot = start_a_run(&shape).await;
    let nats = shape.nats.as_mut().unwrap();

    nats.stop().await;
    assert_mentions(&wait_for_health(&pitot, 503).await.text, &["NATS"]);
    let_its_tasks_end(&pitot).await;
    pitot.publish(order("during")).await;
    nats.resume().await;

    wait_for_health(&pitot, 200).await;
    store_message(&nats.jetstream().await, "pitot.in.dataset", order("stream").to_string()).await;
    pitot.wait_for_runs("load", 3, "success").await;
    assert_eq!(request(nats, order("request")).await["accepted"], 1);
    assert_each_ran_once(&pitot, &["before", "during", "stream", "request"]).await;

    let mut subscriber = Subscriber::durable(nats, "audit", "pitot.events.>").await;
    let heard = subscriber.until(4, "pitot.events.run.load.success").await;
    let last = &heard.last().unwrap().event["id"];
    let feed = pitot.stream(Some("0")).await.until("the last event", |event| event.data["id"] == *last).await;
    assert!(heard.iter().map(|one| &one.event).eq(feed.iter().map(|event| &event.data)), "{heard:#?}");
}

#[tokio::test]
async fn a_long_outage_of_nats_is_not_taken_for_the_death_of_a_worker() {
    // Only the scheduler is needed to end this run, later than it would give up on a silent worker.
    let timer = "{dag: timer, dagrun_timeout: 14s, tasks: {never: {wait_file: never}}}";
    let mut shape = Shape::cluster().await;
    let pitot = start_a_run(&shape).await;
    pitot.write("dags/timer.yaml", timer);
    wait_for_item(&pitot, "dags", |dag| dag["dag"] == "timer").await;
    let timer = pitot.trigger("timer", json!({})).await;
    let nats = shape.nats.as_mut().unwrap();

    nats.stop().await;
    pitot.wait_for_run("timer", &timer, "failed").await;
    nats.resume().await;

    pitot.write("flag", "");
    pitot.gate("work").open();
    wait_for_end(&pitot, "load", text(&pitot.runs("load").await[0]["run_id"]), "success").await;
}

#[tokio::test]
async fn work_that_ends_while_postgres_is_down_is_recorded_once_it_is_back() {
    let mut shape = Shape::cluster().await;
    let pitot = start_a_run(&shape).await;
    let postgres = shape.postgres.as_mut().unwrap();
    let nats = shape.nats.as_ref().unwrap();

    postgres.stop().await;
    let_its_tasks_end(&pitot).await;
    store_message(&nats.jetstream().await, "pitot.in.dataset", order("during").to_string()).await;
    assert_problem(&pitot.post("/api/v1/events", order("refused")).await, 503, "store");
    wait_for_health(&pitot, 503).await;
    postgres.resume().await;

    wait_for_health(&pitot, 200).await;
    pitot.wait_for_runs("load", 2, "success").await;
    assert_eq!(pitot.publish(order("refused")).await["accepted"], json!(1));
    assert_each_ran_once(&pitot, &["before", "during", "refused"]).await;
}
