//! What tasks hand to each other, and what a team adds to Airflow.

use serde_json::json;

use super::super::support::*;
use super::team;

#[tokio::test]
async fn xcoms_secrets_mapping_branches_and_datasets_work() {
    let pitot = team("data").conn("dwh", "postgres://loader:open-sesame@warehouse.invalid/shop").start().await;
    for dag in ["xcoms", "mapping", "branching", "producer"] {
        pitot.begin(dag, "r").await;
    }

    let xcoms = pitot.ended("xcoms", "r").await;
    assert_succeeded(&xcoms);
    assert_eq!(xcoms["tasks"]["secrets"]["output"], "warehouse.invalid");
    assert_eq!(xcoms["tasks"]["typed"]["output"]["price"], json!("1.1"));
    assert_mentions(&pitot.logs("xcoms", "r", "secrets").await, &["the password is ***"]);
    assert_eq!(pitot.says("variables get mark").await.trim(), "7");

    let mapping = pitot.ended("mapping", "r").await;
    assert_succeeded(&mapping);
    let skipped = ["each.large[0]", "each.odd[1]", "each.small[1]", "each.small[2]"];
    assert_eq!(tasks_in(&mapping, "skipped"), skipped);

    let branching = pitot.ended("branching", "r").await;
    assert_succeeded(&branching);
    assert_eq!(tasks_in(&branching, "skipped"), ["far", "near", "right"]);

    assert_succeeded(&pitot.ended("producer", "r").await);
    pitot.wait_for_runs("consumer", 1, "success").await;
    pitot.wait_for_runs("follower", 1, "success").await;
}

#[tokio::test]
async fn a_teams_settings_backends_policies_and_plugins_apply() {
    let pitot = team("extended").env("PYTHONPATH", "$ROOT/config").start().await;
    pitot.says("variables set greeting hello").await;
    pitot.says("variables set region hidden-by-the-backend").await;

    assert_succeeded(&pitot.run_once("extended").await);

    assert_mentions(&pitot.logs("extended", "r", "names").await, &["the key is ***"]);
    pitot.wait_until_says("dags problems", "untagged has no tags").await;
}
