//! Which events make which runs.

use chrono::TimeDelta;
use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::{Value, json};

use super::support::*;

on_each_shape!(
    each_run_of_an_and_has_its_own_events,
    producers_that_finish_together_give_one_run,
    events_during_a_pause_follow_the_policy,
    a_gathering_run_survives_a_restart,
);

async fn each_run_of_an_and_has_its_own_events(shape: Shape) {
    let mut pitot = shape.pitot().dags("{dag: both, triggered_by: a & b, tasks: {t: {empty: true}}}").start().await;

    pitot.deliver(json!([event("a", "a1"), event("b", "b1"), event("a", "a2")])).await;
    assert_eq!(claims(&pitot.wait_for_runs("both", 1, "success").await), json!([["a1", "b1"]]));

    pitot.crash_and_restart().await;
    pitot.publish(event("b", "b2")).await;
    assert_eq!(claims(&pitot.wait_for_runs("both", 2, "success").await), json!([["a1", "b1"], ["a2", "b2"]]));
}

async fn producers_that_finish_together_give_one_run(shape: Shape) {
    let parts = sorted((0..16).map(|number| format!("part{number}")));
    let yaml = "
for_each: PARTS
dag: make_${{ item }}
triggered_by: go
tasks:
  make: {bash: $ROOT/gate finish, outlets: '${{ item }}'}
---
dag: whole
triggered_by: PARTS
tasks:
  count: {bash: 'echo {{ events | length }} >> $ROOT/out'}
";
    let pitot = shape.pitot().dags(&yaml.replace("PARTS", &json!(parts).to_string())).start().await;

    pitot.publish(event("go", "go")).await;
    pitot.gate("finish").wait_for_arrivals(16).await;
    pitot.gate("finish").open();

    let runs = pitot.wait_for_runs("whole", 1, "success").await;
    assert_eq!(runs.len(), 1);
    assert_eq!(sorted(list(&runs[0]["events"]).iter().map(|event| text(&event["dataset"]))), parts);
    assert_eq!(pitot.lines("out"), ["16"]);
    assert_eq!(pitot.json("events --pending-for whole").await, json!([]));
}

async fn events_during_a_pause_follow_the_policy(shape: Shape) {
    let yaml = "
for_each: [keep, latest, drop]
dag: ${{ item }}
triggered_by: orders
while_paused: ${{ item }}
tasks: {t: {empty: true}}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    pitot.says("dags pause keep").await;
    pitot.says("dags pause latest").await;
    pitot.post("/api/v1/dags/drop/pause", json!({})).await.success();

    pitot.deliver(event("orders", "first")).await;
    pitot.crash_and_restart().await;
    pitot.deliver(event("orders", "second")).await;
    assert_eq!(pitot.json("runs").await, json!([]));
    assert_mentions(&pitot.says("why keep").await, &["paused", "orders (2)"]);

    assert_mentions(&pitot.says("dags unpause keep").await, &["2 pending events"]);
    pitot.says("dags unpause latest").await;
    pitot.post("/api/v1/dags/drop/unpause", json!({})).await.success();
    assert_eq!(claims(&pitot.wait_for_runs("keep", 2, "success").await), json!([["first"], ["second"]]));
    assert_eq!(claims(&pitot.wait_for_runs("latest", 1, "success").await), json!([["second"]]));

    pitot.publish(event("orders", "third")).await;
    assert_eq!(claims(&pitot.wait_for_runs("drop", 1, "success").await), json!([["third"]]));
    let ledger = pitot.says("events --id first").await;
    assert_mentions(&ledger, &["of keep", "dropped for drop: the DAG was paused", "dropped for latest: a newer event"]);
}

