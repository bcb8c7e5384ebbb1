//! Files that were written for Airflow 2.

use pitot_integration_tests::{Pitot, PitotBuilder, Postgres, Reply, StubHttp};
use serde_json::json;

use super::support::*;

fn old_project(code: &str) -> PitotBuilder {
    with_airflow(Pitot::builder()).file("dags/main.py", &format!("from datetime import *\n{NOTE}{code}"))
}

#[tokio::test]
async fn a_pair_of_dags_catches_up_with_airflow_2s_dates() {
    let code = "
from airflow import DAG
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy import DummyOperator
from airflow.operators.python_operator import PythonOperator
from airflow.sensors.external_task_sensor import ExternalTaskSensor
from airflow.utils.helpers import chain
from airflow.utils.trigger_rule import TriggerRule
args = {'start_date': datetime(2026, 3, 1), 'end_date': datetime(2026, 3, 2, 12)}
with DAG('first', schedule_interval='45 6 * * *', default_args=args):
    DummyOperator(task_id='done') >> PythonOperator(task_id='push', python_callable=lambda ti: ti.xcom_push('k', 1))
def show(execution_date, next_execution_date, yesterday_ds, dag_run, **context):
    note(execution_date.isoformat(), next_execution_date.day, yesterday_ds, dag_run.execution_date.day, context['ti'].xcom_pull(key='k'))
    return str(context['prev_execution_date_success'])[:10]
with DAG('second', schedule_interval='55 6 * * *', default_args=args, max_active_runs=1):
    wait = ExternalTaskSensor(task_id='wait', external_dag_id='first', external_task_id='push', execution_delta=timedelta(minutes=10))
    push = PythonOperator(task_id='push', python_callable=lambda ti: ti.xcom_push('k', 7), trigger_rule=TriggerRule.NONE_FAILED_OR_SKIPPED)
    shell = BashOperator(task_id='shell', bash_command='echo {{ execution_date.hour }} {{ next_ds }} {{ prev_ds }} >> $ROOT/out')
    chain(wait, push, PythonOperator(task_id='show', python_callable=show, provide_context=True), shell)
";
    let pitot = old_project(code).start().await;

    let runs = pitot.wait_for_runs("second", 2, "success").await;

    let lines = [
        "2026-03-01T06:55:00+00:00 2 2026-02-28 1 7",
        "6 2026-03-02 2026-02-28",
        "2026-03-02T06:55:00+00:00 3 2026-03-01 2 7",
        "6 2026-03-03 2026-03-01",
    ];
    assert_eq!(pitot.lines("out"), lines);
    assert_eq!(runs[0]["run_id"], "scheduled__2026-03-01T06:55:00+00:00");
    assert_eq!(pitot.ended("second", text(&runs[1]["run_id"])).await["tasks"]["show"]["output"], "2026-03-01");
    assert_eq!(plans(&pitot, "second").await["wait"], "wait_task");
}

#[tokio::test]
async fn a_file_that_fits_both_versions_follows_the_setting() {
    let code = "
from airflow import DAG
from airflow.operators.empty import EmptyOperator
with DAG('d', schedule='@daily', start_date=datetime(2026, 3, 1), end_date=datetime(2026, 3, 1), catchup=True):
    EmptyOperator(task_id='t')
";
    for (version, end) in [("3", "2026-03-01T00:00:00Z"), ("2", "2026-03-02T00:00:00Z")] {
        let pitot = old_project(code).env("PITOT_AIRFLOW_VERSION", version).start().await;
        let run = &pitot.wait_for_runs("d", 1, "success").await[0];
        assert_eq!([&run["logical_date"], &run["data_interval_end"]], ["2026-03-01T00:00:00Z", end], "{run:#}");
    }
}

#[tokio::test]
async fn old_operators_slas_and_datasets_work() {
    let code = "
from airflow import DAG
from airflow.datasets import Dataset
from airflow.models import BaseOperator, Variable
from airflow.operators.bash import BashOperator
from airflow.providers.http.operators.http import SimpleHttpOperator
from airflow.providers.postgres.operators.postgres import PostgresOperator
from airflow.operators.sql import SQLCheckOperator
from airflow.utils.dates import days_ago
from airflow.utils.decorators import apply_defaults
class Custom(BaseOperator):
    @apply_defaults
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
    def execute(self, context):
        self.xcom_push(context, 'k', Variable.get('absent', default_var='default'))
        note(self.xcom_pull(context, key='k'), list(context['triggering_dataset_events']))
orders = Dataset('s3://lake/orders')
with DAG('d', schedule_interval=None, start_date=days_ago(1000)):
    fetch = SimpleHttpOperator(task_id='fetch', http_conn_id='api', endpoint='rate', method='GET')
    fetch >> PostgresOperator(task_id='store', postgres_conn_id='shop', sql='store.sql', outlets=[orders])
with DAG('consumer', schedule=[orders], start_date=days_ago(1)):
    Custom(task_id='t')
with DAG('slow', schedule_interval='@once', start_date=days_ago(1), sla_miss_callback=lambda dag, tasks, *_: note('late', dag.dag_id)):
    BashOperator(task_id='t', bash_command='$ROOT/gate g', sla=timedelta(seconds=1))
";
    let postgres = Postgres::start().await;
    let api = StubHttp::start();
    api.answer_all(Reply::ok().text("42"));
    let pitot = old_project(code)
        .file("dags/store.sql", "create table rates as select {{ ti.xcom_pull(task_ids='fetch') }} as rate")
        .conn("shop", &postgres.url())
        .conn("api", &api.url())
        .start()
        .await;
    assert_eq!(pitot.wait_for_lines("out", 1).await, ["late slow"]);

    assert_succeeded(&pitot.run_once("d").await);

    assert_eq!(postgres.rows("select rate::text from rates").await, [["42"]]);
    assert_eq!(pitot.wait_for_lines("out", 2).await[1], "default ['s3://lake/orders']");
}

#[tokio::test]
async fn asset_events_coalesce_while_a_run_is_active() {
    let code = "with DAG('d', schedule=[Asset('a')], max_active_runs=1):\n    BashOperator(task_id='t', bash_command='$ROOT/gate g')";
    let pitot = project(code).start().await;
    pitot.publish(event("a", "1")).await;
    pitot.gate("g").wait_for_arrivals(1).await;
    for id in ["2", "3", "4"] {
        pitot.deliver(event("a", id)).await;
    }

    pitot.gate("g").open();

    assert_eq!(claims(&pitot.wait_for_runs("d", 2, "success").await), json!([["1"], ["2", "3", "4"]]));
}

#[tokio::test]
async fn what_fails_on_airflow_3_says_to_name_an_airflow_2_environment() {
    let sub_dag = "
from airflow import DAG
from airflow.operators.subdag import SubDagOperator
with DAG('parent', schedule_interval=None):
    SubDagOperator(task_id='section', subdag=DAG('parent.section', schedule_interval=None))
";
    let habit = "
from airflow import DAG
from airflow.operators.python import PythonOperator
with DAG('d', schedule=None):
    PythonOperator(task_id='t', python_callable=lambda dag_run: dag_run.get_task_instances())
";
    let advice = "If it works on Airflow 2, name that environment with --python";
    let pitot = old_project(habit).file("dags/sub_dag.py", sub_dag).start().await;

    assert_failed(&pitot.run_once("d").await, "t", &["get_task_instances", advice]);
    assert_mentions(&pitot.wait_until_says("dags problems", "has no SubDagOperator").await, &["sub_dag.py:5", advice]);
}
