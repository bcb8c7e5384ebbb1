"""Gives releases before 2.10 the few names of 2.10 that the rest of the bridge uses."""

from dataclasses import dataclass
from datetime import datetime
from types import SimpleNamespace
from typing import Any

import sqlalchemy
from airflow.models.baseoperator import BaseOperator
from airflow.models.dag import DAG
from airflow.models.mappedoperator import MappedOperator
from airflow.sensors import base as sensor_module
from airflow.utils.sqlalchemy import UtcDateTime

from .. import airflow_version, wrap

LATER_ATTRIBUTES = ("executor", "on_skipped_callback", "multiple_outputs")


def install() -> None:
    if airflow_version() >= (2, 10):
        return
    for kind in (BaseOperator, MappedOperator):
        for name in LATER_ATTRIBUTES:
            if not hasattr(kind, name):
                setattr(kind, name, None)
    sensor_module.TaskReschedule = FirstReschedule()
    wrap(DAG, "__init__", make_dag)


def make_dag(original: Any, dag: Any, /, *given: Any, **named: Any) -> None:
    """Puts the datasets that start the DAG on its timetable. Before 2.9 they are a list, of which all are needed."""
    original(dag, *given, **named)
    if datasets := dag.dataset_triggers:
        dag.timetable.dataset_condition = datasets if airflow_version() >= (2, 9) else DatasetAll(list(datasets))


@dataclass
class DatasetAll:
    objects: list[Any]


class FirstReschedule:
    """Stands in for the model in which a sensor looks up when it began to wait. It asks 2.10's function instead."""

    @property
    def start_date(self) -> Any:
        return sqlalchemy.literal(self.first_start(), UtcDateTime())

    def stmt_for_task_instance(self, *given: Any, **named: Any) -> Any:
        return sqlalchemy.select(self.start_date)

    def find_for_task_instance(self, *given: Any, **named: Any) -> list[Any]:
        return [SimpleNamespace(start_date=self.first_start())]

    def first_start(self) -> datetime:
        start: datetime = sensor_module._orig_start_date()
        return start
