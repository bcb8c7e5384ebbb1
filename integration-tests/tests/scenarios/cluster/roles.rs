//! Starting each role on its own.

use futures::future::join_all;
use pitot_integration_tests::{Pitot, S3, Shape};
use serde_json::json;

use super::support::*;
use crate::basics::broker::Subscriber;

const ROLES: [&str; 4] = ["scheduler", "triggerer", "worker", "server"];

#[tokio::test]
async fn two_of_each_role_start_together_on_an_empty_database_and_do_the_main_job() {
    let shape = Shape::cluster().await;
    let s3 = S3::in_process();
    s3.create_bucket("landing").await;
    let home = shape.pitot().copy("examples/s3-landing/dags", "dags").conn("lake", &s3.conn_uri());
    let home = home.without_token().build();
    let roles = join_all(ROLES.repeat(2).into_iter().map(|role| home.role(role).start())).await;
    let token = home.read("state/token");
    let mut subscriber = Subscriber::plain(shape.nats.as_ref().unwrap(), "pitot.events.run.>").await;
    wait_for_sum(&Vec::from_iter(&roles), LEADING, 1).await;
    wait_for_sum(&Vec::from_iter(&roles), r#"pitot_watchers{source="s3",state="watching"}"#, 1).await;

    s3.put("landing", "orders/dt=2026-01-31/a.csv", "1,2").await;
    s3.put("landing", "manifests/2026-01-31/_SUCCESS", "").await;
    subscriber.until(1, "pitot.events.run.report.success").await;

    // The command line finds a server, and the one token that all the roles agreed on, in the state folder.
    assert_mentions(&home.cli(&["logs", "report"]).await.success().stdout, &["the orders of 2026-01-31 are in"]);
    for (role, process) in ROLES.iter().cycle().zip(&roles) {
        assert_eq!(process.metric("pitot_healthy").await, 1.0);
        let stats = process.with_token(Some(token.trim())).get("/api/v1/stats").await;
        match *role {
            "server" => assert_eq!(stats.success().body["runs"]["success"], 2),
            _ => assert_problem(&stats, 404, "pitot server"),
        }
    }
    for mut process in roles {
        assert!(process.terminate().await.success());
    }
}

#[tokio::test]
async fn a_server_takes_events_while_no_other_role_runs() {
    let shape = Shape::cluster().await;
    let server = shape.pitot().dags(LISTENER).build().role("server").start().await;
    server.publish(order("early")).await;
    assert!(server.metric("pitot_event_lag_seconds").await > 0.0);
    assert_problem(&server.post("/api/v1/dags/load/pause", json!({})).await, 503, "no scheduler");

    let _scheduler = server.role("scheduler").start().await;
    assert_eq!(event_ids(&server.wait_for_runs("load", 1, "success").await), ["early"]);
    assert_eq!(server.metric("pitot_event_lag_seconds").await, 0.0);
}

#[tokio::test]
async fn a_role_without_postgres_and_nats_is_refused() {
    let pitot = Pitot::builder().build();
    for role in ROLES {
        for flags in [&[][..], &["--nats", "127.0.0.1:1"], &["--db", "postgres://127.0.0.1:1"]] {
            let refusal = pitot.cli(&[&[role], flags].concat()).await.exit_code(1);
            assert_mentions(&refusal.stderr, &["--db postgres://", "--nats", "pitot up"]);
        }
    }
}

#[tokio::test]
async fn a_heartbeat_too_long_for_its_lease_is_refused_at_the_start() {
    let pitot = Pitot::builder().env("PITOT_DB", "postgres://127.0.0.1:1").env("PITOT_NATS", "127.0.0.1:1").build();
    for role in ROLES.into_iter().chain(["up"]) {
        let refusal = pitot.cli(&[role, "--heartbeat", "10s"]).await.exit_code(1);
        assert_mentions(&refusal.stderr, &["lease (8s)", "three times the heartbeat (10s)"]);
    }
}

#[tokio::test]
async fn every_role_refuses_a_newer_store() {
    let cluster = Cluster::start(LISTENER).await;
    cluster.postgres().execute("INSERT INTO pitot_migrations VALUES (1000)").await;
    for role in ROLES {
        let mut process = cluster.role(role).build();
        process.launch();
        assert_eq!(process.wait_for_exit().await.code(), Some(1));
        assert_mentions(&process.log(), &["a newer Pitot made this store", "upgrade"]);
    }
}

#[tokio::test]
async fn an_outage_of_the_store_or_the_broker_gives_each_role_a_few_lines() {
    let watcher =
        |number| format!("---\n{{dataset: d{number}, watch: {{file: in{number}/*, poke_interval: 100ms}}}}\n");
    let yaml =
        format!("{LISTENER}  work: {{bash: 'true'}}\nmax_active_runs: 50\n{}", String::from_iter((0..30).map(watcher)));
    let mut cluster = Cluster::start(&yaml).await;
    (0..30).for_each(|number| cluster.write(&format!("dags/in{number}/.keep"), ""));
    let (triggerer, worker) = tokio::join!(cluster.role("triggerer").start(), cluster.role("worker").start());
    triggerer.wait_for_metric(r#"pitot_watchers{source="file",state="watching"}"#, 30).await;
    cluster.publish(orders(&numbered(50))).await;

    cluster.shape.postgres.as_mut().unwrap().stop().await;
    (0..30).for_each(|number| cluster.write(&format!("dags/in{number}/file"), "data"));
    triggerer.wait_for_metric(r#"pitot_watchers{source="file",state="broken"}"#, 30).await;
    cluster.shape.nats.as_mut().unwrap().stop().await;
    for process in [&*cluster, &cluster.scheduler, &triggerer, &worker] {
        wait_for_health(process, 503).await;
    }
    cluster.shape.nats.as_mut().unwrap().resume().await;
    cluster.shape.postgres.as_mut().unwrap().resume().await;

    cluster.wait_for_runs("load", 50, "success").await;
    triggerer.wait_for_metric(r#"pitot_watch_events_total{source="file"}"#, 30).await;
    for process in [&*cluster, &cluster.scheduler, &triggerer, &worker] {
        wait_for_health(process, 200).await;
        assert!(process.log().lines().count() < 25, "{}", process.log());
    }
}

#[tokio::test]
async fn a_role_with_another_secret_key_refuses_to_start() {
    let cluster = Cluster::start(LISTENER).await;
    cluster.cli(&["variables", "set", "greeting", "hello"]).await.success();
    let mut worker = cluster.role("worker").env("PITOT_SECRET_KEY", &format!("{}=", "A".repeat(43))).build();

    worker.launch();

    assert_eq!(worker.wait_for_exit().await.code(), Some(1));
    assert_mentions(&worker.log(), &["greeting", "PITOT_SECRET_KEY"]);
}
