//! Tests of the GCS client against a scripted server, for what the emulator of the scenarios lacks.

use std::collections::HashMap;

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use pitot_model::ObjectStore;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::testing::{Server, clients};
use crate::{Bucket, Fault, Listing, Object};

/// `extra` must give credentials or `is_anonymous`, so that the default chain is never asked.
async fn try_bucket(server: &Server, mut extra: Value) -> Result<Bucket, Fault> {
    extra["endpoint_url"] = format!("http://{}", server.address).into();
    let connection = json!({"conn_type": "google_cloud_platform", "extra": extra});
    clients(&connection.to_string()).bucket(ObjectStore::Gcs, Some("c"), "lake").await
}

async fn public_bucket(server: &Server) -> Bucket {
    try_bucket(server, json!({"is_anonymous": true})).await.unwrap()
}

fn resource(name: &str) -> Value {
    json!({"name": name, "size": "5", "etag": "CAE=", "generation": "7", "timeCreated": "2026-03-01T06:30:00.123Z"})
}

fn ok(body: Value) -> String {
    format!("200 OK\n\n{body}")
}

fn error(status: u16, reason: &str) -> String {
    format!("{status} No\n\n{}", json!({"error": {"message": "said the server", "errors": [{"reason": reason}]}}))
}

fn form_in(request: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(request.split_once("\r\n\r\n").unwrap().1.as_bytes()).into_owned().collect()
}

#[tokio::test]
async fn a_listing_is_paged_and_starts_after_its_key() {
    let server = Server::start(|request| match request.contains("pageToken=t%2B1") {
        false => ok(json!({"kind": "k", "items": [resource("in/a b"), resource("in/c")], "nextPageToken": "t+1"})),
        true => ok(json!({"kind": "k"})),
    });
    let server = server.await;
    let bucket = public_bucket(&server).await;
    let listing = Listing { prefix: "in/".into(), start_after: Some("in/a b".into()), ..Listing::default() };
    let page = bucket.list(&listing).await.unwrap();
    let [object] = &page.objects[..] else { panic!("{page:?}") };
    assert_eq!((object.key.as_str(), object.size, object.version().as_str()), ("in/c", 5, "7"));
    assert!(server.requests()[0].contains("&prefix=in%2F&startOffset=in%2Fa%20b "));

    let last = bucket.list(&Listing { token: page.next.clone(), ..listing }).await.unwrap();
    assert!(last.objects.is_empty() && last.next.is_none());
}

#[tokio::test]
async fn an_endpoint_may_end_in_the_path_of_the_api() {
    let server = Server::start(|_| ok(resource("a"))).await;
    let extra = json!({"endpoint_url": format!("http://{}/storage/v1/", server.address), "is_anonymous": true});
    let connection = json!({"conn_type": "google_cloud_platform", "extra": extra});
    let bucket = clients(&connection.to_string()).bucket(ObjectStore::Gcs, Some("c"), "lake").await.unwrap();
    bucket.head("a").await.unwrap();
    assert!(server.requests()[0].starts_with("GET /storage/v1/b/lake/o/a?"));
}

#[tokio::test]
async fn refusals_are_classified() {
    let server = Server::start(|request| match request.split(['/', '?']).nth(6) {
        Some("slow") => error(429, "rateLimitExceeded"),
        Some("quota") => error(403, "userRateLimitExceeded"),
        Some("secret") => error(403, "forbidden"),
        Some("page") => "200 OK\n\n<html>".into(),
        _ => error(404, "notFound"),
    });
    let server = server.await;
    let bucket = public_bucket(&server).await;
    assert!(bucket.head("slow").await.unwrap_err().is_transient());
    assert!(bucket.head("quota").await.unwrap_err().is_transient());
    let denied = bucket.head("secret").await.unwrap_err();
    assert!(
        denied.is_denied() && denied.message == "HEAD gs://lake/secret: 403 forbidden: said the server",
        "{denied}"
    );
    assert!(bucket.head("page").await.unwrap_err().message.contains("not as Google Cloud Storage does"));
    assert!(bucket.head("absent").await.unwrap_err().is_missing_bucket());
}

