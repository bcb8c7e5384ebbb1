"""Translates Airflow's partition mappers to a rollup, where the two start the same runs with the same keys."""

import re
from collections.abc import Sequence
from typing import Any

from . import Json
from .values import Unsupported, kind_of, zone_name

IDENTITY = "IdentityMapper"
PERIODS = {
    ("StartOfDayMapper", "DayWindow"): "day",
    ("StartOfWeekMapper", "WeekWindow"): "week",
    ("StartOfMonthMapper", "MonthWindow"): "month",
}
# For each period, the directives that tell its parts apart, and those that tell it from other periods.
INPUT_DIRECTIVES = {"day": "YmdH", "week": "Ymd", "month": "Ymd"}
OUTPUT_DIRECTIVES = {"day": "Ymd", "week": "Ymd", "month": "Ym"}
# Python and Pitot read and write these alike.
PLAIN_FORMAT = re.compile(r"(%[YmdHMSV]|[A-Za-z0-9 ()_:/.=-]){1,100}")


def rollup(mappers: Sequence[tuple[str, Any]]) -> Json | None:
    """Takes each input's name and mapper. Returns the DAG's rollup, or None if every key is passed on as it is."""
    rollups = [translate(mapper) for _, mapper in mappers if kind_of(mapper) != IDENTITY]
    if not rollups:
        return None
    if any(other != rollups[0] for other in rollups):
        raise Unsupported("a schedule with RollupMappers that differ")
    period, input_format, output_format = rollups[0]
    keys = {
        "input_format": input_format,
        "output_format": output_format,
        "whole_inputs": sorted({name for name, mapper in mappers if kind_of(mapper) == IDENTITY}),
    }
    return {"period": period, "timezone": "UTC", "cutoff": None, "airflow_keys": keys}


def translate(mapper: Any) -> tuple[str, str, str]:
    """Returns a RollupMapper's period, and the formats of its inputs' keys and of its runs' keys."""
    if kind_of(mapper) != "RollupMapper":
        raise Unsupported(f"the partition mapper {type(mapper).__name__}")
    upstream = mapper.upstream_mapper
    period = PERIODS.get((kind_of(upstream), kind_of(mapper.window)))
    if period is None:
        raise Unsupported(f"a RollupMapper of {kind_of(upstream)} and {kind_of(mapper.window)}")
    if getattr(mapper.window, "direction", "forward") != "forward":
        raise Unsupported("a RollupMapper whose window goes backward")
    if hasattr(mapper, "wait_policy") and kind_of(mapper.wait_policy) != "WaitForAll":
        raise Unsupported(f"a RollupMapper with the wait policy {type(mapper.wait_policy).__name__}")
    # In another zone Airflow reads keys as local times, and waits for 24 hours even on a day that has 25.
    if (zone := zone_name(upstream._timezone)) != "UTC":
        raise Unsupported(f"a RollupMapper in the time zone {zone}")
    check_format(upstream.input_format, INPUT_DIRECTIVES[period], "HMS")
    check_format(upstream.output_format, OUTPUT_DIRECTIVES[period], "HMSV" if period == "week" else "dHMS")
    return period, upstream.input_format, upstream.output_format


def check_format(text: str, needed: str, optional: str) -> None:
    """Refuses a format that lacks one of the `needed` directives, repeats one, or has one that is not `optional`."""
    directives = re.findall("%(.)", text)
    is_plain = PLAIN_FORMAT.fullmatch(text) and text == text.strip() and len(directives) == len(set(directives))
    if not is_plain or not set(needed) <= set(directives) <= set(needed + optional):
        raise Unsupported(f"a RollupMapper with the format {text!r}")
