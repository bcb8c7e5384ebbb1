//! What waits cost a bucket.

use std::time::{Duration, Instant};

use pitot_integration_tests::{CountingProxy, Request, S3};
use reqwest::Method;
use serde_json::json;

use crate::sources::support::*;

const INTERVAL: Duration = Duration::from_millis(300);
const KEYS: &str = r#"
dag: load
max_active_runs: unlimited
tasks:
  key:
    expand: "{{ dag_run.conf.sought }}"
    wait_s3: {key: "{{ item }}", bucket: lake, conn: lake}
    poke_interval: 300ms
"#;

/// Returns the requests of a few rounds after the first checks, and asserts that there are at most three a round.
async fn steady_requests(run: &Run<'_>, proxy: &CountingProxy) -> Vec<Request> {
    assert!(run.verdicts().await.values().all(|verdict| verdict == "unmet"));
    run.still_unmet("key[0]").await;
    let since = Instant::now();
    proxy.take_requests();
    run.still_unmet("key[0]").await;
    let requests = proxy.take_requests();
    assert!((1..=3 * most_rounds(since, INTERVAL)).contains(&requests.len()), "{} requests", requests.len());
    requests
}

#[tokio::test]
async fn many_keys_under_one_prefix_share_listings() {
    let s3 = S3::in_process();
    let (builder, proxy) = proxied_lake(&s3).await;
    let pitot = builder.dags(KEYS).start().await;
    let keys = Vec::from_iter((0..600).map(|number| format!("in/{number}/_SUCCESS")));
    let run = Run::start_with(&pitot, "load", json!({"conf": {"sought": keys}})).await;
    run.unmet("key[599]").await;

    assert!(steady_requests(&run, &proxy).await.iter().all(Request::is_listing));

    s3.put_many("lake", [&keys[0], &keys[77], &keys[599]]).await;
    for number in [0, 77, 599] {
        assert_eq!(run.output(&format!("key[{number}]")).await["key"], keys[number]);
    }
    assert_eq!(pitot.stats().await["tasks"]["deferred"], 597);
}

#[tokio::test]
async fn a_few_keys_in_a_full_prefix_are_asked_for_by_name() {
    let s3 = S3::in_process();
    let (builder, proxy) = proxied_lake(&s3).await;
    s3.put_many("lake", (0..100).map(|number| format!("in/{number}"))).await;
    let pitot = builder.dags(KEYS).start().await;
    // Equal keys share their request.
    let keys = ["in/1x", "in/5x", "in/9x"].repeat(20);
    let run = Run::start_with(&pitot, "load", json!({"conf": {"sought": keys}})).await;
    run.unmet("key[59]").await;

    assert!(steady_requests(&run, &proxy).await.iter().all(|request| request.method == Method::HEAD));
    assert_eq!(run.unmet("key[0]").await["shared_by"], 20);

    s3.put_many("lake", &keys[..3]).await;
    run.succeeds().await;
}

#[tokio::test]
async fn a_stalled_endpoint_is_capped_and_delays_no_other() {
    let s3 = S3::in_process();
    let (builder, stalled) = proxied_lake(&s3).await;
    let other = "{dag: other, tasks: {flag: {wait_s3: {key: s3://lake/flag, conn: well}, poke_interval: 50ms}}}";
    let builder = builder.conn("well", &s3.conn_uri()).arg("--max-requests").arg("2");
    let pitot = builder.dags(KEYS).file("dags/other.yaml", other).start().await;
    let keys = ["a", "b", "c", "d", "e", "f"];
    stalled.stall();
    let stuck = Run::start_with(&pitot, "load", json!({"conf": {"sought": keys}})).await;
    stalled.wait_for_requests(2).await;

    let free = Run::start(&pitot, "other").await;
    free.still_unmet("flag").await;
    s3.put("lake", "flag", "").await;
    free.succeeds().await;
    assert_eq!(stalled.requests().len(), 2);
    pitot.get("/healthz").await.success();

    s3.put_many("lake", keys).await;
    stalled.answer_normally();
    stuck.succeeds().await;
}
