//! `examples/quickstart`, tried as a newcomer would: by pasting the commands that `pitot up` prints.

use std::process::{Command, Stdio};

use pitot_integration_tests::{Pitot, Signal, eventually, in_time};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::support::{assert_mentions, output_of};

const DAGS: &str = "examples/quickstart/dags";

/// A line typed into another terminal, which has none of the server's variables.
fn pasted(pitot: &Pitot, line: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("exec {line}")]).current_dir(pitot.path("")).env_clear();
    shell.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    shell
}

#[tokio::test]
async fn the_printed_hints_lead_through_the_whole_chain() {
    let pitot = Pitot::builder().without_token().copy(DAGS, DAGS).build();
    let mut up = pitot.spawn(&["up", "--dags", DAGS, "--listen", "127.0.0.1:0"]);
    let mut greeting = vec![up.next_line().await];
    while !greeting.last().unwrap().contains("Ctrl-C") {
        greeting.push(up.next_line().await);
    }
    assert_mentions(&greeting[0], &["http://127.0.0.1:", "2 DAGs"]);
    let hint = |word: &str| {
        let line = greeting.iter().find(|line| line.starts_with("  ") && line.contains(word));
        pasted(&pitot, line.unwrap_or_else(|| panic!("no hint with {word:?} in {greeting:#?}")))
    };

    let mut follow = tokio::process::Command::from(hint("--follow"));
    let mut follower = follow.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut remarks = BufReader::new(follower.stderr.take().unwrap()).lines();
    assert_mentions(&in_time("the follower to start", remarks.next_line()).await.unwrap().unwrap(), &["following"]);
    let mut followed = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut hear = async |kind: &str, subject: &str| {
        while let Some(line) = in_time(subject, followed.next_line()).await.unwrap() {
            if line.contains(kind) && line.contains(subject) {
                return;
            }
        }
        panic!("the follower ended before {kind} of {subject}");
    };

    output_of(hint("echo ")).await.success();
    hear("run.success", "count_words/").await;
    hear("task.deferred", "/pause").await;
    output_of(hint(" waits ")).await.success();
    hear("run.success", "report/").await;

    assert_mentions(&output_of(hint(" runs ")).await.success().stdout, &["count_words", "report", "success"]);
    assert_mentions(&output_of(hint(" logs ")).await.success().stdout, &["counting the words in hello"]);
    assert_eq!(pitot.cli(&["logs", "report", "latest", "announce"]).await.success().stdout, "Words in hello: 1\n");
    assert_eq!(pitot.cli(&["runs", "--json"]).await.success().json().as_array().unwrap().len(), 2);

    up.signal(Signal::INT);
    let stopped = up.wait().await.success();
    assert!(!stopped.stderr.contains("WARN") && !stopped.stderr.contains("ERROR"), "{}", stopped.stderr);
}

#[tokio::test]
async fn any_file_may_be_dropped_even_one_that_looks_like_a_definition() {
    let pitot = Pitot::builder().copy(DAGS, "dags").start().await;
    pitot.write("dags/inbox/it's a $HOME; dag.yaml", "dag: broken on purpose");

    let report = eventually("a report", async || pitot.runs("report").await.pop()).await;
    assert_eq!(report["events"][0]["extra"], json!({"file": "it's a $HOME; dag.yaml", "words": "4"}));
    assert_eq!(pitot.cli(&["check", "dags", "--json"]).await.success().json()["problems"], json!([]));
}
