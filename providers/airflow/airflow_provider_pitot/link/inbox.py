"""The events that one DAG is owed, and Airflow's queue of them."""

from datetime import datetime
from typing import Any

from airflow.models import DagRun
from sqlalchemy import and_, delete, func, select
from sqlalchemy.orm import Session

from ..positions import parse_time
from . import origins, release
from .messages import now
from .reading import asset_id, select_events

# Of the events that one asset owes a DAG, only this many of the newest count.
MOST_OWED = 10_000


def inbox_of(model: Any, session: Session) -> "Inbox":
    if getattr(model, "timetable_partitioned", False):
        from .partitioned_inbox import PartitionedInbox

        return PartitionedInbox(model, session)
    return Inbox(model, session)


class Inbox:
    """Airflow queues assets, and not events. A run consumes all events since the date of the run before."""

    def __init__(self, model: Any, session: Session) -> None:
        self.model = model
        self.session = session
        self.is_asset_run = and_(DagRun.dag_id == model.dag_id, DagRun.run_type == release.ASSET_RUN_TYPE)
        self.is_in_queue = release.Queue.target_dag_id == model.dag_id

    def sources(self) -> dict[int, list[Any]]:
        """Returns the ids of the DAG's assets, each with the conditions under which its events are for the DAG."""
        event = release.AssetEvent
        reference = release.AliasReference
        is_own_alias = release.Alias.id.in_(select(reference.alias_id).where(reference.dag_id == self.model.dag_id))
        in_aliases = select(release.Asset.id).select_from(release.Alias).join(release.ALIAS_ASSETS).where(is_own_alias)
        direct = select(asset_id(release.AssetReference)).where(release.AssetReference.dag_id == self.model.dag_id)
        # The scheduler's runs may not list the events that came by an alias or a reference, so their dates must tell.
        last_date = select(func.max(release.RUN_AFTER)).where(self.is_asset_run, DagRun.creating_job_id.is_not(None))
        is_later = [event.timestamp > date] if (date := self.session.scalar(last_date)) else []
        return {
            **{one: [*is_later, event.source_aliases.any(is_own_alias)] for one in self.session.scalars(in_aliases)},
            **{one: is_later for one in release.assets_by_reference(self.model, self.session)},
            **{one: [] for one in self.session.scalars(direct)},
        }

    def consumed(self, *columns: Any) -> Any:
        """Returns a query over the events that the DAG's runs have consumed."""
        link = release.consumed
        query = select(*columns).select_from(DagRun).join(link, link.c.dag_run_id == DagRun.id)
        query = query.join(release.AssetEvent, release.AssetEvent.id == link.c.event_id)
        return query.where(DagRun.dag_id == self.model.dag_id)

    def queued_assets(self) -> set[int]:
        return set(self.session.scalars(select(asset_id(release.Queue)).where(self.is_in_queue)))

    def owed(self, since: datetime) -> list[Any]:
        """Returns the events that the DAG's next run would consume, oldest first.

        Airflow queues nothing for a paused DAG. Such events count from `since` on, when the DAG began to move.
        """
        event = release.AssetEvent
        last_consumed = self.consumed(asset_id(event), func.max(event.id)).group_by(asset_id(event))
        last_ids = {asset: last_id for asset, last_id in self.session.execute(last_consumed)}
        queued = self.queued_assets()
        owed = []
        for asset, conditions in self.sources().items():
            is_recent = [] if asset in queued else [event.timestamp >= since]
            owed += self.newest_events(asset, event.id > last_ids.get(asset, 0), *is_recent, *conditions)
        return sorted(owed, key=lambda one: one.id)

    def newest_events(self, asset: int, *conditions: Any) -> list[Any]:
        query = select_events().where(asset_id(release.AssetEvent) == asset, *conditions)
        return list(self.session.scalars(query.order_by(release.AssetEvent.id.desc()).limit(MOST_OWED)))

    def account_for_copies(self, since: datetime) -> None:
        """Makes the last run that Pitot has started on assets say what it has consumed, as Airflow's own runs do."""
        last = self.session.scalar(select(DagRun).where(self.is_asset_run).order_by(release.RUN_AFTER.desc()).limit(1))
        if last is None or last.creating_job_id is not None:
            return
        # The watcher's events cannot be named when a run is copied. A run in Pitot takes all events until it starts.
        for event in self.owed(since):
            payload = origins.watcher_payload(event)
            if payload is not None and parse_time(payload["stored_at"]) <= (last.start_date or now()):
                event.created_dagruns.append(last)
        self.session.flush()
        # An event reaches Airflow after Pitot has dated its run. The next run would then list that event again.
        newest = self.session.scalar(self.consumed(func.max(release.AssetEvent.timestamp)))
        if newest is not None and newest > getattr(last, release.RUN_AFTER.key):
            setattr(last, release.RUN_AFTER.key, newest)

    def rebuild(self, since: datetime) -> list[Any]:
        """Makes the queue hold just the events that are owed, and returns them."""
        owed = self.owed(since)
        self.empty()
        self.queue(owed)
        return owed

    def empty(self) -> None:
        self.session.execute(delete(release.Queue).where(self.is_in_queue).execution_options(synchronize_session=False))

    def queue(self, events: list[Any]) -> None:
        for asset in {asset_id(event) for event in events} - self.queued_assets():
            self.session.add(release.Queue(target_dag_id=self.model.dag_id, **{asset_id(release.Queue).key: asset}))
