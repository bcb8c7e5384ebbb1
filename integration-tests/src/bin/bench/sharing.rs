//! How many requests waits and watchers make.

use std::time::Duration;

use pitot_integration_tests::{Cloud, CountingProxy, Emulator, Pitot, Postgres, S3, eventually_within};
use serde_json::json;

use crate::measure::{MIB, minio, publish_numbered, report, tasks, until_metric};

const INTERVAL: Duration = Duration::from_secs(2);
const INTERVALS: u32 = 10;

/// How much `count` grows in one interval, once the first checks are over.
async fn per_interval(count: impl Fn() -> usize) -> f64 {
    tokio::time::sleep(2 * INTERVAL).await;
    let before = count();
    tokio::time::sleep(INTERVALS * INTERVAL).await;
    (count() - before) as f64 / f64::from(INTERVALS)
}

fn waiting_dag(waits: usize, wait: impl Fn(usize) -> String) -> String {
    let seconds = INTERVAL.as_secs();
    format!(
        "dag: waits\ntriggered_by: go\nmax_active_runs: unlimited\ndefault_args: {{poke_interval: {seconds}s}}\n{}",
        tasks(waits, wait)
    )
}

/// Returns the number of requests in one interval, for `runs` runs that each wait for `keys`.
async fn s3_requests(s3: &S3, runs: usize, keys: &[String]) -> f64 {
    let proxy = CountingProxy::start(s3.url());
    let dag =
        waiting_dag(keys.len(), |number| format!(r#"{{wait_s3: {{conn: lake, key: "s3://lake/{}"}}}}"#, keys[number]));
    let pitot = Pitot::builder().dags(&dag).conn("lake", &S3::conn_uri_via(&proxy.url())).start().await;
    publish_numbered(&pitot, "go", runs).await;
    until_metric(&pitot, r#"pitot_waits{source="s3"}"#, runs * keys.len()).await;
    per_interval(|| proxy.count(|_| true)).await
}

/// Does the same on another store.
async fn requests_to(cloud: Cloud, runs: usize, keys: &[String]) -> f64 {
    let store = Emulator::start(cloud).await;
    store.create_bucket("lake").await;
    for number in 0..runs {
        store.put("lake", &format!("sparse/{number}/other"), "").await;
    }
    let proxy = CountingProxy::start(store.url());
    let name = cloud.name();
    let wait = |number: usize| format!(r#"{{wait_{name}: {{conn: lake, bucket: lake, key: "{}"}}}}"#, keys[number]);
    let dag = waiting_dag(keys.len(), wait);
    let pitot = Pitot::builder().dags(&dag).conn("lake", &store.conn_via(&proxy.url())).start().await;
    publish_numbered(&pitot, "go", runs).await;
    until_metric(&pitot, &format!(r#"pitot_waits{{source="{name}"}}"#), runs * keys.len()).await;
    per_interval(|| proxy.count(|_| true)).await
}

pub async fn sparse_prefix_and_equal_queries(scale: usize) {
    let runs = 100 * scale;
    let s3 = minio(&[]).await;
    s3.put_many("lake", (0..runs).map(|number| format!("sparse/{number}/other"))).await;
    let keys = Vec::from_iter((0..100).map(|number| format!("sparse/{{{{ event.extra.n }}}}/{number}")));
    let requests = s3_requests(&s3, runs, &keys).await;
    let work = format!("{} waits on distinct keys in a prefix of {runs} objects", runs * keys.len());
    report(&work, requests, "requests an interval", Some(3.0));
    report("The same on GCS", requests_to(Cloud::Gcs, runs, &keys).await, "requests an interval", Some(3.0));
    report("The same on Azure", requests_to(Cloud::Azure, runs, &keys).await, "requests an interval", Some(3.0));

    let postgres = Postgres::start().await;
    // The server counts only the statements of roles that `create_role` made.
    let reader = postgres.create_role("reader", "secret").await;
    postgres.execute("create table awaited_rows (id int)").await;
    let dag = waiting_dag(50, |_| "{wait_sql: {conn: dwh, query: select count(*) from awaited_rows}}".to_owned());
    let pitot = Pitot::builder().dags(&dag).conn("dwh", &reader).start().await;
    publish_numbered(&pitot, "go", runs).await;
    until_metric(&pitot, r#"pitot_waits{source="sql"}"#, 50 * runs).await;
    report(
        &format!("{} equal SQL waits", 50 * runs),
        per_interval(|| postgres.times_run("from awaited_rows")).await,
        "queries an interval",
        Some(1.0),
    );
}

pub async fn dense_prefix(objects: usize) {
    let s3 = minio(&[]).await;
    let key = |number: usize| format!("dense/{:03}/part-{number:06}", number / 1_000);
    let mut peaks = Vec::new();
    for (from, to) in [(0, objects / 10), (objects / 10, objects)] {
        s3.put_many("lake", (from..to).map(key)).await;
        peaks.push((to, watch(&s3, to).await));
    }
    for (objects, (peak, written)) in peaks {
        report(&format!("Watching {objects} objects: peak memory"), peak, "MiB", None);
        report(&format!("Watching {objects} objects: written by an unchanged listing"), written, "bytes", Some(0.0));
    }
    let absent = [7, objects / 2, objects - 7].map(|number| key(number) + ".done");
    report(
        &format!("3 waits in a prefix of {objects} objects"),
        s3_requests(&s3, 1, &absent).await,
        "requests an interval",
        Some(3.0),
    );
}

/// Gives the peak memory, and the bytes that a later round writes to disk.
async fn watch(s3: &S3, objects: usize) -> (f64, f64) {
    let watch = "dataset: dense\nwatch: {s3: {conn: lake, key: s3://lake/dense/}, poke_interval: 1s}\n";
    let pitot = Pitot::builder().dags(watch).conn("lake", &s3.conn_uri()).inspectable().start().await;
    let mut checked_at = json!(null);
    let mut next_round = async || {
        let round = eventually_within(Duration::from_secs(600), "a round of the watcher", async || {
            let watch = pitot.get("/api/v1/datasets").await.body["items"][0]["watch"].clone();
            if watch["checked_at"] == checked_at { Err(watch.to_string()) } else { Ok(watch) }
        });
        let watch = round.await;
        assert_eq!(watch["last_seen"], format!("matching objects: {objects}"));
        checked_at = watch["checked_at"].clone();
    };
    let written = || {
        let io = std::fs::read_to_string(format!("/proc/{}/io", pitot.pid())).expect("the process is running");
        io.lines().find_map(|line| line.strip_prefix("write_bytes:")?.trim().parse::<f64>().ok()).expect("a count")
    };
    next_round().await;
    let before = written();
    next_round().await;
    (pitot.memory().peak_rss as f64 / MIB, written() - before)
}
