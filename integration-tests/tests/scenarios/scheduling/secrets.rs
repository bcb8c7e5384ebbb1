//! Variables and connections, and keeping their secrets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures::StreamExt;
use pitot_integration_tests::{
    Pitot, Port, Postgres, Reply, S3, Shape, Smtp, StubHttp, eventually, in_time, on_each_shape,
};
use serde_json::{Value, json};

use super::support::*;

on_each_shape!(variables_are_stored_encrypted_and_reach_tasks, a_password_shows_nowhere_after_errors);

pub const MARKER: &str = "Zq7marker";
const PASSWORD: &str = "Zq7marker/p@ss word";

#[track_caller]
pub fn assert_clean(place: &str, content: &str) {
    let hex = String::from_iter(MARKER.bytes().map(|byte| format!("{byte:02x}")));
    if let Some(at) = content.find(MARKER).or(content.find(&hex)) {
        let around = &content.as_bytes()[at.saturating_sub(200)..content.len().min(at + 100)];
        panic!("the secret is in {place}: {:?}", String::from_utf8_lossy(around));
    }
}

pub fn assert_folder_is_clean(folder: &Path) {
    for path in fs::read_dir(folder).expect("read a folder").map(|entry| entry.expect("an entry").path()) {
        // The work folder's links lead to the scenario's own files.
        if path.is_symlink() {
            continue;
        }
        match path.is_dir() {
            true => assert_folder_is_clean(&path),
            false => {
                assert_clean(&path.to_string_lossy(), &String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()))
            }
        }
    }
}

pub async fn assert_clean_at_rest(shape: &Shape, pitot: &Pitot) {
    assert_folder_is_clean(&pitot.path("state"));
    assert_clean("the server's log", &pitot.log());
    let Some(store) = &shape.postgres else { return };
    let tables = store.rows("select relid::regclass::text from pg_stat_user_tables").await.concat();
    assert!(!tables.is_empty());
    for table in tables {
        assert_clean(&table, &store.rows(&format!("select t::text from {table} t")).await.concat().join("\n"));
    }
}

async fn variables_are_stored_encrypted_and_reach_tasks(shape: Shape) {
    let yaml = "
dag: d
tasks:
  t: {bash: 'echo {{ var.value.bucket }} {{ var.json.limits.rows }} {{ var.value.region }} {{ var.value.api_key }} > $ROOT/out'}
";
    let export = json!({"limits": {"rows": 5}, "region": "stored", "old": {"value": "x", "description": "To delete"}});
    let builder = shape.pitot().dags(yaml).file("airflow.json", &export.to_string());
    let mut pitot = builder.env("AIRFLOW_VAR_REGION", "eu").start().await;
    assert_failed(&pitot.run_once("d").await, "t", &["bucket", "no variable"]);

    pitot.put("/api/v1/variables/bucket", json!({"value": format!("lake-{MARKER}")})).await.success();
    pitot.cli_with_stdin(&["variables", "set", "api_key", "-"], &format!("{MARKER}-key\n")).await.success();
    assert_mentions(&pitot.says("variables import airflow.json").await, &["3", "region stays in force"]);
    assert_eq!(pitot.says("variables get old").await, "x\n");
    pitot.says("variables delete old").await;
    pitot.restart().await;

    pitot.says("runs clear d r").await;
    assert_succeeded(&pitot.ended("d", "r").await);
    assert_eq!(pitot.lines("out"), [format!("lake-{MARKER} 5 eu {MARKER}-key")]);
    assert_clean_at_rest(&shape, &pitot).await;
    assert_eq!(pitot.says("variables get api_key").await, "***\n");
    assert_eq!(column(list(&pitot.json("variables").await), "key"), json!(["api_key", "bucket", "limits", "region"]));
    assert_mentions(&pitot.refuses("variables get bukcet").await, &["no variable", "bucket"]);
    let exported = pitot.exec("variables export -").await.success().json();
    assert_eq!((&exported["api_key"], &exported["region"]), (&json!(format!("{MARKER}-key")), &json!("stored")));
}

