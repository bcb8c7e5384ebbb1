//! `config/alerts.yml`, under Prometheus's own tool.

use std::path::Path;
use std::process::Command;

use pitot_integration_tests::{Pitot, eventually_ok, system_program};

use crate::basics::support::output_of;

#[tokio::test]
async fn the_alert_rules_pass_their_unit_tests() {
    let mut promtool = Command::new(system_program("promtool"));
    promtool.args(["test", "rules"]).arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../config/alerts.test.yml"));
    output_of(promtool).await.success();
}

#[tokio::test]
async fn the_alert_rules_name_only_metrics_that_pitot_gives() {
    let rules = include_str!("../../../../config/alerts.yml");
    let words = rules.split(|character: char| !character.is_ascii_lowercase() && character != '_');
    let names = Vec::from_iter(words.filter(|word| word.starts_with("pitot_")));
    assert!(names.contains(&"pitot_healthy"));

    let pitot =
        Pitot::builder().dags("{dataset: files, watch: {file: $ROOT/inbox/*}}").file("inbox/a", "").start().await;
    eventually_ok("every metric of the rules", async || {
        let metrics = pitot.get("/metrics").await.text;
        let series = Vec::from_iter(metrics.lines().filter_map(|line| line.split(['{', ' ']).next()));
        match names.iter().find(|name| !series.contains(*name)) {
            Some(missing) => Err(format!("{missing} is missing")),
            None => Ok(()),
        }
    })
    .await;
}
