"""Turns live DAG objects into Pitot's definitions. Airflow's own serializer leaves out too much of them.

The keys must be exactly those of the types in description.rs, which refuses any that is unknown or missing.
"""

import graphlib
import inspect
import math
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from . import Json, airflow_version, assets, find, other_dags, pods, rules, schedule, sensors, translate
from .adapter import adapter
from .template_fields import TemplateFields, find_connection
from .values import duration, is_json

XComArg = find("airflow.sdk.definitions.xcom_arg:XComArg", "airflow.models.xcom_arg:XComArg")
# Airflow's runner enforces execution_timeout itself, and Pitot steps in only if that fails.
TIMEOUT_MARGIN = timedelta(seconds=60)
CALLBACK = ["airflow_callback"]
# The most characters that are kept of one `doc_md`.
LONGEST_DOC = 1 << 16


def dag(dag: Any) -> Json:
    """Raises Unsupported for a DAG that would not run as it does in Airflow."""
    notes = []
    sends_email = any(task.email and (task.email_on_failure or task.email_on_retry) for task in dag.tasks)
    # Airflow 2 sends them through the backend that its settings name.
    if sends_email and airflow_version() >= (3,) and not find_connection("smtp_default"):
        notes.append("its emails are not sent until there is a connection smtp_default")
    upstream = {task.task_id: sorted(upstream_ids(task)) for task in dag.tasks}
    order = list(graphlib.TopologicalSorter(upstream).static_order())
    places = {name: place for place, name in enumerate(order)}
    has_setups = any(task.is_setup for task in dag.tasks)
    dag_params = params(dag)
    tasks = []
    for task in map(dag.get_task, order):
        notes += [f"task {task.task_id}: {note}" for note in unsupported(task)]
        described = describe_task(task, dag_params)
        described["task"]["upstream"] = sorted(places[name] for name in upstream[task.task_id])
        described["task"]["rules"] = rules.of_task(task, places)
        if has_setups and not task.is_teardown:
            described["task"]["setups"] = sorted({places[setup.task_id] for setup in task.get_upstreams_only_setups()})
        tasks.append(described)
    refused: list[str] = []
    definition = {
        "description": dag.description,
        "doc_md": doc_md(dag),
        "owner": ", ".join(sorted({task.owner for task in dag.tasks})) or None,
        "tags": sorted(dag.tags or []),
        "max_active_runs": dag.max_active_runs,
        "max_active_tasks": dag.max_active_tasks,
        "dagrun_timeout": duration(dag.dagrun_timeout),
        "params": dag_params,
        "param_schemas": schemas(dag),
        "names_runs_by_date": adapter().has_airflow_2_dates(dag),
        "starts_paused": starts_paused(dag),
        "rules": rules.of_dag(dag),
        "alerts": {
            "on_success": CALLBACK if dag.on_success_callback else [],
            "on_failure": CALLBACK if dag.on_failure_callback else [],
        },
        **schedule.describe(dag, refused),
    }
    aliases = [name for task in dag.tasks for name in assets.alias_names(task)]
    return {
        "id": dag.dag_id,
        "dag": definition,
        "tasks": tasks,
        "refused": refused,
        "unsupported": notes,
        "aliases": aliases,
        "assets": assets.used_by(dag),
    }


def doc_md(owner: Any) -> str | None:
    """The text is often a docstring, whose indentation Markdown would read as code."""
    text = getattr(owner, "doc_md", None)
    if not isinstance(text, str) or not text.strip():
        return None
    text = inspect.cleandoc(text)
    return text if len(text) <= LONGEST_DOC else f"{text[:LONGEST_DOC]}\n\n… (the rest is in the DAG's file)"


def starts_paused(dag: Any) -> bool:
    by_default: bool = find("airflow.configuration:conf").getboolean("core", "dags_are_paused_at_creation")
    return by_default if dag.is_paused_upon_creation is None else bool(dag.is_paused_upon_creation)


def upstream_ids(task: Any) -> set[str]:
    """A teardown also waits for all that lies between it and its setups."""
    names: set[str] = set(task.upstream_task_ids)
    if task.is_teardown:
        above = task.get_flat_relative_ids(upstream=True)
        for setup in (setup for setup in task.upstream_list if setup.is_setup):
            names |= above & setup.get_flat_relative_ids(upstream=False)
    return names


def params(owner: Any) -> Json:
    values = owner.params.dump() if hasattr(owner.params, "dump") else dict(owner.params or {})
    return {name: value for name, value in values.items() if is_json(value)}


def schemas(dag: Any) -> Json:
    found = {name: dag.params.get_param(name).schema for name in dag.params}
    return {name: schema for name, schema in found.items() if schema and is_json(schema)}


