//! A store that a release left behind opens whole, and its work goes on.

use pitot_integration_tests::{Pitot, eventually};
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use super::place::Place;

on_each_store!(format_1_opens_and_carries_on);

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

async fn format_1_opens_and_carries_on(place: Place) {
    let dump = match place {
        Place::Sqlite(_) => include_str!("../../../../fixtures/store-1/sqlite.sql"),
        Place::Postgres(_) => include_str!("../../../../fixtures/store-1/postgres.sql"),
    };
    place.execute(dump).await;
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
