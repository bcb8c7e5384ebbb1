"""The table of XComs, and the table of their lengths, which mapped tasks go by."""

import contextlib
import json
import pickle
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from airflow.configuration import conf
from airflow.exceptions import UnmappableXComTypePushed
from airflow.models.xcom import XCom
from airflow.utils import timezone
from airflow.utils.json import XComEncoder

from ... import Json, xcoms
from ..database import Need, Row, Source
from .instances import INSTANCE_COLUMNS, MOST_INSTANCES, TaskInstances
from .records import Records, instant
from .runs import RunName, Runs

# An XCom that JSON would not carry exactly is stored as the escaped text of its bytes, under this key.
BYTES = "__bytes__"
# Under these rules a task may start before all the tasks upstream of it have ended.
EARLY_RULES = ("always", "dummy", "one_success", "one_failed", "one_done")


class Xcoms(Source):
    table = "xcom"
    identity = (*INSTANCE_COLUMNS, "key")
    run_column = "dag_run_id"

    def __init__(self, records: Records, runs: Runs, instances: TaskInstances) -> None:
        self.records = records
        self.runs = runs
        self.instances = instances
        # The plain form of what this process has pushed, by key.
        self.pushed: Json = {}
        # The `INSTANCE_COLUMNS` of the instance whose callbacks this process runs, if it runs any.
        self.called_back: tuple[Any, ...] | None = None
        # Airflow reads a mapped task's XComs with a query for each, so those of tasks that have ended are kept.
        self.settled: dict[tuple[Any, ...], list[Row]] = {}

    def rows(self, need: Need) -> list[Row]:
        rows: list[Row] = []
        for number, run in self.runs.named_by(need):
            for task in need.values.get("task_id", [None]):
                search = {"task": task, "map_index": need.only("map_index"), "key": need.only("key")}
                name = (number, *search.values())
                found = self.settled[name] if name in self.settled else self.of_run(number, run, search)
                if self.has_ended(run, task):
                    self.settled[name] = found
                rows += found
                if len(rows) >= MOST_INSTANCES:
                    raise self.too_broad("dag_id, run_id, task_id and key")
        return rows

    def has_ended(self, run: RunName, task_id: str | None) -> bool:
        if self.instances.own is None or not self.runs.is_own(run):
            return False
        own = self.instances.task_of(self.instances.own)
        return own.trigger_rule not in EARLY_RULES and task_id in own.upstream_task_ids

    def of_run(self, number: int, run: RunName, search: Json) -> list[Row]:
        names = {"dag": run[0], "run_id": run[1]}
        found = self.records.listing("xcoms", **names, search=search, limit=MOST_INSTANCES)
        sought = {"dag_id": run[0], "run_id": run[1], "task_id": search["task"], "map_index": search["map_index"]}
        tasks = search["task"] and {search["task"]}
        pushed = {(xcom["task"], xcom["map_index"], xcom["key"]) for xcom in found}
        times = {}
        for instance in [] if self.instances.is_own(sought) else self.instances.listed(run, tasks):
            place = {"task": instance["task"], "map_index": instance["map_index"]}
            times[instance["task"], instance["map_index"]] = instance["ended_at"] or instance["started_at"]
            is_native = instance["class"] is None and instance["started_at"] is not None
            place["key"] = search["key"] or xcoms.RETURN_VALUE
            if is_native and search["map_index"] in (None, instance["map_index"]) and (*place.values(),) not in pushed:
                # Pitot takes a native task's XComs from its output, unless the task or a callback has pushed them.
                values = self.records.call_pitot("xcoms", **names, **place, or_earlier=False)
                found += [{**place, "value": value} for value in values]
        return [
            {
                "dag_run_id": number,
                "dag_id": run[0],
                "run_id": run[1],
                "task_id": xcom["task"],
                "map_index": xcom["map_index"],
                "key": xcom["key"],
                "value": column_value(xcom["value"]),
                # Pitot keeps no time for an XCom, so the end of its task stands in.
                "timestamp": instant(times.get((xcom["task"], xcom["map_index"]))) or timezone.utcnow(),
            }
            for xcom in found
        ]

    def check_change(self, old: Row | None, new: Row | None) -> None:
        if not all(self.may_change(row) for row in (old, new) if row):
            raise self.lost_change(old, new, ". A task and its callbacks may change only that task's XComs")

    def may_change(self, row: Row) -> bool:
        return self.instances.is_own(row) or tuple(row.get(name) for name in INSTANCE_COLUMNS) == self.called_back

    def keep_change(self, old: Row | None, new: Row | None) -> None:
        if new:
            typed, simple = forms_of(new["value"])
            self.records.write("set_task_state", entry=xcoms.entry(new["key"]), value=xcoms.stored(typed, simple))
            self.pushed[new["key"]] = simple
        elif old:
            self.records.write("delete_task_state", **xcoms.entry(old["key"]))
            self.pushed.pop(old["key"], None)


def column_value(stored: Any) -> bytes:
    typed = xcoms.typed(stored)
    if isinstance(typed, dict) and typed.keys() == {BYTES}:
        escaped: str = typed[BYTES]
        return escaped.encode().decode("unicode_escape").encode("latin-1")
    return json.dumps(typed).encode()


def forms_of(value: bytes | None) -> tuple[Any, Any]:
    """Returns the form with type marks and the plain form of the bytes that Airflow has made of an XCom."""
    value = value or b"null"
    with contextlib.suppress(ValueError):
        typed = json.loads(value, parse_int=exact_integer, parse_constant=exact_integer)
        return typed, xcoms.plain(typed)
    # Escaping leaves a secret among the bytes as it is, where Pitot finds and seals it.
    escaped = value.decode("latin-1").encode("unicode_escape").decode()
    if conf.getboolean("core", "enable_xcom_pickling") and value.startswith(pickle.PROTO):
        unpickled = pickle.loads(value)
        try:
            value = json.dumps(unpickled, cls=XComEncoder).encode()
        except (TypeError, ValueError):
            return {BYTES: escaped}, str(unpickled)
    try:
        return {BYTES: escaped}, xcoms.plain(json.loads(value, parse_int=integer_or_text, parse_constant=str))
    except ValueError:
        return {BYTES: escaped}, escaped


def exact_integer(text: str) -> int:
    """Raises ValueError for NaN, and for a number that Pitot would round."""
    if abs(int(text)) >= 2**63:
        raise ValueError(text)
    return int(text)


def integer_or_text(text: str) -> int | str:
    return int(text) if abs(int(text)) < 2**63 else text


class TaskMaps(Source):
    """Airflow stores the length of each list that a task is mapped over. Here it is worked out from the XCom."""

    table = "task_map"
    identity = INSTANCE_COLUMNS
    run_column = "dag_run_id"

    def __init__(self, xcom_table: Xcoms, instances: TaskInstances) -> None:
        self.xcom_table = xcom_table
        self.instances = instances

    def rows(self, need: Need) -> list[Row]:
        rows = []
        for row in self.xcom_table.rows(Need({**need.values, "key": {xcoms.RETURN_VALUE}})):
            value = XCom.deserialize_value(SimpleNamespace(**row))
            if isinstance(value, (Sequence, Mapping)) and not isinstance(value, (str, bytes)):
                rows.append({**row, "length": len(value), "keys": list(value) if isinstance(value, Mapping) else None})
            elif value is not None and need.only("task_id"):
                # Only a native task can have returned this, since Airflow fails any other that does.
                raise UnmappableXComTypePushed(value)
        return rows

    def check_change(self, old: Row | None, new: Row | None) -> None:
        if not self.instances.is_own(new):
            raise self.lost_change(old, new)
