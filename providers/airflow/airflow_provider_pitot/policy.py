"""The cluster policy. In airflow_local_settings.py, write `from airflow_provider_pitot.policy import task_policy`.

The policy changes neither a task's class nor its fields, so Airflow serializes and shows the task as before.
It only steps in where a worker makes the copy of the task that it is going to execute.
Airflow imports this module while it loads its own settings, so nothing at the top imports Airflow.
"""

from functools import partial
from typing import Any

from . import inside_pitot
from ._shared.proven.arguments import CLASSES

SENSORS = {name for name in CLASSES if "Sensor" in name}


def task_policy(task: Any) -> None:
    """Has the task hand its wait to Pitot, if it is a sensor that Pitot knows. Any other task is left alone."""
    kind = task.operator_class
    if inside_pitot() or not any(base.__name__ in SENSORS for base in kind.__mro__):
        return
    method = "prepare_for_execution" if isinstance(task, kind) else "unmap"
    # A partial of a module's function follows the task through a deep copy or a pickle, which a closure would not.
    vars(task).setdefault(method, partial(copy_for_execution, task, method))


def copy_for_execution(task: Any, method: str, *given: Any, **named: Any) -> Any:
    """Calls the task's own method that makes the copy, and has that copy hand its wait over."""
    from .handover import attach

    sensor = getattr(type(task), method)(task, *given, **named)
    vars(sensor).pop(method, None)
    attach(sensor)
    return sensor
