//! Google Cloud Storage: its emulator, and a mock of Google's sign-in.

use pitot_integration_tests::{Cloud, HttpClient, Pitot, Reply, StubHttp};
use serde_json::{Value, json};

use super::Lake;
use crate::sources::support::*;

fn pushed(key: &str) -> Value {
    let attributes = json!({"eventType": "OBJECT_FINALIZE", "bucketId": "lake", "objectId": key});
    json!({"message": {"attributes": attributes, "messageId": "1"}, "subscription": "projects/p/subscriptions/s"})
}

#[tokio::test]
async fn objects_are_awaited_watched_and_copied() {
    let lake = Lake::start(Cloud::Gcs).await;
    lake.check_all(pushed).await;

    // A change of metadata is no new generation.
    let store = HttpClient::new(lake.store.url());
    let changed = store.patch("/storage/v1/b/lake/o/in%2Fpushed.csv", json!({"metadata": {"a": "b"}})).await.success();
    let polled = Watch::of(&lake.pitot, "polled");
    polled.after_a_round().await;
    assert_eq!(polled.extras("generation", 0).await[2..], [changed.body["generation"].clone()]);
}

/// Each connection signs in by itself, so each finds the chain as it is at its first wait.
#[tokio::test]
async fn the_default_chain_has_gclouds_file_and_then_the_metadata_server() {
    let google = StubHttp::start();
    let url = google.url();
    let connection = json!({"conn_type": "google_cloud_platform", "extra": {"endpoint_url": url}}).to_string();
    let mut builder = Pitot::builder().env("GCE_METADATA_HOST", url.trim_start_matches("http://"));
    let mut yaml = String::new();
    for name in ["elsewhere", "machine", "user"] {
        builder = builder.conn(name, &connection);
        yaml += &format!("---\n{{dag: {name}, tasks: {{w: {{wait_gcs: {{key: 'gs://lake/key', conn: {name}}}}}}}}}\n");
    }
    let pitot = builder.dags(&yaml).start().await;

    google.answer_all(Reply::status(404));
    assert_mentions(&Run::start(&pitot, "elsewhere").await.failure("w").await, &["no Google credentials were found"]);

    // The object's ETag shows who has asked for it.
    google.answer_with(|request| {
        let grant = |token: &str| Reply::ok().json(json!({"access_token": token, "expires_in": 3_599}));
        Some(if request.path.ends_with("/default/token") && request.header("metadata-flavor") == Some("Google") {
            grant("machine").header("metadata-flavor", "Google")
        } else if request.text().contains("refresh_token=long-lived") {
            grant("user")
        } else {
            let etag = request.header("authorization");
            let created = "2026-03-01T06:30:00Z";
            Reply::ok()
                .json(json!({"name": "key", "size": "0", "generation": "1", "timeCreated": created, "etag": etag}))
        })
    });
    assert_eq!(Run::start(&pitot, "machine").await.output("w").await["etag"], "Bearer machine");

    let file = json!({
        "type": "authorized_user",
        "client_id": "gcloud",
        "client_secret": "public",
        "refresh_token": "long-lived",
        "token_uri": format!("{url}/token"),
    });
    pitot.write(".config/gcloud/application_default_credentials.json", &file.to_string());
    assert_eq!(Run::start(&pitot, "user").await.output("w").await["etag"], "Bearer user");
}
