"""The routes that only read: what has changed since a time, and the recent runs of one DAG."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any

from airflow.models import DagRun, TaskInstance
from airflow.models.log import Log
from sqlalchemy import and_, case, func, or_, select
from sqlalchemy.orm import Session

from . import dags, origins, reading, release
from .messages import UNFINISHED_RUN_STATES, Fields, Json, now, time_text

RUNS_PER_PAGE = 100
EVENTS_PER_PAGE = 1000
BYTES_PER_PAGE = 8 * 1024 * 1024
RUNS_PER_QUERY = 500
MOST_LATEST_RUNS = 100_000


@dataclass
class Page:
    """A page of runs or of events. The next page starts after `last_id`."""

    last_id: int
    items: list[Json] = field(default_factory=list)
    size: int = 0
    has_more: bool = False

    def add(self, item: Json) -> None:
        self.items.append(item)
        self.size += reading.json_size(item)


def changes(request: Fields, session: Session) -> Json:
    began = now()
    since = request.optional_time("since")
    after_run = request.optional("after_run", int)
    after_event = request.optional("after_event", int)
    runs = Page(after_run or 0)
    events = Page(after_event or 0)
    if since is not None:
        # An event is committed with the end of its task, so with this order its producer's run is never missing.
        fill_with_events(events, since, session)
        fill_with_runs(runs, changed_runs(since, runs.last_id, session), session)
    if runs.has_more:
        # The events wait for the last page of runs, for the same reason.
        events = Page(after_event or 0)
    more = {"after_run": runs.last_id, "after_event": events.last_id}
    is_first_page = after_run is None and after_event is None
    return {
        "now": time_text(began),
        "release": release.NUMBER,
        "dags": dags.active_dags(session) if is_first_page else [],
        "assets": asset_names(session) if is_first_page else [],
        "runs": runs.items,
        "events": events.items,
        "more": more if runs.has_more or events.has_more else None,
    }


def asset_names(session: Session) -> list[str]:
    """Returns the names and URIs of Airflow's assets, and the names of its aliases. Pitot posts only their events."""
    columns = [release.ASSET_NAME, release.Asset.uri, release.Alias.name]
    return sorted({name for column in columns for name in session.scalars(select(column))})


def history(request: Fields, session: Session) -> Json:
    dag_id = request.get("dag_id", str)
    since = request.time("since")
    latest = request.get("latest", int)
    if not 0 <= latest <= MOST_LATEST_RUNS:
        raise request.invalid("latest", f"from 0 to {MOST_LATEST_RUNS}")
    runs = Page(request.optional("after_run", int) or 0)
    dag = dags.find_dag(dag_id, session)
    all_runs = select(DagRun.id).where(DagRun.dag_id == dag_id)
    newest_first = all_runs.order_by(func.coalesce(release.LOGICAL_DATE, release.RUN_AFTER).desc())
    queries = [
        all_runs.where(or_(DagRun.state.in_(UNFINISHED_RUN_STATES), DagRun.end_date >= since)),
        newest_first.limit(latest),
        newest_first.where(DagRun.run_type == "scheduled").limit(1),
    ]
    ids = {run_id for query in queries for run_id in session.scalars(query) if run_id > runs.last_id}
    fill_with_runs(runs, sorted(ids), session)
    more = {"after_run": runs.last_id} if runs.has_more else None
    return {"dag": dags.outline(dag), "runs": runs.items, "more": more}


def fill_with_runs(page: Page, ids: Iterable[int], session: Session) -> None:
    first_ids = list(islice(ids, RUNS_PER_PAGE + 1))
    rows = {row.id: row for row in session.scalars(select(DagRun).where(DagRun.id.in_(first_ids)))}
    for count, run_id in enumerate(first_ids):
        if count == RUNS_PER_PAGE or page.size >= BYTES_PER_PAGE:
            page.has_more = True
            return
        page.last_id = run_id
        # The run may have been deleted meanwhile.
        if run_id in rows:
            page.add(reading.run_json(rows[run_id], session))


def fill_with_events(page: Page, since: datetime, session: Session) -> None:
    query = events_since(since).where(release.AssetEvent.id > page.last_id).limit(EVENTS_PER_PAGE + 1)
    events = session.scalars(query).all()
    own = set(origins.not_from_pitot(events, session))
    for count, event in enumerate(events):
        if count == EVENTS_PER_PAGE or page.size >= BYTES_PER_PAGE:
            page.has_more = True
            return
        page.last_id = event.id
        if event in own:
            page.add(reading.event_json(event))


def events_since(since: datetime) -> Any:
    return reading.select_events().where(release.AssetEvent.timestamp >= since).order_by(release.AssetEvent.id)


def changed_runs(since: datetime, after: int, session: Session) -> Iterator[int]:
    """Yields the ids of the runs that have changed, or whose task instances have, in order.

    No index holds the time of a change. So this reads the table of runs once, and looks at the task instances of only
    those runs in which they can have changed.
    """
    # The scheduler touches a running run in each of its loops, so that alone is no change.
    is_news = or_(DagRun.state != "running", DagRun.start_date >= since, DagRun.queued_at >= since)
    has_changed = case((and_(DagRun.updated_at >= since, is_news), 1), else_=0)
    is_recent = or_(DagRun.updated_at >= since, DagRun.state.in_(UNFINISHED_RUN_STATES))
    recent = session.execute(select(DagRun.id, has_changed).where(is_recent, DagRun.id > after)).all()
    changed = {run_id for run_id, is_changed in recent if is_changed}
    candidates = sorted({run_id for run_id, _ in recent} | audited_runs(since, after, session))
    is_of_run = and_(TaskInstance.dag_id == DagRun.dag_id, TaskInstance.run_id == DagRun.run_id)
    # With EXISTS in place of this subquery, PostgreSQL may choose to read all task instances.
    last_change = select(func.max(TaskInstance.updated_at)).where(is_of_run).scalar_subquery()
    for start in range(0, len(candidates), RUNS_PER_QUERY):
        ids = candidates[start : start + RUNS_PER_QUERY]
        unsure = [run_id for run_id in ids if run_id not in changed]
        changed.update(session.scalars(select(DagRun.id).where(DagRun.id.in_(unsure), last_change >= since)))
        yield from (run_id for run_id in ids if run_id in changed)


def audited_runs(since: datetime, after: int, session: Session) -> set[int]:
    """Returns the runs in which, by the audit log, a task may have changed after the run had ended."""
    is_mark = or_(
        and_(Log.event.like("%task%instance%"), Log.event.not_like("%clear%")),
        # Airflow 2's page logs a mark under the same names as a task logs its end, but with the form's fields.
        and_(Log.event.in_(["success", "failed"]), Log.extra.is_not(None)),
    )
    runs = select(DagRun.id).where(DagRun.id > after)
    named = runs.join(Log, and_(Log.dag_id == DagRun.dag_id, Log.run_id == DagRun.run_id)).where(Log.dttm >= since)
    # A mark may extend to the DAG's past and future runs.
    marked_dags = session.scalars(select(Log.dag_id).where(Log.dttm >= since, is_mark).distinct()).all()
    return {*session.scalars(named.distinct()), *session.scalars(runs.where(DagRun.dag_id.in_(marked_dags)))}
