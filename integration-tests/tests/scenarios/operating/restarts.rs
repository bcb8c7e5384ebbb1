//! Restarts in place, by SIGHUP and by `pitot restart`.

use std::cell::Cell;

use pitot_integration_tests::{
    Nats, Pitot, Port, Postgres, Shape, Signal, eventually, in_time, is_alive, on_each_shape, venv_program,
};
use serde_json::{Value, json};

use crate::basics::support::{assert_mentions, event_ids, order, run_to, sorted, wait_for_deaths, wait_for_health};

const LONG: &str = "
dag: long
max_active_runs: unlimited
tasks:
  work:
    bash: echo before; $ROOT/gate work; echo after
---
dag: quick
tasks:
  work: {bash: 'echo $(ulimit -Sn) $RELEASE'}
";

const COUNT: &str = "{dag: count, triggered_by: orders, max_active_runs: unlimited, tasks: {noop: {empty: true}}}";

async fn restart(pitot: &Pitot) -> String {
    pitot.cli(&["restart"]).await.success().text()
}

/// Starts a run of `long`, and waits until its task is the `nth` to be held.
async fn hold(pitot: &Pitot, nth: usize) -> String {
    let run_id = pitot.trigger("long", json!({})).await;
    pitot.gate("work").wait_for_arrivals(nth).await;
    run_id
}

/// Waits for a run of `long` to succeed, at its first try and with its whole log.
async fn assert_whole(pitot: &Pitot, run_id: &str) {
    let task = pitot.wait_for_run("long", run_id, "success").await["tasks"]["work"].take();
    assert_eq!((&task["try"], &task["output"]), (&json!(1), &json!("after")));
    assert_eq!(pitot.logs("long", run_id, "work").await, "before\nafter\n");
}

/// Waits until the first process is only the keeper, and one generation is left.
async fn wait_for_rest(pitot: &Pitot) {
    eventually("the earlier generations to end", async || {
        let command_line = std::fs::read(format!("/proc/{}/cmdline", pitot.pid())).ok()?;
        (command_line.ends_with(b"keeper\0") && pitot.generations().len() == 1).then_some(())
    })
    .await
}

/// Calls `publish` with one new id after another while `work` lasts, and returns the ids.
async fn publishing_during(work: impl Future<Output = ()>, way: &str, publish: impl AsyncFn(Value)) -> Vec<String> {
    let is_done = Cell::new(false);
    let mut ids = Vec::new();
    let publishing = async {
        while !is_done.get() {
            let id = format!("{way}-{}", ids.len());
            tokio::join!(publish(order(&id)), tokio::time::sleep(std::time::Duration::from_millis(10)));
            ids.push(id);
        }
    };
    let working = async {
        work.await;
        is_done.set(true);
    };
    tokio::join!(publishing, working);
    ids
}

on_each_shape!(tasks_outlive_several_restarts, no_publish_is_refused);

async fn tasks_outlive_several_restarts(shape: Shape) {
    let doomed = "{dag: doomed, tasks: {work: {bash: $ROOT/gate doomed}}}";
    let waiting = "{dag: waiting, tasks: {flag: {wait_file: $ROOT/flag, poke_interval: 50ms}}}";
    let builder = shape.pitot().dags(LONG).file("dags/doomed.yaml", doomed).file("dags/waiting.yaml", waiting);
    let mut pitot = builder.start().await;
    assert!(pitot.generations().is_empty());
    let oldest = hold(&pitot, 1).await;
    let doomed = pitot.trigger("doomed", json!({})).await;
    let doomed_processes = pitot.gate("doomed").wait_for_arrivals(1).await;
    let waiting = pitot.trigger("waiting", json!({})).await;

    assert_mentions(&restart(&pitot).await, &["restarted in place", "2 tasks"]);
    let younger = hold(&pitot, 2).await;
    assert_mentions(&restart(&pitot).await, &["3 tasks"]);
    assert_mentions(&restart(&pitot).await, &["3 tasks"]);

    pitot.cli(&["runs", "cancel", "doomed", &doomed]).await.success();
    wait_for_deaths(&doomed_processes).await;
    pitot.write("flag", "");
    pitot.wait_for_run("waiting", &waiting, "success").await;
    pitot.gate("work").open();
    assert_whole(&pitot, &oldest).await;
    assert_whole(&pitot, &younger).await;
    assert_eq!(pitot.gate("work").arrivals().len(), 2);

    wait_for_rest(&pitot).await;
    restart(&pitot).await;
    run_to(&pitot, "quick", "success").await;
    assert!(pitot.terminate().await.success());
    assert!(!pitot.path("state/address").exists());
}

