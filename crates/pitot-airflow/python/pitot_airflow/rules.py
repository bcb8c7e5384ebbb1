"""The settings that decide which tasks a run has, when it stops early, and what follows its end."""

from datetime import timedelta
from typing import Any

from . import Json, find
from .values import Unsupported, kind_of, listed

RUN_REQUESTS = ("manual", "operator_triggered", "backfill")
DEADLINE_BASES = {"DagRunLogicalDateDeadline": "logical_date", "DagRunQueuedAtDeadline": "queued_at"}


def of_dag(dag: Any) -> Json:
    """Returns the fields of Rust's `RunRules`."""
    allowed = {kind.value for kind in getattr(dag, "allowed_run_types", None) or ()} or RUN_REQUESTS
    return {
        "fail_fast": bool(getattr(dag, "fail_fast", False) or getattr(dag, "fail_stop", False)),
        "pause_after_failures": getattr(dag, "max_consecutive_failed_dag_runs", 0) or None,
        "deadlines": [deadline(alert) for alert in deadline_alerts(dag)],
        "forbidden": [request for request in RUN_REQUESTS if request not in allowed],
    }


def deadline_alerts(dag: Any) -> list[Any]:
    return listed(getattr(dag, "deadline", None))


def deadline(alert: Any) -> Json:
    interval = alert.interval
    if not isinstance(interval, timedelta):
        # The file is read again whenever this variable changes.
        interval = timedelta(seconds=int(find("airflow.sdk:Variable").get(interval.key)))
    return {"from": deadline_base(alert.reference), "milliseconds": interval // timedelta(milliseconds=1)}


def deadline_base(reference: Any) -> Any:
    is_airflows = type(reference).__module__.startswith("airflow.")
    kind = type(reference).__name__ if is_airflows else kind_of(reference)
    if kind == "FixedDatetimeDeadline":
        return {"fixed": reference._datetime.astimezone().isoformat()}
    if kind == "AverageRuntimeDeadline":
        return {"average_runtime": {"max_runs": reference.max_runs, "min_runs": reference.min_runs}}
    if kind not in DEADLINE_BASES:
        raise Unsupported(f"{kind} as the reference of a deadline")
    return DEADLINE_BASES[kind]


def of_task(task: Any, places: dict[str, int]) -> Json:
    """Returns the fields of Rust's `TaskRules`. `places` has the position of each task in the DAG's definition."""
    groups = list(task.iter_mapped_task_groups())
    if len(groups) > 1:
        raise Unsupported(f"the mapped task group {groups[0].group_id} inside another")
    mapped = [task] if hasattr(task, "partial_kwargs") else groups
    sources = {places[source.task_id] for one in mapped for source in one.iter_mapped_dependencies()}
    return {
        "start_date": task.start_date and task.start_date.isoformat(),
        "end_date": task.end_date and task.end_date.isoformat(),
        "expands_over": sorted(sources),
        "also_clears": clear_target(task),
    }


def clear_target(task: Any) -> Json | None:
    if subdag := getattr(task, "subdag", None):
        return {"dag": subdag.dag_id, "task": None, "logical_date": None, "max_depth": 100}
    if type(task).__name__ != "ExternalTaskMarker":
        return None
    return {
        "dag": task.external_dag_id,
        "task": task.external_task_id,
        "logical_date": getattr(task, "logical_date", None) or getattr(task, "execution_date", None),
        "max_depth": task.recursion_depth,
    }
