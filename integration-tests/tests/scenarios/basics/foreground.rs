//! `pitot run`: one run, without a server.

use pitot_integration_tests::{Pitot, Signal};
use serde_json::json;

use super::support::{PROCESS_TREE, TREE_SIZE, assert_mentions, wait_for_deaths};

const DAGS: &str = r#"
dag: greet
tasks:
  settle: {wait_time: {delta: 50ms, from: task_start}}
  hello:
    after: settle
    bash: echo hello {{ dag_run.conf.name }} on {{ ds }}
    outlets: [greetings]
---
dag: listener
triggered_by: greetings
tasks:
  note: {bash: touch $ROOT/listened}
---
dag: doomed
tasks:
  fail: {bash: echo out of luck >&2; exit 3}
  next: {after: fail, empty: true}
---
dag: endless
tasks:
  hang: {bash: $ROOT/tree}
"#;
const GREET: [&str; 8] = ["run", "greet", "--dags", "dags", "--date", "2026-01-31", "--conf", r#"{"name": "Ada"}"#];

#[tokio::test]
async fn a_run_that_succeeds_shows_its_logs_and_leaves_nothing_behind() {
    let pitot = Pitot::builder().without_token().dags(DAGS).env("TMPDIR", "$ROOT/tmp").build();
    std::fs::create_dir(pitot.path("tmp")).unwrap();

    let output = pitot.cli(&GREET).await.success();
    assert_mentions(&output.text(), &["hello | hello Ada on 2026-01-31", "success"]);
    assert!(!pitot.path("listened").exists(), "only the named DAG runs");
    for folder in ["state", "tmp"] {
        assert_eq!(std::fs::read_dir(pitot.path(folder)).unwrap().count(), 0, "{folder}");
    }
}

#[tokio::test]
async fn with_json_the_run_is_alone_on_stdout() {
    let pitot = Pitot::builder().dags(DAGS).build();

    let output = pitot.cli(&[&GREET[..], &["--json"]].concat()).await.success();
    let run = output.json();
    assert_eq!(
        json!([run["dag"], run["state"], run["logical_date"]]),
        json!(["greet", "success", "2026-01-31T00:00:00Z"])
    );
    assert_eq!(json!([run["tasks"]["hello"]["state"], run["tasks"]["hello"]["try"]]), json!(["success", 1]));
    assert_mentions(&output.stderr, &["hello Ada"]);

    let output = pitot.cli(&["run", "doomed", "--dags", "dags", "--json"]).await.exit_code(1);
    let run = output.json();
    assert_eq!(json!([run["state"], run["tasks"]["next"]["state"]]), json!(["failed", "upstream_failed"]));
    assert_mentions(&output.stderr, &["out of luck", "exit code 3"]);
}

#[tokio::test]
async fn a_dag_that_cannot_be_found_or_loaded_is_explained() {
    let pitot = Pitot::builder().dags(DAGS).build();
    let unknown = pitot.cli(&["run", "greed", "--dags", "dags", "--json"]).await.exit_code(1);
    assert_mentions(&unknown.stderr, &["greed", "did you mean greet"]);
    assert_eq!(unknown.stdout, "");

    pitot.write("dags/broken.yaml", "dag: broken\ntasks:\n  a: {bsh: ls}");
    assert_mentions(
        &pitot.cli(&["run", "broken", "--dags", "dags"]).await.exit_code(1).stderr,
        &["broken.yaml:3:", "bsh"],
    );
    pitot.cli(&GREET).await.success();
}

#[tokio::test]
async fn it_does_not_touch_the_server_beside_it() {
    let pitot = Pitot::builder().dags(DAGS).start().await;
    pitot.cli(&GREET).await.success();
    assert_eq!(pitot.cli(&["runs", "--json"]).await.success().json(), json!([]));
    assert_eq!(pitot.cli(&["events", "--json"]).await.success().json(), json!([]));
}

#[tokio::test]
async fn an_interrupt_ends_it_with_its_processes() {
    let pitot = Pitot::builder().dags(DAGS).file("tree", PROCESS_TREE).build();
    let mut run = pitot.spawn(&["run", "endless", "--dags", "dags"]);
    let pids = pitot.gate("tree").wait_for_arrivals(TREE_SIZE).await;

    run.signal(Signal::INT);
    wait_for_deaths(&pids).await;
    assert_mentions(&run.wait().await.exit_code(1).stderr, &["interrupted"]);
}
