"""The module that all the pipelines share."""

from datetime import timedelta
from typing import Any

from airflow.providers.http.hooks.http import HttpHook

TABLES = ["orders", "customers", "refunds"]


def tell_the_team(context: Any) -> None:
    HttpHook(http_conn_id="chat").run("messages", json={"text": f"{context['ti'].task_id} has failed"})


def key_of(pipeline: str, table: str) -> str:
    return f"s3://lake/{pipeline}/{table}/{{{{ ds }}}}/_SUCCESS"


DEFAULTS = {"owner": "data", "retries": 2, "retry_delay": timedelta(minutes=5), "on_failure_callback": tell_the_team}
