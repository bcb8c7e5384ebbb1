//! The scheduler acts on all that it has acknowledged, on nothing that it has refused, and reports what happened.

use pitot_integration_tests::{Link, Pitot, Postgres, Shape, eventually, on_each_shape};
use rustix::process::Signal;
use serde_json::{Value, json};

on_each_shape!(
    why_and_other_dags_do_not_wait_for_a_backlog,
    a_clear_runs_the_file_as_it_was_just_saved_while_other_tasks_go_on,
    an_event_and_the_run_that_waited_for_it_name_each_other,
);

const CUT_OFF: &str = "
dag: report
requires: [{dataset: rates, cutoff: 500ms, at_cutoff: fail}]
tasks:
  send: {empty: true}
";

/// The test's own transaction stands for a publisher whose commit is slow, and whose notice is lost.
#[tokio::test]
async fn a_cut_off_waits_for_an_event_that_is_being_committed() {
    let postgres = Postgres::start().await;
    let pitot = Pitot::builder().db(&postgres.url()).dags(CUT_OFF).start().await;
    let mut publisher = postgres.pool().acquire().await.unwrap();
    let begin = "BEGIN; UPDATE counters SET value = 1 WHERE name = 'last_event'; \
        INSERT INTO events (seq, dataset, source, id, partition, canonical_partition, stored_at) \
        VALUES (1, 'rates', 'test', 'slow', 'eu', 'eu', extract(epoch FROM now()) * 1000000)";
    sqlx::raw_sql(begin).execute(&mut *publisher).await.unwrap();
    let run = pitot.trigger("report", json!({"partition": "eu"})).await;

    eventually("the scheduler to wait for the publisher", async || {
        postgres.rows("SELECT 1 FROM pg_locks WHERE NOT granted").await.pop()
    })
    .await;
    sqlx::raw_sql("COMMIT").execute(&mut *publisher).await.unwrap();

    pitot.wait_for_run("report", &run, "success").await;
}

async fn why_and_other_dags_do_not_wait_for_a_backlog(shape: Shape) {
    let listeners = (0..40).map(|n| format!("dag: busy{n}\ntriggered_by: a & b\ntasks:\n  t: {{empty: true}}\n---\n"));
    let yaml = String::from_iter(listeners) + "dag: other\ntasks:\n  t: {empty: true}\n";
    let pitot = shape.pitot().dags(&yaml).start().await;
    pitot.publish(Value::from_iter((0..10_000).map(|_| json!({"dataset": "a"})))).await;

    let why = pitot.get("/api/v1/dags/other/why").await.success().body;
    assert!(why["items"][0]["text"].as_str().unwrap().contains("stored events to read"), "{why}");
    let run = pitot.trigger("other", json!({})).await;
    pitot.wait_for_run("other", &run, "success").await;

    let discarded = pitot.post("/api/v1/dags/busy0/discard", json!({"dry_run": true})).await.success().body;
    assert_eq!(discarded["events"], 10_000, "a command acts on every event that was acknowledged before it");
}

async fn a_clear_runs_the_file_as_it_was_just_saved_while_other_tasks_go_on(shape: Shape) {
    let version = |first: &str, load: &str| {
        format!(
            "dag: d\ntasks:\n{first}  load: {{bash: '{load}'}}\n  long: {{bash: echo >> $ROOT/starts; $ROOT/gate long}}\n"
        )
    };
    let pitot = shape.pitot().dags(&version("", "exit 1")).start().await;
    let run = pitot.trigger("d", json!({})).await;
    pitot.wait_for_task("d", &run, "load", "failed").await;
    pitot.wait_for_lines("starts", 1).await;
    let clear = async || pitot.post(&format!("{}/clear", pitot.run_path("d", &run)), json!({"tasks": ["load"]})).await;

    pitot.write("dags/main.yaml", &version("  mistake: {bsah: x}\n", "true"));
    let refused = clear().await;
    assert_eq!(refused.status, 409);
    assert!(refused.text.contains("main.yaml has an error"), "{}", refused.text);

    pitot.write("dags/main.yaml", &version("  added: {empty: true}\n", "true"));
    assert_eq!(clear().await.success().body["tasks"], json!(["load", "added"]));
    pitot.wait_for_task("d", &run, "load", "success").await;
    pitot.gate("long").open();
    let ended = pitot.wait_for_run("d", &run, "success").await;
    assert_eq!((&ended["tasks"]["long"]["try"], pitot.lines("starts").len()), (&json!(1), 1));
}

