"""What a forked job does: read a file, run a task, count a mapped task's instances, call back, or host triggers."""

import contextlib
import importlib.machinery
import linecache
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from . import Json, describe, render, timetables, triggers
from .adapter import adapter
from .link import Link
from .values import Unsupported, summary


def main(job: Json, pitot: Link, import_reports: socket.socket) -> NoReturn:
    code = 1
    try:
        enter(job)
        known = set(sys.modules)
        try:
            KINDS[job["kind"]](job, pitot)
        finally:
            report_imports(known, import_reports)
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


def report_imports(known: set[str], import_reports: socket.socket) -> None:
    """Tells the fork server which modules this job has imported, so that it preloads them.

    Only Airflow's own are named, since another library may start threads, which a fork would not survive.
    """
    new = [name for name in list(sys.modules) if name.startswith("airflow.") and name not in known]
    if new := [name for name in new if "example_dags" not in name]:
        with contextlib.suppress(OSError):
            import_reports.send(" ".join(new).encode()[:100_000], socket.MSG_DONTWAIT)


def enter(job: Json) -> None:
    """Gives this process the environment, folder and import path that it would have under Airflow."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    sys.dont_write_bytecode = True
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
    loader: Any = importlib.machinery.SourceFileLoader
    from_disk = loader.get_code
    loader.get_code = lambda self, name: (
        compile(source, path, "exec", dont_inherit=True) if self.path == path else from_disk(self, name)
    )
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)


def read_file(job: Json, pitot: Link) -> None:
    root = Path(job["file"]["root"])
    inputs = describe.Inputs()
    path = str(root / job["file"]["path"])
    os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH"] = "12"
    with inputs.recording():
        found, errors = adapter().load_file(str(root), path)
    pitot.send({"imported": {}})
    dags = []
    for dag in sorted(found, key=lambda dag: dag.dag_id):
        try:
            dags.append(describe.dag(dag))
        except Unsupported as what:
            errors.append(f"DAG {dag.dag_id} is not loaded, since {what} is not supported")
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
