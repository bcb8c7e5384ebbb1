//! Bucket notifications. Where the interval is an hour, nothing else can explain an event.

use pitot_integration_tests::{Answer, Moto, Nats, Notify, Pitot, Port, S3, eventually, on_each_s3};
use reqwest::Method;
use serde_json::{Value, json};

use crate::sources::support::*;

const PATH: &str = "/api/v1/notifications/s3";
const HOURLY: &str = r#"
dataset: orders
watch:
  s3: {key: "s3://lake/in/*.csv", match: glob, conn: lake}
  poke_interval: 1h
---
dag: load
default_args: {poke_interval: 1h}
tasks:
  exact: {wait_s3: {key: s3://lake/flags/dt=1/a b, conn: lake}}
  glob: {wait_s3: {key: s3://lake/flags/*/a*, match: glob, conn: lake}}
"#;

/// Returns one record of an S3 notification. `key` must be form-encoded.
fn record(event: &str, bucket: &str, key: &str) -> Value {
    let object = json!({"key": key, "size": 1_234, "eTag": "not-to-be-trusted", "sequencer": "0055AED6DCD90281E5"});
    json!({"eventVersion": "2.1", "eventSource": "aws:s3", "eventName": event, "s3": {"bucket": {"name": bucket}, "object": object}})
}

fn created(key: &str) -> Value {
    json!({"Records": [record("ObjectCreated:Put", "lake", key)]})
}

/// Puts objects in a bucket whose notifications reach a Pitot with the definitions [`HOURLY`].
async fn notifications_are_pushed(pitot: &Pitot, s3: &S3) {
    let watch = Watch::started(pitot, "orders").await;
    let run = Run::start(pitot, "load").await;
    run.unmet("exact").await;
    run.unmet("glob").await;

    s3.put_many("lake", ["in/other.json", "in/deeper/a.csv"]).await;
    s3.put("lake", "in/é 1+1=2.csv", "").await;
    watch.events(1).await;
    let mut upload = s3.begin_upload("lake", "in/large.csv").await;
    upload.part("the only part").await;
    upload.complete().await;
    assert_eq!(watch.keys(2).await, ["in/large.csv", "in/é 1+1=2.csv"]);

    s3.put("lake", "flags/dt=1/a b", "").await;
    run.succeeds().await;
}

#[tokio::test]
async fn minio_pushes_through_nats() {
    let nats = Nats::start().await;
    let Some(s3) = S3::minio_with(&[Notify::Nats { server: &nats, subject: "pitot.in.s3" }]).await else { return };
    let pitot = lake(&s3).await.nats(&nats.url()).dags(HOURLY).start().await;
    s3.notify("lake").await;

    notifications_are_pushed(&pitot, &s3).await;
}

#[tokio::test]
async fn minio_pushes_through_a_webhook() {
    let port = Port::reserve();
    let url = port.url() + PATH;
    let Some(s3) = S3::minio_with(&[Notify::Webhook { url: &url, token: Pitot::TOKEN }]).await else { return };
    let pitot = lake(&s3).await.port(port).dags(HOURLY).start().await;
    s3.notify("lake").await;

    notifications_are_pushed(&pitot, &s3).await;
}

#[tokio::test]
async fn an_sqs_queue_is_read_and_emptied() {
    let moto = Moto::start().await;
    let queue = moto.create_queue("landings").await;
    let yaml = HOURLY.replacen("conn: lake", &format!("conn: lake, sqs: '{queue}'"), 1);
    let lost = format!("dataset: lost\nwatch:\n  s3: {{key: s3://lake/lost/, conn: lake, sqs: '{queue}-deleted'}}");
    let builder = lake(moto.s3()).await.dags(&yaml).file("dags/lost.yaml", &lost);
    moto.notify_queue("lake", &queue).await;
    moto.send(&queue, "not a notification").await;
    let pitot = builder.start().await;

    notifications_are_pushed(&pitot, moto.s3()).await;
    eventually("an empty queue", async || (moto.queue_length(&queue).await == 0).then_some(())).await;
    let letters = items(&pitot, "dead-letters", "").await;
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| text(&letter["excerpt"]))), ["not a notification"]);
    let is_shown = |status: &Value| status["state"] == "watching" && mentions(&status["error"], "queue");
    Watch::of(&pitot, "lost").status_where("that its queue is missing", is_shown).await;
}

#[tokio::test]
async fn every_format_is_understood() {
    let s3 = S3::in_process();
    let pitot = lake(&s3).await.dags(HOURLY).start().await;
    let watch = Watch::started(&pitot, "orders").await;
    let sns = json!({"Type": "Notification", "MessageId": "1", "Message": created("in/by+sns.csv").to_string()});
    let detail = json!({"bucket": {"name": "lake"}, "object": {"key": "in/by bridge.csv", "size": 1}});
    let bridge = json!({"version": "0", "source": "aws.s3", "detail-type": "Object Created", "detail": detail});
    let records = [record("s3:ObjectCreated:Copy", "lake", "in%2Fby+minio.csv")];
    let minio = json!({"EventName": "s3:ObjectCreated:Copy", "Key": "lake/in/by minio.csv", "Records": records});
    let formats = [("aws+", created("in/by+aws%2B.csv")), ("sns", sns), ("bridge", bridge), ("minio", minio)];

    for (number, (name, message)) in formats.into_iter().enumerate() {
        let key = format!("in/by {name}.csv");
        let etag = s3.put("lake", &key, "abc").await;
        // SNS sends its JSON with the content type of plain text.
        let request = pitot.request(Method::POST, PATH).header("content-type", "text/plain").body(message.to_string());
        Answer::to(request).await.success();
        let extra = watch.events(number + 1).await.remove(number)["extra"].take();
        assert_eq!([&extra["key"], &extra["etag"], &extra["size"]], [&json!(key), &json!(etag), &json!(3)]);
    }

    pitot.post(PATH, json!({"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "lake"})).await.success();
    let refused = pitot.post(PATH, json!({"dataset": "orders"})).await;
    assert!((400..500).contains(&refused.status) && refused.text.contains("Records"), "{refused:?}");
    assert_eq!(pitot.with_token(None).post(PATH, created("in/a.csv")).await.status, 401);
}

#[tokio::test]
async fn only_a_matching_object_that_exists_gives_an_event() {
    let s3 = S3::in_process();
    let (builder, proxy) = proxied_lake(&s3).await;
    let pitot = builder.dags(HOURLY).start().await;
    let watch = Watch::started(&pitot, "orders").await;
    s3.put_many("lake", ["in/a.json", "out/a.csv", "in/elsewhere.csv", "in/deleted.csv", "in/marker.csv"]).await;
    proxy.take_requests();

    let records = [
        record("ObjectCreated:Put", "lake", "in/a.json"),
        record("ObjectCreated:Put", "lake", "out/a.csv"),
        record("ObjectCreated:Put", "pond", "in/elsewhere.csv"),
        record("ObjectRemoved:Delete", "lake", "in/deleted.csv"),
        record("ObjectCreated:Put", "lake", "in/invented.csv"),
    ];
    pitot.post(PATH, json!({"Records": records})).await.success();
    pitot.post(PATH, created("in/marker.csv")).await.success();

    assert_eq!(watch.keys(1).await, ["in/marker.csv"]);
    let asked = proxy.requests().into_iter().map(|request| request.path).filter(|path| path.contains('.'));
    assert_eq!(sorted(asked), ["/lake/in/invented.csv", "/lake/in/marker.csv"]);
}

on_each_s3!(an_object_notified_twice_and_polled_gives_one_event);

async fn an_object_notified_twice_and_polled_gives_one_event(s3: S3) {
    let pitot = lake(&s3).await.dags(HOURLY).start().await;
    let watch = Watch::started(&pitot, "orders").await;
    s3.put("lake", "in/notified-first.csv", "a").await;
    pitot.post(PATH, created("in/notified-first.csv")).await.success();
    watch.events(1).await;
    pitot.post(PATH, created("in/notified-first.csv")).await.success();

    s3.put("lake", "in/polled-first.csv", "b").await;
    pitot.write("dags/main.yaml", &HOURLY.replace("1h", "20ms"));
    watch.events(2).await;
    pitot.post(PATH, created("in/polled-first.csv")).await.success();

    s3.put("lake", "in/together.csv", "c").await;
    let notify = async || pitot.post(PATH, created("in/together.csv")).await.success();
    tokio::join!(notify(), notify());
    watch.assert_keys(&["in/notified-first.csv", "in/polled-first.csv", "in/together.csv"]).await;
}
