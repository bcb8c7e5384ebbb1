//! An action does what was shown, once, and overwrites nothing unasked. The checks share one Pitot.

use pitot_integration_tests::{Answer, Pitot, Shape, eventually, on_each_shape};
use reqwest::Method;
use serde_json::{Value, json};

use super::support::*;

on_each_shape!(actions_keep_to_what_their_sender_saw);

const DAGS: &str = "
{dag: quick, triggered_by: orders, params: {region: eu}, tasks: {t: {empty: true}}}
---
{dag: join, triggered_by: a & b, tasks: {t: {empty: true}}}
---
{dag: many, max_active_runs: unlimited, tasks: {t: {wait_dataset: {dataset: never}}}}
---
{dag: tokyo, schedule: '0 6 * * *', timezone: Asia/Tokyo, end_date: 2026-12-31, tasks: {t: {empty: true}}}
---
dag: secrets
tasks:
  t: {bash: 'echo {{ conn.db.host }} {{ conn.db.password }} {{ conn.db.extra_dejson.token }} {{ var.json.api.token }} > $ROOT/out'}
";

async fn actions_keep_to_what_their_sender_saw(shape: Shape) {
    let pitot = shape.pitot().dags(DAGS).start().await;
    repeats_change_nothing(&pitot).await;
    a_discard_spares_what_came_after_its_preview(&pitot).await;
    a_cancelled_backfill_keeps_its_record(&pitot).await;
    many_runs_are_previewed_and_changed(&pitot).await;
    settings_are_not_overwritten_unasked(&pitot).await;
}

async fn send(pitot: &Pitot, method: Method, path: &str, (header, value): (&str, &str), body: Value) -> Answer {
    Answer::to(pitot.request(method, &format!("/api/v1/{path}")).header(header, value).json(&body)).await
}

/// Sends a request twice with one key, and returns both answers.
async fn post_twice(pitot: &Pitot, path: &str, body: Value) -> [Value; 2] {
    let post = || send(pitot, Method::POST, path, ("Idempotency-Key", "the key"), body.clone());
    [post().await.success().body, post().await.success().body]
}

