"""What a forked job does: read a file, run a task, count a mapped task's instances, call back, or host triggers."""

import contextlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from . import Json, openlineage, reading, render, timetables, triggers
from .adapter import adapter
from .link import Link
from .own_code import use_source
from .server.preload import reseed
from .server.reports import imports
from .values import summary


def main(job: Json, pitot: Link, import_reports: socket.socket) -> NoReturn:
    code = 1
    try:
        imports.begin(import_reports)
        enter(job)
        try:
            KINDS[job["kind"]](job, pitot)
        finally:
            imports.report()
        code = 0
    except SystemExit as leaving:
        code = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    except BaseException as error:
        traceback.print_exc()
        pitot.send({"error": summary(error)})
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def enter(job: Json) -> None:
    """Gives this process the environment, folder and import path that it would have under Airflow."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    reseed()
    file = job["file"]
    os.environ.update(job.get("environment", {}))
    os.chdir(working_folder(job))
    if file["root"] not in sys.path:
        sys.path.append(file["root"])
    use_source(file)
    adapter().begin(job)
    openlineage.begin(job)


def working_folder(job: Json) -> str:
    """Only the reading of a file happens in the DAG folder, since a file that is saved there would be loaded."""
    if job["kind"] == "read":
        return str(job["file"]["root"])
    if job["kind"] == "triggers":
        # This folder lies in the fork server's own, and is removed with it.
        os.makedirs(".triggers", exist_ok=True)
        return ".triggers"
    if job["kind"] == "render":
        return os.curdir
    return str(job["environment"]["PWD"])


KINDS: dict[str, Callable[[Json, Link], None]] = {
    "read": reading.read,
    "task": lambda job, pitot: adapter().run_task(job, pitot),
    "count": lambda job, pitot: pitot.send({"instances": adapter().count_instances(job)}),
    "callback": lambda job, _: adapter().call_back(job),
    "render": render.render,
    "triggers": triggers.host,
    "timetable": timetables.answer,
}