#[tokio::test]
async fn connections_move_between_installations_by_export_and_import() {
    let from_airflow = json!({
        "dwh": {"conn_type": "postgres", "host": "127.0.0.1", "port": 5433, "login": "etl", "password": PASSWORD,
                "schema": "sales", "description": null, "extra": "{\"sslmode\": \"require\"}"},
    });
    let builder = Pitot::builder().file("airflow.json", &from_airflow.to_string());
    let first = builder.file("more.env", "# Chat\r\nbi=http://viewer:p%40ssword@127.0.0.1:8088\r\n").start().await;
    first.says("connections import airflow.json").await;
    first.says("connections import more.env").await;
    first
        .put("/api/v1/connections/lake", json!({"conn_type": "aws", "login": "id", "password": "aws-key"}))
        .await
        .success();
    first.says("connections add gone sqlite:///tmp/gone.db").await;
    first.says("connections delete gone").await;
    assert_eq!(first.delete("/api/v1/connections/gone").await.status, 404);
    assert_clean(
        "a refusal",
        &first.refuses(&format!("connections set bad postgres://etl:{MARKER}@host:port/db")).await,
    );

    let listed = first.json("connections").await;
    assert_eq!(column(list(&listed), "id"), json!(["bi", "dwh", "lake"]));
    assert_eq!(column(list(&listed), "password"), json!(["***", "***", "***"]));
    first.says("connections export moved.json").await;
    assert_eq!(fs::metadata(first.path("moved.json")).expect("the export").permissions().mode() & 0o077, 0);

    let yaml = "
dag: d
tasks:
  t: {bash: 'echo \"$LOGIN\" {{ conn.dwh.extra_dejson.sslmode }} {{ conn.bi.password }} > $ROOT/out', env: {LOGIN: '{{ conn.dwh.login }}:{{ conn.dwh.password }}'}}
";
    let second = Pitot::builder().dags(yaml).start().await;
    second.cli_with_stdin(&["connections", "import", "-"], &first.read("moved.json")).await.success();
    let without_versions = |mut listed: serde_json::Value| {
        listed.as_array_mut().expect("a list").iter_mut().for_each(|one| one["version"] = json!(null));
        listed
    };
    assert_eq!(without_versions(second.json("connections").await), without_versions(listed));
    assert_succeeded(&second.run_once("d").await);
    assert_eq!(second.lines("out"), [format!("etl:{PASSWORD} require p@ssword")]);
}

#[tokio::test]
async fn a_wrong_secret_key_is_named_and_loses_nothing() {
    let right = "A".repeat(43) + "=";
    let wrong = "B".repeat(42) + "A=";
    let mut pitot = Pitot::builder().env("PITOT_SECRET_KEY", &right).start().await;
    pitot.says("variables set bucket lake").await;
    pitot.terminate().await;

    pitot.set_env("PITOT_SECRET_KEY", &wrong);
    let server = pitot.spawn(&["up", "--listen", "127.0.0.1:0"]);
    eventually("the key to be named", async || server.stderr().contains("PITOT_SECRET_KEY").then_some(())).await;
    drop(server);

    pitot.set_env("PITOT_SECRET_KEY", &right);
    pitot.start().await;
    assert_eq!(pitot.says("variables get bucket").await, "lake\n");
}

#[tokio::test]
async fn testing_a_connection_tells_good_from_bad() {
    let (postgres, smtp) = tokio::join!(Postgres::start(), Smtp::with_login("mailer", "mail-password"));
    let s3 = S3::in_process();
    let service = StubHttp::start();
    let closed = Port::reserve();
    let mail =
        |password: &str| format!("smtp://mailer:{password}@{}?disable_tls=true&disable_ssl=true", smtp.address());
    let cases = [
        (
            postgres.create_role("etl", "right-password").await,
            postgres.url_as("etl", PASSWORD),
            "password authentication failed",
        ),
        (s3.conn_uri(), s3.conn_uri().replace(S3::SECRET_KEY, MARKER), "SignatureDoesNotMatch"),
        (mail("mail-password"), mail(MARKER), "535"),
        (service.url(), closed.url(), "refused"),
        ("sqlite://$ROOT/empty.db".to_owned(), "sqlite://$ROOT/absent/x.db".to_owned(), "absent/x.db"),
    ];
    let pitot = Pitot::builder().file("empty.db", "").start().await;

    for (good, bad, cause) in cases {
        pitot.says(&format!("connections set tried {good}")).await;
        pitot.says("connections test tried").await;
        pitot.says(&format!("connections set tried {bad}")).await;
        let refusal = pitot.refuses("connections test tried").await;
        assert_mentions(&refusal, &[cause]);
        assert_clean("a refusal", &refusal);
    }
    assert!(smtp.messages().is_empty());
    assert_eq!(pitot.post("/api/v1/connections/absent/test", json!({})).await.status, 404);
}

