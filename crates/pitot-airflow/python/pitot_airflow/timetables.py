"""The job that asks a DAG's timetable for runs, as Airflow's scheduler would. Rust's `WantedRuns` is the question."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from datetime import datetime, timezone
from time import monotonic
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction

from . import Json, airflow_version, find, schedule
from .adapter import adapter
from .link import Link

# An answer about the next runs holds at most this many, and ends once it has this many that lie in the future.
RUNS_AT_ONCE = 32
RUNS_AHEAD = 5
# After passing over runs for this long, the timetable is told instead that its last run was at the wanted time.
SKIPPING_SECONDS = 10


def answer(job: Json, pitot: Link) -> None:
    root = job["file"]["root"]
    dags, errors = adapter().load_file(root, os.path.join(root, job["file"]["path"]))
    dag = next((dag for dag in dags if dag.dag_id == job["dag"]), None)
    if dag is None:
        raise LookupError(errors[0].strip().splitlines()[-1] if errors else "its file no longer defines it")
    pitot.send({"imported": {}})
    planner = Planner(dag)
    [(kind, wanted)] = job["wanted"].items()
    methods = {"next": planner.next_runs, "manual": planner.manual_run, "range": planner.runs_in_range}
    pitot.send({"planned_runs": methods[kind](wanted)})


def instant(time: Any) -> Any:
    """Returns a datetime or its text as Airflow's database would give it back: as a pendulum instant in UTC."""
    if time is None:
        return None
    parsed: Any = pendulum.parse(time) if isinstance(time, str) else time
    if parsed.tzinfo is None:
        raise ValueError(f"the timetable gave {parsed}, which has no time zone")
    return pendulum.instance(parsed).in_timezone("UTC")


def text(time: Any) -> str | None:
    return None if time is None else str(instant(time).isoformat())


