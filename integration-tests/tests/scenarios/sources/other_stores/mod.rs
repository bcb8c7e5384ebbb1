//! Waits, watchers, notifications and copies on the stores other than S3. The scenarios of S3 cover the matching and
//! the memory that all stores share.

mod azure;
mod gcs;

use std::time::{Duration, Instant};

use pitot_integration_tests::{Cloud, CountingProxy, Emulator, Pitot};
use serde_json::{Value, json};

use crate::sources::support::*;

/// Its name must reach the store and come back unchanged.
const ODD_KEY: &str = "in/é 1+1=%20&<#?//x.csv";
const INTERVAL: Duration = Duration::from_millis(300);
const DEFINITIONS: &str = r#"
dataset: polled
watch: {STORE: {key: "SCHEME://lake/in/", conn: lake}, poke_interval: 100ms}
---
dataset: pushed
watch: {STORE: {key: "in/*.csv", bucket: lake, match: glob, conn: lake}, poke_interval: 1h}
---
dag: waits
default_args: {poke_interval: 100ms}
tasks:
  exact: {wait_STORE: {key: "{{ dag_run.conf.key }}", bucket: lake, conn: lake}}
  parts: {wait_STORE: {key: "SCHEME://lake/out/*/part-*", match: glob, min_objects: 2, min_size: 2, conn: lake}}
  hourly: {wait_STORE: {key: "SCHEME://lake/in/pushed.csv", conn: counted}, poke_interval: 1h}
  computed: {wait_STORE: {key: "SCHEME://{{ dag_run.conf.bucket }}/in/.*", match: regex, conn: lake}}
  no_bucket: {wait_STORE: {key: "SCHEME://pond/key", conn: lake}}
---
dag: many
tasks:
  key:
    expand: "{{ dag_run.conf.keys_sought }}"
    wait_STORE: {key: "{{ item }}", bucket: lake, conn: counted}
    poke_interval: 300ms
---
dag: copy
tasks:
  copy:
    sql_copy:
      from: {STORE: "SCHEME://lake/rows/**", match: glob, conn: lake}
      to: {conn: dwh, table: people}
"#;

/// A store with the bucket `lake`, and a Pitot that has [`DEFINITIONS`] for it.
struct Lake {
    cloud: Cloud,
    store: Emulator,
    proxy: CountingProxy,
    database: Database,
    pitot: Pitot,
}

impl Lake {
    async fn start(cloud: Cloud) -> Self {
        let store = Emulator::start(cloud).await;
        store.create_bucket("lake").await;
        store.put("lake", "in/existing.csv", "old").await;
        a_second_passes().await;
        let proxy = CountingProxy::start(store.url());
        let database = Database::sqlite().await;
        let yaml = DEFINITIONS.replace("STORE", cloud.name()).replace("SCHEME", cloud.scheme());
        let builder = database.pitot().conn("lake", &store.conn()).conn("counted", &store.conn_via(&proxy.url()));
        let pitot = builder.dags(&yaml).start().await;
        Self { cloud, store, proxy, database, pitot }
    }

    /// `notification` makes the body with which the store's cloud tells of a new key in `lake`.
    async fn check_all(&self, notification: fn(&str) -> Value) {
        self.pitot.cli(&["connections", "test", "lake"]).await.success();
        self.objects_meet_waits_and_give_one_event_each(notification).await;
        self.many_waits_share_listings().await;
        self.rows_are_copied().await;
    }

