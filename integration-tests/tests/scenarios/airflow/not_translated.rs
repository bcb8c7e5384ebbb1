//! What the differential test has not shown equal stays in Python, and `pitot check` says why.

use pitot_integration_tests::{Pitot, PitotBuilder};

use super::support::*;

const IMPORTS_OF_3: &str = "
from airflow.sdk import DAG
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
";
const IMPORTS_OF_2: &str = "
from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.sensors.external_task import ExternalTaskSensor
from airflow.sensors.filesystem import FileSensor
from airflow.sensors.time_delta import TimeDeltaSensor
";
const TASKS: &str = "
import functools, pathlib
from datetime import timedelta
import airflow.providers.common.sql
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor

TimeDeltaSensor.poke = functools.wraps(TimeDeltaSensor.poke)(lambda self, context: True)
HttpHook.run = lambda *given, **named: None
airflow.providers.common.sql.__version__ = '99.0.0'

with DAG('d', schedule=None):
    ExternalTaskSensor(
        task_id='ordinary', external_dag_id='x', external_task_id='y', execution_delta=timedelta(hours=1),
        mode='reschedule', check_existence=True, pool='sensors', allowed_states=['success'],
        failed_states=['failed', 'upstream_failed', 'skipped'], email=['team@example.invalid'], retries=2,
    )
    S3KeySensor(task_id='from_task', bucket_key=EmptyOperator(task_id='up').output)
    FileSensor(task_id='inherited', filepath='/x', silent_fail=True)
    FileSensor(task_id='value', filepath=pathlib.PurePosixPath('/x'))
    FileSensor(task_id='changed', filepath='/x').never_fail = True
    FileSensor(task_id='replaced', filepath='/x').poke = lambda context: True
    ExternalTaskSensor(task_id='state', external_dag_id='x', allowed_states=['running'])
    S3KeySensor(task_id='false', bucket_key='s3://b/k', verify=False)
    S3KeySensor(task_id='extra', bucket_key='s3://b/k', aws_conn_id='federated')
    BashOperator(task_id='item', bash_command='true', env={'N': 1})
    BashOperator(task_id='filter', bash_command='echo {{ ds | wordcount }}')
    BashOperator(task_id='method', bash_command='echo {{ logical_date.diff_for_humans() }}')
    BashOperator(task_id='name', bash_command='echo {{ dag_run.queued_at }}')
    BashOperator(task_id='tag', bash_command='{% with day = ds %}echo {{ day }}{% endwith %}')
    TimeDeltaSensor(task_id='class', delta=timedelta())
    HttpSensor(task_id='hook', endpoint='')
    SqlSensor(task_id='release', conn_id='shop', sql='select 1')
";

async fn assert_reasons(builder: PitotBuilder, imports: &str) {
    let builder = builder.file("dags/main.py", &format!("{imports}{TASKS}"));
    let pitot = builder.conn("federated", "aws://?assume_role_method=assume_role_with_saml").build();

    let plans = plans(&pitot, "d").await;

    assert_eq!(plans["ordinary"], "wait_task");
    assert_eq!(plans["from_task"], "wait_s3");
    for (task, why) in [
        ("inherited", "it has silent_fail"),
        ("value", "its filepath is a PurePosixPath"),
        ("changed", "it has never_fail"),
        ("replaced", "its poke has been replaced"),
        ("state", "its allowed_states hold running"),
        ("false", "it has verify"),
        ("extra", "its connection federated has the extra assume_role_method"),
        ("item", "its env holds a number"),
        ("filter", "the filter wordcount"),
        ("method", ".diff_for_humans"),
        ("name", "a template has dag_run.queued_at"),
        ("tag", "the tag with"),
        ("class", "TimeDeltaSensor.poke has been patched"),
        ("hook", "HttpHook.run has been patched"),
        ("release", "airflow.providers.common.sql is 99.0"),
    ] {
        assert_mentions(text(&plans[task]), &[why]);
    }
}

#[tokio::test]
async fn what_is_not_listed_stays_in_python_on_airflow_3() {
    assert_reasons(with_airflow(Pitot::builder()), IMPORTS_OF_3).await;
}

#[tokio::test]
async fn what_is_not_listed_stays_in_python_on_airflow_2() {
    assert_reasons(with_airflow_2(Pitot::builder()), IMPORTS_OF_2).await;
}

#[tokio::test]
async fn a_listener_of_tasks_keeps_them_in_python() {
    let plugin = "
from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin
class Audit:
    @hookimpl
    def on_task_instance_success(self, task_instance):
        pass
class Plugin(AirflowPlugin):
    name = 'audit'
    listeners = [Audit()]
";
    let code = "with DAG('d'):\n    BashOperator(task_id='t', bash_command='true')";
    let pitot = project(code).file("plugins/audit.py", plugin).build();

    assert_mentions(text(&plans(&pitot, "d").await["t"]), &["the listener audit follows its tasks"]);
}
