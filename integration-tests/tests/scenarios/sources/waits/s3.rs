//! What meets a `wait_s3`, and what it hands on.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::Utc;
use pitot_integration_tests::{Pitot, Reply, S3, on_each_s3};
use serde_json::{Value, json};

use crate::sources::support::*;

on_each_s3!(
    every_key_must_have_a_match,
    objects_that_fail_a_test_do_not_count,
    odd_keys_are_found_byte_for_byte,
    outside_text_in_a_pattern_matches_only_itself,
    the_quiet_period_starts_again_at_an_overwrite,
);

async fn every_key_must_have_a_match(s3: S3) {
    let yaml = r#"
dag: load
max_active_runs: unlimited
default_args: {poke_interval: 50ms}
tasks:
  one: {wait_s3: {key: "s3://lake/{{ ds }}/a.csv", conn: lake}}
  both: {wait_s3: {key: ["{{ ds }}/a.csv", "{{ ds }}/b.csv"], bucket: lake, conn: lake}}
  glob: {wait_s3: {key: "s3://lake/{{ ds }}/*.json", match: glob, conn: lake}}
  deep: {wait_s3: {key: "s3://lake/{{ ds }}/**/*.json", match: glob, conn: lake}}
  wildcard: {wait_s3: {key: "s3://lake/{{ ds }}/*.json", match: wildcard, conn: lake}}
  regex: {wait_s3: {key: '{{ ds }}/\w+/c\.json$', bucket: lake, match: regex, conn: lake}}
  use:
    after: both
    bash: echo {{ ti.xcom_pull(task_ids='both')['keys'] | join(' ') }} >> $ROOT/out
"#;
    let pitot = lake(&s3).await.dags(yaml).start().await;
    let run = Run::dated(&pitot, "load", "2024-03-01").await;
    run.unmet("one").await;

    let etag = s3.put("lake", "2024-03-01/a.csv", "12345").await;
    let one = run.output("one").await;
    assert_eq!([&one["bucket"], &one["key"], &one["etag"]], ["lake", "2024-03-01/a.csv", &etag]);
    assert_eq!(one["size"], 5);
    run.sees("both", "b.csv").await;

    s3.put("lake", "2024-03-01/b.csv", "123").await;
    let both = run.output("both").await;
    assert_eq!([&both["count"], &both["total_size"]], [2, 8]);
    assert_eq!(pitot.wait_for_lines("out", 1).await, ["2024-03-01/a.csv 2024-03-01/b.csv"]);

    s3.put("lake", "2024-03-01/below/c.json", "{}").await;
    for task in ["deep", "wildcard", "regex"] {
        assert_eq!(run.output(task).await["keys"], json!(["2024-03-01/below/c.json"]), "{task}");
    }
    run.still_unmet("glob").await;
    s3.put("lake", "2024-03-01/d.json", "{}").await;
    assert_eq!(run.output("glob").await["keys"], json!(["2024-03-01/d.json"]));

    // A key that was there before the wait began gives the same output as one that arrived later.
    run.succeeds().await;
    pitot.post(&format!("{}/clear", pitot.run_path("load", &run.id)), json!({"tasks": ["one"]})).await.success();
    let again = run.ends("one", "success").await;
    assert_eq!(again["past_tries"].as_array().map(Vec::len), Some(1));
    assert_eq!(again["output"], one);
}

