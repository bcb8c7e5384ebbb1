"""Pitot's runs are copied into Airflow, and Airflow's are read."""

import unittest
from unittest import mock

from airflow.models import TaskInstance
from airflow.models.log import Log
from airflow.models.taskmap import TaskMap
from airflow.utils.session import create_session
from airflow_provider_pitot.link import changes
from airflow_provider_pitot.link.messages import Problem, now, time_text
from sqlalchemy import select, update
from support import BEGAN, call, day, execute, mapped_tasks, rows, run, run_named, task, write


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
