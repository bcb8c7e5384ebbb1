//! What meets a `wait_sql`, on each kind of database.

use serde_json::{Value, json};

use crate::sources::support::*;

on_each_database!(
    first_cells_are_judged_as_in_airflow,
    values_are_bound_and_compared_by_the_columns_type,
    hostile_text_stays_data_and_nothing_is_written,
);

const ORDERS: &str = "CREATE TABLE orders (id INTEGER, day DATE, name VARCHAR(100))";

async fn first_cells_are_judged_as_in_airflow(database: Database) {
    let mut rows = Vec::new();
    for row in json_lines(include_str!("../../../../testdata/sql_sensor.jsonl")) {
        // MariaDB lacks some of the casts, and divides integers exactly.
        let sql = text(&row["sql"]);
        let is_foreign = matches!(database, Database::MariaDb(_))
            && (sql == "SELECT 1 / 2" || (sql.contains("CAST") && database.try_execute(sql).await.is_err()));
        if !is_foreign {
            rows.push(row);
        }
    }
    let tasks = rows.iter().enumerate().map(|(number, row)| {
        (number.to_string(), json!({"wait_sql": {"conn": "dwh", "query": row["sql"]}, "poke_interval": "1h"}))
    });
    let dag = json!({"dag": "table", "tasks": Value::from_iter(tasks)});
    let pitot = database.pitot().dags(&dag.to_string()).start().await;

    Run::start(&pitot, "table").await.assert_agrees_with(&rows).await;
}

async fn values_are_bound_and_compared_by_the_columns_type(database: Database) {
    let yaml = r#"
dag: load
default_args: {poke_interval: 50ms}
tasks:
  question: {wait_sql: {conn: dwh, query: "select count(*) from orders where day = ? and id = ?", parameters: ["{{ ds }}", 7]}}
  percent: {wait_sql: {conn: dwh, query: "select count(*) from orders where day = %s", parameters: ["{{ ds }}"]}}
  dollar: {wait_sql: {conn: dwh, query: "select count(*) from orders where id = $2 and day = $1", parameters: ["{{ ds }}", "7"]}}
  colon: {wait_sql: {conn: dwh, query: "select count(*) from orders where id >= :id and id <= :id and name <> ':id?'", parameters: {id: "{{ dag_run.conf.id }}"}}}
  named: {wait_sql: {conn: dwh, query: "select count(*) from orders where day = %(day)s", parameters: {day: "{{ ds }}"}}}
  own: {wait_sql: {conn: dwh, query: "select count(*) from orders where day = '{{ ds }}'"}}
  outside_day: {wait_sql: {conn: dwh, query: "select count(*) from orders where day = '{{ dag_run.conf.day }}'"}}
  outside_id: {wait_sql: {conn: dwh, query: "select count(*) from orders where id = {{ dag_run.conf.id }}"}}
  file: {wait_sql: {conn: dwh, file: orders.sql}}
  any_row: {wait_sql: {conn: dwh, query: "select 0 as late, id, day, name from orders where id = 7", met_when: any_row}}
"#;
    database.execute(&format!("{ORDERS}; INSERT INTO orders VALUES (6, '2024-02-29', 'earlier')")).await;
    let builder =
        database.pitot().file("dags/orders.sql", "-- Loaded?\nselect id from orders where day = '{{ ds }}';\n");
    let pitot = builder.dags(yaml).start().await;
    let body = json!({"logical_date": "2024-03-01", "conf": {"id": "7", "day": "2024-03-01"}});
    let run = Run::start_with(&pitot, "load", body).await;
    let verdicts = run.verdicts().await;
    assert!(verdicts.values().all(|verdict| verdict == "unmet"), "{verdicts:#?}");
    run.sees("own", "the first cell is 0").await;
    run.sees("any_row", "no rows").await;

    database.execute("INSERT INTO orders VALUES (7, '2024-03-01', 'née')").await;
    assert_eq!(run.output("any_row").await, json!({"late": 0, "id": 7, "day": "2024-03-01", "name": "née"}));
    for task in verdicts.keys() {
        run.output(task).await;
    }
}

async fn hostile_text_stays_data_and_nothing_is_written(database: Database) {
    let yaml = r#"
dag: load
max_active_runs: unlimited
default_args: {poke_interval: 100ms}
tasks:
  quoted: {wait_sql: {conn: dwh, query: "select name from orders where name = '{{ dag_run.conf.name }}'"}}
  bare: {wait_sql: {conn: dwh, query: "select name from orders where name = {{ dag_run.conf.name }}"}}
  bound: {wait_sql: {conn: dwh, query: "select name from orders where name = ?", parameters: ["{{ dag_run.conf.name }}"]}}
  within: {wait_sql: {conn: dwh, query: "select name from orders where name = 'x-{{ dag_run.conf.name }}-x'"}}
---
dag: faulty
default_args: {soft_fail: true}
tasks:
  delete: {wait_sql: {conn: dwh, query: delete from orders returning id}}
  second: {wait_sql: {conn: dwh, query: "select 1; commit; delete from orders"}}
  drop: {wait_sql: {conn: dwh, query: drop table orders}}
  syntax: {wait_sql: {conn: dwh, query: selcet 1}}
  column: {wait_sql: {conn: dwh, query: select nmae from orders}}
  conn: {wait_sql: {conn: dhw, query: select 1}}
"#;
    database.execute(&format!("{ORDERS}; INSERT INTO orders (name) VALUES ('plain')")).await;
    let pitot = database.pitot().dags(yaml).start().await;

    let faulty = Run::start(&pitot, "faulty").await;
    for task in ["delete", "drop"] {
        assert_mentions(&faulty.failure(task).await.to_lowercase(), &["read", "only"]);
    }
    assert_mentions(&faulty.failure("second").await, &["statement"]);
    assert_mentions(&faulty.failure("syntax").await, &["selcet"]);
    assert_mentions(&faulty.failure("column").await, &["nmae"]);
    assert_mentions(&faulty.failure("conn").await, &["connection", "dhw"]);

    let names = ["' or ''='", "\\' or 1=1 -- ", "name", "'; drop table orders; --", "? :a $1 %s {{ 7*7 }}"];
    for name in names {
        let run = Run::start_with(&pitot, "load", json!({"conf": {"name": name}})).await;
        let verdicts = run.verdicts().await;
        assert!(verdicts.values().all(|verdict| verdict == "unmet"), "{name}: {verdicts:#?}");
        let whole = database.quote(name);
        let within = database.quote(&format!("x-{name}-x"));
        database.execute(&format!("INSERT INTO orders (name) VALUES ({whole}), ({within})")).await;
        for task in ["quoted", "bare", "bound"] {
            assert_eq!(run.output(task).await["name"], name, "{task}");
        }
        assert_eq!(run.output("within").await["name"], format!("x-{name}-x"));
    }
    assert_eq!(database.execute("SELECT * FROM orders").await, 1 + 2 * names.len());
}
