"""Tells whether some code has left anything in memory, by comparing all that it can reach before and after it runs."""

import contextlib
import gc
import io
import logging
import sys
import weakref
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .own_code import file_of, is_library

# A snapshot gives up after this many values.
MOST_VALUES = 100_000
SCALARS = (type(None), bool, int, float, str, bytes)
COLLECTIONS = (list, tuple, set, frozenset, deque)


class CannotTell(Exception):
    """There are too many values, or one of them hides its state."""


class Snapshot:
    """A record of the values that can be reached from one object, its subject.

    It looks into collections, and into the objects, classes, functions and modules of the team's own code. It also looks
    into the objects of Python's standard library. Of any other object it notes only which one it is.

    It goes by `type(value)` and never by `isinstance`, which would make a lazy proxy load its value.
    """

    def __init__(self, subject: Any, attributes: dict[str, Any], others: list[Any], own_packages: set[str]) -> None:
        """Starts from the subject's class, from those of its `attributes` that matter, and from the `others`.

        The `own_packages` count as the team's code even if they are installed.
        """
        self.own_packages = own_packages
        self.marks: list[Any] = []
        # Each visited value and its place among the marks, by its id. Holding the value keeps its id from being reused.
        self.visited: dict[int, tuple[Any, int]] = {id(subject): (subject, -1)}
        self.is_complete = False
        held = {name: value for name, value in attributes.items() if value is not None and not self.is_service(value)}
        pending = [type(subject), held, *others]
        # An object that raises when it is examined hides its state as well.
        with contextlib.suppress(Exception):
            while pending:
                pending += self.visit(pending.pop())
                if len(self.marks) + len(pending) > MOST_VALUES:
                    raise CannotTell
            self.is_complete = True

    def is_surely_like(self, other: "Snapshot") -> bool:
        return self.is_complete and other.is_complete and self.marks == other.marks

    def visit(self, value: Any) -> list[Any]:
        """Adds the mark of one value, and returns the values that it holds."""
        kind = type(value)
        if kind in SCALARS:
            self.marks.append((kind, value))
            return []
        if self.is_service(value):
            return self.visit(None)
        if id(value) in self.visited:
            self.marks.append(self.visited[id(value)][1])
            return []
        self.visited[id(value)] = (value, len(self.marks))
        parts = list(self.parts_of(value))
        # A collection that is replaced by an equal one is no change.
        self.marks.append((id(kind) if issubclass(kind, (dict, *COLLECTIONS)) else id(value), len(parts)))
        return parts

    def is_service(self, value: Any) -> bool:
        """A logger or an installed hook is made when it is first needed, and a new one would do as well."""
        kind = type(value)
        is_hook = any(base.__name__ == "BaseHook" for base in kind.__mro__)
        is_logger = any(base is logging.Logger or package_of(base.__module__) == "structlog" for base in kind.__mro__)
        return is_logger or (is_hook and not self.is_own_class(kind))

    def parts_of(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind is FunctionType:
            return self.parts_of_function(value)
        if issubclass(kind, type):
            return [*value.__bases__, *members(vars(value))] if self.is_own_class(value) else []
        if issubclass(kind, ModuleType):
            return members(vars(value)) if self.is_own_module(value) else []
        if issubclass(kind, (bytearray, array)):
            return [bytes(value)]
        # A proxy has the methods of every kind of object, also those of an iterator.
        if kind in weakref.ProxyTypes or any("__factory__" in vars(base) for base in kind.__mro__):
            return []
        if self.is_hiding_its_place(value):
            raise CannotTell
        # A path never changes, but fills in some attributes when it is used.
        is_standard = package_of(kind.__module__) in sys.stdlib_module_names and not issubclass(kind, PurePath)
        if is_standard or issubclass(kind, (dict, *COLLECTIONS)) or self.is_own_class(kind):
            return contents(value)
        return []

    def is_hiding_its_place(self, value: Any) -> bool:
        """Whether the value is a generator, an open file or another iterator whose `__next__` is not the team's."""
        kind = type(value)
        stepping = next((base for base in kind.__mro__ if "__next__" in vars(base)), None)
        is_closed_file = issubclass(kind, io.IOBase) and value.closed
        return stepping is not None and not self.is_own_class(stepping) and not is_closed_file

    def parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        # The closure of a library's function holds the team's function, if it decorates one.
        yield function.__closure__
        scope = function.__globals__
        if not self.is_own(scope.get("__name__"), scope.get("__file__")):
            return
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        names = sorted(names_in(function.__code__))
        yield from members(scope if "globals" in names else {name: scope[name] for name in names if name in scope})
        # The function may import these modules itself.
        for name in [*names, *(f"{scope.get('__package__')}.{name}" for name in names)]:
            if name in sys.modules and self.is_own_module(sys.modules[name]):
                yield sys.modules[name]

    def is_own_class(self, kind: type) -> bool:
        return self.is_own(kind.__module__, file_of(sys.modules.get(kind.__module__)))

    def is_own_module(self, module: Any) -> bool:
        name = object.__getattribute__(module, "__dict__").get("__name__")
        return self.is_own(name, file_of(module))

    def is_own(self, module_name: Any, path: str | None) -> bool:
        return package_of(module_name) in self.own_packages or (path is not None and not is_library(path))


def package_of(module_name: Any) -> str:
    return module_name.partition(".")[0] if type(module_name) is str else ""


def members(namespace: Any) -> list[Any]:
    """Returns the names and values in a class or a module, without the notes that Python itself keeps there."""
    items = list(namespace.items())
    return [part for item in items if item[0][:2] != "__" or type(item[1]) is FunctionType for part in item]


def contents(value: Any) -> list[Any]:
    """Returns what an object holds: its items, attributes and slots, its class, or the object of a bound method."""
    parts = []
    # The garbage collector reports neither the keys of every dict nor the names of attributes.
    if issubclass(type(value), dict):
        parts += list(dict.keys(value))
    with contextlib.suppress(AttributeError):
        parts.append(object.__getattribute__(value, "__dict__"))
    return parts + gc.get_referents(value)


def names_in(code: CodeType) -> set[str]:
    """Returns the globals, attributes and modules that some code names, also in the functions within it."""
    inner = (names_in(constant) for constant in code.co_consts if type(constant) is CodeType)
    return set(code.co_names).union(*inner)
