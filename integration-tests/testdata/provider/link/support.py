"""What the tests share: calls of the link's routes, sample runs, and steps of Airflow's scheduler."""

import json
from datetime import datetime, timedelta, timezone

from airflow.cli import cli_parser
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models import DagRun
from airflow.utils.session import create_session
from airflow_provider_pitot.link import messages, moving, release, routes
from airflow_provider_pitot.link.messages import now, time_text
from sqlalchemy import select, update

ON_3 = release.NUMBER == 3
START = datetime(2024, 1, 1, tzinfo=timezone.utc)
BEGAN = time_text(now())
moving.EVENT_COMMIT_SECONDS = 0


def parse_dags():
    arguments = cli_parser.get_parser().parse_args(["dags", "reserialize"])
    arguments.func(arguments)


def call(route, **request):
    return json.loads(routes.answer(route, json.dumps(request).encode()))


def day(number, seconds=0):
    return time_text(START + timedelta(days=number, seconds=seconds))


def task(task_id="work", state="success", map_index=-1, **xcoms):
    times = {"started_at": state and day(9, 1.5), "ended_at": state and day(9, 2.25)}
    return {"task_id": task_id, "map_index": map_index, "state": state, "try_number": 1, **times, "xcoms": xcoms}


def run(dag_id, number, kind="manual", state="success", **fields):
    is_finished = state in ("success", "failed")
    return {
        "dag_id": dag_id,
        "run_id": f"{kind}__{number}",
        "kind": kind,
        "state": state,
        "logical_date": day(number),
        "interval": {"start": day(number), "end": day(number + 1)},
        "run_after": day(number + 1 if kind in ("scheduled", "backfill") else number),
        "partition": None,
        "conf": {},
        "queued_at": day(9, 0.000123),
        "started_at": day(9, 1) if is_finished else None,
        "ended_at": day(9, 3) if is_finished else None,
        "tasks": [task()] if is_finished else [],
        "events": [],
        **fields,
    }


def asset_run(dag_id, events, **fields):
    """Returns a run that Pitot has started a second ago. So it is older than Airflow's rows of its events."""
    date = time_text(now() - timedelta(seconds=1))
    dates = {
        "logical_date": None if ON_3 else date,
        "interval": None,
        "run_after": date,
        "started_at": time_text(now()),
    }
    return run(dag_id, 0, "dataset", events=events, **dates, **fields)


def write(*runs, request=False):
    """Returns the reasons for the runs that are refused."""
    refused = call("runs", store="store", runs=[{**one, "request": request} for one in runs])["refused"]
    return [one["reason"] for one in refused]


def runs_of(dag_id):
    return call("history", dag_id=dag_id, since=day(0), latest=0)["runs"]


def run_named(dag_id, run_id):
    return next((one for one in runs_of(dag_id) if one["run_id"] == run_id), None)


def post(*events):
    call("events", store="store", events=[{"seq": seq, "name": name, **more} for seq, name, more in events])


def emit(name, **extra):
    """Stores an event as one of Airflow's own tasks does, and returns its id."""
    event = messages.Event(0, name, None, extra, None, [], None)
    with create_session() as session:
        return release.register(release.find_asset(event, session), event, session).id


def stop(dag_id, since=BEGAN):
    return call("stop", dag_id=dag_id, since=since, read_since=since)


def resume(dag_id, since=BEGAN):
    call("resume", dag_id=dag_id, since=since)


def schedule(starts_runs=True):
    """Has the scheduler create the runs that are due, and start those that may start."""
    scheduler = SchedulerJobRunner(Job())
    scheduler.job.id = 1
    with create_session() as session:
        scheduler._create_dagruns_for_dags(session, session)
        if starts_runs:
            scheduler._start_queued_dagruns(session)


def execute(statement):
    with create_session() as session:
        session.execute(statement.execution_options(synchronize_session=False))


def rows(query):
    with create_session() as session:
        return session.execute(query).all()


def finish_running(dag_id):
    is_running = (DagRun.dag_id == dag_id, DagRun.state == "running")
    execute(update(DagRun.__table__).where(*is_running).values(state="success", end_date=now()))


def extras_consumed(one):
    ids = [event["id"] for event in one["events"]]
    event = release.AssetEvent
    return [extra for (extra,) in rows(select(event.extra).where(event.id.in_(ids)).order_by(event.id))]


def mapped_tasks(last="success"):
    each = "outer.inner.each"
    empty_tuple = {"__plain__": [], "__typed__": {"__classname__": "builtins.tuple", "__data__": []}}
    return [
        task("items", return_value=[1, 2], typed=empty_tuple, none=None),
        task(each, map_index=0, return_value='{"text": "é"}'),
        task(each, last, map_index=1),
    ]
