//! What a task can learn of Pitot's own processes from `/proc`.

use pitot_integration_tests::{Nats, Pitot, eventually};
use serde_json::json;

use crate::basics::support::{PROCESS_TREE, TREE_SIZE, assert_mentions, run_to, wait_for_deaths};

#[tokio::test]
async fn a_task_finds_no_secret_in_the_environment_or_command_line_of_pitot_or_its_helpers() {
    let yaml = "
dag: look
tasks:
  read: {bash: 'for pid in $PPID $(cat $ROOT/helpers); do cat /proc/$pid/environ /proc/$pid/cmdline; done > $ROOT/seen'}
";
    let nats = Nats::start().await;
    let builder = Pitot::builder().dags(yaml).conn("dwh", "postgres://etl:marker-one@dwh.invalid/dwh");
    let pitot = builder.nats(&format!("nats://pitot:marker-two@{}", nats.address())).unprivileged().start().await;
    let helpers =
        eventually("the worker's guard", async || Some(pitot.descendants()).filter(|helpers| !helpers.is_empty()))
            .await;
    pitot.write("helpers", &Vec::from_iter(helpers.iter().map(u32::to_string)).join(" "));
    run_to(&pitot, "look", "success").await;

    let seen = pitot.read("seen");
    assert_mentions(&seen, &["--listen", "reap", "HOME="]);
    for secret in [Pitot::TOKEN, "marker-"] {
        assert!(!seen.contains(secret), "{secret} is in:\n{seen}");
    }
    // The flag that left the command line is still in force.
    nats.jetstream().await.stream_by_subject("pitot.in.dataset").await.unwrap();
}

#[tokio::test]
async fn an_unprivileged_pitot_still_finds_the_processes_of_its_tasks() {
    let builder = Pitot::builder().dags("{dag: long, tasks: {work: {bash: $ROOT/tree}}}").file("tree", PROCESS_TREE);
    let mut pitot = builder.unprivileged().start().await;
    pitot.trigger("long", json!({})).await;
    let tree = pitot.gate("tree").wait_for_arrivals(TREE_SIZE).await;

    pitot.kill9().await;
    wait_for_deaths(&tree).await;
}
