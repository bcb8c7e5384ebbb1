//! The provider hands the waits of real sensors to Pitot. `testdata/provider/driver.py` plays Airflow's part.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use pitot_integration_tests::{
    Emulator, Pitot, Reply, Request, S3, StubHttp, airflow2_program, cloud_packages, in_time, provider_path,
    venv_program,
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::support::*;

const WAITS: &str = "/api/v1/waits";

#[tokio::test]
async fn airflow_2s_sensors_hand_their_waits_over() {
    drive(airflow2_program("python")).await;
}

#[tokio::test]
async fn airflow_3s_sensors_hand_their_waits_over() {
    drive(venv_program("python")).await;
}

async fn drive(python: PathBuf) {
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    let api = StubHttp::start();
    let is_raised = AtomicBool::new(false);
    api.answer_with(move |request| {
        let is_raised = is_raised.fetch_or(request.path == "/raise", Ordering::Relaxed);
        Some(match request.path.as_str() {
            "/flag" if !is_raised || request.param("day").as_deref() != Some("2026-01-31 &") => Reply::status(404),
            "/error" => Reply::status(500),
            path if path.starts_with("/storage/") => as_gcs(request, is_raised),
            path if path.contains("/container") => as_azure(request, is_raised),
            _ => Reply::ok(),
        })
    });
    let google = json!({"conn_type": "google_cloud_platform", "extra": {"is_anonymous": true, "project": "tests"}});
    let account = |name: &str| format!("{}/{name}", api.url());
    let azure = json!({"conn_type": "wasb", "host": account("ours"), "password": Emulator::ACCOUNT_KEY});
    let in_one_string = |name: &str| {
        let text = format!("BlobEndpoint={};AccountName={name};AccountKey={}", account(name), Emulator::ACCOUNT_KEY);
        json!({"conn_type": "wasb", "extra": {"connection_string": text}}).to_string()
    };
    let pitot = Pitot::builder()
        .conn("lake", &s3.conn_uri())
        .conn("aws_default", &s3.conn_uri())
        .conn("elsewhere", &S3::conn_uri_via(&api.url()))
        .conn("api", &api.url())
        .conn("db", r#"{"conn_type": "sqlite", "host": "$ROOT/days.db"}"#)
        .conn("google", &google.to_string())
        .conn("azure", &azure.to_string())
        .conn("other_account", &azure.to_string())
        .env("STORAGE_EMULATOR_HOST", &api.url())
        .start()
        .await;
    let connections = ["lake", "aws_default", "elsewhere", "api", "db", "google", "azure", "other_account"]
        .map(|id| format!("--connection {id}"));
    let token = pitot.says(&format!("tokens create airflow --scope wait {}", connections.join(" "))).await;

    let mut driver = Command::new(python);
    driver.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/provider/driver.py"));
    driver.current_dir(pitot.path(".")).env_clear().kill_on_drop(true);
    let packages = env::join_paths([provider_path(), cloud_packages()]).expect("join the paths");
    driver.env("HOME", pitot.path(".")).env("PYTHONPATH", packages);
    driver.envs([
        ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ("AWS_ENDPOINT_URL", s3.url().to_owned()),
        ("AIRFLOW_CONN_PITOT_DEFAULT", pitot.url().replacen("://", &format!("://:{}@", token.trim()), 1)),
        ("AIRFLOW_CONN_LAKE", s3.conn_uri()),
        ("AIRFLOW_CONN_ELSEWHERE", s3.conn_uri()),
        ("AIRFLOW_CONN_API", api.url()),
        ("AIRFLOW_CONN_DB", json!({"conn_type": "sqlite", "host": pitot.path("days.db")}).to_string()),
        ("AIRFLOW_CONN_FS_DEFAULT", "fs://".to_owned()),
        ("STORAGE_EMULATOR_HOST", api.url()),
        ("AIRFLOW_CONN_GOOGLE", google.to_string()),
        ("AIRFLOW_CONN_AZURE", in_one_string("ours")),
        ("AIRFLOW_CONN_OTHER_ACCOUNT", in_one_string("theirs")),
        ("KEY_OF_THE_ACCOUNT", Emulator::ACCOUNT_KEY.to_owned()),
    ]);
    let output = driver.output().await.expect("run the driver");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

/// Answers as a bucket that is empty until it `is_filled`.
fn as_gcs(request: &Request, is_filled: bool) -> Reply {
    let object =
        |name: &str| json!({"name": name, "size": "0", "generation": "1", "timeCreated": "2026-01-31T00:00:00Z"});
    if !request.path.ends_with("/o") {
        return if is_filled { Reply::ok().json(object("done")) } else { Reply::status(404) };
    }
    let mut names = Vec::from(["2026-01-31/a", "2026-01-31/b", "done"].map(str::to_owned));
    names.extend((0..300).map(|number| format!("long/{number:0900}")));
    names.push(format!("masked/{}", Emulator::ACCOUNT_KEY));
    let prefix = request.param("prefix").unwrap_or_default();
    names.retain(|name| is_filled && name.starts_with(&prefix));
    let items = Vec::from_iter(names.iter().map(|name| object(name)));
    Reply::ok().json(json!({"kind": "storage#objects", "items": items}))
}

/// Answers as a container that is empty until it `is_filled`.
fn as_azure(request: &Request, is_filled: bool) -> Reply {
    let date = "Sat, 31 Jan 2026 00:00:00 GMT";
    if request.param("comp").is_some() {
        let properties =
            format!("<Last-Modified>{date}</Last-Modified><Etag>1</Etag><Content-Length>1</Content-Length>");
        let blob = format!("<Blob><Name>in/a</Name><Properties>{properties}</Properties></Blob>");
        let blobs = if is_filled { blob.as_str() } else { "" };
        Reply::ok().text(&format!("<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>"))
    } else if is_filled {
        Reply::ok().header("etag", "1").header("last-modified", date).header("x-ms-blob-type", "BlockBlob").text("a")
    } else {
        Reply::status(404).header("x-ms-error-code", "BlobNotFound")
    }
}

/// Returns a request for a sensor that waits for `sought`, as the provider would send it.
fn handed_over(sought: Value, connection: Value) -> Value {
    let span = |secs: u64| json!({"secs": secs, "nanos": 0});
    let date = "2026-01-31T00:00:00Z";
    json!({"id": "w", "airflow_sensor": {
        "action": {"wait": sought},
        "wait_policy": {"poke_interval": span(1), "timeout": span(600), "soft_fail": false},
        "run": {"logical_date": date, "interval_end": date, "timezone": "UTC"},
        "connection": connection,
    }})
}

#[tokio::test]
async fn a_sensor_that_is_handed_over_reaches_only_what_its_token_may() {
    let api = StubHttp::start();
    let stranger = StubHttp::start();
    let location = stranger.url();
    api.answer_with(move |_| Some(Reply::status(302).header("location", &location)));
    let pitot = Pitot::builder()
        .conn("api", &format!("{}?X-Key=only-for-the-api", api.url()))
        .conn("other", &api.url())
        .dags("{dag: own, tasks: {t: {empty: true}}}")
        .start()
        .await;
    let token = pitot.says("tokens create airflow --scope wait --connection api --connection missing").await;
    let client = pitot.with_token(Some(token.trim()));

    let http = |changes: Value| {
        let mut request = json!({
            "conn": "api", "url": "flag", "method": "GET", "headers": [], "body": null, "status": [], "condition": null,
        });
        request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        handed_over(json!({"wait_http": request}), format!("{}?X-Key=hidden", api.url()).into())
    };
    let task = |delta: i64| {
        let wait = json!({
            "dag": "own", "tasks": [], "group": null, "run": {"delta": delta},
            "allowed_states": ["success"], "failed_states": [], "skipped_states": [],
        });
        handed_over(json!({"wait_task": wait}), Value::Null)
    };
    let mut moved = http(json!({}));
    moved["airflow_sensor"]["connection"] = stranger.url().into();
    let refused = [
        (http(json!({"conn": "other"})), 403, "may not use the connection"),
        (http(json!({"method": "POST"})), 403, "GET or HEAD"),
        (http(json!({"url": "{{ var.value.key }}"})), 400, "no templates"),
        (http(json!({"condition": "var.value.key"})), 400, "not one that Pitot takes"),
        (http(json!({"timeout": 1})), 400, "the key timeout is unknown"),
        (http(json!({"conn": "missing"})), 409, "unknown connection"),
        (moved, 409, "another URL"),
        (task(0), 409, "does not follow the runs"),
        (task(i64::MIN), 400, "out of range"),
    ];
    for (body, status, cause) in refused {
        let answer = client.post(WAITS, body).await;
        assert!(answer.status == status && answer.text.contains(cause), "{cause}: {answer:?}");
    }
    assert!(api.requests().is_empty());

    // Airflow's hook would send the connection's header along the redirect.
    client.post(WAITS, http(json!({}))).await.success();
    let wait = in_time("the wait's end", client.get(&format!("{WAITS}/w?wait=60s"))).await.success().body;
    assert!(wait["state"] == "failed" && text(&wait["note"]).contains("redirected to another host"), "{wait}");
    assert!(stranger.requests().is_empty());
}
