//! How `wait_s3` reaches a bucket, and what it says when it cannot.

use pitot_integration_tests::{CountingProxy, Moto, Pitot, Reply, Request, S3, on_each_s3, percent_encode};
use reqwest::Method;

use crate::sources::support::*;

const FLAG: &str = "
dag: load
tasks:
  flag: {wait_s3: {key: s3://lake/flag, conn: lake}, poke_interval: 50ms, soft_fail: true}
";

on_each_s3!(a_permanent_fault_fails_the_try_with_its_cause, without_a_connection_the_environment_is_used);

fn signed_with(request: &Request, part: &str) -> bool {
    request.header("authorization").is_some_and(|signature| signature.contains(part))
}

async fn a_permanent_fault_fails_the_try_with_its_cause(s3: S3) {
    let yaml = "
dag: load
default_args: {soft_fail: true}
tasks:
  no_bucket: {wait_s3: {key: s3://lkae/flag, conn: lake}}
  no_bucket_listed: {wait_s3: {key: s3://lkae/*, match: glob, conn: lake}}
  no_conn: {wait_s3: {key: s3://lake/flag, conn: pond}}
  wrong: {wait_s3: {key: s3://lake/flag, conn: wrong}}
  wrong_listed: {wait_s3: {key: s3://lake/*, match: glob, conn: wrong}}
  retried: {wait_s3: {key: s3://later/flag, conn: lake}, retries: 1000, retry_delay: 100ms, poke_interval: 50ms}
";
    let wrong = s3.conn_uri().replace(S3::SECRET_KEY, "mistyped-secret");
    let pitot = lake(&s3).await.conn("wrong", &wrong).env("AWS_ENDPOINT_URL", s3.url()).dags(yaml).start().await;
    let run = Run::start(&pitot, "load").await;

    assert_mentions(&run.failure("no_bucket").await, &["no such bucket", "lkae"]);
    assert_mentions(&run.failure("no_bucket_listed").await, &["no such bucket", "lkae"]);
    assert_mentions(&run.failure("no_conn").await, &["connection", "pond"]);
    assert_mentions(&run.failure("wrong").await, &["403", "credentials", "s3:ListBucket", "SignatureDoesNotMatch"]);
    assert_mentions(&run.failure("wrong_listed").await, &["403", "SignatureDoesNotMatch"]);

    let is_retried = |run: &serde_json::Value| run["tasks"]["retried"]["try"].as_u64() > Some(1);
    pitot.wait_until_run("load", &run.id, "a second try", is_retried).await;
    s3.create_bucket("later").await;
    s3.put("later", "flag", "").await;
    run.output("retried").await;
    assert!(!(pitot.run("load", &run.id).await.to_string() + &pitot.log()).contains("mistyped-secret"));
}

async fn without_a_connection_the_environment_is_used(s3: S3) {
    s3.create_bucket("lake").await;
    let pitot = Pitot::builder()
        .env("AWS_ENDPOINT_URL", s3.url())
        .env("AWS_ACCESS_KEY_ID", S3::ACCESS_KEY)
        .env("AWS_SECRET_ACCESS_KEY", S3::SECRET_KEY)
        .dags("{dag: load, tasks: {flag: {wait_s3: s3://lake/flag, poke_interval: 50ms}}}");
    let pitot = pitot.start().await;
    let run = Run::start(&pitot, "load").await;
    run.unmet("flag").await;

    s3.put("lake", "flag", "").await;
    assert_eq!(run.output("flag").await["key"], "flag");
}

#[tokio::test]
async fn a_missing_key_that_answers_403_is_never_just_not_there() {
    let s3 = S3::in_process();
    let (builder, proxy) = proxied_lake(&s3).await;
    let pitot = builder.dags(FLAG).start().await;
    proxy.answer_all(Reply::s3_error(403, "AccessDenied"));

    let cause = Run::start(&pitot, "load").await.failure("flag").await;
    assert_mentions(&cause, &["s3://lake/flag", "credentials", "missing", "s3:ListBucket"]);
}

#[tokio::test]
async fn throttling_and_an_outage_are_shown_and_waited_out() {
    let s3 = S3::in_process();
    let (builder, mut proxy) = proxied_lake(&s3).await;
    let pitot = builder.dags(FLAG).start().await;
    let run = Run::start(&pitot, "load").await;
    run.unmet("flag").await;

    proxy.answer_all(Reply::s3_error(503, "SlowDown"));
    run.troubled("flag", "503").await;
    proxy.stop().await;
    run.troubled("flag", "refused").await;
    proxy.answer_normally();
    proxy.resume();
    run.still_unmet("flag").await;

    s3.put("lake", "flag", "").await;
    assert_eq!(run.ends("flag", "success").await["try"], 1);
}

#[tokio::test]
async fn a_bucket_is_followed_to_its_region_once() {
    let s3 = S3::in_process();
    let (builder, proxy) = proxied_lake(&s3).await;
    let moved = Reply::s3_error(301, "PermanentRedirect").header("x-amz-bucket-region", "eu-west-1");
    proxy.answer_with(move |request| (!signed_with(request, "/eu-west-1/")).then(|| moved.clone()));
    let pitot = builder.dags(FLAG).start().await;
    let run = Run::start(&pitot, "load").await;
    run.still_unmet("flag").await;

    s3.put("lake", "flag", "").await;
    run.output("flag").await;
    assert_eq!(proxy.count(|request| !signed_with(request, "/eu-west-1/")), 1);
}

#[tokio::test]
async fn a_role_is_assumed_once_and_signs_every_request() {
    const ROLE: &str = "arn:aws:iam::123456789012:role/reader";
    let moto = Moto::start().await;
    moto.s3().create_bucket("lake").await;
    let proxy = CountingProxy::start(moto.url());
    let keys = S3::conn_uri_via(&proxy.url());
    let sts = percent_encode(&proxy.url());
    let conn = format!("{keys}&sts_endpoint_url={sts}&role_arn={}&external_id=team-7", percent_encode(ROLE));
    let pitot = Pitot::builder().conn("lake", &conn).dags(FLAG).start().await;
    let run = Run::start(&pitot, "load").await;
    run.still_unmet("flag").await;

    moto.s3().put("lake", "flag", "").await;
    run.output("flag").await;
    let (to_sts, to_s3): (Vec<_>, Vec<_>) = proxy.requests().into_iter().partition(|sent| sent.method == Method::POST);
    assert_eq!(to_sts.len(), 1);
    assert!(signed_with(&to_sts[0], S3::ACCESS_KEY));
    assert_mentions(&to_sts[0].text(), &["Action=AssumeRole", &percent_encode(ROLE), "ExternalId=team-7"]);
    assert!(
        to_s3.iter().all(|sent| sent.header("x-amz-security-token").is_some() && !signed_with(sent, S3::ACCESS_KEY))
    );
}
