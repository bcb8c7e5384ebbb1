"""Events cross between the two sides once."""

import unittest

from airflow.models import Variable
from airflow_provider_pitot import positions
from airflow_provider_pitot.link.messages import now, time_text
from support import (
    ON_3,
    asset_run,
    call,
    emit,
    extras_consumed,
    parse_dags,
    post,
    resume,
    runs_of,
    schedule,
    stop,
    write,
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
