"""Starts the fork server, and starts it again in place when what it has imported may no longer be shared."""

import json
import os
import resource
import shutil
import socket
import sys
import warnings
from typing import NoReturn

from . import Json, airflow_version, openlineage
from .adapter import adapter
from .own_code import bytecode
from .server.preload import importing
from .server.settings_files import SettingsFiles

# This variable holds what a server hands to the one that replaces it.
HANDOVER = "PITOT_HANDOVER"
# For each major release: the oldest that works, and the first that has not been tried.
SUPPORTED = [((2, 7), (2, 12)), ((3, 0, 3), (3, 4))]


def version_problem() -> str | None:
    version = airflow_version()
    if not version:
        return f"{sys.executable} has no Airflow; install apache-airflow, or name another Python with --python"
    if any(oldest <= version < untried for oldest, untried in SUPPORTED):
        return None
    return f"{sys.executable} has Airflow {'.'.join(map(str, version))}, but Pitot needs 2.7 to 2.11, or 3.0.3 to 3.3"


def listen(folder: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.path.join(folder, "socket"))
    listener.listen(1024)
    return listener


def warm_up(folder: str) -> SettingsFiles:
    bytecode.install()
    with importing(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The adapter must be the first to import Airflow.
        installed = adapter()
        settings_files = SettingsFiles()
        installed.warm_up(folder)
        openlineage.warm_up()
        # Every job needs the supervisor, and the modules that it imports.
        from . import supervisor  # noqa: F401
    return settings_files


def serve(folder: str, settings_files: SettingsFiles, handover: Json, environment: dict[str, str]) -> NoReturn:
    """Serves until Pitot has gone. Jobs that are running go on through a restart, and those that wait are kept."""
    from .server.loop import MustRestart, Server

    server = Server(socket.socket(fileno=handover["listener"]), settings_files, set(handover["refused"]))
    for connection in handover["waiting"]:
        server.admit(socket.socket(fileno=connection))
    try:
        server.run()
    except MustRestart:
        waiting = [job.connection.fileno() for job in server.waiting]
        for kept in (server.listener.fileno(), *waiting):
            os.set_inheritable(kept, True)
        handover = {"listener": server.listener.fileno(), "waiting": waiting, "refused": sorted(server.refused)}
        os.chdir(folder)
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**environment, HANDOVER: json.dumps(handover)})
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def main() -> None:
    folder = sys.argv[1]
    handover = json.loads(os.environ.pop(HANDOVER, "null"))
    # Airflow changes the environment, and a restart must not inherit that.
    environment = dict(os.environ)
    if handover:
        for kept in (handover["listener"], *handover["waiting"]):
            os.set_inheritable(kept, False)
        serve(folder, warm_up(folder), handover, environment)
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
    settings_files = warm_up(folder)
    listener = listen(folder).detach()
    with greeting:
        print(json.dumps("ready"), file=greeting)
    serve(folder, settings_files, {"listener": listener, "waiting": [], "refused": []}, environment)


main()
