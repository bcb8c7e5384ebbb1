"""Python's values, as Pitot's definitions spell them."""

import json
import traceback
from datetime import timedelta, timezone
from typing import Any

from . import Json

LONGEST = timedelta(days=100 * 365)


def duration(span: timedelta | float | None) -> Json | None:
    if span is None:
        return None
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    microseconds = round(max(0, min(seconds, LONGEST.total_seconds())) * 1e6)
    return {"secs": microseconds // 1_000_000, "nanos": microseconds % 1_000_000 * 1000}


def is_json(value: Any) -> bool:
    """Returns whether the value comes back from JSON as it was."""
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple, set)) else [value] if value else []


def zone_name(zone: Any) -> str:
    """Returns a zone's IANA name, or a fixed offset in the form +05:30."""
    if isinstance(zone, str):
        return zone
    if name := getattr(zone, "key", None):
        return str(name)
    offset = zone.utcoffset(None)
    return timezone(offset).tzname(None).removeprefix("UTC") if offset else "UTC"


def summary(error: Any) -> str:
    """Returns an exception as the last line of its traceback shows it."""
    return "".join(traceback.format_exception_only(error)).strip() if isinstance(error, BaseException) else str(error)


class Unsupported(Exception):
    pass


def kind_of(value: Any) -> str:
    """A subclass may behave otherwise, so only Airflow's own classes go by their bare names."""
    kind = type(value)
    is_airflows = kind.__module__.startswith(("airflow.sdk.", "airflow.timetables.", "airflow.partition_mappers."))
    return kind.__name__ if is_airflows else f"the custom {kind.__name__}"
