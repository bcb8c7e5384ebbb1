//! The examples, each run as its README says.

use std::collections::BTreeMap;

use pitot_integration_tests::{Pitot, PitotBuilder, Postgres, S3, on_each_s3};
use serde_json::{Value, json};

use super::database::{joined, query_sqlite};
use super::support::*;

fn example(name: &str) -> PitotBuilder {
    Pitot::builder().copy(&format!("examples/{name}"), ".")
}

#[tokio::test]
async fn their_definitions_have_no_problems() {
    for name in ["warehouse", "hourly-and-daily", "cron-pair", "music-etl"] {
        assert_eq!(example(name).build().json("check dags").await["problems"], json!([]), "{name}");
    }
}

#[tokio::test]
async fn warehouse_never_pairs_a_rerun_with_another_day() {
    let mut pitot =
        example("warehouse").conn("shop", "sqlite://$ROOT/shop.db").conn("dwh", "sqlite://$ROOT/warehouse.db").build();
    let shop = pitot.path("shop.db");
    let warehouse = pitot.path("warehouse.db");
    let revenue = async || query_sqlite(&warehouse, "select * from daily_revenue order by 1, 2").await;
    pitot.says("run setup").await;
    pitot.start().await;

    pitot.says("publish shop.orders --partition 2026-03-01").await;
    pitot.says("publish shop.customers --partition 2026-03-01").await;
    pitot.wait_for_runs("snapshot", 1, "success").await;
    let first_day = ["2026-03-01|DE|store|1|9900", "2026-03-01|FR|web|2|4000"];
    assert_eq!(revenue().await, first_day);

    query_sqlite(&shop, "update orders set cents = 990 where id = 103").await;
    pitot.says("runs clear stage_orders latest").await;
    pitot
        .wait_until_says("why star", "pending for partition 2026-03-01: dwh.lookups (1); still lacks stage.customers")
        .await;
    pitot.says("publish shop.customers --partition 2026-03-02").await;
    pitot
        .wait_until_says("why star", "pending for partition 2026-03-02: stage.customers (1); still lacks dwh.lookups")
        .await;
    assert_eq!(pitot.runs("star").await.len(), 1);

    pitot.says("publish shop.orders --partition 2026-03-02").await;
    pitot.wait_for_runs("snapshot", 2, "success").await;
    let second_day = ["2026-03-02|BE|web|1|700", "2026-03-02|DE|store|1|1100", "2026-03-02|IE|app|1|4200"];
    assert_eq!(revenue().await, [&first_day[..], &second_day].concat());

    pitot
        .says(&format!("runs clear stage_customers {}", text(&pitot.runs("stage_customers").await[0]["run_id"])))
        .await;
    pitot.wait_for_runs("snapshot", 3, "success").await;
    assert_eq!(revenue().await, [&["2026-03-01|DE|store|1|990", first_day[1]][..], &second_day].concat());
    let joined_days =
        Value::from_iter(pitot.runs("star").await.iter().map(|run| column(list(&run["events"]), "partition")));
    assert_eq!(
        joined_days,
        json!([["2026-03-01", "2026-03-01"], ["2026-03-02", "2026-03-02"], ["2026-03-01", "2026-03-01"]])
    );
}

#[tokio::test]
async fn hourly_files_wait_for_their_own_days_rates() {
    let pitot = example("hourly-and-daily").start().await;
    let land = |name: &str| pitot.write(&format!("inbox/{name}.csv"), &pitot.read(&format!("samples/{name}.csv")));
    let sales = async || query_sqlite(&pitot.path("sales.db"), "select * from sales order by id").await;

    ["sales-2026-03-01T09", "sales-2026-03-01T10", "sales-2026-03-02T09"].into_iter().for_each(land);
    pitot.wait_for_runs("convert_sales", 3, "queued").await;
    assert_mentions(&pitot.says("why convert_sales").await, &["requires an event of fx.rates"]);

    land("rates-2026-03-01");
    pitot.wait_for_runs("convert_sales", 2, "success").await;
    assert_eq!(sales().await, ["2026-03-01T09|1|9000", "2026-03-01T09|2|1200", "2026-03-01T10|3|1791"]);
    assert_eq!(
        column(list(&pitot.json("runs convert_sales --status queued").await), "partition"),
        json!(["2026-03-02T09"])
    );

    land("rates-2026-03-02");
    pitot.wait_for_runs("convert_sales", 3, "success").await;
    assert_eq!(sales().await[3..], ["2026-03-02T09|4|9500", "2026-03-02T09|5|2300"]);
}

