"""Runs the callbacks that Airflow 3's task runner has not: those of runs, of native tasks and of lost tasks."""

import contextlib

from airflow.sdk.execution_time import task_runner

from .. import Json, find
from ..values import listed
from . import old_files, records
from .jobs import load_task, log

CALLBACK_STATES = {"success": "success", "failure": "failed", "retry": "up_for_retry", "skip": "skipped"}
State = find("airflow.sdk.api.datamodels._generated:TaskInstanceState")


def call_back(job: Json) -> None:
    instance = load_task(job)
    alert = job["alert"]
    context = instance.get_template_context()
    dag = instance.task.dag
    if alert["kind"] == "sla_miss":
        old_files.report_missed_sla(instance)
    elif alert["task"] is None:
        with contextlib.suppress(ValueError):
            instance.state = State(job["instance"]["state"])
        context["reason"] = "success" if alert["kind"] == "success" else "task_failure"
        for callback in listed(getattr(dag, f"on_{alert['kind']}_callback")):
            try:
                callback(context)
            except Exception:
                log.exception("A callback of the DAG failed")
    else:
        state = State(CALLBACK_STATES[alert["kind"]])
        failure = find("airflow.sdk.exceptions:AirflowException", "airflow.exceptions:AirflowException")
        error = failure(alert["message"]) if alert["kind"] in ("failure", "retry") else None
        instance.state = state
        instance.end_date = records.instant(alert["time"])
        context["exception"] = error
        # Extra links would only be stored as XComs, which a callback has no need of.
        instance.task.operator_extra_links = ()
        task_runner.finalize(instance, state, context, log, error)
