//! The provider's plugin, listener and watcher. Most of the checks are in `testdata/provider/link`.

use std::path::Path;

use pitot_integration_tests::{Airflow, AirflowBuilder, AirflowRelease, Pitot, eventually_ok, provider_path};
use serde_json::json;

use super::support::*;

const WATCHING: &str = "
from airflow.sdk import AssetWatcher
from airflow_provider_pitot.watcher import PitotDatasetTrigger
for name in ['orders', 'misnamed']:
    watcher = AssetWatcher(name='pitot', trigger=PitotDatasetTrigger('orders'))
    with DAG(name, schedule=Asset(name, watchers=[watcher])):
        @task
        def show(triggering_asset_events):
            for events in triggering_asset_events.values():
                note(*(event.extra['payload']['extra'] for event in events))
        show()
";

async fn check_link(airflow: AirflowBuilder) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/provider/link");
    airflow.env("PYTHONPATH", &provider_path().to_string_lossy()).run_script(&script).await;
}

#[tokio::test]
async fn the_plugin_keeps_its_promises_on_airflow_2() {
    check_link(Airflow::builder(AirflowRelease::Two)).await;
}

#[tokio::test]
async fn the_plugin_keeps_its_promises_on_airflow_3() {
    let pitot = Pitot::builder().start().await;
    let uri = pitot.url().replacen("http://", &format!("http://:{}@", Pitot::TOKEN), 1);
    check_link(Airflow::builder(AirflowRelease::Three).conn("pitot_real", &uri)).await;
}

#[tokio::test]
async fn inside_pitot_a_watcher_of_pitot_is_its_dataset() {
    let pitot = project(WATCHING).env("PYTHONPATH", &provider_path().to_string_lossy()).start().await;
    wait_for_tasks(&pitot, "orders", &["show"]).await;
    eventually_ok("the misnamed asset to be refused", async || {
        let problems = pitot.try_get("/api/v1/problems").await?.to_string();
        if problems.contains("on an asset with another name, misnamed") { Ok(()) } else { Err(problems) }
    })
    .await;

    pitot.publish(json!({"dataset": "orders", "extra": {"rows": 3}})).await;
    pitot.wait_for_runs("orders", 1, "success").await;
    assert_eq!(pitot.lines("out"), ["{'rows': 3}"]);
    let datasets = pitot.get("/api/v1/datasets").await.body;
    assert!(list(&datasets["items"]).iter().all(|dataset| dataset["watch"].is_null()), "{datasets}");
}
