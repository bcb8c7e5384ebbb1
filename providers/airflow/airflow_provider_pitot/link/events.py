"""The route that gives Airflow the events of Pitot."""

import logging
from datetime import datetime
from typing import Any

from airflow.models import Variable
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from ..positions import Position, variable_prefix
from . import origins, release
from .messages import Event, Fields, Json, now
from .reading import asset_id

log = logging.getLogger(__name__)


def post_events(request: Fields, session: Session) -> Json:
    began = now()
    store = request.get("store", str)
    events = sorted((Event.read(fields) for fields in request.objects("events")), key=lambda event: event.seq)
    assets = find_assets(events, session)
    ids = [asset.id for asset in assets.values()]
    # A repeat that overlaps the first request waits here, and then finds what the first has posted.
    locking = select(release.Asset.id).where(release.Asset.id.in_(ids)).order_by(release.Asset.id)
    session.execute(locking.with_for_update(key_share=True)).all()
    posted = set(origins.posted_ids(store, [event.seq for event in events], session))
    last_seqs = {}
    for event in events:
        asset = assets.get((event.name, event.uri))
        if asset is None or event.seq in posted or event.name in release.watched_datasets(asset):
            continue
        register(store, event, asset, session)
        posted.add(event.seq)
        last_seqs[event.name] = event.seq
    for dataset, seq in last_seqs.items():
        move_idle_watchers(dataset, seq, session)
    extend_new_queue_entries(ids, began, session)
    return {}


def find_assets(events: list[Event], session: Session) -> dict[tuple[str, str | None], Any]:
    """Returns the assets that Airflow knows, by the name and the URI that the events give."""
    # Of several events for an asset, one through an alias is asked, since that may add the asset.
    distinct = {(event.name, event.uri): event for event in sorted(events, key=lambda event: bool(event.aliases))}
    assets = {key: release.find_asset(event, session) or add_asset(event, session) for key, event in distinct.items()}
    return {key: asset for key, asset in assets.items() if asset is not None}


def add_asset(event: Event, session: Session) -> Any:
    """Adds the asset of an event that has come through an alias that Airflow knows, as a task there would."""
    if not event.aliases or not session.scalar(select(release.Alias.id).where(release.Alias.name.in_(event.aliases))):
        return None
    try:
        asset = release.new_asset(event)
    except ValueError as error:
        log.warning("Pitot's event %s is skipped, since Airflow refuses its asset: %s", event.seq, error)
        return None
    session.add(asset)
    session.flush()
    return asset


def register(store: str, event: Event, asset: Any, session: Session) -> None:
    # A custom asset manager may decline an event.
    if (row := release.register(asset, event, session)) is None:
        return
    if (producer := event.producer) is not None:
        row.source_dag_id = producer.dag_id
        row.source_run_id = producer.run_id
        row.source_task_id = producer.task_id
        row.source_map_index = producer.map_index
    session.flush()
    origins.note_posted(store, event, row, session)


def move_idle_watchers(dataset: str, seq: int, session: Session) -> None:
    """Airflow stops a watcher while its DAGs are paused. When it starts again, it must not repeat the posted events."""
    is_position = Variable.key.startswith(variable_prefix(dataset), autoescape=True)
    for variable in session.scalars(select(Variable).where(is_position)):
        variable.val = Position(seq, None).to_text()


def extend_new_queue_entries(asset_ids: list[int], began: datetime, session: Session) -> None:
    """A run consumes no event that is later than its queue entries, and only an asset's first event makes an entry."""
    queue = release.Queue
    new_entries = update(queue).where(asset_id(queue).in_(asset_ids), queue.created_at >= began)
    session.execute(new_entries.values(created_at=now()).execution_options(synchronize_session=False))
