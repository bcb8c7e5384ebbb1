"""Slow callbacks that push XComs, and later tasks that read them."""

import time
from datetime import datetime

from airflow import DAG, Dataset
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator


def push_late(context):
    time.sleep(0.5)
    context["ti"].xcom_push("said", f"from a callback: {context['ti'].state}")


def expect(ti, task_id, state):
    assert ti.xcom_pull(task_id, key="said") == f"from a callback: {state}"


with DAG("ordered", start_date=datetime(2026, 1, 1), schedule=None):
    for name, command, callback, state in [
        ("works", "true", "on_success_callback", "success"),
        ("skips", "exit 99", "on_skipped_callback", "skipped"),
        ("breaks", "false", "on_failure_callback", "failed"),
    ]:
        first = BashOperator(task_id=name, bash_command=command, **{callback: push_late})
        expected = {"task_id": name, "state": state}
        last = PythonOperator(
            task_id=f"after_{name}", python_callable=expect, op_kwargs=expected, trigger_rule="all_done"
        )
        first >> BashOperator(task_id=f"between_{name}", bash_command="true") >> last
    unseen = BashOperator(task_id="unseen", bash_command="true", on_failure_callback=push_late)
    unseen >> BashOperator(task_id="joins", bash_command="true", trigger_rule="none_failed")
    BashOperator(task_id="emits", bash_command="true", on_success_callback=push_late, outlets=[Dataset("d")])
    BashOperator(task_id="alone", bash_command="true", on_success_callback=push_late)
