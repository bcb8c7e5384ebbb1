//! Triggerers split their work, and take over each other's.

use std::collections::BTreeSet;

use pitot_integration_tests::{CountingProxy, Pitot, S3, Signal, eventually};
use serde_json::json;

use super::support::*;

/// The number is so large that each of two triggerers gets some work, except for one chance in a billion.
const PLACES: usize = 32;
const FILE_WAITS: &str = r#"pitot_waits{source="file"}"#;
const WATCHING: &str = r#"pitot_watchers{source="file",state="watching"}"#;

/// A DAG that waits for `flags/N`, each with an outlet, and a watcher on each `in/N`.
fn waits_and_watchers() -> String {
    let wait =
        |number| format!("  t{number}: {{wait_file: $ROOT/flags/{number}, poke_interval: 100ms, outlets: [orders]}}\n");
    let watch = |number| {
        format!(
            "---\n{{dataset: d{number}, watch: {{file: $ROOT/in/{number}/*, poke_interval: 200ms, existing: emit}}}}\n"
        )
    };
    format!("dag: waits\ntasks:\n{}", String::from_iter((0..PLACES).map(wait).chain((0..PLACES).map(watch))))
}

/// Waits until both triggerers know of each other and have split the work.
async fn settle(pair: [&Pitot; 2]) {
    // A watcher is broken until its folder exists.
    (0..PLACES).for_each(|number| pair[0].write(&format!("in/{number}/.keep"), ""));
    for series in [FILE_WAITS, WATCHING] {
        eventually("both to have a share", async || {
            (!wait_for_sum(&pair, series, PLACES).await.contains(&0)).then_some(())
        })
        .await;
    }
}

fn create_all_files(cluster: &Cluster, name: &str) {
    for number in 0..PLACES {
        cluster.write(&format!("flags/{number}"), "");
        cluster.write(&format!("in/{number}/{name}"), "data");
    }
}

/// Checks that each wait has caused one event, and each watcher one for each of `files`.
async fn assert_all_once(cluster: &Cluster, run_id: &str, files: usize) {
    wait_for_end(cluster, "waits", run_id, "success").await;
    let counts = eventually("an event for every file", async || {
        let counts =
            Vec::from_iter(items(cluster, "datasets").await.into_iter().map(|dataset| dataset["events"].clone()));
        counts.iter().all(|count| count.as_u64() >= Some(files as u64)).then_some(counts)
    });
    assert_eq!(counts.await, [vec![json!(files); PLACES], vec![json!(PLACES)]].concat());
}

