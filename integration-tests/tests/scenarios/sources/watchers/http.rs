//! Watches of URLs.

use pitot_integration_tests::{Pitot, Reply, StubHttp};
use serde_json::json;

use crate::sources::support::*;

const FEED: &str = "dataset: feed\nwatch: {http: {conn: api, url: /feed}, poke_interval: 50ms}";

#[tokio::test]
async fn a_new_etag_is_an_event_and_an_error_is_not() {
    let stub = StubHttp::start();
    let serve = |etag: &str, body: &str| stub.answer_all(Reply::ok().header("etag", etag).text(body));
    serve("\"1\"", "first");
    let mut pitot = Pitot::builder().conn("api", &stub.url()).dags(FEED).start().await;
    let watch = Watch::started(&pitot, "feed").await;
    serve("\"1\"", "first, with another timestamp");
    watch.assert_extras("etag", json!([])).await;
    serve("\"2\"", "second");
    watch.events(1).await;

    stub.answer_all(Reply::status(500).header("etag", "\"error\""));
    watch.broken("500").await;
    stub.answer_all(Reply::status(404));
    watch.after_a_round().await;
    serve("\"2\"", "second");
    watch.assert_extras("etag", json!(["\"2\""])).await;

    pitot.kill9().await;
    serve("\"3\"", "third");
    pitot.start().await;
    Watch::of(&pitot, "feed").assert_extras("etag", json!(["\"2\"", "\"3\""])).await;
}

#[tokio::test]
async fn without_an_etag_the_body_is_compared() {
    let stub = StubHttp::start();
    stub.answer_all(Reply::status(404));
    let pitot = Pitot::builder().conn("api", &stub.url()).dags(FEED).start().await;
    let watch = Watch::started(&pitot, "feed").await;

    stub.answer_all(Reply::ok().text("first"));
    watch.events(1).await;
    stub.answer_all(Reply::ok().text("second"));
    watch.assert_extras("value", json!(["first", "second"])).await;
}

#[tokio::test]
async fn a_value_that_comes_back_is_a_new_event() {
    let yaml = r#"
dataset: rates
watch:
  http: {conn: api, url: /rates, value: json.date, headers: {x-team: "{{ var.value.team }}"}}
  partition: (\d{4}-\d\d-\d\d)
  poke_interval: 50ms
  existing: emit
"#;
    let stub = StubHttp::start();
    let serve = |date: &str, served: u32| stub.answer_all(Reply::ok().json(json!({"date": date, "served": served})));
    serve("2024-03-01", 1);
    let pitot = Pitot::builder().conn("api", &stub.url()).env("PITOT_VAR_TEAM", "fx").dags(yaml).start().await;
    let watch = Watch::started(&pitot, "rates").await;
    serve("2024-03-01", 2);
    watch.assert_extras("value", json!(["2024-03-01"])).await;

    serve("2024-03-02", 3);
    assert_eq!(watch.events(2).await[1]["partition"], "2024-03-02");
    serve("2024-03-01", 4);
    watch.assert_extras("value", json!(["2024-03-01", "2024-03-02", "2024-03-01"])).await;
    assert_eq!(stub.requests()[0].header("x-team"), Some("fx"));
}
