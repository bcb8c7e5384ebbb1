"""What a worker knows of a sensor's try. Most of what differs between Airflow 2 and 3 is here."""

import abc
from datetime import datetime
from typing import Any

import httpx
from airflow.configuration import conf

from ._shared.translate.admission import is_airflow_2

HEALTH_SECONDS = 5


class Attempt(abc.ABC):
    """One try of a task instance."""

    def __init__(self, context: Any) -> None:
        self.context = context
        self.ti = context["ti"]

    @abc.abstractmethod
    def is_test(self) -> bool:
        """Returns whether `airflow tasks test` or `dag.test()` runs it."""

    @abc.abstractmethod
    def mark(self) -> str:
        """Returns a text that stays the same across deferrals, and that no other try of the task instance has."""

    @abc.abstractmethod
    def reschedules(self) -> int:
        """Returns how often this try has been rescheduled. It need not count beyond 2."""

    @abc.abstractmethod
    def first_reschedule(self) -> datetime | None:
        """Returns the time from which Airflow counts the timeout of a sensor that has been rescheduled."""

    @abc.abstractmethod
    def has_triggerer(self) -> bool | None:
        """Returns whether a triggerer is alive, or None if the worker cannot find out."""

    @abc.abstractmethod
    def execute(self, sensor: Any) -> Any:
        """Calls the sensor's own `execute`, as the task runner would."""

    @abc.abstractmethod
    def timeout_error(self) -> str:
        """Returns the error with which the scheduler resumes a task whose deferral has timed out."""


def attempt_of(context: Any) -> Attempt:
    return OnAirflow2(context) if is_airflow_2() else OnAirflow3(context)


class OnAirflow2(Attempt):
    """The worker reads Airflow's database."""

    def is_test(self) -> bool:
        return bool(self.ti.test_mode) or self.ti.job_id is None

    def mark(self) -> str:
        return str(self.ti.start_date.timestamp())

    def reschedules(self) -> int:
        from airflow.models.taskreschedule import TaskReschedule
        from airflow.utils.session import create_session

        with create_session() as session:
            return len(session.scalars(TaskReschedule.stmt_for_task_instance(self.ti).limit(2)).all())

    def first_reschedule(self) -> datetime | None:
        from airflow.sensors.base import _orig_start_date

        ti = self.ti
        first_try = (ti.max_tries or 0) - (ti.task.retries or 0) + 1
        start: datetime | None = _orig_start_date(ti.dag_id, ti.task_id, ti.run_id, ti.map_index, first_try)
        return start

    def has_triggerer(self) -> bool | None:
        from airflow.jobs.job import most_recent_job

        job = most_recent_job("TriggererJob")
        return job is not None and bool(job.is_alive())

    def execute(self, sensor: Any) -> Any:
        from airflow.models.base import _sentinel

        return sensor.execute(context=self.context, **{f"{type(sensor).__name__}__sentinel": _sentinel})

    def timeout_error(self) -> str:
        return "Trigger/execution timeout"


class OnAirflow3(Attempt):
    """The worker asks its supervisor and the API server."""

    def is_test(self) -> bool:
        from airflow.sdk.execution_time import task_runner

        return type(getattr(task_runner, "SUPERVISOR_COMMS", None)).__name__ == "InProcessSupervisorComms"

    def mark(self) -> str:
        return str(self.ti.id)

    def reschedules(self) -> int:
        return int(self.context.get("task_reschedule_count", 0))

    def first_reschedule(self) -> datetime | None:
        start: datetime | None = self.ti.get_first_reschedule_date(self.context)
        return start

    def has_triggerer(self) -> bool | None:
        try:
            health = httpx.get(f"{api_server_url()}/api/v2/monitor/health", timeout=HEALTH_SECONDS).json()
            return bool(health["triggerer"]["status"] == "healthy")
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError):
            return None

    def execute(self, sensor: Any) -> Any:
        return sensor.execute(context=self.context)

    def timeout_error(self) -> str:
        return "Trigger timeout"


def api_server_url() -> str:
    """Returns the URL at which the worker reaches Airflow 3's API server, with Airflow's own default."""
    execution_api: str = conf.get("core", "execution_api_server_url", fallback="") or ""
    if execution_api:
        return execution_api.rstrip("/").removesuffix("/execution")
    base: str = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
    return base if "://" in base else f"http://localhost:8080{base}"
