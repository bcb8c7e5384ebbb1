"""Lets a job ask Pitot for variables, connections, XComs and runs. The requests are Rust's `TaskRequest`s."""

import contextlib
import fcntl
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any
from urllib.parse import quote

from .link import Link

CONNECTION_FIELDS = ("conn_type", "host", "schema", "login", "password", "port", "extra")
# What a new Airflow has in its database. AWS hooks need none to fall back to the default credentials.
DEFAULT_CONNECTIONS = {"fs_default": {"conn_type": "fs", "extra": '{"path": "/"}'}}


class TaskApi:
    """The job's threads, and the processes that it forks, take turns on one socket."""

    def __init__(self) -> None:
        self._link: Link | None = None
        # A signal handler, such as the one that calls `on_kill`, may ask while its own thread has the turn.
        self._thread_turn = threading.RLock()
        # The processes lock this file. It is made before the first fork.
        self._process_turn: IO[bytes] | None = None

    def connect(self, supervisor: socket.socket) -> None:
        self._link = Link(supervisor)
        os.register_at_fork(before=self._prepare_fork, after_in_child=self._start_afresh)

    def _prepare_fork(self) -> None:
        with contextlib.suppress(OSError):
            self._process_turn = self._process_turn or tempfile.TemporaryFile()  # noqa: SIM115

    def _start_afresh(self) -> None:
        self._thread_turn = threading.RLock()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._thread_turn, contextlib.ExitStack() as locks:
            if self._process_turn:
                fcntl.lockf(self._process_turn, fcntl.LOCK_EX)
                locks.callback(fcntl.lockf, self._process_turn, fcntl.LOCK_UN)
            yield

    def call(self, request: str, **details: Any) -> Any:
        """Sends a request, which must have exactly the keys of its Rust type, and returns the answer."""
        if self._link is None:
            raise RuntimeError("only a job can ask Pitot for something")
        # A timeout or a signal may have interrupted an earlier call, whose answer then comes first.
        ticket = os.urandom(8).hex()
        with self._turn():
            self._link.send([ticket, request, details])
            while (reply := self._link.receive())[0] != ticket:
                pass
        return reply[1]


def answer_calls(link: Link, answer: Callable[..., Any]) -> bool:
    """Reads from the other end of a `TaskApi`, and answers the calls that have come. Returns False once it has closed."""
    is_open = link.fill()
    while link.has_message():
        ticket, request, details = link.receive()
        reply = [ticket, answer(request, **details)]
        with contextlib.suppress(ConnectionError):
            link.send(reply)
    return is_open


# The one connection of this process. It is made when a job starts.
task_api = TaskApi()


def log_url(instance: Any) -> str:
    """Returns the link to a task instance's log on Pitot's page."""
    is_mapped = instance.map_index is not None and instance.map_index >= 0
    label = f"{instance.task_id}[{instance.map_index}]" if is_mapped else instance.task_id
    dag, run, task = (quote(part, safe="") for part in (instance.dag_id, instance.run_id, label))
    return f"{task_api.call('page_url') or ''}/#/dags/{dag}/runs/{run}?task={task}"
