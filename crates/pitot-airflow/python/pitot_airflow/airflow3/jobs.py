"""Loads files and runs tasks on Airflow 3."""

import contextlib
import importlib
import json
import logging
import math
import os
import socket
from pathlib import Path
from typing import Any

import structlog
from airflow.sdk.execution_time import comms, supervisor, task_runner

from .. import Json, assets, bash_guard, deferral, describe, find, render, safe_mode, sensors, wrap
from ..link import Link
from ..task_api import log_url
from ..values import summary
from . import old_files, records

PRELOADED = [
    "airflow.providers.standard.operators.python",
    "airflow.providers.standard.decorators.python",
]
DagBag = find("airflow.dag_processing.dagbag:DagBag", "airflow.models.dagbag:DagBag")
log = structlog.get_logger(logger_name="task")


def warm_up(folder: str) -> None:
    for name in PRELOADED:
        importlib.import_module(name)
    old_files.install()
    task_runner.RuntimeTaskInstance.log_url = property(log_url)
    supervisor.block_orm_access()
    if not structlog.is_configured():
        # Airflow 3.0 leaves it at its defaults, whose tracebacks show every local variable.
        renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
        processors: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer]
        structlog.configure(processors, structlog.make_filtering_bound_logger(logging.INFO))
    # A log is one task's, so its lines need not each name that task.
    task_runner.bind_contextvars = lambda **_: None
    # The task runner's decoders take longer to make than a small task takes to run.
    decoder = comms.CommsDecoder(log=log, socket=None)
    task_runner.CommsDecoder = Decoders(decoder)
    with contextlib.suppress(Exception):
        find(
            "airflow.sdk.plugins_manager:integrate_macros_plugins", "airflow.plugins_manager:integrate_macros_plugins"
        )()
        task_runner.get_listener_manager()
        from airflow.sdk import task

        task.bash  # noqa: B018


class Decoders:
    """Replaces the task runner's decoder class, so that the runner gets a decoder that was made before the fork."""

    def __init__(self, decoder: Any) -> None:
        self.decoder = decoder

    def __getitem__(self, types: Any) -> Any:
        return lambda **_: self.connected()

    def connected(self) -> Any:
        if self.decoder.socket is None:
            self.decoder.socket = socket.socket(fileno=0)
        return self.decoder


def begin(job: Json) -> None:
    bundle = {"name": records.BUNDLE, "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle"}
    os.environ["AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST"] = json.dumps(
        [{**bundle, "kwargs": {"path": job["file"]["root"]}}]
    )
    task_runner.SUPERVISOR_COMMS = task_runner.CommsDecoder.connected()
    old_files.begin(job)


def load_file(root: str, path: str) -> tuple[list[Any], list[str]]:
    bag = DagBag(dag_folder=path, collect_dags=False, load_op_links=False, bundle_path=Path(root))
    bag.process_file(path, safe_mode=safe_mode.applies_within(path))
    return list(bag.dags.values()), [old_files.with_advice(error) for error in bag.import_errors.values()]


def startup_details(job: Json) -> Any:
    return comms.StartupDetails.model_validate(records.startup_details(job))


def load_task(job: Json) -> Any:
    return task_runner.parse(startup_details(job), log)


def run_task(job: Json, pitot: Link) -> None:
    parse = task_runner.parse
    finalize = task_runner.finalize
    decoder = type(task_runner.SUPERVISOR_COMMS)

    def parse_and_adjust(*arguments: Any) -> Any:
        instance = parse(*arguments)
        sensors.reschedule_between_pokes(instance)
        deferral.prepare_task(instance.task, job["pause"]["resume"])
        consumed = instance._ti_context_from_server.dag_run.consumed_asset_events
        for event, extra in zip(consumed, assets.extras_for_tasks(instance.task.dag, job["events"]), strict=True):
            event.extra = extra
        return instance

    def report_and_finalize(instance: Any, state: Any, context: Any, logger: Any, error: Any = None) -> None:
        if error is not None:
            pitot.send({"error": old_files.with_advice(explain(error))})
        finalize(instance, state, context, logger, error)
        render.record_links(instance.task, lambda link: link.get_link(operator=instance.task, ti_key=instance), pitot)

    def serialize_and_record(original: Any, task: Any) -> Any:
        render.record_fields(task, pitot)
        return original(task)

    # The first message is made here, which spares it a trip through the socket.
    from_socket = decoder._get_response

    def first_response(self: Any) -> Any:
        decoder._get_response = from_socket
        return startup_details(job)

    decoder._get_response = first_response
    task_runner.parse = parse_and_adjust
    task_runner.finalize = report_and_finalize
    wrap(task_runner, "_serialize_rendered_fields", serialize_and_record)
    bash_guard.install(job)
    task_runner.main()


def explain(error: Any) -> str:
    """Returns a task's error. The encoder of the task runner's messages does not say what it was encoding."""
    if isinstance(error, OverflowError) and "serialize ints" in str(error):
        return f"Airflow's task runner cannot send a whole number beyond 64 bits, so make it text ({summary(error)})"
    return summary(error)


def count_instances(job: Json) -> int | None:
    instance = load_task(job)
    context = instance.get_template_context()
    resolvable = find("airflow.sdk.definitions.xcom_arg:XComArg")
    values = describe.expansion(instance.task)
    values = [value.resolve(context) if isinstance(value, resolvable) else value for value in values]
    return None if None in values else math.prod(len(value) for value in values)
