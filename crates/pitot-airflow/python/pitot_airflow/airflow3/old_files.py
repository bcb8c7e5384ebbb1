"""Lets files that were written for Airflow 2 run on Airflow 3, with Airflow 2's schedules and names."""

import importlib.machinery
import re
import sys
from datetime import timedelta
from types import ModuleType, SimpleNamespace
from typing import Any

import lazy_object_proxy
import pendulum
from airflow.configuration import conf
from airflow.sdk import DAG, BaseOperator
from airflow.sdk.execution_time import comms, task_runner

from .. import Json, find, wrap
from ..values import listed
from . import records
from .old_names import OLD_NAMES

GONE_FROM_DAGS = ("default_view", "orientation", "full_filepath")
RENAMED_IN_DAGS = {
    "schedule_interval": "schedule",
    "timetable": "schedule",
    "concurrency": "max_active_tasks",
    "fail_stop": "fail_fast",
}
RENAMED_IN_TASKS = {
    "TriggerDagRunOperator": {"execution_date": "logical_date"},
    "DayOfWeekSensor": {"use_task_execution_day": "use_task_logical_date"},
    "BranchDayOfWeekOperator": {"use_task_execution_day": "use_task_logical_date"},
    "BranchDateTimeOperator": {"use_task_execution_date": "use_task_logical_date"},
}
OLD_RULES = {"dummy": "always", "none_failed_or_skipped": "none_failed_min_one_success"}
ONLY_IN_2 = re.compile(
    r"\bschedule_interval\s*=|\bprovide_context\b|\bairflow\.datasets\b"
    r"|(\{\{[^}]*|\[[\"']|\.get\([\"'])\b((next_|prev_)?execution_date|(yesterday|tomorrow|prev|next)_ds)"
)
ONLY_IN_3 = re.compile(r"^\s*(from|import)\s+airflow\.sdk\b", re.MULTILINE)
FROM_AIRFLOW_2S_PLACES = re.compile(r"^\s*from\s+airflow(\.(models|decorators|operators|sensors)\b|\s)", re.MULTILINE)
ADVICE = (
    "This file looks like one for Airflow 2, and Pitot ran it on Airflow 3. If it works on Airflow 2, name that "
    "environment with --python."
)

# What is known of the file that this process loads.
file = SimpleNamespace(is_2=False, is_3=False, job={})


def is_emulated(module: str) -> bool:
    """Importing an emulated module marks a file as Airflow 2's, so it must not be imported ahead of time."""
    return module in OLD_NAMES or any(name.startswith(f"{module}.") for name in OLD_NAMES) and module not in sys.modules


def may_preload(module: str) -> bool:
    return not is_emulated(module)


def begin(job: Json) -> None:
    code = re.sub(r"(?m)^\s*#.*", "", job["file"]["source"] or "")
    file.job = job
    file.is_3 = bool(ONLY_IN_3.search(code))
    file.is_2 = job["file"]["assume_airflow_2"] or bool(ONLY_IN_2.search(code))


def is_2() -> bool:
    return bool(file.is_2 and not file.is_3)


def with_advice(error: str) -> str:
    """Adds to the error of a file that may be Airflow 2's how to run it on that."""
    source = file.job["file"]["source"] or ""
    may_be_2 = FROM_AIRFLOW_2S_PLACES.search(source) and "airflow.providers.standard" not in source
    return f"{error.rstrip()}\n{ADVICE}" if is_2() or (may_be_2 and not file.is_3) else error


def install() -> None:
    sys.meta_path.insert(0, OldModules())
    for name in OLD_NAMES.keys() & sys.modules.keys():
        add_old_names(sys.modules[name])
    # In 3.0 these are two classes, as are the two base operators.
    for dag_class in {DAG, find("airflow:DAG")}:
        wrap(dag_class, "__init__", make_dag)
    wrap(BaseOperator, "__init__", make_task)
    wrap(task_runner.RuntimeTaskInstance, "get_template_context", template_context)
    wrap(task_runner.RuntimeTaskInstance, "xcom_pull", xcom_pull)
    kind: Any = type(BaseOperator)
    kind.__call__ = lambda cls, *arguments, **named: type.__call__(cls, *arguments, **renamed(cls, named))
    run = find("airflow.sdk.api.datamodels._generated:DagRun")
    run.execution_date = property(lambda self: pendulum.instance(self.logical_date))
    run.external_trigger = property(lambda self: self.run_type == "manual")
    task_runner.RuntimeTaskInstance.execution_date = property(lambda self: self.get_template_context()["logical_date"])
    for module in ("airflow.sdk", "airflow.utils.trigger_rule"):
        rules = find(f"{module}:TriggerRule", "airflow.utils.trigger_rule:TriggerRule")
        for old, new in OLD_RULES.items():
            type.__setattr__(rules, old.upper(), rules(new))
    for base in {BaseOperator, find("airflow.models:BaseOperator")}:
        base.xcom_push = staticmethod(lambda context, key, value: context["ti"].xcom_push(key, value))
        base.xcom_pull = staticmethod(lambda context, *given, **named: context["ti"].xcom_pull(*given, **named))


