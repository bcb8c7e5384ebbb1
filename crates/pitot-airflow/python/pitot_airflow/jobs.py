"""What a forked job does: read a file, run a task, count a mapped task's instances, call back, or host triggers."""

import contextlib
import gc
import linecache
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import Json, describe, render, timetables, triggers
from .adapter import adapter
from .inputs import Inputs, modules_since
from .link import Link
from .own_code import bytecode
from .server.preload import reseed
from .values import Unsupported, summary


class ImportReporter:
    """Tells the fork server which modules this job has imported, so that later jobs find them preloaded."""

    def begin(self, server: socket.socket) -> None:
        self.server = server
        self.module_count = len(sys.modules)

    def report(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            if names := " ".join(modules_since(self.module_count)):
                self.module_count = len(sys.modules)
                self.server.send(names.encode()[:REPORT_BYTES], socket.MSG_DONTWAIT)


REPORT_BYTES = 100_000
imports = ImportReporter()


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
    if file["source"] is not None:
        use_source(os.path.join(file["root"], file["path"]), file["source"])
    adapter().begin(job)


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


def use_source(path: str, source: str) -> None:
    """A run keeps the text of its DAG's file, whatever has become of that file since."""
    bytecode.use_text(path, source)
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)


def is_dag_file(path: str) -> bool:
    """Applies Airflow's test, which the team may have replaced by a function that Pitot's own look cannot call."""
    from airflow.configuration import conf
    from airflow.utils.file import might_contain_dag

    return bool(might_contain_dag(path, conf.getboolean("core", "dag_discovery_safe_mode")))


def read_file(job: Json, pitot: Link) -> None:
    root = Path(job["file"]["root"])
    inputs = Inputs()
    path = str(root / job["file"]["path"])
    os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH"] = "12"
    # The process ends soon, and most of what a DAG file makes is no garbage.
    gc.set_threshold(100_000)
    with inputs.recording():
        found, errors = adapter().load_file(str(root), path) if is_dag_file(path) else ([], [])
    pitot.send({"imported": {}})
    dags = []
    for dag in sorted(found, key=lambda dag: dag.dag_id):
        try:
            dags.append(describe.dag(dag))
        except Unsupported as what:
            errors.append(f"DAG {dag.dag_id} is not loaded, since {what} is not supported")
    # Pitot ends this process as soon as it has the description.
    imports.report()
    pitot.send(
        {"file": {"dags": dags, "errors": errors, "inputs": sorted(inputs.paths), "reaches_out": inputs.reaches_out}}
    )


KINDS: dict[str, Callable[[Json, Link], None]] = {
    "read": read_file,
    "task": lambda job, pitot: adapter().run_task(job, pitot),
    "count": lambda job, pitot: pitot.send({"instances": adapter().count_instances(job)}),
    "callback": lambda job, _: adapter().call_back(job),
    "render": render.render,
    "triggers": triggers.host,
    "timetable": timetables.answer,
}
