"""The sources of those tables of Airflow's that Pitot has something for. A query of any other table is refused."""

from collections.abc import Callable
from typing import Any

from ... import Json
from ..database import Source
from . import dags, datasets, secrets
from .instances import Bookkeeping, Notes, TaskInstances
from .records import Records
from .runs import Runs
from .xcoms import TaskMaps, Xcoms


class Tables:
    """The sources of one job."""

    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        self.records = Records(job, call_pitot)
        self.runs = Runs(self.records)
        self.instances = TaskInstances(self.records, self.runs)
        self.xcoms = Xcoms(self.records, self.runs, self.instances)

    def all(self) -> list[Source]:
        return [
            self.runs,
            self.instances,
            self.xcoms,
            TaskMaps(self.xcoms, self.instances),
            Notes("dag_run_note"),
            Notes("task_instance_note"),
            *(Bookkeeping(table, self.instances) for table in ("log", "task_fail", "task_reschedule", "trigger")),
            dags.Dags(self.records),
            dags.Tags(self.records),
            secrets.Variables(self.records),
            secrets.Connections(self.records),
            *datasets.sources(self.records),
        ]