async fn repeats_change_nothing(pitot: &Pitot) {
    let [first, second] = post_twice(pitot, "dags/quick/runs", json!({})).await;
    assert_eq!(first["run_id"], second["run_id"]);
    let run_id = text(&first["run_id"]);
    pitot.ended("quick", run_id).await;

    let path = pitot.run_path("quick", run_id).replace("/api/v1/", "");
    let [first, second] = post_twice(pitot, &format!("{path}/clear"), json!({})).await;
    assert_eq!(first, second);
    assert_eq!(pitot.ended("quick", run_id).await["tasks"]["t"]["try"], 2);

    let answers = post_twice(pitot, "events", json!({"dataset": "orders"})).await;
    assert_eq!(column(&answers, "accepted"), json!([1, 0]));
    let seq = pitot.json("events --dataset orders").await[0]["seq"].clone();
    let answers = post_twice(pitot, &format!("events/{seq}/replay"), json!({})).await;
    assert_eq!(column(&answers, "accepted"), json!([1, 0]));
    assert_eq!(pitot.wait_for_runs("quick", 3, "success").await.len(), 3);

    assert_mentions(&pitot.exec("publish ordrs").await.success().stderr, &["no DAG uses", "did you mean orders?"]);
    let misspelt = pitot.exec(r#"dags trigger quick --conf {"regoin":"us"}"#).await.success();
    assert_mentions(&misspelt.stderr, &["did you mean region?"]);
}

async fn a_discard_spares_what_came_after_its_preview(pitot: &Pitot) {
    pitot.publish(event("a", "shown")).await;
    let hint = pitot.exec("events discard join --dry-run").await.success().stderr;
    let preview = hint.trim().rsplit(' ').next().expect("a preview");
    pitot.publish(event("a", "later")).await;

    assert_mentions(&pitot.refuses(&format!("dags cancel join --confirm {preview}")).await, &["nothing was changed"]);
    assert_mentions(&pitot.says(&format!("events discard join --confirm {preview}")).await, &["1 pending event"]);
    assert_eq!(column(list(&pitot.json("events --pending-for join").await), "id"), json!(["later"]));
}

async fn a_cancelled_backfill_keeps_its_record(pitot: &Pitot) {
    pitot.post("/api/v1/dags/tokyo/pause", json!({})).await.success();
    let june = "backfill tokyo --from 2026-06-01 --to 2026-06-30";
    let shown = pitot.exec(&format!("{june} --dry-run")).await.success();
    assert_mentions(&shown.stdout, &["30 runs to make", "2026-06-01T06:00:00+09:00", "2026-06-30T06:00:00+09:00"]);
    assert_mentions(&shown.stderr, &["is paused"]);

    let [plan, repeat] =
        post_twice(pitot, "dags/tokyo/backfills", json!({"from": "2026-06-01", "to": "2026-06-03"})).await;
    assert_eq!(plan, repeat);
    let path = format!("/api/v1/backfills/{}", plan["id"]);
    pitot.post(&format!("{path}/cancel"), json!({})).await.success();
    let cancelled = pitot.get(&path).await.success().body;
    assert_eq!((&cancelled["state"], &cancelled["cancelled"]), (&json!("cancelled"), &json!(3)));

    // Three of the 30 dates have a run by now.
    let preview = shown.stderr.trim().rsplit(' ').next().expect("a preview");
    assert_mentions(&pitot.refuses(&format!("{june} --confirm {preview}")).await, &["nothing was changed"]);

    pitot.post("/api/v1/dags/tokyo/unpause", json!({})).await.success();
    let later = pitot.json("backfill tokyo --from 2026-06-02 --to 2026-06-03 --reprocess failed").await;
    assert_eq!((&later["state"], &later["runs"]), (&json!("success"), &json!({"success": 2})));
    assert_eq!(pitot.get(&path).await.body, cancelled);
    assert_eq!(list(&pitot.get(&format!("/api/v1/runs?backfill={}", plan["id"])).await.body["items"]).len(), 3);
}

async fn many_runs_are_previewed_and_changed(pitot: &Pitot) {
    let states = async || column(&pitot.runs("many").await, "state");
    for run_id in ["one", "two"] {
        pitot.trigger("many", json!({"run_id": run_id})).await;
    }
    pitot.wait_for_runs("many", 2, "running").await;
    assert_mentions(&pitot.refuses("runs bulk cancel many").await, &["would have cancelled 2 runs", "--yes"]);
    assert_mentions(&pitot.refuses("runs bulk delete many --yes").await, &["2 runs could not be deleted"]);
    assert_mentions(&pitot.says("runs bulk delete many --dry-run").await, &["cancel it first", "deleted 0 runs"]);
    assert_eq!(states().await, json!(["running", "running"]));

    assert_mentions(&pitot.says("runs bulk cancel many --yes").await, &["cancelled 2 runs"]);
    pitot.says("runs bulk clear many --search two --only-failed --yes").await;
    eventually("one run to resume", async || (states().await == json!(["failed", "running"])).then_some(())).await;
    pitot.says("runs bulk mark success many --status running --yes").await;
    pitot.says("runs bulk delete many --status failed --yes").await;
    assert_eq!(states().await, json!(["success"]));
}

async fn settings_are_not_overwritten_unasked(pitot: &Pitot) {
    let add =
        async |path: &str, body: &Value| send(pitot, Method::PUT, path, ("If-None-Match", "*"), body.clone()).await;
    let edit = async |path: &str, read: &Value, body: &Value| {
        send(pitot, Method::PUT, path, ("If-Match", text(&read["version"])), body.clone()).await
    };
    let read = async |path: &str| match path {
        "pools/gpu" => pitot.get("/api/v1/pools").await.body["items"][1].clone(),
        _ => pitot.get(&format!("/api/v1/{path}")).await.success().body,
    };
    let database = |host: &str, secret: &str| json!({"host": host, "password": secret, "extra": {"token": secret}});
    let api = |rows: u32, secret: &str| json!({"value": {"rows": rows, "token": secret}});
    for (path, first, mine, theirs) in [
        ("connections/db", database("old", "s3cret"), database("new", "***"), database("other", "***")),
        ("variables/api", api(1, "t0ken"), api(2, "***"), api(3, "***")),
        ("pools/gpu", json!({"slots": 1}), json!({"slots": 2}), json!({"slots": 3})),
    ] {
        add(path, &first).await.success();
        let unmasked: Value = serde_json::from_str(&mine.to_string().replace("***", "typed")).unwrap();
        assert_eq!(add(path, &unmasked).await.status, 412, "{path}");
        let seen = read(path).await;
        edit(path, &seen, &mine).await.success();
        // The repeat of a save is no conflict, but another's save is.
        edit(path, &seen, &mine).await.success();
        assert_eq!(edit(path, &seen, &theirs).await.status, 412, "{path}");
    }
    let import = send(pitot, Method::POST, "variables", ("If-None-Match", "*"), json!({"api": "lost"})).await;
    let deletion = send(pitot, Method::DELETE, "variables/api", ("If-Match", "stale"), json!({})).await;
    let connection = pitot.put("/api/v1/connections/db", database("lost", "***")).await;
    let variable = pitot.put("/api/v1/variables/api", api(4, "***")).await;
    assert_eq!([import.status, deletion.status, connection.status, variable.status], [400; 4]);
    pitot.says("pools set gpu 2 cards").await;
    pitot.says("pools set gpu 3").await;
    assert_eq!(read("pools/gpu").await["description"], "cards");

    let broken = json!({"value": r#"{"rows": 2"#});
    assert_mentions(&edit("variables/api", &read("variables/api").await, &broken).await.text, &["not valid JSON"]);
    assert_succeeded(&pitot.run_once("secrets").await);
    assert_eq!(pitot.lines("out"), ["new s3cret s3cret t0ken"]);

    assert_mentions(&pitot.put("/api/v1/variables/api", broken).await.success().text, &["stored", "not valid JSON"]);
}
