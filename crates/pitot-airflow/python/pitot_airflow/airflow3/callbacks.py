"""Runs the callbacks that Airflow 3's task runner has not: those of runs, of native tasks and of lost tasks."""

import asyncio
import contextlib
import inspect
import sys
from typing import Any

from airflow.sdk.execution_time import task_runner

from .. import Json, find, rules
from ..values import listed
from . import old_files, records
from .jobs import load_task, log

CALLBACK_STATES = {"success": "success", "failure": "failed", "retry": "up_for_retry", "skip": "skipped"}
State = find("airflow.sdk.api.datamodels._generated:TaskInstanceState")


def call_back(job: Json) -> None:
    instance = load_task(job)
    alert = job["alert"]
    if alert["deadline"] is not None:
        report_missed_deadline(job, instance.task.dag)
    elif alert["kind"] == "sla_miss":
        old_files.report_missed_sla(instance)
    elif alert["task"] is None:
        with contextlib.suppress(ValueError):
            instance.state = State(job["instance"]["state"])
        report_end_of_run(alert, instance)
    else:
        report_end_of_try(alert, instance)


def report_end_of_run(alert: Json, instance: Any) -> None:
    context = instance.get_template_context()
    context["reason"] = alert["reason"]
    for callback in listed(getattr(instance.task.dag, f"on_{alert['kind']}_callback")):
        try:
            callback(context)
        except Exception:
            log.exception("A callback of the DAG failed")


def report_end_of_try(alert: Json, instance: Any) -> None:
    context = instance.get_template_context()
    # A template that cannot be rendered may be why the task has failed.
    with contextlib.suppress(Exception):
        instance.render_templates(context)
    error = None
    if alert["kind"] in ("failure", "retry"):
        name = alert["exception"] or "AirflowException"
        error = find(f"airflow.sdk.exceptions:{name}", f"airflow.exceptions:{name}")(alert["message"])
        context["exception"] = error
    instance.state = State(CALLBACK_STATES[alert["kind"]])
    instance.end_date = records.instant(alert["time"])
    # Extra links would only be stored as XComs, which a callback has no need of.
    instance.task.operator_extra_links = ()
    task_runner.finalize(instance, instance.state, context, log, error)


def report_missed_deadline(job: Json, dag: Any) -> None:
    number = job["alert"]["deadline"]
    callback = rules.deadline_alerts(dag)[number].callback
    module, _, name = callback.path.rpartition(".")
    # Airflow imports the callback by its path, and Pitot has already imported the DAG's own file.
    function = getattr(sys.modules[module], name) if module in sys.modules else find(f"{module}:{name}")
    run = records.dag_run(job["run"], [])
    context = {
        "dag_run": {**run, "dag_run_id": run["run_id"], "queued_at": job["run"]["created_at"]},
        "deadline": {"id": f"{job['run']['key']}.{number}", "deadline_time": records.instant(job["alert"]["time"])},
    }
    parameters = inspect.signature(function).parameters
    takes_context = "context" in parameters or any(one.kind == one.VAR_KEYWORD for one in parameters.values())
    result = function(**callback.kwargs, **({"context": context} if takes_context else {}))
    if inspect.isawaitable(result):
        asyncio.run(wait_for(result))
    elif callable(result):
        # The callback is a notifier, which is made first and called then.
        result(context)


async def wait_for(awaitable: Any) -> None:
    await awaitable
