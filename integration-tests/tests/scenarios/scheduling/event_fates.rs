//! What became of each event, what a DAG still lacks, and changing either by hand.

use pitot_integration_tests::{Shape, StubHttp, on_each_shape};
use serde_json::{Value, json};

use super::support::*;

on_each_shape!(
    events_show_every_fate_and_why_names_what_is_lacking,
    pending_events_can_be_discarded,
    past_events_can_be_replayed,
    an_unjoined_event_expires_on_record_and_with_an_alert,
);

const DAGS: &str = "
{dag: audit, triggered_by: orders, tasks: {t: {bash: 'echo {{ event.extra.get(\"file\") }} >> $ROOT/audited'}}}
---
{dag: join, triggered_by: orders & (eu | us), tasks: {t: {empty: true}}}
";

fn fate_for<'a>(entry: &'a Value, dag: &str) -> &'a Value {
    let found = list(&entry["fates"]).iter().find(|fate| fate["dag"] == dag);
    found.unwrap_or_else(|| panic!("no fate for {dag} in {entry}"))
}

async fn events_show_every_fate_and_why_names_what_is_lacking(shape: Shape) {
    let mut pitot = shape.pitot().dags(DAGS).start().await;
    assert_mentions(&pitot.says("why join").await, &["no event is pending", "orders & (eu | us)"]);

    let events = [event_for("mon", "orders", "o1"), event_for("tue", "us", "u1"), event("unheard", "x1")];
    pitot.deliver(json!(events)).await;
    let audit = pitot.wait_for_runs("audit", 1, "success").await.remove(0);
    pitot.restart().await;

    let entry = pitot.entry("o1").await;
    assert_eq!(
        fate_for(&entry, "audit"),
        &json!({"fate": "claimed", "dag": "audit", "run_id": audit["run_id"], "state": "success"})
    );
    assert_eq!(fate_for(&entry, "join"), &json!({"fate": "pending", "dag": "join"}));
    let mut detail = pitot.get(&format!("/api/v1/events/{}", entry["seq"])).await.success().body;
    assert_eq!(detail.as_object_mut().unwrap().remove("replays"), Some(json!([])));
    assert_eq!(detail, entry);
    let shown = pitot.says(&format!("events show {}", entry["seq"])).await;
    assert_mentions(&shown, &["orders", "mon", text(&audit["run_id"]), "pending for join"]);
    assert_mentions(&pitot.says("events --dataset unheard").await, &["x1", "triggered no DAG"]);
    assert_eq!(column(list(&pitot.json("events --pending-for join").await), "id"), json!(["u1", "o1"]));
    assert_eq!(column(list(&pitot.json("events --partition tue").await), "id"), json!(["u1"]));

    let reasons = pitot.get("/api/v1/dags/join/why").await.success().body;
    let expected = [
        "Waiting for orders in partition tue",
        "pending for partition tue: us (1); still lacks orders",
        "pending for partition mon: orders (1); still lacks eu | us",
    ];
    assert_eq!(column(list(&reasons["items"]), "text"), json!(expected[1..]));
    assert_eq!(Vec::from_iter(pitot.says("why join").await.lines()), expected);
    assert_mentions(&pitot.refuses("why jion").await, &["no DAG", "join"]);
}

async fn pending_events_can_be_discarded(shape: Shape) {
    let mut pitot = shape.pitot().dags(DAGS).start().await;
    let days = ["mon", "tue", "wed"];
    pitot.deliver(json!(days.map(|day| event_for(day, "eu", day)))).await;

    assert_mentions(&pitot.says("events discard join --dry-run").await, &["would have discarded 3 pending events"]);
    assert_mentions(&pitot.says("events discard join --partition mon").await, &["discarded 1 pending event"]);
    let seq = pitot.entry("tue").await["seq"].clone();
    assert_eq!(pitot.post("/api/v1/dags/join/discard", json!({"seq": seq})).await.success().body["events"], 1);
    assert_mentions(&pitot.says("events discard join --dataset us").await, &["discarded nothing"]);
    pitot.crash_and_restart().await;

    pitot.deliver(json!(days.map(|day| event_for(day, "orders", &format!("orders-{day}"))))).await;
    assert_eq!(claims(&pitot.wait_for_runs("join", 1, "success").await), json!([["wed", "orders-wed"]]));
    for id in ["mon", "tue"] {
        assert_mentions(text(&fate_for(&pitot.entry(id).await, "join")["reason"]), &["discarded"]);
    }
}

async fn past_events_can_be_replayed(shape: Shape) {
    let pitot = shape.pitot().dags(DAGS).start().await;
    pitot.says(r#"publish orders --id o1 --partition 2026-03-01 --extra {"file":"a.csv"}"#).await;
    pitot.wait_for_runs("audit", 1, "success").await;
    let original = pitot.entry("o1").await;
    let seq = &original["seq"];

    pitot.says(&format!("events replay {seq} --dag audit")).await;
    pitot.wait_for_runs("audit", 2, "success").await;
    assert_eq!(column(list(&pitot.json("events --pending-for join").await), "id"), json!(["o1"]));

    pitot.post(&format!("/api/v1/events/{seq}/replay"), json!({})).await.success();
    let runs = pitot.wait_for_runs("audit", 3, "success").await;
    assert_eq!(column(&runs, "partition"), json!(["2026-03-01", "2026-03-01", "2026-03-01"]));
    assert_eq!(pitot.lines("audited"), ["a.csv"; 3]);
    assert_eq!(list(&pitot.json("events --pending-for join").await).len(), 2);
    assert_eq!(pitot.entry("o1").await, original);

    assert_mentions(&pitot.refuses("events replay 9999").await, &["no event", "9999"]);
    pitot.deliver(event("eu", "e1")).await;
    let seq = pitot.entry("e1").await["seq"].clone();
    assert_mentions(&pitot.refuses(&format!("events replay {seq} --dag audit")).await, &["not triggered by eu"]);
}

async fn an_unjoined_event_expires_on_record_and_with_an_alert(shape: Shape) {
    let hook = StubHttp::start();
    let yaml = "
dag: join
triggered_by: a & b
expire_after: 2s
on_failure: {webhook: {conn: hook}}
tasks: {t: {empty: true}}
";
    let mut pitot = shape.pitot().dags(yaml).conn("hook", &hook.url()).start().await;

    pitot.deliver(event_for("mon", "a", "stale")).await;
    pitot.restart().await;

    let alert = hook.wait_for_requests(1).await[0].json();
    assert_eq!((&alert["kind"], &alert["dag"]), (&json!("expired"), &json!("join")));
    assert_mentions(text(&alert["message"]), &["partition mon", "2s"]);
    let entry = pitot.entry("stale").await;
    assert_mentions(text(&fate_for(&entry, "join")["reason"]), &["expire_after"]);
    assert!((time(&alert["time"]) - time(&entry["stored_at"])).num_seconds() >= 2);

    pitot.deliver(event_for("mon", "b", "too-late")).await;
    assert_eq!(pitot.runs("join").await, Vec::<Value>::new());
}