#[tokio::test]
async fn each_bucket_and_database_is_asked_by_one_triggerer_only() {
    let s3 = S3::in_process();
    let mut yaml = "dag: waits\ndefault_args: {poke_interval: 200ms}\ntasks:\n".to_owned();
    for number in 0..PLACES {
        s3.create_bucket(&format!("bucket{number}")).await;
        yaml +=
            &String::from_iter((0..3).map(|key| {
                format!("  s{number}_{key}: {{wait_s3: {{conn: lake, key: s3://bucket{number}/in/{key}}}}}\n")
            }));
        yaml += &format!("  q{number}: {{wait_sql: {{conn: dwh, query: select 0}}}}\n");
    }
    let cluster = Cluster::start(&yaml).await;
    let proxies = [(); 2].map(|()| CountingProxy::start(s3.url()));
    let [one, other] = proxies.each_ref().map(|proxy| {
        cluster
            .role("triggerer")
            .conn("lake", &S3::conn_uri_via(&proxy.url()))
            .conn("dwh", &cluster.postgres().url())
            .start()
    });
    let (one, other) = tokio::join!(one, other);
    wait_for_sum(&[&one, &other], "pitot_triggerers", 4).await;

    cluster.trigger("waits", json!({})).await;
    let buckets = eventually("a request to every bucket", async || {
        let bucket = |request: pitot_integration_tests::Request| request.path.split('/').nth(1).map(str::to_owned);
        let buckets =
            proxies.each_ref().map(|proxy| BTreeSet::from_iter(proxy.requests().into_iter().flat_map(bucket)));
        (buckets[0].union(&buckets[1]).count() == PLACES).then_some(buckets)
    })
    .await;
    assert!(buckets[0].is_disjoint(&buckets[1]) && !buckets.iter().any(BTreeSet::is_empty), "{buckets:?}");
    wait_for_sum(&[&one, &other], r#"pitot_waits{source="s3"}"#, 3 * PLACES).await;
    assert_eq!(sorted(wait_for_sum(&[&one, &other], r#"pitot_waits{source="sql"}"#, PLACES).await), [0, PLACES]);
    wait_for_sum(&[&one, &other], r#"pitot_checks{source="sql"}"#, 1).await;

    eventually("every wait to explain itself", async || {
        let waits = items(&cluster, "waits?limit=1000").await;
        (waits.len() == 4 * PLACES && waits.iter().all(|wait| wait["last_seen"].is_string())).then_some(())
    })
    .await;
}

#[tokio::test]
async fn work_moves_as_triggerers_join_die_and_stop() {
    let cluster = Cluster::start(&waits_and_watchers()).await;
    let mut first = short_lived(cluster.role("triggerer")).start().await;
    let run_id = cluster.trigger("waits", json!({})).await;
    first.wait_for_metric(FILE_WAITS, PLACES).await;
    (0..PLACES).for_each(|number| cluster.write(&format!("in/{number}/early"), "data"));

    let second = short_lived(cluster.role("triggerer")).start().await;
    settle([&first, &second]).await;
    first.kill9().await;
    second.wait_for_metric(FILE_WAITS, PLACES).await;

    // The triggerer's lease would outlast the scenario, so its expiry cannot be what moves the work.
    let mut third = cluster.role("triggerer").start().await;
    settle([&second, &third]).await;
    assert!(third.terminate().await.success());
    create_all_files(&cluster, "late");
    assert_all_once(&cluster, &run_id, 2).await;
}

#[tokio::test]
async fn what_a_triggerer_saw_after_its_lease_ended_does_nothing() {
    // Only the doomed triggerer sees these variables, with which its waits are met and its watchers see a value.
    let wait =
        |number| format!("  t{number}: {{wait_file: '{{{{ var.value.folder }}}}/{number}', poke_interval: 100ms}}\n");
    let watch = |number| {
        format!(
            "---\n{{dataset: d{number}, watch: {{sql: {{conn: dwh, query: select value from seen}}, poke_interval: 100ms}}}}\n"
        )
    };
    let yaml =
        format!("dag: waits\ntasks:\n{}", String::from_iter((0..PLACES).map(wait).chain((0..PLACES).map(watch))));
    let cluster = Cluster::start(&yaml).await;
    let mut views = Vec::new();
    for schema in ["doomed", "peer"] {
        cluster
            .postgres()
            .execute(&format!("CREATE SCHEMA {schema}; CREATE TABLE {schema}.seen AS SELECT 0 AS value"))
            .await;
        let url = cluster.postgres().create_role(schema, "password").await;
        views.push(
            short_lived(cluster.role("triggerer"))
                .env("PITOT_VAR_FOLDER", &format!("$ROOT/{schema}"))
                .conn("dwh", &url),
        );
    }
    let link = cluster.link_to_nats().await;
    let (peer, doomed) = tokio::join!(views.remove(1).start(), views.remove(0).nats(&link.address()).start());
    let run_id = cluster.trigger("waits", json!({})).await;
    for series in [FILE_WAITS, r#"pitot_watchers{source="sql",state="watching"}"#] {
        eventually("both to have a share", async || {
            (!wait_for_sum(&[&doomed, &peer], series, PLACES).await.contains(&0)).then_some(())
        })
        .await;
    }

    // The cut-off triggerer's results pile up in the link, and arrive long after its peer has taken over its share.
    link.stall();
    (0..PLACES).for_each(|number| cluster.write(&format!("doomed/{number}"), ""));
    cluster.postgres().execute("UPDATE doomed.seen SET value = 1").await;
    doomed.wait_for_metric(FILE_WAITS, 0).await;
    peer.wait_for_metric(FILE_WAITS, PLACES).await;
    (0..PLACES).for_each(|number| cluster.remove(&format!("doomed/{number}")));
    cluster.postgres().execute("UPDATE doomed.seen SET value = 0").await;
    link.mend();

    settle_after_rejoining(&doomed, &peer).await;
    assert_eq!(cluster.stats().await["tasks"]["deferred"], PLACES, "{}", cluster.run("waits", &run_id).await);
    assert_eq!(items(&cluster, "events").await, [] as [serde_json::Value; 0]);
}

async fn settle_after_rejoining(returned: &Pitot, peer: &Pitot) {
    returned.wait_for_log("joining again").await;
    eventually("its share to come back", async || {
        let watching = returned.metric(r#"pitot_watchers{source="sql",state="watching"}"#).await;
        (watching > 0.0 && !wait_for_sum(&[returned, peer], FILE_WAITS, PLACES).await.contains(&0)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn each_wait_resolves_once_though_its_triggerer_is_frozen_and_wakes() {
    let cluster = Cluster::start(&waits_and_watchers()).await;
    let [frozen, peer] = [(); 2].map(|()| short_lived(cluster.role("triggerer")).start());
    let (mut frozen, peer) = tokio::join!(frozen, peer);
    let run_id = cluster.trigger("waits", json!({})).await;
    settle([&frozen, &peer]).await;

    frozen.signal(Signal::STOP);
    create_all_files(&cluster, "first");
    assert_all_once(&cluster, &run_id, 1).await;
    frozen.signal(Signal::CONT);

    frozen.wait_for_log("joining again").await;
    eventually("its share to come back", async || (frozen.metric(WATCHING).await > 0.0).then_some(())).await;
    create_all_files(&cluster, "second");
    assert_all_once(&cluster, &run_id, 2).await;
}

#[tokio::test]
async fn a_triggerer_whose_loop_is_stuck_is_unhealthy_and_a_peer_takes_over() {
    let cluster = Cluster::start(&waits_and_watchers()).await;
    let postgres = cluster.postgres();
    let user = "CREATE ROLE stuck LOGIN PASSWORD 'password'; GRANT ALL ON ALL TABLES IN SCHEMA public TO stuck";
    postgres.execute(&format!("{user}; GRANT CREATE ON SCHEMA public TO stuck")).await;
    let stuck = short_lived(cluster.role("triggerer")).db(&postgres.url_as("stuck", "password")).start();
    let (stuck, peer) = tokio::join!(stuck, short_lived(cluster.role("triggerer")).start());

    // The triggerer is alive, reaches the broker and could renew its lease, but makes no progress with any wait.
    postgres.execute("REVOKE SELECT ON tasks FROM stuck").await;
    let run_id = cluster.trigger("waits", json!({})).await;
    assert_mentions(&wait_for_health(&stuck, 503).await.text, &["no progress"]);
    peer.wait_for_metric(FILE_WAITS, PLACES).await;

    postgres.execute("GRANT SELECT ON tasks TO stuck").await;
    wait_for_health(&stuck, 200).await;
    settle([&stuck, &peer]).await;
    create_all_files(&cluster, "file");
    assert_all_once(&cluster, &run_id, 1).await;
}

#[tokio::test]
async fn listings_say_so_when_no_triggerer_runs() {
    let cluster = Cluster::start(&waits_and_watchers()).await;
    cluster.trigger("waits", json!({})).await;
    for listing in [&["waits"][..], &["datasets"], &["why", "waits"]] {
        assert_mentions(&cluster.cli(listing).await.success().stdout, &["no triggerer is answering"]);
    }
}
