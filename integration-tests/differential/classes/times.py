"""Draws the sensors that wait for a time."""

from datetime import datetime, time, timedelta, timezone

from ..case import DS, Case, Code
from . import common

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# Each is in the past, and in the future once its year is replaced.
INSTANTS = (DS, f"{DS}T06:30:00+00:00", f"{DS} 06:30:00", f"{DS}T06:30:00.5Z", f"{DS}T06:30+05:30")
PAST = ("{{ ts }}", "{{ ts_nodash }}", "{{ ds_nodash }}", "{{ data_interval_end }}", "{{ logical_date.add(hours=1) }}")


def zone_at_noon() -> int:
    """Returns the offset in hours of a zone in which it is about noon, so that no case runs into midnight."""
    return 12 - datetime.now(timezone.utc).hour


def time_delta(case: Case) -> None:
    common.sensor(case, "later", "error", "retry")
    case.arguments["delta"] = (
        case.pick(timedelta(), timedelta(hours=1)) if case.situation == "met" else timedelta(36500)
    )


def date_time(case: Case) -> None:
    defers = case.kind.endswith("Async")
    common.sensor(case, "retry", "later", *["never"] * defers, defers=defers)
    year = "2026" if case.situation == "met" else "2126"
    # Airflow 2 refuses a file in which this argument is another task's output.
    outputs = "output" if case.world.airflow == 3 else "template"
    if case.situation == "error":
        is_odd = outputs == "output" and case.chance(0.5)
        target = case.odd_output() if is_odd else case.spell(case.pick("soon", "2026-13-01", ""), outputs)
    elif defers and case.chance(0.4):
        target = soon(case)
    elif case.chance(0.25):
        target = datetime(int(year), 3, 1, tzinfo=case.pick(None, timezone.utc))
    elif case.situation == "met" and case.chance(0.4):
        target = case.pick(*PAST)
    else:
        target = case.spell(case.pick(*INSTANTS).replace("2026", year), f"text template {outputs}")
    case.arguments["target_time"] = target


def soon(case: Case) -> str:
    """Returns a time that comes only after the sensor's timeout, which a deferred sensor of this class ignores."""
    case.arguments["timeout"] = 1
    case.before.append(lambda: case.conf.update(soon=(datetime.now(timezone.utc) + timedelta(seconds=6)).isoformat()))
    case.arguments |= {f"on_{kind}_callback": None for kind in ("success", "failure", "retry", "skipped")}
    return "{{ dag_run.conf.soon }}"


def time_of_day(case: Case) -> None:
    is_async = case.kind.endswith("Async")
    defers = is_async or (case.world.airflow == 3 and case.chance(0.3))
    common.sensor(case, "retry", "later", "error", *["never"] * defers, defers=defers)
    case.arguments |= {"deferrable": True} if defers and not is_async else {}
    if is_async and case.world.airflow == 2:
        case.arguments["target_time"] = time(0, 0)
        return
    zone = f"Etc/GMT{-zone_at_noon():+d}"
    case.dag_arguments["start_date"] = Code(f"__import__('pendulum').datetime(2026, 1, 1, tz={zone!r})", "datetime")
    case.arguments["target_time"] = time(case.pick(0, 11) if case.situation == "met" else case.pick(16, 23), 30, 15)


def day_of_week(case: Case) -> None:
    common.sensor(case, "retry", "later", "error")
    today = datetime.now(timezone.utc).weekday()
    # Tomorrow goes with today, since a case may run into it.
    offsets = (0, 1) if case.situation == "met" else case.pick((2,), (6,), (3, 4))
    names = [DAYS[(today + offset) % 7] for offset in offsets]
    days = [case.pick(name, name.lower(), Code(f"witness.weekday({name!r})", "enum")) for name in names]
    case.arguments["week_day"] = days[0] if len(days) == 1 else days
