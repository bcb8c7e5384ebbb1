//! Connections and variables from a real HashiCorp Vault.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pitot_integration_tests::{
    CountingProxy, HashicorpVault, Pitot, PitotBuilder, Reply, Shape, StubHttp, TlsFront, eventually, on_each_shape,
};
use serde_json::json;

use crate::scheduling::secrets::{MARKER, assert_clean, assert_clean_at_rest};
use crate::scheduling::support::Shorthands;
use crate::sources::support::*;

on_each_shape!(tasks_read_vault_first_and_its_secrets_show_nowhere);

/// A DAG whose one task has the variable `region` as its output.
const READ_REGION: &str = "
dag: d
tasks:
  t: {bash: 'echo {{ var.value.region }}'}
";

fn with_settings(builder: PitotBuilder, url: &str, settings: &str) -> PitotBuilder {
    builder.file("pitot.toml", &format!("[vault]\nurl = '{url}'\n{settings}"))
}

async fn with_token(builder: PitotBuilder, vault: &HashicorpVault, settings: &str) -> PitotBuilder {
    with_settings(builder, vault.url(), settings).env("PITOT_VAULT_TOKEN", &vault.token().await)
}

/// Runs `READ_REGION` until it gives `region`, which is then known to have come from a new request to Vault.
async fn reads_a_new_region(pitot: &Pitot, vault: &HashicorpVault, region: &str) {
    vault.set_variable("region", region).await;
    let read = async || (Run::start(pitot, "d").await.output("t").await == region).then_some(());
    eventually(&format!("a task to read {region}"), read).await;
}

async fn tasks_read_vault_first_and_its_secrets_show_nowhere(shape: Shape) {
    let yaml = r#"
dag: d
tasks:
  read:
    bash: |
      echo {{ var.value.region }} {{ var.value.team }} {{ var.value.get('deleted', 'default') }} >> $ROOT/out
      echo {{ conn.by_uri.host }} {{ conn.by_fields.port }} {{ conn.by_fields.extra_dejson.mode }} >> $ROOT/out
      env | grep -c VAULT >> $ROOT/out
      cat $ROOT/token
      echo {{ conn.by_uri.password }} {{ var.value.api_key }} {{ var.value.short_password }}
  later: {after: read, bash: 'echo "{{ ti.xcom_pull(task_ids=''read'') }}" >> $ROOT/out'}
  denied: {bash: "echo {{ var.value.get('forbidden', 'default') }}"}
  not_text: {bash: "echo {{ var.value.flag }}"}
  broken: {bash: "echo {{ conn.get('broken', 'default') }}"}
"#;
    let Some(vault) = HashicorpVault::start().await else { return };
    vault.set_variable("region", "vault").await;
    vault.set_variable("api_key", &format!("{MARKER}-key")).await;
    vault.set_variable("short_password", "tiger").await;
    vault.post("secret/data/variables/flag", json!({"data": {"value": false}})).await;
    vault.set_variable("deleted", "old").await;
    vault.root().delete("/v1/secret/data/variables/deleted").await.success();
    vault.set_connection("by_uri", json!({"conn_uri": format!("postgres://etl:{MARKER}-pw@db/shop")})).await;
    vault.set_connection("by_fields", json!({"conn_type": "ftp", "port": "21", "extra": {"mode": "passive"}})).await;
    vault.set_connection("broken", json!({"hostname": "db", "password": MARKER})).await;
    let token = vault.token().await;
    let builder =
        with_settings(shape.pitot(), vault.url(), "token_path = 'token'").file("token", &format!("{token}\n"));
    let pitot = builder.env("PITOT_VAR_REGION", "environment").env("PITOT_VAR_TEAM", "data").dags(yaml).start().await;
    assert_mentions(&pitot.says("variables set region stored").await, &["of HashiCorp Vault stays in force"]);

    let run = Run::start(&pitot, "d").await;
    run.ends("later", "success").await;
    let secrets = format!("{MARKER}-pw {MARKER}-key tiger");
    assert_eq!(pitot.lines("out"), ["vault data default", "db 21 passive", "0", &secrets]);
    assert_mentions(&run.failure("denied").await, &["do not allow it to read secret/data/variables/forbidden"]);
    assert_mentions(&run.failure("not_text").await, &["its value is not text"]);
    assert_mentions(&run.failure("broken").await, &["HashiCorp Vault", "unknown field \"hostname\""]);

    let log = pitot.logs("d", &run.id, "read").await;
    assert!(log.contains("*** *** ***") && !log.contains(&token), "{log}");
    assert_eq!(run.output("read").await, "*** *** ***");
    assert_clean("the run", &pitot.run("d", &run.id).await.to_string());
    assert_clean_at_rest(&shape, &pitot).await;
}

