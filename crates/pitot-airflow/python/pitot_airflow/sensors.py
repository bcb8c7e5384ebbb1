"""Keeps Python sensors from holding a worker's slot between their pokes, where that changes nothing else."""

import contextlib
from typing import Any

from . import find

BaseSensorOperator = find("airflow.sdk.bases.sensor:BaseSensorOperator", "airflow.sensors.base:BaseSensorOperator")
PLAIN = (type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset)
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
        own_keys = set(getattr(self, "op_kwargs", None) or ())
        before = state_of(self, own_keys)
        try:
            return poke(self, context)
        finally:
            # What a poke remembers would be gone at the next, so such a sensor stays in its process.
            if state_of(self, own_keys) != before:
                self.mode = "poke"

    task.mode = "reschedule"
    type(task).poke = poke_and_compare


def state_of(task: Any, own_keys: set[str]) -> dict[str, str]:
    """The plain values that a poke could leave for the next: on the task, or around the functions that it calls."""
    values = {name: value for name, value in vars(task).items() if name not in SCRATCH_ATTRIBUTES}
    if isinstance(values.get("op_kwargs"), dict):
        # Every poke of a PythonSensor adds values from the context to the keys that the DAG's author gave.
        values["op_kwargs"] = {key: values["op_kwargs"].get(key) for key in sorted(own_keys)}
    methods: list[Any] = [vars(kind).get("poke") for kind in type(task).__mro__]
    cells = [cell.cell_contents for cell in getattr(methods[0], "__closure__", None) or ()]
    for function in [*values.values(), *methods, *cells]:
        scope = getattr(function, "__globals__", {})
        if scope and not scope["__name__"].startswith(("airflow.", __package__)):
            values |= {f"{scope['__name__']}.{name}": value for name, value in scope.items() if name[:2] != "__"}
            values[f"{id(function)} defaults"] = (function.__defaults__, vars(function))
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                with contextlib.suppress(ValueError):
                    values[f"{id(function)}.{name}"] = cell.cell_contents
    return {name: repr(value) for name, value in values.items() if isinstance(value, PLAIN) and value is not None}
