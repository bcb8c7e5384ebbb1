//! What waits cost a database, and how they fare when it is away.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use pitot_integration_tests::{MariaDb, Pitot, Postgres, eventually};
use serde_json::json;

use crate::sources::support::*;

const LOADED: &str = "
dag: load
tasks:
  rows: {wait_sql: {conn: dwh, query: select count(*) from orders}, poke_interval: 50ms}
  denied: {wait_sql: {conn: wrong, query: select 1}, soft_fail: true}
";

#[tokio::test]
async fn equal_waits_share_one_query() {
    let yaml = r#"
dag: load
max_active_runs: unlimited
tasks:
  rows:
    expand: "{{ range(100) | list }}"
    wait_sql: {conn: dwh, query: select count(*) from shared_orders}
    poke_interval: 200ms
"#;
    let postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE shared_orders (id int)").await;
    let pitot = Pitot::builder().conn("dwh", &postgres.create_role("reader", "secret").await).dags(yaml).start().await;
    let run = Run::start(&pitot, "load").await;
    for _ in 1..5 {
        Run::start(&pitot, "load").await;
    }
    run.wait_where("rows[0]", "500 sharers", |wait| wait["shared_by"] == 500).await;
    run.still_unmet("rows[0]").await;

    let since = Instant::now();
    let before = postgres.times_run("from shared_orders");
    run.still_unmet("rows[0]").await;
    let queries = postgres.times_run("from shared_orders") - before;
    assert!((1..=most_rounds(since, Duration::from_millis(200))).contains(&queries), "{queries} queries");

    postgres.execute("INSERT INTO shared_orders VALUES (1)").await;
    pitot.wait_for_runs("load", 5, "success").await;
}

#[tokio::test]
async fn reloads_open_no_more_sessions_than_the_pool_allows() {
    let yaml = |edition: usize| {
        let wait =
            json!({"conn": "dwh", "query": "select count(*) from orders where id >= ?", "parameters": ["{{ item }}"]});
        let rows = json!({"expand": "{{ range(500) | list }}", "wait_sql": wait, "poke_interval": "1s"});
        json!({"dag": "load", "description": format!("edition {edition}"), "tasks": {"rows": rows}}).to_string()
    };
    let postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE orders (id int)").await;
    let pitot = Pitot::builder().conn("dwh", &format!("{}?pool_size=3", postgres.url())).dags(&yaml(0)).start().await;
    let run = Run::start(&pitot, "load").await;
    run.unmet("rows[499]").await;

    let others =
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND application_name <> 'harness'";
    let mut sessions = BTreeSet::new();
    for edition in 1..=10 {
        pitot.write("dags/main.yaml", &yaml(edition));
        eventually("the reload", async || {
            sessions.extend(postgres.rows(others).await);
            let dag = pitot.get(&pitot.dag_path("load")).await.success().body;
            (dag["description"] == format!("edition {edition}")).then_some(())
        })
        .await;
    }
    postgres.execute("INSERT INTO orders VALUES (500)").await;
    run.succeeds().await;
    sessions.extend(postgres.rows(others).await);
    assert!((1..=3).contains(&sessions.len()), "{sessions:?}");
}

/// Defines the scenario for one type of server. It is a macro because `Postgres` and `MariaDb` share no trait.
macro_rules! outage_scenario {
    ($name:ident, $server:ty, $refusal:literal) => {
        #[tokio::test]
        async fn $name() {
            let mut server = <$server>::start().await;
            server.execute("CREATE TABLE orders (id int)").await;
            let right = server.create_role("reader", "secret").await;
            let wrong = server.url_as("reader", "mistyped");
            let pitot = Pitot::builder().conn("dwh", &right).conn("wrong", &wrong).dags(LOADED).start().await;
            let run = Run::start(&pitot, "load").await;
            let denied = run.failure("denied").await;
            assert!(denied.contains($refusal) && !denied.contains("mistyped"), "{denied}");
            run.unmet("rows").await;

            server.stop().await;
            let wait = run.troubled("rows", "refused").await;
            assert!(wait["next_check"].is_string(), "{wait}");
            server.resume().await;
            run.still_unmet("rows").await;

            server.execute("INSERT INTO orders VALUES (1)").await;
            assert_eq!(run.ends("rows", "success").await["try"], 1);
        }
    };
}

outage_scenario!(an_outage_of_postgres_is_shown_and_waited_out, Postgres, "password authentication failed");
outage_scenario!(an_outage_of_mariadb_is_shown_and_waited_out, MariaDb, "Access denied");

#[tokio::test]
async fn a_slow_query_is_ended_on_the_server_and_tried_again() {
    let yaml = "
dag: load
tasks:
  rows: {wait_sql: {conn: dwh, query: 'select true, pg_sleep(seconds) from pace'}, poke_interval: 50ms}
";
    let postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE pace AS SELECT 3600 AS seconds").await;
    let conn = format!("{}?statement_timeout=200ms", postgres.url());
    let pitot = Pitot::builder().conn("dwh", &conn).dags(yaml).start().await;
    let run = Run::start(&pitot, "load").await;
    run.troubled("rows", "timeout").await;

    // The lock would block if the slow query were still running on the server.
    postgres.execute("BEGIN; LOCK pace; UPDATE pace SET seconds = 0; COMMIT").await;
    assert_eq!(run.ends("rows", "success").await["try"], 1);
}
