//! Finding runs, events, DAGs and waits, and following a chain of events and runs.

use pitot_integration_tests::{Pitot, Port, Shape, eventually, on_each_shape};
use serde_json::{Value, json};

use crate::basics::support::assert_mentions;
use crate::scheduling::support::{Shorthands, column};

on_each_shape!(
    runs_dags_and_waits_are_found,
    a_file_is_found_and_followed_along_its_chain,
    long_lists_are_searched_and_followed_whole
);

/// Returns one field of all items of a listing. It reads them one to a page, which tests the cursors too.
async fn listed(pitot: &Pitot, listing: &str, field: &str) -> Value {
    let mut values = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = pitot.get(&format!("/api/v1/{listing}&limit=1&cursor={cursor}")).await.success().body;
        values.extend(page["items"].as_array().unwrap().iter().map(|item| item[field].clone()));
        match page["next"].as_str() {
            Some(next) => cursor = next.to_owned(),
            None => return values.into(),
        }
    }
}

async fn wait_until_listed(pitot: &Pitot, listing: &str, field: &str, wanted: Value) {
    let what = format!("{listing} to give {wanted}");
    eventually(&what, async || (listed(pitot, listing, field).await == wanted).then_some(())).await;
}

const DAGS: &str = "
{dag: a_orders, tags: [Nightly], tasks: {t: {bash: exit 1, outlets: [a_orders]}}}
---
{dag: orders, tasks: {t: {bash: exit 1, outlets: [orders]}}}
---
{dag: orders_eu, tasks: {t: {empty: true, outlets: [orders_eu]}}}
---
dag: patient
tasks:
  one: {wait_file: flags/one}
  two: {wait_file: flags/two}
  poll: {wait_command: 'false', poke_interval: 1h}
---
{dag: unlucky, tasks: {query: {wait_sql: {conn: down, query: select 1}}}}
";

async fn runs_dags_and_waits_are_found(shape: Shape) {
    let closed = Port::reserve();
    let down = format!("postgres://nobody@{}/none", closed.address());
    let pitot = shape.pitot().dags(DAGS).conn("down", &down).start().await;
    runs_are_found(&pitot).await;
    for (listing, field) in [("dags?q=ORDERS", "dag"), ("datasets?q=ORDERS", "dataset")] {
        assert_eq!(listed(&pitot, listing, field).await, json!(["orders", "orders_eu", "a_orders"]));
    }
    assert_eq!(column(pitot.json("dags list --tag nightly").await.as_array().unwrap(), "dag"), json!(["a_orders"]));
    waits_are_found(&pitot).await;
}

async fn runs_are_found(pitot: &Pitot) {
    let mut ends = Vec::new();
    for (dag, run_id) in [("orders", "old"), ("a_orders", "middle"), ("orders_eu", "new")] {
        pitot.trigger(dag, json!({"run_id": run_id, "partition": format!("Region-{}", ends.len())})).await;
        ends.push(pitot.ended(dag, run_id).await["ended_at"].as_str().unwrap().to_owned());
    }
    let runs = async |query: &str| listed(pitot, &format!("runs?{query}"), "run_id").await;
    assert_eq!(runs(&format!("since={}", ends[1])).await, json!(["new", "middle"]));
    assert_eq!(runs(&format!("until={}", ends[1])).await, json!(["old"]));
    assert_eq!(runs(&format!("since={}&until={}&state=failed", ends[1], ends[2])).await, json!(["middle"]));
    assert_eq!(runs("since=2020-01-01&dag=orders").await, json!(["old"]));
    assert_eq!(runs("tag=nightly").await, json!(["middle"]));
    assert_eq!(runs("project=default&q=region-2").await, json!(["new"]));
    assert_eq!(runs("project=other").await, json!([]));

    pitot.says("runs clear orders old").await;
    let has_failed_again = |run: &Value| run["state"] == "failed" && run["tasks"]["t"]["try"] == 2;
    pitot.wait_until_run("orders", "old", "a second failure", has_failed_again).await;
    assert_eq!(runs("state=failed").await, json!(["old", "middle"]));
    assert_eq!(runs("q=orders").await, json!(["new", "middle", "old"]));
    let printed = pitot.json(&format!("runs --since {} --search orders", ends[2])).await;
    assert_eq!(column(printed.as_array().unwrap(), "run_id"), json!(["old", "new"]));

    for (query, cause) in [("state=bogus", "state: unknown value `bogus`"), ("since=soon", "since: \"soon\" is not")] {
        assert_mentions(pitot.get(&format!("/api/v1/runs?{query}")).await.body["detail"].as_str().unwrap(), &[cause]);
    }
}

