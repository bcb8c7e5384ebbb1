"""The routes that stop a DAG in Airflow so that Pitot can take it over, and that let Airflow go on with it."""

import time
from datetime import datetime
from typing import Any

from airflow.configuration import conf
from airflow.models import DagRun
from airflow.models.log import Log
from sqlalchemy import select
from sqlalchemy.orm import Session

from . import changes, dags, origins, release
from .inbox import inbox_of
from .messages import Fields, Json
from .reading import event_json
from .transactions import begin_writing

# How long the transaction in which a task stores its events is expected to take at most.
EVENT_COMMIT_SECONDS = 1.0


def stop(request: Fields, session: Session) -> Json:
    """Pauses the DAG if none of its runs is running, since a pause would freeze them. Else it holds new runs back."""
    since = request.time("since")
    read_since = request.time("read_since")
    model = dags.find_model(request.get("dag_id", str), session, lock=True)
    # A scheduler that is starting a queued run holds that run's lock. So the next query sees the run as running.
    queued = queued_runs(model, session)
    is_running = (DagRun.dag_id == model.dag_id, DagRun.state == "running")
    if running := session.scalars(select(DagRun.run_id).where(*is_running).order_by(DagRun.id)).all():
        # The scheduler starts no run beyond this number. Each parse of the file restores it.
        model.max_active_runs = 0
        set_paused(model, False, session)
        return waiting_for(list(running))
    stop_holding_back(model, session)
    # Only Airflow has the events that its runs for assets have consumed, so Pitot cannot take those runs over.
    if for_assets := [row.run_id for row in queued if row.run_type == release.ASSET_RUN_TYPE]:
        set_paused(model, False, session)
        return waiting_for(for_assets)
    set_paused(model, True, session)
    # With this order, `owed` has seen each of `recent`. What it has seen besides is then added.
    recent = session.scalars(changes.events_since(read_since)).all()
    owed = inbox_of(model, session).owed(since)
    events = origins.not_from_pitot({*recent, *(event for event in owed if event.timestamp >= read_since)}, session)
    return {
        "stopped": True,
        "running": [],
        "owed": [event_json(event) for event in owed],
        "events": [event_json(event) for event in sorted(events, key=lambda event: event.id)],
    }


def waiting_for(run_ids: list[str]) -> Json:
    return {"stopped": False, "running": run_ids, "owed": [], "events": []}


def resume(request: Fields, session: Session) -> Json:
    """Unpauses the DAG, and queues the events that it is owed. It is owed them too if a person has unpaused it."""
    since = request.time("since")
    model = dags.find_model(request.get("dag_id", str), session, lock=True)
    stop_holding_back(model, session)
    for row in queued_runs(model, session):
        release.make_startable(row)
    if model.is_paused:
        release.plan_next_run(dags.find_dag(model.dag_id, session), model, last_timed_run(model, session), session)
    inbox = inbox_of(model, session)
    inbox.account_for_copies(since)
    owed = inbox.rebuild(since)
    set_paused(model, False, session)
    if inbox.sources():
        queue_late_events(model.dag_id, since, {event.id for event in owed}, session)
    return {}


def queue_late_events(dag_id: str, since: datetime, queued_ids: set[int], session: Session) -> None:
    """Commits the unpause, and then queues the events of tasks that still saw the DAG as paused.

    No lock can order those tasks and the unpause, since they take none when they look.
    """
    session.commit()
    time.sleep(EVENT_COMMIT_SECONDS)
    session.expunge_all()
    begin_writing(session)
    inbox = inbox_of(dags.find_model(dag_id, session, lock=True), session)
    inbox.queue([event for event in inbox.owed(since) if event.id not in queued_ids])


def queued_runs(model: Any, session: Session) -> list[Any]:
    """Returns the DAG's queued runs, locked."""
    query = select(DagRun).where(DagRun.dag_id == model.dag_id, DagRun.state == "queued")
    return list(session.scalars(query.with_for_update(key_share=True)))


def last_timed_run(model: Any, session: Session) -> Any:
    """Returns the run from which Airflow's schedule goes on. This is the one that each parse of the file picks."""
    date = DagRun.partition_date if getattr(model, "timetable_partitioned", False) else release.LOGICAL_DATE
    query = select(DagRun).where(DagRun.dag_id == model.dag_id, DagRun.run_type.in_(["scheduled", "backfill"]))
    return session.scalar(query.order_by(date.is_(None), date.desc(), release.RUN_AFTER.desc()).limit(1))


def stop_holding_back(model: Any, session: Session) -> None:
    if not model.max_active_runs:
        own_limit = dags.find_dag(model.dag_id, session).max_active_runs
        model.max_active_runs = conf.getint("core", "max_active_runs_per_dag") if own_limit is None else own_limit
    release.recount_active_runs(model, session)


def set_paused(model: Any, is_paused: bool, session: Session) -> None:
    if model.is_paused != is_paused:
        model.is_paused = is_paused
        session.add(Log("pitot.pause" if is_paused else "pitot.unpause", owner="pitot", dag_id=model.dag_id))
