"""Keeps Python sensors from holding a worker's slot between their pokes, where that changes nothing else."""

import os
import sys
from typing import Any

from . import find
from .memory import Snapshot, package_of

BaseSensorOperator = find("airflow.sdk.bases.sensor:BaseSensorOperator", "airflow.sensors.base:BaseSensorOperator")
# Every poke sets these attributes, and no later poke reads them.
SCRATCH_ATTRIBUTES = {"mode", "external_dates_filter", "_has_checked_existence"}


def why_it_keeps_its_slot(task: Any) -> str | None:
    """Returns why a sensor in poke mode cannot be rescheduled between pokes, or None if it can."""
    if not type(task).execute.__module__.startswith("airflow."):
        return "it has an execute() of its own"
    if isinstance(getattr(type(task), "mode", None), property):
        return "it is poke_mode_only"
    has_own_pre_execute = not type(task).pre_execute.__module__.startswith("airflow.")
    if task.on_execute_callback or task._pre_execute_hook or has_own_pre_execute:
        return "its pre_execute or on_execute_callback would run at every poke"
    if task.execution_timeout:
        return "its execution_timeout would limit only a single poke"
    return None


def is_poking(task: Any) -> bool:
    return isinstance(task, BaseSensorOperator) and task.mode == "poke"


def reschedule_between_pokes(instance: Any) -> None:
    task = instance.task
    if type(task).__name__ == "TriggerDagRunOperator" and task.wait_for_completion:
        # Airflow 2 has another name for the attribute.
        task.deferrable = task._defer = True
    if not is_poking(task) or why_it_keeps_its_slot(task):
        return
    poke = type(task).poke

    def poke_and_compare(self: Any, context: Any) -> Any:
        if self.mode == "poke":
            return poke(self, context)
        own_keys = set(getattr(self, "op_kwargs", None) or ())
        before = state_of(self, context, own_keys)
        try:
            return poke(self, context)
        finally:
            # What a poke remembers would be gone at the next, so such a sensor stays in its process.
            if not state_of(self, context, own_keys).is_surely_like(before):
                self.mode = "poke"

    task.mode = "reschedule"
    type(task).poke = poke_and_compare


def state_of(task: Any, context: Any, own_keys: set[str]) -> Snapshot:
    """Records what a poke could leave for the next: on the task, in its context, or around the code that it calls."""
    attributes = {name: value for name, value in vars(task).items() if name not in SCRATCH_ATTRIBUTES}
    # Airflow 2's context would warn of each old name that is read through it.
    in_context = dict(getattr(context, "_context", context))
    if isinstance(attributes.get("op_kwargs"), dict):
        # Every poke of a PythonSensor merges its context and the keys that the DAG's author gave, in both directions.
        attributes["op_kwargs"] = {key: attributes["op_kwargs"].get(key) for key in sorted(own_keys)}
        in_context = {key: value for key, value in in_context.items() if key not in {*own_keys, "templates_dict"}}
    # The sensor's class and its function may come from a package that the team has installed.
    authors = [*type(task).__mro__, attributes.get("python_callable")]
    packages = {package_of(getattr(author, "__module__", None)) for author in authors}
    own_packages = packages - {"", "airflow", __package__, *sys.stdlib_module_names}
    return Snapshot(task, attributes, [in_context, dict(os.environ)], own_packages)
