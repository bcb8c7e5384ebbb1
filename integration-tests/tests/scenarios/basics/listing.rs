//! Listing runs and reading logs, over HTTP and on the command line.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::{Value, json};

use super::support::{
    LISTENER, assert_mentions, assert_problem, column, event_ids, list, order, run_to, text, wait_for_item,
};

on_each_shape!(pages_of_runs_neither_skip_nor_repeat_while_new_runs_come);

async fn pages_of_runs_neither_skip_nor_repeat_while_new_runs_come(shape: Shape) {
    let pitot = shape.pitot().dags(LISTENER).start().await;
    assert_eq!(pitot.get("/api/v1/dags/load/runs").await.body, json!({"items": [], "next": null}));
    pitot.publish(Value::from_iter(["1", "2", "3", "4", "5", "6"].map(order))).await;
    pitot.wait_for_runs("load", 6, "success").await;

    let mut page = pitot.get("/api/v1/dags/load/runs?limit=2").await.success().body;
    assert_eq!(event_ids(list(&page["items"])), ["6", "5"]);
    assert!(page["items"][0].get("tasks").is_none());
    pitot.publish(order("7")).await;
    pitot.wait_for_runs("load", 7, "success").await;
    for expected in [["4", "3"], ["2", "1"]] {
        let path = format!("/api/v1/dags/load/runs?limit=2&cursor={}", text(&page["next"]));
        page = pitot.get(&path).await.success().body;
        assert_eq!(event_ids(list(&page["items"])), expected);
    }
    assert_eq!(page["next"], Value::Null);

    for (query, cause) in [("limit=1001", "1000"), ("limit=0", "limit"), ("limit=all", "limit"), ("cursor=x", "cursor")]
    {
        assert_problem(&pitot.get(&format!("/api/v1/dags/load/runs?{query}")).await, 400, cause);
    }
}

#[tokio::test]
async fn the_command_line_lists_more_runs_than_one_page_holds() {
    let pitot = Pitot::builder().dags(LISTENER).start().await;
    let ids = Vec::from_iter((0..1_050).map(|number| number.to_string()));
    pitot.publish(Value::from_iter(ids.iter().map(|id| order(id)))).await;
    wait_for_item(&pitot, "runs?limit=1", |run| run["events"][0]["id"] == "1049").await;

    let listed = pitot.cli(&["runs", "load", "--limit", "1020", "--json"]).await.success().json();
    assert!(event_ids(list(&listed)).into_iter().eq(ids.iter().rev().take(1_020)));
}

#[tokio::test]
async fn the_command_line_shows_runs_and_the_logs_of_each_try() {
    let yaml = "
dag: etl
tasks:
  extract: {bash: echo extracted}
  load: {after: extract, bash: echo try $PITOT_TRY; test $PITOT_TRY = 2, retries: 1, retry_delay: 10ms}
---
dag: doomed
tasks:
  fail: {bash: exit 1}
";
    let pitot = Pitot::builder().dags(yaml).start().await;
    assert_mentions(&pitot.cli(&["logs", "etl"]).await.exit_code(1).stderr, &["no runs yet"]);
    let run = run_to(&pitot, "etl", "success").await;
    run_to(&pitot, "doomed", "failed").await;
    let run_id = text(&run["run_id"]);
    let printed = async |args: &[&str]| pitot.cli(args).await.success();

    assert_mentions(&printed(&["runs"]).await.stdout, &[run_id, "success", "doomed", "failed"]);
    assert_eq!(column(list(&printed(&["runs", "--json"]).await.json()), "/dag"), ["doomed", "etl"]);
    assert_eq!(column(list(&printed(&["runs", "--status", "failed", "--json"]).await.json()), "/dag"), ["doomed"]);
    assert_eq!(printed(&["runs", "show", "etl", run_id, "--json"]).await.json(), run);

    assert_eq!(printed(&["logs", "etl"]).await.stdout, "extract | extracted\nload | try 2\n");
    assert!(printed(&["logs", "etl", run_id, "load", "--try", "1"]).await.stdout.starts_with("try 1\n"));
    assert_eq!(printed(&["logs", "etl", "--json"]).await.json(), json!({"extract": "extracted\n", "load": "try 2\n"}));
    assert_mentions(&pitot.cli(&["logs", "etl", run_id, "laod"]).await.exit_code(1).stderr, &["did you mean load"]);
}
