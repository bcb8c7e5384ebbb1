//! Every event ends up in exactly one run, however they arrive.

use futures::future::join_all;
use pitot_integration_tests::{Shape, on_each_shape};
use serde_json::{Value, json};

use super::support::{LISTENER, column, event_ids, order, settled_runs, sorted, time};

on_each_shape!(
    events_during_a_run_each_get_a_run_with_no_further_input,
    a_trickle_and_a_burst_give_the_same_runs,
    bursts_from_eight_clients_put_every_event_in_exactly_one_run,
);

async fn events_during_a_run_each_get_a_run_with_no_further_input(shape: Shape) {
    let yaml = "
dag: load
triggered_by: orders
max_active_runs: 1
tasks:
  copy:
    bash: $ROOT/gate copy && echo {{ event.id }} >> $ROOT/out
";
    let pitot = shape.pitot().dags(yaml).start().await;
    pitot.publish(order("first")).await;
    pitot.gate("copy").wait_for_arrivals(1).await;
    for id in ["a", "b", "c"] {
        pitot.publish(order(id)).await;
    }
    let runs = pitot.wait_for_runs("load", 3, "queued").await;
    assert_eq!(column(&runs, "/state"), ["running", "queued", "queued", "queued"]);

    pitot.gate("copy").open();
    let runs = pitot.wait_for_runs("load", 4, "success").await;
    assert_eq!(event_ids(&runs), ["first", "a", "b", "c"]);
    assert_eq!(pitot.lines("out"), ["first", "a", "b", "c"]);
    assert!(runs.windows(2).all(|pair| time(&pair[0]["ended_at"]) <= time(&pair[1]["started_at"])));
}

async fn a_trickle_and_a_burst_give_the_same_runs(shape: Shape) {
    let yaml = "
for_each: [trickle, burst]
dag: ${{ item }}
triggered_by: ${{ item }}
tasks:
  noop: {empty: true}
";
    let pitot = shape.pitot().dags(yaml).start().await;
    let ids = Vec::from_iter((0..100).map(|number| format!("event-{number}")));
    let mut stream = pitot.stream(None).await;
    for id in &ids {
        pitot.publish(json!({"dataset": "trickle", "id": id})).await;
        stream.until("the event's run to end", |event| event.data["type"] == "pitot.run.success").await;
    }
    pitot.publish(Value::from_iter(ids.iter().map(|id| json!({"dataset": "burst", "id": id})))).await;

    for dag in ["trickle", "burst"] {
        assert_eq!(event_ids(&pitot.wait_for_runs(dag, ids.len(), "success").await), ids, "{dag}");
    }
}

async fn bursts_from_eight_clients_put_every_event_in_exactly_one_run(shape: Shape) {
    const CLIENTS: usize = 8;
    let pitot = shape.pitot().dags(&format!("{LISTENER}max_active_runs: 16")).start().await;
    let mut sent = Vec::new();
    for burst in 0..20 {
        let ids = Vec::from_iter((0..50).map(|number| format!("{burst}-{number}")));
        join_all((0..CLIENTS).map(async |client| {
            for id in ids.iter().skip(client).step_by(CLIENTS) {
                pitot.publish(order(id)).await;
            }
        }))
        .await;
        sent.extend(ids);
    }

    assert_eq!(sorted(event_ids(&settled_runs(&pitot).await)), sorted(&sent));
    pitot.wait_for_runs("load", sent.len() + 1, "success").await;
    assert_eq!(pitot.stats().await["runs"], json!({"queued": 0, "running": 0, "success": 1_001, "failed": 0}));
}
