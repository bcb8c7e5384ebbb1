//! Messages that a service turns away at first, or for some of their recipients.

use pitot_integration_tests::{Pitot, Reply, Smtp, StubHttp};
use serde_json::json;

use crate::sources::support::*;

#[tokio::test]
async fn a_busy_service_gets_the_message_again_and_a_silent_one_does_not() {
    let yaml = "
dag: d
tasks:
  slack: {slack: Hello}
  telegram: {telegram: Hello}
  webhook: {webhook: {conn: hook, url: /}}
  silent: {webhook: {conn: silent, url: /}}
";
    let [slack, telegram, hook, silent] = [(); 4].map(|()| StubHttp::start());
    slack.answer_next([Reply::status(429).header("retry-after", "2")]);
    telegram.answer_next([Reply::status(429).json(json!({"ok": false, "parameters": {"retry_after": 1}}))]);
    telegram.answer_all(Reply::ok().json(json!({"ok": true})));
    hook.answer_next([Reply::status(503)]);
    silent.stall();
    let bot =
        json!({"conn_type": "telegram", "host": "-1", "password": "1:bot", "extra": {"base_url": telegram.url()}});
    let builder = Pitot::builder()
        .conn("slack_default", &format!("{}/services/T/B/X", slack.url()))
        .conn("telegram_default", &bot.to_string())
        .conn("hook", &hook.url())
        .conn("silent", &format!("{}?timeout=1", silent.url()));
    let pitot = builder.dags(yaml).start().await;
    let run = Run::start(&pitot, "d").await;

    for (task, server) in [("slack", &slack), ("telegram", &telegram), ("webhook", &hook)] {
        assert_eq!(run.ends(task, "success").await["try"], 1);
        assert_eq!(server.requests().len(), 2, "{task}");
    }
    assert_mentions(&pitot.logs("d", &run.id, "slack").await, &["Trying again in 2s", "429"]);
    assert_mentions(&run.failure("silent").await, &["timed out"]);
    assert!(!pitot.logs("d", &run.id, "silent").await.contains("Trying again"));
}

#[tokio::test]
async fn a_bad_address_keeps_an_email_from_nobody_else() {
    let yaml = r#"
dag: d
tasks:
  some:
    email:
      to: [unknown@example.com, '"Doe, Jo" <jo@example.com>, no address']
      cc: boss@example.com
      subject: Report
      text: Ready
  nobody:
    after: some
    email: {to: unknown@example.com, subject: Report, text: Ready}
    on_failure: {email: {to: [unknown.too@example.com, oncall@example.com]}}
"#;
    let smtp = Smtp::start().await;
    let conn = format!("smtp://{}?disable_tls=true&disable_ssl=true&from_email=pitot%40example.com", smtp.address());
    let pitot = Pitot::builder().conn("smtp_default", &conn).dags(yaml).start().await;
    let run = Run::start(&pitot, "d").await;

    run.output("some").await;
    assert_mentions(&pitot.logs("d", &run.id, "some").await, &["unknown@example.com: ", "550", "is not an email"]);
    assert_mentions(&run.failure("nobody").await, &["unknown@example.com", "550"]);
    let mails = smtp.wait_for_messages(2).await;
    assert_eq!(mails[0].to, ["jo@example.com", "boss@example.com"]);
    assert_eq!(mails[1].to, ["oncall@example.com"]);
    pitot.wait_for_log("unknown.too@example.com").await;
}
