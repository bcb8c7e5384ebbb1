//! The OpenAPI document: the manual holds a current copy, and the API answers as it says.

use std::path::Path;

use pitot_integration_tests::{Pitot, venv_program};
use serde_json::{Value, json};

#[tokio::test]
async fn the_manual_holds_the_document_that_is_served() {
    let pitot = Pitot::builder().start().await;
    let served = pitot.with_token(None).get("/openapi.json").await.success().body;
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/openapi.json");
    if std::env::var_os("PITOT_TEST_UPDATE").is_some() {
        std::fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let kept: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(kept == served, "docs/openapi.json is out of date; run this test with PITOT_TEST_UPDATE=1");
}

/// Most of its requests name what exists, so that answers are checked and not only refusals. Three routes are left out:
/// the streams never end, and a test of a made-up connection would call a made-up host.
const SETTINGS: &str = r#"
seed = 1
[dictionaries]
dags.values = ["d"]
runs.values = ["r"]
tasks.values = ["t", "w"]
[parameters]
"path.dag" = {dictionary = "dags", probability = 0.7}
"path.run_id" = {dictionary = "runs", probability = 0.7}
"path.task" = {dictionary = "tasks", probability = 0.7}
[[operations]]
include-operation-id = ["stream_follow", "wait_ends_follow", "secrets_test_connection"]
enabled = false
"#;
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
    response_schema_conformance,ignored_auth";

#[tokio::test]
async fn schemathesis_finds_the_api_true_to_its_document() {
    let yaml = "dag: d\ntriggered_by: s\ntasks: {t: {bash: echo 1, outlets: [out]}, w: {wait_file: never}}";
    let pitot = Pitot::builder().dags(yaml).file("schemathesis.toml", SETTINGS).start().await;
    pitot.publish(json!({"dataset": "s"})).await;
    pitot.trigger("d", json!({"run_id": "r"})).await;

    let mut fuzz = tokio::process::Command::new(venv_program("schemathesis"));
    fuzz.args(["run", &format!("{}/openapi.json", pitot.url()), "--checks", CHECKS]);
    fuzz.args(["--header", &format!("Authorization: Bearer {}", Pitot::TOKEN)]);
    fuzz.args(["--phases", "fuzzing", "--max-examples", "15", "--suppress-health-check", "all"]);
    let report = fuzz.current_dir(pitot.path("")).env_clear().kill_on_drop(true).output().await.unwrap();
    let said = String::from_utf8_lossy(&[report.stdout, report.stderr].concat()).into_owned();
    assert!(report.status.success(), "{said}");
    assert!(!pitot.log().contains("panicked"), "{}", pitot.log());
}
