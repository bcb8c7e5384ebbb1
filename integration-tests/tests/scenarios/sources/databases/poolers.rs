//! The store and users' connections behind PgBouncer.

use pitot_integration_tests::{PgBouncer, Pitot, Postgres};
use serde_json::json;

use super::refusal;
use crate::sources::support::*;

const LOAD: &str = "
dag: load
triggered_by: orders
max_active_runs: unlimited
tasks:
  add: {sql: {conn: dwh, query: 'insert into orders values (?, concat(?))', parameters: ['{{ event.id }}', note]}}
  seen:
    wait_sql: {conn: dwh, query: 'select count(*) from orders where id = ?', parameters: ['{{ event.id }}']}
    poke_interval: 50ms
  copy:
    after: seen
    sql_copy: {from: {conn: dwh, query: \"select * from orders where id = '{{ event.id }}'\"}, to: {conn: dwh, table: copies}}
";

async fn everything_works_in(mode: &str) {
    let postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE orders (id int, note text); CREATE TABLE copies (LIKE orders)").await;
    let pooler = PgBouncer::start(&postgres, mode).await;
    let mut pitot = Pitot::builder().db(pooler.url()).conn("dwh", pooler.url()).dags(LOAD).start().await;

    for id in 1..=10 {
        pitot.publish(json!({"dataset": "orders", "id": id.to_string()})).await;
    }
    pitot.wait_for_runs("load", 10, "success").await;
    pitot.restart().await;
    pitot.publish(json!({"dataset": "orders", "id": "11"})).await;

    pitot.wait_for_runs("load", 11, "success").await;
    assert_eq!(postgres.rows("SELECT count(*), sum(id) FROM copies").await, [["11", "66"]]);
    assert_eq!(Postgres::psql(pooler.url(), "SHOW idle_in_transaction_session_timeout").await.unwrap(), "0");
}

#[tokio::test]
async fn everything_works_in_session_mode() {
    everything_works_in("session").await;
}

#[tokio::test]
async fn everything_works_in_transaction_mode() {
    everything_works_in("transaction").await;
}

#[tokio::test]
async fn what_a_pooler_cannot_do_is_refused_with_its_reason() {
    let postgres = Postgres::start().await;
    let pooler = PgBouncer::start(&postgres, "statement").await;
    assert_mentions(&refusal(Pitot::builder().db(pooler.url())).await, &["statement pooling mode"]);

    let yaml = "{dag: d, tasks: {t: {wait_sql: {conn: dwh, query: select 1}}}}";
    let pitot = Pitot::builder().conn("dwh", pooler.url()).dags(yaml).start().await;
    assert_mentions(&Run::start(&pitot, "d").await.failure("t").await, &["statement pooling mode"]);
}
