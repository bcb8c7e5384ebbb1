"""The events that a partitioned DAG is owed. Such DAGs came with Airflow 3.2."""

import inspect
from datetime import datetime
from typing import Any

from airflow.assets.manager import asset_manager
from airflow.models import DagRun
from airflow.models import asset as asset_models
from sqlalchemy import and_, delete, or_, select
from sqlalchemy.orm import Session

from . import release
from .inbox import Inbox


class PartitionedInbox(Inbox):
    """Airflow keeps a pending run for each partition, with a list of the events that it has so far."""

    def __init__(self, model: Any, session: Session) -> None:
        super().__init__(model, session)
        self.runs = asset_models.AssetPartitionDagRun
        self.entries = asset_models.PartitionedAssetKeyLog
        self.is_pending = and_(self.runs.target_dag_id == model.dag_id, self.runs.created_dag_run_id.is_(None))
        self.is_of_pending = self.entries.asset_partition_dag_run_id.in_(select(self.runs.id).where(self.is_pending))

    def owed(self, since: datetime) -> list[Any]:
        event = release.AssetEvent
        is_queued = event.id.in_(select(self.entries.asset_event_id).where(self.is_of_pending))
        conditions = [
            event.partition_key.is_not(None),
            or_(is_queued, event.timestamp >= since),
            ~event.created_dagruns.any(DagRun.dag_id == self.model.dag_id),
        ]
        owed = [one for asset in self.sources() for one in self.newest_events(asset, *conditions)]
        return sorted(owed, key=lambda one: one.id)

    def empty(self) -> None:
        for statement in (delete(self.entries).where(self.is_of_pending), delete(self.runs).where(self.is_pending)):
            self.session.execute(statement.execution_options(synchronize_session=False))

    def queue(self, events: list[Any]) -> None:
        queue_runs = asset_manager._queue_dagruns
        unused = {"task_instance", "partition_date"} & inspect.signature(queue_runs).parameters.keys()
        queued = set(self.session.scalars(select(self.entries.asset_event_id).where(self.is_of_pending)))
        for event in events:
            if event.id not in queued:
                details = {"asset_id": event.asset_id, "partition_key": event.partition_key, **dict.fromkeys(unused)}
                queue_runs(dags_to_queue={self.model}, event=event, session=self.session, **details)
