"""Finds how a task reaches other DAGs. The definition of a task that runs in Python would not show that otherwise."""

from typing import Any

from . import Json, assets

# Each operator that names another DAG, with the variant of Rust's `DagLink` and the argument that holds the DAG's id.
OPERATORS = {
    "ExternalTaskSensor": ("waits_for", "external_dag_id"),
    "TriggerDagRunOperator": ("triggers", "trigger_dag_id"),
}
LONGEST_TARGET = 1000


def links(task: Any) -> list[Json]:
    """Returns the JSON of Rust's `DagLink`s. A subclass of an operator counts as that operator."""
    found: list[Json] = [{"updates_alias": name} for name in assets.alias_names(task)]
    is_mapped = hasattr(task, "partial_kwargs")
    operator = task.operator_class if is_mapped else type(task)
    for variant, argument in (OPERATORS[base.__name__] for base in operator.__mro__ if base.__name__ in OPERATORS):
        values = mapped_values(task, argument) if is_mapped else [getattr(task, argument, None)]
        found += [{variant: target} for target in dict.fromkeys(map(target_of, values))]
    return found


def mapped_values(task: Any, argument: str) -> list[Any]:
    """Returns the values that an argument has in the instances of a mapped task."""
    shared = task.partial_kwargs.get(argument)
    expanded = task._get_specified_expand_input().value
    if isinstance(expanded, dict):
        values = expanded.get(argument, [shared])
        return list(values) if isinstance(values, (list, tuple)) else [values]
    if isinstance(expanded, (list, tuple)):
        return [arguments.get(argument, shared) if isinstance(arguments, dict) else shared for arguments in expanded]
    return [shared]


def target_of(value: Any) -> str | None:
    """Returns a DAG's id or its template, or None for a value that only the run will have, such as an XCom."""
    if not isinstance(value, str) or len(value) > LONGEST_TARGET:
        return None
    line = " ".join(value.split())
    return line if line.isprintable() else None
