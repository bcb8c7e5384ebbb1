"""Airflow's runs and events, in the form that Pitot reads."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from airflow.models import TaskInstance
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from .._shared import xcoms as forms
from . import release
from .messages import Json, plain, plain_object, time_text

XCOM_BYTES = 4 * 1024
XCOM_BYTES_PER_RUN = 256 * 1024

InstanceKey = tuple[str, int]


def json_size(value: Any) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="replace"))


def queued_at(row: Any) -> datetime:
    """Returns when a run was last asked for. Airflow leaves that out for a run that was never queued."""
    time: datetime = row.queued_at or row.start_date or release.run_after_of(row)
    return time


def dates_of(row: Any) -> Json:
    """Returns a run's logical date and interval."""
    interval = None
    if row is not None and row.data_interval_start and row.data_interval_end:
        interval = {"start": time_text(row.data_interval_start), "end": time_text(row.data_interval_end)}
    return {"logical_date": time_text(getattr(row, release.LOGICAL_DATE.key, None)), "interval": interval}


def run_json(row: Any, session: Session) -> Json:
    consumed = release.consumed.c
    event_ids = select(consumed.event_id).where(consumed.dag_run_id == row.id).order_by(consumed.event_id)
    return {
        "dag_id": row.dag_id,
        "run_id": row.run_id,
        "kind": release.kind_of(row),
        "state": str(row.state or "queued"),
        **dates_of(row),
        "run_after": time_text(release.run_after_of(row)),
        "partition": getattr(row, "partition_key", None),
        "conf": plain_object(row.conf),
        "queued_at": time_text(queued_at(row)),
        "started_at": time_text(row.start_date),
        "ended_at": time_text(row.end_date),
        "tasks": tasks_json(row, session),
        "events": [{"id": event_id} for event_id in session.scalars(event_ids)],
    }


def tasks_json(row: Any, session: Session) -> list[Json]:
    xcoms = small_xcoms(row, session)
    columns = ["task_id", "map_index", "state", "try_number", "start_date", "end_date"]
    query = (
        select(*(getattr(TaskInstance, name) for name in columns))
        .where(TaskInstance.dag_id == row.dag_id, TaskInstance.run_id == row.run_id)
        .order_by(TaskInstance.task_id, TaskInstance.map_index)
    )
    return [
        {
            "task_id": instance.task_id,
            "map_index": instance.map_index,
            "state": instance.state,
            "try_number": instance.try_number or 0,
            "started_at": time_text(instance.start_date),
            "ended_at": time_text(instance.end_date),
            "xcoms": xcoms.get((instance.task_id, instance.map_index), {}),
        }
        for instance in session.execute(query)
    ]


def small_xcoms(row: Any, session: Session) -> dict[InstanceKey, Json]:
    """Returns the XComs that fit the limits. The smallest come first, so that a branch's decision is among them."""
    xcoms: dict[InstanceKey, Json] = defaultdict(dict)
    if not release.has_plain_xcoms():
        return xcoms
    xcom = release.XCom
    query = (
        select(xcom.task_id, xcom.map_index, xcom.key, xcom.value)
        # The database counts spaces and escapes too.
        .where(xcom.dag_run_id == row.id, release.XCOM_SIZE <= 3 * XCOM_BYTES)
        .order_by(release.XCOM_SIZE, xcom.task_id, xcom.map_index, xcom.key)
        .execution_options(yield_per=1000)
    )
    room = XCOM_BYTES_PER_RUN
    rows = session.execute(query)
    for instance, key, value in readable_xcoms(rows):
        room -= len(key) + json_size(value)
        if room < 0:
            break
        xcoms[instance][key] = value
    rows.close()
    return xcoms


def readable_xcoms(rows: Iterable[Any]) -> Iterator[tuple[InstanceKey, str, Any]]:
    """Yields the values as Pitot stores them. It leaves out one that is too large, or that strict JSON would change."""
    for task_id, map_index, key, stored in rows:
        try:
            value = release.xcom_from_column(stored)
            simple = forms.plain(value)
        except (ValueError, TypeError, LookupError, ImportError, AttributeError, RecursionError):
            continue
        if plain(value) == value and json_size(value) <= XCOM_BYTES:
            yield (task_id, map_index), key, forms.stored(value, simple)


def select_events() -> Any:
    """Returns a query for events that also loads what `event_json` needs. An event whose asset is gone is left out."""
    event = release.AssetEvent
    related = [getattr(event, release.ASSET), event.source_aliases, event.source_dag_run]
    query = select(event).where(asset_id(event).in_(select(release.Asset.id)))
    return query.options(*map(selectinload, related))


def asset_id(row: Any) -> Any:
    """Returns the asset's id in a row, or that column of a model."""
    return getattr(row, f"{release.ASSET}_id")


def event_json(event: Any) -> Json:
    asset = getattr(event, release.ASSET)
    producer = None
    if event.source_dag_id and event.source_run_id and event.source_task_id:
        producer = {
            "dag_id": event.source_dag_id,
            "run_id": event.source_run_id,
            "task_id": event.source_task_id,
            "map_index": -1 if event.source_map_index is None else event.source_map_index,
            **dates_of(event.source_dag_run),
        }
    return {
        "id": event.id,
        "name": getattr(asset, release.ASSET_NAME.key),
        "uri": asset.uri,
        "time": time_text(event.timestamp),
        "extra": plain_object(event.extra),
        "partition": getattr(event, "partition_key", None),
        "aliases": sorted(alias.name for alias in event.source_aliases),
        "producer": producer,
    }