async fn objects_that_fail_a_test_do_not_count(s3: S3) {
    let yaml = r#"
dag: load
default_args: {poke_interval: 50ms}
tasks:
  exclude: {wait_s3: {key: "s3://lake/ex/**", match: glob, exclude: ["**/*.tmp"], conn: lake}}
  size: {wait_s3: {key: s3://lake/size/a, min_size: 1KB, conn: lake}}
  count: {wait_s3: {key: [s3://lake/count/*, s3://lake/count/a*], match: glob, min_objects: 3, conn: lake}}
  newer: {wait_s3: {key: s3://lake/out/_SUCCESS, newer_than: "{{ dag_run.conf.since }}", conn: lake}}
  fresh: {wait_s3: {key: s3://lake/out/_SUCCESS, newer_than: 0s, conn: lake}}
  recent: {wait_s3: {key: s3://lake/out/_SUCCESS, newer_than: 1h, conn: lake}}
"#;
    let pitot = lake(&s3).await.dags(yaml).start().await;
    s3.put_many("lake", ["ex/x/part.tmp", "count/a", "count/b"]).await;
    s3.put("lake", "size/a", vec![0; 999]).await;
    s3.put("lake", "out/_SUCCESS", "").await;
    a_second_passes().await;

    let run = Run::start_with(&pitot, "load", json!({"conf": {"since": Utc::now().to_rfc3339()}})).await;
    run.output("recent").await;
    run.sees("exclude", "ex/x/part.tmp is excluded").await;
    run.sees("size", "999 bytes").await;
    run.sees("count", "2 of 3").await;
    run.sees("newer", "dates from").await;
    run.sees("fresh", "dates from").await;

    s3.put_many("lake", ["ex/x/part", "count/c"]).await;
    s3.put("lake", "size/a", vec![0; 1_000]).await;
    s3.put("lake", "out/_SUCCESS", "").await;
    assert_eq!(run.output("exclude").await["keys"], json!(["ex/x/part"]));
    assert_eq!(run.output("size").await["size"], 1_000);
    assert_eq!(run.output("count").await["keys"], json!(["count/a", "count/b", "count/c"]));
    run.succeeds().await;
}

async fn odd_keys_are_found_byte_for_byte(s3: S3) {
    let keys =
        ["a b", "a+b", "a%20b", "q?x=1&y#z", "it's \"x\"", "$(id)`id`", "{{ 7*7 }}", "two\nlines", "<a>&amp;", "日本"];
    let keys = keys.map(|key| format!("odd/{key}"));
    let yaml = r#"
dag: load
default_args: {poke_interval: 50ms}
tasks:
  each:
    expand: "{{ dag_run.conf.sought }}"
    wait_s3: {key: "{{ item }}", bucket: lake, conn: lake}
  all: {wait_s3: {key: "s3://lake/odd/*", match: glob, min_objects: 10, conn: lake}}
"#;
    let pitot = lake(&s3).await.dags(yaml).start().await;
    let run = Run::start_with(&pitot, "load", json!({"conf": {"sought": keys}})).await;
    run.unmet("all").await;

    s3.put_many("lake", &keys).await;
    assert_eq!(run.output("all").await["keys"], json!(sorted(keys.to_vec())));
    run.succeeds().await;
    for (number, key) in keys.iter().enumerate() {
        assert_eq!(run.output(&format!("each[{number}]")).await["key"], *key);
    }
}

async fn outside_text_in_a_pattern_matches_only_itself(s3: S3) {
    let yaml = r#"
dag: load
default_args: {poke_interval: 50ms}
params: {any: "*"}
tasks:
  glob: {wait_s3: {key: "s3://lake/in/{{ dag_run.conf.name }}/*.csv", match: glob, conn: lake}}
  wildcard: {wait_s3: {key: "s3://lake/in/{{ dag_run.conf.name }}/*.csv", match: wildcard, conn: lake}}
  regex: {wait_s3: {key: 's3://lake/in/{{ dag_run.conf.name }}/.*\.csv', match: regex, conn: lake}}
  own: {wait_s3: {key: "s3://lake/in/{{ params.any }}/*.csv", match: glob, conn: lake}}
"#;
    let pitot = lake(&s3).await.dags(yaml).start().await;
    s3.put("lake", "in/ab/other.csv", "").await;
    let run = Run::start_with(&pitot, "load", json!({"conf": {"name": "[a]*?b"}})).await;
    s3.put("lake", "in/axb/other.csv", "").await;
    run.output("own").await;
    for task in ["glob", "wildcard", "regex"] {
        run.still_unmet(task).await;
    }

    s3.put("lake", "in/[a]*?b/own.csv", "").await;
    for task in ["glob", "wildcard", "regex"] {
        assert_eq!(run.output(task).await["keys"], json!(["in/[a]*?b/own.csv"]), "{task}");
    }
}

async fn the_quiet_period_starts_again_at_an_overwrite(s3: S3) {
    const QUIET: Duration = Duration::from_millis(600);
    let yaml = "
dag: load
tasks:
  parts:
    wait_s3: {key: s3://lake/parts/*, match: glob, min_objects: 3, quiet_for: 600ms, conn: lake}
    poke_interval: 20ms
  load: {after: parts, bash: echo loaded >> $ROOT/out}
";
    let (builder, proxy) = proxied_lake(&s3).await;
    let pitot = builder.dags(yaml).start().await;
    let run = Run::start(&pitot, "load").await;
    s3.put_many("lake", ["parts/1", "parts/2"]).await;
    run.sees("parts", "2 of 3").await;
    clock_passes(QUIET).await;
    run.still_unmet("parts").await;

    // Only one check may see the third object, so that a slow test cannot let the quiet period run out.
    let busy = Reply::s3_error(503, "SlowDown");
    proxy.answer_all(busy.clone());
    run.troubled("parts", "SlowDown").await;
    s3.put("lake", "parts/3", "draft").await;
    let mut replies = std::iter::once(None).chain(std::iter::repeat(Some(busy)));
    proxy.answer_with(move |_| replies.next().flatten());
    run.sees("parts", "unchanged since").await;
    clock_passes(QUIET / 2).await;

    let overwritten = Utc::now();
    s3.put("lake", "parts/3", "final").await;
    proxy.answer_normally();
    let parts = run.ends("parts", "success").await;
    assert!(time(&parts["ended_at"]) >= overwritten + QUIET, "overwritten at {overwritten}: {parts}");
    run.succeeds().await;
    assert_eq!(pitot.lines("out"), ["loaded"]);
}

#[tokio::test]
async fn patterns_match_as_in_airflow() {
    let Some(s3) = S3::minio().await else { return };
    let mut rows = json_lines(include_str!("../../../../../crates/pitot-model/testdata/s3_match.jsonl"));
    // Unlike S3, MinIO drops a key's leading slash.
    rows.retain(|row| !text(&row["pattern"]).starts_with('/'));
    // Each row was recorded against a bucket that holds its key alone.
    let keys = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| text(&row["key"]))));
    let bucket = |key: &str| format!("bucket-{}", keys.partition_point(|other| *other < key));
    for key in &keys {
        s3.create_bucket(&bucket(key)).await;
        s3.put(&bucket(key), key, "").await;
    }
    let tasks = rows.iter().enumerate().map(|(number, row)| {
        let wait =
            json!({"key": row["pattern"], "bucket": bucket(text(&row["key"])), "match": row["mode"], "conn": "lake"});
        (number.to_string(), json!({"wait_s3": wait, "poke_interval": "1h"}))
    });
    let dag = json!({"dag": "table", "tasks": Value::from_iter(tasks)});
    let pitot = Pitot::builder().conn("lake", &s3.conn_uri()).dags(&dag.to_string()).start().await;

    Run::start(&pitot, "table").await.assert_agrees_with(&rows).await;
}
