//! One installation owns a NATS prefix, whether it is up or down, and a copy of its store is another installation.

use async_nats::jetstream::stream::Config;
use pitot_integration_tests::{Nats, Pitot, PitotBuilder, Postgres, Shape, eventually};

use super::broker_access::refusal;
use super::broker_streams::{STREAMS, config};
use super::support::*;
use crate::basics::broker::{Subscriber, store_message};

const TAKEN: [&str; 3] = ["another store is using the NATS prefix pitot", "--nats-prefix", "pitot take-over"];

fn listener(nats: &Nats) -> PitotBuilder {
    Pitot::builder().dags(LISTENER).nats(&nats.url())
}

async fn assert_refused(builder: PitotBuilder) {
    assert_mentions(&refusal(builder.build().role("up")).await, &TAKEN);
}

async fn send(nats: &Nats, id: &str) {
    store_message(&nats.jetstream().await, "pitot.in.dataset", order(id).to_string()).await;
}

async fn configs(nats: &Nats) -> Vec<Config> {
    futures::future::join_all(STREAMS.map(|stream| config(nats, stream))).await
}

#[tokio::test]
async fn a_stranger_takes_and_changes_nothing_while_the_owner_is_down() {
    let nats = Nats::start().await;
    let mut owner = listener(&nats).start().await;
    owner.terminate().await;
    send(&nats, "kept").await;
    let before = configs(&nats).await;

    assert_refused(listener(&nats)).await;

    assert_eq!(configs(&nats).await, before);
    let _neighbour = listener(&nats).flag("--nats-prefix", "other").start().await;
    owner.start().await;
    assert_eq!(event_ids(&owner.wait_for_runs("load", 1, "success").await), ["kept"]);
}

#[tokio::test]
async fn a_restored_copy_is_refused_until_it_takes_over_and_then_the_original_is() {
    let nats = Nats::start().await;
    let mut original = listener(&nats).start().await;
    original.cli(&["backup", "monday.db"]).await.success();
    let mut copy = listener(&nats).build();
    let restored = copy.cli(&["restore", original.path("monday.db").to_str().unwrap()]).await.success();
    assert_mentions(&restored.stdout, &["pitot take-over"]);
    assert_mentions(&refusal(copy.role("up")).await, &TAKEN);

    copy.cli(&["take-over", "--nats", &nats.url()]).await.success();

    send(&nats, "after").await;
    assert_eq!(original.wait_for_exit().await.code(), Some(1));
    assert_mentions(&original.log(), &TAKEN);
    assert_mentions(&refusal(original.role("up")).await, &TAKEN);
    copy.start().await;
    assert_eq!(event_ids(&copy.wait_for_runs("load", 1, "success").await), ["after"]);
}

#[tokio::test]
async fn a_copied_file_is_a_stranger_but_a_renamed_or_moved_store_is_not() {
    let (nats, postgres) = tokio::join!(Nats::start(), Postgres::start());
    let mut home = listener(&nats).start().await;
    home.terminate().await;
    std::fs::copy(home.path("state/pitot.db"), home.path("copy.db")).unwrap();
    assert_mentions(&refusal(home.role("up").db("sqlite://$ROOT/copy.db")).await, &TAKEN);

    std::fs::rename(home.path("state/pitot.db"), home.path("renamed.db")).unwrap();
    home.role("up").db("sqlite://$ROOT/renamed.db").start().await.terminate().await;

    home.cli(&["move", "--from", "renamed.db", "--to", &postgres.url()]).await.success();
    let moved = home.role("up").db(&postgres.url()).start().await;
    send(&nats, "moved").await;
    assert_eq!(event_ids(&moved.wait_for_runs("load", 1, "success").await), ["moved"]);
}

#[tokio::test]
async fn a_copy_in_another_database_is_a_stranger() {
    let (nats, postgres) = tokio::join!(Nats::start(), Postgres::start());
    let url = |database: &str| format!("postgres://postgres@{}/{database}", postgres.address());
    postgres.execute("CREATE DATABASE original").await;
    let mut original = listener(&nats).db(&url("original")).start().await;
    original.terminate().await;
    postgres.execute("CREATE DATABASE copied TEMPLATE original").await;

    assert_refused(listener(&nats).db(&url("copied"))).await;

    original.start().await;
    original.cli(&["take-over", "--db", &url("original"), "--nats", &nats.url()]).await.success();
    send(&nats, "undisturbed").await;
    assert_eq!(event_ids(&original.wait_for_runs("load", 1, "success").await), ["undisturbed"]);
}

/// The test gives a second server's store the first one's identity, as a copy of the whole disk would have it.
#[tokio::test]
async fn a_copy_of_the_whole_disk_is_refused_beside_its_original_and_succeeds_it_like_a_standby() {
    let (nats, primary, standby) = tokio::join!(Nats::start(), Postgres::start(), Postgres::start());
    let mut original = listener(&nats).db(&primary.url()).start().await;
    Pitot::builder().db(&standby.url()).start().await.terminate().await;
    let id = primary.rows("SELECT value::jsonb ->> 'id' FROM meta WHERE name = 'identity'").await.remove(0).remove(0);
    let same_id = format!("(value::jsonb || jsonb_build_object('id', '{id}'))::text");
    standby.execute(&format!("UPDATE meta SET value = {same_id} WHERE name = 'identity'")).await;

    assert_refused(listener(&nats).db(&standby.url())).await;

    original.terminate().await;
    let successor = listener(&nats).db(&standby.url()).start().await;
    send(&nats, "after").await;
    assert_eq!(event_ids(&successor.wait_for_runs("load", 1, "success").await), ["after"]);
}

#[tokio::test]
async fn streams_that_record_no_owner_go_to_the_installation_that_used_them() {
    let (shape, elsewhere) = tokio::join!(Shape::cluster(), Postgres::start());
    let nats = shape.nats.as_ref().unwrap();
    let mut owner = shape.pitot().dags(LISTENER).start().await;
    send(nats, "before").await;
    Subscriber::durable(nats, "audit", "pitot.events.>").await.until(1, "pitot.events.run.load.success").await;
    owner.terminate().await;
    Pitot::builder().db(&elsewhere.url()).start().await.terminate().await;
    // Stores of format 1 have no identity, and their streams have one subject and no byte limit.
    for postgres in [shape.postgres.as_ref().unwrap(), &elsewhere] {
        postgres.execute("DELETE FROM meta WHERE name = 'identity'").await;
    }
    let jetstream = nats.jetstream().await;
    for mut config in configs(nats).await {
        config.subjects.truncate(1);
        config.max_bytes = -1;
        jetstream.update_stream(config).await.unwrap();
    }
    send(nats, "during").await;

    assert_refused(listener(nats)).await;
    assert_refused(listener(nats).db(&elsewhere.url())).await;

    owner.start().await;
    assert_eq!(event_ids(&owner.wait_for_runs("load", 2, "success").await), ["before", "during"]);
    assert!(config(nats, "PITOT_EVENTS").await.max_bytes > 0);
}

#[tokio::test]
async fn streams_that_are_made_again_record_their_owner_again() {
    let mut nats = Nats::start().await;
    let mut owner = listener(&nats).start().await;
    nats.stop().await;
    nats.wipe();
    nats.resume().await;
    let jetstream = nats.jetstream().await;
    eventually("the stream of inputs", async || jetstream.get_stream("PITOT_IN").await.ok()).await;
    owner.terminate().await;

    assert_refused(listener(&nats)).await;

    owner.start().await;
    send(&nats, "again").await;
    assert_eq!(event_ids(&owner.wait_for_runs("load", 1, "success").await), ["again"]);
}
