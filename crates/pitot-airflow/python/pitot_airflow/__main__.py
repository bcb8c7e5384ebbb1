"""The fork server. It imports Airflow once, and forks a supervisor for each job that Pitot sends it."""

import contextlib
import gc
import importlib
import json
import os
import resource
import select
import shutil
import signal
import socket
import sys
import warnings

from . import airflow_version
from .adapter import adapter

# For each major release: the oldest that works, and the first that has not been tried.
SUPPORTED = [((2, 10), (2, 12)), ((3, 0, 3), (3, 4))]


def version_problem() -> str | None:
    version = airflow_version()
    if not version:
        return f"{sys.executable} has no Airflow; install apache-airflow, or name another Python with --python"
    if any(oldest <= version < untried for oldest, untried in SUPPORTED):
        return None
    return f"{sys.executable} has Airflow {'.'.join(map(str, version))}, but Pitot needs 2.10 to 2.11, or 3.0.3 to 3.3"


def preload(names: list[str]) -> None:
    for name in names:
        if name not in sys.modules:
            # A module that fails here fails again in the job that needs it, where its error is shown.
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    gc.freeze()


def serve(listener: socket.socket) -> None:
    from . import supervisor

    imports, import_reports = socket.socketpair(type=socket.SOCK_DGRAM)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        ready, _, _ = select.select([listener, imports, sys.stdin], [], [])
        if sys.stdin in ready:
            return
        if listener in ready:
            connection, _ = listener.accept()
            if os.fork() == 0:
                listener.close()
                supervisor.main(connection, import_reports)
            connection.close()
        else:
            preload([name for name in imports.recv(1 << 20).decode().split() if adapter().may_preload(name)])


def main() -> None:
    folder = sys.argv[1]
    greeting = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # Ctrl-C is for Pitot, which ends this process by closing its input.
    os.setsid()
    # Pitot has raised its own limit of open files, and names the one that tasks get.
    if len(sys.argv) > 2:
        resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[2]), resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    if problem := version_problem():
        print(json.dumps({"refused": problem}), file=greeting, flush=True)
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapter().warm_up(folder)
    gc.freeze()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.path.join(folder, "socket"))
    listener.listen(1024)
    with greeting:
        print(json.dumps("ready"), file=greeting)
    serve(listener)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


main()
