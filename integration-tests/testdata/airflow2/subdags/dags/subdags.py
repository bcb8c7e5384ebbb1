"""A sub-DAG that fails once, and one that passes on a skip."""

from datetime import datetime, timedelta
from pathlib import Path

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.subdag import SkippedStatePropagationOptions, SubDagOperator

DAILY = {"schedule": "@daily", "start_date": datetime(2026, 3, 1)}
OUT = Path(__file__).parents[1] / "out"

with DAG("parent.section", **DAILY) as section:

    @task
    def flaky(ti, run_id):
        with open(OUT, "a") as out:
            print(ti.try_number, run_id, ti.xcom_pull("before", dag_id="parent"), file=out)
        assert ti.try_number > 1

    BashOperator(task_id="dates", bash_command=f"echo {{{{ data_interval_end | ds }}}} >> {OUT}") >> flaky()

with DAG("parent.skipping", **DAILY) as skipping:

    @task
    def skip():
        raise AirflowSkipException

    skip()

with DAG("parent", end_date=datetime(2026, 3, 1), **DAILY):
    before = BashOperator(task_id="before", bash_command="echo handed down")
    before >> SubDagOperator(task_id="section", subdag=section, retries=1, retry_delay=timedelta())
    all_leaves = SkippedStatePropagationOptions.ALL_LEAVES
    SubDagOperator(task_id="skipping", subdag=skipping, propagate_skipped_state=all_leaves) >> EmptyOperator(
        task_id="after"
    )
