//! `http`, and the tasks that send messages.

use pitot_integration_tests::{Pitot, PitotBuilder, Port, Reply, Request, Smtp, StubHttp};
use serde_json::json;

use super::support::*;

/// Points each sender's default connection at the given servers.
pub fn with_senders(builder: PitotBuilder, smtp: &Smtp, chat: &StubHttp) -> PitotBuilder {
    chat.answer_all(Reply::ok().json(json!({"ok": true})));
    let mail = format!("smtp://{}?disable_tls=true&disable_ssl=true&from_email=pitot%40example.com", smtp.address());
    let slack = json!({"conn_type": "slackwebhook", "password": format!("{}/services/T1/B2/hook-secret", chat.url())});
    let bot = json!({"conn_type": "slack", "password": "xoxb-token", "extra": {"base_url": chat.url()}});
    let telegram =
        json!({"conn_type": "telegram", "host": "-100", "password": "12:bot-token", "extra": {"base_url": chat.url()}});
    let builder = builder.conn("smtp_default", &mail).conn("slack_default", &slack.to_string());
    builder
        .conn("slack_bot", &bot.to_string())
        .conn("telegram_default", &telegram.to_string())
        .conn("hook", &chat.url())
}

/// The one request for a path.
#[track_caller]
pub fn request_to(server: &StubHttp, path: &str) -> Request {
    let mut requests = server.requests();
    requests.retain(|request| request.path == path);
    assert_eq!(requests.len(), 1, "requests to {path} among {:#?}", server.requests());
    requests.remove(0)
}

#[tokio::test]
async fn http_sends_what_it_is_told_and_judges_the_reply() {
    let service = StubHttp::start();
    let closed = Port::reserve();
    let mut is_busy = true;
    service.answer_with(move |request| match request.path.as_str() {
        "/refresh" => Some(Reply::status(202).json(json!({"accepted": true, "job": "a&b/c d"}))),
        "/refused" => Some(Reply::ok().json(json!({"accepted": false}))),
        "/gone" | "/missing" => Some(Reply::status(404).text("no such report")),
        "/flaky" if std::mem::take(&mut is_busy) => Some(Reply::status(503)),
        _ => Some(Reply::ok().text("plain text")),
    });
    let yaml = r#"
dag: d
tasks:
  refresh:
    http:
      conn: bi
      url: /refresh
      headers: {X-Day: "{{ ds }}"}
      json: {day: "{{ ds }}", limit: "{{ 6 * 7 }}", full: false}
      status: [200, 202]
      condition: json.accepted
  follow: {after: refresh, http: {conn: bi, url: "/job?id={{ outputs.refresh.job }}", method: PUT, body: "día {{ ds }}"}}
  gone: {http: {conn: bi, url: /gone, method: DELETE, status: 404}}
  flaky: {http: {conn: bi, url: /flaky}, retries: 1, retry_delay: 10ms}
  refused: {http: {conn: bi, url: /refused, condition: json.accepted}}
  missing: {http: {conn: bi, url: /missing}}
  down: {http: "CLOSED"}
"#;
    let builder = Pitot::builder().dags(&yaml.replace("CLOSED", &closed.url()));
    let pitot = builder.conn("bi", &service.url().replace("://", "://etl:open-sesame@")).start().await;

    let run = pitot.run_once("d").await;

    assert_eq!(tasks_in(&run, "success"), ["flaky", "follow", "gone", "refresh"], "{run:#}");
    let refresh = request_to(&service, "/refresh");
    assert_eq!(
        (refresh.method.as_str(), refresh.json()),
        ("POST", json!({"day": "2026-03-01", "limit": 42, "full": false}))
    );
    let headers = ["x-day", "content-type", "authorization"].map(|name| refresh.header(name));
    assert_eq!(headers, ["2026-03-01", "application/json", "Basic ZXRsOm9wZW4tc2VzYW1l"].map(Some));
    let follow = request_to(&service, "/job");
    assert_eq!((follow.method.as_str(), follow.text()), ("PUT", "día 2026-03-01".to_owned()));
    assert_eq!(follow.param("id").as_deref(), Some("a&b/c d"));
    assert_eq!(run["tasks"]["follow"]["output"], "plain text");
    assert_eq!(run["tasks"]["flaky"]["try"], 2);
    assert_failed(&run, "refused", &["json.accepted", "false"]);
    assert_failed(&run, "missing", &["404", "no such report"]);
    assert_failed(&run, "down", &[&closed.address(), "refused"]);
}

