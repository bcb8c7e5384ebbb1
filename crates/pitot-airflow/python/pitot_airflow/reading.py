"""The job that reads DAG files. It reads one, or at the first load of a large folder several in a row.

Forking costs several times as much as a typical file does. So a process goes on to further files for as long as it
can undo what each has done. Pitot reads a file again in a process of its own if it fails here.
"""

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import Json, airflow_version, describe, pods, safe_mode
from .adapter import adapter
from .inputs import Inputs, modules_since
from .link import Link
from .own_code import file_of, is_library, use_source
from .server.needs import needs_of
from .server.reports import imports
from .values import Unsupported

MAX_FILES = 500
DECLINED: Json = {"dags": [], "errors": ["it needs a process of its own"], "inputs": [], "reaches_out": False}


def read(job: Json, pitot: Link) -> None:
    os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH"] = "12"
    # Most of what a DAG file makes is no garbage.
    gc.set_threshold(100_000)
    if job.get("reads_more") and may_share_a_process(job["file"]):
        read_in_a_row(job, pitot)
        return
    description = describe_file(job["file"], pitot)
    # Pitot ends this process as soon as it has the description.
    imports.report()
    pitot.send({"file": description})


def read_in_a_row(job: Json, pitot: Link) -> None:
    thread_count = threading.active_count()
    for _ in range(MAX_FILES):
        with undone_afterwards():
            pitot.send({"file": describe_file(job["file"], pitot)})
        if threading.active_count() > thread_count:
            return
        while not may_share_a_process((job := pitot.receive())["file"]):
            pitot.send({"file": DECLINED})
        use_source(job["file"])
        # The layer over Airflow 3 judges each file by its text.
        if airflow_version() >= (3,):
            adapter().begin(job)


def may_share_a_process(file: Json) -> bool:
    if file["source"] is None:
        return False
    needs = needs_of(file["root"], os.path.join(file["root"], file["path"]), file["source"])
    return not (needs.prepares_imports or needs.variables_set or needs.changes_modules)


@contextlib.contextmanager
def undone_afterwards() -> Iterator[None]:
    """Keeps the libraries that a file has imported. The team's own modules are run anew for each file."""
    module_count = len(sys.modules)
    environment = dict(os.environ)
    search_path = list(sys.path)
    folder = os.getcwd()
    yield
    for name in [name for name, module in modules_since(module_count).items() if is_own(module)]:
        del sys.modules[name]
    if os.environ != environment:
        os.environ.clear()
        os.environ.update(environment)
    sys.path[:] = search_path
    os.chdir(folder)


def is_own(module: Any) -> bool:
    if path := file_of(module):
        return not is_library(path)
    # A package without an `__init__.py` has only its folders.
    return type(module) is type(sys) and not all(map(is_library, vars(module).get("__path__", ())))


def describe_file(file: Json, pitot: Link) -> Json:
    inputs = Inputs()
    path = os.path.join(file["root"], file["path"])
    with inputs.recording():
        found, errors = adapter().load_file(file["root"], path) if safe_mode.may_define_dags(path) else ([], [])
    pitot.send({"imported": {}})
    dags = []
    for dag in sorted(found, key=lambda dag: dag.dag_id):
        try:
            dags.append(describe.dag(dag))
            inputs.paths |= pods.template_files(dag)
        except Unsupported as what:
            errors.append(f"DAG {dag.dag_id} is not loaded, since {what} is not supported")
    return {"dags": dags, "errors": errors, "inputs": sorted(inputs.paths), "reaches_out": inputs.reaches_out}
