//! `sql_copy` stores each value as its source meant it, or refuses it.

use pitot_integration_tests::{MariaDb, Pitot, Postgres, S3};
use serde_json::{Value, json};

use super::database::{Database, on_each_database};
use super::support::*;

on_each_database!(
    a_value_means_the_same_however_it_is_spelt,
    a_value_that_would_change_is_refused_by_line_and_column,
    a_lacking_key_is_null_on_every_line,
    decimals_keep_every_digit,
);

struct Fixture {
    pitot: Pitot,
    _s3: S3,
}

/// Makes a DAG for each file, named as the file is, which adds its rows to the table `t`. `to` holds further keys.
async fn start(database: &Database, files: &[(&str, &str)], mut to: Value) -> Fixture {
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    to["conn"] = json!("db");
    to["table"] = json!("t");
    let mut dags = String::new();
    for (name, content) in files {
        s3.put("lake", name, *content).await;
        let copy = json!({"from": {"s3": format!("s3://lake/{name}"), "conn": "lake"}, "to": to});
        dags += &format!("---\n{}\n", json!({"dag": name, "tasks": {"copy": {"sql_copy": copy}}}));
    }
    let builder = Pitot::builder().dags(&dags).conn("lake", &s3.conn_uri()).conn("db", &database.url());
    Fixture { pitot: builder.start().await, _s3: s3 }
}

async fn create_orders(database: &Database) {
    let stamp = if matches!(database, Database::MariaDb(_)) { "datetime" } else { "timestamp" };
    let columns = "n integer, amount decimal(20, 2), ratio double precision, paid boolean, zip varchar(5), day date";
    database.query(&format!("create table t ({columns}, at {stamp}, doc json)")).await;
}

async fn a_value_means_the_same_however_it_is_spelt(database: Database) {
    create_orders(&database).await;
    let csv = "n,amount,ratio,paid,zip,day,at
1200,19.5,0.25,true,00123,2026-01-05,2026-01-05 10:30:00
 +1200.0,19.500,25e-2,YES,00123,05-JAN-2026,2026-01-05 12:30:00+02
1.2E+3,1.95e1,.25,1,00123,\"Jan 5, 2026\",2026/1/5 10:30 AM
";
    let jsonl = r#"{"n": 12e2, "amount": "19.50", "ratio": 0.250, "paid": true, "zip": "00123", "day": 20260105, "at": "2026-01-05T05:00:00-0530"}"#;
    let fixture = start(&database, &[("a.csv", csv), ("b.jsonl", jsonl)], json!({})).await;

    assert_succeeded(&fixture.pitot.run_once("a.csv").await);
    assert_succeeded(&fixture.pitot.run_once("b.jsonl").await);

    let alike = "select count(*) from t where n = 1200 and amount = 19.5 and ratio = 0.25 and paid and zip = '00123'
        and day = '2026-01-05' and at = '2026-01-05 10:30:00'";
    assert_eq!(database.query(alike).await, ["4"], "{:?}", database.query("select * from t").await);
}

