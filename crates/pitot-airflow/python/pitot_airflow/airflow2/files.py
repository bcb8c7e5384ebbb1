"""Loads DAG files on Airflow 2."""

from datetime import timedelta
from typing import Any

from airflow.models.dagbag import DagBag


def load_file(root: str, path: str) -> tuple[list[Any], list[str]]:
    bag = DagBag(dag_folder=path, include_examples=False, collect_dags=False, load_op_links=False)
    bag.process_file(path, safe_mode=False)
    return list(bag.dags.values()), list(bag.import_errors.values())


def has_airflow_2_dates(dag: Any) -> bool:
    return True


def sla_of(task: Any) -> timedelta | None:
    return task.sla if isinstance(task.sla, timedelta) else None


def has_sla_callback(dag: Any) -> bool:
    return bool(dag.sla_miss_callback)
