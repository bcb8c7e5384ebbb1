"""Translates the sensors that wait for a time."""

import re
from datetime import datetime, timedelta
from typing import Any

from airflow.configuration import conf

from .. import Json
from ..proven import StaysInPython
from ..proven.arguments import is_templated
from ..values import duration
from .admission import defers, is_airflow_2
from .fields import Fields
from .policy import wait

WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[0-5]\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
ENDS_WITH_OFFSET = re.compile(r"(Z|[+-]\d\d:\d\d)$")


def time_delta(fields: Fields) -> Json:
    task = fields.task
    # One that defers leaves the XCom True if its time has passed already.
    if defers(task):
        raise StaysInPython("it has deferrable")
    if task.delta < timedelta():
        raise StaysInPython("its delta is negative")
    return wait(task, "wait_time", {"delta": {"delta": duration(task.delta), "from": "interval_end"}})


def date_time(fields: Fields) -> Json:
    task = fields.task
    target = task.target_time.isoformat() if isinstance(task.target_time, datetime) else fields.text("target_time")
    if not is_templated(target) and not ISO_DATE.fullmatch(target):
        raise StaysInPython("its target_time is not an ISO date")
    if not ENDS_WITH_OFFSET.search(target):
        need_utc(task)
        if conf.get("core", "default_timezone").lower() != "utc":
            raise StaysInPython("its target_time may go by Airflow's default_timezone")
    return at(task, target, [])


def time_of_day(fields: Fields) -> Json:
    task = fields.task
    moment = getattr(task, "target_time", None) or task.target_datetime.astimezone(task.dag.timezone).time()
    if moment.microsecond or moment.tzinfo:
        raise StaysInPython("its target_time has microseconds or a time zone")
    # Airflow 2's TimeSensorAsync takes the day from the machine's clock.
    if defers(task) and is_airflow_2():
        need_utc(task)
    return at(task, moment.strftime("%H:%M:%S"), [])


def day_of_week(fields: Fields) -> Json:
    task = fields.task
    need_utc(task)
    if not task._week_day_num:
        raise StaysInPython("its week_day is empty")
    return at(task, None, [WEEKDAYS[day - 1] for day in sorted(task._week_day_num)])


def at(task: Any, moment: str | None, weekdays: list[str]) -> Json:
    sought = {"at": {"at": moment, "weekdays": weekdays, "from": "task_start"}}
    return wait(task, "wait_time", sought, defers_without_timeout=True)


def need_utc(task: Any) -> None:
    if getattr(task.dag.timezone, "name", None) != "UTC":
        raise StaysInPython("it goes by UTC in a DAG of another time zone")
