"""Turns an operator into one of Pitot's own tasks, if all that it uses is on the lists of the package `proven`.

The provider in providers/airflow ships this package too, with `proven`, `values` and the `__init__` above them.
So nothing here may import any other part of pitot_airflow.
"""

from collections.abc import Callable

from .. import Json
from ..proven import StaysInPython
from ..values import duration
from . import admission, operators, stores, times, waits
from .fields import Fields

__all__ = ["TIME_SENSORS", "Fields", "StaysInPython", "native_task", "wait"]

TIME_SENSORS: dict[str, Callable[[Fields], Json]] = {
    "TimeDeltaSensor": times.time_delta,
    "DateTimeSensor": times.date_time,
    "DateTimeSensorAsync": times.date_time,
    "TimeSensor": times.time_of_day,
    "TimeSensorAsync": times.time_of_day,
    "DayOfWeekSensor": times.day_of_week,
}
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
    **TIME_SENSORS,
}


def native_task(fields: Fields) -> Json:
    """Returns the fields in which the native task differs from the Python one."""
    task = fields.task
    admission.check_native_task(task)
    own = TRANSLATIONS[type(task).__name__](fields)
    return {"execution_timeout": duration(task.execution_timeout), "wait_policy": None, **own}


def wait(fields: Fields) -> Json:
    """Returns the `action` and the `wait_policy` of a sensor that a running Airflow hands over."""
    admission.check_wait(fields.task)
    own = TRANSLATIONS[type(fields.task).__name__](fields)
    return {"action": own["action"], "wait_policy": own["wait_policy"]}
