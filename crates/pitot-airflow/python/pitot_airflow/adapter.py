"""All that differs between Airflow 2 and Airflow 3. The rest of the bridge is the same for both."""

import functools
import importlib
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Protocol

from . import Json, airflow_version
from .link import Link


class Runner(Protocol):
    """The supervisor's side of a job. It serves the socket that the job has as its standard input."""

    # The last exception that the job has reported.
    error: str | None

    def serve(self, requests: socket.socket, output: int) -> bool:
        """Answers one request. Returns False once the job has closed the socket. `output` is the job's log."""

    def redact(self, text: str) -> str:
        """Hides the secrets that the job has asked Airflow to mask."""

    def outcome(self) -> Json | None:
        """Returns how the task ended, as one of Rust's `Ending`s, or None if it has not."""


class Adapter(Protocol):
    """The packages `airflow2` and `airflow3` each have these functions."""

    def warm_up(self, folder: str) -> None:
        """Does once, in the fork server, what every job would otherwise do. `folder` is the server's own."""

    def may_preload(self, module: str) -> bool:
        """Returns whether the fork server may import a module of Airflow's ahead of the jobs that need it."""

    def runner(self, job: Json, call_pitot: Callable[..., Any]) -> Runner:
        """Called in the supervisor of each job."""

    def begin(self, job: Json) -> None:
        """Called in each job's process, before any of the user's code."""

    def load_file(self, root: str, path: str) -> tuple[list[Any], list[str]]:
        """Returns the DAGs of the file at the absolute `path`, and its import errors."""

    def load_task(self, job: Json) -> Any:
        """Returns the job's task instance, with its `task` and its `get_template_context`."""

    def run_task(self, job: Json, pitot: Link) -> None:
        """Runs the job's task until it ends, defers or is rescheduled."""

    def count_instances(self, job: Json) -> int | None:
        """Returns how many instances a mapped task has, or None if what it expands over was not returned."""

    def call_back(self, job: Json) -> None:
        """Runs the callbacks for the job's alert."""

    def codec(self) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
        """Returns the functions that encode and decode the arguments of a trigger and of a resumed task."""

    def begin_triggers(self) -> None:
        """Readies this process to run many triggers, which ask for secrets from several threads."""

    def bind_trigger(self, trigger: Any, job: Json) -> None:
        """Gives a trigger its `task_instance`."""

    def before_trigger_stops(self, trigger: Any, job: Json, is_deferred: bool) -> None:
        """Lets a trigger that is about to be cancelled find out whether its task is still deferred."""

    def has_airflow_2_dates(self, dag: Any) -> bool:
        """Returns whether the DAG's scheduled runs have their logical date in their id."""

    def sla_of(self, task: Any) -> timedelta | None:
        """Returns the task's `sla`."""

    def has_sla_callback(self, dag: Any) -> bool:
        """Returns whether the DAG has an `sla_miss_callback`."""


@functools.cache
def adapter() -> Adapter:
    """Returns the adapter for the installed Airflow, which this imports."""
    package: Any = importlib.import_module(f".airflow{airflow_version()[0]}", __package__)
    found: Adapter = package
    return found
