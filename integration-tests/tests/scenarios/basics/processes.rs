//! `bash`, `exec` and `empty` tasks.

use chrono::TimeDelta;
use pitot_integration_tests::{Pitot, Shape, eventually, on_each_shape};
use serde_json::{Value, json};

use super::support::{
    PROCESS_TREE, TREE_SIZE, assert_mentions, column, list, run_to, sorted, text, time, wait_for_deaths,
};

on_each_shape!(
    tasks_run_in_order_and_keep_their_logs,
    a_failed_try_is_retried_after_its_delay_until_none_is_left,
    tasks_inherit_none_of_pitots_own_secrets,
);

async fn tasks_run_in_order_and_keep_their_logs(shape: Shape) {
    let yaml = r#"
dag: etl
params: {region: eu}
tasks:
  shell:
    bash: |
      echo "{{ ds }} {{ params.region }} $GREETING in ${PWD##*/}"
      echo a warning >&2
    env: {GREETING: hello}
  program: {after: shell, exec: [./show, two words, "$HOME", "*", ""]}
  chatty: {bash: seq 100000}
  binary: {bash: printf 'a\0b\377c'}
  join: {after: [program, chatty, binary], empty: true}
"#;
    let show = "#!/bin/sh\nprintf '[%s]' \"$@\"";
    let mut pitot = shape.pitot().file("dags/team/etl.yaml", yaml).file("dags/team/show", show).start().await;
    let run_id = pitot.trigger("etl", json!({"logical_date": "2026-01-31"})).await;
    let tasks = pitot.wait_for_run("etl", &run_id, "success").await["tasks"].take();
    assert!(time(&tasks["shell"]["ended_at"]) <= time(&tasks["program"]["started_at"]));
    assert!(time(&tasks["program"]["ended_at"]) <= time(&tasks["join"]["ended_at"]));

    pitot.crash_and_restart().await;
    let log = async |task| pitot.logs("etl", &run_id, task).await;
    assert_eq!(sorted(log("shell").await.lines()), ["2026-01-31 eu hello in team", "a warning"]);
    assert_eq!(log("program").await.trim_end(), "[two words][$HOME][*][]");
    assert!(log("chatty").await.lines().eq((1..=100_000).map(|number| number.to_string())));
    assert_eq!(log("binary").await.lines().next(), Some("a\u{FFFD}b\u{FFFD}c"));
}

async fn a_failed_try_is_retried_after_its_delay_until_none_is_left(shape: Shape) {
    let yaml = r#"
dag: etl
default_args: {retries: 2, retry_delay: 200ms}
tasks:
  flaky: {bash: echo try $PITOT_TRY; test $PITOT_TRY = 3}
  hopeless: {bash: echo no such table >&2; exit 7}
  downstream: {after: hopeless, bash: touch $ROOT/ran}
"#;
    let pitot = shape.pitot().dags(yaml).start().await;
    let run = run_to(&pitot, "etl", "failed").await;
    let ending = |task: &str| json!([run["tasks"][task]["state"], run["tasks"][task]["try"]]);
    assert_eq!(ending("flaky"), json!(["success", 3]));
    assert_eq!(ending("hopeless"), json!(["failed", 3]));
    assert_eq!(ending("downstream"), json!(["upstream_failed", 0]));
    assert_eq!(run["tasks"]["hopeless"]["note"], "exit code 7: no such table");
    assert!(!pitot.path("ran").exists());

    let path = pitot.task_path("etl", text(&run["run_id"]), "flaky");
    let flaky = pitot.get(&path).await.success().body;
    assert_eq!(column(list(&flaky["past_tries"]), "/state"), ["failed", "failed"]);
    let tries = [&flaky["past_tries"][0], &flaky["past_tries"][1], &flaky];
    for pair in tries.windows(2) {
        assert!(time(&pair[1]["started_at"]) - time(&pair[0]["ended_at"]) >= TimeDelta::milliseconds(200));
    }
    for number in 1..=3 {
        let log = pitot.get(&format!("{path}/logs?try={number}")).await.success().text;
        assert_eq!(log.lines().next(), Some(format!("try {number}").as_str()));
    }
}

async fn tasks_inherit_none_of_pitots_own_secrets(shape: Shape) {
    const KEY: &str = "c2l4dGVlbiBieXRlIGtleXNpeHRlZW4gYnl0ZSBrZXk=";
    let yaml = "
dag: look
tasks:
  shell: {bash: env > $ROOT/shell.env}
  program: {exec: [sh, -c, env > $ROOT/program.env]}
";
    let secrets = [
        ("PITOT_SECRET_KEY", KEY),
        ("PITOT_CONN_DWH", "postgres://etl:marker-one@dwh.invalid/dwh"),
        ("AIRFLOW_CONN_CRM", "mysql://etl:marker-two@crm.invalid/crm"),
        ("PITOT_VAR_API_KEY", "marker-three"),
        ("AIRFLOW_VAR_PASSWORD", "marker-four"),
    ];
    let mut builder = secrets.iter().fold(Pitot::builder(), |builder, (name, value)| builder.env(name, value));
    if let Shape { postgres: Some(postgres), nats: Some(nats) } = &shape {
        builder = builder.env("PITOT_DB", &postgres.url()).env("PITOT_NATS", &nats.url());
    }
    let pitot = builder.env("ORDINARY", "inherited").dags(yaml).start().await;
    run_to(&pitot, "look", "success").await;

    for seen in ["shell.env", "program.env"].map(|file| pitot.read(file)) {
        assert_mentions(&seen, &["ORDINARY=inherited\n", "PITOT_DAG=look\n"]);
        for secret in [Pitot::TOKEN, KEY, "marker-", "postgres://", "nats://"] {
            assert!(!seen.contains(secret), "{secret} is in:\n{seen}");
        }
    }
}