    async fn objects_meet_waits_and_give_one_event_each(&self, notification: fn(&str) -> Value) {
        let Self { cloud, store, pitot, .. } = self;
        let polled = Watch::started(pitot, "polled").await;
        let pushed = Watch::started(pitot, "pushed").await;
        let run = Run::start_with(pitot, "waits", json!({"conf": {"key": ODD_KEY, "bucket": "my-pond"}})).await;
        assert_mentions(&run.failure("no_bucket").await, &["no such", "pond"]);
        assert_mentions(&run.failure("computed").await, &["no such", "my-pond"]);
        assert_eq!(run.unmet("hourly").await["seeks"], format!("{}://lake/in/pushed.csv", cloud.scheme()));

        for (key, body) in [("out/1/part-0", "ab"), ("out/1/part-1", ""), ("out/_temporary/part-2", "ab")] {
            store.put("lake", key, body).await;
        }
        run.sees("parts", "1 of 2 objects").await;
        run.unmet("exact").await;
        store.put("lake", "out/2/part-0", "abc").await;
        store.put("lake", ODD_KEY, "abcd").await;
        assert_eq!(run.output("parts").await["keys"], json!(["out/1/part-0", "out/2/part-0"]));
        let found = run.output("exact").await;
        assert_eq!(json!([found["bucket"], found["key"], found["size"]]), json!(["lake", ODD_KEY, 4]));

        // The cloud is given nothing but a URL. Only a notification can explain what is checked once an hour.
        let made = pitot.post("/api/v1/tokens", json!({"name": "cloud", "scopes": ["publish"]})).await.success().body;
        let path = format!("/api/v1/notifications/{}", cloud.name());
        let with_token = format!("{path}?token={}", text(&made["token"]));
        let sender = pitot.with_token(None);
        assert_eq!(sender.post(&path, notification("in/pushed.csv")).await.status, 401);
        assert_eq!(sender.post(&with_token, json!({"dataset": "pushed"})).await.status, 400);
        for (number, body) in ["first", "the second"].into_iter().enumerate() {
            store.put("lake", "in/pushed.csv", body).await;
            for key in ["in/invented.csv", "in/pushed.csv", "in/pushed.csv"] {
                sender.post(&with_token, notification(key)).await.success();
            }
            assert_eq!(pushed.extras("size", number + 1).await[number], body.len());
            polled.events(number + 2).await;
        }
        run.output("hourly").await;
        polled.assert_keys(&[ODD_KEY, "in/pushed.csv", "in/pushed.csv"]).await;
        assert_eq!(pushed.keys(0).await, ["in/pushed.csv"; 2]);

        let key = format!("{}://lake/in/pushed.csv", cloud.scheme());
        pitot.cli(&["wait", &format!("wait_{}: {{conn: lake, key: '{key}'}}", cloud.name())]).await.success();
    }

    async fn many_waits_share_listings(&self) {
        let keys = Vec::from_iter((0..200).map(|number| format!("many/{number}/_SUCCESS")));
        let run = Run::start_with(&self.pitot, "many", json!({"conf": {"keys_sought": keys}})).await;
        run.unmet("key[199]").await;
        assert!(run.verdicts().await.values().all(|verdict| verdict == "unmet"));
        run.still_unmet("key[0]").await;
        let since = Instant::now();
        self.proxy.take_requests();
        run.still_unmet("key[0]").await;
        let requests = self.proxy.take_requests().len();
        assert!((1..=3 * most_rounds(since, INTERVAL)).contains(&requests), "{requests} requests");

        self.store.put("lake", &keys[77], "").await;
        assert_eq!(run.output("key[77]").await["key"], keys[77]);
        run.still_unmet("key[7]").await;
    }

    async fn rows_are_copied(&self) {
        self.database.execute("create table people (id integer, name text)").await;
        self.store.put("lake", "rows/a b+%.csv", "id,name\n1,Zoë\n").await;
        self.store.put("lake", "rows/more/b.jsonl", r#"{"id": 2, "name": "Al"}"#).await;
        self.store.put("lake", "rows/_SUCCESS", "").await;
        assert_eq!(Run::start(&self.pitot, "copy").await.output("copy").await["rows"], 2);
        assert_eq!(self.database.execute("select * from people where name in ('Zoë', 'Al')").await, 2);
    }
}