def expansion(task: Any) -> list[Any]:
    """The lists whose lengths multiply to the number of a task's instances."""
    inputs = [group._expand_input for group in task.iter_mapped_task_groups()]
    inputs += [task._get_specified_expand_input()] if task.is_mapped else []
    return [value for one in inputs for value in (one.value.values() if isinstance(one.value, dict) else [one.value])]


def describe_task(task: Any, dag_params: Json) -> Json:
    backoff = task.retry_exponential_backoff
    rule = weight_rule(task)
    group = task.get_closest_mapped_task_group()
    failure, retry = (
        bool(getattr(task, f"on_{kind}_callback") or (task.email and getattr(task, f"email_on_{kind}")))
        for kind in ("failure", "retry")
    )
    sla = adapter().sla_of(task)
    definition: Json = {
        "id": task.task_id,
        "group": task.task_group.group_id if task.task_group else None,
        "doc_md": doc_md(task),
        "owner": task.owner,
        "trigger_rule": getattr(task.trigger_rule, "value", task.trigger_rule),
        "retry": {
            "retries": task.retries or 0,
            "delay": duration(task.retry_delay),
            "backoff": 2 if backoff is True else backoff or None,
            "max_delay": duration(task.max_retry_delay),
        },
        "sla": duration(sla),
        "depends_on_past": task.depends_on_past,
        "wait_for_downstream": task.wait_for_downstream,
        "pool": task.pool,
        "pool_slots": task.pool_slots,
        "queue": task.queue,
        "priority_weight": max(-(2**31), min(task.priority_weight, 2**31 - 1)),
        "weight_rule": rule or "absolute",
        "max_active_per_dag": task.max_active_tis_per_dag,
        "max_active_per_run": task.max_active_tis_per_dagrun,
        "role": role(task),
        "setups": [],
        "mapped_group": group.group_id if group else None,
        "inlets": assets.inlet_names(task),
        "outlets": [{"dataset": name, "partition": None, "extra": None} for name in assets.outlet_names(task)],
        "alerts": {
            "on_failure": CALLBACK * failure,
            "on_retry": CALLBACK * retry,
            "on_sla_miss": CALLBACK if sla and adapter().has_sla_callback(task.dag) else [],
        },
        "execution_timeout": duration(task.execution_timeout and task.execution_timeout + TIMEOUT_MARGIN),
        "pod": pods.settings(task),
    }
    described: Json = {
        "task": definition,
        "class": task.operator_name,
        "links": other_dags.links(task),
        "instances": None,
    }
    if lists := expansion(task):
        is_known = not any(isinstance(value, XComArg) for value in lists)
        described["instances"] = {"fixed": math.prod(map(len, lists))} if is_known else "at_run_time"
    fields = TemplateFields(task)
    try:
        native = {**translate.native_task(fields), "templates": fields.templates}
    except translate.StaysInPython as reason:
        return {**described, "runs": {"in_python": {"why": f"{reason}{slot_note(task)}"}}}
    # Airflow 2 also runs the callbacks for success after a task has skipped itself.
    after_a_skip = task.on_skipped_callback or (airflow_version() < (3,) and task.on_success_callback)
    alerts = {
        "on_success": CALLBACK * bool(task.on_success_callback),
        "on_skip": CALLBACK * bool(after_a_skip),
    }
    own_params = {name: value for name, value in params(task).items() if dag_params.get(name) != value}
    return {**described, "runs": {"natively": {**native, **alerts, "params": own_params}}}


def slot_note(task: Any) -> str:
    """Returns a clause that tells whether a Python sensor holds a slot while it waits."""
    if not sensors.is_poking(task) or getattr(task, "deferrable", False):
        return ""
    reason = sensors.why_it_keeps_its_slot(task)
    return f"; it holds a slot while it waits, since {reason}" if reason else "; it is rescheduled between pokes"


def role(task: Any) -> str:
    if task.is_teardown:
        return "vital_teardown" if task.on_failure_fail_dagrun else "teardown"
    return "setup" if task.is_setup else "work"


def weight_rule(task: Any) -> str | None:
    rule = task.weight_rule
    name = rule if isinstance(rule, str) else type(rule).__name__.removesuffix("PriorityWeightStrategy").strip("_")
    return next((known for known in ("downstream", "upstream", "absolute") if name.lower() == known), None)


def unsupported(task: Any) -> Iterator[str]:
    if weight_rule(task) is None:
        yield "a custom weight_rule is not supported: its priority_weight alone counts"
    if task.executor:
        yield "executor is not supported: it runs on a worker of its queue"
    if airflow_version() < (3, 3) and any("HITL" in kind.__name__ for kind in type(task).__mro__):
        yield "waiting for a person needs Airflow 3.3: it fails"
