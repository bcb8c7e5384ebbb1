//! Signing in to the web page by a one-time link, and signing out.

use std::process::Stdio;

use pitot_integration_tests::{Answer, Pitot, Shape, in_time, on_each_shape};
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::at_a_terminal;

on_each_shape!(a_link_buys_one_session_that_can_be_ended);

async fn a_link_buys_one_session_that_can_be_ended(shape: Shape) {
    let pitot = shape.pitot().dags("").start().await;
    let link = pitot.cli(&["open"]).await.success().stdout;
    let (page, code) = link.trim().split_once("/#/sign-in?code=").unwrap();
    assert_eq!(page, pitot.url());
    assert_eq!(pitot.with_token(Some(code)).get("/api/v1/stats").await.status, 403);

    let stranger = pitot.with_token(None);
    let sign_in = async |code: &str| stranger.post("/api/v1/session", json!({"code": code})).await;
    let (first, second) = tokio::join!(sign_in(code), sign_in(code));
    assert_eq!(first.status + second.status, 200 + 401);
    let session = if first.is_success() { first.body } else { second.body };
    let token = session["token"].as_str().unwrap();
    for not_a_code in [token, Pitot::TOKEN, ""] {
        assert_eq!(sign_in(not_a_code).await.status, 401);
    }

    assert_eq!(sign_in(&"x".repeat(9_000)).await.status, 413);

    let browser = pitot.with_token(Some(token));
    assert_eq!(browser.get("/api/v1/session").await.body, json!({"name": session["name"], "scopes": ["admin"]}));
    assert_eq!(pitot.get("/api/v1/tokens").await.body["items"][0]["expires_at"], session["expires_at"]);
    browser.delete("/api/v1/session").await.success();
    assert_eq!(browser.get("/api/v1/session").await.status, 401);
    assert!(!pitot.log().contains("pitot_"), "{}", pitot.log());
}

#[tokio::test]
async fn a_reader_makes_no_link_and_keeps_its_token_when_it_signs_out() {
    let pitot = Pitot::builder().dags("").start().await;
    let token = pitot.cli(&["tokens", "create", "wall", "--scope", "read"]).await.success().stdout;
    let reader = pitot.with_token(Some(token.trim()));
    assert_eq!(reader.post("/api/v1/sign-in-codes", json!({})).await.status, 403);
    reader.delete("/api/v1/session").await.success();
    assert_eq!(reader.get("/api/v1/session").await.body, json!({"name": "wall", "scopes": ["read"]}));
}

#[tokio::test]
async fn a_cookie_alone_only_reads_and_ends_with_the_token_that_was_pasted() {
    let pitot = Pitot::builder().dags("dag: d\ntasks: {a: {bash: 'true'}}").start().await;
    let token = pitot.cli(&["tokens", "create", "desk", "--scope", "admin"]).await.success().stdout;
    let stranger = pitot.with_token(None);
    let paste = async |token: &str, header: &str, value: &str| {
        let request = stranger.request(Method::POST, "/api/v1/session").header(header, value);
        Answer::to(request.json(&json!({"token": token, "cookie_only": true}))).await
    };
    assert_eq!(paste(&token, "sec-fetch-site", "same-site").await.status, 403);
    assert!(paste(&format!("“{}”", token.trim()), "accept", "*/*").await.text.contains("quotation marks"));

    let session = paste(&token, "origin", "https://pitot.example.com").await.success();
    assert!(!session.text.contains("pitot_"), "{}", session.text);
    let (cookie, attributes) = session.headers["set-cookie"].to_str().unwrap().split_once("; ").unwrap();
    assert_eq!(attributes, "Max-Age=2592000; HttpOnly; SameSite=Strict; Secure");
    let send = async |method: Method, path: &str, proof: Option<&str>| {
        let mut request =
            stranger.request(method, &format!("/api/v1{path}")).header("cookie", format!("a=b; {cookie}"));
        if let Some(proof) = proof {
            request = request.header("pitot-proof", proof);
        }
        Answer::to(request).await.status
    };
    let proof = session.body["proof"].as_str();
    assert_eq!(send(Method::GET, "/dags", None).await, 200);
    for (method, path) in [(Method::POST, "/dags/d/pause"), (Method::GET, "/variables")] {
        assert_eq!(send(method.clone(), path, None).await, 403);
        assert_eq!(send(method.clone(), path, Some("guessed")).await, 401);
        assert_eq!(send(method, path, proof).await, 200);
    }
    for part in [cookie.split_once('=').map(|(_, value)| value), proof] {
        assert_eq!(pitot.with_token(part).get("/api/v1/dags").await.status, 401);
    }

    let alone = async |path: &str| {
        Answer::to(stranger.request(Method::GET, path).header("cookie", cookie)).await.success().body
    };
    assert_eq!(alone("/api/v1/session").await["scopes"], json!(["read"]));
    assert_eq!(alone("/api/v1/audit?action=create_token").await["items"], json!([]));

    let desk = pitot.with_token(Some(token.trim()));
    let make_code =
        async || json!({"code": desk.post("/api/v1/sign-in-codes", json!({})).await.success().body["code"]});
    let unused = make_code().await;
    let linked = stranger.post("/api/v1/session", make_code().await).await.success().body;
    assert_eq!(linked["holder"], "desk");

    pitot.cli(&["tokens", "revoke", "desk"]).await.success();
    assert_eq!(stranger.post("/api/v1/session", unused).await.status, 401);
    assert_eq!(pitot.with_token(linked["token"].as_str()).get("/api/v1/dags").await.status, 401);
    assert_eq!(send(Method::GET, "/dags", proof).await, 401);
}

#[tokio::test]
async fn up_shows_a_link_at_a_terminal() {
    let pitot = Pitot::builder().dags("").build();
    let mut up = at_a_terminal(&pitot, &["up", "--listen", "127.0.0.1:0"]);
    let mut up = up.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(up.stdout.take().unwrap()).lines();
    let link = loop {
        let line = in_time("the greeting", lines.next_line()).await.unwrap().unwrap();
        assert!(!line.contains(Pitot::TOKEN));
        if line.contains("sign-in") {
            break line;
        }
    };
    let (url, code) = link.trim().split_once("/#/sign-in?code=").unwrap();
    let browser = pitot_integration_tests::HttpClient::new(url);
    browser.post("/api/v1/session", json!({"code": code})).await.success();
    let page = browser.get("/").await.success();
    assert!(page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));

    tokio::io::AsyncWriteExt::write_all(up.stdin.as_mut().unwrap(), b"\x03").await.unwrap();
    assert!(in_time("Ctrl-C to stop it", up.wait()).await.unwrap().success());
}
