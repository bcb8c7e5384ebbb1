//! `docker-compose.yml` and `config/`, with each service as a plain process on loopback.

use std::path::Path;
use std::process::Command;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::{Client, ConnectOptions, Event};
use futures::StreamExt;
use futures::future::join_all;
use pitot_integration_tests::{Nats, Output, Pitot, Postgres, S3, conda_program, in_time};
use serde_json::Value;
use tokio::sync::mpsc;

use super::support::*;

const SECRETS: [(&str, &str); 7] = [
    ("PITOT_TOKEN", Pitot::TOKEN),
    ("PITOT_SECRET_KEY", "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="),
    ("POSTGRES_PASSWORD", "1a-postgres"),
    ("MINIO_PASSWORD", S3::SECRET_KEY),
    ("NATS_PASSWORD", "2b-pitot"),
    ("NATS_PUBLISHER_PASSWORD", "3c-publisher"),
    ("NATS_SUBSCRIBER_PASSWORD", "4d-subscriber"),
];

async fn compose_config(secrets: impl Iterator<Item = (&'static str, &'static str)>) -> Option<Output> {
    let mut command = Command::new(conda_program("docker-compose")?);
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).env_clear().envs(secrets);
    command.args(["--env-file", "/dev/null", "config", "--format", "json"]);
    Some(output_of(command).await)
}

async fn services() -> Option<Value> {
    Some(compose_config(SECRETS.into_iter()).await?.success().json()["services"].take())
}

/// With each of the stack's addresses and folders replaced by its stand-in.
fn environment(service: &Value, stand_ins: &[(&str, String)]) -> Vec<(String, String)> {
    let local = |value| stand_ins.iter().fold(text(value).to_owned(), |value, (from, to)| value.replace(from, to));
    service["environment"].as_object().unwrap().iter().map(|(name, value)| (name.clone(), local(value))).collect()
}

/// The file or folder that a service mounts at `target`.
fn mounted(service: &Value, target: &str) -> String {
    text(&list(&service["volumes"]).iter().find(|volume| volume["target"] == target).unwrap()["source"]).to_owned()
}

async fn start_nats(services: &Value) -> Nats {
    let config = std::fs::read_to_string(mounted(&services["nats"], "/etc/nats/nats.conf")).unwrap();
    // Debian's NATS may be older than this one setting.
    Nats::configured(&config.replace("sync_interval: always", ""), &environment(&services["nats"], &[])).await
}

/// The result includes the server's complaints about the configuration.
async fn connect_as(nats: &Nats, user: &str, inbox: &str) -> (Client, mpsc::UnboundedReceiver<String>) {
    let (_, password) = SECRETS.into_iter().find(|(_, password)| password.ends_with(user)).unwrap();
    let (sender, complaints) = mpsc::unbounded_channel();
    let options = ConnectOptions::with_user_and_password(user.into(), password.into()).custom_inbox_prefix(inbox);
    let options = options.event_callback(move |event| {
        if let Event::ServerError(error) = event {
            _ = sender.send(error.to_string());
        }
        async {}
    });
    (options.connect(nats.url()).await.unwrap(), complaints)
}

#[tokio::test]
async fn no_secret_has_a_default_and_every_port_is_on_loopback() {
    let Some(services) = services().await else { return };
    let ports = services.as_object().unwrap().values().filter_map(|service| service["ports"].as_array());
    let ports = Vec::from_iter(ports.flatten().cloned());
    assert_eq!(column(&ports, "/host_ip"), ["127.0.0.1"; 3]);
    for (missing, _) in SECRETS {
        let others = SECRETS.into_iter().filter(|(name, _)| *name != missing);
        assert_mentions(&compose_config(others).await.unwrap().exit_code(1).stderr, &[missing]);
    }
}

#[tokio::test]
async fn no_image_comes_from_minios_withdrawn_repositories_or_lacks_a_version() {
    let Some(services) = services().await else { return };
    for service in ["postgres", "nats", "minio", "bucket"] {
        let image = text(&services[service]["image"]);
        let (repository, version) = image.split_once(':').unwrap();
        assert!(!repository.contains("minio/") && version != "latest", "{image}");
    }
}