const CARELESS: &str = r#"
dataset: rows
watch: {sql: {conn: dwh, query: select 1}, poke_interval: 100ms}
---
dag: careless
on_failure: {webhook: {conn: hook}}
default_args:
  on_failure: {webhook: {conn: hook, json: {cause: "{{ exception }}"}}}
tasks:
  query: {sql: {conn: dwh, query: select 1}}
  wait: {wait_sql: {conn: dwh, query: select 1}, timeout: 1s, poke_interval: 100ms}
  echoed: {http: {conn: api, url: /login}}
  printed: {bash: "echo login {{ conn.dwh.password }} >&2; exit 1"}
  uri: {bash: "echo {{ conn.dwh.get_uri() }} >&2; exit 1"}
  returned:
    exec: [echo, "{{ conn.dwh.password }}"]
    outlets: {dataset: leaked, extra: {said: "{{ output }}"}}
  raised: {python: {file: careless.py, function: login, args: ["{{ conn.dwh.password }}"]}}
  misread: {bash: "echo {{ macros.ds_add(conn.dwh.password, 1) }}"}
"#;

async fn a_password_shows_nowhere_after_errors(shape: Shape) {
    let warehouse = Postgres::start().await;
    let api = StubHttp::start();
    let hook = StubHttp::start();
    warehouse.create_role("etl", "another-password").await;
    api.answer_all(Reply::status(401).text(&format!("wrong password {PASSWORD}")));
    let mut bus = None;
    if let Some(nats) = &shape.nats {
        let client = nats.client().await;
        bus = Some(client.subscribe(">").await.expect("subscribe"));
        client.flush().await.expect("flush");
    }
    let builder = shape.pitot().dags(CARELESS).conn("hook", &hook.url()).env("PITOT_LOG", "pitot=trace");
    let python = "def login(password):\n    raise RuntimeError(f'bad password {password!r}')\n";
    let pitot = builder.file("dags/careless.py", python).start().await;
    pitot.says(&format!("connections set dwh {}", warehouse.url_as("etl", PASSWORD))).await;
    pitot
        .put(
            "/api/v1/connections/api",
            json!({"conn_type": "http", "host": api.url(), "login": "etl", "password": PASSWORD}),
        )
        .await
        .success();

    let run = pitot.run_once("careless").await;
    assert_failed(&run, "query", &["password authentication failed"]);
    for task in ["echoed", "printed", "raised"] {
        assert_failed(&run, task, &["***"]);
    }
    assert_clean("the watcher's error", &pitot.wait_until_says("datasets", "password authentication failed").await);
    for request in hook.wait_for_requests(8).await {
        assert_clean("an alert", &request.text());
    }
    assert_replies_are_clean(&pitot, &run).await;
    if let Some(mut bus) = bus {
        while let Some(message) = in_time("the run's end on NATS", bus.next()).await {
            assert_clean(&message.subject, &String::from_utf8_lossy(&message.payload));
            if &*message.subject == "pitot.events.run.careless.failed" {
                break;
            }
        }
    }
    assert_clean_at_rest(&shape, &pitot).await;
    assert_failed(&run, "uri", &["postgres://etl:***@127.0.0.1"]);
}

async fn assert_replies_are_clean(pitot: &Pitot, run: &Value) {
    let general = ["connections", "connections/dwh", "sealed", "events", "dead-letters", "dags/careless/why?run_id=r"];
    let mut paths = Vec::from_iter(general.map(|path| format!("/api/v1/{path}")));
    for task in run["tasks"].as_object().expect("tasks").keys() {
        paths.extend(["", "/logs", "/rendered"].map(|part| pitot.task_path("careless", "r", task) + part));
    }
    for path in paths.into_iter().chain(["/metrics".to_owned()]) {
        assert_clean(&path, &pitot.get(&path).await.text);
    }
    for command in ["runs show careless r --json", "logs careless", "connections test dwh", "connections test api"] {
        assert_clean(command, &pitot.exec(command).await.text());
    }
    let events =
        pitot.stream(Some("0")).await.until("the run's end", |event| event.data["type"] == "pitot.run.failed").await;
    assert_clean("the stream", &format!("{events:?}"));
}
