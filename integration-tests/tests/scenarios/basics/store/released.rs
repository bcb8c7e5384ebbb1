//! A store that a release left behind opens whole, and its work goes on.

use pitot_integration_tests::{Answer, Pitot, eventually};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use super::place::Place;

on_each_store!(
    format_1_opens_and_carries_on,
    format_2_opens_and_carries_on,
    a_backup_of_format_1_is_restored_and_migrated,
    a_backup_of_format_2_is_restored_whole,
);

/// A populated store, with the folder that holds its DAGs and the answers that the API gave.
struct Fixture {
    folder: &'static str,
    sqlite_dump: &'static str,
    postgres_dump: &'static str,
}

const FORMAT_1: Fixture = Fixture {
    folder: "integration-tests/fixtures/store-1",
    sqlite_dump: include_str!("../../../../fixtures/store-1/sqlite.sql"),
    postgres_dump: include_str!("../../../../fixtures/store-1/postgres.sql"),
};
const FORMAT_2: Fixture = Fixture {
    folder: "integration-tests/fixtures/store-2",
    sqlite_dump: include_str!("../../../../fixtures/store-2/sqlite.sql"),
    postgres_dump: include_str!("../../../../fixtures/store-2/postgres.sql"),
};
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

impl Fixture {
    async fn fill(&self, place: &Place) {
        let dump = match place {
            Place::Sqlite(_) => self.sqlite_dump,
            Place::Postgres(_) => self.postgres_dump,
        };
        place.execute(dump).await;
    }

    /// Returns a Pitot with the fixture's files and the store at `place`. It has not been started.
    fn pitot(&self, place: &Place) -> Pitot {
        let builder = Pitot::builder().copy(self.folder, ".").db(&place.url()).flag("--retention", "forever");
        builder.env("PITOT_SECRET_KEY", SECRET_KEY).conn("source", "sqlite://$ROOT/source.db").build()
    }

    /// Restores a backup of `original` into `place`, and starts Pitot on that.
    async fn start_on_backup(&self, original: &Place, place: &Place) -> Pitot {
        let mut pitot = self.pitot(place);
        let backup = pitot.path("backup.db").display().to_string();
        pitot.cli(&["backup", &backup, "--db", &original.url()]).await.success();
        pitot.cli(&["restore", &backup, "--db", &place.url()]).await.success();
        pitot.start().await;
        pitot
    }

    /// Opens the store, compares the answers, and finishes the work that every fixture has left unfinished.
    async fn open_and_carry_on(&self, place: &Place) -> Pitot {
        self.fill(place).await;
        let mut pitot = self.pitot(place);
        let source = format!("sqlite://{}?mode=rwc", pitot.path("source.db").display());
        let mut source = SqliteConnection::connect(&source).await.unwrap();
        let known_row = "CREATE TABLE loads (id integer, day text); INSERT INTO loads VALUES (1, '2026-01-01')";
        sqlx::raw_sql(known_row).execute(&mut source).await.unwrap();
        pitot.start().await;

        compare_answers(&pitot).await;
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
        pitot
    }
}

async fn compare_answers(pitot: &Pitot) {
    let answers: Value = serde_json::from_str(&pitot.read("answers.json")).unwrap();
    for (path, recorded) in answers.as_object().unwrap() {
        let answer = pitot.get(&format!("/api/v1/{path}")).await.success();
        let answer = if recorded.is_string() { answer.text.into() } else { answer.body };
        assert!(holds(&answer, recorded), "{path} gave\n{answer}\nand not\n{recorded}");
    }
}

async fn format_1_opens_and_carries_on(place: Place) {
    FORMAT_1.open_and_carry_on(&place).await;
}

async fn format_2_opens_and_carries_on(place: Place) {
    let pitot = FORMAT_2.open_and_carry_on(&place).await;

    // The run's id is taken, so only the kept reply lets this request succeed.
    let phrase = "sesame-opens-the-store";
    let trigger = pitot.request(Method::POST, "/api/v1/dags/release/runs").header("Idempotency-Key", "once");
    let same_bytes = format!(r#"{{"run_id": "signed", "conf": {{"phrase": "{phrase}"}}}}"#);
    Answer::to(trigger.header("Content-Type", "application/json").body(same_bytes)).await.success();
    pitot.post("/api/v1/dags/release/runs/signed/tasks/sign_off/approve", json!({})).await.success();
    pitot.wait_for_run("release", "signed", "success").await;
    // The phrase is a secret, and so is stored encrypted. The task prints it backwards, which masking leaves alone.
    let backwards = String::from_iter(phrase.to_uppercase().chars().rev());
    assert!(pitot.logs("release", "signed", "publish").await.contains(&backwards));

    pitot.write("dags/flags/go", "");
    pitot.wait_for_run("waiting", "idle", "success").await;

    // The day's first hour has been pending.
    let hours = (1..24).map(|hour| json!({"dataset": "hours", "partition": format!("2026-01-01T{hour:02}:00:00Z")}));
    pitot.publish(Value::from_iter(hours)).await;
    assert_eq!(pitot.wait_for_runs("whole_day", 1, "success").await[0]["event_count"], 24);

    pitot.publish(json!({"dataset": "landed"})).await;
    assert_eq!(pitot.get("/api/v1/waits/open?wait=30s").await.success().body["state"], "success");
}

async fn a_backup_of_format_2_is_restored_whole(place: Place) {
    let original = Place::sqlite();
    FORMAT_2.fill(&original).await;
    compare_answers(&FORMAT_2.start_on_backup(&original, &place).await).await;
}

async fn a_backup_of_format_1_is_restored_and_migrated(place: Place) {
    let original = Place::sqlite();
    FORMAT_1.fill(&original).await;
    // Format 1 told only by their notes which tasks were cut short or marked, and kept the space around a name.
    original
        .execute(
            r#"UPDATE runs SET detail = '{"note":"cancelled","events":0}' WHERE key = 1;
            UPDATE tasks SET note = 'cancelled' WHERE run = 1;
            UPDATE tasks SET note = 'marked by hand' WHERE run = 2 AND slot = 2;
            INSERT INTO pools VALUES ('narrow ', '{"name":"narrow ","slots":1,"description":null}')"#,
        )
        .await;
    let pitot = FORMAT_1.start_on_backup(&original, &place).await;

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