#[tokio::test]
async fn the_stacks_roles_run_its_example_from_its_files() {
    let Some(services) = services().await else { return };
    let (nats, postgres) = tokio::join!(start_nats(&services), Postgres::start());
    postgres.execute("CREATE ROLE pitot SUPERUSER LOGIN PASSWORD '1a-postgres'").await;
    let scratch = tempfile::tempdir().unwrap();
    let stand_ins = [("nats:4222", nats.address()), ("/var/lib", scratch.path().display().to_string())];
    let targets = vec!["arn:minio:sqs::pitot:nats".to_owned()];
    assert_mentions(&services["bucket"]["command"].to_string(), &[&targets[0], "lake/landing"]);
    let Some(s3) = S3::minio_configured(environment(&services["minio"], &stand_ins), targets).await else { return };

    let home = Pitot::builder().build();
    let mut roles = Vec::new();
    for role in ["server", "scheduler", "triggerer", "worker"] {
        let service = &services[role];
        assert_eq!(list(&service["command"]), [role]);
        let stand_ins = [
            ("nats:4222", nats.address()),
            ("postgres:5432", postgres.address()),
            ("http://minio:9000", s3.url().to_owned()),
            ("aws://pitot:", format!("aws://{}:", S3::ACCESS_KEY)),
            ("/etc/pitot/cluster.toml", mounted(service, "/etc/pitot/cluster.toml")),
        ];
        let replicas = (0..service["deploy"]["replicas"].as_u64().unwrap()).map(|_| {
            environment(service, &stand_ins).iter().fold(home.role(role), |role, (name, value)| role.env(name, value))
        });
        roles.extend(replicas.map(|role| role.copy(&mounted(service, "/dags"), "dags")));
    }
    s3.create_bucket("landing").await;
    let roles = join_all(roles.into_iter().map(|role| role.start())).await;
    assert_eq!(roles.len(), 8);
    s3.notify("landing").await;
    wait_for_watcher(&roles[0], "raw.orders").await;
    let (own, _) = connect_as(&nats, "pitot", "_INBOX").await;
    let mut notifications = own.subscribe("pitot.in.s3").await.unwrap();
    own.flush().await.unwrap();

    s3.put("landing", "orders/dt=2026-01-31/a.csv", "1,2").await;
    s3.put("landing", "manifests/2026-01-31/_SUCCESS", "").await;
    in_time("MinIO's notification", notifications.next()).await.unwrap();
    assert_eq!(roles[1].wait_for_runs("report", 1, "success").await.len(), 1);
}

#[tokio::test]
async fn publishers_and_subscribers_are_confined_to_their_subjects() {
    let Some(services) = services().await else { return };
    let nats = start_nats(&services).await;
    let _pitot =
        Pitot::builder().dags(LISTENER).nats(&format!("nats://pitot:2b-pitot@{}", nats.address())).start().await;
    let publisher = connect_as(&nats, "publisher", "_INBOX").await;
    let subscriber = connect_as(&nats, "subscriber", "_SUBSCRIBER").await;

    publisher.0.request("pitot.publish", order("asked").to_string().into()).await.unwrap();
    let jetstream = async_nats::jetstream::new(publisher.0.clone());
    crate::basics::broker::store_message(&jetstream, "pitot.in.dataset", order("stored").to_string()).await;
    let filter_subject = "pitot.events.run.load.success".to_owned();
    let config = pull::Config { durable_name: Some("audit".to_owned()), filter_subject, ..Default::default() };
    let stream = async_nats::jetstream::new(subscriber.0.clone()).get_stream("PITOT_EVENTS").await.unwrap();
    let consumer: PullConsumer = stream.create_consumer(config).await.unwrap();
    let mut messages = consumer.messages().await.unwrap().take(2);
    while let Some(message) = in_time("a run's end", messages.next()).await {
        message.unwrap().double_ack().await.unwrap();
    }

    let off_limits =
        [(publisher, "pitot.events.>", "pitot.events.dead_letter"), (subscriber, "_INBOX.>", "pitot.publish")];
    for ((client, mut complaints), to_read, to_write) in off_limits {
        for subject in [to_read, "pitot.work.>", "pitot.in.>", ">"] {
            let _subscription = client.subscribe(subject).await.unwrap();
            assert_mentions(&in_time("a refusal", complaints.recv()).await.unwrap().to_lowercase(), &["violation"]);
        }
        let work =
            ["pitot.work.commands", "$JS.API.STREAM.PURGE.PITOT_EVENTS", "$JS.API.CONSUMER.MSG.NEXT.PITOT_IN.pitot"];
        for subject in work.into_iter().chain([to_write]) {
            client.publish(subject, "{}".into()).await.unwrap();
            assert_mentions(&in_time("a refusal", complaints.recv()).await.unwrap().to_lowercase(), &["violation"]);
        }
    }
}
