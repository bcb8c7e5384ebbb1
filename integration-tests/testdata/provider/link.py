"""Plays Pitot's part against the provider's plugin, in one process, on the database of a migrated Airflow 2 or 3.

Runs are created and started by the scheduler's own methods. No task is executed. On Airflow 3, the connection
`pitot_real` must name a running Pitot.
"""

import asyncio
import base64
import http.server
import json
import os
import queue
import threading
import time
import unittest
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = str(Path(__file__).resolve().parent / "link_dags")

from airflow.cli import cli_parser
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.listeners.listener import get_listener_manager
from airflow.models import DagModel, DagRun, TaskInstance, Variable
from airflow.models.log import Log
from airflow.models.taskmap import TaskMap
from airflow.utils.session import create_session
from airflow_provider_pitot import listener, positions
from airflow_provider_pitot.link import changes, messages, moving, release, routes
from airflow_provider_pitot.link.messages import Problem, now, time_text
from airflow_provider_pitot.plugin import PitotPlugin
from sqlalchemy import select, update

ON_3 = release.NUMBER == 3
START = datetime(2024, 1, 1, tzinfo=timezone.utc)
BEGAN = time_text(now())
moving.EVENT_COMMIT_SECONDS = 0


def setUpModule():
    parse_dags()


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


class Runs(unittest.TestCase):
    maxDiff = None

    def test_a_copy_reads_back_as_it_was_written(self):
        copy = run("mapped", 1, state="failed", tasks=mapped_tasks("failed"), conf={"rows": [1]})
        unfinished = {**copy, "state": "running", "ended_at": None, "tasks": mapped_tasks("deferred")}
        self.assertEqual(write(unfinished), [])
        self.assertEqual(
            run_named("mapped", "manual__1"), {**unfinished, "state": "queued", "tasks": mapped_tasks(None)}
        )
        for _ in range(2):
            self.assertEqual(write(copy), [])
            self.assertEqual(run_named("mapped", "manual__1"), copy)
        self.assertEqual(rows(select(TaskMap.length).where(TaskMap.run_id == "manual__1")), [(2,)])

        reasons = write(
            run("nobody", 1), {**copy, "run_id": "twin"}, {**run("mapped", 2), "run_id": "a b"}, run("mapped", 3)
        )
        self.assertEqual(reasons[0], "Airflow has no DAG nobody")
        self.assertIn("the run manual__1 has the logical date", reasons[1])
        self.assertIn("does not match", reasons[2])
        self.assertEqual(len(reasons), 3)
        self.assertIsNotNone(run_named("mapped", "manual__3"))
        write({"dag_id": "mapped", "run_id": "manual__3", "deleted": True})
        self.assertIsNone(run_named("mapped", "manual__3"))

    def test_large_xcoms_are_left_out(self):
        xcoms = {f"key{number}": "x" * 4000 for number in range(70)}
        write(run("mapped", 4, tasks=[task("items", small=1, large="x" * 5000, **xcoms)]))
        read = run_named("mapped", "manual__4")["tasks"][0]["xcoms"]
        self.assertEqual((len(read), "small" in read, "large" in read), (66, True, False))

    def test_a_request_creates_or_clears_once(self):
        request = run("mapped", 5, state="queued", interval=None, conf={"a": 1})
        self.assertEqual(write(request, request, request=True), [])
        created = run_named("mapped", "manual__5")
        self.assertEqual(
            (created["state"], created["conf"], created["queued_at"]), ("queued", {"a": 1}, day(9, 0.000123))
        )
        self.assertEqual([one["state"] for one in created["tasks"]], [None, None])
        self.assertIsNotNone(created["interval"])

        done = run("mapped", 5, tasks=mapped_tasks())
        write(done)
        write({**request, "tasks": mapped_tasks(None)}, request=True)
        self.assertEqual(run_named("mapped", "manual__5")["state"], "success")
        write({**request, "tasks": mapped_tasks(None), "queued_at": day(10)}, request=True)
        # The copy is older than the request, and so changes nothing.
        write(done)
        cleared = run_named("mapped", "manual__5")
        self.assertEqual((cleared["state"], cleared["queued_at"]), ("queued", day(10)))
        self.assertEqual([one["state"] for one in cleared["tasks"]], ["success", "success", None])
        write({**request, "queued_at": day(11)}, request=True)
        self.assertEqual([one["state"] for one in run_named("mapped", "manual__5")["tasks"]], [None, None, None])

    def test_changes_are_paged_and_include_a_mark_in_an_old_run(self):
        since = time_text(now())
        write(*(run("mapped", number, tasks=mapped_tasks()) for number in (6, 7, 8)))
        with mock.patch.object(changes, "RUNS_PER_PAGE", 2):
            first = call("changes", since=since)
            second = call("changes", since=since, **first["more"])
        self.assertEqual(
            [one["run_id"] for one in first["runs"] + second["runs"]], ["manual__6", "manual__7", "manual__8"]
        )
        self.assertIn({"dag_id": "mapped", "paused": True, "version": mock.ANY}, first["dags"])
        self.assertLessEqual({"orders", "exports"}, set(first["assets"]))
        self.assertEqual((second["dags"], second["assets"], second["more"]), ([], [], None))

        since = second["now"]
        self.assertEqual(call("changes", since=since)["runs"], [])
        execute(update(TaskInstance).where(TaskInstance.run_id == "manual__7").values(state="failed"))
        with create_session() as session:
            session.add(Log("patch_task_instance", dag_id="mapped", run_id="manual__8"))
        self.assertEqual([one["run_id"] for one in call("changes", since=since)["runs"]], ["manual__7"])

    def test_history_outlines_the_dag(self):
        outline = call("history", dag_id="mapped", since=BEGAN, latest=1)["dag"]["tasks"]
        expected = [
            {"task_id": "items", "group": None, "upstream": [], "mapped": False},
            {"task_id": "outer.inner.each", "group": "outer.inner", "upstream": ["items"], "mapped": True},
        ]
        self.assertCountEqual(outline, expected)
        with self.assertRaisesRegex(Problem, "no DAG nobody"):
            call("history", dag_id="nobody", since=BEGAN, latest=1)
        with self.assertRaisesRegex(Problem, "body.since must be"):
            call("history", dag_id="mapped", since="today", latest=1)


