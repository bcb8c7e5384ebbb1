//! The audit trail: every change is recorded with its actor, and nothing else is.

use std::collections::BTreeSet;

use pitot_integration_tests::{Answer, HttpClient, Pitot, Shape, eventually_ok, on_each_shape};
use serde_json::{Value, json};

use crate::scheduling::support::{list, text};

on_each_shape!(every_route_that_changes_something_is_recorded);

const DAGS: &str = "
dag: work
tasks:
  first: {wait_approval: First}
  second: {wait_approval: Second}
  third: {wait_approval: Third}
---
{dag: daily, schedule: '@daily', start_date: 2024-01-01, end_date: 2024-12-31, tasks: {t: {wait_dataset: never}}}
---
{dag: joined, triggered_by: [a, b], tasks: {t: {empty: true}}}
---
{dag: caller, tasks: {call: {trigger_dag: {dag: joined, run_id: called}}}}
";
const PASSWORD: &str = "correct-horse-battery";

/// The routes that are no `GET`, and yet change nothing. Those of the task API are recorded under their task's name.
const NOT_CHANGING: &[&str] = &[
    "POST /airflow/changed",
    "POST /provider/sign-ins",
    "POST /notifications/s3",
    "POST /notifications/gcs",
    "POST /notifications/azure",
    "OPTIONS /notifications/azure",
    "POST /dags/{dag}/tasks/{task}/rendered",
    "POST /connections/{id}/test",
];

/// These routes need a linked Airflow, so `airflow::beside` checks their entries.
const WALKED_BESIDE_AIRFLOW: [&str; 2] = ["POST /dags/{dag}/adopt", "POST /dags/{dag}/release"];

async fn trail(client: &HttpClient, query: &str) -> Vec<Value> {
    list(&client.get(&format!("/api/v1/audit?{query}")).await.success().body["items"]).to_vec()
}

fn column(entries: &[Value], field: &str) -> Vec<String> {
    entries.iter().map(|entry| text(&entry[field]).to_owned()).collect()
}

async fn token(pitot: &Pitot, name: &str, scope: &str) -> HttpClient {
    let made = pitot.post("/api/v1/tokens", json!({"name": name, "scopes": [scope]})).await.success().body;
    pitot.with_token(made["token"].as_str())
}

/// Calls changing routes as the token `ops`, and checks the entry that each call leaves.
struct Walk<'a> {
    pitot: &'a Pitot,
    ops: HttpClient,
    walked: BTreeSet<String>,
}

impl Walk<'_> {
    /// `route` is spelled as in the OpenAPI document, and `values` fill its placeholders.
    async fn send(&self, route: &str, values: &[&str], body: &Value) -> Answer {
        let (method, template) = route.split_once(' ').unwrap();
        let mut parts = Vec::from_iter(template.split('/'));
        for (placeholder, value) in parts.iter_mut().filter(|part| part.starts_with('{')).zip(values) {
            *placeholder = value;
        }
        let path = format!("/api/v1{}?note=for+a+reason", parts.join("/"));
        Answer::to(self.ops.request(method.parse().unwrap(), &path).json(body)).await
    }

    /// `expected` is the entry's action and target. A `dry_run` in the body is tried both ways. Returns the reply.
    async fn step(&mut self, route: &str, values: &[&str], mut body: Value, expected: &str) -> Value {
        let before = trail(self.pitot, "limit=1000").await;
        if body.get("dry_run").is_some() {
            self.send(route, values, &body).await.success();
            assert_eq!(trail(self.pitot, "limit=1000").await, before, "a dry run of {route} was recorded");
            body["dry_run"] = false.into();
        }
        let reply = self.send(route, values, &body).await.success().body;
        let after = trail(self.pitot, "limit=1000").await;
        assert_eq!(after.get(1..), Some(&before[..]), "{route} must add one entry");
        let said = format!("{} {}", text(&after[0]["action"]), text(&after[0]["target"]));
        assert!(said.starts_with(expected), "{route} left {}", after[0]);
        assert_eq!([&after[0]["actor"], &after[0]["note"]], ["ops", "for a reason"], "{route}");
        self.walked.insert(route.to_owned());
        reply
    }
}