async fn a_gathering_run_survives_a_restart(shape: Shape) {
    let yaml = "
dag: batch
triggered_by: clicks
grouping: {window: 1h, max: 3}
tasks:
  list: {bash: \"echo {{ events | map(attribute='id') | join(',') }} >> $ROOT/out\"}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;

    pitot.deliver(json!([event("clicks", "1"), event("clicks", "2")])).await;
    assert_mentions(&pitot.says("why batch").await, &["gathers events until"]);
    pitot.crash_and_restart().await;
    pitot.deliver(json!([event("clicks", "3"), event("clicks", "4")])).await;

    let runs = pitot.wait_for_runs("batch", 1, "success").await;
    assert_eq!(claims(&runs), json!([["1", "2", "3"], ["4"]]));
    assert_eq!(runs[1]["state"], "queued");
    assert_eq!(pitot.lines("out"), ["1,2,3"]);
}

#[tokio::test]
async fn a_window_closes_by_itself_and_coalescing_joins_the_queued_run() {
    let yaml = "
{dag: window, triggered_by: clicks, grouping: {window: 1s}, tasks: {t: {empty: true}}}
---
{dag: coalesce, triggered_by: orders, grouping: coalesce, tasks: {t: {bash: $ROOT/gate work}}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    pitot.publish(json!([event("clicks", "c1"), event("clicks", "c2"), event("orders", "o1")])).await;
    pitot.gate("work").wait_for_arrivals(1).await;
    for id in ["o2", "o3", "o4"] {
        pitot.deliver(event("orders", id)).await;
    }
    pitot.gate("work").open();

    assert_eq!(claims(&pitot.wait_for_runs("coalesce", 2, "success").await), json!([["o1"], ["o2", "o3", "o4"]]));
    let runs = pitot.wait_for_runs("window", 1, "success").await;
    assert_eq!(claims(&runs), json!([["c1", "c2"]]));
    assert!(time(&runs[0]["started_at"]) - time(&runs[0]["events"][0]["stored_at"]) >= TimeDelta::seconds(1));
}

#[tokio::test]
async fn conditions_nest_and_join_equal_partitions_only() {
    let yaml = "
{dag: either, triggered_by: eu | us, tasks: {t: {empty: true}}}
---
{dag: nested, triggered_by: rates & (eu | us), tasks: {t: {empty: true}}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    pitot.deliver(json!([event_for("2026-03-01", "rates", "rates1"), event_for("2026-03-02", "eu", "eu2")])).await;
    assert_eq!(pitot.runs("nested").await, Vec::<Value>::new());
    pitot.deliver(json!([event_for("2026-03-02", "rates", "rates2"), event_for("20260301", "us", "us1")])).await;

    let runs = pitot.wait_for_runs("nested", 2, "success").await;
    assert_eq!(claims(&runs), json!([["eu2", "rates2"], ["rates1", "us1"]]));
    assert_eq!(column(&runs, "logical_date"), json!(["2026-03-02T00:00:00Z", "2026-03-01T00:00:00Z"]));
    assert_eq!(claims(&pitot.wait_for_runs("either", 2, "success").await), json!([["eu2"], ["us1"]]));
}

#[tokio::test]
async fn partition_date_and_extra_flow_through_outlets() {
    let yaml = r#"
dag: produce
tasks:
  count:
    bash: |
      echo '{"file": "a b.csv"}' > "$PITOT_EXTRA"
      echo 42
    outlets:
      - {dataset: counted, extra: {rows: "{{ output | int }}"}}
      - {dataset: by_region, partition: "eu-{{ ds_nodash }}"}
  broken: {bash: exit 1, outlets: counted}
  skipped: {bash: exit 99, outlets: counted}
---
{dag: relay, triggered_by: counted, tasks: {t: {empty: true, outlets: relayed}}}
---
dag: consume
triggered_by: relayed | by_region
tasks:
  note: {bash: "echo {{ event.dataset }} {{ partition or 'none' }} {{ ts }} >> $ROOT/out"}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;

    pitot.says("dags trigger produce --run-id hour --partition 2026-03-01T06").await;
    pitot.says("dags trigger produce --run-id date --date 2026-04-05T10:30:00Z").await;

    pitot.wait_for_runs("produce", 2, "failed").await;
    let expected = [
        "by_region eu-20260301 2026-03-01T06:00:00+00:00",
        "by_region eu-20260405 2026-04-05T10:30:00+00:00",
        "relayed 2026-03-01T06 2026-03-01T06:00:00+00:00",
        "relayed none 2026-04-05T10:30:00+00:00",
    ];
    assert_eq!(sorted(pitot.wait_for_lines("out", 4).await), expected);
    let counted = pitot.json("events --dataset counted").await;
    let extra = json!({"file": "a b.csv", "rows": 42});
    assert_eq!(column(list(&counted), "extra"), json!([extra, extra]));
    assert_eq!(
        column(&[counted[0]["producer"].clone(), counted[1]["producer"].clone()], "run_id"),
        json!(["date", "hour"])
    );
}

#[tokio::test]
async fn a_cycle_of_datasets_is_reported_and_cannot_run_away() {
    let yaml = "
dataset: serve
---
{dag: ping, triggered_by: serve | ponged, tasks: {t: {empty: true, outlets: pinged}}}
---
{dag: pong, triggered_by: pinged, tasks: {t: {empty: true, outlets: ponged}}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    assert_mentions(
        &pitot.exec("check dags").await.exit_code(1).stdout,
        &["main.yaml:", "ping", "pong", "without end"],
    );

    for round in 1..=2 {
        pitot.publish(json!({"dataset": "serve"})).await;
        pitot.wait_for_runs("pong", round, "success").await;
        assert_mentions(
            &pitot.wait_until_says("events --dataset ponged --limit 1", "dropped for ping").await,
            &["cycle"],
        );
        assert_eq!(pitot.runs("ping").await.len(), round);
    }
}
