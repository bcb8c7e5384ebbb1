"""Draws the cases. Each module knows one kind of class, and `common` adds what every task or sensor has."""

from collections.abc import Callable

from ..case import Case
from ..world import World
from . import bash, common, external, files, http, s3, sql, stores, times, trigger

DRAWERS: dict[str, Callable[[Case], None]] = {
    "EmptyOperator": common.empty,
    "BashOperator": bash.draw,
    "TriggerDagRunOperator": trigger.draw,
    "S3KeySensor": s3.draw,
    "SqlSensor": sql.draw,
    "HttpSensor": http.draw,
    "FileSensor": files.draw,
    "ExternalTaskSensor": external.draw,
    "TimeDeltaSensor": times.time_delta,
    "DateTimeSensor": times.date_time,
    "DateTimeSensorAsync": times.date_time,
    "TimeSensor": times.time_of_day,
    "TimeSensorAsync": times.time_of_day,
    "DayOfWeekSensor": times.day_of_week,
}
# These are slow to import, and so have few cases.
OF_OTHER_STORES: dict[str, Callable[[Case], None]] = {
    "GCSObjectsWithPrefixExistenceSensor": stores.gcs_prefix,
    "WasbBlobSensor": stores.wasb_blob,
    "GCSObjectExistenceSensor": stores.gcs_object,
    "WasbPrefixSensor": stores.wasb_prefix,
}
# The classes that have most to get wrong get most of the cases.
RICH = ["BashOperator", "S3KeySensor", "SqlSensor", "HttpSensor", "FileSensor", "ExternalTaskSensor"]
ROUND = [*RICH, *DRAWERS, *RICH, "TriggerDagRunOperator", *RICH]
ROUND += [*OF_OTHER_STORES, "GCSObjectsWithPrefixExistenceSensor"]


def kind_of_case(number: int) -> str:
    return ROUND[number % len(ROUND)]


def draw(seed: int, number: int, side: str, world: World) -> Case:
    case = Case(kind_of_case(number), f"{seed}/{number}", f"c{number:04}{side}", world)
    (DRAWERS | OF_OTHER_STORES)[case.kind](case)
    common.finish(case)
    return case
