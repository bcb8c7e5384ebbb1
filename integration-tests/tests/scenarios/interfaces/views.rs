//! The routes behind the web page's views: lineage, `why`, waits and live updates.

use pitot_integration_tests::{Pitot, Shape, eventually, on_each_shape};
use serde_json::{Value, json};

use crate::basics::support::assert_mentions;
use crate::scheduling::support::Shorthands;

on_each_shape!(lineage_shows_what_feeds_a_dag_and_what_it_lacks, waits_are_searched_grouped_and_ranked);

const PIPELINE: &str = "
dataset: raw
freshness: 1ms
watch: {sql: {conn: absent, query: select 1}}
---
dag: load
tags: [Finance]
triggered_by: raw
tasks: {t: {empty: true, outlets: [clean]}}
---
dag: report
triggered_by: clean & rates
tasks: {loaded: {wait_task: {dag: load}}}
---
dag: sibling
triggered_by: rates
tasks: {t: {empty: true}}
";

fn each(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

async fn listed(pitot: &Pitot, path: &str, field: &str) -> Value {
    each(&pitot.get(&format!("/api/v1/{path}")).await.success().body["items"], field)
}

async fn lineage_shows_what_feeds_a_dag_and_what_it_lacks(shape: Shape) {
    let pitot = shape.pitot().dags(PIPELINE).start().await;
    pitot.publish(json!([{"dataset": "rates"}, {"dataset": " rates "}])).await;
    pitot.wait_for_runs("sibling", 2, "success").await;

    let around = pitot.get("/api/v1/lineage?dag=report").await.success().body;
    assert_eq!(each(&around["dags"], "dag"), json!(["load", "report"]));
    assert_eq!(each(&around["datasets"], "dataset"), json!(["clean", "rates", "raw"]));
    let pending = json!({"dag": "report", "dataset": "rates", "kind": "triggers", "pending": 2});
    assert!(around["edges"].as_array().unwrap().contains(&pending), "{around}");
    assert_eq!(around["links"], json!([{"from": "load", "to": "report", "kind": "awaited_by"}]));
    assert_eq!(each(&pitot.get("/api/v1/lineage?dataset=raw&depth=1").await.body["dags"], "dag"), json!(["load"]));
    assert_eq!(each(&pitot.get("/api/v1/lineage").await.body["dags"], "dag"), json!(["load", "report", "sibling"]));

    for trouble in ["late", "broken"] {
        let path = format!("datasets?only={trouble}");
        eventually(trouble, async || (listed(&pitot, &path, "dataset").await == json!(["raw"])).then_some(())).await;
    }
    assert_eq!(listed(&pitot, "datasets?q=ATE", "dataset").await, json!(["rates"]));
    assert_eq!(listed(&pitot, "datasets?limit=2", "dataset").await, json!(["clean", "rates"]));
    assert_eq!(listed(&pitot, "dags?q=finance", "dag").await, json!(["load"]));
    assert_eq!(each(&listed(&pitot, "dags?q=sib&runs=1", "latest_runs").await[0], "run_id"), json!(["dataset__2"]));
    assert_eq!(listed(&pitot, "dags/sibling/grid", "tasks").await, json!([{"t": "success"}, {"t": "success"}]));
    assert_eq!(pitot.get("/api/v1/dags/load/source").await.body["text"], PIPELINE);
    let status = pitot.get("/api/v1/status").await.body;
    assert_eq!([&status["troubles"], &status["triggerers"], &status["dags"]], [&json!([]), &json!(1), &json!(3)]);
}

#[tokio::test]
async fn why_finds_a_trouble_far_upstream_of_a_dag_with_many_readers() {
    let step = |dag: String, input: usize, outlets: String| {
        format!("{{dag: {dag}, triggered_by: d{input}, tasks: {{t: {{empty: true, outlets: [{outlets}]}}}}}}\n---\n")
    };
    let chain = (0..=6).map(|number| step(format!("step{number}"), number, format!("d{}", number + 1)));
    let readers = (0..200).map(|number| step(format!("reader{number}"), 7, String::new()));
    let pitot = Pitot::builder().dags(&String::from_iter(chain.chain(readers))).start().await;
    pitot.says("dags pause step0").await;
    assert_mentions(&pitot.says("why step6").await, &["upstream, step0 is paused"]);
}

#[tokio::test]
async fn why_names_the_trouble_upstream_and_points_to_files_that_have_not_loaded() {
    let dags = "
dag: fetch
tasks: {get: {bash: 'echo no route >&2; exit 3', outlets: [raw]}}
---
dag: price
tasks: {quote: {bash: exit 99, outlets: [rates]}}
---
dag: load
triggered_by: raw
tasks: {t: {empty: true, outlets: [clean]}}
---
dag: report
triggered_by: clean & rates
tasks: {t: {empty: true}}
";
    let pitot = Pitot::builder().dags(dags).start().await;
    for (dag, state) in [("fetch", "failed"), ("price", "success")] {
        pitot.trigger(dag, json!({"run_id": "r"})).await;
        pitot.wait_for_runs(dag, 1, state).await;
    }
    pitot.says("dags pause load").await;
    let upstream = [
        "Upstream, load is paused",
        "upstream, load is paused",
        "upstream, fetch failed (run r): get: failed: exit code 3: no route",
        "upstream, price skipped quote, which produces rates (run r): quote: skipped: exit code 99",
        "no event is pending; the next run needs clean & rates",
    ];
    assert_eq!(Vec::from_iter(pitot.says("why report").await.lines()), upstream);

    assert!(!pitot.refuses("why typo").await.contains("problems"));
    pitot.write("dags/typo.yaml", "dag: typo\ntaks: {}");
    let hint = async || Some(pitot.refuses("why typo").await).filter(|refusal| refusal.contains("problems"));
    let refusal = eventually("the hint", hint).await;
    assert_mentions(&refusal, &["no DAG", "`pitot dags problems`"]);
}

#[tokio::test]
async fn why_names_a_broken_watcher_once() {
    let dags = "
{dataset: rows, watch: {sql: {conn: unknown, query: SELECT 1}, poke_interval: 100ms}}
---
{dag: load, triggered_by: rows, tasks: {t: {empty: true}}}
";
    let pitot = Pitot::builder().dags(dags).start().await;
    let below_the_headline = |said: String| said.lines().skip(1).filter(|line| line.contains("rows is broken")).count();
    let mentions = async || Some(below_the_headline(pitot.says("why load").await));
    eventually("the watcher to break", async || mentions().await.filter(|&count| count > 0)).await;
    assert_eq!(mentions().await, Some(1));
}

#[tokio::test]
async fn a_lineage_too_large_for_one_picture_keeps_the_nearest() {
    let link =
        |at| format!("dag: d{at}\ntriggered_by: s{at}\ntasks: {{t: {{empty: true, outlets: [s{}]}}}}\n---\n", at + 1);
    let pitot = Pitot::builder().dags(&String::from_iter((0..200).map(link))).start().await;
    let lineage = pitot.get("/api/v1/lineage?dag=d100").await.success().body;
    let dags = each(&lineage["dags"], "dag");
    let has = |dag: &str| dags.as_array().unwrap().contains(&json!(dag));
    assert!(has("d64") && has("d136") && !has("d60") && !has("d140"), "{dags}");
    assert_eq!(lineage["left_out"], 401 - 150);
}

async fn waits_are_searched_grouped_and_ranked(shape: Shape) {
    let yaml = "
dag: d
max_active_runs: unlimited
tasks:
  first: {bash: '$ROOT/gate {{ run_id }}'}
  file: {after: first, wait_file: 'Größe/{{ run_id }}/{{ var.value.api_secret }}'}
  time: {after: first, wait_time: {at: '2200-01-01'}}
";
    let pitot = shape.pitot().dags(yaml).env("PITOT_VAR_API_SECRET", "hunter-two").start().await;
    for run in ["old", "new"] {
        pitot.trigger("d", json!({"run_id": run})).await;
    }
    for run in ["new", "old"] {
        pitot.gate(run).open();
        pitot.wait_for_task("d", run, "file", "deferred").await;
    }
    let counted = async || listed(&pitot, "waits/groups", "waits").await == json!([2, 2]);
    eventually("all waits in the triggerer", async || counted().await.then_some(())).await;
    assert_eq!(listed(&pitot, "waits/groups", "checks").await, json!([2, 1]));
    assert_eq!(listed(&pitot, "waits/longest", "run_id").await, json!(["new", "new", "old", "old"]));

    assert_eq!(listed(&pitot, "waits?q=grÖße/NEW", "run_id").await, json!(["new"]));
    assert_eq!(listed(&pitot, "waits?q=hunter", "run_id").await, json!([]));
    let page = pitot.get("/api/v1/waits?source=time&limit=1").await.body;
    assert_eq!(each(&page["items"], "run_id"), json!(["old"]));
    let rest = format!("waits?source=time&place=&cursor={}", page["next"].as_str().unwrap());
    assert_eq!(listed(&pitot, &rest, "run_id").await, json!(["new"]));
}

#[tokio::test]
async fn a_reader_hears_of_a_change_and_reads_on_in_a_log() {
    let pitot = Pitot::builder().dags("dag: d\ntasks: {t: {bash: echo één; echo two}}").start().await;
    let before = pitot.get("/api/v1/changes").await.body["position"].as_u64().unwrap();
    let path = format!("/api/v1/changes?after={before}");
    let (change, run) = tokio::join!(pitot.get(&path), pitot.trigger("d", json!({})));
    assert!(change.body["position"].as_u64() > Some(before));

    pitot.wait_for_run("d", &run, "success").await;
    let task = pitot.task_path("d", &run, "t");
    assert_eq!(pitot.get(&format!("{task}/logs?from=6")).await.text, "two\n");
    assert_eq!(pitot.get(&format!("{task}/logs?from=99")).await.text, "");
    assert_eq!(pitot.get(&task).await.body["xcom"], json!({"return_value": "two"}));
}
