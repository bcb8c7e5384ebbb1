"""The job that this process does."""

from collections.abc import Callable
from typing import Any

from .. import Json
from .database import database
from .tables import Tables


class Current:
    """Airflow's patched functions find the job here, since Airflow itself calls them."""

    job: Json
    tables: Tables

    def begin(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        self.job = job
        self.tables = Tables(job, call_pitot)
        database.use(self.tables.all())

    def pokes(self) -> int:
        """Returns how often the job's task has been rescheduled in this try."""
        return int(self.job.get("pause", {}).get("pokes", 0))


current = Current()
