//! Conveniences of the command line: `pitot init`, completion, colour, foreground runs and env files.

use pitot_integration_tests::{Pitot, eventually};
use serde_json::{Value, json};

use super::{at_a_terminal, screen_of};

#[tokio::test]
async fn the_starter_project_runs_as_its_readme_says_and_overwrites_nothing() {
    let mut pitot = Pitot::builder().build();
    pitot.cli(&["init"]).await.success();
    assert_eq!(pitot.cli(&["check", "--json"]).await.success().json()["problems"], json!([]));
    let schema: Value = serde_json::from_str(&pitot.read("pitot.schema.json")).unwrap();
    assert_eq!(pitot.cli(&["schema"]).await.success().json(), schema);

    pitot.start().await;
    pitot.write("inbox/hello.txt", "hello world");
    let run = pitot.wait_for_runs("report", 1, "running").await[0]["run_id"].as_str().unwrap().to_owned();
    pitot.write("approved/hello.txt", "");
    pitot.wait_for_run("report", &run, "success").await;
    assert_eq!(pitot.logs("report", &run, "announce").await, "hello.txt has 2 words\n");

    pitot.remove("README.md");
    pitot.write("pitot.toml", "# mine");
    assert!(pitot.cli(&["init"]).await.exit_code(1).stderr.contains("nothing was written"));
    assert!(pitot.read("pitot.toml") == "# mine" && !pitot.path("README.md").exists());
}

#[tokio::test]
async fn bash_completes_commands() {
    let pitot = Pitot::builder().build();
    pitot.write("complete.sh", &pitot.cli(&["completions", "bash"]).await.success().stdout);
    let mut bash = tokio::process::Command::new("bash");
    let ask =
        "source complete.sh; COMP_WORDS=(pitot backf) COMP_CWORD=1; _pitot pitot backf pitot; echo ${COMPREPLY[*]}";
    bash.args(["-c", ask]).current_dir(pitot.path(""));
    assert_eq!(screen_of(bash).await, "backfill\n");
}

#[tokio::test]
async fn colour_is_for_terminals_that_want_it() {
    let pitot = Pitot::builder().dags("dag: d\ntasks: {t: {empty: true}}").start().await;
    pitot.wait_for_run("d", &pitot.trigger("d", json!({})).await, "success").await;
    assert!(screen_of(at_a_terminal(&pitot, &["runs"])).await.contains("\x1b[32msuccess"));
    let mut plain = at_a_terminal(&pitot, &["runs"]);
    plain.env("NO_COLOR", "1");
    for screen in [screen_of(plain).await, pitot.cli(&["runs"]).await.success().stdout] {
        assert!(screen.contains("success") && !screen.contains('\x1b'), "{screen}");
    }
}

#[tokio::test]
async fn a_run_in_the_foreground_shows_logs_and_waits_while_they_last() {
    let yaml =
        "dag: d\ntasks:\n  t: {bash: echo early; $ROOT/gate t; echo late}\n  w: {wait_file: flag, poke_interval: 50ms}";
    let pitot = Pitot::builder().dags(yaml).build();
    let run = pitot.spawn(&["run", "d"]);
    let says = |text| run.stderr().contains(text);
    eventually("the log and the wait", async || (says("t | early") && says("flag; not there yet")).then_some(())).await;
    pitot.gate("t").open();
    pitot.write("dags/flag", "");
    let said = run.wait().await.success().stderr;
    assert_eq!(Vec::from_iter(said.lines().filter(|line| line.starts_with("t |"))), ["t | early", "t | late"]);
    assert!(screen_of(at_a_terminal(&pitot, &["run", "d"])).await.contains("/2 tasks"));
}

#[tokio::test]
async fn variables_count_as_env_files_set_them() {
    let variables = [("PITOT_SLOTS", ""), ("PITOT_QUEUES", "default, b\r"), ("PITOT_RETENTION", "Forever\r")];
    let mut pitot =
        variables.iter().fold(Pitot::builder(), |pitot, (name, value)| pitot.env(name, value)).dags("").start().await;
    let worker =
        eventually("the worker", async || pitot.get("/api/v1/status").await.body["workers"].get(0).cloned()).await;
    assert_eq!((&worker["slots"], &worker["queues"]), (&json!(32), &json!(["b", "default"])));

    for (name, value, words) in [("PITOT_RETENTION", "90\r", "give a unit"), ("PITOT_DB", "", "postgres://")] {
        let mut up = pitot.command(&["up", "--state", "other", "--listen", "127.0.0.1:0"]);
        let refusal = up.env(name, value).output().unwrap();
        assert!(String::from_utf8_lossy(&refusal.stderr).contains(words), "{refusal:?}");
    }
    assert!(pitot.cli(&["pools", "delete", "absent"]).await.exit_code(1).stderr.contains("`pitot pools` lists them"));
    pitot.set_env("PITOT_LOG", "verbose");
    assert!(pitot.cli(&["dags"]).await.exit_code(1).stderr.contains("PITOT_LOG must be"));
}