async fn a_value_that_would_change_is_refused_by_line_and_column(database: Database) {
    create_orders(&database).await;
    let cases: [(&str, &str, &[&str]); 17] = [
        ("year.csv", "day\n2026-01-31\n31/01/26\n", &["line 3", "\"day\"", "31/01/26", "four digits"]),
        ("month.csv", "day\n05-JAN-26\n", &["line 2", "\"day\"", "four digits"]),
        ("order.csv", "day\n01/02/2026\n", &["line 2", "\"day\"", "day or the month first"]),
        ("time.csv", "day\n2026-01-31 18:30\n", &["line 2", "\"day\"", "time of day"]),
        ("thousands.csv", "amount\n19.50\n\"1,250.50\"\n", &["line 3", "\"amount\"", "1,250.50", "not a number"]),
        ("fraction.jsonl", "{\"n\": 1}\n{\"n\": 1.5}\n", &["line 2", "\"n\"", "whole number"]),
        ("float.jsonl", "{\"ratio\": 9007199254740993}\n", &["line 1", "\"ratio\"", "rounded"]),
        ("flag.csv", "paid\nmaybe\n", &["line 2", "\"paid\"", "not a boolean"]),
        ("two.csv", "paid\n2\n", &["line 2", "\"paid\"", "not a boolean"]),
        ("cents.csv", "amount\n1.005\n", &["line 2", "\"amount\"", "2 decimal places"]),
        ("long.csv", "zip\n123456\n", &["line 2", "\"zip\"", "5 characters"]),
        ("quote.csv", "n,zip\n1,\"a\"b\n", &["line 2", "field 2", "quote"]),
        ("nan.jsonl", "{\"ratio\": NaN}\n", &["line 1", "\"ratio\"", "NaN"]),
        ("header.csv", "n,N\n1,2\n", &["\"N\"", "twice"]),
        ("key.jsonl", "{\"n\": 1, \"n\": 2}\n", &["line 1", "\"n\"", "twice"]),
        ("tabs.csv", "n\tzip\n1\t2\n", &[r#"delimiter: "\t""#]),
        ("array.json", "[{\"n\": 1}]", &["JSON array", "one object on each line"]),
    ];
    let fixture = start(&database, &cases.map(|(name, content, _)| (name, content)), json!({})).await;

    for (name, _, causes) in cases {
        assert_failed(&fixture.pitot.run_once(name).await, "copy", causes);
    }
    assert_eq!(database.query("select count(*) from t").await, ["0"]);
}

async fn a_lacking_key_is_null_on_every_line(database: Database) {
    database
        .query("create table t (id integer, level varchar(9) default 'free', origin varchar(9) default 's3')")
        .await;
    let lines = "{\"id\": 1}\n{\"id\": 2, \"level\": \"paid\"}\n{\"id\": 3}\n";
    let fixture = start(&database, &[("a.jsonl", lines)], json!({})).await;

    assert_succeeded(&fixture.pitot.run_once("a.jsonl").await);

    assert_eq!(database.query("select * from t order by id").await, ["1|NULL|s3", "2|paid|s3", "3|NULL|s3"]);
}

async fn decimals_keep_every_digit(database: Database) {
    create_orders(&database).await;
    let nested = "{\"n\": 1, \"doc\": {\"p\": 1234567890.123456789012}}\n{\"n\": 2, \"doc\": \"12\"}\n";
    let files = [("nested.jsonl", nested), ("large.jsonl", "{\"amount\": 99999999999999.99}\n")];
    let fixture = start(&database, &files, json!({})).await;

    assert_succeeded(&fixture.pitot.run_once("nested.jsonl").await);
    assert_eq!(database.query("select doc from t order by n").await, ["{\"p\": 1234567890.123456789012}", "\"12\""]);

    let run = fixture.pitot.run_once("large.jsonl").await;
    if matches!(database, Database::Sqlite(_)) {
        assert_failed(&run, "copy", &["line 1", "\"amount\"", "would be rounded", "TEXT"]);
    } else {
        assert_eq!(database.query("select amount from t where n is null").await, ["99999999999999.99"], "{run:#}");
    }
}

#[tokio::test]
async fn a_column_that_no_line_has_is_refused_when_another_key_is_passed_over() {
    let database = Database::sqlite();
    database.query("create table t (id integer, name text)").await;
    let files = [("misspelt.jsonl", "{\"id\": 1, \"nmae\": \"a\"}\n"), ("sparse.jsonl", "{\"id\": 2}\n")];
    let fixture = start(&database, &files, json!({"columns": ["id", "name"]})).await;

    assert_failed(&fixture.pitot.run_once("misspelt.jsonl").await, "copy", &["\"name\"", "\"nmae\""]);
    assert_succeeded(&fixture.pitot.run_once("sparse.jsonl").await);
    assert_eq!(database.query("select * from t").await, ["2|NULL"]);
}

#[tokio::test]
async fn before_chooses_the_order_of_day_and_month_on_postgres() {
    let database = Database::Postgres(Postgres::start().await);
    database.query("create domain birthday as date; create table t (day birthday)").await;
    let files = [("full.csv", "day\n01/02/2026\n"), ("short.csv", "day\n01/02/26\n")];
    let fixture = start(&database, &files, json!({"before": "set local datestyle to DMY"})).await;

    assert_succeeded(&fixture.pitot.run_once("full.csv").await);
    assert_failed(&fixture.pitot.run_once("short.csv").await, "copy", &["four digits"]);
    assert_eq!(database.query("select day from t").await, ["2026-02-01"]);
}

const WITHIN_ONE_DATABASE: &str =
    "{dag: d, tasks: {t: {sql_copy: {from: {conn: db, query: select * from source}, to: {conn: db, table: target}}}}}";

#[tokio::test]
async fn mysqls_own_values_survive_a_copy() {
    let database = Database::MariaDb(MariaDb::start().await);
    let fill = "create table source (id int auto_increment primary key, size enum('', 's'), place point, reading float,
            day date, at timestamp(3) null, span time, flags bit(8), small tinyint(1) unsigned);
        create table target like source;
        insert into source values
            (1, '', point(1, 2), 16777216, '0000-00-00', '2026-01-05 10:30:00.25', '-100:00:01', b'101', 200);
        update source set id = 0";
    database.query(fill).await;
    let pitot = Pitot::builder().dags(WITHIN_ONE_DATABASE).conn("db", &database.url()).start().await;

    assert_succeeded(&pitot.run_once("d").await);

    let copied =
        "select concat_ws('|', id, quote(size), st_astext(place), reading + 0e0, day, at, span, flags + 0, small)
        from target";
    assert_eq!(
        database.query(copied).await,
        ["0|''|POINT(1 2)|16777216|0000-00-00|2026-01-05 10:30:00.250|-100:00:01|5|200"]
    );
}

#[tokio::test]
async fn mysqls_zero_year_and_enum_error_value_survive_a_copy() {
    let database = Database::MariaDb(MariaDb::start().await);
    let fill = "set sql_mode = '';
        create table source (id int, built year, size enum('s', 'm'), level tinyint(1), note text);
        create table target (id int, built year, size enum('s', 'm'), level tinyint(1), note tinytext);
        insert into source values (1, 0, 'unknown', 2, 'a'), (2, 2026, 'm', 1, 'b')";
    database.query(fill).await;
    let pitot = Pitot::builder().dags(WITHIN_ONE_DATABASE).conn("db", &database.url()).start().await;
    let copied = "select concat_ws('|', built, size + 0, level, note) from target order by id";

    assert_succeeded(&pitot.run_once("d").await);
    assert_eq!(database.query(copied).await, ["0000|0|2|a", "2026|2|1|b"]);

    // Storing the error value must not let another value be cut.
    database.query("update source set note = repeat('x', 300)").await;
    let again = pitot.trigger("d", json!({})).await;
    assert_failed(&pitot.ended("d", &again).await, "t", &["'note'"]);
    assert_eq!(database.query(copied).await.len(), 2);
}

#[tokio::test]
async fn postgres_output_settings_change_no_value() {
    let database = Database::Postgres(Postgres::start().await);
    let fill = r"create table source (raw bytea, ratio float8, span interval, spans interval[], stay tstzrange);
        create table target (like source);
        insert into source values ('\x005cff', 0.1::float8 + 0.2, '-1 day -2 hours', '{-1 day -2 hours}',
            '[2026-01-05 10:30+02,)');
        alter role current_user set bytea_output = escape;
        alter role current_user set intervalstyle = sql_standard;
        alter role current_user set extra_float_digits = 0";
    database.query(fill).await;
    let pitot = Pitot::builder().dags(WITHIN_ONE_DATABASE).conn("db", &database.url()).start().await;

    assert_succeeded(&pitot.run_once("d").await);

    assert_eq!(database.query("select count(*) from (table source intersect table target) as alike").await, ["1"]);
}

#[tokio::test]
async fn a_bit_string_is_refused_by_a_number_column() {
    let database = Database::Postgres(Postgres::start().await);
    database.query("create table source as select B'00000010' as flags; create table target (flags integer)").await;
    let pitot = Pitot::builder().dags(WITHIN_ONE_DATABASE).conn("db", &database.url()).start().await;

    assert_failed(&pitot.run_once("d").await, "t", &["row 1", "\"flags\"", "bit string"]);
}

#[tokio::test]
async fn a_value_keeps_its_type_in_a_sqlite_column_that_has_none() {
    let database = Database::sqlite();
    let fill = r"create table source (v); create table target (v);
        insert into source values (x'00ff'), (x''), ('\x00ff'), ('007'), (''), (7), (7.0), (null)";
    database.query(fill).await;
    let pitot = Pitot::builder().dags(WITHIN_ONE_DATABASE).conn("db", &database.url()).start().await;

    assert_succeeded(&pitot.run_once("d").await);

    let copied = database.query("select quote(v) from target order by rowid").await;
    assert_eq!(copied, ["X'00FF'", "X''", r"'\x00ff'", "'007'", "''", "7", "7.0", "NULL"]);
}