async fn every_route_that_changes_something_is_recorded(shape: Shape) {
    let pitot = shape.pitot().dags(DAGS).file("dags/gone.yaml", "{dag: gone, tasks: {t: {empty: true}}}").start().await;
    pitot.remove("dags/gone.yaml");
    let mut walk = Walk { pitot: &pitot, ops: token(&pitot, "ops", "admin").await, walked: BTreeSet::new() };
    walk.walked.extend(WALKED_BESIDE_AIRFLOW.map(str::to_owned));
    walk_runs(&mut walk).await;
    walk_dags(&mut walk).await;
    walk_settings(&mut walk).await;

    let document = pitot.get("/openapi.json").await.success().body;
    let mut unwalked = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = path.trim_start_matches("/api/v1");
        let methods = operations.as_object().unwrap().keys().filter(|method| *method != "get");
        let routes = methods.map(|method| format!("{} {path}", method.to_uppercase()));
        let is_covered = |route: &String| walk.walked.contains(route) || NOT_CHANGING.contains(&route.as_str());
        unwalked.extend(routes.filter(|route| !is_covered(route) && !path.starts_with("/attempt")));
    }
    assert!(unwalked.is_empty(), "record what these routes change, and add a step for each: {unwalked:#?}");

    what_changes_nothing_is_not_recorded(&pitot).await;
    the_trail_is_searched_and_paged(&pitot).await;
    a_task_and_the_command_line_are_actors(&pitot).await;
    only_a_tokens_first_publishes_are_recorded(&pitot).await;
}

async fn walk_runs(walk: &mut Walk<'_>) {
    let of_run = |rest: &str| format!("POST /dags/{{dag}}/runs/{{run_id}}/{rest}");
    let run = ["work", "r"];
    walk.step("POST /dags/{dag}/runs", &["work"], json!({"run_id": "r"}), "trigger_run work/r").await;
    walk.pitot.wait_for_task("work", "r", "third", "deferred").await;
    walk.step(&of_run("tasks/{task}/approve"), &["work", "r", "first"], json!({}), "approve_task work/r/first").await;
    walk.step(&of_run("tasks/{task}/reject"), &["work", "r", "second"], json!({}), "reject_task work/r/second").await;
    walk.step(&of_run("clear"), &run, json!({"tasks": ["second"], "dry_run": true}), "clear_run work/r").await;
    let mark = json!({"state": "success", "tasks": ["second"], "dry_run": true});
    walk.step(&of_run("mark"), &run, mark, "mark_run work/r").await;
    walk.step(&of_run("cancel"), &run, json!({"dry_run": true}), "cancel_run work/r").await;

    let shown = list(&walk.pitot.run("work", "r").await["audit"]).to_vec();
    let actions = ["cancel_run", "mark_run", "clear_run", "reject_task", "approve_task", "trigger_run"];
    assert_eq!(column(&shown, "action"), actions);
    assert_eq!([&shown[1]["detail"], &shown[2]["detail"]], ["as success: second", "second"]);

    // The trail outlasts the run, and a new run with its id does not inherit its entries.
    walk.step("DELETE /dags/{dag}/runs/{run_id}", &run, json!({}), "delete_run work/r").await;
    assert_eq!(trail(walk.pitot, "dag=work&run_id=r").await.len(), 7);
    walk.step("POST /dags/{dag}/runs", &["work"], json!({"run_id": "r"}), "trigger_run work/r").await;
    walk.step("POST /dags/{dag}/cancel", &["work"], json!({"dry_run": true}), "cancel_dag work").await;
    assert_eq!(column(list(&walk.pitot.run("work", "r").await["audit"]), "action"), ["cancel_dag", "trigger_run"]);
}

