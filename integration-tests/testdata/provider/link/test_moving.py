"""A DAG moves between the two sides, and no interval or event is lost or doubled."""

import unittest

from airflow.models import DagModel, DagRun
from airflow_provider_pitot.link import release
from airflow_provider_pitot.link.messages import now, time_text
from sqlalchemy import select, update
from support import (
    asset_run,
    day,
    emit,
    execute,
    extras_consumed,
    finish_running,
    post,
    resume,
    rows,
    run,
    runs_of,
    schedule,
    stop,
    task,
    write,
)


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
