//! Tests of composing and sending messages.

use std::time::Duration;

use super::email::{Email, compose};
use super::smtp::{Security, security};
use super::*;
use crate::testing::{Server, clients};

fn connection(uri: &str) -> Connection {
    Connection::parse("c", uri).unwrap()
}

#[test]
fn no_field_of_an_email_can_add_a_header() {
    let smtp = connection("smtp://mail?from_email=pitot@example.com");
    let draft =
        |to: &str| Email { to: vec![to.into()], subject: "Hi\r\nBcc: x@example.com".into(), ..Email::default() };
    let (email, _) = compose(&smtp, draft("a@example.com, B <b@example.com>; c@example.com")).unwrap();
    assert_eq!(email.envelope().to().len(), 3);
    assert!(!String::from_utf8(email.formatted()).unwrap().contains("\nBcc"));
    assert!(compose(&smtp, draft("a@example.com\r\nBcc: x@example.com")).is_err());
    assert!(compose(&connection("smtp://mail"), draft("a@example.com")).unwrap_err().message.contains("from_email"));
}

#[test]
fn email_is_encrypted_unless_that_is_disabled() {
    for (uri, expected) in [
        ("smtp://mail", (Security::StartTls, 587)),
        ("smtp://mail:25?disable_ssl=true", (Security::StartTls, 25)),
        ("smtp://mail:465", (Security::Tls, 465)),
        ("smtp://mail:2465?disable_tls=true&disable_ssl=false", (Security::Tls, 2465)),
        ("smtp://mail:2525?disable_tls=true", (Security::None, 2525)),
        ("smtp://mail?disable_tls=true&disable_ssl=true", (Security::None, 25)),
    ] {
        assert_eq!(security(&connection(uri)), expected, "{uri}");
    }
}

#[test]
fn each_shape_of_a_slack_webhook_gives_its_url() {
    for uri in [
        "slackwebhook://:T0%2FB0%2FX@",
        "slackwebhook://:T0%2FB0%2FX@hooks.slack.com",
        "slackwebhook://:https%3A%2F%2Fhooks.slack.com%2Fservices%2FT0%2FB0%2FX@",
        "https://hooks.slack.com/services/T0/B0/X",
    ] {
        assert_eq!(slack::webhook_url(&connection(uri)).unwrap(), "https://hooks.slack.com/services/T0/B0/X", "{uri}");
    }
    assert_eq!(escape_slack("<!channel> & co"), "&lt;!channel&gt; &amp; co");
}

#[tokio::test]
async fn slack_can_refuse_with_status_200() {
    let server = Server::start(|_| "200 OK\n\n{\"ok\": false, \"error\": \"channel_not_found\"}".into()).await;
    let message = Message::Slack { conn: "c".into(), channel: Some("#data".into()), text: "hi".into() };
    let fault = clients(&format!("slack://:xoxb@?base_url=http://{}/api/", server.address)).send(message).await;
    assert_eq!(fault, Err(Fault::permanent("Slack refused chat.postMessage: channel_not_found")));
    assert!(
        server.requests()[0].starts_with("POST /api/chat.postMessage ") && server.requests()[0].contains("Bearer xoxb")
    );
}

#[tokio::test]
async fn telegram_says_how_long_to_wait_and_its_token_is_not_shown() {
    let server = Server::start(|_| "429 Slow\n\n{\"ok\": false, \"parameters\": {\"retry_after\": 9}}".into()).await;
    let message = Message::Telegram { conn: "c".into(), chat_id: None, text: "x".repeat(5_000) };
    let clients = clients(&format!("telegram://:1%3AMARKER@-42?base_url=http://{}", server.address));
    let fault = clients.send(message).await.unwrap_err();
    assert_eq!(fault.retry_after(), Some(Duration::from_secs(9)));
    assert!(!fault.message.contains("MARKER"), "{fault}");
    let seen = &server.requests()[0];
    assert!(seen.starts_with("POST /bot1:MARKER/sendMessage ") && seen.contains("\"-42\"") && seen.contains("x…"));
}