#[tokio::test]
async fn a_timeout_kills_the_whole_process_tree() {
    let yaml = "
dag: slow
tasks:
  hang: {bash: echo begun; $ROOT/tree, execution_timeout: 3s}
";
    let pitot = Pitot::builder().dags(yaml).file("tree", PROCESS_TREE).start().await;
    let run = run_to(&pitot, "slow", "failed").await;

    assert_mentions(text(&run["tasks"]["hang"]["note"]), &["3s"]);
    assert!(time(&run["ended_at"]) - time(&run["started_at"]) >= TimeDelta::seconds(3));
    assert_mentions(&pitot.logs("slow", text(&run["run_id"]), "hang").await, &["begun\n"]);
    assert_eq!((pitot.gate("tree").arrivals().len(), pitot.gate("tree").waiting()), (TREE_SIZE, 0));
}

#[tokio::test]
async fn a_background_process_does_not_keep_its_task_running() {
    let yaml = "
dag: hasty
tasks:
  leave: {bash: $ROOT/gate left & $ROOT/gate task}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    let run_id = pitot.trigger("hasty", json!({})).await;
    let left = pitot.gate("left").wait_for_arrivals(1).await;
    pitot.gate("task").open();

    pitot.wait_for_run("hasty", &run_id, "success").await;
    wait_for_deaths(&left).await;
}

#[tokio::test]
async fn the_log_of_a_running_task_can_be_read() {
    let pitot = Pitot::builder().dags("{dag: long, tasks: {work: {bash: echo so far; $ROOT/gate work}}}").start().await;
    let run_id = pitot.trigger("long", json!({})).await;
    pitot.wait_for_task("long", &run_id, "work", "running").await;
    eventually("the first line", async || (pitot.logs("long", &run_id, "work").await == "so far\n").then_some(()))
        .await;
}

#[tokio::test]
async fn slots_limit_how_many_tasks_run_at_once() {
    let yaml = "
dag: wide
default_args: {env: {GATE: $ROOT/gate}}
tasks: {a: {bash: $GATE work}, b: {bash: $GATE work}, c: {bash: $GATE work}, d: {bash: $GATE work}}
";
    let pitot = Pitot::builder().dags(yaml).arg("--slots").arg("2").start().await;
    let run_id = pitot.trigger("wide", json!({})).await;
    let count =
        |run: &Value, state| run["tasks"].as_object().unwrap().values().filter(|task| task["state"] == state).count();
    let run = pitot.wait_until_run("wide", &run_id, "two running", |run| count(run, "running") >= 2).await;
    assert_eq!((count(&run, "running"), count(&run, "scheduled")), (2, 2));

    pitot.gate("work").open();
    pitot.wait_for_run("wide", &run_id, "success").await;
}

#[tokio::test]
async fn an_output_is_the_last_line_or_the_json_in_pitot_output() {
    let yaml = r#"
dag: outputs
tasks:
  line: {bash: echo first; echo last}
  typed:
    bash: |
      echo '{"rows": 3, "file": "a b; $(echo c)"}' > "$PITOT_OUTPUT"
      echo not the output
  reader:
    after: [line, typed]
    bash: printf '[%s]' {{ ti.xcom_pull(task_ids='line') }} {{ outputs.typed.rows + 1 }} {{ outputs.typed.file }}
  garbled: {bash: 'echo "{oops" > "$PITOT_OUTPUT"'}
"#;
    let pitot = Pitot::builder().dags(yaml).start().await;
    let tasks = run_to(&pitot, "outputs", "failed").await["tasks"].take();

    assert_eq!(tasks["line"]["output"], "last");
    assert_eq!(tasks["typed"]["output"], json!({"rows": 3, "file": "a b; $(echo c)"}));
    assert_eq!(tasks["reader"]["output"], "[last][4][a b; $(echo c)]");
    assert_eq!(tasks["garbled"]["state"], "failed");
    assert_mentions(text(&tasks["garbled"]["note"]), &["$PITOT_OUTPUT", "JSON"]);
}

#[tokio::test]
async fn a_task_that_cannot_start_or_is_killed_says_why() {
    let yaml = r#"
dag: faults
tasks:
  no_program: {exec: [no-such-program]}
  not_executable: {exec: [./plain.txt]}
  no_folder: {bash: "true", cwd: nowhere}
  no_event: {bash: "echo {{ event.id }}"}
  killed: {bash: kill -KILL $$}
"#;
    let pitot = Pitot::builder().dags(yaml).file("dags/plain.txt", "text").start().await;
    let tasks = run_to(&pitot, "faults", "failed").await["tasks"].take();

    let causes = [
        ("no_program", "no-such-program"),
        ("not_executable", "chmod +x"),
        ("no_folder", "nowhere does not exist"),
        ("no_event", "event"),
        ("killed", "SIGKILL"),
    ];
    for (task, cause) in causes {
        assert_eq!(tasks[task]["state"], "failed", "{task}");
        assert_mentions(text(&tasks[task]["note"]), &[cause]);
    }
}