async fn waits_are_found(pitot: &Pitot) {
    for dag in ["patient", "unlucky"] {
        pitot.trigger(dag, json!({"run_id": "r"})).await;
    }
    pitot.wait_for_task("patient", "r", "poll", "up_for_reschedule").await;
    wait_until_listed(pitot, "waits?failing=true", "task", json!(["query"])).await;
    wait_until_listed(pitot, "waits/groups?", "source", json!(["sql", "file", "command"])).await;

    let waits = async |query: &str| listed(pitot, &format!("waits?{query}"), "task").await;
    assert_eq!(waits("q=PATIENT").await, json!(["one", "two", "poll"]));
    assert_eq!(waits("q=patient&source=file").await, json!(["one", "two"]));
    assert_eq!(waits("q=poll").await, json!(["poll"]));
    assert_eq!(waits("source=command").await, json!(["poll"]));
    assert_eq!(waits("dag=patient&q=flags/two").await, json!(["two"]));
    assert_eq!(column(pitot.json("waits --limit 2").await.as_array().unwrap(), "task"), json!(["query", "one"]));
}

const CHAIN: &str = r"
dataset: raw
watch:
  file: {path: 'inbox/*.csv', quiet_for: 10ms}
  partition: '(\d{4}-\d\d-\d\d)'
  poke_interval: 100ms
  existing: emit
---
{dag: load, triggered_by: raw, tasks: {t: {empty: true, outlets: [clean]}}}
---
{dag: model, triggered_by: clean, tasks: {t: {empty: true, outlets: [mart]}}}
---
{dag: report, triggered_by: mart, tasks: {t: {empty: true}}}
";

/// Returns each step as its depth, and the dataset or the DAG that it is about.
fn outline(steps: &Value) -> Vec<String> {
    let describe = |step: &Value| {
        let names = [&step["event"]["dataset"], &step["producer"]["dag"], &step["fate"]["dag"]];
        format!("{} {}", step["depth"], names.into_iter().find_map(Value::as_str).unwrap())
    };
    steps.as_array().unwrap().iter().map(describe).collect()
}

async fn a_file_is_found_and_followed_along_its_chain(shape: Shape) {
    let mut builder = shape.pitot().dags(CHAIN).env("PITOT_VAR_API_SECRET", "hunter-two");
    for name in ["north-2026-01-01", "Süd-2026-01-02", "undated"] {
        builder = builder.file(&format!("dags/inbox/{name}.csv"), "id\n");
    }
    let pitot = builder.start().await;
    pitot.wait_for_runs("report", 2, "success").await;
    let get = async |path: String| pitot.get(&format!("/api/v1/{path}")).await.success().body;

    let found = pitot.json("events --search SÜD-2026").await;
    assert_eq!(column(found.as_array().unwrap(), "partition"), json!(["2026-01-02"]));
    let seq = &found[0]["seq"];
    let onwards = get(format!("events/{seq}/chain")).await;
    assert_eq!(outline(&onwards["downstream"]), ["0 load", "1 clean", "2 model", "3 mart", "4 report"]);
    let run_at = |step: usize| onwards["downstream"][step]["fate"]["run_id"].as_str().unwrap();
    let back = get(format!("dags/report/runs/{}/chain", run_at(4))).await;
    assert_eq!(outline(&back["upstream"]), ["0 mart", "1 model", "2 clean", "3 load", "4 raw"]);
    assert_eq!(back["upstream"][4]["event"]["extra"], json!({"key": "inbox/Süd-2026-01-02.csv"}));
    assert_mentions(&pitot.says(&format!("runs trace report {}", run_at(4))).await, &["file inbox/Süd-2026-01-02.csv"]);
    let produced = &pitot.run("load", run_at(0)).await["produced"];
    assert_eq!(column(produced.as_array().unwrap(), "seq"), json!([onwards["downstream"][1]["event"]["seq"]]));
    assert_eq!(get(format!("dags/load/runs/{}/produced", run_at(0))).await["items"], *produced);

    pitot.says(&format!("runs delete load {}", run_at(0))).await;
    pitot.says(&format!("events replay {seq}")).await;
    let original = get(format!("events/{seq}")).await;
    assert_eq!(original["fates"], json!([{"fate": "claimed", "dag": "load", "run_id": run_at(0), "state": null}]));
    let replay = &original["replays"][0];
    assert_eq!(get(format!("events/{replay}")).await["replay_of"], *seq);
    assert_eq!(get(format!("events/{replay}/chain")).await["upstream"][0]["event"]["seq"], *seq);

    pitot.publish(json!({"dataset": "notes", "extra": {"text": "say \"hunter-two\" twice"}})).await;
    assert_eq!(listed(&pitot, "events?q=%22+twice", "dataset").await, json!(["notes"]));
    assert_eq!(listed(&pitot, "events?q=hunter", "dataset").await, json!([]));

    wait_until_listed(&pitot, "dead-letters?", "resolved_by", json!([null])).await;
    pitot.write("dags/main.yaml", &CHAIN.replace(r"(\d{4}-\d\d-\d\d)", r"(\d{4}-\d\d-\d\d|undated)"));
    wait_until_listed(&pitot, "events?q=undated.csv", "partition", json!(["undated"])).await;
    let mended = listed(&pitot, "events?q=undated.csv", "seq").await;
    assert_eq!(listed(&pitot, "dead-letters?", "resolved_by").await, mended);
}

