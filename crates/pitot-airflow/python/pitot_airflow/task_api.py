"""Lets a job ask Pitot for variables, connections, XComs and runs. The requests are Rust's `TaskRequest`s."""

import socket
import threading
from typing import Any
from urllib.parse import quote

from .link import Link

# What a new Airflow has in its database. AWS hooks need none to fall back to the default credentials.
DEFAULT_CONNECTIONS = {"fs_default": {"conn_type": "fs", "extra": '{"path": "/"}'}}


class TaskApi:
    def __init__(self) -> None:
        self._link: Link | None = None
        self._turn = threading.Lock()

    def connect(self, supervisor: socket.socket) -> None:
        self._link = Link(supervisor)

    def call(self, request: str, **details: Any) -> Any:
        """Sends a request, which must have exactly the keys of its Rust type, and returns the answer."""
        if self._link is None:
            raise RuntimeError("only a job can ask Pitot for something")
        with self._turn:
            self._link.send({request: details})
            return self._link.receive()


# The one connection of this process. It is made when a job starts.
task_api = TaskApi()


def log_url(instance: Any) -> str:
    """Returns the link to a task instance's log on Pitot's page."""
    is_mapped = instance.map_index is not None and instance.map_index >= 0
    label = f"{instance.task_id}[{instance.map_index}]" if is_mapped else instance.task_id
    dag, run, task = (quote(part, safe="") for part in (instance.dag_id, instance.run_id, label))
    return f"{task_api.call('page_url') or ''}/#/dags/{dag}/runs/{run}?task={task}"
