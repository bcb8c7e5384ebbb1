"""Decides which process forks each job, and what is imported before."""

import contextlib
import json
import os
import select
import socket
import sys
import time
from dataclasses import dataclass
from typing import NoReturn

from .. import inputs, supervisor
from ..adapter import adapter
from ..own_code import file_of
from .libraries import Libraries
from .needs import Needs, is_installed, needs_of
from .preload import CannotBeShared, is_part_of_airflow, preload
from .settings_files import SettingsFiles

# A job waits this long for its libraries to be preloaded, and then imports them itself.
LONGEST_WAIT_SECONDS = 5
MESSAGE_BYTES = 1 << 20


class MustRestart(Exception):
    """The server holds something that no further job may inherit."""


@dataclass
class Waiting:
    connection: socket.socket
    needs: Needs
    since: float


class Server:
    def __init__(self, listener: socket.socket, settings_files: SettingsFiles, refused: set[str]) -> None:
        self.listener = listener
        self.settings_files = settings_files
        # The packages that cannot be preloaded.
        self.refused = refused
        self.waiting: list[Waiting] = []
        self.libraries: Libraries | None = None
        # The modules that this process has tried to preload, and those that jobs have reported and none has tried.
        self.tried: set[str] = set()
        self.reported: dict[str, None] = {}
        self.reports, self.reporting_end = socket.socketpair(type=socket.SOCK_DGRAM)
        inputs.inherited |= settings_files.note_imports()

    def run(self) -> None:
        """Serves until Pitot closes this process's input."""
        while True:
            self.advance()
            sources = [self.listener, self.reports, sys.stdin, *([self.libraries.socket] if self.libraries else [])]
            ready = select.select(sources, [], [], 1 if self.waiting else None)[0]
            if sys.stdin in ready:
                return
            if self.libraries and self.libraries.socket in ready:
                try:
                    self.libraries.finish_import()
                except ConnectionError:
                    self.drop_libraries()
            if self.reports in ready:
                self.take_report(self.reports.recv(MESSAGE_BYTES).decode(errors="replace").split())
            if self.listener in ready:
                self.admit(self.listener.accept()[0])
                if self.settings_files.have_changed():
                    raise MustRestart

    def admit(self, connection: socket.socket) -> None:
        self.waiting.append(Waiting(connection, peek_at_needs(connection), time.monotonic()))

    def take_report(self, names: list[str]) -> None:
        """Learns from a job's imports, which also holds those within functions."""
        names = [name for name in names if is_installed(name.partition(".")[0])]
        if self.libraries is None:
            self.preload_here(names)
        self.reported.update(dict.fromkeys(self.missing(names)))

    def advance(self) -> None:
        """Starts each job that can start, and then the next import."""
        for job in list(self.waiting):
            self.start_if_ready(job)
        if self.libraries and self.libraries.importing:
            return
        self.reported = dict.fromkeys(self.missing(list(self.reported)))
        wanted = [name for job in self.waiting for name in self.missing(list(job.needs.libraries))]
        if name := next(iter(wanted or self.reported), None):
            self.libraries = self.libraries or Libraries(self.close_sockets, self.supervise)
            # The process may have been killed, which the next `select` shows.
            with contextlib.suppress(ConnectionError):
                self.libraries.begin_import(name)

    def start_if_ready(self, job: Waiting) -> None:
        names = list(job.needs.libraries)
        libraries = self.libraries
        if job.needs.prepares_imports or libraries is None or job.needs.variables_set & libraries.variables_read:
            self.preload_here(names)
            if job.needs.prepares_imports or libraries or not self.missing(names):
                self.fork_here(job)
        elif not libraries.importing and not self.missing(names):
            try:
                libraries.hand_over(job.connection)
                self.forget(job)
            except ConnectionError:
                self.drop_libraries()
        elif time.monotonic() - job.since > LONGEST_WAIT_SECONDS or all(name in sys.modules for name in names):
            self.fork_here(job)

    def missing(self, names: list[str]) -> list[str]:
        """Returns those of the modules that could still be preloaded."""
        done = self.libraries.imported if self.libraries else sys.modules
        return [name for name in names if name not in done and self.may_preload(name)]

    def may_preload(self, name: str) -> bool:
        is_a_program = "example_dags" in name or name.endswith("__main__")
        if is_a_program or package_of(name) in self.refused or (name in self.tried and not self.libraries):
            return False
        return not is_part_of_airflow(name) or adapter().may_preload(name)

    def preload_here(self, names: list[str]) -> None:
        """The server itself takes only further parts of what it has, as Airflow's own processes do."""
        for name in names:
            package = name.partition(".")[0]
            is_known = package == "airflow" or package in sys.stdlib_module_names or file_of(sys.modules.get(package))
            if is_known and name not in sys.modules and name not in self.tried and self.may_preload(name):
                self.tried.add(name)
                try:
                    preload(name)
                except CannotBeShared:
                    self.refused.add(package_of(name))
                    raise MustRestart from None

    def drop_libraries(self) -> None:
        if self.libraries:
            self.refused.add(package_of(self.libraries.importing or ""))
            self.libraries.socket.close()
        self.libraries = None

    def fork_here(self, job: Waiting) -> None:
        if os.fork() == 0:
            self.waiting.remove(job)
            self.close_sockets()
            self.supervise(job.connection)
        self.forget(job)

    def forget(self, job: Waiting) -> None:
        self.waiting.remove(job)
        job.connection.close()

    def supervise(self, connection: socket.socket) -> NoReturn:
        supervisor.main(connection, self.reporting_end)

    def close_sockets(self) -> None:
        """A fork must not hold open what the server means to close."""
        for one in (self.listener, self.reports, *(job.connection for job in self.waiting)):
            one.close()
        if self.libraries:
            self.libraries.socket.close()


def package_of(module: str) -> str:
    """Returns the library that a module belongs to. Each of Airflow's providers is a library of its own."""
    return ".".join(module.split(".")[: 3 if is_part_of_airflow(module) else 1])


def peek_at_needs(connection: socket.socket) -> Needs:
    """Looks at a job's order, and leaves it for the supervisor to read."""
    seen = b""
    with contextlib.suppress(ConnectionError):
        while len(more := connection.recv(MESSAGE_BYTES, socket.MSG_PEEK)) > len(seen):
            seen = more
            order, is_whole, _ = seen.partition(b"\n")
            if is_whole and (file := json.loads(order)["file"])["source"] is not None:
                return needs_of(file["root"], os.path.join(file["root"], file["path"]), file["source"])
            time.sleep(0.002)
    # The file is a zip file, or the order is larger than the socket's buffer. Nothing is known of its imports.
    return Needs(prepares_imports=True)
