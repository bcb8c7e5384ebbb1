//! Scenarios for `wait_command`, which runs a script until it succeeds.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};

use crate::sources::support::*;

on_each_shape!(a_slot_is_held_only_while_the_check_runs);

async fn a_slot_is_held_only_while_the_check_runs(shape: Shape) {
    let yaml = "
dag: mounted
tasks:
  mounted:
    wait_command: $ROOT/gate check; echo checked >> $ROOT/out; cat $ROOT/flag
    poke_interval: 100ms
---
dag: other
tasks: {work: {bash: echo worked >> $ROOT/out}}
";
    let pitot = shape.pitot().arg("--slots").arg("1").dags(yaml).start().await;
    let mounted = Run::start(&pitot, "mounted").await;
    let gate = pitot.gate("check");
    gate.wait_for_arrivals(1).await;
    let other = Run::start(&pitot, "other").await;
    let is_held_back =
        |run: &serde_json::Value| ["scheduled", "queued"].iter().any(|state| run["tasks"]["work"]["state"] == *state);
    pitot.wait_until_run("other", &other.id, "a task that awaits a slot", is_held_back).await;

    gate.open();
    other.succeeds().await;
    assert_eq!(pitot.lines("out")[0], "checked");
    gate.wait_for_arrivals(3).await;

    pitot.write("flag", "/mnt/export\n");
    let task = mounted.ends("mounted", "success").await;
    assert_eq!((task["try"].as_u64(), task["output"].as_str()), (Some(1), Some("/mnt/export")));
}

#[tokio::test]
async fn between_checks_it_explains_itself_and_keeps_its_deadline() {
    let yaml = "
dag: mounted
tasks:
  patient: {wait_command: echo not mounted >&2; exit 3, poke_interval: 1h}
  soft: {wait_command: 'false', poke_interval: 50ms, timeout: 300ms, soft_fail: true}
  hard: {wait_command: 'false', poke_interval: 1h, timeout: 300ms, retries: 3}
  skips: {wait_command: exit 99}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    let run = Run::start(&pitot, "mounted").await;

    let wait = run.sees("patient", "not mounted").await;
    assert_eq!(wait["kind"], "wait_command");
    assert!(time(&wait["next_check"]) >= time(&wait["since"]) + chrono::TimeDelta::hours(1), "{wait}");
    run.ends("soft", "skipped").await;
    assert_eq!(run.ends("hard", "failed").await["try"], 1);
    run.ends("skips", "skipped").await;
}