#[tokio::test]
async fn version_1_other_folders_and_a_private_authority_work() {
    let Some(vault) = HashicorpVault::start().await else { return };
    let service = StubHttp::start();
    vault.post("sys/mounts/teams/airflow", json!({"type": "kv"})).await;
    vault.post("teams/airflow/common/region", json!({"value": "eu"})).await;
    vault.post("teams/airflow/conns/api", json!({"conn_uri": service.url()})).await;
    let front = TlsFront::start(vault.url()).await;
    let settings = "
mount_point = 'teams/airflow'
kv_engine_version = 1
connections_path = 'conns'
variables_path = ['own', 'common/']
verify = 'authority.pem'
";
    let builder = with_settings(Pitot::builder(), &front.url(), settings).file("authority.pem", front.authority());
    let pitot = builder.env("PITOT_VAULT_TOKEN", &vault.token().await).dags(READ_REGION).start().await;

    assert_eq!(Run::start(&pitot, "d").await.output("t").await, "eu");
    assert_mentions(&pitot.says("connections test api").await, &["answered 200"]);
    assert_mentions(&pitot.says("run d").await, &["success"]);
}

#[tokio::test]
async fn an_outage_holds_work_back_and_fails_none_of_it() {
    let yaml = r#"
dag: running
tasks:
  wait:
    wait_http: {conn: api, url: /running}
    poke_interval: 50ms
  emit:
    wait_file: {path: $ROOT/flag}
    poke_interval: 50ms
    outlets: [{dataset: done, extra: {region: "{{ var.value.region }}"}}]
---
dag: starting
tasks:
  wait: {wait_http: {conn: api, url: "/{{ var.value.get('region', 'default') }}"}, poke_interval: 50ms}
  task: {bash: "echo {{ var.value.get('region', 'default') }}"}
  short:
    wait_file: {path: "$ROOT/{{ var.value.region }}"}
    timeout: 1s
    on_failure: {webhook: {url: "HOOK/{{ var.value.region }}"}}
---
dataset: watched
watch: {http: {conn: api, url: "/{{ var.value.folder }}"}, poke_interval: 50ms}
---
dag: unrelated
tasks:
  wait: {wait_time: {delta: 10ms, from: task_start}}
"#;
    let Some(vault) = HashicorpVault::start().await else { return };
    let service = StubHttp::start();
    let hook = StubHttp::start();
    let stand_in = StubHttp::start();
    service.answer_all(Reply::status(404));
    vault.set_connection("api", json!({"conn_uri": service.url()})).await;
    vault.set_variable("region", "eu").await;
    vault.set_variable("folder", "watched").await;
    let builder = with_token(Pitot::builder(), &vault, "cache_ttl = '1s'").await;
    let builder = builder.conn("api", &stand_in.url()).env("PITOT_VAR_REGION", "environment");
    let pitot = builder.dags(&yaml.replace("HOOK", &hook.url())).start().await;
    let running = Run::start(&pitot, "running").await;
    running.unmet("wait").await;

    vault.seal().await;
    running.troubled("wait", "Vault is sealed").await;
    Watch::of(&pitot, "watched").broken("Vault is sealed").await;
    pitot.write("flag", "");
    pitot.wait_for_log("cannot read a secret for a wait's outlets").await;
    let starting = Run::start(&pitot, "starting").await;
    starting.troubled("wait", "Vault is sealed").await;
    assert_mentions(&starting.failure("short").await, &["the variable \"region\"", "Vault is sealed"]);
    pitot.wait_for_task("starting", &starting.id, "task", "up_for_reschedule").await;
    Run::start(&pitot, "unrelated").await.succeeds().await;

    vault.unseal().await;
    service.answer_normally();
    running.succeeds().await;
    assert_eq!(starting.ends("wait", "success").await["try"], 1);
    let task = starting.ends("task", "success").await;
    assert_eq!((&task["output"], &task["try"]), (&json!("eu"), &json!(1)));
    assert_eq!(items(&pitot, "events", "dataset=done").await[0]["extra"]["region"], "eu");
    assert_eq!(hook.wait_for_requests(1).await[0].path, "/eu");
    Watch::of(&pitot, "watched").status_where("to work again", |status| status["state"] == "watching").await;
    assert_eq!(service.count(|request| request.path == "/eu"), 1);
    assert!(stand_in.requests().is_empty());
}

