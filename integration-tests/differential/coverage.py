"""Tells which entries of the lists some cases and templates have not used."""

from collections.abc import Iterable, Iterator
from typing import Any

from pitot_airflow.proven.arguments import AWAITED_STATES, CLASSES, EXTRAS, FOR_THE_ENGINE, HTTP_METHODS, kind_of
from pitot_airflow.proven.constructs import STATEMENTS
from pitot_airflow.proven.templates import TYPES

from .case import Case, Code
from .sweep import Sweep

# A class turns these arguments into other kinds than the file gives, and the lists go by what it makes of them.
TURNED = {"allowed_states": "list:enum", "failed_states": "list:enum"}


def listed() -> Iterator[str]:
    for name, proven in CLASSES.items():
        for argument, kinds in proven.arguments.items():
            yield from (f"{name}: {argument} as {kind}" for kind in kinds.split())
    yield from (f"the argument {argument}" for argument in FOR_THE_ENGINE.split())
    for conn_type, extras in EXTRAS.items():
        yield from (f"{conn_type} with {extra}" for extra in ["a connection", *extras.split()])
    yield from (f"the value {value}" for value in (*AWAITED_STATES, *HTTP_METHODS))
    yield from (*TYPES, *STATEMENTS)


def used(case: Case) -> Iterator[str]:
    for argument, value in case.arguments.items():
        yield f"the argument {argument}"
        yield from (f"{case.kind}: {argument} as {kind}" for kind in kinds_in(value))
        yield from (f"the value {one}" for one in (value if isinstance(value, list) else [value]))
        if case.kind == "TriggerDagRunOperator" and argument in TURNED and value:
            yield f"{case.kind}: {argument} as {TURNED[argument]}"
    if case.kind == "TimeSensorAsync":
        yield f"{case.kind}: deferrable as flag"
    if case.connection:
        extras = ["header" if extra.startswith("X-") else extra for extra in case.connection["extra"]]
        yield from (f"{case.connection['conn_type']} with {extra}" for extra in ["a connection", *extras])


def kinds_in(value: Any) -> set[str]:
    """Is `kinds_of` for values that may be, or hold, `Code`."""
    if isinstance(value, (list, tuple, dict)):
        container = "dict" if isinstance(value, dict) else "list"
        items = value.values() if isinstance(value, dict) else value
        return {container, *(f"{container}:{kind.rpartition(':')[2]}" for item in items for kind in kinds_in(item))}
    return {value.kind if isinstance(value, Code) else kind_of(value)}


def unused(cases: Iterable[Case], sweeps: Iterable[Sweep]) -> list[str]:
    drawn = {entry for case in cases for entry in used(case)} | {entry for sweep in sweeps for entry in sweep.used}
    return [entry for entry in listed() if entry not in drawn]