async fn no_publish_is_refused(shape: Shape) {
    let pitot = shape.pitot().dags(COUNT).start().await;
    let restarts = async {
        restart(&pitot).await;
        restart(&pitot).await;
    };
    let mut ids = Vec::new();
    let over_nats = async {
        let Some(nats) = &shape.nats else { return restarts.await };
        let client = nats.client().await;
        let publish = async |event: Value| {
            let reply = in_time("an answer on NATS", client.request("pitot.publish", event.to_string().into())).await;
            assert_eq!(serde_json::from_slice::<Value>(&reply.unwrap().payload).unwrap()["accepted"], 1);
        };
        ids = publishing_during(restarts, "nats", publish).await;
    };
    let over_http = publishing_during(over_nats, "http", async |event| drop(pitot.publish(event).await)).await;
    ids.extend(over_http);

    let runs = pitot.wait_for_runs("count", ids.len(), "success").await;
    assert_eq!(sorted(event_ids(&runs)), sorted(ids.iter().map(String::as_str)));
}

#[tokio::test]
async fn python_tasks_go_on_and_still_reach_the_scheduler() {
    let code = "
import subprocess
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Variable

class Held(TriggerDagRunOperator):
    def execute(self, context):
        print('before')
        subprocess.run(['$ROOT/gate', 'python'], check=True)
        print('after', Variable.get('colour'))
        return super().execute(context)

with DAG('held', is_paused_upon_creation=False):
    Held(task_id='work', trigger_dag_id='quick')
";
    let builder = Pitot::builder().dags(LONG).file("dags/held.py", code);
    let pitot = builder.env("PITOT_PYTHON", &venv_program("python").to_string_lossy()).start().await;
    eventually("the file to load", async || pitot.try_get(&pitot.dag_path("held")).await.ok()).await;
    let run_id = pitot.trigger("held", json!({})).await;
    pitot.gate("python").wait_for_arrivals(1).await;

    restart(&pitot).await;
    pitot.cli(&["variables", "set", "colour", "teal"]).await.success();
    restart(&pitot).await;
    pitot.gate("python").open();

    assert_eq!(pitot.wait_for_run("held", &run_id, "success").await["tasks"]["work"]["try"], 1);
    assert_mentions(&pitot.logs("held", &run_id, "work").await, &["before", "after teal"]);
    assert_eq!(pitot.wait_for_runs("quick", 1, "success").await.len(), 1);
}

#[tokio::test]
async fn the_binary_and_the_settings_on_disk_take_effect_and_old_tasks_keep_their_slots() {
    let builder = Pitot::builder().dags(LONG).file("pitot.toml", "slots = 1").file_limits(500, 1000);
    let other_queue = "{dag: other, tasks: {work: {bash: $ROOT/gate other, queue: other}}}";
    let mut pitot = builder.file("dags/other.yaml", other_queue).started_from("pitot").start().await;
    let first = hold(&pitot, 1).await;

    let real = pitot.path("pitot").read_link().unwrap();
    pitot.write("pitot", &format!("#!/bin/sh\nRELEASE=new exec {} \"$@\"", real.display()));
    pitot.write("pitot.toml", "slots = 2");
    pitot.signal(Signal::HUP);
    pitot.wait_for_log("restarted in place").await;

    assert_eq!(run_to(&pitot, "quick", "success").await["tasks"]["work"]["output"], "500 new");
    let second = hold(&pitot, 2).await;
    let other = pitot.trigger("other", json!({})).await;
    pitot.wait_for_task("other", &other, "work", "queued").await;
    restart(&pitot).await;
    assert!(pitot.gate("other").arrivals().is_empty());
    pitot.gate("work").open();
    pitot.gate("other").wait_for_arrivals(1).await;
    assert_whole(&pitot, &first).await;
    assert_whole(&pitot, &second).await;
}

#[tokio::test]
async fn a_restart_that_cannot_work_changes_nothing_and_says_why() {
    let mut pitot = Pitot::builder().dags(LONG).started_from("pitot").build();
    assert_mentions(&pitot.cli(&["restart"]).await.exit_code(1).stderr, &["no Pitot is running", "--state"]);
    pitot.start().await;
    let run_id = hold(&pitot, 1).await;

    pitot.write("pitot.toml", "slots = many");
    pitot.signal(Signal::HUP);
    pitot.wait_for_log("not restarted: the new generation failed: pitot.toml:1").await;
    for (settings, cause) in [("lease = '1s'", "three times"), ("db = 'sqlite://other.db'", "another store")] {
        pitot.write("pitot.toml", settings);
        assert_mentions(&pitot.cli(&["restart"]).await.exit_code(1).stderr, &[cause, "goes on as it was"]);
    }
    assert!(!pitot.path("other.db").exists());
    pitot.remove("pitot.toml");
    pitot.write("pitot", "#!/bin/sh\nexit 3");
    assert_mentions(&pitot.cli(&["restart"]).await.exit_code(1).stderr, &["exit status: 3"]);
    pitot.remove("pitot");
    assert_mentions(&pitot.cli(&["restart"]).await.exit_code(1).stderr, &["cannot run"]);

    assert!(pitot.generations().is_empty());
    run_to(&pitot, "quick", "success").await;
    pitot.gate("work").open();
    assert_whole(&pitot, &run_id).await;
}

