//! A session has the settings of its database, its role and its connection string.

use pitot_integration_tests::{Pitot, Port, Postgres};
use serde_json::json;

use super::{answers_as_psql, asking};
use crate::sources::support::*;

#[tokio::test]
async fn a_query_answers_as_it_does_in_psql() {
    let query = "select timestamptz '2025-12-31 20:00Z'::date || ' ' || to_char(date '01/02/2026', 'Mon') as answer";
    let postgres = Postgres::start().await;
    let german = postgres.create_role("german", "sesame").await;
    postgres.execute("ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo'").await;
    postgres
        .execute("ALTER ROLE german SET TimeZone = 'Europe/Berlin'; ALTER ROLE german SET DateStyle = German")
        .await;
    let closed = Port::reserve();
    let urls = [
        postgres.url(),
        german,
        format!("{}?options=-c%20TimeZone%3DAmerica/Lima%20-c%20DateStyle%3DISO,DMY", postgres.url()),
        format!("{}?target_session_attrs=standby", postgres.url()),
        format!("{}?ssl_mode=require", postgres.url()),
        format!("{}?host=127.0.0.1,127.0.0.1&port={},{}", postgres.url(), closed.number(), port_of(&postgres)),
    ];
    let pitot = asking(&urls, query).start().await;

    let answers = answers_as_psql(&pitot, &urls, query).await;

    assert_eq!(answers, ["2026-01-01 Jan", "31.12.2025 Feb", "2025-12-31 Feb", "refused", "refused", "2026-01-01 Jan"]);
}

fn port_of(postgres: &Postgres) -> String {
    postgres.address().replace("127.0.0.1:", "")
}

#[tokio::test]
async fn values_are_the_same_under_every_zone_and_date_style() {
    let yaml = "
dag: load
tasks:
  wait:
    wait_sql: {conn: dwh, query: 'select * from visits where at::date = ?', parameters: ['2026-01-02'], met_when: any_row}
  read: {sql: {conn: dwh, query: select * from visits}}
  nested: {sql: {conn: dwh, query: 'select array[day] as days from visits'}}
  check: {sql_check: {conn: dwh, query: 'select day::text from visits', equals: 02/01/2026}}
  copy: {sql_copy: {from: {conn: dwh, query: 'select at, day, local from visits'}, to: {conn: plain, table: copies}}}
";
    let postgres = Postgres::start().await;
    let url = postgres.create_role("local", "sesame").await;
    let tables = "ALTER ROLE local SET TimeZone = 'Asia/Tokyo'; ALTER ROLE local SET DateStyle = 'SQL, DMY';
        CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE copies (at timestamptz, day date, local timestamp);
        CREATE TABLE visits (LIKE copies, moods mood[]);
        INSERT INTO visits VALUES ('2026-01-01 20:00:00.5Z', '2026-01-02', '2026-03-04 05:06:10', '{calm}')";
    postgres.execute(tables).await;
    let pitot = Pitot::builder().conn("dwh", &url).conn("plain", &postgres.url()).dags(yaml).start().await;

    let run = Run::start(&pitot, "load").await;

    let at = "2026-01-01T20:00:00.5+00:00";
    let visit = json!({"at": at, "day": "2026-01-02", "local": "2026-03-04T05:06:10", "moods": ["calm"]});
    assert_eq!(run.output("wait").await, visit);
    assert_eq!(run.output("read").await, json!([visit]));
    assert_eq!(run.output("nested").await, json!([{"days": ["2026-01-02"]}]));
    run.succeeds().await;
    assert_eq!(postgres.count("SELECT count(*) FROM visits NATURAL JOIN copies").await, 1);
}

#[tokio::test]
async fn parameters_need_a_savepoint_only_after_earlier_work() {
    let yaml = "
dag: first
tasks:
  wait: {wait_sql: {conn: dwh, query: 'select concat(?, ?) as joined, ? is null', parameters: [a, b, null]}}
  task: {sql: {conn: dwh, query: 'insert into notes values (concat(?, ?))', parameters: [c, d]}}
---
dag: later
tasks:
  task: {sql: {conn: dwh, query: \"insert into notes values ('e'); insert into notes values (concat(?))\", parameters: [f]}}
";
    let postgres = Postgres::start().await;
    postgres.execute("CREATE TABLE notes (note text)").await;
    let url = postgres.create_role("etl", "sesame").await;
    let pitot = Pitot::builder().conn("dwh", &url).dags(yaml).start().await;

    Run::start(&pitot, "first").await.succeeds().await;
    assert_eq!(postgres.times_run("insert into notes"), 1);
    assert_eq!(postgres.times_run("SAVEPOINT"), 0);

    Run::start(&pitot, "later").await.succeeds().await;
    assert_eq!(postgres.rows("SELECT note FROM notes ORDER BY note").await, [["cd"], ["e"], ["f"]]);
}
