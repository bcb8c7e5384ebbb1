//! The programs of `examples/publish-and-subscribe`, each against a real server.

use std::env;
use std::path::PathBuf;

use pitot_integration_tests::{Nats, Pitot, in_time, venv_program};
use serde_json::json;
use tokio::process::Command;

/// Cargo builds examples into a folder beside the one that holds the tests.
fn rust_example() -> PathBuf {
    let running = env::current_exe().expect("find the running test");
    let mut nearby = running.ancestors().skip(1).map(|folder| folder.join("examples/publish_and_subscribe"));
    nearby.find(|file| file.is_file()).expect("the example is built: run scripts/test")
}

async fn reports_its_own_run(program: PathBuf, script: Option<&str>) {
    let nats = Nats::start().await;
    let pitot = Pitot::builder().copy("examples/publish-and-subscribe", ".").nats(&nats.url()).start().await;

    for (id, rows, state, code) in [("batch 1", "5120", "success", 0), ("batch 2", "0", "failed", 1)] {
        // Another publisher's run comes first, and ends the other way.
        pitot.publish(json!({"dataset": "orders", "extra": {"rows": code}})).await;

        let mut command = Command::new(&program);
        command.args(script).args([id, rows]).current_dir(pitot.path(".")).kill_on_drop(true);
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        command.env("PITOT_URL", pitot.url()).env("PITOT_TOKEN", Pitot::TOKEN).env("PITOT_NATS", nats.url());
        let output = in_time("the example to end", command.output()).await.expect("run the example");
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{stdout}{stderr}");

        let runs = pitot.runs("load_orders").await;
        let run = runs.iter().find(|run| run["events"][0]["id"] == id).expect(&stderr);
        assert_eq!(stdout, format!("load_orders {} {state}\n", run["run_id"].as_str().unwrap()), "{stderr}");
    }
}

#[tokio::test]
async fn the_curl_example_reports_its_own_run() {
    reports_its_own_run("bash".into(), Some("with_curl.sh")).await;
}

#[tokio::test]
async fn the_python_example_reports_its_own_run() {
    reports_its_own_run(venv_program("python"), Some("with_nats.py")).await;
}

#[tokio::test]
async fn the_rust_example_reports_its_own_run() {
    reports_its_own_run(rust_example(), None).await;
}
