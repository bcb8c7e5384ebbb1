"""Records what a file reads while it loads, so that it is loaded again when that changes."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from .own_code import bytecode, is_library, own_files

SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/ssl/", "/usr/lib/", "/usr/share/")
WATCHED_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "socket.connect", "sqlite3.connect"})

# The team's files that the fork server has read for every job, such as plugins and airflow.cfg.
inherited: set[str] = set()


def modules_since(count: int) -> dict[str, Any]:
    """Returns the modules that were imported after the first `count`. Touching the others would copy their pages."""
    names = reversed(sys.modules)
    newest = [next(names) for _ in range(len(sys.modules) - count)]
    return {name: sys.modules.get(name) for name in reversed(newest)}


# The one of these that is recording, if any. An audit hook cannot be removed, so one hook serves them all.
recorders: list["Inputs"] = []


@functools.cache
def install_hook() -> None:
    def hook(event: str, details: tuple[Any, ...]) -> None:
        if event in WATCHED_EVENTS and recorders:
            recorders[0].note(event, details)

    sys.addaudithook(hook)


class Inputs:
    def __init__(self) -> None:
        self.paths = set(inherited)
        self.reaches_out = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        module_count = len(sys.modules)
        install_hook()
        recorders.append(self)
        yield
        recorders.clear()
        # A module may have come from a zip file or from bytecode, without its own file being opened.
        self.paths |= own_files(modules_since(module_count).values())

    def note(self, event: str, details: tuple[Any, ...]) -> None:
        is_read = event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR)
        is_listed = event in ("os.listdir", "os.scandir") and "importlib" not in sys._getframe(2).f_code.co_filename
        if (is_read or is_listed) and isinstance(details[0], (str, os.PathLike)):
            path = os.path.abspath(details[0])
            if not is_library(os.path.join(path, "")) and not path.startswith((*SYSTEM_FOLDERS, bytecode.folder)):
                self.paths.add(path)
        self.reaches_out |= event in ("socket.connect", "sqlite3.connect")
