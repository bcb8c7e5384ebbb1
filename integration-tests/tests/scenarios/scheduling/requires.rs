//! Data that a run awaits without using it up, and schedules combined with data.

use chrono::TimeDelta;
use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(a_run_awaits_its_own_day_without_holding_up_others);

async fn a_run_awaits_its_own_day_without_holding_up_others(shape: Shape) {
    let yaml = "
dag: convert
triggered_by: sales
requires: rates
tasks: {t: {bash: 'echo {{ partition }} >> $ROOT/out'}}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;

    pitot.deliver(json!([event_for("2026-03-01T09", "sales", "s1"), event_for("2026-03-02T09", "sales", "s2")])).await;
    pitot.crash_and_restart().await;
    pitot.publish(json!([event_for("2026-03-02", "rates", "r2"), event_for("2026-03-02T10", "sales", "s3")])).await;

    let runs = pitot.wait_for_runs("convert", 2, "success").await;
    assert_eq!(column(&runs, "state"), json!(["queued", "success", "success"]));
    assert_mentions(&pitot.says("why convert").await, &["requires an event of rates", "2026-03-01"]);

    pitot.publish(event_for("2026-03-01", "rates", "r1")).await;
    pitot.wait_for_runs("convert", 3, "success").await;
    assert_eq!(pitot.lines("out"), ["2026-03-02T09", "2026-03-02T10", "2026-03-01T09"]);
}

#[tokio::test]
async fn the_latest_event_counts_only_while_it_is_young_enough() {
    let yaml = "
for_each: [1ms, 1h]
dag: within_${{ item }}
requires: {dataset: rates, match: latest, max_age: '${{ item }}'}
tasks: {t: {bash: 'true'}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    pitot.deliver(event_for("whatever", "rates", "old")).await;

    assert_succeeded(&pitot.run_once("within_1h").await);
    pitot.begin("within_1ms", "r").await;
    pitot.begin("within_1h", "later").await;
    pitot.wait_for_run("within_1h", "later", "success").await;
    assert_mentions(&pitot.says("why within_1ms r").await, &["queued", "requires an event of rates since"]);

    pitot.publish(event("rates", "new")).await;
    pitot.wait_for_run("within_1ms", "r", "success").await;
}

#[tokio::test]
async fn a_scheduled_run_waits_for_its_data_until_the_cutoff() {
    let yaml = "
for_each:
  - {dag: fail, cutoff: 1s, then: fail}
  - {dag: run, cutoff: 1s, then: run}
  - {dag: skip, cutoff: 1s, then: skip}
  - {dag: in_time, cutoff: 1h, then: fail}
dag: ${{ dag }}
schedule: '@daily'
start_date: 2026-03-01
end_date: 2026-03-01
catchup: true
requires:
  - dataset: export.${{ dag }}
    cutoff: ${{ cutoff }}
    at_cutoff: ${{ then }}
tasks:
  load:
    bash: echo ${{ dag }} {{ ds }} >> $ROOT/out
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    for (dag, state) in [("fail", "failed"), ("run", "success"), ("skip", "success")] {
        let run = pitot.wait_for_runs(dag, 1, state).await.remove(0);
        assert_mentions(text(&run["note"]), &["cut-off", &format!("export.{dag}")]);
        assert!(time(&run["ended_at"]) - time(&run["created_at"]) >= TimeDelta::seconds(1), "{run}");
    }
    assert_eq!(tasks_in(&pitot.json("runs show skip latest").await, "skipped"), ["load"]);
    assert_eq!(pitot.lines("out"), ["run 2026-03-01"]);

    assert_mentions(&pitot.says("why in_time").await, &["export.in_time for partition 2026-03-01", "cut-off is at"]);
    pitot.says("publish export.in_time --partition 2026-03-01").await;
    pitot.wait_for_runs("in_time", 1, "success").await;
    assert_eq!(pitot.lines("out"), ["run 2026-03-01", "in_time 2026-03-01"]);
}

#[tokio::test]
async fn either_the_schedule_or_data_starts_a_run() {
    let yaml =
        "{dag: either, schedule: '@once', start_date: 2026-03-01, triggered_by: orders, tasks: {t: {empty: true}}}";
    let pitot = Pitot::builder().dags(yaml).start().await;

    pitot.wait_for_runs("either", 1, "success").await;
    pitot.publish(event("orders", "o1")).await;

    let runs = pitot.wait_for_runs("either", 2, "success").await;
    assert_eq!(column(&runs, "kind"), json!(["scheduled", "dataset"]));
    assert_eq!(claims(&runs), json!([[], ["o1"]]));
}
