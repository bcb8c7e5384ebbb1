//! `sql`, `sql_check`, and `sql_copy` from a query.

use pitot_integration_tests::{MariaDb, Pitot, Postgres, eventually};
use serde_json::json;

use super::database::{Database, on_each_database};
use super::support::*;

on_each_database!(statements_run_in_one_transaction_and_checks_judge_them);

const LOAD: &str = "-- It's the day's load; the first row has a semicolon.
insert into orders values (1, '{{ ds }}', 'a;b', 10.5);
insert into orders values (2, '{{ ds }}', '{{ params.note }}', 20.25);
";

const CHECKED_LOAD: &str = r#"
dag: load
params: {note: plain, expected: 4}
tasks:
  file: {sql: {conn: db, file: sql/load.sql}}
  named:
    after: file
    sql:
      conn: db
      query: insert into orders (id, day, note) values (:id, :day, '100% :literal')
      parameters: {id: 3, day: "{{ ds }}"}
  listed: {after: named, sql: {conn: db, query: "insert into orders (id, note) values (%s, %s)", parameters: [4, null]}}
  undone:
    after: listed
    sql: {conn: db, query: "delete from orders where id > 1; insert into orders (id) values (1)"}
  read:
    after: undone
    default_args: {trigger_rule: all_done}
    tasks:
      cell: {sql: {conn: db, query: select count(*) from orders}}
      rows: {sql: {conn: db, query: "select id, day, amount from orders where id in (1, 4) order by id"}}
      truthy: {sql_check: {conn: db, query: "select count(*), min(id) = 1 from orders"}}
      equal: {sql_check: {conn: db, query: select count(*) from orders, equals: "{{ params.expected }}"}}
      bounded: {sql_check: {conn: db, query: select sum(amount) from orders, min: 30.75, max: 31}}
      dated: {sql_check: {conn: db, query: select max(day) from orders, equals: "{{ ds }}"}}
      empty: {sql_check: {conn: db, query: select * from orders where id < 0, no_rows: true}}
      falsy: {sql_check: {conn: db, query: "select 1 as fine, count(*) as refunds from orders where id < 0"}}
      too_few: {sql_check: {conn: db, query: select count(*) as n from orders, min: 100}}
      undated: {sql_check: {conn: db, query: select id from orders where day is null, no_rows: true}}
      invalid: {sql_check: {conn: db, query: select * from ordres}}
"#;

