//! Running a DAG for past dates. An `end_date` keeps the schedule itself from adding a run at midnight.

use std::fs::{self, File};
use std::process::Stdio;

use pitot_integration_tests::{Pitot, Shape, eventually, in_time, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(reprocess_modes_choose_which_runs_go_again, a_backfill_outlives_a_restart_until_it_is_cancelled);

const DAILY: &str = "
dag: daily
schedule: '@daily'
end_date: 2026-03-31
params: {label: plain}
tasks:
  load:
    bash: |
      echo {{ ds }} {{ params.label }} >> $ROOT/out
      test ! -e $ROOT/broken-{{ ds }}
";

async fn reprocess_modes_choose_which_runs_go_again(shape: Shape) {
    let pitot = shape.pitot().dags(DAILY).file("broken-2026-03-02", "").start().await;
    let three_days = "backfill daily --from 2026-03-01 --to 2026-03-03 --max-active-runs 1";
    let four_days = "backfill daily --from 2026-03-01 --to 2026-03-04 --max-active-runs 1";

    let plan = pitot.says(&format!("{three_days} --dry-run")).await;
    assert_mentions(&plan, &["2026-03-01T00:00:00Z", "2026-03-03T00:00:00Z", "3 runs to make"]);
    assert_eq!(pitot.runs("daily").await.len(), 0);

    assert_mentions(&pitot.exec(three_days).await.exit_code(1).stdout, &["2 success", "1 failed"]);
    assert_eq!(pitot.lines("out"), ["2026-03-01 plain", "2026-03-02 plain", "2026-03-03 plain"]);
    assert_mentions(&pitot.says(three_days).await, &["0 runs to make", "3 left alone", "--reprocess"]);

    for (mode, actions) in [
        ("none", ["leave", "leave", "leave", "create"]),
        ("failed", ["leave", "rerun", "leave", "create"]),
        ("completed", ["rerun", "rerun", "rerun", "create"]),
    ] {
        let plan = pitot.json(&format!("{four_days} --reprocess {mode} --dry-run")).await;
        assert_eq!(column(list(&plan["dates"]), "action"), json!(actions), "{mode}");
    }

    pitot.remove("broken-2026-03-02");
    pitot.remove("out");
    assert_eq!(pitot.json(&format!("{four_days} --reprocess failed")).await["runs"], json!({"success": 2}));
    assert_eq!(pitot.lines("out"), ["2026-03-02 plain", "2026-03-04 plain"]);

    pitot.remove("out");
    pitot.says(&format!(r#"{three_days} --reprocess completed --backwards --conf {{"label":"again"}}"#)).await;
    assert_eq!(pitot.lines("out"), ["2026-03-03 again", "2026-03-02 again", "2026-03-01 again"]);
    assert_eq!(column(&pitot.runs("daily").await, "state"), json!(["success", "success", "success", "success"]));
}

async fn a_backfill_outlives_a_restart_until_it_is_cancelled(shape: Shape) {
    let yaml = "
dag: daily
schedule: '@daily'
end_date: 2026-03-31
tasks:
  input: {wait_dataset: {dataset: input, partition: '{{ ds }}'}}
";
    let mut pitot = shape.pitot().dags(yaml).start().await;
    let request = json!({"from": "2026-03-01", "to": "2026-03-05", "max_active_runs": 2});
    let plan = pitot.post("/api/v1/dags/daily/backfills", request.clone()).await.success().body;
    assert_eq!(plan["create"], 5);
    let id = &plan["id"];
    let path = format!("/api/v1/backfills/{}", plan["id"]);

    pitot.crash_and_restart().await;
    pitot.publish(event_for("2026-03-01", "input", "i1")).await;
    let progress = json!({"queued": 2, "running": 2, "success": 1});
    eventually("the third day to start", async || (pitot.get(&path).await.body["runs"] == progress).then_some(()))
        .await;
    assert_mentions(&pitot.says("backfill list").await, &["daily", "2 queued, 2 running, 1 success"]);
    assert_eq!(pitot.post("/api/v1/dags/daily/backfills", request).await.status, 409);

    pitot.trigger("daily", json!({"run_id": "by_hand", "logical_date": "2026-04-01"})).await;
    pitot.wait_for_run("daily", "by_hand", "running").await;
    assert_mentions(&pitot.says(&format!("backfill cancel {id} --dry-run")).await, &["would have cancelled 4 runs"]);
    assert_eq!(pitot.get(&path).await.body["runs"], progress);
    assert_mentions(&pitot.says(&format!("backfill cancel {id}")).await, &["cancelled 4 runs"]);

    pitot.restart().await;
    assert_eq!(pitot.get(&path).await.body["runs"], json!({"success": 1, "failed": 4}));
    assert_eq!(pitot.run("daily", "by_hand").await["state"], "running");
}

#[tokio::test]
async fn a_watched_backfill_that_is_cancelled_exits_with_a_failure() {
    let yaml = "{dag: daily, schedule: '@daily', end_date: 2026-03-31, tasks: {t: {bash: $ROOT/gate work}}}";
    let pitot = Pitot::builder().dags(yaml).start().await;
    let watching = pitot.spawn(&["backfill", "daily", "--from", "2026-03-01", "--to", "2026-03-12"]);

    pitot.gate("work").wait_for_arrivals(10).await;
    let backfill = pitot.json("backfill list").await[0].clone();
    assert_eq!(backfill["runs"], json!({"queued": 2, "running": 10}));
    pitot.post(&format!("/api/v1/backfills/{}/cancel", backfill["id"]), json!({})).await.success();

    assert_mentions(&watching.wait().await.exit_code(1).text(), &["12 runs to make", "12 cancelled"]);
    eventually("the tasks to die", async || (pitot.gate("work").waiting() == 0).then_some(())).await;
}

#[tokio::test]
async fn dates_are_in_the_dags_time_zone_and_bad_ranges_are_refused() {
    let yaml = "
{dag: tokyo, schedule: '@daily', timezone: Asia/Tokyo, tasks: {t: {empty: true}}}
---
{dag: morning, schedule: '45 6 * * *', tasks: {t: {empty: true}}}
---
{dag: minutely, schedule: '* * * * *', tasks: {t: {empty: true}}}
---
{dag: ordered, schedule: '@daily', tasks: {t: {empty: true, depends_on_past: true}}}
---
{dag: on_data, triggered_by: orders, tasks: {t: {empty: true}}}
";
    let pitot = Pitot::builder().dags(yaml).start().await;

    let plan = pitot.json("backfill tokyo --from 2026-03-01 --to 2026-03-02 --dry-run").await;
    assert_eq!(column(list(&plan["dates"]), "logical_date"), json!(["2026-02-28T15:00:00Z", "2026-03-01T15:00:00Z"]));

    for (arguments, cause) in [
        ("tokyo --from 2026-03-02 --to 2026-03-01", "after its end"),
        ("tokyo --from 2199-01-01 --to 2199-01-02", "no ended interval"),
        ("tokyo --from yesterday --to 2026-03-01", "yesterday"),
        ("tokyo --from 2026-03-01 --to 2026-03-01 --max-active-runs 0", "at least 1"),
        ("minutely --from 2025-01-01 --to 2026-01-01", "100000"),
        ("ordered --from 2026-03-01 --to 2026-03-02", "depends on the past"),
        ("on_data --from 2026-03-01 --to 2026-03-02", "no periodic schedule"),
        ("cancel 999", "no backfill 999"),
        ("morning --from 2026-03-01 --to 2026-03-01T06:00", "2026-03-01T06:45:00Z"),
    ] {
        assert_mentions(&pitot.refuses(&format!("backfill {arguments}")).await, &[cause]);
    }
    assert_eq!(pitot.json("backfill list").await, json!([]));
}

#[tokio::test]
async fn a_terminal_shows_a_progress_bar() {
    let yaml = "{dag: daily, schedule: '@daily', end_date: 2026-03-31, tasks: {t: {bash: '$ROOT/gate {{ ds }}'}}}";
    let pitot = Pitot::builder().dags(yaml).env("TERM", "xterm").start().await;
    let backfill = pitot.command(&["backfill", "daily", "--from", "2026-03-01", "--to", "2026-03-02"]);
    let mut terminal = tokio::process::Command::new("python3");
    terminal
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .arg(backfill.get_program())
        .args(backfill.get_args());
    terminal.envs(backfill.get_envs().filter_map(|(name, value)| Some((name, value?))));
    terminal.stdin(Stdio::null()).stdout(File::create(pitot.path("screen")).expect("make a file"));
    let mut terminal = terminal.kill_on_drop(true).spawn().expect("run python3");
    let shows =
        |text: &str| String::from_utf8_lossy(&fs::read(pitot.path("screen")).ok()?).contains(text).then_some(());

    pitot.gate("2026-03-01").open();
    eventually("the bar to be half full", async || shows("1/2")).await;
    pitot.gate("2026-03-02").open();

    in_time("the backfill's end", terminal.wait()).await.expect("wait for python3");
    assert!(shows("has ended: 2 success").is_some());
}
