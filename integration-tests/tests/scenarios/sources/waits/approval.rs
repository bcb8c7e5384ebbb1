//! Scenarios for `wait_approval`, which waits for a person.

use pitot_integration_tests::{Pitot, eventually_ok};
use serde_json::json;

const DAG: &str = r#"
dag: release
params: {version: "1.2"}
tasks:
  ship: {wait_approval: "Ship {{ params.version }}?", outlets: [{dataset: shipped, extra: {by: "{{ output.approved_by }}"}}]}
  then: {after: ship, bash: "echo {{ outputs.ship.note }}"}
  sure: {wait_approval: Sure, retries: 2}
  optional: {wait_approval: {on_reject: skip}}
  late: {wait_approval: Anyone, timeout: 200ms}
  raced: {wait_approval: Who}
"#;

#[tokio::test]
async fn a_person_approves_or_rejects_once_and_is_named() {
    let mut pitot = Pitot::builder().dags(DAG).arg("--slots=1").start().await;
    pitot.trigger("release", json!({"run_id": "r"})).await;
    let run = pitot.wait_for_task("release", "r", "late", "failed").await;
    assert!(run["tasks"]["late"]["note"].as_str().unwrap().starts_with("timed out after 200ms"), "{run:#}");
    assert_eq!(run["tasks"]["ship"]["awaits_approval"], true);

    pitot.crash_and_restart().await;
    eventually_ok("the wait to explain itself", async || {
        let why = pitot.try_get("/api/v1/dags/release/why?run_id=r&task=ship").await?.to_string();
        if why.contains(r#"a person's answer to \"Ship 1.2?\""#) { Ok(()) } else { Err(why) }
    })
    .await;
    let path = |task: &str, rest: &str| format!("{}/{rest}", pitot.task_path("release", "r", task));
    let token = async |name: &str, scope: &str| {
        let made = pitot.post("/api/v1/tokens", json!({"name": name, "scopes": [scope]})).await.success().body;
        pitot.with_token(made["token"].as_str())
    };
    let viewer = token("vera", "read").await;
    let operator = token("otto", "operate").await;
    let asked = viewer.get(&path("ship", "approval")).await.success().body;
    assert_eq!(asked["message"], "Ship 1.2?");
    assert_eq!(viewer.post(&path("ship", "approve"), json!({})).await.status, 403);
    for (task, answer, status) in
        [("late", json!({}), 409), ("then", json!({}), 409), ("ship", json!({"options": ["?"]}), 400)]
    {
        assert_eq!(operator.post(&path(task, "approve"), answer).await.status, status, "{task}");
    }

    // An answer to the question from before a clear does not count.
    pitot.cli(&["tasks", "clear", "release", "r", "ship"]).await.success();
    pitot.wait_for_task("release", "r", "ship", "deferred").await;
    assert_eq!(operator.post(&path("ship", "approve"), json!({"id": asked["id"]})).await.status, 409);

    operator.post(&path("ship", "approve?note=checked"), json!({})).await.success();
    let repeat = operator.post(&path("ship", "reject"), json!({})).await;
    assert!(repeat.status == 409 && repeat.text.contains("otto approved it at"), "{repeat:?}");
    pitot.cli(&["tasks", "reject", "release", "r", "sure", "--note", "wrong totals"]).await.success();
    operator.post(&path("optional", "reject"), json!({})).await.success();
    let approve = path("raced", "approve");
    let reject = path("raced", "reject");
    let (approval, rejection) = tokio::join!(operator.post(&approve, json!({})), operator.post(&reject, json!({})));
    assert_eq!(approval.status + rejection.status, 200 + 409);

    let run = pitot.wait_for_run("release", "r", "failed").await;
    let tasks = &run["tasks"];
    assert_eq!([&tasks["ship"]["output"]["approved_by"], &tasks["then"]["output"]], ["otto", "checked"]);
    assert_eq!([&tasks["sure"]["state"], &tasks["sure"]["note"]], ["failed", "rejected by root: wrong totals"]);
    assert_eq!(tasks["sure"]["try"], 1);
    assert_eq!(tasks["optional"]["state"], "skipped");
    assert_eq!(tasks["raced"]["state"], if approval.status == 200 { "success" } else { "failed" });
    assert_eq!(run["audit"].as_array().unwrap().len(), 6, "a trigger, a clear and four answers: {run:#}");
    let events = pitot.get("/api/v1/events?dataset=shipped").await.success().body;
    assert_eq!(events["items"][0]["extra"], json!({"by": "otto"}));
}
