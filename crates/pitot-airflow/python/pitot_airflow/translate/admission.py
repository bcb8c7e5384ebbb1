"""Checks that a task is exactly a listed class, of a known release, and has only listed arguments."""

import functools
import inspect
import re
import sys
from typing import Any

from .. import airflow_version
from ..proven import StaysInPython
from ..proven.arguments import CLASSES, FOR_THE_ENGINE, RELEASES, kinds_of
from . import plugins

# The arguments that a task keeps under another name.
ATTRIBUTES = {"pre_execute": "_pre_execute_hook", "post_execute": "_post_execute_hook"}
KIND_NAMES = {
    "none": "None",
    "flag": "a bool",
    "text": "text",
    "span": "a timedelta",
    "output": "another task's output",
    "enum": "an enum",
}
# For each callback of a task: the trigger rules under which no later task runs after the ending that calls it.
RULES_THAT_STOP = {
    "on_success_callback": (),
    "on_skipped_callback": ("all_success",),
    "on_failure_callback": ("all_success", "none_failed", "none_failed_min_one_success", "none_failed_or_skipped"),
}


def check_native_task(task: Any) -> None:
    """Checks a task that Pitot would run without Airflow."""
    if task.is_mapped or task.get_closest_mapped_task_group():
        raise StaysInPython("it is mapped")
    check_class(task)
    if is_airflow_2():
        check_callbacks(task)
    plugins.check_code(task, CLASSES[type(task).__name__].hooks)
    plugins.check_listeners()


def check_wait(task: Any) -> None:
    """Checks a sensor of which Pitot would do only the waiting. Airflow maps it, and calls its callbacks."""
    check_class(task)
    plugins.check_code(task, CLASSES[type(task).__name__].hooks)


def check_class(task: Any) -> None:
    check_is_listed(type(task))
    check_release(task)
    check_arguments(task)


def check_is_listed(kind: type) -> None:
    if not is_listed(kind):
        base = next((base.__name__ for base in kind.__mro__ if is_listed(base)), None)
        raise StaysInPython(f"it is a subclass of {base}" if base else "it has no native form")


def is_airflow_2() -> bool:
    return airflow_version()[0] == 2


def is_listed(kind: type) -> bool:
    proven = CLASSES.get(kind.__name__)
    return proven is not None and kind.__module__ == f"airflow.{proven.modules[0 if is_airflow_2() else 1]}"


def defers(task: Any) -> bool:
    return bool(getattr(task, "deferrable", False)) or type(task).__name__.endswith("Async")


def release_of(task: Any) -> tuple[str, tuple[int, ...]]:
    """Returns the package that has the task's class, and the first two numbers of its release."""
    package = next(package for package in RELEASES if type(task).__module__.startswith(f"{package}."))
    numbers = re.findall(r"\d+", getattr(sys.modules[package], "__version__", "0.0"))
    return package, tuple(map(int, numbers[:2]))


def check_release(task: Any) -> None:
    package, release = release_of(task)
    known = RELEASES[package]
    oldest = known.oldest_that_defers if defers(task) else known.oldest
    if not oldest <= release <= known.newest:
        found, first, last = (".".join(map(str, numbers)) for numbers in (release, oldest, known.newest))
        subject = "its deferring" if defers(task) else "its class"
        raise StaysInPython(f"{package} is {found}, and Pitot knows {subject} only from {first} to {last}")


@functools.cache
def defaults_of(kind: type) -> dict[str, Any]:
    """Returns every argument that a class takes, with its default."""
    defaults: dict[str, Any] = {}
    for base in reversed(kind.__mro__[:-1]):
        if initialiser := vars(base).get("__init__"):
            parameters = list(inspect.signature(initialiser).parameters.values())[1:]
            named = [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
            defaults |= {one.name: one.default for one in named}
    return defaults


def check_arguments(task: Any) -> None:
    """Goes by the task's attributes where it has them, since a policy may have changed those."""
    kind: Any = type(task)
    listed = CLASSES[kind.__name__].arguments
    for_the_engine = FOR_THE_ENGINE.split()
    given = vars(task)["_BaseOperator__init_kwargs"]
    for name, default in defaults_of(kind).items():
        value = vars(task).get(ATTRIBUTES.get(name, name), given.get(name, default))
        if name in for_the_engine or is_default(value, default):
            continue
        if name not in listed:
            raise StaysInPython(f"it has {name}")
        if others := kinds_of(value) - set(listed[name].split()):
            container, _, other = min(others).rpartition(":")
            raise StaysInPython(f"its {name} {'holds' if container else 'is'} {KIND_NAMES.get(other, f'a {other}')}")


def check_callbacks(task: Any) -> None:
    """Airflow 2 ends a task's callbacks before it starts what follows the task. For a native task, Pitot does not."""
    if task.on_success_callback and task.outlets:
        raise StaysInPython("its on_success_callback must end before its outlets start other DAGs")
    for name, rules in RULES_THAT_STOP.items():
        downstream = task.get_flat_relatives(upstream=False) if getattr(task, name, None) else []
        if followers := [later.task_id for later in downstream if later.trigger_rule not in rules]:
            raise StaysInPython(f"its {name} must end before the task {min(followers)} starts")


def is_default(value: Any, default: Any) -> bool:
    if default is None and type(value) in (list, dict):
        return not value
    return value is default or (type(value) is type(default) and bool(value == default))
