//! Where AWS credentials come from, and how they are renewed.

use pitot_integration_tests::{Pitot, Reply, Request, S3, StubHttp, percent_encode};
use reqwest::Method;
use serde_json::json;

use crate::sources::support::*;

const FLAG: &str = "{dag: load, tasks: {flag: {wait_s3: {key: s3://lake/flag, conn: lake}, poke_interval: 50ms}}}";
const ROLE: &str = "arn:aws:iam::123456789012:role/reader";

fn signed_with(request: &Request, part: &str) -> bool {
    request.header("authorization").is_some_and(|signature| signature.contains(part))
}

/// An S3 that has every object for the access key `RENEWED`, and calls all other keys expired.
fn strict_s3() -> StubHttp {
    let s3 = StubHttp::start();
    s3.answer_with(|request| match signed_with(request, "=RENEWED/") {
        true if request.is_listing() => Some(Reply::ok().text("<ListBucketResult></ListBucketResult>")),
        true => None,
        false if request.method == Method::HEAD => Some(Reply::status(400)),
        false => Some(Reply::s3_error(400, "ExpiredToken")),
    });
    s3
}

#[tokio::test]
async fn a_wait_outlasts_expired_credentials_and_reads_the_rewritten_file() {
    let s3 = strict_s3();
    let profile = |key: &str| format!("[default]\naws_access_key_id = {key}\naws_secret_access_key = secret\n");
    for file in [".aws/credentials", ".aws/config"] {
        let conn = format!("aws://?endpoint_url={}", percent_encode(&s3.url()));
        let pitot = Pitot::builder().conn("lake", &conn).file(file, &profile("EXPIRED")).dags(FLAG).start().await;
        let run = Run::start(&pitot, "load").await;
        run.troubled("flag", "ExpiredToken").await;

        pitot.write(file, "");
        run.troubled("flag", "credentials were found").await;
        pitot.write(file, &profile("RENEWED"));

        assert_eq!(run.ends("flag", "success").await["try"], 1, "{file}");
    }
}

#[tokio::test]
async fn a_wait_takes_the_keys_of_a_changed_connection() {
    let s3 = strict_s3();
    let conn = |key: &str| format!("aws://{key}:long-secret-key@/?endpoint_url={}", percent_encode(&s3.url()));
    let pitot = Pitot::builder().dags(FLAG).start().await;
    pitot.cli(&["connections", "set", "lake", &conn("EXPIRED")]).await.success();
    let run = Run::start(&pitot, "load").await;
    run.troubled("flag", "ExpiredToken").await;

    pitot.cli(&["connections", "set", "lake", &conn("RENEWED")]).await.success();

    assert_eq!(run.ends("flag", "success").await["try"], 1);
}

#[tokio::test]
async fn a_role_is_assumed_at_sts_and_not_at_the_endpoint_of_s3() {
    let s3 = strict_s3();
    let sts = StubHttp::start();
    sts.answer_all(Reply::ok().text(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>RENEWED</AccessKeyId>\
         <SecretAccessKey>secret</SecretAccessKey><SessionToken>token</SessionToken>\
         <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>",
    ));
    let extra = json!({
        "endpoint_url": s3.url(),
        "role_arn": ROLE,
        "session_kwargs": {"aws_access_key_id": "OWN", "aws_secret_access_key": "long-secret-key"},
        "assume_role_kwargs": {"Tags": [{"Key": "team", "Value": "data"}]},
    });
    let builder = Pitot::builder().conn("lake", &json!({"conn_type": "aws", "extra": extra}).to_string());
    let pitot = builder.env("AWS_ENDPOINT_URL_STS", &sts.url()).dags(FLAG).start().await;

    Run::start(&pitot, "load").await.output("flag").await;

    let asked = sts.requests().remove(0);
    assert!(signed_with(&asked, "=OWN/"));
    assert_mentions(&asked.text(), &["Action=AssumeRole", "Tags.member.1.Value=data"]);
    assert_eq!(s3.count(|request| request.method == Method::POST), 0);
}

#[tokio::test]
async fn a_400_that_names_no_region_is_followed_by_a_head_of_the_bucket() {
    let s3 = StubHttp::start();
    s3.answer_with(|request| match request.path.trim_end_matches('/') {
        _ if signed_with(request, "/eu-south-1/") => None,
        "/lake" => Some(Reply::status(400).header("x-amz-bucket-region", "eu-south-1")),
        _ => Some(Reply::status(400)),
    });
    let pitot = Pitot::builder().conn("lake", &S3::conn_uri_via(&s3.url())).dags(FLAG).start().await;

    Run::start(&pitot, "load").await.output("flag").await;

    assert_eq!(s3.count(|request| request.method == Method::HEAD), 3);
    assert_eq!(s3.count(Request::is_listing), 0);
}
