"""What a forked job does: read a file, run a task, count a mapped task's instances, call back, or host triggers."""

import contextlib
import importlib.machinery
import json
import linecache
import logging
import math
import os
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

import structlog
from airflow.sdk.execution_time import comms, supervisor, task_runner

from . import Json, airflow2, bash_guard, describe, find, records, sensors, triggers
from .link import Link
from .values import listed

CALLBACK_STATES = {"success": "success", "failure": "failed", "retry": "up_for_retry", "skip": "skipped"}
DagBag = find("airflow.dag_processing.dagbag:DagBag", "airflow.models.dagbag:DagBag")
State = find("airflow.sdk.api.datamodels._generated:TaskInstanceState")
log = structlog.get_logger(logger_name="task")


def warm_up() -> None:
    """Does once what every job would otherwise do."""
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


def main(job: Json, pitot: Link, import_reports: socket.socket) -> NoReturn:
    code = 1
    try:
        enter(job)
        known = set(sys.modules)
        try:
            KINDS[job["kind"]](job, pitot)
        finally:
            report_imports(known, import_reports)
        code = 0
    except SystemExit as leaving:
        code = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    except BaseException as error:
        traceback.print_exc()
        pitot.send({"error": summary(error)})
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def summary(error: Any) -> str:
    return "".join(traceback.format_exception_only(error)).strip() if isinstance(error, BaseException) else str(error)


def report_imports(known: set[str], import_reports: socket.socket) -> None:
    """Tells the fork server which modules this job has imported, so that it preloads them.

    Only Airflow's own are named, since another library may start threads, which a fork would not survive.
    """
    new = [name for name in list(sys.modules) if name.startswith("airflow.") and name not in known]
    if new := [name for name in new if "example_dags" not in name]:
        with contextlib.suppress(OSError):
            import_reports.send(" ".join(new).encode()[:100_000], socket.MSG_DONTWAIT)


def enter(job: Json) -> None:
    """Gives this process the environment, folder and import path that it would have under Airflow."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    sys.dont_write_bytecode = True
    file = job["file"]
    bundle = {"name": records.BUNDLE, "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle"}
    os.environ["AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST"] = json.dumps(
        [{**bundle, "kwargs": {"path": file["root"]}}]
    )
    os.environ.update(job.get("environment", {}))
    os.chdir(working_folder(job))
    if file["root"] not in sys.path:
        sys.path.append(file["root"])
    task_runner.SUPERVISOR_COMMS = task_runner.CommsDecoder.connected()
    if file["source"] is not None:
        use_source(os.path.join(file["root"], file["path"]), file["source"])
    airflow2.begin(job)


def working_folder(job: Json) -> str:
    """Only the reading of a file happens in the DAG folder, since a file that is saved there would be loaded."""
    if job["kind"] == "read":
        return str(job["file"]["root"])
    if job["kind"] == "triggers":
        # This folder lies in the fork server's own, and is removed with it.
        os.makedirs(".triggers", exist_ok=True)
        return ".triggers"
    return str(job["environment"]["PWD"])


def use_source(path: str, source: str) -> None:
    """A run keeps the text of its DAG's file, whatever has become of that file since."""
    loader: Any = importlib.machinery.SourceFileLoader
    from_disk = loader.get_code
    loader.get_code = lambda self, name: (
        compile(source, path, "exec", dont_inherit=True) if self.path == path else from_disk(self, name)
    )
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)


def read_file(job: Json, pitot: Link) -> None:
    root = Path(job["file"]["root"])
    inputs = describe.Inputs()
    path = str(root / job["file"]["path"])
    os.environ["AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH"] = "12"
    with inputs.recording():
        bag = DagBag(dag_folder=path, collect_dags=False, load_op_links=False, bundle_path=root)
        bag.process_file(path, safe_mode=False)
    pitot.send({"imported": {}})
    dags = [describe.dag(dag) for _, dag in sorted(bag.dags.items())]
    errors = list(bag.import_errors.values())
    pitot.send(
        {"file": {"dags": dags, "errors": errors, "inputs": sorted(inputs.paths), "reaches_out": inputs.reaches_out}}
    )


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
        if (job["pause"]["resume"] or {}).get("next_method") == triggers.ENDED:
            kind = getattr(instance.task, "operator_class", type(instance.task))
            kind.resume_execution = triggers.end_as_the_trigger_said
        return instance

    def report_and_finalize(instance: Any, state: Any, context: Any, logger: Any, error: Any = None) -> None:
        if error is not None:
            pitot.send({"error": summary(error)})
        finalize(instance, state, context, logger, error)

    # The first message is made here, which spares it a trip through the socket.
    from_socket = decoder._get_response

    def first_response(self: Any) -> Any:
        decoder._get_response = from_socket
        return startup_details(job)

    decoder._get_response = first_response
    task_runner.parse = parse_and_adjust
    task_runner.finalize = report_and_finalize
    bash_guard.install(job)
    task_runner.main()


def count_instances(job: Json, pitot: Link) -> None:
    instance = load_task(job)
    context = instance.get_template_context()
    resolvable = find("airflow.sdk.definitions.xcom_arg:XComArg")
    values = describe.expansion(instance.task)
    values = [value.resolve(context) if isinstance(value, resolvable) else value for value in values]
    pitot.send({"instances": None if None in values else math.prod(len(value) for value in values)})


def call_back(job: Json, pitot: Link) -> None:
    instance = load_task(job)
    alert = job["alert"]
    context = instance.get_template_context()
    dag = instance.task.dag
    if alert["kind"] == "sla_miss":
        airflow2.report_missed_sla(instance)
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


KINDS = {
    "read": read_file,
    "task": run_task,
    "count": count_instances,
    "callback": call_back,
    "triggers": triggers.host,
}