const LATE_SECRET: &str = "swordfish-0123";

async fn long_lists_are_searched_and_followed_whole(shape: Shape) {
    let dags = format!("{{dag: d, tasks: {{t: {{bash: 'seq -f {LATE_SECRET}/%g 20000'}}}}}}");
    let pitot = shape.pitot().dags(&dags).start().await;
    let mut streams = [pitot.stream(None).await, pitot.stream(None).await];
    // A search filters blocks of 1,024 events, so these fill three blocks and begin a fourth.
    let mut events = Vec::from_iter((1..=3_100).map(|seq| json!({"dataset": "files", "id": format!("e{seq}")})));
    events[4]["extra"] = json!({"name": "Say \"Grüß\" twice"});
    events[1_022]["partition"] = json!("Boundary");
    events[1_023]["partition"] = json!("Boundary");
    events[1_500]["extra"] = json!({"long": "x".repeat(2_000) + "tail", "rows": 987_654_321});
    events[2_500]["extra"] = json!({"login": LATE_SECRET});
    pitot.publish(events.into()).await;
    assert_eq!(listed(&pitot, "events?q=swordfish", "id").await, json!(["e2501"]));
    for stream in &mut streams {
        let heard = stream.until("the last event", |event| event.data["data"]["id"] == "e3100").await;
        assert!(heard.iter().map(|event| event.id.parse::<u64>().unwrap()).eq(1..=3_100));
    }
    pitot.run_once("d").await;
    assert!(pitot.logs("d", "r", "t").await.starts_with(LATE_SECRET));

    pitot.says(&format!("variables set db_password {LATE_SECRET}")).await;

    for (text, ids) in [
        ("swordfish", json!([])),
        ("%22GR%C3%9C%C3%9F%22", json!(["e5"])),
        ("boundary", json!(["e1024", "e1023"])),
        ("XXtail", json!(["e1501"])),
        ("7654", json!(["e1501"])),
        ("e3099", json!(["e3099"])),
        ("absent", json!([])),
    ] {
        assert_eq!(listed(&pitot, &format!("events?q={text}"), "id").await, ids, "{text}");
    }
    assert_eq!(pitot.stream(Some("2500")).await.next_event().await.data["data"]["extra"], json!({"login": "***"}));

    let log = pitot.logs("d", "r", "t").await;
    assert!(log == String::from_iter((1..=20_000).map(|line| format!("***/{line}\n"))), "the log is not whole");
    for from in [log.len() - 3, log.len() / 2, 1, log.len()] {
        let rest = pitot.get(&format!("{}/logs?from={from}", pitot.task_path("d", "r", "t"))).await.success().text;
        assert!(rest == log[from..], "the log differs from byte {from}");
    }
}
