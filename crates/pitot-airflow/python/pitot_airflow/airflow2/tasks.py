"""Runs tasks on Airflow 2."""

import json
import math
import os
from typing import Any

from airflow import settings
from airflow.models import DagRun, TaskInstance, XCom
from airflow.models.xcom_arg import XComArg
from airflow.serialization.serialized_objects import BaseSerialization
from airflow.utils import timezone

from .. import Json, describe, wrap
from ..link import Link
from ..task_api import task_api
from ..values import summary
from .files import load_file
from .reports import supervisor


def codec() -> tuple[Any, Any]:
    return BaseSerialization.serialize, BaseSerialization.deserialize


def load_task(job: Json) -> Any:
    file = job["file"]
    run = job["run"]
    dags, errors = load_file(file["root"], os.path.join(file["root"], file["path"]))
    dag = next((dag for dag in dags if dag.dag_id == run["dag"]), None)
    if dag is None:
        raise RuntimeError("\n".join([f"its file no longer defines the DAG {run['dag']}", *errors]))
    session = settings.Session()
    row = {
        "id": run["key"],
        "dag_id": run["dag"],
        "run_id": run["run_id"],
        "state": run["state"],
        "execution_date": timezone.parse(run["logical_date"]),
        "data_interval_start": timezone.parse(run["interval"]["start"]),
        "data_interval_end": timezone.parse(run["interval"]["end"]),
        "run_type": {"dataset": "dataset_triggered"}.get(run["kind"], run["kind"]),
        "external_trigger": run["kind"] == "manual",
        "conf": run["detail"].get("conf") or {},
    }
    session.execute(DagRun.__table__.insert().values(row))
    index = job["instance"]["map_index"]
    instance = TaskInstance(dag.get_task(job["task"]), run_id=run["run_id"], map_index=-1 if index is None else index)
    instance.state = "running"
    instance.start_date = timezone.parse(job["instance"]["started_at"] or run["created_at"])
    instance.try_number = job["instance"]["try"]
    instance.max_tries = job["instance"]["max_tries"]
    session.add(instance)
    session.commit()

    def get_many(original: Any, **named: Any) -> Any:
        wanted = named["task_ids"] or dag.task_ids
        for task in [wanted] if isinstance(wanted, str) else wanted:
            names = {"dag": run["dag"], "run_id": run["run_id"], "task": task, "key": named["key"]}
            for value in task_api.call("xcoms", **names, map_index=-1, or_earlier=False):
                XCom.set(named["key"], value, task, run["dag"], run_id=run["run_id"])
        return original(**named)

    wrap(XCom, "get_many", get_many)
    instance.get_dagrun()
    return instance


def run_task(job: Json, pitot: Link) -> None:
    instance = load_task(job)
    try:
        instance._run_raw_task()
    except BaseException as error:
        if instance.state == "running":
            raise
        failed = {"reason": summary(error), "retry": instance.state == "up_for_retry", "delay": None}
        supervisor.call("end", outcome={"failed": failed})
        return
    rows = settings.Session().query(XCom.key, XCom.value).filter_by(task_id=job["task"])
    xcoms = {key: json.loads(value) for key, value in rows}
    for key, value in xcoms.items():
        task_api.call("set_task_state", entry={"namespace": "xcom", "asset": None, "key": key}, value=value)
    if instance.state == "skipped":
        supervisor.call("end", outcome={"skipped": {"reason": "it chose to be skipped"}})
    elif instance.state == "success":
        success = {"output": xcoms.get("return_value"), "events": [], "skips": [], "follows": None}
        supervisor.call("end", outcome={"success": success})


def count_instances(job: Json) -> int | None:
    instance = load_task(job)
    context = instance.get_template_context()
    values = describe.expansion(instance.task)
    values = [value.resolve(context) if isinstance(value, XComArg) else value for value in values]
    return None if None in values else math.prod(len(value) for value in values)
