"""What starts a DAG: its timetable."""

import math
from datetime import datetime, timedelta, timezone
from typing import Any

from . import Json, assets
from .values import Unsupported, kind_of, zone_name

NO_SCHEDULE = (
    "NullTimetable",
    "PartitionedAtRuntime",
    "AssetTriggeredTimetable",
    "DatasetTriggeredTimetable",
    "PartitionedAssetTimetable",
)


def describe(dag: Any, notes: list[str]) -> Json:
    """An unsupported schedule is left out whole, since a part of it would start runs that Airflow would not."""
    plain = {
        "timezone": zone_name(dag.timezone),
        "catchup": bool(dag.catchup),
        "timetable": None,
        "triggered_by": None,
        "grouping": "each",
    }
    try:
        return {**plain, "timetable": times(dag, dag.timetable), **assets.triggers(dag.timetable)}
    except Unsupported as what:
        notes.append(f"{what} is not supported: the DAG runs only when it is triggered")
        return plain


def field(timetable: Any, name: str) -> Any:
    return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)


def bounds(dag: Any) -> tuple[datetime | None, datetime | None]:
    starts = [start for start in [dag.start_date, *(task.start_date for task in dag.tasks)] if start]
    ends = [task.end_date for task in dag.tasks]
    return min(starts, default=None), max(ends) if ends and all(ends) else dag.end_date


def times(dag: Any, timetable: Any) -> Json | None:
    kind = kind_of(timetable)
    (start, end) = bounds(dag)
    if kind in NO_SCHEDULE:
        return None
    if kind in ("AssetOrTimeSchedule", "DatasetOrTimeSchedule"):
        return times(dag, timetable.timetable)
    if field(timetable, "interval"):
        raise Unsupported(f"{kind} with an interval")
    if kind == "OnceTimetable":
        schedule = "@once"
    elif kind in ("CronTriggerTimetable", "CronDataIntervalTimetable"):
        schedule = field(timetable, "expression")
    elif kind in ("DeltaTriggerTimetable", "DeltaDataIntervalTimetable"):
        delta = field(timetable, "delta")
        if not isinstance(delta, timedelta):
            raise Unsupported("a relativedelta as the schedule")
        schedule = f"{round(delta.total_seconds() * 1000)}ms" if delta.microseconds else f"{delta.total_seconds():.0f}s"
        if start and not dag.catchup and "DataInterval" in kind:
            # Without catchup, Airflow counts these intervals from 1970.
            steps = math.ceil(start.timestamp() / delta.total_seconds())
            start = datetime.fromtimestamp(steps * delta.total_seconds(), timezone.utc)
    else:
        raise Unsupported(f"{kind} as the schedule")
    return {
        "schedule": schedule,
        "timezone": zone_name(field(timetable, "timezone") or dag.timezone),
        "semantics": "interval" if "DataInterval" in kind else "trigger",
        "start": start and start.isoformat(),
        "end": end and end.isoformat(),
    }
