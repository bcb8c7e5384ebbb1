//! Scenarios for `wait_http`, which waits for an accepted reply.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pitot_integration_tests::{Pitot, Reply, StubHttp};
use serde_json::json;

use crate::sources::support::*;

#[tokio::test]
async fn it_keeps_waiting_politely_and_succeeds_once() {
    let yaml = r#"
dag: export
tasks:
  ready:
    wait_http: {conn: api, url: "/exports/{{ ds }}", condition: json.state == 'done'}
    poke_interval: 50ms
  fetch: {after: ready, bash: "echo {{ ti.xcom_pull(task_ids='ready').file }} >> $ROOT/out"}
"#;
    let stub = StubHttp::start();
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let replies = [
        Reply::status(503),
        Reply::status(429).header("retry-after", "1"),
        Reply::ok().json(json!({"state": "pending"})),
        Reply::ok().json(json!({"state": "done", "file": "a.csv"})),
    ];
    let mut replies = replies.into_iter();
    let noted = arrivals.clone();
    stub.answer_with(move |_| {
        noted.lock().unwrap().push(Instant::now());
        replies.next()
    });
    let pitot = Pitot::builder().conn("api", &stub.url()).dags(yaml).start().await;
    let run = Run::dated(&pitot, "export", "2024-03-01").await;

    assert_eq!(run.ends("ready", "success").await["try"], 1);
    run.succeeds().await;
    assert_eq!(pitot.lines("out"), ["a.csv"]);
    assert_eq!(Vec::from_iter(stub.requests().into_iter().map(|request| request.path)), ["/exports/2024-03-01"; 4]);
    let arrivals = arrivals.lock().unwrap();
    let pauses = Vec::from_iter(arrivals.windows(2).map(|pair| pair[1] - pair[0]));
    let least = [50, 1_000, 50].map(Duration::from_millis);
    assert!(pauses.iter().zip(least).all(|(pause, least)| *pause >= least), "{pauses:?}");
}

#[tokio::test]
async fn statuses_are_sorted_into_not_yet_transient_and_permanent() {
    let yaml = r#"
dag: export
default_args: {poke_interval: 50ms, soft_fail: true}
tasks:
  absent: {wait_http: {conn: api, url: /404}}
  gone: {wait_http: {conn: api, url: /404, status: 404}}
  accepted: {wait_http: {conn: api, url: /202, status: [200, 201]}}
  body: {wait_http: {conn: api, url: /200, condition: "'is 200' in body and headers['x-state'] == 'ready'"}}
  not_json: {wait_http: {conn: api, url: /200, condition: json.state == 'done'}}
  down: {wait_http: {conn: api, url: /502}}
  denied: {wait_http: {conn: api, url: /401}}
"#;
    let stub = StubHttp::start();
    stub.answer_with(|request| {
        let status = request.path[1..].parse().ok()?;
        Some(Reply::status(status).header("x-state", "ready").text(&format!("it is {status}")))
    });
    let pitot = Pitot::builder().conn("api", &stub.url()).dags(yaml).start().await;
    let run = Run::start(&pitot, "export").await;

    run.sees("absent", "404").await;
    run.output("gone").await;
    run.sees("accepted", "202").await;
    assert_eq!(run.output("body").await, "it is 200");
    run.sees("not_json", "it is 200").await;
    run.troubled("down", "502").await;
    assert_mentions(&run.failure("denied").await, &["401"]);

    stub.answer_all(Reply::ok().json(json!({"state": "done"})));
    for task in ["absent", "accepted", "not_json", "down"] {
        assert_eq!(run.output(task).await, json!({"state": "done"}), "{task}");
    }
}

#[tokio::test]
async fn equal_waits_share_a_request_in_which_outside_text_is_data() {
    let yaml = r#"
dag: export
tasks:
  ready:
    expand: "{{ range(50) | list }}"
    wait_http:
      conn: api
      url: "/jobs/{{ dag_run.conf.job }}?of={{ dag_run.conf.job }}"
      headers: {x-day: "{{ ds }}"}
      json: {job: "{{ dag_run.conf.job }}"}
      condition: json.job == '{{ dag_run.conf.job }}'
    poke_interval: 200ms
"#;
    const JOB: &str = "a/b?c=1&d#' or true or '";
    let stub = StubHttp::start();
    stub.answer_all(Reply::ok().json(json!({"job": "another"})));
    let pitot = Pitot::builder().conn("api", &stub.url()).dags(yaml).start().await;
    let run = Run::start_with(&pitot, "export", json!({"logical_date": "2024-03-01", "conf": {"job": JOB}})).await;
    run.wait_where("ready[0]", "50 sharers", |wait| wait["shared_by"] == 50).await;
    run.still_unmet("ready[0]").await;

    let since = Instant::now();
    stub.take_requests();
    run.still_unmet("ready[0]").await;
    let requests = stub.take_requests();
    assert!(requests.len() <= most_rounds(since, Duration::from_millis(200)), "{} requests", requests.len());
    let request = &requests[0];
    assert_eq!((request.method.as_str(), request.header("x-day")), ("POST", Some("2024-03-01")));
    assert_eq!((request.param("of").as_deref(), request.json()), (Some(JOB), json!({"job": JOB})));

    stub.answer_all(Reply::ok().json(json!({"job": JOB})));
    run.succeeds().await;
}