async fn an_event_and_the_run_that_waited_for_it_name_each_other(shape: Shape) {
    let yaml = "dag: d\nrequires: [rates]\ntasks:\n  stock: {wait_dataset: stock}\n";
    let pitot = shape.pitot().dags(yaml).start().await;
    let run = pitot.trigger("d", json!({"partition": " 2026-12-08"})).await;
    pitot
        .publish(json!([{"dataset": "rates ", "id": "r", "partition": "20261208 "}, {"dataset": "stock", "id": "s"}]))
        .await;

    let ended = pitot.wait_for_run("d", &run, "success").await;
    let expected = json!([
        {"seq": 1, "dataset": "rates", "id": "r", "partition": "20261208", "task": null},
        {"seq": 2, "dataset": "stock", "id": "s", "partition": null, "task": "stock"},
    ]);
    assert_eq!((&ended["needs_met"], &ended["partition"]), (&expected, &json!("2026-12-08")));
    for (seq, task) in [(1, Value::Null), (2, json!("stock"))] {
        let fates = &pitot.get(&format!("/api/v1/events/{seq}")).await.success().body["fates"];
        assert_eq!(*fates, json!([{"fate": "met", "dag": "d", "run_id": run, "state": "success", "task": task}]));
    }
}

#[tokio::test]
async fn a_replay_for_one_dag_is_no_new_data_for_anyone() {
    let yaml = "
dag: load
triggered_by: raw
tasks:
  t: {empty: true}
---
dag: waits
tasks:
  newer: {wait_dataset: {dataset: raw, newer_than: '{{ logical_date }}'}, timeout: 1s}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    pitot.publish(json!({"dataset": "raw"})).await;
    pitot.wait_for_runs("load", 1, "success").await;
    let before = pitot.get("/api/v1/datasets").await.success().body["items"][0]["last_event_at"].clone();
    let mut stream = pitot.stream(None).await;

    let after_the_original = json!({"logical_date": pitot.runs("load").await[0]["ended_at"]});
    pitot.post("/api/v1/events/1/replay", json!({"dag": "load"})).await.success();
    let waiting = pitot.trigger("waits", after_the_original).await;

    assert_eq!(
        stream.next_event().await.data["type"],
        "pitot.run.queued",
        "subscribers hear of the run, and not of new data"
    );
    pitot.wait_for_runs("load", 2, "success").await;
    pitot.wait_for_run("waits", &waiting, "failed").await;
    assert!(before.is_string());
    assert_eq!(pitot.get("/api/v1/datasets").await.success().body["items"][0]["last_event_at"], before);
}

#[tokio::test]
async fn a_marked_task_keeps_its_failed_try() {
    let pitot = Pitot::builder().dags("dag: d\ntasks:\n  t: {bash: exit 3}\n").start().await;
    let run = pitot.trigger("d", json!({})).await;
    let failed = pitot.wait_for_run("d", &run, "failed").await["tasks"]["t"].clone();
    pitot.post(&format!("{}/mark", pitot.run_path("d", &run)), json!({"state": "success"})).await.success();

    let task = pitot.get(&pitot.task_path("d", &run, "t")).await.success().body;
    assert_eq!((&task["state"], &task["ended_by"]), (&json!("success"), &json!("mark")));
    assert_eq!(task["past_tries"], json!([failed]));
}

