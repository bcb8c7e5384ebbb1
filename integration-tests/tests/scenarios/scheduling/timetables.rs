//! Runs that the clock starts.

use chrono::{DurationRound, TimeDelta, Utc};
use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(
    no_tick_is_lost_or_repeated_by_a_crash,
    an_old_start_date_gives_one_run_or_a_lazy_catch_up,
    a_day_of_missed_minutes_is_counted_before_it_is_run,
);

async fn no_tick_is_lost_or_repeated_by_a_crash(shape: Shape) {
    let start = Utc::now().duration_trunc(TimeDelta::seconds(1)).expect("a whole second");
    let yaml = "
{dag: ticks, schedule: 1s, start_date: START, catchup: true, tasks: {t: {empty: true}}}
---
{dag: once, schedule: '@once', start_date: 2026-03-01, tasks: {t: {empty: true}}}
";
    let mut pitot = shape.pitot().dags(&yaml.replace("START", &json!(start).to_string())).start().await;
    pitot.wait_for_runs("once", 1, "success").await;
    let before = pitot.wait_for_runs("ticks", 1, "success").await.len();

    pitot.crash_and_restart().await;

    for (second, run) in (0..).zip(pitot.wait_for_runs("ticks", before + 2, "success").await) {
        assert_eq!(time(&run["logical_date"]), start + TimeDelta::seconds(second));
        assert_eq!(time(&run["data_interval_end"]), start + TimeDelta::seconds(second + 1));
        assert!(time(&run["created_at"]) >= time(&run["data_interval_end"]), "{run}");
    }
    assert_eq!(column(&pitot.runs("once").await, "logical_date"), json!(["2026-03-01T00:00:00Z"]));
    assert_mentions(&pitot.says("why once").await, &["no more runs"]);
}

/// The number that follows the time in "scheduled runs owed since TIME: NUMBER, …".
fn owed(why: &str) -> usize {
    let number = why.split_once("Z: ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no count of owed runs in {why}"))
}

async fn an_old_start_date_gives_one_run_or_a_lazy_catch_up(shape: Shape) {
    let now = Utc::now();
    let start = now.duration_trunc(TimeDelta::hours(1)).expect("a whole hour") - TimeDelta::days(730);
    let yaml = "
{dag: plain, schedule: '@hourly', start_date: START, tasks: {t: {bash: $ROOT/gate plain}}}
---
dag: eager
schedule: '@hourly'
start_date: START
catchup: true
max_active_runs: 2
tasks: {t: {bash: '$ROOT/gate {{ ts_nodash }}'}}
";
    let pitot = shape.pitot().dags(&yaml.replace("START", &json!(start).to_string())).start().await;

    let runs = pitot.wait_for_runs("plain", 1, "running").await;
    assert_eq!(runs.len(), 1);
    assert!(time(&runs[0]["data_interval_end"]) > now - TimeDelta::hours(1), "{runs:?}");

    assert_eq!(pitot.wait_for_runs("eager", 2, "running").await.len(), 2);
    assert!(owed(&pitot.says("why eager").await) >= 730 * 24 - 2);
    let gate = |hour| pitot.gate(&(start + TimeDelta::hours(hour)).format("%Y%m%dT%H%M%S").to_string());
    gate(0).open();
    gate(2).wait_for_arrivals(1).await;
    assert_eq!(column(&pitot.runs("eager").await, "state"), json!(["success", "running", "running"]));

    let gives_the_count = |line: &str| line.contains("eager") && (line.contains("17520") || line.contains("17521"));
    for output in [pitot.says("check dags").await, pitot.log()] {
        assert!(output.lines().any(gives_the_count), "{output}");
    }
}

async fn a_day_of_missed_minutes_is_counted_before_it_is_run(shape: Shape) {
    let yaml = "
for_each: [{dag: plain, catchup: false}, {dag: eager, catchup: true}]
dag: ${{ dag }}
tasks: {t: {bash: $ROOT/gate work}}
";
    let pitot = shape.pitot().dags(yaml).start().await;
    pitot.says("dags pause plain").await;
    pitot.says("dags pause eager").await;
    // A paused DAG whose start is yesterday is in the same state as one that has been paused for a day.
    let now = Utc::now();
    let start = now.duration_trunc(TimeDelta::minutes(1)).expect("a whole minute") - TimeDelta::days(1);
    let schedule = format!("schedule: '* * * * *'\nstart_date: {}\n", json!(start));
    pitot.write("dags/main.yaml", &[yaml, &schedule, "catchup: ${{ catchup }}\n"].concat());

    assert!(owed(&pitot.wait_until_says("why eager", "owed").await) >= 1440);
    assert_eq!(pitot.json("runs").await, json!([]));
    assert!(pitot.json("dags unpause eager").await["owed_runs"].as_u64() >= Some(1440));
    assert_mentions(&pitot.says("dags unpause plain").await, &["1 scheduled run to make up"]);

    pitot.gate("work").wait_for_arrivals(2).await;
    let plain = pitot.runs("plain").await;
    let eager = pitot.runs("eager").await;
    assert_eq!((plain.len(), eager.len()), (1, 1));
    assert!(time(&plain[0]["data_interval_end"]) > now - TimeDelta::minutes(1));
    assert_eq!(time(&eager[0]["logical_date"]), start);
}

#[tokio::test]
async fn catching_up_follows_the_time_zone_and_stops_at_the_end_date() {
    let yaml = "
for_each: [interval, trigger]
dag: ${{ item }}
schedule: '@daily'
timezone: Europe/Berlin
timetable: ${{ item }}
start_date: 2025-03-29
end_date: 2025-03-31
catchup: true
tasks:
  t:
    bash: echo {{ data_interval_start }} {{ data_interval_end }} >> $ROOT/${{ item }}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    for dag in ["interval", "trigger"] {
        assert_eq!(pitot.wait_for_runs(dag, 3, "success").await.len(), 3);
        assert_mentions(&pitot.says(&format!("why {dag}")).await, &["no more runs"]);
    }
    let midnights = ["28 23", "29 23", "30 22", "31 22"].map(|time| format!("2025-03-{time}:00:00+00:00"));
    assert_eq!(pitot.lines("interval"), Vec::from_iter(midnights.windows(2).map(|pair| pair.join(" "))));
    assert_eq!(pitot.lines("trigger"), Vec::from_iter(midnights[..3].iter().map(|time| format!("{time} {time}"))));
}
