//! What the scenarios of this folder share.

use std::process::Command;

use chrono::{DateTime, Utc};
use pitot_integration_tests::{Answer, Api, Output, Pitot, eventually, eventually_ok, in_time, is_alive};
use serde_json::{Value, json};

/// One run for each event of `orders`, with nothing for a worker to do.
pub const LISTENER: &str = "
dag: load
triggered_by: orders
tasks:
  noop: {empty: true}
";

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not an array"))
}

#[track_caller]
pub fn time(value: &Value) -> DateTime<Utc> {
    text(value).parse().expect("an RFC 3339 time")
}

/// The text at a JSON pointer in each of `values`.
#[track_caller]
pub fn column<'a>(values: &'a [Value], pointer: &str) -> Vec<&'a str> {
    values
        .iter()
        .map(|value| text(value.pointer(pointer).unwrap_or_else(|| panic!("no {pointer} in {value}"))))
        .collect()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

pub fn order(id: &str) -> Value {
    json!({"dataset": "orders", "id": id})
}

/// The id of each run's only event.
#[track_caller]
pub fn event_ids(runs: &[Value]) -> Vec<&str> {
    runs.iter().for_each(|run| assert_eq!(list(&run["events"]).len(), 1, "{run}"));
    column(runs, "/events/0/id")
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is missing from:\n{text}"));
}

/// Checks for an RFC 9457 problem with this status, whose detail holds `cause`.
#[track_caller]
pub fn assert_problem(answer: &Answer, status: u16, cause: &str) {
    assert_eq!((answer.status, &answer.body["status"]), (status, &json!(status)), "{}", answer.text);
    assert_eq!(answer.headers["content-type"], "application/problem+json");
    assert!(answer.body["type"].is_string() && answer.body["title"].is_string(), "{}", answer.text);
    assert_mentions(text(&answer.body["detail"]), &[cause]);
}

/// The first page of a listing below `/api/v1`.
pub async fn items(api: &Api, path: &str) -> Vec<Value> {
    list(&api.get(&format!("/api/v1/{path}")).await.success().body["items"]).to_vec()
}

/// The first item of a listing below `/api/v1` for which `holds` is true, once there is one.
pub async fn wait_for_item(api: &Api, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually_ok(&format!("a fitting item in {path}"), async || {
        let page = api.try_get(&format!("/api/v1/{path}")).await?;
        list(&page["items"]).iter().find(|item| holds(item)).cloned().ok_or_else(|| page.to_string())
    })
    .await
}

pub async fn wait_for_watcher(api: &Api, dataset: &str) {
    wait_for_item(api, "datasets", |item| item["dataset"] == dataset && item["watch"]["state"] == "watching").await;
}

/// Publishes a last event of `orders` and gives the runs of `load` before its own. Since events are folded in order,
/// no earlier event can still give a run.
pub async fn settled_runs(api: &Api) -> Vec<Value> {
    let marker = format!("marker-{}", api.runs("load").await.len());
    api.publish(order(&marker)).await;
    wait_for_item(api, "dags/load/runs", |run| run["events"][0]["id"] == marker.as_str()).await;
    let mut runs = api.runs("load").await;
    runs.retain(|run| !text(&run["events"][0]["id"]).starts_with("marker-"));
    runs
}

/// Starts a run by hand, and returns it once it has ended in `state`.
pub async fn run_to(api: &Api, dag: &str, state: &str) -> Value {
    wait_for_end(api, dag, &api.trigger(dag, json!({})).await, state).await
}

/// Gives a run once it has ended, which must be in `state`.
pub async fn wait_for_end(api: &Api, dag: &str, run_id: &str, state: &str) -> Value {
    let run = api.wait_until_run(dag, run_id, "the end", |run| !run["ended_at"].is_null()).await;
    assert_eq!(run["state"], state, "{run:#}");
    run
}

/// Starts three processes that try to outlive it, and waits at the gate `tree` with them.
pub const PROCESS_TREE: &str = "#!/bin/sh
$ROOT/gate tree &
setsid $ROOT/gate tree &
(trap '' TERM; setsid $ROOT/gate tree &)
$ROOT/gate tree
";
pub const TREE_SIZE: usize = 4;

pub async fn wait_for_deaths(pids: &[u32]) {
    eventually(&format!("the end of processes {pids:?}"), async || {
        (!pids.iter().any(|pid| is_alive(*pid))).then_some(())
    })
    .await;
}

/// Runs a command from [`Pitot::command`] to its end.
pub async fn output_of(command: Command) -> Output {
    let mut command = tokio::process::Command::from(command);
    let ended = in_time("a command to end", command.kill_on_drop(true).output()).await.expect("run a command");
    let [stdout, stderr] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Output { status: ended.status, stdout, stderr }
}

pub async fn wait_for_health(pitot: &Pitot, status: u16) -> Answer {
    eventually(&format!("/healthz to answer {status}"), async || {
        Some(pitot.get("/healthz").await).filter(|answer| answer.status == status)
    })
    .await
}
