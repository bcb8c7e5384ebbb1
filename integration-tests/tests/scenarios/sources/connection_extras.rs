//! The extras that Airflow's AWS and HTTP hooks read are followed, or refused by name.

use pitot_integration_tests::{Pitot, Reply, S3, StubHttp, TlsFront};
use serde_json::{Value, json};

use crate::sources::support::*;

fn aws(endpoint: &str, mut extra: Value) -> String {
    extra["endpoint_url"] = endpoint.into();
    json!({"conn_type": "aws", "login": S3::ACCESS_KEY, "password": S3::SECRET_KEY, "extra": extra}).to_string()
}

fn http(host: &str, extra: Value) -> String {
    json!({"conn_type": "http", "host": host, "extra": extra}).to_string()
}

#[tokio::test]
async fn verify_names_the_authority_of_an_s3_or_http_server() {
    let yaml = "
dag: d
tasks:
  s3: {wait_s3: {key: 's3://lake/a b+*', match: glob, conn: s3}}
  s3_unchecked: {wait_s3: {key: 's3://lake/a b+c', conn: s3_unchecked}}
  s3_wrong: {wait_s3: {key: 's3://lake/a b+c', conn: s3_wrong}}
  web: {wait_http: {conn: web, url: /}}
  web_default: {wait_http: {conn: web_default, url: /}}
  web_wrong: {wait_http: {conn: web_wrong, url: /}}
  web_missing: {wait_http: {conn: web_missing, url: /}}
";
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    s3.put("lake", "a b+c", "").await;
    let stub = StubHttp::start();
    let lake = TlsFront::start(s3.url()).await;
    let web = TlsFront::self_signed(&stub.url()).await;
    let builder = Pitot::builder()
        .file("lake.pem", lake.authority())
        .file("web.pem", web.authority())
        .conn("s3", &aws(&lake.url(), json!({"verify": "$ROOT/lake.pem"})))
        .conn("s3_unchecked", &aws(&lake.url(), json!({"verify": false})))
        .conn("s3_wrong", &aws(&lake.url(), json!({"verify": "$ROOT/web.pem"})))
        .conn("web", &http(&web.url(), json!({"verify": "$ROOT/web.pem"})))
        .conn("web_default", &http(&web.url(), json!({})))
        .conn("web_wrong", &http(&web.url(), json!({"verify": "$ROOT/lake.pem"})))
        .conn("web_missing", &http(&web.url(), json!({"verify": "$ROOT/later.pem"})));
    let pitot = builder.dags(yaml).start().await;
    let run = Run::start(&pitot, "d").await;

    assert_eq!(run.output("s3").await["key"], "a b+c");
    run.output("s3_unchecked").await;
    run.output("web").await;
    for task in ["s3_wrong", "web_default", "web_wrong"] {
        assert_mentions(&run.failure(task).await, &["certificate"]);
    }
    assert_mentions(&run.failure("web_missing").await, &["verify", "later.pem"]);

    pitot.write("lake.pem", web.authority());
    Run::start(&pitot, "d").await.output("web_wrong").await;
}

#[tokio::test]
async fn proxies_and_redirects_are_followed_and_other_options_are_refused_by_name() {
    let yaml = "
dag: d
tasks:
  s3_proxied: {wait_s3: {key: s3://lake/flag, conn: s3_proxied}}
  saml: {wait_s3: {key: s3://lake/flag, conn: saml}}
  old_signature: {wait_s3: {key: s3://lake/flag, conn: old_signature}}
  proxied: {http: {conn: proxied, url: /}}
  stays: {http: {conn: stays, url: /, status: 302}}
  limited: {http: {conn: limited, url: /}}
  srv: {http: {conn: srv, url: /}}
";
    let proxy = StubHttp::start();
    let server = StubHttp::start();
    server.answer_all(Reply::status(302).header("location", "/again"));
    let url = server.url();
    let proxies = json!({"proxies": {"http": proxy.url()}});
    let saml = json!({"role_arn": "role", "assume_role_method": "assume_role_with_saml", "sts_endpoint_url": url});
    let builder = Pitot::builder()
        .conn("s3_proxied", &aws(&url, json!({"config_kwargs": proxies})))
        .conn("saml", &aws(&url, saml))
        .conn("old_signature", &aws(&url, json!({"config_kwargs": {"signature_version": "s3"}})))
        .conn("proxied", &http(&url, proxies))
        .conn("stays", &http(&url, json!({"allow_redirects": false})))
        .conn("limited", &http(&url, json!({"max_redirects": 2})))
        .conn("srv", &http(&url, json!({"srv_lookup": true})));
    let pitot = builder.dags(yaml).start().await;
    let run = Run::start(&pitot, "d").await;

    for task in ["s3_proxied", "proxied", "stays"] {
        run.output(task).await;
    }
    assert_eq!(proxy.requests().len(), 2);
    assert_mentions(&run.failure("limited").await, &["more than 2 times"]);
    assert_mentions(&run.failure("saml").await, &["assume_role_method"]);
    assert_mentions(&run.failure("old_signature").await, &["signature_version"]);
    assert_mentions(&run.failure("srv").await, &["srv_lookup"]);
}
