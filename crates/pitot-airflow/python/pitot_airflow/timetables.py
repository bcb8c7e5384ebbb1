"""The job that asks a DAG's timetable for runs, as Airflow's scheduler would. Rust's `WantedRuns` is the question."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any

import pendulum

from . import Json, airflow_version, find, schedule
from .adapter import adapter
from .link import Link

# An answer about the next runs holds at most this many, and ends once it has this many that lie in the future.
RUNS_AT_ONCE = 32
RUNS_AHEAD = 5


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
        self.restriction = find("airflow.timetables.base:TimeRestriction")

    def next_runs(self, wanted: Json) -> list[Json]:
        earliest, latest = map(instant, schedule.bounds(self.dag))
        restriction = self.restriction(earliest, latest, bool(self.dag.catchup))
        following = self.runs_after(wanted["last"], restriction, "scheduled")
        runs = list(itertools.islice(following, 1))
        now = datetime.now(timezone.utc)
        # A fault further on is reported when its turn comes, and must not hold up the runs before it.
        with contextlib.suppress(Exception):
            for run in itertools.islice(following, RUNS_AT_ONCE - 1 if self.timetable.periodic else 0):
                runs.append(run)
                if sum(run_after_of(run) > now for run in runs) >= RUNS_AHEAD:
                    break
        return runs

    def runs_in_range(self, wanted: Json) -> list[Json]:
        earliest = instant(wanted["from"])
        latest = instant(wanted["to"])
        if self.is_partitioned and latest and hasattr(self.timetable, "iter_partition_dagrun_infos"):
            infos = self.timetable.iter_partition_dagrun_infos(earliest=earliest, latest=latest)
            runs: Iterator[Json] = (self.planned(info, "backfill") for info in infos)
        else:
            runs = self.runs_after(None, self.restriction(earliest, latest, True), "backfill")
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

    def runs_after(self, last: Json | None, restriction: Any, run_type: str) -> Iterator[Json]:
        while (info := self.info_after(last, restriction)) is not None:
            run = self.planned(info, run_type)
            if last and not is_later(run, last):
                raise ValueError(f"the run that it named after {last['logical_date']} is not a later one")
            if last and run["run_id"] == last["run_id"]:
                raise ValueError(f"it gave two runs the id {run['run_id']}")
            yield run
            last = run

    def info_after(self, last: Json | None, restriction: Any) -> Any:
        """Returns the `DagRunInfo` of the run that follows `last`, or None."""
        interval = None
        if last and not self.is_partitioned:
            start = instant(last["interval"]["start"])
            end = instant(last["interval"]["end"])
            interval = find("airflow.timetables.base:DataInterval")(start, end)
        if not hasattr(self.timetable, "next_dagrun_info_v2"):
            return self.timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction)
        last_info = last and find("airflow.timetables.base:DagRunInfo")(
            run_after=run_after_of(last),
            data_interval=interval,
            partition_date=instant(last["dates"]["partition_date"]),
            partition_key=last["partition"],
        )
        return self.timetable.next_dagrun_info_v2(last_dagrun_info=last_info, restriction=restriction)

    def planned(self, info: Any, run_type: str) -> Json:
        """A run without an interval, as a partition's is, stands for the time at which it is due."""
        start, end = info.data_interval or (info.run_after, info.run_after)
        if instant(end) < instant(start):
            raise ValueError(f"it named an interval that starts at {start}, after its end at {end}")
        partition = getattr(info, "partition_key", None)
        dates = {
            "run_after": text(info.run_after),
            "previous": None,
            "next": None,
            "partition_date": text(getattr(info, "partition_date", None)),
        }
        run = {
            "run_id": self.run_id(run_type, start, info.run_after, info.data_interval, partition_key=partition),
            "logical_date": text(start),
            "interval": {"start": text(start), "end": text(end)},
            "partition": partition,
            "dates": dates,
        }
        # As in Airflow 2, a neighbour that the timetable cannot name is None.
        with contextlib.suppress(Exception):
            dates["next"] = text(self.info_after(run, self.restriction(None, None, True)).logical_date)
        if isinstance(self.timetable, find("airflow.timetables.interval:_DataIntervalTimetable")):
            dates["previous"] = text(self.timetable._get_prev(instant(start)))
        return run

    def run_id(self, run_type: str, logical_date: Any, run_after: Any, interval: Any, **extra: Any) -> str:
        """The timetable gets its dates in UTC, since Airflow's scheduler reads them back from its database."""
        if run_type != "backfill":
            logical_date = instant(logical_date)
            run_after = instant(run_after)
            interval = interval and interval._replace(start=instant(interval.start), end=instant(interval.end))
        if airflow_version() < (3,):
            named = {"logical_date": logical_date}
        else:
            named = {"run_after": logical_date if adapter().has_airflow_2_dates(self.dag) else run_after}
            named.update(extra if airflow_version() >= (3, 2) else {})
        kind = find("airflow.utils.types:DagRunType")(run_type)
        return str(self.timetable.generate_run_id(run_type=kind, data_interval=interval, **named))


def run_after_of(run: Json) -> Any:
    return instant(run["dates"]["run_after"])


def is_later(run: Json, last: Json) -> bool:
    """Returns whether the schedule has moved on. One that never does would be asked again without end."""
    return bool(instant(run["logical_date"]) > instant(last["logical_date"]) or run_after_of(run) > run_after_of(last))
