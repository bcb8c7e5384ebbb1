"""Writes the task instances of one of Pitot's runs, with their XComs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from airflow.models import TaskInstance
from airflow.models.taskmap import TaskMap
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session, lazyload

from . import release
from .messages import FINISHED_TASK_STATES, Run, Task
from .reading import InstanceKey


def instances_of(row: Any, session: Session) -> dict[InstanceKey, Any]:
    query = select(TaskInstance).where(TaskInstance.dag_id == row.dag_id, TaskInstance.run_id == row.run_id)
    instances = session.scalars(query.options(lazyload(TaskInstance.dag_run)))
    return {(instance.task_id, instance.map_index): instance for instance in instances}


def write_instances(dag: Any, row: Any, run: Run, session: Session) -> None:
    """Makes the run's task instances those of `run`. A task that Airflow's DAG lacks is left out."""
    instances = instances_of(row, session)
    tasks = wanted_tasks(run, instances)
    for key in instances.keys() - tasks.keys():
        session.delete(instances[key])
    rerun = []
    for key, task in tasks.items():
        if (instance := instances.get(key)) is None:
            if not dag.has_task(task.task_id):
                continue
            instance = release.new_instance(dag.get_task(task.task_id), row, task.map_index)
            session.add(instance)
        if not is_same_try(instance, task):
            rerun.append(task)
        set_progress(instance, task)
    session.flush()
    replace_xcoms(dag, row, rerun, session)


def wanted_tasks(run: Run, existing: Iterable[InstanceKey]) -> dict[InstanceKey, Task]:
    """An unfinished run keeps the tasks that it does not list, without a state, since Airflow may yet execute it."""
    tasks = {(task.task_id, task.map_index): settled(task) for task in run.tasks}
    if not run.is_finished:
        listed = {task.task_id for task in run.tasks}
        tasks.update({key: Task(*key, None, 0, None, None, {}) for key in existing if key[0] not in listed})
    return tasks


def settled(task: Task) -> Task:
    """Drops a state that is not final. Airflow would count such a task in its pool, time it out or call it a zombie."""
    return task if task.state in FINISHED_TASK_STATES else replace(task, state=None, started_at=None, ended_at=None)


def is_same_try(instance: Any, task: Task) -> bool:
    """Returns whether the instance's XComs still hold. They may include large ones, which Pitot never got."""
    has_ended = instance.state is not None and task.state is not None
    return has_ended and (instance.try_number, instance.start_date) == (task.try_number, task.started_at)


def set_progress(instance: Any, task: Task) -> None:
    instance.state = task.state
    instance.try_number = task.try_number
    instance.start_date = task.started_at
    instance.end_date = task.ended_at
    instance.duration = (task.ended_at - task.started_at).total_seconds() if task.started_at and task.ended_at else None


def replace_xcoms(dag: Any, row: Any, tasks: list[Task], session: Session) -> None:
    indexes = defaultdict(list)
    for task in tasks:
        indexes[task.task_id].append(task.map_index)
    for task_id, map_indexes in indexes.items():
        for table in (release.XCom.__table__, TaskMap.__table__):
            of_task = (table.c.dag_id == row.dag_id, table.c.run_id == row.run_id, table.c.task_id == task_id)
            session.execute(delete(table).where(*of_task, table.c.map_index.in_(map_indexes)))
    if not release.has_plain_xcoms():
        return
    xcoms = [
        {**names_of(row, task), "dag_run_id": row.id, "key": key, "value": release.xcom_to_column(value)}
        for task in tasks
        for key, value in task.xcoms.items()
    ]
    task_maps = [{**names_of(row, task), **size} for task in tasks if (size := expansion_size(dag, task))]
    for model, rows in ((release.XCom, xcoms), (TaskMap, task_maps)):
        if rows:
            session.execute(insert(model.__table__), rows)


def names_of(row: Any, task: Task) -> dict[str, Any]:
    return {"dag_id": row.dag_id, "run_id": row.run_id, "task_id": task.task_id, "map_index": task.map_index}


def expansion_size(dag: Any, task: Task) -> dict[str, Any] | None:
    """Returns what Airflow notes of a result over which other tasks may expand. A rerun of those needs it."""
    value = task.xcoms.get("return_value")
    if isinstance(value, dict) and "__classname__" in value:
        value = value.get("__data__")
    if not isinstance(value, list | dict) or not dag.has_task(task.task_id):
        return None
    if not any(child.get_needs_expansion() for child in dag.get_task(task.task_id).downstream_list):
        return None
    return {"length": len(value), "keys": list(value) if isinstance(value, dict) else None}