#[tokio::test]
async fn each_report_of_the_cron_pair_waits_for_its_own_nightly_run() {
    let pitot = example("cron-pair").start().await;

    pitot.says("backfill report --from 2026-03-01 --to 2026-03-02 --detach").await;
    pitot.wait_until_says("waits", "2026-03-01T05:45").await;
    pitot.wait_until_says("waits", "2026-03-02T05:45").await;
    pitot.says("backfill nightly --from 2026-03-02 --to 2026-03-02").await;
    assert_eq!(pitot.wait_for_lines("out/report-2026-03-02.txt", 1).await, ["Orders on 2026-03-02: 2"]);
    assert_eq!(pitot.runs("report").await[0]["state"], "running");

    pitot.says("backfill nightly --from 2026-03-01 --to 2026-03-02").await;
    assert_eq!(pitot.wait_for_lines("out/report-2026-03-01.txt", 1).await, ["Orders on 2026-03-01: 1"]);
    pitot.wait_for_runs("report", 2, "success").await;
}

async fn generate_music(pitot: &Pitot, s3: &S3) {
    let mut command = tokio::process::Command::new("python3");
    command.args("generate.py --start 2026-03-01T00 --hours 6 --seed 7".split(' ')).current_dir(pitot.path("."));
    command.env("AWS_ENDPOINT_URL", s3.url()).env("no_proxy", "*");
    command.env("AWS_ACCESS_KEY_ID", S3::ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", S3::SECRET_KEY);
    let output = command.output().await.expect("run python3");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

async fn records(s3: &S3, key: &str) -> Vec<Value> {
    let object = s3.client().get_object().bucket("music").key(key).send().await.expect("get an object");
    let bytes = object.body.collect().await.expect("read an object").to_vec();
    serde_json::Deserializer::from_slice(&bytes).into_iter().map(|record| record.expect("a line of JSON")).collect()
}

async fn assert_star_holds(warehouse: &Postgres, songs: &[Value], plays: &[Value]) {
    let fact = |play: &Value| {
        let song = songs.iter().find(|song| song["song_id"] == play["song_id"]).expect("a known song");
        let cells =
            [&play["play_id"], &play["user_name"], &song["title"], &song["artist_name"], &play["city"]].map(text);
        format!("{}|{}", cells.join("|"), time(&play["played_at"]).format("%F|%-H"))
    };
    let star = "select play_id, users.name, title, artists.name, city, day, hour from songplays
        join artists using (artist_id) join users using (user_id) join songs using (song_id) join times using (played_at)";
    assert_eq!(sorted(joined(warehouse.rows(star).await)), sorted(plays.iter().map(fact)));

    let last_levels = BTreeMap::from_iter(plays.iter().map(|play| (play["user_id"].as_u64(), text(&play["level"]))));
    let levels = warehouse.rows("select level from users order by user_id").await.concat();
    assert_eq!(levels, Vec::from_iter(last_levels.into_values()));
}

on_each_s3!(music_etl_backfills_a_star_schema_and_keeps_a_bad_hour_out);

async fn music_etl_backfills_a_star_schema_and_keeps_a_bad_hour_out(s3: S3) {
    let warehouse = Postgres::start().await;
    let mut pitot = example("music-etl").conn("lake", &s3.conn_uri()).conn("dwh", &warehouse.url()).build();
    generate_music(&pitot, &s3).await;
    let songs = records(&s3, "catalog/songs.jsonl").await;
    let mut hours = Vec::new();
    for hour in 0..6 {
        hours.push(records(&s3, &format!("plays/2026/03/01/{hour:02}.jsonl")).await);
    }
    assert!(hours.iter().all(|plays| plays.len() >= 80));
    let mut stray = hours[2][0].clone();
    stray["song_id"] = json!(4711);
    s3.put("music", "plays/2026/03/01/02.jsonl", stray.to_string()).await;
    pitot.start().await;

    let backfill = "backfill load_plays --from 2026-03-01T00:00 --to 2026-03-01T05:00";
    assert_mentions(&pitot.exec(backfill).await.exit_code(1).stdout, &["5 success, 1 failed"]);
    let failed = pitot.json("runs load_plays --status failed").await;
    assert_failed(&pitot.run("load_plays", text(&failed[0]["run_id"])).await, "checks.known_songs", &["4711"]);
    assert_star_holds(&warehouse, &songs, &[&hours[..2], &hours[3..]].concat().concat()).await;

    generate_music(&pitot, &s3).await;
    for mode in ["failed", "completed"] {
        pitot.says(&format!("{backfill} --reprocess {mode}")).await;
        assert_star_holds(&warehouse, &songs, &hours.concat()).await;
    }
}
