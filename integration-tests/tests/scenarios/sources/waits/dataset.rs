//! Scenarios for `wait_dataset`, which waits for an event.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use crate::sources::support::*;

on_each_shape!(an_event_is_pushed_to_the_waits_that_it_meets);

async fn an_event_is_pushed_to_the_waits_that_it_meets(shape: Shape) {
    let yaml = r#"
dataset: fx.rates
---
dag: convert
default_args: {poke_interval: 1h}
tasks:
  any: {wait_dataset: fx.rates}
  recent: {wait_dataset: {dataset: fx.rates, newer_than: 1h}}
  new: {wait_dataset: {dataset: fx.rates, newer_than: 0s}}
  day: {wait_dataset: {dataset: fx.rates, partition: "{{ ds }}"}}
  outlet: {wait_dataset: fx.checked}
---
dag: check
tasks: {check: {empty: true, outlets: fx.checked}}
"#;
    let mut pitot = shape.pitot().dags(yaml).start().await;
    pitot.publish(json!({"dataset": "fx.rates", "id": "earlier", "partition": "2024-02-29"})).await;
    let run = Run::dated(&pitot, "convert", "2024-03-01").await;
    assert_eq!(run.output("any").await["id"], "earlier");
    assert_eq!(run.output("recent").await["id"], "earlier");
    run.unmet("new").await;
    run.unmet("day").await;

    pitot.publish(json!({"dataset": "fx.rates", "id": "other day", "partition": "2024-03-02"})).await;
    assert_eq!(run.output("new").await["id"], "other day");
    pitot.publish(json!({"dataset": "fx.rates", "id": "due", "partition": "2024-03-01", "extra": {"usd": 1.08}})).await;
    let event = run.output("day").await;
    assert_eq!((&event["id"], &event["extra"]), (&json!("due"), &json!({"usd": 1.08})));

    let id = run.id;
    pitot.restart().await;
    let run = Run::of(&pitot, "convert", &id);
    run.unmet("outlet").await;
    Run::start(&pitot, "check").await;
    assert_eq!(run.output("outlet").await["dataset"], "fx.checked");
}

#[tokio::test]
async fn the_space_around_a_rendered_name_is_dropped() {
    let yaml = r#"
dataset: y
---
dag: other
tasks: {load: {empty: true, outlets: y}}
---
dag: spaced
tasks:
  event: {wait_dataset: {dataset: "{{ ' y ' }}"}}
  load: {wait_task: {dag: "{{ ' other ' }}", task: "{{ ' load ' }}", run_id: "{{ ' first ' }}"}}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;
    let run = Run::start(&pitot, "spaced").await;
    run.unmet("event").await;

    Run::start_with(&pitot, "other", json!({"run_id": "first"})).await;
    assert_eq!(run.output("event").await["dataset"], "y");
    assert_eq!(run.output("load").await["run_id"], "first");
}
