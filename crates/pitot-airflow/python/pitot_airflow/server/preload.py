"""Imports a module ahead of the jobs that need it, and checks that forks can share the result."""

import contextlib
import gc
import importlib
import importlib.machinery
import os
import random
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from ..inputs import modules_since
from ..own_code import own_files

# The allocator that pyarrow brings starts this thread again in each fork.
HARMLESS_THREADS = {"jemalloc_bg_thd"}
CLOCK_NAMES = {"now", "today", "utcnow"}

# The random generators that preloaded modules have seeded from the system. Each job seeds them anew.
generators: list[random.Random] = []


class CannotBeShared(Exception):
    """An import has done something that forks must not inherit, so this process may fork no further job."""


def is_part_of_airflow(module: str) -> bool:
    return module.partition(".")[0] == "airflow"


def preload(name: str) -> None:
    """Imports a module, and raises `CannotBeShared` if that leaves a thread running."""
    threads_before = threads()
    with importing(), replaced(random.Random, "seed", note_generator), contextlib.suppress(Exception, SystemExit):
        # A module that fails here fails again in the job that needs it, where its error is shown.
        importlib.import_module(name)
    if threads() - threads_before:
        # Some libraries, such as the OpenBLAS in numpy, stop their threads before every fork.
        if os.fork() == 0:
            os._exit(0)
        if threads() - threads_before:
            raise CannotBeShared("it starts a thread")


def preload_library(name: str) -> set[str]:
    """Like `preload`, with the checks that unknown code needs. Returns the environment variables that it has read."""
    package = name.partition(".")[0]
    variables_read: set[str] = set()
    findings: list[str] = []

    def note_variable(original: Any, environment: Any, variable: str) -> Any:
        variables_read.add(os.fsdecode(variable))
        return original(environment, variable)

    def inspect(original: Any, loader: Any, module: str) -> CodeType:
        code: CodeType = original(loader, module)
        if not is_part_of_airflow(module) and any(map(is_part_of_airflow, code.co_names)):
            findings.append("it builds on Airflow, and so may read variables or make DAGs")
        if module.partition(".")[0] == package and CLOCK_NAMES.intersection(code.co_names):
            findings.append("it reads the clock")
        return code

    module_count = len(sys.modules)
    before = process_state()
    loader = importlib.machinery.SourceFileLoader
    with replaced(type(os.environ), "__getitem__", note_variable), replaced(loader, "get_code", inspect):
        preload(name)
    if process_state() != before:
        findings.append("it changes its process's environment, folder, import path or open files")
    if own_files(modules_since(module_count).values()):
        findings.append("it imports the team's own code")
    if findings and not is_part_of_airflow(name):
        raise CannotBeShared(findings[0])
    return variables_read


def reseed() -> None:
    """Gives a job random numbers of its own. Python does that only for the functions of `random`."""
    for generator in generators:
        generator.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def note_generator(original: Any, generator: random.Random, a: Any = None, version: int = 2) -> None:
    generators[:] = [other for other in generators if other is not generator] + ([generator] if a is None else [])
    original(generator, a, version)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """What is imported within this stays for good, so collecting garbage would only cost time, and copy pages."""
    gc.disable()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        with replaced(warnings, "showwarning", lambda *_: None):
            yield
    finally:
        # From here on the system reaps the supervisors that end.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def replaced(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Replaces a function for a while by `wrapper`, which gets the original as its first argument."""
    original = getattr(owner, name)

    def replacement(*given: Any, **named: Any) -> Any:
        return wrapper(original, *given, **named)

    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if getattr(owner, name) is replacement:
            setattr(owner, name, original)


def threads() -> set[Any]:
    """Returns Python's threads and, on Linux, those that native code has started."""
    found: set[Any] = set(threading.enumerate())
    for thread in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):
            if (thread / "comm").read_text().strip() not in HARMLESS_THREADS:
                found.add(thread.name)
    return found


def process_state() -> tuple[Any, ...]:
    return dict(os.environ), os.getcwd(), list(sys.path), len(os.listdir("/dev/fd"))
