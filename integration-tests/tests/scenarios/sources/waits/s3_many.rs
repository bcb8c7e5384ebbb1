//! Hundreds of waits for absent keys, which lie dormant in the triggerer while their runs rest in the store.

use pitot_integration_tests::{Pitot, Request, S3, Shape};
use serde_json::{Value, json};

use crate::sources::support::*;

const WAITS: &str = r#"pitot_waits{source="s3"}"#;
const RUNS: usize = 9;
const DAG: &str = r#"
dag: load
triggered_by: go
max_active_runs: unlimited
default_args: {poke_interval: 200ms}
tasks:
  key:
    expand: "{{ range(50) | list }}"
    wait_s3: {key: "in/{{ event.extra.n }}/{{ item }}.json", bucket: lake, conn: lake, min_size: 2}
  glob:
    expand: "{{ range(50) | list }}"
    wait_s3: {key: "in/{{ event.extra.n }}/{{ item }}/*.csv", match: glob, bucket: lake, conn: lake}
"#;

async fn deferred_runs(pitot: &Pitot) -> Vec<Run<'_>> {
    pitot.publish(Value::from_iter((0..RUNS).map(|n| json!({"dataset": "go", "extra": {"n": n}})))).await;
    pitot.wait_for_metric(WAITS, 100 * RUNS).await;
    let runs = Vec::from_iter((1..=RUNS).map(|seq| Run::of(pitot, "load", &format!("dataset__{seq}"))));
    // The first round after the first checks holds all waits, and makes them dormant.
    runs[RUNS - 1].still_unmet("glob[49]").await;
    runs[RUNS - 1].still_unmet("key[49]").await;
    runs
}

#[tokio::test]
async fn each_of_many_waits_ends_with_its_own_object_and_explains_itself_meanwhile() {
    let s3 = S3::in_process();
    let (builder, proxy) = proxied_lake(&s3).await;
    let pitot = builder.dags(DAG).start().await;
    let runs = deferred_runs(&pitot).await;
    proxy.take_requests();
    assert_eq!(runs[3].still_unmet("key[7]").await["seeks"], "s3://lake/in/3/7.json, of 2 bytes or more");
    assert!(proxy.take_requests().iter().all(Request::is_listing));
    let found = items(&pitot, "waits", "q=LAKE/in/3/7").await;
    assert_eq!(found.len(), 2, "{found:?}");

    for (key, body) in [("in/3/7.json", "{}"), ("in/3/8.json", ""), ("in/5/9/a.csv", "1"), ("in/5/10/a.tmp", "1")] {
        s3.put("lake", key, body).await;
    }
    assert_eq!(runs[3].output("key[7]").await["key"], "in/3/7.json");
    assert_eq!(runs[5].output("glob[9]").await["keys"], json!(["in/5/9/a.csv"]));
    runs[3].sees("key[8]", "has only 0 bytes").await;
    runs[5].still_unmet("glob[10]").await;
    pitot.wait_for_metric(WAITS, 100 * RUNS - 2).await;
    assert_eq!(pitot.stats().await["tasks"]["deferred"], 100 * RUNS - 2);
}

#[tokio::test]
async fn waits_that_a_restart_has_left_in_the_store_end_and_are_cancelled() {
    for shape in [Shape::embedded(), Shape::cluster().await] {
        let s3 = S3::in_process();
        s3.create_bucket("lake").await;
        let mut pitot = shape.pitot().conn("lake", &s3.conn_uri()).dags(DAG).start().await;
        deferred_runs(&pitot).await;
        pitot.kill9().await;
        s3.put("lake", "in/8/0.json", "{}").await;
        pitot.start().await;
        Run::of(&pitot, "load", "dataset__9").ends("key[0]", "success").await;

        let cancelled = pitot.post(&format!("{}/cancel", pitot.dag_path("load")), json!({})).await.success().body;
        assert_eq!(cancelled["runs"], RUNS);
        assert_eq!(pitot.stats().await["runs"]["failed"], RUNS);
        pitot.wait_for_metric(WAITS, 0).await;
    }
}
