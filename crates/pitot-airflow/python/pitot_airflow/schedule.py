"""Describes what starts a DAG.

Pitot works out by itself only the schedules that it is known to follow exactly as Airflow does. For any other, it asks
the timetable while it runs (timetables.py).
"""

import re
from datetime import datetime, timedelta
from typing import Any

from . import Json, assets, find
from .values import LONGEST, Unsupported, kind_of, summary, zone_name

NO_SCHEDULE = (
    "NullTimetable",
    "PartitionedAtRuntime",
    "AssetTriggeredTimetable",
    "PartitionedAssetTimetable",
    "DatasetTriggeredTimetable",
)
WRAPPERS = ("AssetOrTimeSchedule", "DatasetOrTimeSchedule")
CRONS = ("CronTriggerTimetable", "CronDataIntervalTimetable")
DELTAS = ("DeltaTriggerTimetable", "DeltaDataIntervalTimetable")
# These follow a rule that their summary shows, so their runs change only with the DAG's version.
STEADY = (*CRONS, *DELTAS, "MultipleCronTriggerTimetable", "CronPartitionTimetable", "OnceTimetable")
LONGEST_SUMMARY = 200
# The names of months and of weekdays, with their numbers.
NAMES = {
    **{
        name: str(number)
        for number, name in enumerate(
            ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
        )
    },
    **{name: str(number) for number, name in enumerate(["sun", "mon", "tue", "wed", "thu", "fri", "sat"])},
}
# The lowest and the highest value of each field of a cron expression. The sixth field holds the seconds.
FIELD_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6), (0, 59))


def describe(dag: Any, notes: list[str]) -> Json:
    """An unsupported schedule is left out whole, since a part of it would start runs that Airflow would not."""
    plain = {
        "timezone": zone_name(dag.timezone),
        "catchup": bool(dag.catchup),
        "timetable": None,
        "triggered_by": None,
        "rollup": None,
        "grouping": "each",
    }
    try:
        return {**plain, "timetable": times(dag), **assets.triggers(dag.timetable)}
    except Unsupported as what:
        notes.append(f"{what} is not supported: the DAG runs only when it is triggered")
        return plain


def field(timetable: Any, name: str) -> Any:
    return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)


def bounds(dag: Any) -> tuple[datetime | None, datetime | None]:
    """Returns the earliest and the latest logical date that the DAG and its tasks allow."""
    starts = [start for start in [dag.start_date, *(task.start_date for task in dag.tasks)] if start]
    ends = [task.end_date for task in dag.tasks]
    return min(starts, default=None), dag.end_date or (max(ends) if ends and all(ends) else None)


def time_part(dag: Any) -> Any:
    """Returns the DAG's timetable, without the assets that may start the DAG too."""
    return dag.timetable.timetable if kind_of(dag.timetable) in WRAPPERS else dag.timetable


def for_scheduler(timetable: Any) -> Any:
    """Returns the timetable as Airflow's scheduler has it. From 3.2 on, those in DAG files only hold settings."""
    if hasattr(timetable, "next_dagrun_info"):
        return timetable
    return find("airflow.serialization.encoders:coerce_to_core_timetable")(timetable)


def times(dag: Any) -> Json | None:
    timetable = time_part(dag)
    kind = kind_of(timetable)
    if kind in NO_SCHEDULE:
        return None
    if field(timetable, "asset_condition") or field(timetable, "dataset_condition"):
        raise Unsupported(f"{kind} as a schedule that also waits for assets")
    start, end = bounds(dag)
    zone = zone_name((field(timetable, "timezone") if kind in CRONS else None) or dag.timezone)
    like = own_schedule(timetable, zone)
    # A delta counts from the last run. The first and last runs of other schedules can depend on when Airflow asks.
    has_fixed_times = kind in (*CRONS, "OnceTimetable") and not field(timetable, "run_immediately")
    is_own = like and has_fixed_times and start and (dag.catchup or not end)
    return {
        "schedule": like if is_own else python_schedule(timetable, like),
        "timezone": zone,
        "semantics": "interval" if "DataInterval" in kind else "trigger",
        "start": start and start.isoformat(),
        "end": end and end.isoformat(),
    }


def python_schedule(timetable: Any, like: str | None) -> Json:
    kind = kind_of(timetable)
    try:
        timetable = for_scheduler(timetable)
        in_words = str(timetable.summary)
    except Exception as error:
        raise Unsupported(f"{kind}, which Airflow itself cannot load ({summary(error)}),") from error
    return {
        "summary": like if like and kind in DELTAS else in_words[:LONGEST_SUMMARY],
        "is_periodic": bool(timetable.periodic),
        "may_change": kind not in (*STEADY, "ContinuousTimetable"),
        "like": like,
    }


def own_schedule(timetable: Any, zone: str) -> str | None:
    """Returns the schedule of Pitot's own that has the same intervals as the timetable, if there is one."""
    kind = kind_of(timetable)
    if kind in ("OnceTimetable", "ContinuousTimetable"):
        return "@once"
    if kind not in (*CRONS, *DELTAS) or field(timetable, "interval"):
        return None
    if kind in CRONS:
        expression: str = field(timetable, "expression")
        return expression if is_read_alike(expression, zone) else None
    delta = field(timetable, "delta")
    if not isinstance(delta, timedelta) or delta.microseconds or not timedelta(0) < delta <= LONGEST:
        return None
    return f"{delta.total_seconds():.0f}s"


def is_read_alike(expression: str, zone: str) -> bool:
    """Returns whether Pitot's cron and every release of croniter give the same times for this expression."""
    fields = re.sub("[a-z]{3}", lambda name: NAMES.get(name[0], name[0]), expression.lower()).split()
    if len(expression) > LONGEST_SUMMARY or len(fields) not in (5, 6):
        return False
    if not all(is_plain(text, *limits) for text, limits in zip(fields, FIELD_RANGES, strict=False)):
        return False
    minute, hour, day, month, weekday = fields[:5]
    # Releases differ in how they join the two kinds of day, and a late day of a short month may never come.
    if day != "*" and (weekday != "*" or (month != "*" and re.search("29|30|31", day))):
        return False
    # Where clocks change, Airflow drops or shifts some runs of a schedule that has several in a day.
    return zone == "UTC" or zone[0] in "+-" or (len(fields) == 5 and minute.isdigit() and hour.isdigit())


def is_plain(text: str, lowest: int, highest: int) -> bool:
    """Returns whether a field is a star with or without a step, or a list of values and of rising ranges."""
    if re.fullmatch(r"\*(/[1-9][0-9]?)?", text):
        return True
    for item in text.split(","):
        parts = re.fullmatch(r"([0-9]{1,2})(?:-([0-9]{1,2})(?:/[1-9][0-9]?)?)?", item)
        if not parts or not lowest <= int(parts[1]) <= highest:
            return False
        if parts[2] and not int(parts[1]) < int(parts[2]) <= highest:
            return False
    return True