async fn statements_run_in_one_transaction_and_checks_judge_them(database: Database) {
    database.query("create table orders (id integer primary key, day date, note text, amount double precision)").await;
    let pitot =
        Pitot::builder().dags(CHECKED_LOAD).file("dags/sql/load.sql", LOAD).conn("db", &database.url()).start().await;
    let note = r"O'Neill\'); drop table orders; -- é";

    pitot.trigger("load", json!({"run_id": "r", "logical_date": "2026-03-01", "conf": {"note": note}})).await;
    let run = pitot.ended("load", "r").await;

    let rows = ["1|a;b".to_owned(), format!("2|{note}"), "3|100% :literal".to_owned(), "4|NULL".to_owned()];
    assert_eq!(database.query("select id, note from orders order by id").await, rows, "{run:#}");
    assert_eq!(
        tasks_in(&run, "failed"),
        ["read.falsy", "read.invalid", "read.too_few", "read.undated", "undone"],
        "{run:#}"
    );
    assert_eq!(Vec::from_iter(run["tasks"]["read.cell"]["output"][0].as_object().unwrap().values()), [4]);
    let read = json!([{"id": 1, "day": "2026-03-01", "amount": 10.5}, {"id": 4, "day": null, "amount": null}]);
    assert_eq!(run["tasks"]["read.rows"]["output"], read);
    assert_failed(&run, "read.falsy", &["refunds is 0"]);
    assert_failed(&run, "read.too_few", &["n is 4", "at least 100"]);
    assert_failed(&run, "read.undated", &[r#"{"id":4}"#]);
    assert_failed(&run, "read.invalid", &["ordres"]);
}

#[tokio::test]
async fn rows_keep_their_values_on_a_round_trip_through_all_three_databases() {
    let (postgres, mariadb) = tokio::join!(Postgres::start(), MariaDb::start());
    let mariadb = Database::MariaDb(mariadb);
    let sqlite = Database::sqlite();
    let source = r#"
        create table source (id bigint, name text, price numeric(20, 4), ratio float8, paid boolean, day date,
            at timestamptz, data jsonb, raw bytea);
        create table back (like source);
        insert into source values
            (9007199254740993, E'Zoë \\ ''🎵''\n', 1234567890123456.7891, 0.1, true, '2026-03-01',
                '2026-03-01 06:30:00.123456+02', '{"a": [1, null]}', '\x00ff'),
            (-1, '', 0, -1e300, false, '1999-12-31', '1970-01-02Z', '[]', ''),
            (0, null, null, null, null, null, null, null, null);
        insert into source (id, name) select n, 'row ' || n from generate_series(1, 5000) n"#;
    postgres.execute(source).await;
    let middle =
        "create table middle (id bigint, name text, price decimal(20, 4), ratio double, paid boolean, day date,
        at datetime(6), data json, raw blob)";
    mariadb.query(middle).await;
    let last = "create table last (raw blob, data text, at text, day text, paid integer, ratio real, price text, name text, id integer)";
    sqlite.query(last).await;
    let yaml = "
dag: d
tasks:
  one: {sql_copy: {from: {conn: postgres, query: select * from source}, to: {conn: mariadb, table: middle}}}
  two: {after: one, sql_copy: {from: {conn: mariadb, query: select * from middle}, to: {conn: sqlite, table: last}}}
  three: {after: two, sql_copy: {from: {conn: sqlite, query: select * from last}, to: {conn: postgres, table: public.back}}}
";
    let builder = Pitot::builder().dags(yaml).conn("postgres", &postgres.url()).conn("mariadb", &mariadb.url());
    let pitot = builder.conn("sqlite", &sqlite.url()).start().await;

    let run = pitot.run_once("d").await;

    assert_succeeded(&run);
    assert_eq!(run["tasks"]["three"]["output"], json!({"rows": 5003}));
    let odd_rows = async |table: &str| {
        postgres.rows(&format!("select * from {table} where id not between 1 and 5000 order by id")).await
    };
    assert_eq!(odd_rows("back").await, odd_rows("source").await);
    assert_eq!(postgres.count("select count(*) from (table source except table back) lost").await, 0);
}

#[tokio::test]
async fn a_copy_within_one_sqlite_file_does_not_wait_for_itself() {
    let database = Database::sqlite();
    let fill = "create table source (id integer, padding text); create table target (id integer, padding text);
        with recursive n(id) as (select 1 union all select id + 1 from n where id < 8000)
        insert into source select id, hex(zeroblob(300)) from n";
    database.query(fill).await;
    let yaml = "{dag: d, tasks: {t: {sql_copy: {from: {conn: db, query: select * from source}, to: {conn: db, table: target}}}}}";
    let pitot = Pitot::builder().dags(yaml).conn("db", &database.url()).start().await;

    assert_succeeded(&pitot.run_once("d").await);
    assert_eq!(database.query("select count(*), sum(id) from target").await, ["8000|32004000"]);
}

#[tokio::test]
async fn cancelling_a_task_stops_its_statement_and_rolls_it_back() {
    let postgres = Postgres::start().await;
    postgres.execute("create table orders (id integer)").await;
    let yaml = "{dag: d, tasks: {t: {sql: {conn: db, query: 'insert into orders values (1); select pg_sleep(600)'}}}}";
    let pitot = Pitot::builder().dags(yaml).conn("db", &postgres.url()).start().await;
    let sleepers = async || postgres.count("select count(*) from pg_stat_activity where wait_event = 'PgSleep'").await;
    pitot.begin("d", "r").await;
    eventually("the statement to begin", async || (sleepers().await == 1).then_some(())).await;

    pitot.says("runs cancel d r").await;

    eventually("the statement to stop", async || (sleepers().await == 0).then_some(())).await;
    assert_eq!(postgres.count("select count(*) from orders").await, 0);
}
