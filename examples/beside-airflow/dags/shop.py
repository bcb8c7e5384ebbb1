"""Four linked DAGs for Airflow 2 or 3. They stay as they are, whether Airflow or Pitot runs them."""

import os
from datetime import datetime, timezone

from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor

try:
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, Asset, task
except ImportError:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.decorators import task
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor

FIRST_DAY = datetime(2026, 1, 1, tzinfo=timezone.utc)
LAST_DAY = datetime(2026, 1, 4, tzinfo=timezone.utc)
DAILY = {"schedule": "@daily", "start_date": FIRST_DAY, "end_date": LAST_DAY, "catchup": True, "max_active_runs": 1}
TOTALS = Asset("totals")


def note(line: str) -> None:
    """Adds a line to the ledger, with who ran the task. Only Pitot sets PITOT_ATTEMPT."""
    runner = "Pitot" if "PITOT_ATTEMPT" in os.environ else "Airflow"
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{line} in {runner}\n")


def wait_for(dag_id: str, task_id: str) -> ExternalTaskSensor:
    return ExternalTaskSensor(
        task_id="wait", external_dag_id=dag_id, external_task_id=task_id, deferrable=True, poke_interval=2
    )


with DAG("orders", **DAILY):
    wait = S3KeySensor(task_id="wait", bucket_key="s3://shop/orders/{{ ds }}", aws_conn_id="lake", poke_interval=1)

    @task
    def load(ds=None) -> None:
        note(f"orders: loaded {ds}")

    wait >> load()

with DAG("revenue", **DAILY):

    @task(depends_on_past=True, outlets=[TOTALS])
    def total(ds=None, ti=None) -> int:
        days = ti.xcom_pull(task_ids="total", map_indexes=-1, include_prior_dates=True, default=0) + 1
        note(f"revenue: added {ds} as day {days}")
        return days

    announce = TriggerDagRunOperator(task_id="announce", trigger_dag_id="notify", conf={"day": "{{ ds }}"})
    wait_for("orders", "load") >> total() >> announce

with DAG("report", **DAILY):

    @task
    def publish(ds=None) -> None:
        note(f"report: published {ds}")

    wait_for("revenue", "total") >> publish()

with DAG("notify", schedule=[TOTALS], start_date=FIRST_DAY):

    @task
    def send(dag_run=None) -> None:
        note(f"notify: announced {dag_run.conf['day']}" if dag_run.conf else "notify: saw new totals")

    send()
