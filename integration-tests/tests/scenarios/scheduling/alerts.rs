//! Alerts about tasks, runs and late data.

use pitot_integration_tests::{Pitot, Reply, Shape, Smtp, StubHttp, on_each_shape};
use serde_json::{Value, json};

use super::requests::{request_to, with_senders};
use super::support::*;

on_each_shape!(
    each_ending_raises_its_alert_once,
    an_alert_is_retried_through_an_outage_and_a_restart,
    late_data_raises_one_alert_each_time,
);

/// Each alert as `kind dag task try`, sorted, once there are `count`.
async fn alerts(hook: &StubHttp, count: usize) -> Vec<String> {
    let line =
        |alert: Value| ["kind", "dag", "task", "try"].map(|field| alert[field].to_string().replace('"', "")).join(" ");
    sorted(hook.wait_for_requests(count).await.iter().map(|request| line(request.json())))
}

async fn each_ending_raises_its_alert_once(shape: Shape) {
    let hook = StubHttp::start();
    let yaml = "
x-hook: &hook {webhook: {conn: hook}}
for_each: [{dag: recovers, good_try: 2}, {dag: fails, good_try: 9}]
dag: ${{ dag }}
on_success: *hook
on_failure: *hook
default_args: {on_success: *hook, on_failure: *hook, on_retry: *hook}
tasks:
  load:
    bash: echo disk full >&2; test $PITOT_TRY = ${{ good_try }}
    retries: 1
    retry_delay: 10ms
  skipped: {after: load, bash: exit 99}
";
    let mut pitot = shape.pitot().dags(yaml).conn("hook", &hook.url()).start().await;

    tokio::join!(pitot.run_once("recovers"), pitot.run_once("fails"));

    let expected = [
        "failure fails load 2",
        "failure fails null null",
        "retry fails load 1",
        "retry recovers load 1",
        "success recovers load 2",
        "success recovers null null",
    ];
    assert_eq!(alerts(&hook, 6).await, expected);
    for alert in hook.requests().iter().map(|request| request.json()).filter(|alert| alert["kind"] != "success") {
        assert_mentions(text(&alert["message"]), &["exit code 1", "disk full"]);
        assert_eq!(alert["run_id"], "r");
    }

    pitot.restart().await;
    hook.take_requests();
    pitot.says("runs clear recovers r skipped").await;
    assert_eq!(alerts(&hook, 1).await, ["success recovers null null"]);
}

#[tokio::test]
async fn every_sender_has_a_default_message_and_takes_templates() {
    let smtp = Smtp::start().await;
    let chat = StubHttp::start();
    let yaml = r#"
dag: sales
tasks:
  load:
    bash: echo '<disk> full' >&2; exit 1
    on_failure:
      - email: {to: oncall@example.com}
      - slack: {}
      - telegram: {}
      - webhook: {conn: hook, url: /own, json: {who: "{{ alert.dag }}.{{ ti.task_id }} {{ ds }}", why: "{{ exception }}"}}
      - slack: {conn: slack_bot, channel: ops, text: "{{ dag_run.conf.absent }}"}
"#;
    let pitot = with_senders(Pitot::builder().dags(yaml), &smtp, &chat).start().await;

    pitot.run_once("sales").await;

    let title = "Task load of sales failed";
    let cause = "exit code 1: <disk> full";
    let mail = smtp.wait_for_messages(1).await.remove(0);
    assert_eq!((mail.subject.as_str(), mail.to), (title, vec!["oncall@example.com".to_owned()]));
    assert_mentions(&mail.body, &[cause, "Run r"]);
    chat.wait_for_requests(4).await;
    assert_mentions(
        text(&request_to(&chat, "/services/T1/B2/hook-secret").json()["text"]),
        &[title, "&lt;disk&gt; full"],
    );
    assert_mentions(text(&request_to(&chat, "/bot12:bot-token/sendMessage").json()["text"]), &[title, cause]);
    assert_eq!(request_to(&chat, "/own").json(), json!({"who": "sales.load 2026-03-01", "why": cause}));
    // The alert must be sent even though its template is broken.
    assert_mentions(text(&request_to(&chat, "/chat.postMessage").json()["text"]), &[title, "absent"]);
}

