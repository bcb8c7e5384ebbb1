//! Tokens with scopes.

use pitot_integration_tests::{HttpClient, Pitot, in_time};
use reqwest::Method;
use serde_json::json;

use super::support::*;

async fn holder(pitot: &Pitot, name: &str, scopes: &str) -> (HttpClient, String) {
    let token = pitot.cli(&["tokens", "create", name, "--scope", scopes]).await.success().stdout.trim().to_owned();
    (pitot.with_token(Some(&token)), token)
}

#[tokio::test]
async fn each_scope_allows_its_own_routes_and_no_others() {
    let pitot = Pitot::builder().dags(LISTENER).start().await;
    let routes = [
        ("read", Method::GET, &["stats", "dags", "dags/load/runs", "events", "waits", "pools", "datasets"][..]),
        ("publish", Method::POST, &["events", "notifications/s3"]),
        ("admin", Method::GET, &["connections", "connections/x", "variables", "variables/x", "sealed", "tokens"]),
        ("operate", Method::POST, &["dags/load/runs", "dags/load/pause", "events/1/replay"]),
        ("admin", Method::POST, &["tokens", "variables"]),
        ("admin", Method::PUT, &["pools/x", "variables/x"]),
        ("admin", Method::DELETE, &["tokens/x", "dags/load"]),
    ];
    for scopes in ["read", "publish", "read,publish", "operate", "admin"] {
        let (client, _) = holder(&pitot, scopes, scopes).await;
        for (needed, method, paths) in &routes {
            for path in *paths {
                let request = client.request(method.clone(), &format!("/api/v1/{path}")).json(&json!({}));
                let answer = pitot_integration_tests::Answer::to(request).await;
                if scopes == "admin" || scopes.contains(needed) || (scopes, *needed) == ("operate", "read") {
                    assert!(![401, 403].contains(&answer.status), "{scopes} on {path}: {}", answer.text);
                } else {
                    assert_problem(&answer, 403, &format!("needs the scope {needed}"));
                }
            }
        }
    }
}

#[tokio::test]
async fn a_token_revoked_on_one_server_stops_working_on_another_and_its_streams_end() {
    let cluster = Cluster::start(LISTENER).await;
    let other = cluster.role("server").start().await;
    let (_, token) = holder(&cluster, "dashboard", "read").await;
    let client = other.with_token(Some(&token));
    let stream = client.request(Method::GET, "/api/v1/stream").send().await.unwrap().error_for_status().unwrap();

    let listed = cluster.cli(&["tokens"]).await.success().stdout;
    assert_mentions(&listed, &["dashboard", "read"]);
    let stored = cluster.postgres().rows("SELECT * FROM tokens").await.concat().concat();
    assert!(!(listed + &stored + &cluster.log()).contains(&token[6..]));
    cluster.cli(&["tokens", "revoke", "dashboard"]).await.success();

    assert_problem(&client.get("/api/v1/stats").await, 401, "revoked");
    in_time("the stream to end", stream.text()).await.unwrap();
}

#[tokio::test]
async fn mistakes_with_tokens_are_explained() {
    let pitot = Pitot::builder().start().await;
    holder(&pitot, "loader", "publish").await;
    for (arguments, code, cause) in [
        ("create loader --scope read", 1, "already"),
        ("create other --scope write", 2, "read, publish, wait, operate and admin"),
        ("create other", 2, "--scope"),
        ("create .. --scope read", 1, "dots"),
        ("create root --scope read", 1, "Pitot itself"),
        ("create op@example.com --scope read", 1, "a person"),
        ("revoke loadr", 1, "did you mean"),
    ] {
        let output = pitot.cli(&Vec::from_iter(["tokens"].into_iter().chain(arguments.split(' ')))).await;
        assert_mentions(&output.exit_code(code).stderr, &[cause]);
    }
    assert_problem(&pitot.post("/api/v1/tokens", json!({"name": "none", "scopes": []})).await, 400, "at least one");
}
