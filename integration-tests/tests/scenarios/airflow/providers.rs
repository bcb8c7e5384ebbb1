//! Airflow's providers and dag-factory, with Pitot's connections.

use pitot_integration_tests::{Postgres, S3};

use super::support::*;

#[tokio::test]
async fn hooks_reach_postgresql_and_s3() {
    let code = "
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
with DAG('d'):
    @task
    def copy():
        lake = S3Hook('lake')
        rows = [line.split(',') for line in lake.read_key('orders.csv', 'lake').splitlines()]
        PostgresHook('shop').insert_rows('orders', rows)
        lake.load_string('done', '_SUCCESS', 'lake')
        return sorted(lake.list_keys('lake'))
    SQLExecuteQueryOperator(task_id='create', conn_id='shop', sql='create table orders (id int, name text)') >> copy()
";
    let (Some(s3), postgres) = tokio::join!(S3::minio(), Postgres::start()) else { return };
    s3.create_bucket("lake").await;
    s3.put("lake", "orders.csv", "1,tea\n2,чай\n").await;
    let pitot = project(code).conn("lake", &s3.conn_uri()).conn("shop", &postgres.url()).start().await;

    let run = pitot.run_once("d").await;

    assert_eq!(run["tasks"]["copy"]["output"], serde_json::json!(["_SUCCESS", "orders.csv"]), "{run:#}");
    assert_eq!(postgres.rows("select name from orders order by id").await, [["tea"], ["чай"]]);
}

#[tokio::test]
async fn dag_factory_builds_dags_from_its_own_yaml() {
    let config = |last: &str| {
        format!(
            "
built:
  default_args: {{start_date: 2026-01-01}}
  schedule: null
  tasks:
    first:
      operator: airflow.providers.standard.operators.python.PythonOperator
      python_callable_name: greet
      python_callable_file: $ROOT/dags/functions.py
    {last}:
      operator: airflow.providers.standard.operators.bash.BashOperator
      bash_command: echo {{{{ ti.xcom_pull(task_ids='first') }}}}
      dependencies: [first]
"
        )
    };
    let loader =
        "from dagfactory import load_yaml_dags\nload_yaml_dags(globals(), config_filepath='$ROOT/dags/built.yml')";
    let pitot = project(loader)
        .file("dags/built.yml", &config("second"))
        .file("dags/functions.py", "def greet():\n    return 'hello'")
        .start()
        .await;

    wait_for_tasks(&pitot, "built", &["first", "second"]).await;
    assert_eq!(pitot.run_once("built").await["tasks"]["second"]["output"], "hello");
    assert_eq!(pitot.get("/api/v1/problems").await.body["items"], serde_json::json!([]));

    pitot.write("dags/built.yml", &config("renamed"));
    wait_for_tasks(&pitot, "built", &["first", "renamed"]).await;
}