async fn walk_dags(walk: &mut Walk<'_>) {
    let pitot = walk.pitot;
    walk.step("POST /dags/{dag}/pause", &["work"], json!({}), "pause_dag work").await;
    walk.step("POST /dags/{dag}/unpause", &["work"], json!({}), "unpause_dag work").await;

    let range = json!({"from": "2024-02-01", "to": "2024-02-01", "dry_run": true});
    let plan = walk.step("POST /dags/{dag}/backfills", &["daily"], range, "start_backfill daily/backfill").await;
    let id = plan["id"].to_string();
    let expected = format!("cancel_backfill daily/backfill {id}");
    walk.step("POST /backfills/{id}/cancel", &[&id], json!({"dry_run": true}), &expected).await;
    let runs = pitot.get(&format!("/api/v1/runs?backfill={id}")).await.success().body;
    let run = pitot.run("daily", text(&runs["items"][0]["run_id"])).await;
    assert_eq!(column(list(&run["audit"]), "action"), ["cancel_backfill", "start_backfill"]);

    walk.step("POST /events", &[], json!({"dataset": "a", "id": "one"}), "publish_events a").await;
    let seq = pitot.get("/api/v1/events").await.success().body["items"][0]["seq"].to_string();
    walk.step("POST /events/{seq}/replay", &[&seq], json!({}), "replay_event a").await;
    walk.step("POST /dags/{dag}/discard", &["joined"], json!({"dry_run": true}), "discard_events joined").await;

    eventually_ok("the DAG to be missing", async || {
        let dag = pitot.try_get(&pitot.dag_path("gone")).await?;
        if dag["missing_since"].is_null() { Err(dag.to_string()) } else { Ok(()) }
    })
    .await;
    walk.step("DELETE /dags/{dag}", &["gone"], json!({}), "delete_dag gone").await;
}

async fn walk_settings(walk: &mut Walk<'_>) {
    let connection = json!({"conn_type": "generic", "password": PASSWORD});
    walk.step("POST /waits", &[], json!({"id": "w", "wait_dataset": "never"}), "create_wait w").await;
    walk.step("POST /waits/{id}/cancel", &["w"], json!({}), "cancel_wait w").await;
    walk.step("PUT /pools/{name}", &["gpu"], json!({"slots": 2}), "set_pool gpu").await;
    walk.step("DELETE /pools/{name}", &["gpu"], json!({}), "delete_pool gpu").await;
    walk.step("PUT /connections/{id}", &["db"], connection.clone(), "set_connection db").await;
    walk.step("POST /connections", &[], json!({"lake": connection}), "set_connection lake").await;
    walk.step("DELETE /connections/{id}", &["lake"], json!({}), "delete_connection lake").await;
    walk.step("PUT /variables/{key}", &["api_key"], json!({"value": PASSWORD}), "set_variable api_key").await;
    walk.step("POST /variables", &[], json!({"region": "north"}), "set_variable region").await;
    walk.step("DELETE /variables/{key}", &["region"], json!({}), "delete_variable region").await;
    walk.step("POST /tokens", &[], json!({"name": "ci", "scopes": ["read"]}), "create_token ci").await;
    walk.step("DELETE /tokens/{name}", &["ci"], json!({}), "revoke_token ci").await;
    let code = walk.step("POST /sign-in-codes", &[], json!({}), "create_sign_in_code code-").await;

    let session =
        walk.pitot.with_token(None).post("/api/v1/session", json!({"code": code["code"]})).await.success().body;
    walk.pitot.with_token(session["token"].as_str()).delete("/api/v1/session").await.success();
    let entries = trail(walk.pitot, "limit=2").await;
    assert_eq!(column(&entries, "action"), ["sign_out", "sign_in"]);
    assert_eq!(column(&entries, "actor"), ["ops", "ops"]);
    walk.walked.extend(["POST /session", "DELETE /session"].map(str::to_owned));
}

