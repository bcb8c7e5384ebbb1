//! S3 and folder watchers: one event for each version of an object, with its key intact.

use pitot_integration_tests::{CountingProxy, Pitot, Request, S3, Shape, eventually, on_each_s3, on_each_shape};

use super::support::{LISTENER, column, items, sorted, text, wait_for_end, wait_for_watcher};

const WATCH: &str = "
dataset: orders
watch:
  s3: {key: s3://landing/in/, conn: lake}
  poke_interval: 50ms
";

on_each_s3!(a_version_that_is_seen_many_times_gives_one_event, a_task_gets_any_key_byte_for_byte);
on_each_shape!(
    an_object_that_stays_through_restarts_gives_one_event,
    a_file_that_stays_through_restarts_gives_one_event
);

async fn wait_for_polls(proxy: &CountingProxy, count: usize) {
    proxy.take_requests();
    eventually(&format!("{count} listings"), async || (proxy.count(Request::is_listing) >= count).then_some(())).await;
}

async fn a_version_that_is_seen_many_times_gives_one_event(s3: S3) {
    s3.create_bucket("landing").await;
    let proxy = CountingProxy::start(s3.url());
    let builder = Pitot::builder().dags(LISTENER).file("dags/watch.yaml", WATCH);
    let pitot = builder.conn("lake", &S3::conn_uri_via(&proxy.url())).start().await;
    wait_for_watcher(&pitot, "orders").await;

    let mut etags = Vec::new();
    for body in ["first version", "other version"] {
        etags.insert(0, s3.put("landing", "in/orders.csv", body).await);
        pitot.wait_for_runs("load", etags.len(), "success").await;
        wait_for_polls(&proxy, 10).await;
        assert_eq!(column(&items(&pitot, "events").await, "/extra/etag"), etags);
    }
}

async fn an_object_that_stays_through_restarts_gives_one_event(shape: Shape) {
    let s3 = S3::in_process();
    s3.create_bucket("landing").await;
    let proxy = CountingProxy::start(s3.url());
    let builder = shape.pitot().dags(LISTENER).file("dags/watch.yaml", WATCH);
    let mut pitot = builder.conn("lake", &S3::conn_uri_via(&proxy.url())).start().await;
    wait_for_watcher(&pitot, "orders").await;
    s3.put("landing", "in/stays.csv", "1").await;
    pitot.wait_for_runs("load", 1, "success").await;

    pitot.restart().await;
    wait_for_polls(&proxy, 3).await;
    pitot.kill9().await;
    s3.put("landing", "in/came-meanwhile.csv", "2").await;
    pitot.start().await;
    pitot.wait_for_runs("load", 2, "success").await;
    wait_for_polls(&proxy, 3).await;

    assert_eq!(column(&items(&pitot, "events").await, "/extra/key"), ["in/came-meanwhile.csv", "in/stays.csv"]);
}

async fn a_file_that_stays_through_restarts_gives_one_event(shape: Shape) {
    let watch = "dataset: orders\nwatch: {file: {path: $ROOT/inbox/*.csv, quiet_for: 10ms}, poke_interval: 50ms}";
    let builder = shape.pitot().dags(LISTENER).file("dags/watch.yaml", watch);
    let mut pitot = builder.file("inbox/before-the-watch.csv", "0").start().await;
    wait_for_watcher(&pitot, "orders").await;
    pitot.write("inbox/other.txt", "not matched");
    pitot.write("inbox/stays.csv", "1");
    pitot.wait_for_runs("load", 1, "success").await;

    pitot.restart().await;
    wait_for_watcher(&pitot, "orders").await;
    pitot.kill9().await;
    pitot.write("inbox/came-meanwhile.csv", "2");
    pitot.start().await;
    pitot.wait_for_runs("load", 2, "success").await;
    pitot.write("inbox/came-meanwhile.csv", "changed");

    let runs = pitot.wait_for_runs("load", 3, "success").await;
    assert_eq!(column(&runs, "/events/0/extra/name"), ["stays.csv", "came-meanwhile.csv", "came-meanwhile.csv"]);
}

async fn a_task_gets_any_key_byte_for_byte(s3: S3) {
    let yaml = r#"
dag: load
triggered_by: orders
max_active_runs: 4
tasks:
  sensor: {wait_s3: {bucket: landing, key: "{{ event.extra.key }}", conn: lake}}
  bare:
    bash: $ROOT/keep bare {{ event.extra.key }}
  double:
    bash: $ROOT/keep double "{{ event.extra.key }}"
  single:
    bash: $ROOT/keep single '{{ event.extra.key }}'
  variable: {bash: $ROOT/keep variable "$KEY", env: {KEY: "{{ event.extra.key }}"}}
  argument: {exec: [$ROOT/keep, argument, "{{ event.extra.key }}"]}
  passed_on: {after: sensor, bash: "$ROOT/keep passed_on {{ outputs.sensor.key }}"}
"#;
    let keys = [
        r#"in/it's "quoted""#,
        "in/$(echo ran) `echo ran` $HOME",
        "in/{{ 7*7 }} {% raw %}",
        "in/two\nlines",
        "in/a+b %41 & c; * é 日本",
    ];
    let keep = "#!/bin/sh\nout=$ROOT/$1\nshift\nprintf '%s\\0' \"$@\" | cat >> \"$out\"";
    s3.create_bucket("landing").await;
    let builder = Pitot::builder().dags(yaml).file("dags/watch.yaml", WATCH).file("keep", keep);
    let pitot = builder.conn("lake", &s3.conn_uri()).start().await;
    wait_for_watcher(&pitot, "orders").await;

    s3.put_many("landing", keys).await;
    let listed = async || Some(pitot.runs("load").await).filter(|runs| runs.len() == keys.len());
    for run in eventually("a run for each key", listed).await {
        wait_for_end(&pitot, "load", text(&run["run_id"]), "success").await;
    }

    for form in ["bare", "double", "single", "variable", "argument", "passed_on"] {
        assert_eq!(sorted(pitot.read(form).split_terminator('\0')), sorted(keys), "{form}");
    }
}