class Moving(unittest.TestCase):
    def test_each_interval_gets_one_run(self):
        resume("days")
        schedule()
        first = runs_of("days")[0]["run_id"]
        self.assertEqual(stop("days"), {"stopped": False, "running": [first], "owed": [], "events": []})
        write(run("days", 0, run_id=first, state="failed"), run("days", 7, state="running"))
        schedule()
        self.assertEqual([one["state"] for one in runs_of("days")], ["running", "queued"])
        finish_running("days")
        schedule()
        self.assertTrue(stop("days")["stopped"])
        self.assertEqual(rows(select(DagModel.max_active_runs).where(DagModel.dag_id == "days")), [(2,)])

        # Pitot executes the runs that were left queued, and two more. A backfill's run is still queued.
        taken_over = [one for one in runs_of("days") if one["state"] == "queued"]
        write(*({**one, "state": "success", "ended_at": day(9), "tasks": [task()]} for one in taken_over))
        count = len(runs_of("days"))
        write(run("days", count, "scheduled"), run("days", count + 1, "backfill", "queued"))
        schedule()
        self.assertEqual(runs_of("days")[-1]["state"], "queued")
        resume("days")
        resume("days")
        schedule()
        runs = runs_of("days")
        self.assertEqual([one["logical_date"] for one in runs], [day(number) for number in range(count + 3)])
        self.assertEqual(
            [(one["kind"], one["state"]) for one in runs[-2:]], [("backfill", "running"), ("scheduled", "running")]
        )
        finish_running("days")
        self.assertTrue(stop("days")["stopped"])

    def test_without_catchup_the_latest_interval_is_not_run_again(self):
        resume("latest")
        (model,) = rows(
            select(DagModel.next_dagrun, DagModel.next_dagrun_create_after).where(DagModel.dag_id == "latest")
        )
        start, end = map(time_text, model)
        stop("latest")
        write(run("latest", 0, "scheduled", logical_date=start, interval={"start": start, "end": end}, run_after=end))
        resume("latest")
        schedule()
        self.assertEqual(len(runs_of("latest")), 1)

    def test_each_event_is_consumed_once(self):
        emit("orders", too="early")
        since = time_text(now())
        resume("joined", since)
        queued = emit("orders", number=1)
        since = time_text(now())
        self.assertTrue(stop("joined", since)["stopped"])
        meanwhile = emit("customers", number=2)
        post((10, "customers", {"extra": {"number": 3}}))
        stopped = stop("joined", since)
        self.assertEqual([event["extra"].get("number") for event in stopped["owed"]], [None, 1, 2, 3])
        self.assertEqual([event["id"] for event in stopped["events"]], [meanwhile])

        # Pitot's run consumes those. One later event is still pending when the DAG comes back.
        self.assertEqual(write(asset_run("joined", [{"id": queued}, {"id": meanwhile}, {"seq": 10}, {"seq": 99}])), [])
        post((11, "orders", {"extra": {"number": 4}}))
        resume("joined", since)
        schedule()
        self.assertEqual(len(runs_of("joined")), 1)
        emit("customers", number=5)
        schedule()
        consumed = [[extra["number"] for extra in extras_consumed(one)] for one in runs_of("joined")]
        self.assertEqual(consumed, [[1, 2, 3], [4, 5]])

    def test_a_queued_run_for_assets_is_executed_before_the_dag_stops(self):
        resume("drained")
        emit("east", number=1)
        schedule(starts_runs=False)
        (queued,) = runs_of("drained")
        self.assertEqual((queued["state"], stop("drained")["running"]), ("queued", [queued["run_id"]]))
        schedule()
        finish_running("drained")
        self.assertTrue(stop("drained")["stopped"])

    def test_each_event_is_consumed_once_if_a_person_unpauses_the_dag(self):
        since = time_text(now())
        resume("reclaimed", since)
        queued = emit("north", number=1)
        stop("reclaimed", since)
        post((50, "south", {"extra": {"number": 2}}))
        self.assertEqual(write(asset_run("reclaimed", [{"id": queued}, {"seq": 50}])), [])
        self.assertEqual(rows(select(release.Queue).where(release.Queue.target_dag_id == "reclaimed")), [])

        post((51, "south", {"extra": {"number": 3}}))
        execute(update(DagModel).where(DagModel.dag_id == "reclaimed").values(is_paused=False))
        resume("reclaimed", since)
        emit("north", number=4)
        schedule()
        consumed = [[extra["number"] for extra in extras_consumed(one)] for one in runs_of("reclaimed")]
        self.assertEqual(consumed, [[1, 2], [3, 4]])

    @unittest.skipUnless(hasattr(DagRun, "partition_key"), "partitions came with Airflow 3.2")
    def test_a_partition_that_lacks_an_event_is_owed(self):
        resume("partitioned")
        post((20, "left", {"partition": "a"}), (21, "left", {"partition": "b"}))
        since = time_text(now())
        self.assertEqual([event["partition"] for event in stop("partitioned", since)["owed"]], ["a", "b"])
        post((22, "right", {"partition": "b"}), (23, "right", {"partition": "a"}))
        write(asset_run("partitioned", [{"seq": 21}, {"seq": 22}], partition="b"))
        resume("partitioned", since)
        schedule()
        self.assertEqual(
            [(one["partition"], len(one["events"])) for one in runs_of("partitioned")], [("b", 2), ("a", 2)]
        )


