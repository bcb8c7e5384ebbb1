"""Is copied into the DAG folder. Its functions write down what callbacks and later tasks see."""

import importlib
import json
import os
from typing import Any

XCOM_KEYS = ("return_value", "trigger_run_id", "trigger_logical_date_iso", "called_back", "retried")
# The exceptions that a callback can tell apart. An error of a driver cannot have the same class in Rust.
TOLD_APART = ("AirflowSensorTimeout", "AirflowTaskTimeout")


def write(name: str, seen: Any) -> None:
    with open(os.path.join(os.environ["DIFFERENTIAL_ROOT"], "seen", name), "a") as file:
        file.write(json.dumps(seen, default=str, sort_keys=True) + "\n")


def callback(kind: str) -> Any:
    def note(context: Any) -> None:
        instance = context["ti"]
        task = context["task"]
        error = context.get("exception")
        # Airflow sets these two as it goes, and adds its own variables to `env`.
        fields = set(task.template_fields) - {"trigger_run_id", "env"}
        seen = {
            "kind": kind,
            "task": instance.task_id,
            "try": instance.try_number,
            "state": getattr(instance.state, "value", instance.state),
            "ds": context["ds"],
            "exception": type(error).__name__ if type(error).__name__ in TOLD_APART else bool(error),
            "fields": {name: repr(getattr(task, name)) for name in fields},
        }
        instance.xcom_push("retried" if kind == "retry" else "called_back", [kind, instance.try_number])
        write(f"{instance.dag_id}.callbacks", seen)

    return note


def pull(place: str, ti: Any) -> None:
    write(f"{place}.xcoms", {key: ti.xcom_pull(task_ids="subject", dag_id=place, key=key) for key in XCOM_KEYS})


def as_airflow_would(deferrable: bool) -> Any:
    """Returns a `pre_execute`. With one, a task stays in Python and a sensor in poke mode is not rescheduled."""

    def undo_deferring(context: Any) -> None:
        task = context["task"]
        if type(task).__name__ == "TriggerDagRunOperator":
            task.deferrable = task._defer = deferrable

    return undo_deferring


class Raw:
    """Holds templates where Airflow does not render them before the task starts."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources


def render(raw: Raw, **context: Any) -> None:
    """Renders each template as Airflow does a task's argument. An error gives None."""
    task = context["task"]
    rendered: dict[str, str | None] = {}
    for task_id, source in raw.sources.items():
        try:
            rendered[task_id] = task.render_template(source, context).replace(task.task_id, task_id)
        except Exception:
            rendered[task_id] = None
    write(f"{task.dag_id}.{context['run_id'][0]}.rendered", rendered)


def state(name: str) -> Any:
    from airflow.utils.state import TaskInstanceState

    return TaskInstanceState(name)


def weekday(name: str) -> Any:
    package = "airflow.utils" if os.environ["DIFFERENTIAL_AIRFLOW"] == "2" else "airflow.providers.standard.utils"
    return importlib.import_module(f"{package}.weekday").WeekDay[name.upper()]