class Planner:
    """Turns the answers of one DAG's timetable into the JSON of Rust's `PlannedRun`s."""

    def __init__(self, dag: Any) -> None:
        self.dag = dag
        self.timetable = schedule.for_scheduler(schedule.time_part(dag))
        self.is_partitioned = bool(getattr(self.timetable, "partitioned", False))

    def next_runs(self, wanted: Json) -> list[Json]:
        earliest, latest = map(instant, schedule.bounds(self.dag))
        restriction = TimeRestriction(earliest, latest, bool(self.dag.catchup))
        last = None
        if run := wanted["last"]:
            interval = None if self.is_partitioned else (run["interval"]["start"], run["interval"]["end"])
            last = self.info(run["dates"]["run_after"], interval, run["dates"]["partition_date"], run["partition"])
        last = self.last_due_by(instant(wanted["due_after"]), last, restriction)
        following = self.runs_after(last, restriction, "scheduled")
        runs = list(itertools.islice(following, 1))
        now = datetime.now(timezone.utc)
        # A fault further on is reported when its turn comes, and must not hold up the runs before it.
        with contextlib.suppress(Exception):
            for run in itertools.islice(following, RUNS_AT_ONCE - 1 if self.timetable.periodic else 0):
                runs.append(run)
                if sum(instant(run["dates"]["run_after"]) > now for run in runs) >= RUNS_AHEAD:
                    break
        return runs

    def runs_in_range(self, wanted: Json) -> list[Json]:
        earliest = instant(wanted["from"])
        latest = instant(wanted["to"])
        due_after = instant(wanted["due_after"])
        if self.is_partitioned and latest and not due_after and hasattr(self.timetable, "iter_partition_dagrun_infos"):
            infos = self.timetable.iter_partition_dagrun_infos(earliest=earliest, latest=latest)
            runs: Iterator[Json] = (self.planned(info, "backfill") for info in infos)
        else:
            restriction = TimeRestriction(earliest, latest, True)
            runs = self.runs_after(self.last_due_by(due_after, None, restriction), restriction, "backfill")
        return list(itertools.islice(runs, wanted["limit"]))

    def manual_run(self, wanted: Json) -> list[Json]:
        logical_date = instant(wanted["logical_date"])
        run_after = instant(wanted["run_after"])
        interval = self.timetable.infer_manual_data_interval(run_after=logical_date)
        partition_date = None
        if hasattr(self.timetable, "resolve_partition_date"):
            partition_date = self.timetable.resolve_partition_date(wanted["partition"])
        run = {
            "run_id": self.run_id("manual", logical_date, run_after, interval),
            "logical_date": text(logical_date),
            "interval": {"start": text(interval.start), "end": text(interval.end)},
            "partition": wanted["partition"],
            "dates": {
                "run_after": text(run_after),
                "previous": text(logical_date),
                "next": text(logical_date),
                "partition_date": text(partition_date),
            },
        }
        return [run]

    def runs_after(self, last: Any, restriction: Any, run_type: str) -> Iterator[Json]:
        """Yields the runs that follow `last`, which is a `DagRunInfo` or None."""
        last_id = None
        while (last := self.info_after(last, restriction)) is not None:
            run = self.planned(last, run_type)
            if run["run_id"] == last_id:
                raise ValueError(f"it gave two runs the id {last_id}")
            last_id = run["run_id"]
            yield run

    def last_due_by(self, due_after: Any, last: Any, restriction: Any) -> Any:
        """Passes over the runs that are due by a time, and returns the `DagRunInfo` of the last of them."""
        deadline = monotonic() + SKIPPING_SECONDS
        while due_after and (info := self.info_after(last, restriction)) and info.run_after <= due_after:
            if monotonic() > deadline:
                return self.info(due_after, (due_after, due_after))
            last = info
        return last

    def info_after(self, last: Any, restriction: Any) -> Any:
        """Returns the `DagRunInfo` that follows `last`, or None."""
        if hasattr(self.timetable, "next_dagrun_info_v2"):
            named = self.timetable.next_dagrun_info_v2(last_dagrun_info=last, restriction=restriction)
        else:
            interval = last and last.data_interval
            named = self.timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction)
        if named is None:
            return None
        partition = (getattr(named, "partition_date", None), getattr(named, "partition_key", None))
        info = self.info(named.run_after, named.data_interval, *partition)
        # A schedule that never moves on would be asked again without end.
        if last and info.run_after <= last.run_after and logical_date_of(info) <= logical_date_of(last):
            raise ValueError(f"the run that it named after {logical_date_of(last)} is not a later one")
        return info

    def info(self, run_after: Any, interval: Any, partition_date: Any = None, partition_key: str | None = None) -> Any:
        """Returns a `DagRunInfo` with its dates in UTC, as Airflow's scheduler reads them back from its database."""
        interval = interval and DataInterval(*map(instant, interval))
        if interval and interval.end < interval.start:
            raise ValueError(f"it named an interval that starts at {interval.start}, after its end at {interval.end}")
        fields = (instant(run_after), interval, instant(partition_date), partition_key)
        return DagRunInfo(*fields[: len(DagRunInfo._fields)])

    def planned(self, info: Any, run_type: str) -> Json:
        start, end = info.data_interval or (info.run_after, info.run_after)
        partition = getattr(info, "partition_key", None)
        dates = {
            "run_after": text(info.run_after),
            "previous": None,
            "next": None,
            "partition_date": text(getattr(info, "partition_date", None)),
        }
        # As in Airflow 2, a neighbour that the timetable cannot name is None.
        with contextlib.suppress(Exception):
            dates["next"] = text(self.info_after(info, TimeRestriction(None, None, True)).logical_date)
        if isinstance(self.timetable, find("airflow.timetables.interval:_DataIntervalTimetable")):
            dates["previous"] = text(self.timetable._get_prev(instant(start)))
        return {
            "run_id": self.run_id(run_type, start, info.run_after, info.data_interval, partition_key=partition),
            "logical_date": text(start),
            "interval": {"start": text(start), "end": text(end)},
            "partition": partition,
            "dates": dates,
        }

    def run_id(self, run_type: str, logical_date: Any, run_after: Any, interval: Any, **extra: Any) -> str:
        if airflow_version() < (3,):
            named = {"logical_date": logical_date}
        else:
            named = {"run_after": logical_date if adapter().has_airflow_2_dates(self.dag) else run_after}
            named.update(extra if airflow_version() >= (3, 2) else {})
        kind = find("airflow.utils.types:DagRunType")(run_type)
        return str(self.timetable.generate_run_id(run_type=kind, data_interval=interval, **named))


def logical_date_of(info: Any) -> Any:
    """A run without an interval, as a partition's is, stands for the time at which it is due."""
    return info.logical_date or info.run_after
