"""What the translation needs from whoever uses it: a task's arguments, and its connections."""

import abc
from typing import Any

from airflow.configuration import conf

from .. import Json


class Fields(abc.ABC):
    """Gives a task's arguments as Pitot is to get them. Each method may raise StaysInPython."""

    # Whether Airflow runs the task and pushes its result, so that Pitot does only the waiting.
    is_run_by_airflow = False

    def __init__(self, task: Any) -> None:
        self.task = task

    def text(self, name: str) -> str:
        """Returns an argument that Airflow needs as text."""
        return self.text_in(name, getattr(self.task, name))

    @abc.abstractmethod
    def text_in(self, name: str, value: Any) -> str:
        """Returns a part of the argument `name` that Airflow needs as text."""

    @abc.abstractmethod
    def json_in(self, name: str, value: Any) -> Any:
        """Returns a part of the argument `name` in which another task's output keeps its type."""

    @abc.abstractmethod
    def with_query(self, endpoint: str, query: dict[str, str]) -> str:
        """Adds a query to an endpoint. The endpoint and the query's values have come from `text_in`."""

    @abc.abstractmethod
    def connection(self, name: str) -> Json | None:
        """Returns a connection as Airflow exports it, or None if there is none."""


def has_xcom_backend() -> bool:
    backend: str = conf.get("core", "xcom_backend", fallback="")
    return backend != "" and not backend.endswith(".BaseXCom")


def captured(name: str, source: str) -> str:
    """Returns a tag that sets the variable `name` to what a template renders."""
    without_last_line_end = source.removesuffix("\n")
    return f"{{% set {name} %}}{without_last_line_end}{{% endset %}}"
