//! Azure Blob Storage: Azurite, and a mock of Azure's sign-in.

use pitot_integration_tests::{Answer, Cloud, Emulator, Pitot, Reply, StubHttp};
use reqwest::Method;
use serde_json::{Value, json};

use super::Lake;
use crate::sources::support::*;

const WEBHOOK: &str = "/api/v1/notifications/azure";

fn delivered(key: &str) -> Value {
    let subject = format!("/blobServices/default/containers/lake/blobs/{key}");
    json!([{"id": "1", "eventType": "Microsoft.Storage.BlobCreated", "subject": subject, "data": {"api": "PutBlob"}}])
}

#[tokio::test]
async fn blobs_are_awaited_watched_and_copied() {
    let lake = Lake::start(Cloud::Azure).await;
    lake.check_all(delivered).await;
    both_handshakes_are_answered(&lake.pitot).await;
    each_kind_of_secret_is_checked(&lake).await;

    // Hadoop's marker of a folder is no data. A CloudEvent tells of a blob as Event Grid's own schema does.
    let marker = lake.store.signed_put("lake/in/folder.csv?").header("x-ms-meta-hdi_isfolder", "true");
    Answer::to(marker.header("x-ms-blob-type", "BlockBlob").header("content-length", 0)).await.success();
    lake.store.put("lake", "in/later.csv", "").await;
    for key in ["in/folder.csv", "in/later.csv"] {
        let subject = delivered(key)[0]["subject"].clone();
        let event = json!({"specversion": "1.0", "type": "Microsoft.Storage.BlobCreated", "subject": subject});
        lake.pitot.post(WEBHOOK, event).await.success();
    }
    assert_eq!(Watch::of(&lake.pitot, "pushed").keys(3).await, ["in/later.csv", "in/pushed.csv", "in/pushed.csv"]);
    let polled = Watch::of(&lake.pitot, "polled");
    polled.assert_keys(&[super::ODD_KEY, "in/later.csv", "in/pushed.csv", "in/pushed.csv"]).await;
}

async fn both_handshakes_are_answered(pitot: &Pitot) {
    let sender = pitot.with_token(None);
    let path = format!("{WEBHOOK}?token={}", Pitot::TOKEN);
    let event =
        json!({"eventType": "Microsoft.EventGrid.SubscriptionValidationEvent", "data": {"validationCode": "c"}});
    assert_eq!(sender.post(&path, json!([event])).await.success().body, json!({"validationResponse": "c"}));

    let ask =
        |path: &str| sender.request(Method::OPTIONS, path).header("WebHook-Request-Origin", "eventgrid.azure.net");
    assert_eq!(Answer::to(ask(&path)).await.success().headers["webhook-allowed-origin"], "eventgrid.azure.net");
    assert_eq!(Answer::to(ask(WEBHOOK)).await.status, 401);
    assert_eq!(sender.get(&format!("/api/v1/dags?token={}", Pitot::TOKEN)).await.status, 401);
}

async fn each_kind_of_secret_is_checked(lake: &Lake) {
    let host = format!("{}/{}", lake.store.url(), Emulator::ACCOUNT);
    let in_one = format!("BlobEndpoint={host};AccountName={};AccountKey={}", Emulator::ACCOUNT, Emulator::ACCOUNT_KEY);
    for (name, extra, state) in [
        ("signature", json!({"sas_token": Emulator::SIGNATURE}), "success"),
        ("string", json!({"connection_string": in_one}), "success"),
        ("wrong", json!({"shared_access_key": "YW5vdGhlciBrZXk="}), "failed"),
    ] {
        let connection = json!({"conn_type": "wasb", "host": host, "extra": extra});
        lake.pitot.put(&format!("/api/v1/connections/{name}"), connection).await.success();
        let key = format!("abfss://lake@{}.dfs.core.windows.net/in/pushed.csv", Emulator::ACCOUNT);
        lake.pitot.post("/api/v1/waits", json!({"id": name, "wait_azure": {"conn": name, "key": key}})).await.success();
        let wait = lake.pitot.get(&format!("/api/v1/waits/{name}?wait=50s")).await.success().body;
        assert!(wait["state"] == state && (state == "success" || mentions(&wait["note"], "403")), "{wait}");
    }
}

/// The mock gives each source a token of its own, and the blob's ETag shows which token has asked for it.
#[tokio::test]
async fn the_default_chain_tries_each_source_in_turn() {
    let azure = StubHttp::start();
    azure.answer_with(|request| {
        let grant = |token: &str| Reply::ok().json(json!({"access_token": token, "expires_in": "3599"}));
        Some(match request.path.as_str() {
            "/tenant/oauth2/v2.0/token" if request.text().ends_with("client_secret=of-the-client") => grant("secret"),
            "/tenant/oauth2/v2.0/token" if request.text().ends_with("client_assertion=of-the-pod") => grant("workload"),
            "/metadata/identity/oauth2/token" if request.param("client_id").is_some() => grant("machine"),
            "/sales/lake/key" => Reply::ok()
                .header("etag", request.header("authorization").unwrap_or_default())
                .header("last-modified", "Sun, 01 Mar 2026 06:30:00 GMT")
                .text("content"),
            _ => Reply::status(400),
        })
    });
    let url = azure.url();
    let variables = [
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_FEDERATED_TOKEN_FILE", "$ROOT/token"),
        ("AZURE_CLIENT_SECRET", "of-the-client"),
    ];
    for (count, source) in [(4, "secret"), (3, "workload"), (2, "machine"), (0, "person")] {
        let mut builder = Pitot::builder()
            .dags("{dag: d, tasks: {w: {wait_azure: {key: 'az://lake/key', conn: sales}}}}")
            .conn("sales", &json!({"conn_type": "wasb", "host": format!("{url}/sales")}).to_string())
            .file("token", "of-the-pod\n")
            .file("bin/az", "#!/bin/sh\necho '{\"accessToken\": \"person\"}'\n")
            .env("PATH", "$ROOT/bin:/usr/bin:/bin")
            .env("AZURE_AUTHORITY_HOST", &url)
            .env("AZURE_POD_IDENTITY_AUTHORITY_HOST", &url);
        for (name, value) in &variables[..count] {
            builder = builder.env(name, value);
        }
        let pitot = builder.start().await;
        assert_eq!(Run::start(&pitot, "d").await.output("w").await["etag"], format!("Bearer {source}"));
    }
}
