//! Backing up, restoring, and moving from SQLite to PostgreSQL.

use std::os::unix::fs::PermissionsExt;

use pitot_integration_tests::{Api, Pitot, Postgres, Shape, on_each_shape};
use serde_json::{Value, json};

use super::support::*;

const DAGS: &str = "
dataset: files
watch: {file: $ROOT/in/*, poke_interval: 100ms, existing: emit}
---
dag: load
triggered_by: orders
tasks:
  say: {bash: 'echo {{ var.value.greeting }} ünï {{ event.id }}', pool: small}
---
dag: slow
tasks:
  flag: {wait_file: $ROOT/flag, poke_interval: 100ms}
---
{dag: join, triggered_by: orders & never, tasks: {noop: {empty: true}}}
";

/// Leaves a record of every kind in the store. Returns a reader's token and the id of a run that waits.
async fn fill(pitot: &Pitot) -> (String, String) {
    for command in ["variables set greeting hello", "pools set small 2"] {
        pitot.cli(&Vec::from_iter(command.split(' '))).await.success();
    }
    pitot.write("in/first", "data");
    pitot.publish(json!({"dataset": "orders", "id": "one", "partition": "2026-01-31", "extra": {"rows": 1}})).await;
    pitot.wait_for_runs("load", 1, "success").await;
    wait_for_item(pitot, "events", |event| event["dataset"] == "files" && event["seq"].is_number()).await;
    let waiting = pitot.trigger("slow", json!({})).await;
    pitot.wait_for_task("slow", &waiting, "flag", "deferred").await;
    (pitot.cli(&["tokens", "create", "reader", "--scope", "read"]).await.success().stdout.trim().to_owned(), waiting)
}

async fn everything(api: &Api) -> Vec<Value> {
    let mut answers = vec![json!(api.logs("load", text(&api.runs("load").await[0]["run_id"]), "say").await)];
    for path in ["runs", "events", "dags", "pools", "variables", "tokens", "stats", "dead-letters"] {
        answers.push(api.get(&format!("/api/v1/{path}")).await.success().body);
    }
    answers
}

async fn assert_carries_on(pitot: &Pitot, (token, waiting): (String, String)) {
    pitot.with_token(Some(&token)).get("/api/v1/stats").await.success();
    assert_eq!(pitot.publish(json!([order("one"), order("two")])).await["duplicates"], 1);
    pitot.write("flag", "");
    pitot.write("in/second", "data");
    wait_for_end(pitot, "slow", &waiting, "success").await;
    let runs = pitot.wait_for_runs("load", 2, "success").await;
    assert_eq!(pitot.logs("load", text(&runs[1]["run_id"]), "say").await, "hello ünï two\n");
    wait_for_item(pitot, "events?dataset=files", |event| event.to_string().contains("second")).await;
    assert_eq!(items(pitot, "events?dataset=files").await.len(), 2);
}

#[tokio::test]
async fn one_command_moves_a_sqlite_installation_to_a_cluster() {
    let (mut pitot, shape) = tokio::join!(Pitot::builder().dags(DAGS).start(), Shape::cluster());
    let postgres = shape.postgres.as_ref().unwrap().url();
    let nats = shape.nats.as_ref().unwrap().url();
    let filled = fill(&pitot).await;
    let before = everything(&pitot).await;
    assert_mentions(&pitot.cli(&["move", "--to", &postgres]).await.exit_code(1).stderr, &["stopped", "already using"]);
    pitot.terminate().await;

    assert_mentions(&pitot.cli(&["move", "--to", &postgres]).await.success().stdout, &["3 DAGs, 2 events and 2 runs"]);
    let again = pitot.cli(&["up", "--listen", "127.0.0.1:0"]).await.exit_code(1);
    assert_mentions(&again.stderr, &["has been moved to PostgreSQL at 127.0.0.1"]);
    assert_mentions(&pitot.cli(&["backup", "stale.db"]).await.exit_code(1).stderr, &["has been moved"]);

    let roles =
        ["server", "scheduler", "triggerer", "worker"].map(|role| pitot.role(role).db(&postgres).nats(&nats).start());
    let roles = futures::future::join_all(roles).await;
    assert_eq!(everything(&roles[0]).await, before);
    assert_eq!(roles[0].stream(Some("0")).await.next_event().await.id, "1");
    assert_carries_on(&roles[0], filled).await;
}

#[tokio::test]
async fn a_default_store_that_was_left_behind_is_not_taken_for_the_one_in_use() {
    let (mut pitot, postgres) = tokio::join!(Pitot::builder().start(), Postgres::start());
    pitot.terminate().await;
    for (store, named) in [(postgres.url().as_str(), "PostgreSQL at 127.0.0.1"), ("sqlite://$ROOT/b.db", "b.db")] {
        let mut elsewhere = pitot.role("up").db(store).start().await;
        assert_mentions(&pitot.cli(&["backup", "out.db"]).await.exit_code(1).stderr, &[named, "--db"]);
        elsewhere.terminate().await;
        assert_mentions(&pitot.cli(&["move", "--to", &postgres.url()]).await.exit_code(1).stderr, &[named, "--from"]);
    }
    pitot.write("state/other-store", "");
    assert_mentions(&pitot.cli(&["backup", "out.db"]).await.exit_code(1).stderr, &["another store", "--db"]);

    let back = pitot.role("up").db("sqlite://$ROOT/dags/../state/pitot.db").start().await;
    back.cli(&["open"]).await.success();
    assert_mentions(&pitot.cli(&["backup", "out.db"]).await.success().stdout, &["pitot.db to out.db"]);
    let restored = pitot.cli(&["restore", "out.db", "--db", "sqlite://$ROOT/restored.db"]).await.success();
    assert!(!restored.stdout.contains("tokens"), "a sign-in code is listed: {}", restored.stdout);
}

on_each_shape!(a_backup_of_a_running_pitot_restores_into_either_store, a_backup_under_load_is_of_one_moment);

async fn back_up(pitot: &Pitot, shape: &Shape, file: &str) -> pitot_integration_tests::Output {
    let store = shape.postgres.as_ref().map(|postgres| format!("--db={}", postgres.url()));
    pitot.cli(&Vec::from_iter(["backup", file].into_iter().chain(store.as_deref()))).await
}

async fn a_backup_of_a_running_pitot_restores_into_either_store(shape: Shape) {
    let mut pitot = shape.pitot().dags(DAGS).start().await;
    let filled = fill(&pitot).await;
    let before = everything(&pitot).await;
    assert_mentions(&back_up(&pitot, &shape, "monday.db").await.success().stdout, &["monday.db", "secret key"]);
    assert_eq!(pitot.path("monday.db").metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_mentions(&back_up(&pitot, &shape, "monday.db").await.exit_code(1).stderr, &["exists already"]);
    pitot.terminate().await;

    let postgres = Postgres::start().await;
    for store in ["sqlite://$ROOT/restored.db", &postgres.url()] {
        assert_mentions(&pitot.cli(&["restore", "monday.db", "--db", store]).await.success().text(), &["reader"]);
        let twice = pitot.cli(&["restore", "monday.db", "--db", store]).await.exit_code(1);
        assert_mentions(&twice.stderr, &["must be a new, empty database"]);
        if let Some(nats) = &shape.nats {
            pitot.cli(&["take-over", "--db", store, "--nats", &nats.url()]).await.success();
        }
        let mut restored = pitot.role("up").db(store).start().await;
        assert_eq!(everything(&restored).await, before);
        // Ids given out since the backup must not come to mean other events.
        let mut stream = restored.stream(None).await;
        assert_carries_on(&restored, filled.clone()).await;
        assert!(stream.next_event().await.id.parse::<u64>().unwrap() > 1_000_000);
        restored.terminate().await;
        ["flag", "in/second"].into_iter().for_each(|file| pitot.remove(file));
    }
}

async fn a_backup_under_load_is_of_one_moment(shape: Shape) {
    let mut pitot = shape.pitot().dags(&format!("{LISTENER}max_active_runs: unlimited")).start().await;
    pitot.publish(orders(&numbered(2_000))).await;
    let publishing = async {
        for number in 0.. {
            pitot.publish(order(&format!("during-{number}"))).await;
        }
    };
    tokio::select! {
        () = publishing => unreachable!(),
        output = back_up(&pitot, &shape, "busy.db") => output.success(),
    };
    pitot.terminate().await;

    let restored = pitot.cli(&["restore", "busy.db", "--json", "--db", "sqlite://$ROOT/restored.db"]).await;
    let events = restored.success().json()["rows"]["events"].as_u64().unwrap() as usize;
    let restored = pitot.role("up").db("sqlite://$ROOT/restored.db").flag("--nats-prefix", "restored").start().await;
    restored.wait_for_metric(r#"pitot_runs{state="success"}"#, events).await;
    let runs = settled_runs(&restored).await;
    assert_eq!((runs.len(), std::collections::BTreeSet::from_iter(event_ids(&runs)).len()), (events, events));
}

#[tokio::test]
async fn what_is_no_store_is_refused_and_left_alone() {
    let pitot = Pitot::builder().file("notes.txt", "not a database, at any length").build();
    let postgres = Postgres::start().await;
    for (arguments, cause) in [
        (&["backup", "out.db"][..], "pitot.db"),
        (&["backup", "out.db", "--db", &postgres.url()], "holds no store"),
        (&["restore", "notes.txt"], "notes.txt holds no store"),
        (&["restore", "missing.db"], "missing.db"),
        (&["move", "--to", &postgres.url()], "there is no store"),
        (&["move", "--to", "sqlite://other.db"], "postgres://"),
    ] {
        assert_mentions(&pitot.cli(arguments).await.exit_code(1).stderr, &[cause]);
    }
    assert!(!pitot.path("out.db").exists() && !pitot.path("state/pitot.db").exists());
    assert_eq!(postgres.count("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").await, 0);
}
