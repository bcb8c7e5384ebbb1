"""What the link does in its own way on Airflow 2, which calls assets datasets. `airflow3.py` explains each name."""

import json
from datetime import datetime
from typing import Any

from airflow.configuration import conf
from airflow.datasets import Dataset
from airflow.datasets.manager import dataset_manager
from airflow.models import DagModel, DagRun, TaskInstance, dataset
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import clear_task_instances
from airflow.models.xcom import BaseXCom
from airflow.utils import timezone
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunType
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from .messages import Event, Run

NUMBER = 2

Asset = dataset.DatasetModel
Alias = dataset.DatasetAliasModel
AssetEvent = dataset.DatasetEvent
Queue = dataset.DatasetDagRunQueue
AssetReference = dataset.DagScheduleDatasetReference
AliasReference = dataset.DagScheduleDatasetAliasReference
XCom = BaseXCom
consumed = dataset.association_table

ASSET = "dataset"
ASSET_NAME = Asset.uri
ALIAS_ASSETS = Alias.datasets
ASSET_RUN_TYPE = DagRunType.DATASET_TRIGGERED
LOGICAL_DATE = DagRun.execution_date
RUN_AFTER = DagRun.execution_date
IS_ACTIVE = DagModel.is_active
XCOM_SIZE = func.length(XCom.value)

RUN_TYPES = {
    "scheduled": DagRunType.SCHEDULED,
    "backfill": DagRunType.BACKFILL_JOB,
    "manual": DagRunType.MANUAL,
    "dataset": ASSET_RUN_TYPE,
}


def dag_versions() -> Any:
    return select(SerializedDagModel.dag_id, SerializedDagModel.dag_hash)


def kind_of(row: Any) -> str:
    if row.run_type == DagRunType.SCHEDULED and DagRunType.from_run_id(row.run_id) == DagRunType.BACKFILL_JOB:
        # See `make_startable`.
        return "backfill"
    return next((kind for kind, run_type in RUN_TYPES.items() if run_type == row.run_type), "manual")


def logical_date_for(run: Run) -> datetime | None:
    return run.logical_date or run.run_after


def run_after_of(row: Any) -> datetime:
    is_timed = kind_of(row) in ("scheduled", "backfill")
    time: datetime = (is_timed and row.data_interval_end) or row.execution_date
    return time


def set_dates(row: Any, run: Run) -> None:
    row.execution_date = logical_date_for(run)
    # The scheduler crashes on an event whose producer's run has no interval.
    row.data_interval_start, row.data_interval_end = run.interval or (row.execution_date, row.execution_date)


def new_copy(dag: Any, run: Run, session: Session) -> Any:
    return DagRun(run.dag_id, run.run_id, run_type=RUN_TYPES[run.kind], external_trigger=run.kind == "manual")


def create_run(dag: Any, run: Run, session: Session) -> Any:
    logical_date = timezone.coerce_datetime(logical_date_for(run))
    return dag.create_dagrun(
        run_id=run.run_id,
        run_type=RUN_TYPES[run.kind],
        state=DagRunState.QUEUED,
        execution_date=logical_date,
        data_interval=run.interval or dag.timetable.infer_manual_data_interval(run_after=logical_date),
        conf=run.conf,
        external_trigger=run.kind == "manual",
        session=session,
    )


def make_startable(row: Any) -> None:
    """The scheduler leaves a backfill's runs to the command that made them, which does not exist for Pitot's."""
    if row.run_type == DagRunType.BACKFILL_JOB:
        row.run_type = DagRunType.SCHEDULED


def drop_deadlines(row: Any) -> None:
    """Airflow 2 has no deadlines."""


def add_missing_instances(dag: Any, row: Any, session: Session) -> None:
    row.dag = dag
    row.verify_integrity(session=session)


def new_instance(task: Any, row: Any, map_index: int) -> Any:
    return TaskInstance(task, run_id=row.run_id, map_index=map_index)


def clear(dag: Any, instances: list[Any], session: Session) -> None:
    clear_task_instances(instances, session, dag=dag)


def has_plain_xcoms() -> bool:
    is_pickled = conf.getboolean("core", "enable_xcom_pickling")
    return not is_pickled and conf.get("core", "xcom_backend", fallback="") in ("", "airflow.models.xcom.BaseXCom")


def xcom_from_column(stored: Any) -> Any:
    """Raises a ValueError for a value that was pickled before pickling was turned off."""
    return None if stored is None else json.loads(stored)


def xcom_to_column(value: Any) -> Any:
    return json.dumps(value).encode()


def plan_next_run(dag: Any, model: Any, last_run: Any, session: Session) -> None:
    model.calculate_dagrun_date_fields(dag, None if last_run is None else dag.get_run_data_interval(last_run))


def recount_active_runs(model: Any, session: Session) -> None:
    """Airflow 2 keeps no count."""


def find_asset(event: Event, session: Session) -> Any:
    matches = (session.scalar(select(Asset).where(Asset.uri == uri)) for uri in (event.name, event.uri) if uri)
    return next(filter(None, matches), None)


def new_asset(event: Event) -> Any:
    return Asset(uri=event.uri or event.name)


def register(asset: Any, event: Event, session: Session) -> Any:
    aliases = session.scalars(select(Alias).where(Alias.name.in_(event.aliases))).all()
    asset.aliases.extend([alias for alias in aliases if alias not in asset.aliases])
    return dataset_manager.register_dataset_change(
        dataset=Dataset(asset.uri), extra=event.extra, source_alias_names=event.aliases, session=session
    )


def watched_datasets(asset: Any) -> list[str]:
    """Airflow 2 has no watchers."""
    return []


def assets_by_reference(model: Any, session: Session) -> list[int]:
    """Airflow 2 has no references."""
    return []
