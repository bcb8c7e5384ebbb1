"""Lets a job ask Pitot for variables, connections, XComs and runs. The requests are Rust's `TaskRequest`s."""

import socket
import threading
from typing import Any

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
