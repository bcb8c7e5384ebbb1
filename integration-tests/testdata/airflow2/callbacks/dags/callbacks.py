"""Callbacks, emails, timeouts and `on_kill`."""

import os
from datetime import datetime, timedelta
from pathlib import Path

from airflow import DAG
from airflow.exceptions import AirflowFailException, AirflowSkipException
from airflow.hooks.base import BaseHook
from airflow.models import BaseOperator, Log, Variable
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from airflow.utils.session import create_session

USUAL = {"start_date": datetime(2026, 1, 1), "schedule": None}
ROOT = Path(__file__).parents[1]


def note(*words):
    with open(ROOT / "out", "a") as out:
        out.write(" ".join(map(str, words)) + "\n")


def tell(kind):
    def callback(context):
        instance = context["ti"]
        error = type(context.get("exception")).__name__
        note(kind, instance.task_id, instance.try_number, instance.state, context["yesterday_ds"], error)

    return callback


def tell_of_run(context):
    failed = context["dag_run"].get_task_instances(state=["failed"])
    note("run", context["reason"], context["dag_run"].state, *sorted(instance.task_id for instance in failed))


def refused(context):
    with create_session() as session:
        session.query(Log).count()


def throw(error):
    def run():
        raise error

    return run


class Endless(BaseOperator):
    def execute(self, context):
        note("begun", self.task_id)
        # The timeout or the signal is to come in the middle of a request to Pitot.
        while True:
            Variable.get("absent", default_var=None)

    def on_kill(self):
        assert BaseHook.get_connection("fs_default").conn_type == "fs"
        note("killed", self.task_id)


CALLBACKS = {f"on_{kind}_callback": [refused, tell(kind)] for kind in ("success", "failure", "retry", "skipped")}
RETRY = {"retries": 1, "retry_delay": timedelta()}

with DAG("told", default_args=CALLBACKS, on_failure_callback=tell_of_run, **USUAL):
    BashOperator(task_id="works", bash_command="true")
    BashOperator(task_id="skips", bash_command="exit 99")
    BashOperator(task_id="breaks", bash_command="false", email="native@example.com", email_on_retry=False, **RETRY)
    PythonOperator(task_id="py_works", python_callable=lambda: 1)
    PythonOperator(task_id="py_breaks", python_callable=throw(KeyError()), **RETRY)
    PythonOperator(task_id="py_fails", python_callable=throw(AirflowFailException()), email="py@example.com", **RETRY)
    PythonOperator(task_id="py_skips", python_callable=throw(AirflowSkipException()))
    PythonOperator(task_id="py_dies", python_callable=lambda: os._exit(1))
    Endless(task_id="slow", execution_timeout=timedelta(seconds=1))

with DAG("cancelled", **USUAL):
    Endless(task_id="endless")


def tell_of_sla(dag, task_list, blocking_task_list, slas, blocking_tis):
    note("late", dag.dag_id, task_list, slas[0].task_id)


# Only the scheduled run of `late` can miss an SLA, since `@once` does not repeat.
ONE_DAY = {"start_date": datetime(2026, 1, 1), "end_date": datetime(2026, 1, 1), "sla_miss_callback": tell_of_sla}
for name, schedule, seconds in [("late", "@daily", 1), ("once", "@once", 0.1)]:
    with DAG(name, schedule=schedule, **ONE_DAY):
        gate = f"until [ -e {ROOT}/go ]; do sleep 0.2; done"
        BashOperator(task_id="held", bash_command=gate, sla=timedelta(seconds=seconds), email="sla@example.com")

with DAG("by_hand", schedule=timedelta(days=36500), start_date=datetime(2026, 1, 1), sla_miss_callback=tell_of_sla):
    BashOperator(task_id="slow", bash_command="sleep 1", sla=timedelta(seconds=0.1))
