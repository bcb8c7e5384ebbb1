//! A store that a release left behind opens whole, and its work goes on.

use pitot_integration_tests::{Pitot, eventually};
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use super::place::Place;

on_each_store!(format_1_opens_and_carries_on, a_backup_of_format_1_is_restored_and_migrated);

const FIXTURE: &str = "integration-tests/fixtures/store-1";
const SECRET_KEY: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

/// A later release may answer with more fields, but with no other values.
fn holds(answer: &Value, recorded: &Value) -> bool {
    match (answer, recorded) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, old)| holds(&answer[name], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => answer == recorded,
    }
}

async fn fill_with_format_1(place: &Place) {
    let dump = match place {
        Place::Sqlite(_) => include_str!("../../../../fixtures/store-1/sqlite.sql"),
        Place::Postgres(_) => include_str!("../../../../fixtures/store-1/postgres.sql"),
    };
    place.execute(dump).await;
}

async fn a_backup_of_format_1_is_restored_and_migrated(place: Place) {
    let original = Place::sqlite();
    fill_with_format_1(&original).await;
    // Format 1 told only by their notes which tasks were cut short or marked, and kept the space around a name.
    original
        .execute(
            r#"UPDATE runs SET detail = '{"note":"cancelled","events":0}' WHERE key = 1;
            UPDATE tasks SET note = 'cancelled' WHERE run = 1;
            UPDATE tasks SET note = 'marked by hand' WHERE run = 2 AND slot = 2;
            INSERT INTO pools VALUES ('narrow ', '{"name":"narrow ","slots":1,"description":null}')"#,
        )
        .await;
    let builder = Pitot::builder().copy(FIXTURE, ".").db(&place.url()).flag("--retention", "forever");
    let mut pitot = builder.env("PITOT_SECRET_KEY", SECRET_KEY).build();
    let backup = pitot.path("backup.db").display().to_string();
    pitot.cli(&["backup", &backup, "--db", &original.url()]).await.success();
    pitot.cli(&["restore", &backup, "--db", &place.url()]).await.success();
    pitot.start().await;

    let ended_by = async |dag, run_id| {
        let run = pitot.run(dag, run_id).await;
        Vec::from_iter(run["tasks"].as_object().unwrap().values().filter_map(|task| task.get("ended_by").cloned()))
    };
    assert_eq!(ended_by("nightly", "scheduled__2026-01-02T02:00:00+00:00").await, ["run_stop"]);
    assert_eq!(ended_by("load", "dataset__1").await, ["mark"]);
    let pools = pitot.get("/api/v1/pools").await.success().body;
    let names = Vec::from_iter(pools["items"].as_array().unwrap().iter().map(|pool| pool["name"].clone()));
    assert_eq!(names, ["default_pool", "narrow", "warehouse"]);
}

async fn format_1_opens_and_carries_on(place: Place) {
    fill_with_format_1(&place).await;
    let builder = Pitot::builder().copy(FIXTURE, ".").db(&place.url()).flag("--retention", "forever");
    let mut pitot = builder.env("PITOT_SECRET_KEY", SECRET_KEY).conn("source", "sqlite://$ROOT/source.db").build();
    let source = format!("sqlite://{}?mode=rwc", pitot.path("source.db").display());
    let mut source = SqliteConnection::connect(&source).await.unwrap();
    let known_row = "CREATE TABLE loads (id integer, day text); INSERT INTO loads VALUES (1, '2026-01-01')";
    sqlx::raw_sql(known_row).execute(&mut source).await.unwrap();
    pitot.start().await;

    let answers: Value = serde_json::from_str(&pitot.read("answers.json")).unwrap();
    for (path, recorded) in answers.as_object().unwrap() {
        let answer = pitot.get(&format!("/api/v1/{path}")).await.success();
        let answer = if recorded.is_string() { answer.text.into() } else { answer.body };
        assert!(holds(&answer, recorded), "{path} gave\n{answer}\nand not\n{recorded}");
    }
    let reader = pitot.with_token(Some(pitot.read("reader.token").trim()));
    reader.get("/api/v1/stats").await.success();
    let first = pitot.stream(Some("0")).await.next_event().await;
    assert_eq!(first.id, "1");

    assert_eq!(pitot.publish(json!({"dataset": "rates", "id": "r1"})).await["duplicates"], 1);
    pitot.publish(json!({"dataset": "approved"})).await;
    pitot.wait_for_runs("report", 1, "success").await;
    // The watcher knows the old row, and the new one's result joins the event that was pending.
    sqlx::raw_sql("INSERT INTO loads VALUES (2, '2026-01-02')").execute(&mut source).await.unwrap();
    let joined = |run: &Value| run["events"][0]["id"] == "r2";
    eventually("the second report", async || pitot.runs("report").await.into_iter().find(joined)).await;
    assert_eq!(pitot.runs("load").await.len(), 2);
}
