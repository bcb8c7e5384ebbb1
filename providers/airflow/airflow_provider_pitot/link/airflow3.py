"""What the link does in its own way on Airflow 3. `airflow2.py` has the same names."""

import inspect
from datetime import datetime
from typing import Any

from airflow.assets.manager import asset_manager
from airflow.configuration import conf
from airflow.models import DagModel, DagRun, TaskInstance
from airflow.models import asset as asset_models
from airflow.models import dag as dag_models
from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import clear_task_instances
from airflow.models.xcom import XComModel
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from pendulum import instance as as_pendulum
from sqlalchemy import Text, and_, cast, func, or_, select
from sqlalchemy.orm import Session

from ..positions import TRIGGER_CLASS
from .messages import Event, Run, now

NUMBER = 3

Asset = asset_models.AssetModel
Alias = asset_models.AssetAliasModel
AssetEvent = asset_models.AssetEvent
Queue = asset_models.AssetDagRunQueue
AssetReference = asset_models.DagScheduleAssetReference
AliasReference = asset_models.DagScheduleAssetAliasReference
XCom = XComModel
# The table that says which runs have consumed which events.
consumed = asset_models.association_table

# The word for an asset in the names of columns and relationships.
ASSET = "asset"
ASSET_NAME = Asset.name
ALIAS_ASSETS = Alias.assets
ASSET_RUN_TYPE = DagRunType.ASSET_TRIGGERED
LOGICAL_DATE = DagRun.logical_date
# An asset-triggered run consumes the events that are later than this date of the run before it.
RUN_AFTER = DagRun.run_after
IS_ACTIVE = ~DagModel.is_stale
XCOM_SIZE = func.length(cast(XCom.value, Text))

RUN_TYPES = {
    "scheduled": (DagRunType.SCHEDULED, DagRunTriggeredByType.TIMETABLE),
    "backfill": (DagRunType.BACKFILL_JOB, DagRunTriggeredByType.BACKFILL),
    "manual": (DagRunType.MANUAL, DagRunTriggeredByType.REST_API),
    "dataset": (ASSET_RUN_TYPE, DagRunTriggeredByType.ASSET),
}
KINDS = {run_type.value: kind for kind, (run_type, _) in RUN_TYPES.items()}
# Partitions came with Airflow 3.2.
HAS_PARTITIONS = hasattr(DagRun, "partition_key")
LONGEST_PARTITION = 250


def dag_versions() -> Any:
    """Returns the query for each DAG's `dag_id`, and the `dag_hash` of its latest structure."""
    number = func.max(DagVersion.version_number).label("number")
    latest = select(DagVersion.dag_id, number).group_by(DagVersion.dag_id).subquery()
    return (
        select(SerializedDagModel.dag_id, SerializedDagModel.dag_hash)
        .join(DagVersion, DagVersion.id == SerializedDagModel.dag_version_id)
        .join(latest, and_(latest.c.dag_id == DagVersion.dag_id, latest.c.number == DagVersion.version_number))
    )


def kind_of(row: Any) -> str:
    return KINDS.get(str(row.run_type), "manual")


def logical_date_for(run: Run) -> datetime | None:
    """Returns the logical date that Airflow's row for the run gets."""
    return run.logical_date


def run_after_of(row: Any) -> datetime:
    time: datetime = row.run_after
    return time


def set_dates(row: Any, run: Run) -> None:
    row.logical_date = run.logical_date
    row.run_after = run.run_after
    row.data_interval_start, row.data_interval_end = (run.logical_date and run.interval) or (None, None)


def type_and_partition(dag: Any, run: Run) -> dict[str, Any]:
    run_type, triggered_by = RUN_TYPES[run.kind]
    # Later releases have several types of manual run, and reserve a prefix of the id for each.
    if run.kind == "manual" and (type_of_id := DagRunType.from_run_id(run.run_id)).value not in KINDS:
        run_type = type_of_id
    fields = {"run_type": run_type, "triggered_by": triggered_by}
    timetable = dag.timetable
    # Any other DAG would start its schedule anew after a run that has a partition.
    if getattr(timetable, "partitioned", False) or getattr(timetable, "partitioned_at_runtime", False):
        fields["partition_key"] = run.partition
        if hasattr(timetable, "resolve_partition_date"):
            fields["partition_date"] = timetable.resolve_partition_date(run.partition)
    return fields


def new_copy(dag: Any, run: Run, session: Session) -> Any:
    """Returns a row for a run that Pitot executes. Unlike `create_run`, this checks no params and sets no deadlines."""
    row = DagRun(run.dag_id, run.run_id, **type_and_partition(dag, run))
    row.created_dag_version_id = DagVersion.get_latest_version(run.dag_id, session=session).id
    return row