#[tokio::test]
async fn a_trigger_whose_commit_failed_says_so_and_never_acts() {
    let postgres = Postgres::start().await;
    let pitot = Pitot::builder().db(&postgres.url()).dags("dag: d\ntasks:\n  t: {empty: true}\n").start().await;
    postgres.execute("ALTER TABLE runs ADD CONSTRAINT no_room CHECK (false)").await;
    for _ in 0..3 {
        let refused = pitot.post("/api/v1/dags/d/runs", json!({})).await;
        assert!(refused.status == 503 || refused.status == 504, "{}", refused.text);
        assert!(refused.text.contains("no_room"), "{}", refused.text);
    }

    postgres.execute("ALTER TABLE runs DROP CONSTRAINT no_room").await;
    pitot.trigger("d", json!({})).await;
    assert_eq!(pitot.wait_for_runs("d", 1, "success").await.len(), 1);
}

#[tokio::test]
async fn a_command_that_no_scheduler_took_is_withdrawn() {
    let postgres = Postgres::start().await;
    let link = Link::to(postgres.address()).await;
    let pitot = Pitot::builder()
        .db(&postgres.url().replace(&postgres.address(), &link.address()))
        .dags("dag: d\ntasks:\n  t: {empty: true}\n")
        .start()
        .await;
    link.cut();
    eventually("the scheduler to fail", async || (pitot.metric("pitot_scheduler_leading").await == 0.0).then_some(()))
        .await;

    let commands = ["/api/v1/dags/d/runs", "/api/v1/dags/d/pause"].map(|path| pitot.post(path, json!({})));
    for refused in futures::future::join_all(commands).await {
        assert!(refused.status == 503 && refused.text.contains("nothing was changed"), "{}", refused.text);
    }

    link.mend();
    pitot.trigger("d", json!({})).await;
    assert_eq!(pitot.wait_for_runs("d", 1, "success").await.len(), 1);
}

#[tokio::test]
async fn a_frozen_scheduler_leaves_the_outcome_open_and_then_does_not_act_on_the_old_command() {
    let shape = Shape::cluster().await;
    let base = shape.pitot().flag("--lease", "60s").dags("dag: d\ntasks:\n  t: {empty: true}\n").build();
    let mut scheduler = base.role("scheduler").start().await;
    let server = base.role("server").start().await;
    server.wait_for_run("d", &server.trigger("d", json!({})).await, "success").await;
    scheduler.signal(Signal::STOP);

    let unanswered = server.post("/api/v1/dags/d/runs", json!({})).await;
    assert_eq!(unanswered.status, 504);
    let (_, advice) = unanswered.text.split_once("trigger again with the run id ").unwrap();
    let run_id = advice.split(',').next().unwrap();

    scheduler.signal(Signal::CONT);
    server.trigger("d", json!({"run_id": run_id})).await;
    assert_eq!(server.wait_for_runs("d", 2, "success").await.len(), 2);
}

#[tokio::test]
async fn a_clock_that_is_a_year_ahead_for_a_while_expires_nothing_and_stops_no_schedule() {
    let yaml = "
dag: ticks
schedule: 1s
tasks:
  t: {empty: true}
---
dag: joins
triggered_by: a & b
tasks:
  t: {empty: true}
";
    let pitot = Pitot::builder().dags(yaml).with_movable_clock().start().await;
    pitot.publish(json!({"dataset": "a"})).await;
    let three_more_ticks = async || pitot.wait_for_runs("ticks", pitot.runs("ticks").await.len() + 3, "success").await;

    pitot.set_clock("+365d");
    pitot.wait_for_log("the clock jumped").await;
    three_more_ticks().await;
    pitot.set_clock("+0");
    let ticks = three_more_ticks().await;

    let dates = Vec::from_iter(ticks.iter().map(|run| run["logical_date"].as_str().unwrap()));
    assert!(dates.is_sorted(), "{dates:?}");
    pitot.publish(json!({"dataset": "b"})).await;
    assert_eq!(pitot.wait_for_runs("joins", 1, "success").await[0]["events"].as_array().unwrap().len(), 2);
}