#[tokio::test]
async fn many_waits_share_one_request_and_follow_a_rotation_that_revokes_the_old_secret() {
    let yaml = r#"
dag: d
tasks:
  by_conn:
    expand: "{{ range(200) | list }}"
    wait_http: {conn: api, url: /ready}
    poke_interval: 50ms
  by_template:
    expand: "{{ range(200) | list }}"
    wait_http:
      url: "SERVICE/{{ var.value.get('absent', 'ready') }}"
      headers: {Authorization: "Bearer {{ var.value.api_token }}"}
    poke_interval: 50ms
"#;
    let Some(vault) = HashicorpVault::start().await else { return };
    let service = StubHttp::start();
    let set_token = async |token: &str| {
        vault.set_connection("api", json!({"conn_type": "http", "host": service.url(), "password": token})).await;
        vault.set_variable("api_token", token).await;
    };
    let accept_only = |token: &str, status: u16| {
        let wanted = format!("Bearer {token}");
        service.answer_with(move |request| {
            Some(Reply::status(if request.header("authorization") == Some(&wanted) { status } else { 401 }))
        });
    };
    set_token("the-first-token").await;
    accept_only("the-first-token", 404);
    let proxy = CountingProxy::start(vault.url());
    let builder = with_settings(Pitot::builder(), &proxy.url(), "cache_ttl = '1h'");
    let builder = builder.env("PITOT_VAULT_TOKEN", &vault.token().await);
    let pitot = builder.dags(&yaml.replace("SERVICE", &service.url())).start().await;
    let run = Run::start(&pitot, "d").await;
    pitot.wait_for_metric("pitot_waits{source=\"http\"}", 400).await;
    service.take_requests();
    service.wait_for_requests(10).await;
    for entry in ["connections/api", "variables/api_token", "variables/absent"] {
        assert_eq!(proxy.count(|request| request.path.ends_with(entry)), 1, "{entry}");
    }

    set_token("the-second-token").await;
    accept_only("the-second-token", 200);
    run.succeeds().await;
}

#[tokio::test]
async fn approle_signs_in_again_when_its_token_is_revoked_and_reads_a_replaced_secret_id() {
    let Some(vault) = HashicorpVault::start().await else { return };
    vault.post("sys/auth/machines", json!({"type": "approle"})).await;
    let role = json!({"role_id": "the-role", "token_policies": [HashicorpVault::POLICY]});
    vault.post("auth/machines/role/pitot", role).await;
    let secret_id = vault.post("auth/machines/role/pitot/secret-id", json!({})).await;
    let settings = "auth_type = 'approle'\nauth_mount_point = 'machines'\nrole_id = 'the-role'\nsecret_id_path = 'id'";
    let builder = with_settings(Pitot::builder(), vault.url(), settings).file("id", &format!("{MARKER}-wrong"));
    let pitot = builder.dags(READ_REGION).start().await;

    let refusal = pitot.refuses("connections test any").await;
    assert_mentions(&refusal, &["the sign-in at auth/machines/login"]);
    assert_clean("the refusal", &refusal);
    pitot.write("id", text(&secret_id["data"]["secret_id"]));
    reads_a_new_region(&pitot, &vault, "first").await;

    vault.post("sys/leases/revoke-prefix/auth/machines", json!({"sync": true})).await;
    reads_a_new_region(&pitot, &vault, "second").await;
}

