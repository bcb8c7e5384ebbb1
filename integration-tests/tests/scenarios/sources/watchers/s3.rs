//! Which objects a watch of S3 turns into events.

use pitot_integration_tests::{S3, on_each_s3};
use serde_json::json;

use crate::sources::support::*;

on_each_s3!(
    each_version_of_an_object_gives_one_event,
    existing_objects_are_skipped_or_emitted,
    an_upload_that_began_long_ago_is_reported,
    staging_and_excluded_objects_give_nothing,
);

const LOAD: &str = "{dag: load, triggered_by: orders, tasks: {load: {empty: true}}}";

/// Returns the definition of the dataset `orders`, with `source` inside its `s3` and `keys` beside it.
fn orders(source: &str, keys: &str) -> String {
    format!("dataset: orders\nwatch: {{s3: {{conn: lake, {source}}}, poke_interval: 50ms, {keys}}}\n")
}

async fn each_version_of_an_object_gives_one_event(s3: S3) {
    let load = r#"---
dag: load
triggered_by: orders
tasks: {load: {bash: "echo {{ event.extra.key }} {{ event.extra.size }} >> $ROOT/out"}}
"#;
    let mut pitot = lake(&s3).await.dags(&(orders("key: s3://lake/in/", "") + load)).start().await;
    let watch = Watch::started(&pitot, "orders").await;
    let etag = s3.put("lake", "in/a b+c.csv", "one").await;
    s3.put("lake", "inside.csv", "").await;
    let extra = watch.events(1).await.remove(0)["extra"].take();
    assert_eq!([&extra["bucket"], &extra["key"], &extra["etag"]], ["lake", "in/a b+c.csv", &etag]);

    s3.put("lake", "in/a b+c.csv", "three").await;
    watch.assert_extras("size", json!([3, 5])).await;
    // Every empty marker has the same ETag.
    s3.put("lake", "in/_SUCCESS", "").await;
    watch.events(3).await;
    a_second_passes().await;
    s3.put("lake", "in/_SUCCESS", "").await;
    watch.events(4).await;
    s3.delete("lake", "in/_SUCCESS").await;
    pitot.wait_for_runs("load", 4, "success").await;

    pitot.kill9().await;
    s3.put("lake", "in/0-while-down.csv", "a").await;
    pitot.start().await;
    Watch::of(&pitot, "orders").assert_extras("size", json!([3, 5, 0, 0, 1])).await;
    assert_eq!(pitot.wait_for_runs("load", 5, "success").await.len(), 5);
    let loaded = ["in/a b+c.csv 3", "in/a b+c.csv 5", "in/_SUCCESS 0", "in/_SUCCESS 0", "in/0-while-down.csv 1"];
    assert_eq!(pitot.lines("out"), loaded);
}

async fn existing_objects_are_skipped_or_emitted(s3: S3) {
    let all = orders("key: s3://lake/in/", "existing: emit").replace("orders", "all");
    let builder = lake(&s3).await.dags(&orders("key: s3://lake/in/", "")).file("dags/all.yaml", &all);
    s3.put_many("lake", ["in/old", "in/rewritten"]).await;
    a_second_passes().await;
    let pitot = builder.start().await;
    let skipping = Watch::started(&pitot, "orders").await;
    let emitting = Watch::started(&pitot, "all").await;
    skipping.assert_keys(&[]).await;
    emitting.assert_keys(&["in/old", "in/rewritten"]).await;

    s3.put("lake", "in/new", "").await;
    s3.put("lake", "in/rewritten", "anew").await;
    skipping.assert_keys(&["in/new", "in/rewritten"]).await;
    emitting.assert_keys(&["in/new", "in/old", "in/rewritten", "in/rewritten"]).await;
}

/// S3 dates an upload from its beginning, and its key may sort before those already seen.
async fn an_upload_that_began_long_ago_is_reported(s3: S3) {
    let builder = lake(&s3).await.dags(&orders("key: s3://lake/in/", ""));
    let mut upload = s3.begin_upload("lake", "in/a-large").await;
    upload.part("the only part").await;
    let pitot = builder.start().await;
    let watch = Watch::started(&pitot, "orders").await;
    s3.put("lake", "in/b-small", "").await;
    watch.assert_keys(&["in/b-small"]).await;

    upload.complete().await;
    watch.assert_keys(&["in/a-large", "in/b-small"]).await;
}

async fn staging_and_excluded_objects_give_nothing(s3: S3) {
    let raw = orders("key: s3://lake/out/, exclude_staging: false", "").replace("orders", "raw");
    let picky = orders("key: s3://lake/out/, exclude: '**/*.crc', min_size: 1", "");
    let pitot = lake(&s3).await.dags(&picky).file("dags/raw.yaml", &raw).start().await;
    let picky = Watch::started(&pitot, "orders").await;
    let raw = Watch::started(&pitot, "raw").await;
    let keys = [
        "out/dt=1/part-0.parquet",
        "out/dt=1/part-0.parquet.crc",
        "out/dt=1/part-1.parquet._COPYING_",
        "out/_temporary/0/task_1/part-0.parquet",
        "out/.spark-staging-7f3a/dt=1/part-0.parquet",
        "out/dt=1/.hive-staging_hive_2024/part-0",
        "out/dt=1/empty",
    ];
    s3.put_many("lake", &keys[..6]).await;
    s3.put("lake", keys[6], "").await;

    picky.assert_keys(&keys[..1]).await;
    raw.assert_keys(&keys).await;
}

