"""Tells the team's own code from installed libraries, and compiles each version of it only once."""

import contextlib
import hashlib
import importlib.machinery
import linecache
import marshal
import os
import sys
import sysconfig
from collections.abc import Iterable
from types import CodeType
from typing import Any, cast

from . import Json, wrap

PACKAGE_FOLDERS = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        *PACKAGE_FOLDERS,
        os.path.dirname(__file__),
    )
)


def is_library(path: str) -> bool:
    return path.startswith(LIBRARY_FOLDERS)


def file_of(module: Any) -> str | None:
    """Returns a module's file without waking a module that loads lazily."""
    with contextlib.suppress(AttributeError):
        path = object.__getattribute__(module, "__dict__").get("__file__")
        return path if isinstance(path, str) else None
    return None


def own_files(modules: Iterable[Any]) -> set[str]:
    """Returns the files of those modules that are the team's own."""
    return {os.path.abspath(path) for path in map(file_of, modules) if path and not is_library(path)}


class Bytecode:
    """Keeps the compiled code of the team's files in a private folder, so that nothing is written beside them.

    An entry is checked against the file's text. Python's own check, by the second of the last edit, can miss an edit.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        # These texts take the place of what their files hold now.
        self.texts: dict[str, bytes] = {}

    def install(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        wrap(importlib.machinery.SourceFileLoader, "get_code", self.get_code)

    def get_code(self, from_disk: Any, loader: Any, name: str) -> Any:
        path = loader.path
        if path in self.texts:
            return self.compiled(path, self.texts[path])
        return from_disk(loader, name) if is_library(path) else self.compiled(path, loader.get_data(path))

    def compiled(self, path: str, text: bytes) -> CodeType:
        entry = os.path.join(self.folder, hashlib.sha256(os.fsencode(path)).hexdigest())
        digest = hashlib.sha256(text).digest()
        with contextlib.suppress(OSError), open(entry, "rb") as kept:
            if kept.read(len(digest)) == digest:
                return cast(CodeType, marshal.loads(kept.read()))
        code = compile(text, path, "exec", dont_inherit=True)
        with contextlib.suppress(OSError):
            draft = f"{entry}.{os.urandom(8).hex()}"
            with open(draft, "wb") as out:
                out.write(digest + marshal.dumps(code))
            os.replace(draft, entry)
        return code


# The fork server starts in its own folder.
bytecode = Bytecode(os.path.abspath(".bytecode"))


def use_source(file: Json) -> None:
    """A run keeps the text of its DAG's file, whatever has become of that file since. A zip file has no text."""
    if (source := file["source"]) is not None:
        path = os.path.join(file["root"], file["path"])
        bytecode.texts = {path: source.encode()}
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