#[tokio::test]
async fn a_read_resumes_only_in_the_listed_generation() {
    let server = Server::start(|request| match (request.contains("Match=7 "), request.contains("range: bytes=2-")) {
        (true, true) => "206 Partial\n\ncde".into(),
        (true, false) => "200 OK\n\nabcde".into(),
        (false, _) => error(412, "conditionNotMet"),
    });
    let server = server.await;
    let bucket = public_bucket(&server).await;
    let object = Object { key: "a".into(), generation: Some(7), ..Object::default() };
    let mut rest = String::new();
    bucket.read(&object, 2).await.unwrap().read_to_string(&mut rest).await.unwrap();
    assert_eq!(rest, "cde");
    assert!(bucket.read(&object, 3).await.is_err_and(|fault| fault.message.contains("cannot resume")));
    let older = Object { generation: Some(6), ..object };
    assert!(bucket.read(&older, 0).await.is_err_and(|fault| fault.message.contains("replaced")));
}

#[tokio::test]
async fn a_key_signs_in_once_and_again_when_its_token_is_refused() {
    let issued = std::sync::atomic::AtomicUsize::new(0);
    let server = Server::start(move |request| {
        if request.starts_with("POST /token ") {
            let number = issued.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            return ok(json!({"access_token": format!("token-{number}"), "expires_in": 3_599}));
        }
        if request.contains("Bearer token-1") { ok(resource("a")) } else { error(401, "authError") }
    });
    let server = server.await;
    let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let der: Pkcs8V1Der<'static> = key.as_der().unwrap();
    let der: &[u8] = der.as_ref();
    let pem = format!("-----BEGIN PRIVATE KEY-----\\n{}\\n-----END PRIVATE KEY-----\\n", STANDARD.encode(der));
    let url = format!("http://{}/token", server.address);
    let file = json!({"type": "service_account", "client_email": "a@b", "private_key": pem, "token_uri": url});
    let extra =
        json!({"extra__google_cloud_platform__keyfile_dict": file.to_string(), "key_path": "", "scope": "x, y"});
    let bucket = try_bucket(&server, extra).await.unwrap();
    for _ in 0..2 {
        assert!(bucket.head("a").await.unwrap().is_some());
    }
    assert_eq!(server.requests().len(), 5);

    let form = form_in(&server.requests()[0]);
    let (message, signature) = form["assertion"].rsplit_once('.').unwrap();
    let public_key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref());
    public_key.verify(message.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
    let claims = URL_SAFE_NO_PAD.decode(message.split_once('.').unwrap().1).unwrap();
    let claims: Value = serde_json::from_slice(&claims).unwrap();
    assert_eq!([&claims["iss"], &claims["scope"]], ["a@b", "x y"]);
}

#[tokio::test]
async fn a_workload_identity_is_exchanged_and_acts_as_its_account() {
    let server = Server::start(|request| match request.split(' ').nth(1) {
        Some("/outside") => ok(json!({"value": "outside-token"})),
        Some("/sts") if form_in(request)["subject_token"] == "outside-token" => {
            ok(json!({"access_token": "federated"}))
        }
        Some("/act") if request.contains("Bearer federated") => ok(json!({"accessToken": "of-the-account"})),
        _ if request.contains("Bearer of-the-account\r\nx-goog-user-project: payer") => ok(resource("a")),
        _ => error(403, "forbidden"),
    });
    let server = server.await;
    let url = |path: &str| format!("http://{}/{path}", server.address);
    let mut file = json!({
        "type": "external_account",
        "audience": "pool",
        "subject_token_type": "jwt",
        "token_url": url("sts"),
        "service_account_impersonation_url": url("act"),
        "credential_source": {"url": url("outside"), "format": {"type": "json", "subject_token_field_name": "value"}},
        "quota_project_id": "payer",
    });
    let bucket = try_bucket(&server, json!({"credential_config_file": file})).await.unwrap();
    assert!(bucket.head("a").await.unwrap().is_some());

    file["credential_source"] = json!({"executable": {"command": "true"}});
    for (extra, named) in [
        (json!({"credential_config_file": file}), "credential_source.executable"),
        (json!({"keyfile_dict": file}), "a service account's key"),
        (json!({"key_path": "/absent.json"}), "cannot read /absent.json"),
        (json!({"key_path": "/absent.json", "is_anonymous": true}), "key_path and is_anonymous"),
        (json!({"key_secret_name": "key", "is_anonymous": true}), "key_secret_name"),
    ] {
        let fault = match try_bucket(&server, extra).await {
            Ok(bucket) => bucket.head("a").await.unwrap_err(),
            Err(fault) => fault,
        };
        assert!(!fault.is_transient() && fault.message.contains(named), "{fault}");
    }
}