async fn an_alert_is_retried_through_an_outage_and_a_restart(shape: Shape) {
    let mut smtp = Smtp::start().await;
    let hook = StubHttp::start();
    let yaml = "
dag: d
on_failure: [{email: {to: oncall@example.com}}, {webhook: {conn: hook}}]
tasks: {t: {bash: exit 1}}
";
    let mut pitot = with_senders(shape.pitot().dags(yaml), &smtp, &hook).start().await;
    smtp.stop().await;
    hook.answer_all(Reply::status(503));

    pitot.run_once("d").await;
    hook.wait_for_requests(2).await;
    pitot.terminate().await;
    let refused = hook.take_requests();
    hook.answer_normally();
    smtp.resume().await;
    pitot.start().await;

    assert_eq!(smtp.wait_for_messages(1).await[0].subject, "A run of d failed");
    let accepted = hook.wait_for_requests(1).await;
    assert_eq!(accepted[0].json(), refused[0].json());
    assert_eq!((accepted.len(), smtp.messages().len()), (1, 1));
}

#[tokio::test]
async fn an_alert_that_a_crash_interrupts_is_sent_again() {
    let hook = StubHttp::start();
    hook.stall();
    let yaml = "{dag: d, on_failure: {webhook: {conn: hook}}, tasks: {t: {bash: exit 1}}}";
    let mut pitot = Pitot::builder().dags(yaml).conn("hook", &hook.url()).start().await;
    pitot.run_once("d").await;
    hook.wait_for_requests(1).await;

    pitot.kill9().await;
    hook.answer_normally();
    pitot.start().await;

    let requests = hook.wait_for_requests(2).await;
    assert_eq!(requests[1].json(), requests[0].json());
}

#[tokio::test]
async fn a_missed_sla_raises_an_alert_and_stops_nothing() {
    let hook = StubHttp::start();
    let yaml = "
dag: d
sla: 2s
on_sla_miss: {webhook: {conn: hook}}
tasks:
  quick: {empty: true, sla: 1h}
  slow: {wait_dataset: go, sla: 1s}
  unstarted: {after: slow, empty: true, sla: 1s, on_sla_miss: {webhook: {conn: hook, url: /own}}}
";
    let mut pitot = Pitot::builder().dags(yaml).conn("hook", &hook.url()).start().await;
    pitot.begin("d", "r").await;
    pitot.wait_for_task("d", "r", "slow", "deferred").await;
    pitot.restart().await;

    let expected = ["sla_miss d null null", "sla_miss d slow 1", "sla_miss d unstarted 0"];
    assert_eq!(alerts(&hook, 3).await, expected);
    assert_eq!(request_to(&hook, "/own").json()["task"], "unstarted");

    pitot.restart().await;
    pitot.publish(event("go", "go")).await;
    assert_succeeded(&pitot.ended("d", "r").await);
    assert_eq!(alerts(&hook, 3).await, expected);
}

async fn late_data_raises_one_alert_each_time(shape: Shape) {
    let hook = StubHttp::start();
    let yaml = "
{dataset: orders, freshness: 1s, on_late: {webhook: {conn: hook}}}
---
{dataset: rates, freshness: 26h, on_late: {webhook: {conn: hook}}}
";
    let mut pitot = shape.pitot().dags(yaml).conn("hook", &hook.url()).start().await;

    let first = hook.wait_for_requests(1).await[0].json();
    assert_eq!((&first["kind"], &first["dataset"]), (&json!("late"), &json!("orders")));
    pitot.restart().await;
    assert_eq!(column(list(&pitot.json("datasets").await), "late"), json!([true, false]));
    assert_mentions(&pitot.says("datasets").await, &["LATE, expected every 1s"]);

    pitot.deliver(event("orders", "o1")).await;
    let second = hook.wait_for_requests(2).await[1].json();
    assert_eq!(second["dataset"], "orders");
    assert!((time(&second["time"]) - time(&pitot.entry("o1").await["stored_at"])).num_seconds() >= 1, "{second}");
}
