//! Scenarios for the waits that clients create without a DAG.

use std::collections::BTreeSet;

use eventsource_stream::Eventsource;
use futures::StreamExt;
use futures::future::join_all;
use pitot_integration_tests::{
    HttpClient, Pitot, Reply, S3, Shape, StubHttp, eventually, eventually_ok, in_time, on_each_shape,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::support::{Cluster, short_lived, wait_for_sum};

on_each_shape!(waits_share_a_check_with_a_task_and_outlive_a_crash, ended_waits_are_swept);

const WAITS: &str = "/api/v1/waits";
const STREAM: &str = "/api/v1/standalone-waits/stream";

/// Returns the wait once it has ended.
async fn ended(client: &HttpClient, id: &str) -> Value {
    in_time("the wait's end", client.get(&format!("{WAITS}/{id}?wait=60s"))).await.success().body
}

/// Reads `count` ends from the stream, from after the position `after`. Returns each one's position and wait.
async fn ends(client: &HttpClient, after: &str, count: usize) -> Vec<(String, Value)> {
    let response = client.request(Method::GET, STREAM).header("last-event-id", after).send().await.unwrap();
    let events = response.error_for_status().unwrap().bytes_stream().eventsource().take(count).map(|event| {
        let event = event.unwrap();
        (event.id, serde_json::from_str::<Value>(&event.data).unwrap())
    });
    in_time("the ends of waits", events.collect::<Vec<_>>()).await
}

async fn waits_share_a_check_with_a_task_and_outlive_a_crash(shape: Shape) {
    const COUNT: usize = 100;
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    let yaml = "{dag: d, tasks: {w: {wait_s3: {conn: lake, key: 's3://lake/done'}, poke_interval: 200ms}}}";
    let mut pitot = shape.pitot().conn("lake", &s3.conn_uri()).dags(yaml).start().await;
    pitot.trigger("d", json!({})).await;
    let on = |id: &str, key: &str| json!({"id": id, "wait_s3": {"conn": "lake", "key": key}, "poke_interval": "200ms"});

    // Each wait is sent twice at once, and created once.
    let bodies = Vec::from_iter((0..2 * COUNT).map(|number| on(&format!("w{}", number / 2), "s3://lake/done")));
    let answers = join_all(bodies.into_iter().map(|body| pitot.post(WAITS, body))).await;
    let answered = |status: u16| answers.iter().filter(|answer| answer.status == status).count();
    assert_eq!([answered(201), answered(200)], [COUNT, COUNT]);
    assert_eq!(pitot.post(WAITS, on("w0", "s3://lake/other")).await.status, 409);
    pitot.post(WAITS, on("dropped", "s3://lake/done")).await.success();
    assert_eq!(pitot.post(&format!("{WAITS}/dropped/cancel"), json!({})).await.success().body["state"], "cancelled");
    pitot.wait_for_metric(r#"pitot_waits{source="s3"}"#, COUNT + 1).await;
    let (position, first) = ends(&pitot, "0", 1).await.remove(0);
    assert_eq!([&first["id"], &first["state"]], ["dropped", "cancelled"]);

    pitot.crash_and_restart().await;
    eventually_ok("a wait to explain itself", async || {
        let wait = pitot.get(&format!("{WAITS}/w0")).await.body;
        let is_explained = wait["shared_by"] == COUNT + 1 && wait["check"]["last_seen"].is_string();
        if is_explained { Ok(()) } else { Err(wait.to_string()) }
    })
    .await;
    assert_eq!(pitot.get(WAITS).await.success().body["items"].as_array().unwrap().len(), 1, "only the task's wait");

    s3.put("lake", "done", "data").await;
    let wait = ended(&pitot, "w0").await;
    assert!(wait["state"] == "success" && wait["output"].to_string().contains("done"), "{wait}");
    let rest = ends(&pitot, &position, COUNT).await;
    assert!(rest.iter().all(|(_, wait)| wait["state"] == "success"), "{rest:?}");
    assert_eq!(BTreeSet::from_iter(rest.iter().map(|(_, wait)| wait["id"].to_string())).len(), COUNT);
    assert_eq!(pitot.post(WAITS, on("w0", "s3://lake/done")).await.success().body, wait);
    assert_eq!(pitot.post(&format!("{WAITS}/w0/cancel"), json!({})).await.success().body, wait);

    pitot.cli(&["wait", "wait_s3: {conn: lake, key: 's3://lake/done'}"]).await.success();
    let late = pitot.cli(&["wait", "wait_dataset: never", "--timeout", "100ms", "--json"]).await.exit_code(1);
    assert_eq!(late.json()["state"], "timed_out");
}

async fn ended_waits_are_swept(shape: Shape) {
    let pitot = shape.pitot().arg("--retention=1s").arg("--id-retention=1s").start().await;
    for id in ["open", "first", "second"] {
        pitot.post(WAITS, json!({"id": id, "wait_dataset": "never"})).await.success();
    }
    for id in ["first", "second"] {
        pitot.cli(&["wait", "--cancel", "--id", id]).await.success();
    }
    let is_swept = async || (pitot.get(&format!("{WAITS}/second")).await.status == 404).then_some(());
    eventually("the ended waits to be swept", is_swept).await;
    assert_eq!(pitot.get(&format!("{WAITS}/open")).await.success().body["state"], "waiting");
    assert_eq!(pitot.get(&format!("{STREAM}?after=1")).await.status, 410);
}

#[tokio::test]
async fn a_wait_reaches_only_what_its_token_may() {
    let stub = StubHttp::start();
    stub.answer_with(|request| Some(if request.path == "/ready" { Reply::ok() } else { Reply::status(404) }));
    let url = stub.url();
    let pitot = Pitot::builder().conn("api", &url).conn("other", &url).start().await;
    let made = pitot.cli(&["tokens", "create", "airflow", "--scope", "wait", "--connection", "api"]).await.success();
    let client = pitot.with_token(Some(made.stdout.trim()));
    let file = pitot.path("flags/done");

    let refused = [
        (json!({"wait_http": {"conn": "other", "url": "/no"}}), 403, "may not use the connection"),
        (json!({"wait_http": format!("{url}/no")}), 403, "an absolute `url`"),
        (json!({"wait_http": {"conn": "api", "url": format!("{url}/no")}}), 403, "an absolute `url`"),
        (json!({"wait_http": {"conn": "api", "url": "/no", "method": "delete"}}), 403, "GET or HEAD"),
        (json!({"wait_http": {"conn": "api", "url": "/no", "headers": {"Host": "other"}}}), 403, "overrides"),
        (json!({"wait_http": {"conn": "api", "url": "/no", "headers": {"X-HTTP-Method": "PUT"}}}), 403, "overrides"),
        (json!({"wait_gcs": "gs://lake/key"}), 403, "the server's own Google credentials"),
        (json!({"wait_azure": "az://lake/key"}), 403, "the server's own Azure credentials"),
        (json!({"wait_file": file}), 403, "the server's files"),
        (json!({"wait_dataset": "orders"}), 403, "the scope read"),
        (json!({"wait_time": {"delta": "1h"}, "poke_interval": "500ms"}), 403, "below 1s"),
        (json!({"wait_http": {"conn": "api", "url": "/no/{{ var.value.key }}"}}), 400, "no templates"),
        (json!({"wait_http": {"conn": "api", "url": "/no", "condition": "var.value.key"}}), 400, "cannot read `var`"),
        (json!({"wait_sql": {"conn": "api", "file": file}}), 400, "cannot have `file`"),
        (json!({"wait_command": "true"}), 400, "only a task"),
        (json!({"wait_task": "load"}), 400, "no run of its own"),
        (json!({"wait_time": {"delta": "1h"}, "timeot": "1h"}), 400, "unknown key `timeot`"),
        (json!({"wait_dataset": "x".repeat(40_000)}), 400, "the wait"),
    ];
    for (mut body, status, cause) in refused {
        body["id"] = "refused".into();
        let answer = client.post(WAITS, body).await;
        assert!(answer.status == status && answer.text.contains(cause), "{cause}: {answer:?}");
    }
    assert!(stub.requests().is_empty());

    let on = |id: &str| json!({"id": id, "wait_http": {"conn": "api", "url": id, "condition": "status == 200"}});
    pitot.post(WAITS, on("roots")).await.success();
    assert_eq!(client.get(&format!("{WAITS}/roots")).await.status, 404);
    assert_eq!(client.post(&format!("{WAITS}/roots/cancel"), json!({})).await.status, 404);
    assert_eq!(client.post(WAITS, on("roots")).await.status, 409);
    assert_eq!(client.get(WAITS).await.status, 403);
    pitot.post(&format!("{WAITS}/roots/cancel"), json!({})).await.success();

    for id in ["ready", "never"] {
        client.post(WAITS, on(id)).await.success();
    }
    let (_, first) = ends(&client, "0", 1).await.remove(0);
    assert_eq!([&first["id"], &first["state"]], ["ready", "success"]);
    let listed = client.get("/api/v1/standalone-waits").await.success().body;
    assert_eq!(Vec::from_iter(listed["items"].as_array().unwrap().iter().map(|wait| &wait["id"])), ["never", "ready"]);

    pitot.cli(&["tokens", "revoke", "airflow"]).await.success();
    assert_eq!(ended(&pitot, "never").await["note"], "its token was revoked");
    assert_eq!(ended(&pitot, "ready").await["owner"], "airflow (revoked)");
    let made = pitot.cli(&["tokens", "create", "airflow", "--scope", "wait", "--connection", "api"]).await.success();
    let namesake = pitot.with_token(Some(made.stdout.trim()));
    assert_eq!(namesake.get(&format!("{WAITS}/ready")).await.status, 404);
    assert_eq!(namesake.get("/api/v1/standalone-waits").await.success().body["items"], json!([]));
    assert_eq!(namesake.post(WAITS, on("ready")).await.status, 409);

    // Jinja would change the line ends of these texts.
    let request = json!({"conn": "api", "url": "ready", "method": "post", "body": "a\r\nb\n"});
    pitot.post(WAITS, json!({"id": "body", "wait_http": request})).await.success();
    assert_eq!(ended(&pitot, "body").await["state"], "success");
    assert!(stub.requests().iter().any(|request| request.body == "a\r\nb\n"));
    pitot.write("flags/done\n", "");
    pitot.post(WAITS, json!({"id": "path", "wait_file": pitot.path("flags/done\n")})).await.success();
    assert_eq!(ended(&pitot, "path").await["state"], "success");
}

#[tokio::test]
async fn a_triggerer_takes_over_the_waits_of_one_that_has_died() {
    // Each of two triggerers gets some of so many waits, except for one chance in a billion.
    const COUNT: usize = 32;
    let cluster = Cluster::start("{dag: d, tasks: {t: {empty: true}}}").await;
    let triggerer = || short_lived(cluster.role("triggerer")).start();
    let (mut one, other) = tokio::join!(triggerer(), triggerer());
    wait_for_sum(&[&one, &other], "pitot_triggerers", 4).await;
    for number in 0..COUNT {
        let path = cluster.path(&format!("flags/{number}"));
        let wait = json!({"id": number.to_string(), "wait_file": path, "poke_interval": "100ms"});
        cluster.post(WAITS, wait).await.success();
    }
    assert!(!wait_for_sum(&[&one, &other], r#"pitot_waits{source="file"}"#, COUNT).await.contains(&0));

    one.kill9().await;
    for number in 0..COUNT {
        cluster.write(&format!("flags/{number}"), "");
    }
    let all = ends(&cluster, "0", COUNT).await;
    assert!(all.iter().all(|(_, wait)| wait["state"] == "success"), "{all:?}");
    assert_eq!(BTreeSet::from_iter(all.iter().map(|(_, wait)| wait["id"].to_string())).len(), COUNT);
}