def create_run(dag: Any, run: Run, session: Session) -> Any:
    """Creates a queued run, as a trigger does."""
    interval = None
    if run.logical_date is not None:
        interval = run.interval or dag.timetable.infer_manual_data_interval(run_after=as_pendulum(run.logical_date))
    return dag.create_dagrun(
        run_id=run.run_id,
        state=DagRunState.QUEUED,
        logical_date=run.logical_date,
        data_interval=interval,
        run_after=run.run_after,
        conf=run.conf,
        session=session,
        **type_and_partition(dag, run),
    )


def make_startable(row: Any) -> None:
    """Makes sure that the scheduler will start a queued run. Airflow 3's starts every type of run."""


def drop_deadlines(row: Any) -> None:
    """Removes the coming deadlines of a run that was requested in Airflow, since Pitot now watches them."""
    if hasattr(row, "deadlines"):
        row.deadlines = [deadline for deadline in row.deadlines if deadline.deadline_time <= now()]


def add_missing_instances(dag: Any, row: Any, session: Session) -> None:
    row.dag = dag
    row.verify_integrity(session=session, dag_version_id=row.created_dag_version_id)


def new_instance(task: Any, row: Any, map_index: int) -> Any:
    return TaskInstance(task, run_id=row.run_id, map_index=map_index, dag_version_id=row.created_dag_version_id)


def clear(dag: Any, instances: list[Any], session: Session) -> None:
    clear_task_instances(instances, session)


def has_plain_xcoms() -> bool:
    """Returns whether the database holds XComs as JSON, and not as the references of a custom backend."""
    backend = conf.get("core", "xcom_backend", fallback="")
    return not backend or (backend.startswith(("airflow.sdk.", "airflow.models.")) and backend.endswith(".BaseXCom"))


def xcom_from_column(stored: Any) -> Any:
    return stored


def xcom_to_column(value: Any) -> Any:
    return value


def plan_next_run(dag: Any, model: Any, last_run: Any, session: Session) -> None:
    """Sets the DAG's next scheduled run to the one after `last_run`."""
    parameters = inspect.signature(model.calculate_dagrun_date_fields).parameters
    if "last_automated_dag_run" not in parameters:
        # Airflow 3.2 and 3.3 take the run, each under a name of its own.
        model.calculate_dagrun_date_fields(dag, **{list(parameters)[1]: last_run})
    elif last_run is None:
        model.calculate_dagrun_date_fields(dag, None)
    elif hasattr(dag_models, "get_run_data_interval"):
        model.calculate_dagrun_date_fields(dag, dag_models.get_run_data_interval(dag.timetable, last_run))
    else:
        model.calculate_dagrun_date_fields(dag, dag.get_run_data_interval(last_run))


def recount_active_runs(model: Any, session: Session) -> None:
    """Updates the flag by which Airflow 3.2 and later keep a DAG at its `max_active_runs` from getting more."""
    if hasattr(model, "exceeds_max_non_backfill"):
        counts = DagRun.active_runs_of_dags(dag_ids=[model.dag_id], exclude_backfill=True, session=session)
        model.exceeds_max_non_backfill = counts.get(model.dag_id, 0) >= model.max_active_runs


def find_asset(event: Event, session: Session) -> Any:
    """Finds an event's asset by its name, or else by its URI. Assets that no file has any more come last."""
    query = select(Asset).where(or_(Asset.name == event.name, Asset.uri == (event.uri or event.name)))
    matches = session.scalars(query).all()
    return min(matches, key=lambda asset: (not asset.active, asset.name != event.name, -asset.id), default=None)


def new_asset(event: Event) -> Any:
    return Asset(name=event.name, uri=event.uri or event.name, group="asset")


def register(asset: Any, event: Event, session: Session) -> Any:
    """Stores an event and queues the unpaused DAGs that wait for it. Returns the event's row."""
    has_partition = HAS_PARTITIONS and event.partition is not None and len(event.partition) <= LONGEST_PARTITION
    # An event with a partition starts only partitioned DAGs, so an asset that has none of those gets it without.
    is_wanted = (
        any(getattr(reference.dag, "timetable_partitioned", False) for reference in asset.scheduled_dags)
        if has_partition
        else False
    )
    partition = {"partition_key": event.partition} if is_wanted else {}
    return asset_manager.register_asset_change(
        asset=asset, extra=event.extra, source_alias_names=event.aliases, session=session, **partition
    )


def watched_datasets(asset: Any) -> list[str]:
    """Returns the datasets of Pitot's whose events the asset gets from the provider's watcher."""
    return [trigger.kwargs["dataset"] for trigger in asset.triggers if trigger.classpath == TRIGGER_CLASS]


def assets_by_reference(model: Any, session: Session) -> list[int]:
    """Returns the ids of the assets that the DAG's schedule names by `Asset.ref`."""
    names = [reference.name for reference in model.schedule_asset_name_references]
    uris = [reference.uri for reference in model.schedule_asset_uri_references]
    query = select(Asset.id).where(or_(Asset.name.in_(names), Asset.uri.in_(uris)), Asset.active.has())
    return list(session.scalars(query))
