//! Who may use the API.

use std::os::unix::fs::PermissionsExt;

use pitot_integration_tests::Pitot;
use serde_json::json;

use super::support::{LISTENER, assert_mentions, assert_problem, event_ids, order, output_of, settled_runs};

#[tokio::test]
async fn everything_but_health_needs_the_token() {
    let pitot = Pitot::builder().dags(LISTENER).start().await;
    let longer = format!("{}0", Pitot::TOKEN);
    for token in [None, Some(""), Some("wrong"), Some(&Pitot::TOKEN[..20]), Some(&longer)] {
        let stranger = pitot.with_token(token);
        stranger.get("/healthz").await.success();
        for path in ["stats", "stream", "dags/load/runs", "events", "connections", "no-such-route"] {
            let answer = stranger.get(&format!("/api/v1/{path}")).await;
            assert_problem(&answer, 401, "TOKEN");
            assert_eq!(answer.headers["www-authenticate"], "Bearer");
        }
        for path in ["events", "dags/load/runs", "dags/load/pause", "notifications/s3"] {
            assert_problem(&stranger.post(&format!("/api/v1/{path}"), order("refused")).await, 401, "TOKEN");
        }
    }

    pitot.publish(order("allowed")).await;
    assert_eq!(event_ids(&settled_runs(&pitot).await), ["allowed"]);
    assert!(!pitot.log().contains(Pitot::TOKEN));
}

#[tokio::test]
async fn a_token_is_made_once_kept_private_and_found_by_the_local_command_line() {
    let mut pitot = Pitot::builder().without_token().dags(LISTENER).start().await;
    let token = pitot.read("state/token").trim().to_owned();
    assert!(token.len() >= 32, "{token}");
    for file in ["token", "secret-key", "pitot.db"] {
        let mode = pitot.path("state").join(file).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{file} has mode {mode:o}");
    }

    pitot.restart().await;
    assert_eq!(pitot.get("/api/v1/stats").await.status, 401);
    pitot.with_token(Some(&token)).get("/api/v1/stats").await.success();
    assert_eq!(pitot.cli(&["publish", "orders", "--json"]).await.success().json()["accepted"], json!(1));
    assert!(!pitot.log().contains(&token));
}

#[tokio::test]
async fn a_remote_command_line_is_told_what_token_it_lacks() {
    let pitot = Pitot::builder().start().await;
    let remote = || pitot.command(&["runs", "--url", pitot.url(), "--state", "elsewhere"]);
    output_of(remote()).await.success();

    let mut wrong = remote();
    let mut none = remote();
    wrong.env("PITOT_TOKEN", "wrong");
    none.env_remove("PITOT_TOKEN");
    assert_mentions(&output_of(wrong).await.exit_code(1).stderr, &["the token is wrong"]);
    assert_mentions(&output_of(none).await.exit_code(1).stderr, &["PITOT_TOKEN", "--state"]);
}
