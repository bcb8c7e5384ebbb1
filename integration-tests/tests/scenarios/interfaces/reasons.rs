//! `why` on the real store, scheduler and triggerer. The engine's simulation tests its reasoning in breadth.

use pitot_integration_tests::{IdentityProvider, Pitot, Shape, on_each_shape};
use serde_json::{Value, json};

use crate::basics::support::assert_mentions;
use crate::scheduling::support::Shorthands;

on_each_shape!(why_follows_a_partition_to_the_task_that_should_have_made_it, why_tells_nothing_of_another_project);

const DAGS: &str = "
dag: load
triggered_by: raw
tasks:
  copy: {bash: 'test {{ ds }} != 2026-12-04 || test -e $ROOT/mended', outlets: [sales]}
  cleanup: {empty: true, after: copy, trigger_rule: all_done}
---
{dag: enrich, triggered_by: sales, tasks: {t: {empty: true, outlets: [enriched]}}}
---
{dag: report, triggered_by: enriched & rates, tasks: {t: {empty: true}}}
---
dag: export
tasks:
  ready: {wait_file: '$ROOT/ready/{{ ds }}'}
  dump: {bash: exit 3, after: ready, outlets: [{dataset: dumps, partition: '{{ macros.ds_add(ds, -1) }}'}]}
---
dag: archive
tasks: {dumped: {wait_dataset: {dataset: dumps, partition: '{{ ds }}'}}}
---
{dag: refresh, tasks: {t: {bash: exit 3, outlets: [totals]}}}
---
{dag: board, triggered_by: totals, tasks: {t: {empty: true}}}
";

async fn explanation(pitot: &Pitot, dag: &str) -> Value {
    pitot.get(&format!("/api/v1/dags/{dag}/why")).await.success().body
}

async fn why_follows_a_partition_to_the_task_that_should_have_made_it(shape: Shape) {
    let pitot = shape.pitot().dags(DAGS).start().await;

    // One day fails behind a cleanup, and the next day goes through.
    let event = |dataset: &str, day: &str| json!({"dataset": dataset, "partition": format!("2026-12-{day}")});
    pitot.publish(json!([event("raw", "04"), event("rates", "04"), event("raw", "05"), event("rates", "05")])).await;
    pitot.wait_for_runs("report", 1, "success").await;
    let why = explanation(&pitot, "report").await;
    let headline = "Upstream, load failed in copy for 2026-12-04";
    assert_eq!(why["headline"], json!({"text": headline, "trouble": "failed", "is_upstream": true}));
    assert_eq!([&why["suspects"][0]["task"], &why["suspects"][0]["partition"]], ["copy", "2026-12-04"]);
    assert_eq!(why["suspects"], pitot.get("/api/v1/lineage?dag=report").await.success().body["suspects"]);
    assert_eq!(pitot.says("why report").await.lines().next(), Some(headline));
    assert_eq!(explanation(&pitot, "enrich").await["headline"]["text"], headline);

    pitot.write("mended", "");
    pitot.publish(event("raw", "04")).await;
    pitot.wait_for_runs("report", 2, "success").await;
    assert_eq!(explanation(&pitot, "report").await["headline"]["text"], "Idle until its next event");

    // Templates give the partition of both the outlet and the wait.
    pitot.trigger("export", json!({"run_id": "r", "logical_date": "2026-12-05"})).await;
    pitot.trigger("archive", json!({"run_id": "r", "logical_date": "2026-12-04"})).await;
    let said = pitot.wait_until_says("why archive r", "ready/2026-12-05").await;
    assert_mentions(&said, &["Upstream, export is waiting in ready for 2026-12-04"]);

    // A date without a partition is made good by an event that somebody publishes.
    pitot.trigger("refresh", json!({"logical_date": "2026-12-04"})).await;
    pitot.wait_for_runs("refresh", 1, "failed").await;
    assert_eq!(explanation(&pitot, "board").await["headline"]["text"], "Upstream, refresh failed for 2026-12-04");
    pitot.publish(json!({"dataset": "totals"})).await;
    pitot.wait_for_runs("board", 1, "success").await;
    assert_eq!(explanation(&pitot, "board").await["suspects"], json!([]));
}

async fn why_tells_nothing_of_another_project(shape: Shape) {
    let sales = "
dag: sell
triggered_by: orders & totals
tasks:
  pooled: {bash: 'true', pool: db}
  booked: {wait_task: {dag: books, match: latest}}
";
    let finance = "
{dag: hidden_sums, tasks: {hidden_task: {bash: exit 3, outlets: [totals]}}}
---
{dag: books, tasks: {hidden_hold: {bash: $ROOT/gate hold, pool: db}}}
";
    let provider = IdentityProvider::start().await;
    let settings = format!(
        "[oidc]\nissuer = '{}'\nclient_id = 'pitot'\n\
         roles = [{{ group = 'sales-viewers', role = 'viewer', projects = ['sales'] }}]\n\
         [projects.sales]\ndags = 'sales'\n[projects.finance]\ndags = 'finance'",
        provider.issuer()
    );
    let builder =
        shape.pitot().file("pitot.toml", &settings).file("sales/a.yaml", sales).file("finance/a.yaml", finance);
    let pitot = builder.env("PITOT_OIDC_CLIENT_SECRET", IdentityProvider::CLIENT_SECRET).start().await;
    provider.set(json!({"redirectUri": format!("{}/", pitot.url()), "people": {"sam": ["sales-viewers"]}})).await;

    pitot.says("pools set db 1").await;
    pitot.trigger("hidden_sums", json!({})).await;
    pitot.trigger("books", json!({"run_id": "hidden_run"})).await;
    pitot.gate("hold").wait_for_arrivals(1).await;
    pitot.wait_for_runs("hidden_sums", 1, "failed").await;
    pitot.publish(json!({"dataset": "orders"})).await;
    pitot.trigger("sell", json!({})).await;
    let whole = pitot.wait_until_says("why sell", "run hidden_run of books is running").await;
    assert_mentions(&whole, &["hidden_sums failed", "held by books/hidden_hold"]);

    let session = provider.sign_in(&pitot.with_token(None), "sam").await.success().body;
    let viewer = pitot.with_token(session["token"].as_str());
    let limited = viewer.get("/api/v1/dags/sell/why").await.success().text;
    assert_mentions(&limited, &["pool db is full", "still lacks totals"]);
    let lineage = viewer.get("/api/v1/lineage?dag=sell").await.success().text;
    assert!(!limited.contains("hidden") && !lineage.contains("hidden"), "{limited}\n{lineage}");
}