#[tokio::test]
async fn a_key_without_a_partition_is_a_visible_error_until_the_pattern_is_mended() {
    let s3 = S3::in_process();
    let yaml = |pattern: &str| orders("key: s3://lake/in/", &format!("partition: '{pattern}'"));
    let pitot = lake(&s3).await.dags(&yaml(r"dt=(\d{4}-\d\d-\d\d)")).file("dags/load.yaml", LOAD).start().await;
    let watch = Watch::started(&pitot, "orders").await;
    s3.put_many("lake", ["in/dt=2024-03-01/a", "in/day=2024-03-02/b"]).await;
    watch.assert_keys(&["in/dt=2024-03-01/a"]).await;

    assert_mentions(text(&watch.after_a_round().await["error"]), &["in/day=2024-03-02/b"]);
    assert_mentions(&pitot.cli(&["datasets"]).await.success().stdout, &["in/day=2024-03-02/b"]);
    let why = pitot.cli(&["why", "load"]).await.success().stdout;
    assert!(why.contains("in/day=2024-03-02/b") && !why.contains("broken"), "{why}");
    let letters = items(&pitot, "dead-letters", "").await;
    assert_eq!(letters.len(), 1, "{letters:?}");
    assert_mentions(text(&letters[0]["reason"]), &["in/day=2024-03-02/b", "partition", "dt="]);

    pitot.write("dags/main.yaml", &yaml(r"=(\d{4}-\d\d-\d\d)"));
    watch.assert_keys(&["in/dt=2024-03-01/a", "in/day=2024-03-02/b"]).await;
    let partitions = Vec::from_iter(watch.events(2).await.into_iter().map(|event| event["partition"].clone()));
    assert_eq!(partitions, ["2024-03-01", "2024-03-02"]);
    assert!(watch.after_a_round().await["error"].is_null());
}

#[tokio::test]
async fn editing_a_watch_neither_repeats_nor_skips() {
    let s3 = S3::in_process();
    let slow = orders("key: s3://lake/in/*.csv, match: glob", "").replace("50ms", "1h");
    let builder = lake(&s3).await.dags(&orders("key: s3://lake/in/*.csv, match: glob", ""));
    s3.put_many("lake", ["in/old.csv", "in/old.json"]).await;
    a_second_passes().await;
    let pitot = builder.start().await;
    let watch = Watch::started(&pitot, "orders").await;
    s3.put("lake", "in/seen.csv", "").await;
    watch.events(1).await;

    pitot.write("dags/main.yaml", &slow);
    watch.status_where("its slower pace", |status| status["requests_per_day"] == 24).await;
    s3.put("lake", "in/unseen.csv", "").await;
    a_second_passes().await;
    pitot.write("dags/main.yaml", &orders("key: s3://lake/in/", ""));
    watch.assert_keys(&["in/seen.csv", "in/unseen.csv"]).await;

    s3.put("lake", "in/new.json", "").await;
    watch.assert_keys(&["in/seen.csv", "in/unseen.csv", "in/new.json"]).await;
}

#[tokio::test]
async fn a_broken_watcher_is_shown_and_recovers_with_nothing_lost() {
    const BROKEN: &str = r#"pitot_watchers{source="s3",state="broken"}"#;
    let s3 = S3::in_process();
    let (builder, mut proxy) = proxied_lake(&s3).await;
    let pitot = builder.dags(&orders("key: s3://later/in/", "")).file("dags/load.yaml", LOAD).start().await;
    let watch = Watch::of(&pitot, "orders");

    watch.broken("no such bucket").await;
    assert_mentions(&pitot.cli(&["datasets"]).await.success().stdout, &["orders", "broken", "no such bucket"]);
    assert_mentions(&pitot.cli(&["why", "load"]).await.success().stdout, &["orders", "broken", "no such bucket"]);
    assert_eq!(pitot.metric(BROKEN).await, 1.0);
    s3.create_bucket("later").await;
    s3.put("later", "in/first", "").await;
    watch.assert_keys(&["in/first"]).await;

    proxy.stop().await;
    watch.broken("refused").await;
    s3.put("later", "in/second", "").await;
    proxy.resume();
    watch.assert_keys(&["in/first", "in/second"]).await;
    assert!(watch.after_a_round().await["error"].is_null());
    assert_eq!(pitot.metric(BROKEN).await, 0.0);
    assert_eq!(pitot.metric(r#"pitot_watch_events_total{source="s3"}"#).await, 2.0);
}