async fn what_changes_nothing_is_not_recorded(pitot: &Pitot) {
    let reader = token(pitot, "reader", "read").await;
    pitot.put("/api/v1/pools/cpu", json!({"slots": 2})).await.success();
    let before = trail(pitot, "limit=1000").await;
    pitot.put("/api/v1/pools/cpu", json!({"slots": 2})).await.success();
    pitot.put("/api/v1/variables/api_key", json!({"value": PASSWORD})).await.success();
    assert_eq!(reader.post("/api/v1/dags/work/pause", json!({})).await.status, 403);
    assert_eq!(pitot.post("/api/v1/dags/work/runs", json!({"run_id": "r"})).await.status, 409);
    assert_eq!(pitot.delete("/api/v1/variables/absent").await.status, 404);
    assert_eq!(pitot.post("/api/v1/tokens", json!({"name": "ops", "scopes": ["read"]})).await.status, 409);
    let long = pitot.post(&format!("/api/v1/dags/work/pause?note={}", "x".repeat(1_001)), json!({})).await;
    assert!(long.status == 400 && long.text.contains("the limit is 1000"), "{long:?}");
    pitot.post("/api/v1/dags/work/unpause", json!({})).await.success();
    assert_eq!(pitot.publish(json!({"dataset": "a", "id": "one"})).await["duplicates"], 1);
    assert_eq!(trail(pitot, "limit=1000").await, before);

    let seen = column(&trail(&reader, "limit=1000").await, "action").join(" ");
    assert!(seen.contains("clear_run") && seen.contains("set_pool"), "{seen}");
    assert!(!["token", "connection", "variable", "sign_"].iter().any(|word| seen.contains(word)), "{seen}");
}

async fn the_trail_is_searched_and_paged(pitot: &Pitot) {
    pitot.post(&format!("/api/v1/dags/daily/pause?note=%C3%9Cbergabe+100%25+{PASSWORD}"), json!({})).await.success();
    assert_eq!(column(&trail(pitot, "q=%C3%BCbergabe").await, "note"), ["Übergabe 100% ***"]);
    assert_eq!(trail(pitot, "q=%25").await.len(), 1, "a search has no wildcards");
    assert!(trail(pitot, &format!("q={PASSWORD}")).await.is_empty(), "the store has a secret");
    assert_eq!(column(&trail(pitot, "actor=ops&action=pause_dag").await, "target"), ["work"]);

    let made = pitot.post("/api/v1/tokens", json!({"name": "pasted", "scopes": ["read"]})).await.success().body;
    let path =
        format!("/api/v1/variables/n_token?note=was+{}+is+Fresh123Secret+then+Later123Secret", text(&made["token"]));
    pitot.put(&path, json!({"value": "Fresh123Secret"})).await.success();
    // Only a note that was masked before it was stored is found by its stars.
    assert_eq!(column(&trail(pitot, "q=was+***+is+***").await, "note"), ["was *** is *** then Later123Secret"]);
    pitot.put("/api/v1/variables/n_token", json!({"value": "Later123Secret"})).await.success();
    assert!(trail(pitot, "q=Later123").await.is_empty(), "a search spells out a secret");

    let all = trail(pitot, "limit=1000").await;
    assert_eq!(trail(pitot, "limit=1000&since=1h").await, all);
    assert!(trail(pitot, "until=1h").await.is_empty());
    let first = pitot.get("/api/v1/audit?limit=3").await.success().body;
    assert_eq!(trail(pitot, &format!("limit=3&cursor={}", text(&first["next"]))).await, all[3..6]);
}

async fn a_task_and_the_command_line_are_actors(pitot: &Pitot) {
    pitot.cli(&["runs", "trigger", "caller", "--run-id", "c", "--note", "late file"]).await.success();
    pitot.wait_for_run("caller", "c", "success").await;
    assert_eq!(pitot.run("joined", "called").await["audit"][0]["actor"], "task caller/c/call");
    let shown = pitot.cli(&["runs", "show", "caller", "c"]).await.success().stdout;
    assert!(shown.contains("trigger_run by root: late file"), "{shown}");
    let listed = pitot.cli(&["audit", "late", "--json"]).await.success().json();
    assert_eq!(column(list(&listed), "target"), ["caller/c"]);
}

async fn only_a_tokens_first_publishes_are_recorded(pitot: &Pitot) {
    let feeder = token(pitot, "feeder", "publish").await;
    for number in 1..=22 {
        let note = if number == 22 { "?note=by+hand" } else { "" };
        feeder
            .post(&format!("/api/v1/events{note}"), json!({"dataset": "x", "id": number.to_string()}))
            .await
            .success();
    }
    let details = column(&trail(pitot, "actor=feeder").await, "detail");
    assert_eq!(details.len(), 21);
    assert_eq!(details[..3], ["id 22", "id 20; the token's next publishes in this hour are left out", "id 19"]);
}
