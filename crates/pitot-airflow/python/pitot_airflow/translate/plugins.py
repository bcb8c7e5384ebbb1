"""Notices the code of a plugin, a policy or a DAG file that would run in Airflow, and that a native task would skip."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterator
from typing import Any

import airflow

from .. import find
from ..proven import StaysInPython

# Airflow's classes have methods from these packages too. The first adapts Airflow's own to Pitot.
TRUSTED_PACKAGES = ("pitot_airflow", "attr", "deprecated", "methodtools", "typing_extensions", "wirerope", "wrapt")
TASK_EVENTS = ("running", "success", "failed", "skipped")


def check_code(task: Any, hooks: tuple[str, ...]) -> None:
    kind: Any = type(task)
    for name in vars(task):
        if callable(getattr(kind, name, None)):
            raise StaysInPython(f"its {name} has been replaced")
    # A hook that has not been imported has not been patched either.
    places = (hook.partition(":") for hook in hooks)
    imported = [getattr(sys.modules.get(f"airflow.{module}"), name, None) for module, _, name in places]
    for owner in filter(None, [kind, *imported]):
        if patched := patched_member(owner, task.dag.fileloc):
            raise StaysInPython(f"{patched} has been patched")


def check_listeners() -> None:
    if listener := task_listener():
        raise StaysInPython(f"the listener {listener} follows its tasks")


@functools.cache
def patched_member(kind: type, last_file: str) -> str | None:
    """Returns the name of a method whose code is not Airflow's. Each file that is loaded may change the answer."""
    for base in kind.__mro__:
        if base.__module__ in ("builtins", "typing", "abc"):
            continue
        for name, member in vars(base).items():
            if not all(map(is_trusted, files_of(member))):
                return f"{base.__name__}.{name}"
    return None


def files_of(member: Any) -> Iterator[str]:
    """Yields the file of each layer of a method. A wrapper can copy the names of what it wraps, but not its code."""
    inner = ("__func__", "fget", "func", "_self_wrapper", "__wrapped__")
    if code := getattr(member, "__code__", None):
        yield code.co_filename
    elif callable(member):
        module = (member if isinstance(member, type) else type(member)).__module__
        yield getattr(sys.modules.get(module), "__file__", None) or "<built in>"
    for name in inner:
        if callable(layer := getattr(member, name, None)):
            yield from files_of(layer)
            break


@functools.cache
def is_trusted(file: str) -> bool:
    is_standard = file.startswith(sysconfig.get_path("stdlib")) and "-packages" not in file and "unittest" not in file
    return is_standard or file.startswith(trusted_places())


def trusted_places() -> tuple[str, ...]:
    """Providers may be installed apart from Airflow itself."""
    modules = [airflow, sys.modules.get("airflow.providers"), *map(sys.modules.get, TRUSTED_PACKAGES)]
    folders = [os.path.join(folder, "") for module in modules for folder in getattr(module, "__path__", [])]
    files = [file for module in modules if (file := getattr(module, "__file__", None))]
    return ("<built in>", "<frozen ", "<attrs ", *folders, *files)


def task_listener() -> str | None:
    """Returns the module of a listener that Airflow's task runner would call."""
    places = ("airflow.sdk.listener:get_listener_manager", "airflow.listeners.listener:get_listener_manager")
    hooks = find(*places)().hook
    for event in TASK_EVENTS:
        hook = getattr(hooks, f"on_task_instance_{event}", None)
        for listener in hook.get_hookimpls() if hook else []:
            if "example_dags" not in listener.function.__code__.co_filename:
                return str(listener.function.__module__)
    return None


def adds_variables_to_scripts() -> bool:
    """Returns whether a policy adds to the AIRFLOW_CTX_ variables."""
    manager = getattr(airflow.settings, "POLICY_PLUGIN_MANAGER", None) or airflow.settings.get_policy_plugin_manager()
    policies = manager.hook.get_airflow_context_vars.get_hookimpls()
    return not all(is_trusted(policy.function.__code__.co_filename) for policy in policies)
