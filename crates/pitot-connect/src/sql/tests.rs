//! Tests of reads, transactions and copies, on SQLite files.

use futures::FutureExt;
use pitot_model::text::is_truthy;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::testing::{clients, pieces};

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

fn plain(sql: &str) -> Statement {
    Statement::plain(sql, Dialect::Sqlite).unwrap()
}

async fn database(extras: &str, script: &str) -> (TempDir, Database) {
    let folder = TempDir::new().unwrap();
    let database = clients(&format!("sqlite://{}/x.db?{extras}", folder.path().display())).sql("c").await.unwrap();
    let mut transaction = database.begin().await.unwrap();
    transaction.execute(&plain(script)).await.unwrap();
    transaction.commit().await.unwrap();
    (folder, database)
}

async fn values(database: &Database, sql: &str) -> Value {
    database.read(&plain(sql), 100).await.unwrap().into_iter().map(|row| row.values).collect()
}

#[tokio::test]
async fn the_first_cell_is_true_when_it_is_for_airflow() {
    let (_folder, database) = database("", "CREATE TABLE t(a)").await;
    for line in include_str!("../../testdata/sql_sensor.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let rows = database.read(&plain(case["sql"].as_str().unwrap()), 1).await.unwrap();
        assert_eq!(rows.first().is_some_and(|row| is_truthy(&row.values[0])), case["met"], "{line}");
    }
}

#[tokio::test]
async fn outside_text_arrives_unchanged() {
    let (_folder, database) = database("", "CREATE TABLE t(a)").await;
    let parts = ["'", "\"", "`", "\\", ";", "--", "/*", "*/", "\n", "?", ":a", "$1", "%s", "é", " OR 1", ")", "§"];
    let sql = "SELECT §, '§', /* § */ 'a''§%' -- §\n, 1 AS \"c§\", 2 AS `d§`, ?";
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..300 {
        let text: String = (0..random.usize(..6)).map(|_| parts[random.usize(..parts.len())]).collect();
        let statement = Statement::new(&pieces(sql, &json!(text)), Some(&json!([text])), Dialect::Sqlite).unwrap();
        let row = database.read(&statement, 1).await.unwrap().remove(0);
        assert_eq!(json!(row.values), json!([text, text, format!("a'{text}%"), 1, 2, text]));
        assert_eq!(row.columns[3..5], [format!("c{text}"), format!("d{text}")]);
    }
}

#[tokio::test]
async fn a_read_changes_nothing_and_makes_no_file() {
    let (folder, database) = database("", "CREATE TABLE t(a); INSERT INTO t VALUES (1)").await;
    for sql in ["DELETE FROM t", "DROP TABLE t", "SELECT 1; SELECT 2", "SELECT * FROM missing"] {
        assert!(!database.read(&plain(sql), 1).await.unwrap_err().is_transient(), "{sql}");
    }
    for (sql, refused) in [
        ("ATTACH ':memory:' AS o", "ATTACH is refused"),
        (" \u{FEFF} \u{FEFF}detach o", "DETACH is refused"),
        ("VACUUM INTO ':memory:'", "VACUUM is refused"),
        ("PRAGMA query_only = off", "query_only is refused"),
        ("EXPLAIN PRAGMA main.cache_size(1)", "cache_size is refused"),
        ("PRAGMA 'query_only' = off", "a quoted pragma"),
        ("SELECT \u{FEFF}$1(') WHERE 0; DETACH o --')", "no parameter fills"),
    ] {
        let fault = database.read(&plain(sql), 1).await.unwrap_err();
        assert!(!fault.is_transient() && fault.message.contains(refused), "{sql}: {fault}");
    }
    for sql in
        ["PRAGMA hard_heap_limit = 1000", "SELECT 1; pragma [Soft_Heap_Limit]", "SELECT * FROM pragma_hard_heap_limit"]
    {
        let fault = Statement::plain(sql, Dialect::Sqlite).unwrap_err();
        assert!(fault.message.contains("_heap_limit is refused"), "{sql}: {fault}");
    }
    assert_eq!(values(&database, "PRAGMA user_version").await, json!([[0]]));
    assert_eq!(values(&database, "PRAGMA table_info(t)").await[0][1], "a");
    assert_eq!(values(&database, "SELECT name FROM pragma_table_info('t')").await, json!([["a"]]));
    let mut task = database.begin().await.unwrap();
    task.execute(&plain("ATTACH ':memory:' AS o; PRAGMA cache_size = 100")).await.unwrap();
    task.commit().await.unwrap();
    assert_eq!(values(&database, "SELECT a FROM t").await, json!([[1]]));
    let missing = folder.path().join("missing.db");
    let fault = clients(&format!("sqlite://{}", missing.display())).test("c").await.unwrap_err();
    assert!(fault.message.contains("missing.db") && !missing.exists(), "{fault}");
}