class Events(unittest.TestCase):
    def test_a_posted_event_counts_once_and_does_not_come_back(self):
        since = time_text(now())
        resume("listening", since)
        producer = {"dag_id": "mapped", "run_id": "gone", "task_id": "items", "map_index": -1}
        events = [
            (1, "news", {"extra": {"n": 1}, "producer": producer}),
            (2, "unknown", {}),
            (3, "news", {"extra": {"n": 3}}),
        ]
        post(*events)
        post(*events)
        schedule()
        self.assertEqual([extras_consumed(one) for one in runs_of("listening")], [[{"n": 1}, {"n": 3}]])
        own = emit("news", n="own")
        read = call("changes", since=since)["events"]
        self.assertEqual(
            [(event["id"], event["name"], event["extra"]) for event in read], [(own, "news", {"n": "own"})]
        )

    def test_an_event_through_an_alias_adds_its_asset(self):
        post((30, "s3://lake/monday", {"aliases": ["exports"]}))
        owed = stop("aliased")["owed"]
        self.assertEqual([(event["name"], event["aliases"]) for event in owed], [("s3://lake/monday", ["exports"])])

    @unittest.skipUnless(ON_3, "Airflow 2 has no watchers")
    def test_a_watched_asset_gets_no_event_twice(self):
        # Airflow 3.0 adds a watcher only at its second look.
        parse_dags()
        since = time_text(now())
        payload = {"seq": 40, "dataset": "watched", "stored_at": since}
        stop("watching", since)
        post((40, "watched", {}))
        write(asset_run("watching", [{"seq": 40}]))
        emit("watched", from_trigger=True, payload=payload)
        self.assertEqual(call("changes", since=since)["events"], [])
        resume("watching", since)
        schedule()
        self.assertEqual([len(one["events"]) for one in runs_of("watching")], [1])

        # Airflow removes the watcher of a paused DAG. The link then posts the events, and moves the watcher past them.
        variable = positions.variable_name("watched", "pitot_default")
        Variable.set(variable, positions.Position(40, since).to_text())
        stop("watching", since)
        parse_dags()
        post((41, "watched", {"extra": {"n": 41}}))
        self.assertEqual([event["extra"] for event in stop("watching", since)["owed"]], [{"n": 41}])
        self.assertEqual(positions.Position.from_text(Variable.get(variable)).seq, 41)