#[tokio::test]
async fn a_change_that_running_tasks_could_not_follow_drains_first() {
    let nats = Nats::start().await;
    let pitot = Pitot::builder().dags(LONG).file("dags/count.yaml", COUNT).env("PITOT_GRACE", "0s").start().await;
    let run_id = hold(&pitot, 1).await;

    pitot.write("pitot.toml", &format!("nats = '{}'", nats.url()));
    let restarting = pitot.spawn(&["restart"]);
    eventually("word of the drain", async || restarting.stderr().contains("draining").then_some(())).await;
    pitot.publish(order("during")).await;
    pitot.wait_for_runs("count", 1, "success").await;
    pitot.gate("work").open();

    assert_mentions(&restarting.wait().await.success().text(), &["NATS", "restarted in place"]);
    assert_whole(&pitot, &run_id).await;
    assert!(!restart(&pitot).await.contains("draining"));
    nats.client().await.request("pitot.publish", order("after").to_string().into()).await.unwrap();
    pitot.wait_for_runs("count", 2, "success").await;
}

#[tokio::test]
async fn a_migration_is_announced_and_after_its_failure_the_old_generation_goes_on() {
    let postgres = Postgres::start().await;
    let pitot = Pitot::builder().dags(LONG).db(&postgres.url()).start().await;
    let run_id = hold(&pitot, 1).await;
    // The store now seems to need its last migration, which will fail on the tables that it has made already.
    postgres.execute("DELETE FROM pitot_migrations WHERE version = (SELECT max(version) FROM pitot_migrations)").await;

    let restarting = pitot.spawn(&["restart"]);
    eventually("word of the migration", async || restarting.stderr().contains("migrates").then_some(())).await;
    pitot.gate("work").open();

    assert_mentions(&restarting.wait().await.exit_code(1).stderr, &["already exists", "goes on as it was"]);
    assert_whole(&pitot, &run_id).await;
    run_to(&pitot, "quick", "success").await;
}

#[tokio::test]
async fn kill_9_of_the_first_process_ends_every_generation_and_task() {
    let retried = LONG.replace("echo after\n", "echo after\n    retries: 1\n    retry_delay: 0s\n");
    let mut pitot = Pitot::builder().dags(&retried).flag("--lease", "10m").port(Port::reserve()).start().await;
    hold(&pitot, 1).await;
    restart(&pitot).await;
    hold(&pitot, 2).await;
    restart(&pitot).await;
    hold(&pitot, 3).await;
    let processes = pitot.descendants();

    pitot.kill9().await;
    wait_for_deaths(&processes).await;

    pitot.gate("work").open();
    pitot.start().await;
    pitot.wait_for_runs("long", 3, "success").await;
    assert_eq!(pitot.gate("work").arrivals().len(), 6);
}

#[tokio::test]
async fn a_signal_to_stop_drains_every_generation_even_if_all_get_it() {
    let mut pitot = Pitot::builder().dags(LONG).env("PITOT_GRACE", "forever").start().await;
    let older = hold(&pitot, 1).await;
    restart(&pitot).await;
    let younger = hold(&pitot, 2).await;
    let generations = pitot.generations();

    pitot.signal_all(Signal::INT);
    wait_for_health(&pitot, 503).await;
    pitot.gate("work").open();

    assert!(pitot.wait_for_exit().await.success());
    assert!(!generations.into_iter().any(is_alive));
    pitot.start().await;
    assert_whole(&pitot, &older).await;
    assert_whole(&pitot, &younger).await;
}

#[tokio::test]
async fn each_role_of_a_cluster_restarts_under_a_running_statement() {
    let shape = Shape::cluster().await;
    let postgres = shape.postgres.as_ref().unwrap();
    let locked = "{dag: locked, tasks: {work: {sql: {conn: own, query: 'SELECT 7 FROM pg_advisory_xact_lock(1)'}}}}";
    let home = shape.pitot().dags(LONG).file("dags/locked.yaml", locked).conn("own", &postgres.url()).build();
    let roles = ["scheduler", "triggerer", "worker", "server"].map(|role| home.role(role).start());
    let roles = futures::future::join_all(roles).await;
    let server = &roles[3];
    let mut lock = postgres.pool().begin().await.unwrap();
    sqlx::query("SELECT pg_advisory_xact_lock(1)").execute(&mut *lock).await.unwrap();
    let statement = server.trigger("locked", json!({})).await;
    server.wait_for_task("locked", &statement, "work", "running").await;
    let script = hold(server, 1).await;

    assert_eq!(restart(&home).await.matches("restarted in place").count(), 4);
    let only_one = home.cli(&["restart", "worker"]).await.success().stdout;
    assert_eq!(only_one.lines().count(), 1);
    assert_mentions(&only_one, &["the worker", "2 tasks"]);

    lock.commit().await.unwrap();
    server.gate("work").open();
    assert_eq!(server.wait_for_run("locked", &statement, "success").await["tasks"]["work"]["try"], 1);
    assert_whole(server, &script).await;
    run_to(server, "quick", "success").await;
    for role in &roles {
        wait_for_rest(role).await;
    }
}
