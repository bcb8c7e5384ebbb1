//! Objects that arrive with a date from before their arrival, as multipart uploads to AWS and moved files do.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use pitot_integration_tests::{Pitot, Reply, S3, StubHttp};
use serde_json::json;

use crate::sources::support::*;

/// A listing of multipart uploads that all began long ago.
fn uploads(keys: &[&str]) -> Reply {
    let details = "<ETag>\"abc-2\"</ETag><Size>9</Size><LastModified>2020-01-01T00:00:00.000Z</LastModified>";
    let entries = String::from_iter(keys.iter().map(|key| format!("<Contents><Key>{key}</Key>{details}</Contents>")));
    Reply::ok().text(&format!("<ListBucketResult>{entries}</ListBucketResult>"))
}

#[tokio::test]
async fn what_a_wait_sees_appear_is_new_whatever_its_date() {
    let yaml = "
dag: d
default_args: {poke_interval: 50ms}
tasks:
  upload: {wait_s3: {key: s3://lake/in/*, match: glob, newer_than: 0s, conn: lake}}
  moved: {wait_file: {path: $ROOT/export.csv, newer_than: 0s}}
";
    let s3 = StubHttp::start();
    s3.answer_all(uploads(&["in/old"]));
    let builder = Pitot::builder().conn("lake", &S3::conn_uri_via(&s3.url()));
    let pitot = builder.dags(yaml).file("draft.csv", "a").start().await;
    let an_hour_ago = SystemTime::now() - Duration::from_secs(3_600);
    File::open(pitot.path("draft.csv")).unwrap().set_modified(an_hour_ago).unwrap();
    let run = Run::start(&pitot, "d").await;
    run.sees("upload", "in/old dates from").await;
    run.still_unmet("upload").await;
    run.unmet("moved").await;

    s3.answer_all(uploads(&["in/late", "in/old"]));
    fs::rename(pitot.path("draft.csv"), pitot.path("export.csv")).unwrap();

    assert_eq!(run.output("upload").await["keys"], json!(["in/late"]));
    assert_eq!(run.output("moved").await["size"], 1);
}

#[tokio::test]
async fn an_upload_that_ends_while_its_watch_is_edited_gives_an_event() {
    let yaml = |key: &str| format!("dataset: orders\nwatch: {{s3: {{conn: lake, key: '{key}'}}, poke_interval: 50ms}}");
    let s3 = StubHttp::start();
    s3.answer_all(uploads(&["in/a/old", "in/b/old"]));
    let builder = Pitot::builder().conn("lake", &S3::conn_uri_via(&s3.url()));
    let mut pitot = builder.dags(&yaml("s3://lake/in/a/")).start().await;
    Watch::started(&pitot, "orders").await;

    pitot.kill9().await;
    s3.answer_all(uploads(&["in/a/late", "in/a/old", "in/b/old"]));
    pitot.write("dags/main.yaml", &yaml("s3://lake/in/"));
    pitot.start().await;

    Watch::of(&pitot, "orders").assert_keys(&["in/a/late"]).await;
}