class OldModules:
    """Finds the modules that Airflow 3 has dropped, and completes those that have lost a name."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith("airflow.") or not is_emulated(name):
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if name in OLD_NAMES:
            load = spec.loader.exec_module

            def load_and_complete(module: ModuleType) -> None:
                load(module)
                add_old_names(module)

            spec.loader.exec_module = load_and_complete
        found: importlib.machinery.ModuleSpec = spec
        return found

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        add_old_names(module)


def add_old_names(module: ModuleType) -> None:
    own = vars(module).get("__getattr__")

    def old_name(name: str) -> Any:
        found = OLD_NAMES.get(module.__name__, {}).get(name)
        if found is None:
            if own:
                return own(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        file.is_2 = True
        return find(*found.split()) if isinstance(found, str) else found()

    vars(module)["__getattr__"] = old_name


def make_dag(original: Any, self: Any, dag_id: str, description: str | None = None, **named: Any) -> None:
    is_old = is_2() or "schedule_interval" in named
    named = {RENAMED_IN_DAGS.get(name, name): value for name, value in named.items() if name not in GONE_FROM_DAGS}
    on_sla_miss = named.pop("sla_miss_callback", None)
    if is_old:
        old_dags.add(dag_id)
        named.setdefault("schedule", timedelta(days=1))
        has_start = named.get("start_date") or (named.get("default_args") or {}).get("start_date")
        named.setdefault("catchup", bool(has_start) and named["schedule"] is not None)
    schedule = named.get("schedule")
    original(self, dag_id=dag_id, description=description, **named)
    if is_old and type(self.timetable).__name__ == "CronTriggerTimetable" and isinstance(schedule, str):
        self.timetable = timetable("CronDataIntervalTimetable")(schedule, self.timezone)
    elif is_old and type(self.timetable).__name__ == "DeltaTriggerTimetable" and schedule is not self.timetable:
        self.timetable = timetable("DeltaDataIntervalTimetable")(schedule)
    sla_callbacks[dag_id] = on_sla_miss


old_dags: set[str] = set()
sla_callbacks: dict[str, Any] = {}


def has_airflow_2_dates(dag: Any) -> bool:
    return dag.dag_id in old_dags


def has_sla_callback(dag: Any) -> bool:
    return bool(sla_callbacks.get(dag.dag_id))


def timetable(name: str) -> Any:
    return find(f"airflow.sdk.definitions.timetables.interval:{name}", f"airflow.timetables.interval:{name}")


def renamed(kind: type, named: Json) -> Json:
    names = {old: new for base in kind.__mro__ for old, new in RENAMED_IN_TASKS.get(base.__name__, {}).items()}
    return {names.get(name, name): value for name, value in named.items()}


def make_task(original: Any, self: Any, *given: Any, **named: Any) -> None:
    named.pop("provide_context", None)
    if "task_concurrency" in named:
        named["max_active_tis_per_dag"] = named.pop("task_concurrency")
    if named.get("trigger_rule") in OLD_RULES:
        named["trigger_rule"] = OLD_RULES[named["trigger_rule"]]
    sla = named.pop("sla", None)
    original(self, *given, **named)
    vars(self)["pitot_sla"] = sla


def sla_of(task: Any) -> timedelta | None:
    sla = getattr(task, "pitot_sla", None) or task.dag.default_args.get("sla")
    return sla if isinstance(sla, timedelta) else None


def report_missed_sla(instance: Any) -> None:
    dag = instance.task.dag
    date = instance.execution_date
    miss = SimpleNamespace(
        dag_id=dag.dag_id, task_id=instance.task_id, execution_date=date, timestamp=pendulum.now("UTC")
    )
    listing = f"{instance.task_id} on {date.isoformat()}"
    callbacks = sla_callbacks[dag.dag_id]
    for callback in listed(callbacks):
        callback(dag, listing, listing, [miss], [instance])


def template_context(original: Any, self: Any) -> Any:
    context = original(self)
    # A name in the context is closed to a function's own parameters, so files for Airflow 3 get none of these.
    if file.is_3 or "logical_date" not in context:
        return context
    date = context["logical_date"]
    before, after = (time and pendulum.parse(time) for time in file.job["neighbours"])
    context.update(execution_date=date, prev_execution_date=before, next_execution_date=after)
    days = {"yesterday": date.subtract(days=1), "tomorrow": date.add(days=1), "prev": before, "next": after}
    for name, day in days.items():
        context.update(
            {f"{name}_ds": day and day.strftime("%Y-%m-%d"), f"{name}_ds_nodash": day and day.strftime("%Y%m%d")}
        )
    context["prev_execution_date_success"] = lazy_object_proxy.Proxy(last_successful_date)
    if is_2():
        context["conf"] = conf
    context["triggering_dataset_events"] = OldEvents(context["triggering_asset_events"])
    return context


def last_successful_date() -> Any:
    """Airflow 3 tells only the interval of that run, which began at its logical date."""
    request = comms.GetPrevSuccessfulDagRun(ti_id=records.task_instance(file.job)["id"])
    start = task_runner.SUPERVISOR_COMMS.send(request).data_interval_start
    return start and pendulum.instance(start)


class OldEvents(dict[str, Any]):
    """The triggering events by their dataset's URI, as Airflow 2 keyed them."""

    def __init__(self, events: Any) -> None:
        super().__init__({asset.uri: found for asset, found in getattr(events, "_events", {}).items()})


def xcom_pull(original: Any, self: Any, task_ids: Any = None, *given: Any, **named: Any) -> Any:
    """Without `task_ids`, Airflow 2 looked at every task of the run."""
    if task_ids is not None or not is_2():
        return original(self, task_ids, *given, **named)
    default = named.pop("default", None)
    values = (original(self, task, *given, **named) for task in reversed(self.task.dag.task_ids))
    return next((value for value in values if value is not None), default)
