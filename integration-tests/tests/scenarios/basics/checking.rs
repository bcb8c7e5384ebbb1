//! `pitot check`.

use pitot_integration_tests::Pitot;
use serde_json::json;

use super::support::{LISTENER, assert_mentions, list, text};

const FAULTY: &str = "\
dag: etl
tasks:
  extract:
    bash: ./extract.sh
    retrys: 3
  load:
    after: extrakt
    bash: ./load.sh
    retry_delay: 5 parsecs
";
const CYCLE: &str = "\
dag: circle
tasks:
  hen: {empty: true, after: egg}
  egg: {empty: true, after: hen}
";
const TWIN: &str = "dag: twin\ntasks:\n  noop: {empty: true}\n";

#[tokio::test]
async fn every_problem_is_reported_at_once_with_its_place_and_a_suggestion() {
    let files = [
        ("cycle.yaml", CYCLE),
        ("etl.yaml", FAULTY),
        ("listener.yml", LISTENER),
        ("one/twin.yaml", TWIN),
        ("syntax.yaml", "dag: torn\ntasks:\n  a: {empty: true\n"),
        ("two/twin.yaml", TWIN),
    ];
    let pitot =
        files.iter().fold(Pitot::builder(), |pitot, (name, yaml)| pitot.file(&format!("dags/{name}"), yaml)).build();

    let report = pitot.cli(&["check", "dags", "--json"]).await.exit_code(1).json();
    let printed = pitot.cli(&["check", "dags"]).await.exit_code(1).stdout;
    let expected = [
        ("etl.yaml", 5..=5, "error", &["retrys", "did you mean `retries`"][..]),
        ("etl.yaml", 7..=7, "error", &["extrakt", "did you mean `extract`"]),
        ("etl.yaml", 9..=9, "error", &["5 parsecs", "1h30m"]),
        ("cycle.yaml", 3..=4, "error", &["cycle", "hen", "egg"]),
        ("two/twin.yaml", 1..=1, "error", &["twin", "one/twin.yaml"]),
        ("syntax.yaml", 3..=4, "error", &["not valid YAML"]),
        ("listener.yml", 3..=3, "warning", &["orders"]),
    ];
    for (file, lines, severity, words) in expected {
        let problem = list(&report["problems"])
            .iter()
            .find(|problem| problem["file"] == file && lines.contains(&problem["line"].as_u64().unwrap()));
        let problem = problem.unwrap_or_else(|| panic!("nothing at {file}:{lines:?} in {report:#}"));
        let message = text(&problem["message"]);
        let suggestion = problem["suggestion"].as_str().unwrap_or("");
        assert_mentions(&format!("{message} {suggestion}"), words);
        let place = format!("{file}:{}:{}", problem["line"], problem["column"]);
        assert_mentions(&printed, &[&format!("{place}: {severity}: {message}\n"), suggestion]);
    }
}

#[tokio::test]
async fn warnings_and_other_tools_files_do_not_fail_the_check() {
    let pitot = Pitot::builder().dags(LISTENER).file("dags/compose.yml", "services: {db: {image: postgres}}").build();

    let printed = pitot.cli(&["check", "dags"]).await.success().stdout;
    assert_mentions(
        &printed,
        &["main.yaml:3:", "warning", "compose.yml: skipped", "1 DAG, 0 datasets, 0 errors, 1 warning"],
    );
    let report = pitot.cli(&["check", "dags", "--json"]).await.success().json();
    assert_eq!(json!([report["errors"], report["warnings"], report["skipped"]]), json!([0, 1, ["compose.yml"]]));

    pitot.write("dags/orders.yaml", "dataset: orders");
    assert_eq!(pitot.cli(&["check", "dags", "--json"]).await.success().json()["problems"], json!([]));
}

#[tokio::test]
async fn a_mistyped_folder_fails_the_check() {
    let pitot = Pitot::builder().build();
    assert_mentions(&pitot.cli(&["check", "dgas"]).await.exit_code(1).stderr, &["no DAG folder dgas"]);
}
