"""Airflow's DAGs, as its database describes them."""

from typing import Any

from airflow.models import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from . import release
from .messages import Json, Problem


class UnknownDag(Problem):
    def __init__(self, dag_id: str) -> None:
        super().__init__(404, f"Airflow has no DAG {dag_id}")


def find_model(dag_id: str, session: Session, *, lock: bool = False) -> Any:
    """Returns the DAG's row. While that is locked, no scheduler creates a run of the DAG."""
    query = select(DagModel).where(DagModel.dag_id == dag_id)
    # On PostgreSQL, this kind of lock lets tasks go on queueing events for the DAG.
    model = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if model is None:
        raise UnknownDag(dag_id)
    return model


def find_dag(dag_id: str, session: Session) -> Any:
    """Returns the DAG with its tasks and its timetable. No file is read for that."""
    if (serialized := SerializedDagModel.get(dag_id, session=session)) is None:
        raise UnknownDag(dag_id)
    serialized.load_op_links = False
    # Airflow 2 keeps a sub-DAG within its parent.
    parent = serialized.dag
    dag = next((one for one in [parent, *getattr(parent, "subdags", [])] if one.dag_id == dag_id), None)
    if dag is None:
        raise UnknownDag(dag_id)
    return dag


def active_dags(session: Session) -> list[Json]:
    versions = release.dag_versions().subquery()
    query = (
        select(DagModel.dag_id, DagModel.is_paused, versions.c.dag_hash)
        .join(versions, versions.c.dag_id == DagModel.dag_id)
        .where(release.IS_ACTIVE)
        .order_by(DagModel.dag_id)
    )
    rows = session.execute(query)
    return [{"dag_id": dag_id, "paused": bool(paused), "version": version} for dag_id, paused, version in rows]


def outline(dag: Any) -> Json:
    return {"tasks": [task_outline(task) for task in dag.tasks]}


def task_outline(task: Any) -> Json:
    return {
        "task_id": task.task_id,
        "group": task.task_group.group_id if task.task_group else None,
        "upstream": sorted(task.upstream_task_ids),
        "mapped": bool(task.get_needs_expansion()),
    }
