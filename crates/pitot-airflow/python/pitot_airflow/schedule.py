"""What starts a DAG: its timetable, and its assets."""

import math
from datetime import datetime, timedelta, timezone
from typing import Any

from . import Json
from .values import zone_name

NO_SCHEDULE = ("NullTimetable", "PartitionedAtRuntime", "AssetTriggeredTimetable", "PartitionedAssetTimetable")


class Unsupported(Exception):
    pass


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
        return {**plain, "timetable": times(dag, dag.timetable), **assets(dag.timetable, notes)}
    except Unsupported as what:
        notes.append(f"{what} is not supported: the DAG runs only when it is triggered")
        return plain


def kind_of(value: Any) -> str:
    """A subclass may behave otherwise, so only Airflow's own classes go by their bare names."""
    kind = type(value)
    is_airflows = kind.__module__.startswith(("airflow.sdk.", "airflow.timetables.", "airflow.partition_mappers."))
    return kind.__name__ if is_airflows else f"the custom {kind.__name__}"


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
    if kind == "AssetOrTimeSchedule":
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


def assets(timetable: Any, notes: list[str]) -> Json:
    kind = kind_of(timetable)
    if kind == "PartitionedAssetTimetable":
        for mapper in [timetable.default_partition_mapper, *timetable.partition_mapper_config.values()]:
            if kind_of(mapper) != "IdentityMapper":
                raise Unsupported(f"the partition mapper {type(mapper).__name__}")
        return {"triggered_by": condition(timetable.asset_condition, notes)}
    if kind in ("AssetTriggeredTimetable", "AssetOrTimeSchedule"):
        return {"triggered_by": condition(timetable.asset_condition, notes), "grouping": "like_airflow"}
    return {}


def condition(asset: Any, notes: list[str]) -> Json:
    if hasattr(asset, "objects"):
        return {"all" if "All" in type(asset).__name__ else "any": [condition(part, notes) for part in asset.objects]}
    if getattr(asset, "watchers", None):
        notes.append(f"the watchers of {asset.name} are not supported: watch a dataset of that name in YAML instead")
    return {"dataset": dataset_name(asset)}


def dataset_name(asset: Any) -> str:
    name: str = getattr(asset, "name", None) or asset.uri
    return name


def outlet_names(task: Any) -> list[str]:
    """Outlets may also be lineage objects, and an alias has no asset until the task runs."""
    kinds = {"Asset", "AssetRef"}
    return [dataset_name(one) for one in task.outlets if kinds & {kind.__name__ for kind in type(one).__mro__}]
