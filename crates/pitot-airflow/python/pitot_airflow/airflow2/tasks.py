"""Makes Airflow's task instance for a job."""

import os
from typing import Any

from airflow.models.abstractoperator import NotMapped
from airflow.models.expandinput import NotFullyPopulated
from airflow.models.taskinstance import TaskInstance
from airflow.utils import timezone
from airflow.utils.dag_parsing_context import _airflow_parsing_context_manager
from airflow.utils.net import get_hostname
from airflow.utils.session import create_session

from .. import Json
from .current import current
from .files import import_file
from .tables.records import instant


def load_task(job: Json) -> Any:
    dag_id = job["run"]["dag"]
    # A file that makes many DAGs can tell from this which one is wanted.
    with _airflow_parsing_context_manager(dag_id=dag_id, task_id=job["task"]):
        dags, errors = import_file(os.path.join(job["file"]["root"], job["file"]["path"]))
    if dag_id not in dags:
        raise RuntimeError("\n".join([f"its file no longer defines the DAG {dag_id}", *errors]))
    current.tables.instances.dags = dags
    return instance_of(dags[dag_id].get_task(job["task"]), job)


def instance_of(task: Any, job: Json) -> Any:
    record = job["instance"]
    index = -1 if record["map_index"] is None else record["map_index"]
    instance = TaskInstance(task, run_id=job["run"]["run_id"], map_index=index)
    instance.state = None if record["state"] == "none" else record["state"]
    instance.try_number = record["try"]
    instance.max_tries = record["max_tries"]
    instance.start_date = instant(record["started_at"]) or timezone.utcnow()
    instance.hostname = get_hostname()
    instance.get_dagrun()
    return instance


def count_instances(job: Json) -> int | None:
    instance = load_task(job)
    try:
        with create_session() as session:
            return int(instance.task.get_mapped_ti_count(instance.run_id, session=session))
    except NotFullyPopulated:
        return None


def allow_unexpanded(task: Any) -> None:
    """Lets a mapped task have a context even though the list that it expands over was never returned."""
    count = task.get_mapped_ti_count

    def count_if_possible(*given: Any, **named: Any) -> Any:
        try:
            return count(*given, **named)
        except NotFullyPopulated:
            raise NotMapped from None

    vars(task)["get_mapped_ti_count"] = count_if_possible
