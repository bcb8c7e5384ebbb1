//! A second `pitot up`: refused on the same state, and harmless on the same PostgreSQL.

use futures::future::join_all;
use pitot_integration_tests::{Pitot, Postgres, Shape};
use serde_json::json;

use super::support::{LISTENER, assert_mentions, event_ids, order, settled_runs, sorted};

#[tokio::test]
async fn a_second_up_on_the_same_state_is_refused_and_disturbs_nothing() {
    let pitot = Pitot::builder().dags("{dag: long, tasks: {work: {bash: $ROOT/gate work}}}").start().await;
    let run_id = pitot.trigger("long", json!({})).await;
    pitot.gate("work").wait_for_arrivals(1).await;

    let same_folder = pitot.cli(&["up", "--listen", "127.0.0.1:0"]).await.exit_code(1);
    assert_mentions(&same_folder.stderr, &["already running", pitot.url(), "--state"]);
    let same_store = ["up", "--listen", "127.0.0.1:0", "--state", "other", "--db", "sqlite://$ROOT/state/pitot.db"];
    assert_mentions(&pitot.cli(&same_store).await.exit_code(1).stderr, &["pitot.db", "already using"]);
    let address = pitot.url().trim_start_matches("http://");
    let same_port = pitot.cli(&["up", "--listen", address, "--state", "other"]).await.exit_code(1);
    assert_mentions(&same_port.stderr, &[address, "--listen"]);

    pitot.gate("work").open();
    assert_eq!(pitot.wait_for_run("long", &run_id, "success").await["tasks"]["work"]["try"], 1);
    assert_mentions(&pitot.cli(&["runs"]).await.success().stdout, &[&run_id]);
}

#[tokio::test]
async fn two_servers_on_one_postgres_and_one_nats_never_double_a_run() {
    never_double_a_run(Shape::cluster().await).await;
}

#[tokio::test]
async fn two_servers_on_one_postgres_without_nats_never_double_a_run() {
    never_double_a_run(Shape { postgres: Some(Postgres::start().await), nats: None }).await;
}

async fn never_double_a_run(shape: Shape) {
    let shared = tempfile::tempdir().unwrap();
    let out = shared.path().join("out");
    let yaml = format!("{LISTENER}  note:\n    bash: echo {{{{ event.id }}}} >> {}\nmax_active_runs: 8", out.display());
    let mut leader = shape.pitot().dags(&yaml).start().await;
    let standby = shape.pitot().dags(&yaml).start().await;
    let ids = Vec::from_iter((0..60).map(|number| format!("event-{number:02}")));
    let (early, late) = ids.split_at(40);

    let through_both = early.iter().flat_map(|id| [leader.publish(order(id)), standby.publish(order(id))]);
    let receipts = join_all(through_both).await;
    assert_eq!(receipts.iter().filter(|receipt| receipt["accepted"] == 1).count(), early.len());
    standby.wait_for_runs("load", 10, "success").await;

    let keep_publishing = async {
        for id in late {
            standby.publish(order(id)).await;
        }
    };
    assert!(tokio::join!(leader.terminate(), keep_publishing).0.success());
    standby.wait_for_runs("load", ids.len(), "success").await;
    assert_eq!(sorted(std::fs::read_to_string(&out).unwrap().lines()), ids);
    assert_eq!(sorted(event_ids(&settled_runs(&standby).await)), ids);
}
