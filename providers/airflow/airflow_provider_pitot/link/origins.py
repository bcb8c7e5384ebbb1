"""Tells which of Airflow's events have come from Pitot.

An event that the link posts gets an entry in Airflow's audit log, which `airflow db clean` prunes with the events.
The entry has no DAG. Its task is Pitot's store, its run is Pitot's number of the event, and its map index is Airflow's
id of the event, because the log has an index on those columns. An event from the provider's watcher shows that itself.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from airflow.models.log import Log
from sqlalchemy import select
from sqlalchemy.orm import Session

from ..positions import digest
from .messages import Event

POSTED = "pitot.event"
NUMBERS_PER_QUERY = 1000


def store_label(store: str) -> str:
    return f"pitot.{digest(store)}"


def note_posted(store: str, posted: Event, row: Any, session: Session) -> None:
    entry = Log(POSTED, owner="pitot", extra=json.dumps({"asset": posted.name, "seq": posted.seq}))
    entry.dttm = row.timestamp
    entry.task_id = store_label(store)
    entry.run_id = str(posted.seq)
    entry.map_index = row.id
    session.add(entry)


def posted_ids(store: str, seqs: Sequence[int], session: Session) -> dict[int, int]:
    """Returns Airflow's id for each of these numbers of Pitot's whose event has been posted."""
    ids = {}
    entries = select(Log.run_id, Log.map_index).where(Log.dag_id.is_(None), Log.task_id == store_label(store))
    for start in range(0, len(seqs), NUMBERS_PER_QUERY):
        numbers = [str(seq) for seq in seqs[start : start + NUMBERS_PER_QUERY]]
        ids.update({int(seq): event_id for seq, event_id in session.execute(entries.where(Log.run_id.in_(numbers)))})
    return ids


def watcher_payload(event: Any) -> dict[str, Any] | None:
    """Returns Pitot's event, if the provider's watcher has made this event of it."""
    extra = event.extra
    payload = extra.get("payload") if isinstance(extra, dict) and extra.get("from_trigger") else None
    return payload if isinstance(payload, dict) and {"seq", "dataset", "stored_at"} <= payload.keys() else None


def not_from_pitot(events: Collection[Any], session: Session) -> list[Any]:
    if not events:
        return []
    times = [event.timestamp for event in events]
    entries = select(Log.map_index).where(Log.dttm.between(min(times), max(times)), Log.event == POSTED)
    posted = set(session.scalars(entries))
    return [event for event in events if event.id not in posted and watcher_payload(event) is None]
