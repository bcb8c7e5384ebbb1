"""Loads DAG files on Airflow 2."""

import contextlib
from datetime import timedelta
from typing import Any

from airflow import settings
from airflow.models.dag import DagModel
from airflow.models.dagbag import DagBag
from airflow.models.taskinstance import TaskInstance
from airflow.timetables.simple import NullTimetable

from .. import safe_mode
from . import programs
from .current import current
from .database import Refused


def import_file(path: str) -> tuple[dict[str, Any], list[str]]:
    """Returns the file's DAGs and sub-DAGs by their ids, and its import errors. Cluster policies have seen them."""
    bag = DagBag(dag_folder=path, include_examples=False, collect_dags=False, load_op_links=False)
    bag.process_file(path, safe_mode=safe_mode.applies_within(path))
    programs.refuse_if_opened("the file, or a program that it started,")
    return bag.dags, list(bag.import_errors.values())


def load_file(root: str, path: str) -> tuple[list[Any], list[str]]:
    dags, errors = import_file(path)
    for dag in dags.values():
        if dag.is_subdag:
            # Only its operator starts a sub-DAG, which must then not be held back.
            dag.timetable = NullTimetable()
            dag.is_paused_upon_creation = False
        if not getattr(settings.task_instance_mutation_hook, "is_noop", False):
            for task in dag.tasks:
                place_as_the_policy_says(task)
    return list(dags.values()), errors


def place_as_the_policy_says(task: Any) -> None:
    """Gives a task the queue and the pool that `task_instance_mutation_hook` chooses for its first try."""
    # A hook that needs more than the task fails here. It is called again in the task's own process.
    with contextlib.suppress(Exception):
        instance = TaskInstance(task, run_id="")
        instance.try_number = 1
        instance.refresh_from_task(task)
        for name in ("queue", "pool", "pool_slots"):
            setattr(task, name, getattr(instance, name))


def add_dag_from_file(bag: Any, dag_id: str, session: Any = None) -> None:
    """Replaces the method by which a `DagBag` reads a DAG from the database. This loads the DAG's file instead."""
    dags = current.tables.instances.dags
    if dag_id not in dags:
        model = DagModel.get_current(dag_id)
        if model is None:
            return
        dags, _ = import_file(model.fileloc) if model.fileloc.endswith((".py", ".zip")) else ({}, [])
        if dag_id not in dags:
            raise Refused(f"Airflow cannot load the DAG {dag_id} from {model.fileloc}")
    bag.dags[dag_id] = dags[dag_id]


def has_airflow_2_dates(dag: Any) -> bool:
    return True


def sla_of(task: Any) -> timedelta | None:
    """Airflow 2 checks no SLAs in a DAG whose schedule does not repeat, such as `@once`."""
    is_checked = settings.CHECK_SLAS and task.dag.timetable.periodic
    return task.sla if is_checked and isinstance(task.sla, timedelta) else None


def has_sla_callback(dag: Any) -> bool:
    """Airflow 2 also sends an email to the addresses of a task that has missed its SLA."""
    return bool(dag.sla_miss_callback) or any(task.sla and task.email for task in dag.tasks)
