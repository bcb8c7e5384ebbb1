"""Reads the JSON that Pitot sends, and writes the values that go back."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, TypeVar

from .._shared import xcoms as forms
from ..positions import parse_time

Json = dict[str, Any]
Interval = tuple[datetime, datetime]
T = TypeVar("T")

KINDS = ["scheduled", "backfill", "manual", "dataset"]
FINISHED_RUN_STATES = ["success", "failed"]
UNFINISHED_RUN_STATES = ["queued", "running"]
FINISHED_TASK_STATES = ["success", "failed", "skipped", "upstream_failed", "removed"]
# Pitot reads no value that is nested more deeply.
DEEPEST_VALUE = 60
TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


class Problem(Exception):
    """Why a whole request is refused, with the HTTP status that says so."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Fields:
    """A JSON object of a request. Each method refuses a field that does not fit, and names it."""

    def __init__(self, value: Any, path: str = "body") -> None:
        if not isinstance(value, dict):
            raise Problem(400, f"{path} must be an object")
        self.value = value
        self.path = path

    def invalid(self, name: str, expected: str) -> Problem:
        return Problem(400, f"{self.path}.{name} must be {expected}")

    def get(self, name: str, kind: type[T]) -> T:
        value = self.value.get(name)
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise self.invalid(name, TYPE_NAMES[kind])
        return value

    def optional(self, name: str, kind: type[T]) -> T | None:
        return None if self.value.get(name) is None else self.get(name, kind)

    def choice(self, name: str, allowed: Collection[str]) -> str:
        if (value := self.get(name, str)) not in allowed:
            raise self.invalid(name, f"one of {', '.join(allowed)}")
        return value

    def texts(self, name: str) -> list[str]:
        values = self.optional(name, list) or []
        if not all(isinstance(value, str) for value in values):
            raise self.invalid(name, "a list of texts")
        return values

    def objects(self, name: str) -> list["Fields"]:
        values = self.optional(name, list) or []
        return [Fields(value, f"{self.path}.{name}[{index}]") for index, value in enumerate(values)]

    def optional_object(self, name: str) -> "Fields | None":
        return None if self.value.get(name) is None else Fields(self.value[name], f"{self.path}.{name}")

    def time(self, name: str) -> datetime:
        try:
            time = parse_time(self.get(name, str))
        except ValueError:
            raise self.invalid(name, "an RFC 3339 time") from None
        if time.tzinfo is None:
            raise self.invalid(name, "a time with an offset")
        return time

    def optional_time(self, name: str) -> datetime | None:
        return None if self.value.get(name) is None else self.time(name)


@dataclass(frozen=True)
class Task:
    """A task instance of a `Run`."""

    task_id: str
    map_index: int
    state: str | None
    try_number: int
    started_at: datetime | None
    ended_at: datetime | None
    xcoms: Json

    @classmethod
    def read(cls, fields: Fields) -> "Task":
        return cls(
            task_id=fields.get("task_id", str),
            map_index=fields.get("map_index", int),
            state=fields.optional("state", str),
            try_number=fields.get("try_number", int),
            started_at=fields.optional_time("started_at"),
            ended_at=fields.optional_time("ended_at"),
            xcoms={key: forms.typed(value) for key, value in (fields.optional("xcoms", dict) or {}).items()},
        )


@dataclass(frozen=True)
class Run:
    """A run as Pitot has it. It names the events that it has consumed by Airflow's ids, or by Pitot's numbers."""

    dag_id: str
    run_id: str
    kind: str
    state: str
    logical_date: datetime | None
    interval: Interval | None
    run_after: datetime
    partition: str | None
    conf: Json
    queued_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    tasks: list[Task]
    event_ids: list[int]
    event_seqs: list[int]

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED_RUN_STATES

    @classmethod
    def read(cls, fields: Fields) -> "Run":
        interval = fields.optional_object("interval")
        events = fields.objects("events")
        return cls(
            dag_id=fields.get("dag_id", str),
            run_id=fields.get("run_id", str),
            kind=fields.choice("kind", KINDS),
            state=fields.choice("state", UNFINISHED_RUN_STATES + FINISHED_RUN_STATES),
            logical_date=fields.optional_time("logical_date"),
            interval=None if interval is None else (interval.time("start"), interval.time("end")),
            run_after=fields.time("run_after"),
            partition=fields.optional("partition", str),
            conf=fields.optional("conf", dict) or {},
            queued_at=fields.time("queued_at"),
            started_at=fields.optional_time("started_at"),
            ended_at=fields.optional_time("ended_at"),
            tasks=[Task.read(task) for task in fields.objects("tasks")],
            event_ids=[event.get("id", int) for event in events if "id" in event.value],
            event_seqs=[event.get("seq", int) for event in events if "id" not in event.value],
        )


@dataclass(frozen=True)
class Producer:
    """The task instance that has emitted an `Event`."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int

    @classmethod
    def read(cls, fields: Fields) -> "Producer":
        names = [fields.get(name, str) for name in ("dag_id", "run_id", "task_id")]
        return cls(names[0], names[1], names[2], fields.get("map_index", int))


@dataclass(frozen=True)
class Event:
    """An event of Pitot's."""

    seq: int
    name: str
    uri: str | None
    extra: Json
    partition: str | None
    aliases: list[str]
    producer: Producer | None

    @classmethod
    def read(cls, fields: Fields) -> "Event":
        producer = fields.optional_object("producer")
        return cls(
            seq=fields.get("seq", int),
            name=fields.get("name", str),
            uri=fields.optional("uri", str),
            extra=fields.optional("extra", dict) or {},
            partition=fields.optional("partition", str),
            aliases=fields.texts("aliases"),
            producer=None if producer is None else Producer.read(producer),
        )


def now() -> datetime:
    return datetime.now(timezone.utc)


def time_text(time: datetime | None) -> str | None:
    if time is None:
        return None
    return time.astimezone(timezone.utc).isoformat(timespec="microseconds").replace("+00:00", "Z")


def plain(value: Any, depth: int = 0) -> Any:
    """Returns a value as strict JSON. What JSON cannot hold becomes its text, so that no odd value stops the link."""
    if isinstance(value, dict) and depth < DEEPEST_VALUE:
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < DEEPEST_VALUE:
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, str | int) else str(value)


def plain_object(value: Any) -> Json:
    """Returns a `conf` or an `extra`, which old rows may lack or hold as something else."""
    return plain(value) if isinstance(value, dict) else {}
