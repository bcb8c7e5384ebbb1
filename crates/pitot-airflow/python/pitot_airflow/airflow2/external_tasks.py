"""Tells ExternalTaskSensor which tasks another DAG has. Airflow would look for that DAG's definition in its database."""

import contextlib
import importlib
from datetime import datetime
from typing import Any

from airflow.exceptions import AirflowException
from airflow.models.taskinstance import TaskInstance
from airflow.sensors.external_task import ExternalTaskSensor

from .. import Json
from .current import current


def install() -> None:
    ExternalTaskSensor._check_for_existence = check_for_existence
    ExternalTaskSensor.get_external_task_group_task_ids = lambda sensor, session, dates: instances_of_group(
        dates, sensor.external_task_group_id, sensor.external_dag_id, session
    )
    # Later releases share this function between the sensor and its trigger.
    with contextlib.suppress(ImportError):
        helpers: Any = importlib.import_module("airflow.utils.sensor_helper")
        helpers._get_external_task_group_task_ids = instances_of_group


def definition(dag_id: str) -> Json | None:
    return next(iter(current.tables.records.listing("dags", id=dag_id, limit=1)), None)


def tasks_of_group(dag: Json, group_id: str) -> list[str]:
    return [task["id"] for task in dag["tasks"] if task["group"] and f"{task['group']}.".startswith(f"{group_id}.")]


def check_for_existence(sensor: Any, session: Any) -> None:
    dag_id = sensor.external_dag_id
    dag = definition(dag_id)
    if dag is None or dag["is_missing"]:
        raise AirflowException(f"there is no DAG {dag_id}")
    if missing := set(sensor.external_task_ids or []) - {task["id"] for task in dag["tasks"]}:
        raise AirflowException(f"the DAG {dag_id} has no task {min(missing)}")
    if sensor.external_task_group_id and not tasks_of_group(dag, sensor.external_task_group_id):
        raise AirflowException(f"the DAG {dag_id} has no task group {sensor.external_task_group_id}")


def instances_of_group(dates: list[datetime], group_id: str, dag_id: str, session: Any) -> list[tuple[str, int]]:
    """Returns the task and the map index of each instance that a group has on some dates."""
    dag = definition(dag_id)
    if dag is None:
        raise AirflowException(f"there is no DAG {dag_id}")
    query = session.query(TaskInstance.task_id, TaskInstance.map_index).filter(
        TaskInstance.dag_id == dag_id,
        TaskInstance.task_id.in_(tasks_of_group(dag, group_id)),
        TaskInstance.execution_date.in_(dates),
    )
    return [(task_id, map_index) for task_id, map_index in query]
