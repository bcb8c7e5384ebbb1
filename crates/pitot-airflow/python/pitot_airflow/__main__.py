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
from importlib import metadata

OLDEST = (3, 0, 3)
FIRST_UNTRIED = (3, 4)
PRELOADED = [
    "airflow.sdk",
    "airflow.sdk.execution_time.task_runner",
    "airflow.sdk.execution_time.supervisor",
    "airflow.providers.standard.operators.python",
    "airflow.providers.standard.decorators.python",
]


def version_problem() -> str | None:
    try:
        version = metadata.version("apache-airflow-core")
    except metadata.PackageNotFoundError:
        try:
            version = metadata.version("apache-airflow")
        except metadata.PackageNotFoundError:
            return f"{sys.executable} has no Airflow; install apache-airflow 3, or name another with --python"
    if OLDEST <= tuple(int(part) for part in version.split(".")[:3] if part.isdigit()) < FIRST_UNTRIED:
        return None
    return f"{sys.executable} has Airflow {version}, but Pitot needs 3.0.3 to 3.3, also for Airflow 2 files"


def preload(names: list[str]) -> None:
    for name in names:
        if name not in sys.modules:
            # A module that fails here fails again in the job that needs it, where its error is shown.
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    gc.freeze()


def serve(listener: socket.socket) -> None:
    from . import airflow2, supervisor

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
            preload([name for name in imports.recv(1 << 20).decode().split() if not airflow2.is_emulated(name)])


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
        for name in PRELOADED:
            importlib.import_module(name)
        from . import airflow2, jobs

        airflow2.install()
        jobs.warm_up()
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
