"""An ordinary Airflow 3 file. Its sensor and its bash task become Pitot's own, and the rest runs in Python."""

import csv
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, Asset, task

HOME = Path(__file__).parent.parent

with DAG("orders", schedule=None):
    wait = FileSensor(task_id="wait", filepath=f"{HOME}/orders.csv", poke_interval=1, mode="poke")

    @task
    def total() -> int:
        with open(HOME / "orders.csv") as orders:
            return sum(int(order["cents"]) for order in csv.DictReader(orders))

    report = BashOperator(
        task_id="report",
        bash_command="echo {{ ti.xcom_pull(task_ids='total') }} cents > total.txt",
        cwd=str(HOME),
        outlets=[Asset("totals")],
    )
    wait >> total() >> report
