"""Runs the callbacks that a task's own process has not: those of runs, of SLAs, of native tasks and of lost tasks."""

import contextlib
import logging
from html import escape
from typing import Any

from airflow import exceptions
from airflow.models.slamiss import SlaMiss
from airflow.utils.email import get_email_address_list, send_email

from .. import Json
from ..values import listed
from .current import current
from .database import Refused
from .tables.records import instant
from .tasks import allow_unexpanded, load_task

# For each kind of alert about a task: the state that the task is in, and its attribute with the callbacks.
TASK_ALERTS = {
    "success": ("success", "on_success_callback"),
    "failure": ("failed", "on_failure_callback"),
    "retry": ("up_for_retry", "on_retry_callback"),
    "skip": ("skipped", "on_skipped_callback"),
}
log = logging.getLogger("airflow.task")


def call_back(job: Json) -> None:
    instance = load_task(job)
    allow_unexpanded(instance.task)
    current.tables.xcoms.called_back = (instance.dag_id, instance.run_id, instance.task_id, instance.map_index)
    alert = job["alert"]
    if alert["kind"] == "sla_miss":
        report_missed_sla(alert, instance)
    elif alert["task"] is None:
        report_end_of_run(alert, instance)
    else:
        report_end_of_try(alert, instance)


def call_each(callbacks: Any, *arguments: Any) -> None:
    """As in Airflow, a callback that fails is logged, and stops neither its task nor the other callbacks."""
    for callback in listed(callbacks):
        try:
            callback(*arguments)
        except (Exception, Refused):
            log.exception("The callback %s has failed", getattr(callback, "__name__", callback))


def run_finished_callback(callbacks: Any, context: Any, *_: Any) -> None:
    """Replaces Airflow's function of this name, which would let a refusal through."""
    call_each(callbacks, context)


def report_end_of_run(alert: Json, instance: Any) -> None:
    for record in current.tables.instances.listed((instance.dag_id, instance.run_id), {instance.task_id}):
        if record["map_index"] == instance.map_index:
            instance.end_date = instant(record["ended_at"])
            instance.set_duration()
    context = instance.get_template_context()
    context["reason"] = alert["reason"]
    call_each(getattr(instance.task.dag, f"on_{alert['kind']}_callback"), context)


def report_end_of_try(alert: Json, instance: Any) -> None:
    instance.state, attribute = TASK_ALERTS[alert["kind"]]
    instance.end_date = instant(alert["time"])
    instance.set_duration()
    context = instance.get_template_context()
    # A template that cannot be rendered may be why the task has failed.
    with contextlib.suppress(Exception):
        instance.render_templates(context)
    task = instance.task
    if alert["kind"] in ("failure", "retry"):
        error = getattr(exceptions, alert["exception"] or "AirflowException")(alert["message"])
        context["exception"] = error
        if task.email and getattr(task, f"email_on_{alert['kind']}"):
            call_each(instance.email_alert, error, task)
    call_each(getattr(task, attribute), context)
    if alert["kind"] == "skip":
        # Airflow 2 also takes a task that has skipped itself for one that has succeeded.
        call_each(task.on_success_callback, context)


def report_missed_sla(alert: Json, instance: Any) -> None:
    dag = instance.task.dag
    date = instance.execution_date
    miss = SlaMiss(dag_id=dag.dag_id, task_id=instance.task_id, execution_date=date, timestamp=instant(alert["time"]))
    blocking = [one for one in instance.dag_run.get_task_instances() if one.state not in (None, "success")]
    for one in blocking:
        one.task = dag.task_dict.get(one.task_id)
    late_tasks = f"{instance.task_id} on {date.isoformat()}"
    blocking_tasks = "\n".join(f"{one.task_id} on {date.isoformat()}" for one in blocking)
    call_each(dag.sla_miss_callback, dag, late_tasks, blocking_tasks, [miss], blocking)
    if instance.task.email:
        body = f"Missed its SLA:<pre>{escape(late_tasks)}</pre>Blocking tasks:<pre>{escape(blocking_tasks)}</pre>"
        addresses = get_email_address_list(instance.task.email)
        call_each(send_email, addresses, f"[airflow] SLA miss on DAG={dag.dag_id}", body)
