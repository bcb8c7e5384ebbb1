"""One of many files that differ only in their names. It suits Airflow 2 and 3."""

from pathlib import Path

import pendulum
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.common.compat.sdk import DAG, TaskGroup, task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from team import DEFAULTS, TABLES, key_of

NAME = Path(__file__).stem

with DAG(
    NAME,
    schedule="0 3 * * *",
    start_date=pendulum.datetime(2024, 1, 1, tz="Europe/Berlin"),
    catchup=False,
    is_paused_upon_creation=True,
    default_args=DEFAULTS,
):

    @task
    def count(table: str) -> int:
        return PostgresHook("warehouse").get_first(f"SELECT count(*) FROM {NAME}.{table}")[0]

    announce = HttpOperator(task_id="announce", http_conn_id="catalog", endpoint=f"fresh/{NAME}")
    for table in TABLES:
        with TaskGroup(table):
            wait = S3KeySensor(task_id="wait", bucket_key=key_of(NAME, table), aws_conn_id="lake")
            load = SQLExecuteQueryOperator(task_id="load", conn_id="warehouse", sql=f"CALL {NAME}.load_{table}()")
            wait >> load >> count(table) >> announce