#[tokio::test]
async fn an_endless_read_stops_at_its_rows_or_its_timeout() {
    let (_folder, default_timeout) = database("", "CREATE TABLE t(a)").await;
    assert_eq!(
        default_timeout.read(&plain(&format!("{ENDLESS} SELECT i FROM n WHERE i < 3")), 2).await.unwrap().len(),
        2
    );
    let (_folder, short_timeout) = database("statement_timeout=20ms", "CREATE TABLE t(a)").await;
    let fault = short_timeout.read(&plain(&format!("{ENDLESS} SELECT count(*) FROM n")), 1).await.unwrap_err();
    assert!(fault.is_transient() && fault.message.contains("timed out after 20ms"), "{fault}");
}

#[tokio::test]
async fn a_failed_or_dropped_call_rolls_everything_back() {
    let (_folder, database) = database("", "CREATE TABLE t(a)").await;
    let mut failed = database.begin().await.unwrap();
    let fault = failed.execute(&plain("INSERT INTO t VALUES (1); SELECT nothing_here")).await.unwrap_err();
    assert!(fault.message.starts_with("statement 2 of 2: no such column"), "{fault}");
    assert!(failed.commit().await.is_err());

    let mut dropped = database.begin().await.unwrap();
    dropped.execute(&plain("INSERT INTO t VALUES (2)")).await.unwrap();
    assert!(dropped.execute(&plain(&format!("{ENDLESS} SELECT count(*) FROM n"))).now_or_never().is_none());

    let script = plain("INSERT INTO t VALUES (3), (4); CREATE TABLE u(a); SELECT sum(a) AS total FROM t");
    let executed = database.begin().await.unwrap().execute(&script).await.unwrap();
    assert_eq!((executed.affected, json!(executed.rows[0].to_object())), (2, json!({"total": 7})));
}

#[tokio::test]
async fn inserted_text_takes_the_columns_types() {
    let script = "CREATE TABLE \"a.b\"(n INTEGER, flag BOOLEAN, note TEXT, price DECIMAL(9, 2), raw BLOB)";
    let (_folder, database) = database("", script).await;
    let mut transaction = database.begin().await.unwrap();
    let table = transaction.table("main.\"a.b\"").await.unwrap();
    let mut batch = table.batch(&[]).unwrap();
    batch.push(&["9007199254740993", "True", "007", "1.50", "\\x00ff"].map(|text| Cell::Text(text.into()))).unwrap();
    batch.push(&[Cell::Null, Cell::Bool(false), Cell::Text(String::new()), Cell::Null, Cell::Null]).unwrap();
    transaction.insert(&mut batch).await.unwrap();
    transaction.commit().await.unwrap();
    let expected = json!([[9007199254740993_u64, 1, "007", 1.5, "\\x00ff"], [null, 0, "", null, null]]);
    assert_eq!(values(&database, "SELECT * FROM \"a.b\"").await, expected);
    let fault = table.batch(&["N".into(), "x".into()]).err().unwrap();
    assert!(fault.message.contains("no column \"x\"; it has n, flag"), "{fault}");
}

#[tokio::test]
async fn a_table_larger_than_the_cache_is_copied_within_its_file() {
    let fill = format!("{ENDLESS} INSERT INTO a SELECT i, hex(randomblob(1000)) FROM n LIMIT 2500");
    let (_folder, database) = database("", &format!("CREATE TABLE a(i, t); CREATE TABLE b(i, t); {fill}")).await;
    let mut transaction = database.begin().await.unwrap();
    let mut batch = transaction.table("b").await.unwrap().batch(&[]).unwrap();
    let mut rows = database.stream_cells(&plain("SELECT * FROM a"));
    while let Some(row) = rows.try_next().await.unwrap() {
        batch.push(&row.cells).unwrap();
        if batch.is_full() {
            transaction.insert(&mut batch).await.unwrap();
        }
    }
    transaction.insert(&mut batch).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(
        values(&database, "SELECT count(*) FROM (SELECT * FROM a INTERSECT SELECT * FROM b)").await,
        json!([[2500]])
    );
}
