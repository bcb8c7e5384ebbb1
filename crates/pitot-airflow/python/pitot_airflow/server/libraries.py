"""A fork of the server that also holds the libraries which the team's code imports, such as pandas.

It is a process of its own, so that it can be dropped after an import that cannot be shared, and so that the server
stays as it was for the code that prepares its imports.
"""

import importlib.machinery
import json
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any, NoReturn, SupportsIndex

from .preload import CannotBeShared, preload_library

IMPORT_SECONDS = 60
# A larger process would make each fork slow.
MAX_MEMORY_BYTES = 1 << 30
MESSAGE_BYTES = 1 << 16

Supervise = Callable[[socket.socket], NoReturn]


class Libraries:
    """The server's handle on that process. The process imports one module at a time, and forks jobs in between."""

    def __init__(self, close_inherited: Callable[[], None], supervise: Supervise) -> None:
        self.socket, other_end = socket.socketpair()
        self.imported: set[str] = set()
        # The module that is being imported.
        self.importing: str | None = None
        # The environment variables that the imports have read.
        self.variables_read: set[str] = set()
        if os.fork() == 0:
            try:
                self.socket.close()
                close_inherited()
                serve(other_end, supervise)
            except CannotBeShared as reason:
                print(f"A library is not preloaded, since {reason}", file=sys.stderr)
            finally:
                os._exit(0)
        other_end.close()

    def begin_import(self, name: str) -> None:
        self.importing = name
        self.socket.sendall(name.encode())

    def finish_import(self) -> None:
        """Takes the answer to `begin_import`. Raises `ConnectionError` if the process has ended instead."""
        self.variables_read.update(self.answer())
        self.imported.add(self.importing or "")
        self.importing = None

    def hand_over(self, connection: socket.socket) -> None:
        socket.send_fds(self.socket, [b"job"], [connection.fileno()])
        self.answer()

    def answer(self) -> Any:
        line = b""
        while not line.endswith(b"\n"):
            more = self.socket.recv(MESSAGE_BYTES)
            if not more:
                raise ConnectionError
            line += more
        return json.loads(line)


def serve(server: socket.socket, supervise: Supervise) -> None:
    """Each message is a module's name, or comes with a job's connection. The server waits for each answer."""
    packages_before = set(sys.modules)
    packages: set[str] = set()
    while True:
        message, descriptors, _, _ = socket.recv_fds(server, MESSAGE_BYTES, 1)
        if not message:
            return
        if descriptors:
            server.sendall(b"null\n")
            with socket.socket(fileno=descriptors[0]) as connection:
                connection.set_inheritable(False)
                if os.fork() == 0:
                    server.close()
                    sys.path = SearchPath(packages)
                    supervise(connection)
            continue
        signal.alarm(IMPORT_SECONDS)
        variables_read = preload_library(message.decode())
        signal.alarm(0)
        if peak_memory() > MAX_MEMORY_BYTES:
            raise CannotBeShared("it takes too much memory")
        packages = {name for name in sys.modules.keys() - packages_before if "." not in name}
        server.sendall(json.dumps(sorted(variables_read)).encode() + b"\n")


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class SearchPath(list[str]):
    """Stands in for `sys.path`, so that a folder which a job puts in front still hides a library of the same name."""

    def __init__(self, preloaded: set[str]) -> None:
        super().__init__(sys.path)
        self.preloaded = preloaded

    def insert(self, index: SupportsIndex, folder: str) -> None:
        super().insert(index, folder)
        try:
            offered = {entry.partition(".")[0] for entry in os.listdir(folder or os.curdir)}
        except OSError:
            return
        for package in offered & self.preloaded:
            spec = importlib.machinery.PathFinder.find_spec(package, self)
            if spec and spec.origin != getattr(sys.modules.get(package), "__file__", None):
                self.preloaded.discard(package)
                for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                    del sys.modules[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
