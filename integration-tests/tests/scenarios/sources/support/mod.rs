//! What the scenarios of sensors and watchers share.

mod database;
mod run;
mod watch;

use std::time::{Duration, Instant};

use chrono::Utc;
pub use database::Database;
pub(super) use database::on_each_database;
use pitot_integration_tests::{CountingProxy, Pitot, PitotBuilder, S3, eventually};
pub use run::Run;
use serde_json::Value;
pub use watch::Watch;

pub use crate::basics::support::{assert_mentions, sorted, text, time};

/// Makes the bucket `lake`, and a connection of that name to its server.
pub async fn lake(s3: &S3) -> PitotBuilder {
    s3.create_bucket("lake").await;
    Pitot::builder().conn("lake", &s3.conn_uri())
}

/// Like [`lake`], through a proxy.
pub async fn proxied_lake(s3: &S3) -> (PitotBuilder, CountingProxy) {
    let proxy = CountingProxy::start(s3.url());
    (lake(s3).await.conn("lake", &S3::conn_uri_via(&proxy.url())), proxy)
}

pub fn mentions(value: &Value, part: &str) -> bool {
    value.as_str().is_some_and(|text| text.contains(part))
}

pub fn json_lines(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
}

pub async fn clock_passes(span: Duration) {
    let later = Utc::now() + span;
    eventually("the clock to move on", async || (Utc::now() > later).then_some(())).await;
}

/// S3 keeps whole seconds, so only this parts what is written before from what is written after.
pub async fn a_second_passes() {
    clock_passes(Duration::from_millis(1_050)).await;
}

/// The most checks that can have been under way between `since` and now. Load only makes them fewer.
pub fn most_rounds(since: Instant, interval: Duration) -> usize {
    since.elapsed().div_duration_f64(interval) as usize + 2
}

/// The `items` of a listing that fits in a page.
pub async fn items(pitot: &Pitot, path: &str, filter: &str) -> Vec<Value> {
    let mut page = pitot.get(&format!("/api/v1/{path}?limit=1000&{filter}")).await.success().body;
    serde_json::from_value(page["items"].take()).expect("a page")
}

/// Fails the test if a definition has an error, which would otherwise show only as something missing.
async fn assert_loaded(pitot: &Pitot) {
    let mut problems = items(pitot, "problems", "").await;
    problems.retain(|problem| problem["severity"] == "error");
    assert!(problems.is_empty(), "the definitions have errors: {problems:#?}");
}
