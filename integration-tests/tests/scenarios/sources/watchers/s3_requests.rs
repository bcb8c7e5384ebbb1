//! What a watch costs its bucket and the store.

use pitot_integration_tests::{Postgres, Request, S3, on_each_s3};

use crate::sources::support::*;

on_each_s3!(markers_are_found_without_reading_part_files);

async fn markers_are_found_without_reading_part_files(s3: S3) {
    let yaml = "
dataset: spark
watch:
  s3: {key: s3://lake/out/*/_SUCCESS, match: glob, conn: lake}
  partition: out/([^/]+)/
  poke_interval: 100ms
";
    let (builder, proxy) = proxied_lake(&s3).await;
    s3.put_many("lake", (0..30).map(|part| format!("out/{}/part-{part}", ["eu", "us", "apac"][part % 3]))).await;
    let pitot = builder.dags(yaml).start().await;
    let watch = Watch::started(&pitot, "spark").await;
    proxy.take_requests();

    s3.put_many("lake", ["out/us/_SUCCESS", "out/eu/deeper/_SUCCESS", "out/_temporary/_SUCCESS"]).await;
    watch.assert_keys(&["out/us/_SUCCESS"]).await;
    assert_eq!(watch.events(1).await[0]["partition"], "us");
    for request in proxy.requests().into_iter().filter(Request::is_listing) {
        assert_eq!([request.param("prefix"), request.param("delimiter")], [Some("out/".into()), Some("/".into())]);
    }
}

#[tokio::test]
async fn every_page_is_read_and_counted_in_the_requests_a_day() {
    let yaml = "
dataset: orders
watch: {s3: {key: s3://lake/in/, conn: lake}, poke_interval: 1h, existing: emit}
";
    let s3 = S3::in_process();
    let (builder, proxy) = proxied_lake(&s3).await;
    s3.put_many("lake", (0..1_001).map(|number| format!("in/{number}"))).await;
    let pitot = builder.dags(yaml).start().await;

    let status = Watch::of(&pitot, "orders").status_where("a round", |status| status["state"] == "watching").await;
    assert_eq!(proxy.count(Request::is_listing), 2);
    assert_eq!(status["requests_per_day"], 48);
    assert_mentions(&pitot.cli(&["datasets"]).await.success().stdout, &["1001 events", "48 requests a day"]);
}

#[tokio::test]
async fn an_unchanged_listing_writes_nothing() {
    let yaml = "
dataset: orders
watch: {s3: {key: s3://lake/in/, conn: lake}, poke_interval: 50ms, partition: (\\d+)}
";
    let s3 = S3::in_process();
    let store = Postgres::start().await;
    let pitot = lake(&s3).await.db(&store.create_role("pitot", "secret").await).dags(yaml).start().await;
    let watch = Watch::started(&pitot, "orders").await;
    let writes = || {
        let of_any_kind = ["INSERT INTO ", "UPDATE ", "DELETE FROM "].map(|verb| store.times_run(&format!(": {verb}")));
        of_any_kind.iter().sum::<usize>() - store.times_run(": UPDATE lease")
    };
    let at_first = writes();
    s3.put_many("lake", ["in/1", "in/2", "in/no-partition"]).await;
    watch.assert_keys(&["in/1", "in/2"]).await;

    let settled = writes();
    assert!(settled > at_first);
    for _ in 0..3 {
        watch.after_a_round().await;
    }
    assert_eq!(writes(), settled);
}
