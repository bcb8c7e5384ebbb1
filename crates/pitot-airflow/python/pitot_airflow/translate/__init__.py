"""Turns an operator into one of Pitot's own tasks, if all that it uses is on the lists of the package `proven`."""

from collections.abc import Callable
from typing import Any

from .. import Json
from ..proven import StaysInPython
from ..values import duration
from . import admission, operators, stores, times, waits
from .connections import find_connection
from .fields import Fields

__all__ = ["StaysInPython", "find_connection", "translate"]

TRANSLATIONS: dict[str, Callable[[Fields], Json]] = {
    "EmptyOperator": operators.empty,
    "BashOperator": operators.bash,
    "TriggerDagRunOperator": operators.trigger,
    "S3KeySensor": waits.s3_key,
    "GCSObjectExistenceSensor": stores.gcs_object,
    "GCSObjectsWithPrefixExistenceSensor": stores.gcs_prefix,
    "WasbBlobSensor": stores.wasb_blob,
    "WasbPrefixSensor": stores.wasb_prefix,
    "SqlSensor": waits.sql,
    "HttpSensor": waits.http,
    "FileSensor": waits.file,
    "ExternalTaskSensor": waits.external_task,
    "TimeDeltaSensor": times.time_delta,
    "DateTimeSensor": times.date_time,
    "DateTimeSensorAsync": times.date_time,
    "TimeSensor": times.time_of_day,
    "TimeSensorAsync": times.time_of_day,
    "DayOfWeekSensor": times.day_of_week,
}


def translate(task: Any) -> Json:
    """Returns the fields in which the native task differs from the Python one, and its templates."""
    admission.check(task)
    fields = Fields(task)
    own = TRANSLATIONS[type(task).__name__](fields)
    common = {"execution_timeout": duration(task.execution_timeout), "wait_policy": None}
    return {**common, **own, "templates": fields.templates}
