//! `pitot schedule`.

use futures::StreamExt;
use pitot_integration_tests::Pitot;
use serde_json::{Value, json};

use super::support::*;

const RECORDED: &str = include_str!("../../../../crates/pitot-model/testdata/schedules.jsonl");

/// Airflow drops an interval where clocks go forward, and fires on the wrong minute on Lord Howe Island.
fn records_a_defect(row: &Value) -> bool {
    match (text(&row["schedule"]), text(&row["start"])) {
        ("*/30 0-3,23 * * *", "2025-03-29T23:30:00Z" | "2025-03-09T05:30:00Z" | "2025-09-07T02:30:00Z") => {
            row["semantics"] == "interval"
        }
        (schedule, start) => (schedule, start) == ("30 * * * *", "2025-10-04T13:00:00Z"),
    }
}

#[tokio::test]
async fn schedules_match_those_recorded_from_airflow() {
    let rows = RECORDED.lines().map(|line| serde_json::from_str::<Value>(line).expect("a row"));
    let rows = Vec::from_iter(rows.filter(|row| !records_a_defect(row)).enumerate());
    assert_eq!(rows.len(), RECORDED.lines().count() - 5);
    let documents = rows.iter().map(|(number, row)| {
        let dag = json!({
            "dag": format!("row{number}"),
            "schedule": row["schedule"],
            "timezone": row["timezone"],
            "start_date": row["start"],
            "timetable": row["semantics"],
            "tasks": {"t": {"empty": true}},
        });
        format!("---\n{dag}\n")
    });
    let pitot = Pitot::builder().dags(&String::from_iter(documents)).build();

    let compare = async |(number, row): &(usize, Value)| {
        assert_eq!(pitot.json(&format!("schedule row{number} --dags dags --count 6")).await, row["runs"], "{row}");
    };
    futures::stream::iter(&rows).for_each_concurrent(2, compare).await;
}

#[tokio::test]
async fn a_fixed_time_fires_once_a_day_through_a_year_of_clock_changes() {
    let yaml = "
for_each: [{dag: paris, zone: Europe/Paris}, {dag: lord_howe, zone: Australia/Lord_Howe}]
dag: ${{ dag }}
schedule: 30 2 * * *
timezone: ${{ zone }}
start_date: 2026-01-01
end_date: 2026-12-31 23:59
tasks: {t: {empty: true}}
";
    let pitot = Pitot::builder().dags(yaml).build();

    for dag in ["paris", "lord_howe"] {
        let runs = pitot.json(&format!("schedule {dag} --count 1000")).await;
        assert_eq!(list(&runs).len(), 365, "{dag}");
        for pair in list(&runs).windows(2) {
            assert_eq!(pair[0]["data_interval_end"], pair[1]["data_interval_start"]);
            let hours = (time(&pair[1]["run_after"]) - time(&pair[0]["run_after"])).num_hours();
            assert!((23..=25).contains(&hours), "{pair:?}");
        }
    }
    let table = pitot.says("schedule paris --after 2026-03-28T12:00 --count 2").await;
    assert_mentions(&table, &["Sun 2026-03-29 03:30 CEST", "Mon 2026-03-30 02:30 CEST"]);
}

#[tokio::test]
async fn once_has_one_run_and_mistakes_are_named() {
    let yaml = "
{dag: once, schedule: '@once', start_date: 2026-03-01, tasks: {t: {empty: true}}}
---
{dag: by_hand, tasks: {t: {empty: true}}}
";
    let broken = "dag: never\nschedule: 0 0 30 2 *\ntasks: {t: {empty: true}}";
    let pitot = Pitot::builder().dags(yaml).file("dags/never.yaml", broken).build();

    assert_eq!(
        column(list(&pitot.json("schedule once --count 5").await), "run_after"),
        json!(["2026-03-01T00:00:00Z"])
    );
    assert_mentions(&pitot.refuses("schedule by_hand").await, &["by_hand has no schedule"]);
    assert_mentions(&pitot.refuses("schedule onse").await, &["no DAG", "once"]);
    assert_mentions(&pitot.refuses("schedule never").await, &["never.yaml:2", "never fires"]);
}
