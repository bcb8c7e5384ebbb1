//! Credentials and TLS for NATS, and what travels on it.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::StreamExt;
use nkeys::KeyPair;
use pitot_integration_tests::{Nats, Pitot, PitotBuilder, in_time};
use serde_json::{Value, json};

use super::support::*;
use crate::basics::broker::Subscriber;

const SAY: &str = "{dag: say, tasks: {hello: {bash: echo hello}}}";

/// Returns the error that Pitot prints when it cannot start.
pub async fn refusal(builder: PitotBuilder) -> String {
    let mut pitot = builder.build();
    pitot.launch();
    assert_eq!(pitot.wait_for_exit().await.code(), Some(1));
    pitot.log()
}

#[tokio::test]
async fn a_password_or_a_token_in_the_url_gets_in_and_is_never_shown() {
    for (rule, right) in [(r#"user: pitot, password: "p@ss/word""#, "pitot:p%40ss%2Fword"), ("token: sesame", "sesame")]
    {
        let nats = Nats::configured(&format!("authorization {{ {rule} }}"), &[]).await;
        let home = Pitot::builder().dags(SAY).build();
        let with = |secret| home.role("up").nats(&format!("nats://{secret}@{}", nats.address()));

        let said = refusal(with("pitot:mistaken")).await;
        assert_mentions(&said, &[&nats.address(), "authorization"]);
        assert!(!said.contains("mistaken"), "{said}");
        run_to(&*with(right).start().await, "say", "success").await;
    }
}

#[tokio::test]
async fn tls_checks_the_server_and_shows_a_client_certificate() {
    let home = Pitot::builder().dags(SAY).build();
    for (name, issuer) in [("ca", None), ("stranger", None), ("server", Some("ca")), ("client", Some("ca"))] {
        let mut request = format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}");
        request += &format!(" -keyout {name}.key -out {name}.pem");
        if let Some(issuer) = issuer {
            request += &format!(" -CA {issuer}.pem -CAkey {issuer}.key -addext basicConstraints=CA:FALSE");
            request += " -addext subjectAltName=IP:127.0.0.1";
        }
        let mut openssl = Command::new("openssl");
        openssl.args(request.split(' ')).current_dir(home.path(""));
        output_of(openssl).await.success();
    }
    let [certificate, key, authority] = ["server.pem", "server.key", "ca.pem"].map(|file| home.path(file));
    let tls = format!("tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {authority:?}, verify: true }}");
    let nats = Nats::configured(&tls, &[]).await;
    let plain = Nats::start().await;
    let trusting = |authority| home.role("up").nats(&nats.url()).flag("--nats-ca", authority);
    let as_client = |builder: PitotBuilder| builder.flag("--nats-cert", "client.pem").flag("--nats-key", "client.key");

    assert_mentions(&refusal(as_client(trusting("stranger.pem"))).await, &["certificate"]);
    assert_mentions(&refusal(trusting("missing.pem")).await, &["missing.pem"]);
    assert_mentions(&refusal(trusting("ca.pem")).await, &["cannot connect to NATS"]);
    assert_mentions(&refusal(trusting("ca.pem").flag("--nats-cert", "client.pem")).await, &["--nats-key"]);
    assert_mentions(&refusal(trusting("ca.pem").nats(&plain.url())).await, &["cannot connect to NATS"]);
    run_to(&*as_client(trusting("ca.pem")).start().await, "say", "success").await;
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> String {
    let encode = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let body = json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let signed = format!("{}.{}", encode(json!({"typ": "JWT", "alg": "ed25519-nkey"})), encode(body));
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
async fn a_credentials_file_gets_into_an_operators_account() {
    let operator = KeyPair::new_operator();
    let user = KeyPair::new_user();
    let system = KeyPair::new_account();
    let account = KeyPair::new_account();
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "mem_storage": -1, "disk_storage": -1,
        "streams": -1, "consumer": -1});
    let config = format!(
        "operator: {}\nsystem_account: {system_key}\nresolver: MEMORY\nresolver_preload {{ {system_key}: {}, {}: {} }}",
        jwt(&operator, &operator, json!({"type": "operator", "version": 2})),
        jwt(&operator, &system, json!({"type": "account", "version": 2})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "version": 2, "limits": limits})),
        system_key = system.public_key(),
    );
    let credentials = format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        jwt(&account, &user, json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1})),
        user.seed().unwrap(),
    );
    let nats = Nats::configured(&config, &[]).await;
    let home = Pitot::builder().dags(SAY).file("pitot.creds", &credentials).nats(&nats.url()).build();

    assert_mentions(&refusal(home.role("up")).await, &["authorization"]);
    assert_mentions(&refusal(home.role("up").flag("--nats-creds", "dags/main.yaml")).await, &["main.yaml", "JWT"]);
    run_to(&*home.role("up").flag("--nats-creds", "pitot.creds").start().await, "say", "success").await;
}

#[tokio::test]
async fn no_secret_travels_on_the_bus() {
    const SECRET: &str = "correct-horse-battery";
    let yaml = "
dag: leaky
tasks:
  print: {bash: 'echo {{ conn.dwh.password }} {{ var.value.api_key }}', outlets: [{dataset: out, extra: {key: '{{ var.value.api_key }}'}}]}
  wait: {wait_file: '$ROOT/{{ var.value.api_key }}', timeout: 2s, soft_fail: true}
";
    let cluster = Cluster::start(yaml).await;
    let client = cluster.nats().client().await;
    let mut everything = client.subscribe(">").await.unwrap();
    client.flush().await.unwrap();
    cluster.cli(&["connections", "set", "dwh", &format!("postgres://me:{SECRET}-1@localhost/dwh")]).await.success();
    cluster.cli(&["variables", "set", "api_key", &format!("{SECRET}-2")]).await.success();
    let _roles = tokio::join!(cluster.role("triggerer").start(), cluster.role("worker").start());

    let run_id = cluster.trigger("leaky", json!({})).await;
    cluster.cli(&["waits"]).await.success();
    let mut heard = String::new();
    while !heard.contains("pitot.run.success") {
        let message = in_time("the run's end", everything.next()).await.unwrap();
        heard += &format!("{} {:?} {}\n", message.subject, message.headers, String::from_utf8_lossy(&message.payload));
    }

    assert_eq!(cluster.logs("leaky", &run_id, "print").await, "*** ***\n");
    assert_mentions(&heard, &["pitot.work.submissions", "pitot.work.tasks"]);
    for secret in [SECRET, Pitot::TOKEN, cluster.read("state/secret-key").trim()] {
        assert!(!heard.contains(secret), "{secret} in {heard}");
    }
}

#[tokio::test]
async fn a_publisher_cannot_have_its_reply_sent_to_pitots_own_subjects() {
    let nats = Nats::start().await;
    let pitot = Pitot::builder().dags(LISTENER).nats(&nats.url()).start().await;
    let client = nats.client().await;
    let mut subscriber = Subscriber::plain(&nats, "pitot.events.>").await;

    let forged = "pitot.events.run.load.failed";
    client.publish_with_reply("pitot.publish", forged, order("sly").to_string().into()).await.unwrap();

    let heard = subscriber.until(1, "pitot.events.run.load.success").await;
    assert!(heard.iter().all(|one| one.subject != forged), "{heard:#?}");
    assert_eq!(event_ids(&pitot.runs("load").await), ["sly"]);
}