#[tokio::test]
async fn kubernetes_signs_in_again_when_its_token_has_expired() {
    let Some(vault) = HashicorpVault::start().await else { return };
    let account = "system:serviceaccount:data:pitot";
    let api_server = StubHttp::start();
    let review = json!({"status": {"authenticated": true, "user": {"username": account, "uid": "1"}}});
    api_server.answer_all(Reply::status(201).json(review));
    vault.post("sys/auth/kubernetes", json!({"type": "kubernetes"})).await;
    vault
        .post("auth/kubernetes/config", json!({"kubernetes_host": api_server.url(), "disable_local_ca_jwt": true}))
        .await;
    let role = json!({
        "bound_service_account_names": ["pitot"],
        "bound_service_account_namespaces": ["data"],
        "token_policies": [HashicorpVault::POLICY],
        "token_max_ttl": "3s",
    });
    vault.post("auth/kubernetes/role/etl", role).await;
    let claims = json!({
        "sub": account,
        "kubernetes.io": {"namespace": "data", "serviceaccount": {"name": "pitot", "uid": "1"}},
    });
    let jwt = |signature: &str| {
        let parts = [json!({"alg": "RS256"}).to_string(), claims.to_string(), signature.to_owned()];
        parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".")
    };
    let settings = "auth_type = 'kubernetes'\nkubernetes_role = 'etl'\nkubernetes_jwt_path = 'jwt'";
    let builder = with_settings(Pitot::builder(), vault.url(), settings).file("jwt", &jwt("first"));
    let pitot = builder.dags(READ_REGION).start().await;
    reads_a_new_region(&pitot, &vault, "first").await;

    pitot.write("jwt", &jwt("second"));
    clock_passes(Duration::from_secs(4)).await;
    reads_a_new_region(&pitot, &vault, "second").await;
    let reviews = api_server.requests();
    assert_eq!(reviews[reviews.len() - 1].json()["spec"]["token"], jwt("second"));
}

#[tokio::test]
async fn a_token_is_renewed_while_nothing_uses_it_and_its_file_may_be_replaced() {
    let Some(vault) = HashicorpVault::start().await else { return };
    let made = vault.post("auth/token/create", json!({"policies": [HashicorpVault::POLICY], "period": "1h"})).await;
    let token = json!({"token": made["auth"]["client_token"]});
    let builder = with_settings(Pitot::builder(), vault.url(), "token_path = 'token'");
    let pitot = builder.file("token", text(&token["token"])).dags(READ_REGION).start().await;
    let is_renewed =
        async || vault.post("auth/token/lookup", token.clone()).await["data"]["last_renewal_time"].as_u64();
    eventually("the token to be renewed", is_renewed).await;

    vault.post("auth/token/revoke", token.clone()).await;
    assert_mentions(&pitot.refuses("connections test any").await, &["refuses Pitot's token"]);
    pitot.write("token", &vault.token().await);
    reads_a_new_region(&pitot, &vault, "eu").await;
}

#[tokio::test]
async fn a_wrong_mount_point_or_version_is_not_taken_for_an_absent_entry() {
    let Some(vault) = HashicorpVault::start().await else { return };
    for (settings, cause) in [("mount_point = 'typo'", "no handler for route"), ("kv_engine_version = 1", "versioned")]
    {
        let pitot = with_token(Pitot::builder(), &vault, settings).await.dags(READ_REGION).start().await;
        assert_mentions(&pitot.refuses("connections test any").await, &[cause]);
    }
}

#[tokio::test]
async fn mistakes_in_the_settings_are_refused_by_name() {
    for (settings, cause) in [
        ("", "set PITOT_VAULT_TOKEN, or name a file in token_path"),
        ("token = 'Zq7marker'", "PITOT_VAULT_TOKEN"),
        ("auth_type = 'ldap'", "`token`, `approle`, `kubernetes`"),
        ("auth_type = 'approle'", "set role_id"),
        ("auth_type = 'kubernetes'", "set kubernetes_role"),
        ("kv_engine_version = 3", "must be 1 or 2"),
        ("variables_path = 7", "variables_path: it must be a path"),
        ("cache_ttl = '2d'", "from 1s to 1h"),
    ] {
        let pitot = with_settings(Pitot::builder(), "http://127.0.0.1:1", settings).dags(READ_REGION).build();
        let refusal = pitot.exec("check dags").await.exit_code(1).text();
        assert_mentions(&refusal, &[cause]);
        assert_clean("the refusal", &refusal);
    }
    let pitot = Pitot::builder().env("PITOT_VAULT_TOKEN", MARKER).dags(READ_REGION).build();
    assert_mentions(&pitot.refuses("check dags").await, &["no [vault] table"]);
}