#[tokio::test]
async fn messages_go_out_by_email_slack_telegram_and_webhook() {
    let smtp = Smtp::start().await;
    let chat = StubHttp::start();
    let yaml = r##"
dag: d
tasks:
  email:
    email:
      to: [data@example.com, "Zoë <zoe@example.com>"]
      cc: boss@example.com
      subject: "Café {{ ds }} {{ dag_run.conf.note }}"
      text: "Note: {{ dag_run.conf.note }}"
      html: "<p>{{ dag_run.conf.note }}</p>"
  slack: {slack: "<!here> {{ dag_run.conf.note }}"}
  bot: {slack: {conn: slack_bot, channel: "#data", text: "Loaded {{ ds }}"}}
  telegram: {telegram: "Note: {{ dag_run.conf.note }}"}
  webhook: {webhook: {conn: hook, url: /loaded, headers: {X-Day: "{{ ds }}"}, json: {note: "{{ dag_run.conf.note }}"}}}
"##;
    let pitot = with_senders(Pitot::builder().dags(yaml), &smtp, &chat).start().await;
    let note = "<!channel>\nBcc: other@example.com";

    pitot.trigger("d", json!({"run_id": "r", "logical_date": "2026-03-01", "conf": {"note": note}})).await;
    assert_succeeded(&pitot.ended("d", "r").await);

    let mail = smtp.wait_for_messages(1).await.remove(0);
    assert_eq!(mail.from, "pitot@example.com");
    assert_eq!(mail.to, ["data@example.com", "zoe@example.com", "boss@example.com"]);
    assert_eq!(mail.subject, "Café 2026-03-01 <!channel> Bcc: other@example.com");
    assert_eq!(mail.body.trim_end(), format!("Note: {note}"));
    assert_mentions(&mail.raw, &["text/html", "<p>&lt;!channel&gt;"]);
    let slack = request_to(&chat, "/services/T1/B2/hook-secret").json();
    assert_eq!(slack, json!({"text": "<!here> &lt;!channel&gt;\nBcc: other@example.com"}));
    let bot = request_to(&chat, "/chat.postMessage");
    assert_eq!(bot.header("authorization"), Some("Bearer xoxb-token"));
    assert_eq!(bot.json(), json!({"text": "Loaded 2026-03-01", "channel": "#data"}));
    let telegram = request_to(&chat, "/bot12:bot-token/sendMessage").json();
    assert_eq!((text(&telegram["chat_id"]), text(&telegram["text"])), ("-100", &*format!("Note: {note}")));
    let webhook = request_to(&chat, "/loaded");
    assert_eq!((webhook.header("x-day"), webhook.json()), (Some("2026-03-01"), json!({"note": note})));
}

#[tokio::test]
async fn a_message_that_is_refused_fails_its_task_with_the_cause() {
    let smtp = Smtp::with_login("mailer", "mail-password").await;
    let chat = StubHttp::start();
    let yaml = "
dag: d
tasks:
  logged_in: {email: {conn: login, from: a@example.com, to: b@example.com, subject: Welcome, text: Hello}}
  anonymous: {email: {to: b@example.com, subject: Refused, text: Hello}}
  slack: {slack: Hello}
  bot: {slack: {conn: slack_bot, channel: nowhere, text: Hello}}
  telegram: {telegram: Hello}
  unknown: {webhook: {conn: hoook}}
";
    let login = format!("smtp://mailer:mail-password@{}?disable_tls=true&disable_ssl=true", smtp.address());
    let pitot = with_senders(Pitot::builder().dags(yaml), &smtp, &chat).conn("login", &login).start().await;
    chat.answer_with(|request| match request.path.rsplit('/').next()? {
        "chat.postMessage" => Some(Reply::ok().json(json!({"ok": false, "error": "channel_not_found"}))),
        "sendMessage" => Some(Reply::status(400).json(json!({"ok": false, "description": "chat not found"}))),
        _ => Some(Reply::status(404).text("no_service")),
    });

    let run = pitot.run_once("d").await;

    assert_eq!(Vec::from_iter(smtp.messages().iter().map(|mail| &*mail.subject)), ["Welcome"]);
    assert_failed(&run, "anonymous", &["smtp_default", "530"]);
    assert_failed(&run, "slack", &["no_service"]);
    assert_failed(&run, "bot", &["channel_not_found"]);
    assert_failed(&run, "telegram", &["chat not found"]);
    assert_failed(&run, "unknown", &["hoook"]);
    assert!(!["hook-secret", "bot-token"].iter().any(|secret| run.to_string().contains(secret)), "{run:#}");
}