class Plugin(unittest.TestCase):
    def test_the_routes_need_credentials_and_rights(self):
        admin, viewer, post_to = clients()
        self.assertEqual(post_to("changes", {}, json={}).status_code, 401)
        self.assertEqual(post_to("changes", viewer, json={}).status_code, 200)
        self.assertEqual(post_to("resume", viewer, json={}).status_code, 403)
        self.assertEqual(post_to("runs", admin, json={"padding": "x" * 2**21}).status_code, 200)
        self.assertEqual(post_to("runs", admin, data={"as": "form"}).status_code, 415)
        self.assertEqual(json.loads(post_to("stop", admin, json={}).text), {"detail": "body.since must be text"})

    def test_the_listener_coalesces_its_rings_and_never_waits_for_pitot(self):
        rings = queue.Queue()
        may_answer = threading.Event()

        class Pitot(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                rings.put((self.path, self.headers["Authorization"]))
                may_answer.wait()
                self.send_response_only(204)
                self.end_headers()

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pitot)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        manager = get_listener_manager()
        for other in manager.pm.get_plugins() - {listener}:
            manager.pm.unregister(other)
        hooks = manager.hook
        listener.replace_bell()
        with mock.patch.dict(os.environ, AIRFLOW_CONN_PITOT_DEFAULT=f"http://:token@127.0.0.1:{server.server_port}"):
            hooks.on_dag_run_success(dag_run=None, msg="")
            self.assertEqual(rings.get(timeout=60), ("/api/v1/airflow/changed", "Bearer token"))
        thread = listener.bell.thread
        began = time.monotonic()
        for _ in range(100):
            hooks.on_dag_run_failed(dag_run=None, msg="")
        hooks.before_stopping(component=None)
        self.assertLess(time.monotonic() - began, 3)
        may_answer.set()
        thread.join(60)
        self.assertEqual(rings.qsize(), 1)
        listener.replace_bell()


@unittest.skipUnless(ON_3, "Airflow 2 has no watchers")
class Watcher(unittest.IsolatedAsyncioTestCase):
    """The trigger follows a real Pitot. A dictionary takes the place of the triggerer's variables."""

    async def test_no_event_is_lost_and_history_is_left_out(self):
        import httpx
        from airflow_provider_pitot import watcher
        from airflow_provider_pitot.connection import find_pitot

        pitot = find_pitot("pitot_real")
        variables = {}
        has_saved = asyncio.Event()

        async def ask_supervisor(request, key, value=None, description=None):
            if request == "PutVariable":
                variables[key] = value
                has_saved.set()
            missing = SimpleNamespace(error=SimpleNamespace(name="VARIABLE_NOT_FOUND"))
            return SimpleNamespace(value=variables[key]) if key in variables else missing

        def publish(*ids):
            events = [{"dataset": "followed", "id": one} for one in ids]
            httpx.post(f"{pitot.url}/api/v1/events", headers=pitot.headers, json=events).raise_for_status()

        async def one_run():
            return [event.payload["id"] async for event in watcher.PitotDatasetTrigger("followed", "pitot_real").run()]

        with mock.patch.multiple(watcher, ask_supervisor=ask_supervisor, BATCH_EVENTS=12):
            publish("history")
            first = asyncio.create_task(one_run())
            await asyncio.wait_for(has_saved.wait(), 60)
            publish("first")
            self.assertEqual(await asyncio.wait_for(first, 60), ["first"])
            # The triggerer dies before Airflow has stored that event, and a backlog builds up.
            watcher.unsaved.clear()
            backlog = [str(number) for number in range(20)]
            publish(*backlog)
            batches = [await asyncio.wait_for(one_run(), 60) for _ in range(2)]
        self.assertEqual(batches, [["first", *backlog[:11]], backlog[11:]])


def clients():
    """Returns the headers of an admin and of a viewer, and the way to post to a route."""
    if ON_3:
        from airflow.api_fastapi.app import init_auth_manager
        from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
        from fastapi.testclient import TestClient

        manager = init_auth_manager()
        tokens = [manager.generate_jwt(SimpleAuthManagerUser(username=role, role=role)) for role in ("admin", "viewer")]
        credentials = [f"Bearer {token}" for token in tokens]
        client = TestClient(PitotPlugin().fastapi_apps[0]["app"])
        prefix = ""
    else:
        from airflow.www.app import create_app
        from werkzeug.security import generate_password_hash

        app = create_app()
        users = app.appbuilder.sm
        with app.app_context():
            for role in ("Op", "Viewer"):
                hashed = generate_password_hash("password", "pbkdf2:sha256:1")
                users.add_user(role, role, role, f"{role}@example.com", users.find_role(role), hashed_password=hashed)
        credentials = [f"Basic {base64.b64encode(f'{role}:password'.encode()).decode()}" for role in ("Op", "Viewer")]
        client = app.test_client(use_cookies=False)
        prefix = "/pitot/v1"
    admin, viewer = ({"Authorization": one} for one in credentials)
    return admin, viewer, lambda route, headers, **body: client.post(f"{prefix}/{route}", headers=headers, **body)


if __name__ == "__main__":
    unittest.main()
