"""The tables of datasets, their aliases and their events."""

from itertools import islice
from typing import Any

from ... import Json, asset_events
from ..database import Need, Row, Source
from .records import MOST_RECORDS, Numbers, Records, instant, note_reading


def sources(records: Records) -> list[Source]:
    known = Known(records)
    return [kind(known) for kind in (Datasets, Aliases, DatasetsOfAliases, Events, EventsOfRuns, EventsOfAliases)]


class Known:
    """The datasets and events that the job has come across. Airflow asks for them again by their numbers."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.numbers = Numbers()
        self.events: dict[int, Json] = {event["seq"]: event for event in records.job.get("events", [])}

    def newest_events(self, name: str, limit: int) -> list[Json]:
        """Returns up to `limit` events of a dataset or an alias."""
        note_reading()
        found = list(islice(asset_events.history(self.records.call_pitot, name), limit))
        self.events |= {event["seq"]: event for event in found}
        return found


class DatasetSource(Source):
    def __init__(self, known: Known) -> None:
        self.known = known

    def names(self, need: Need, name_column: str, number_column: str) -> set[str]:
        """Returns the datasets or aliases that a need names in one of two columns."""
        names = need.values.get(name_column) or self.known.numbers.names_of(need.values.get(number_column))
        if names is None:
            raise self.too_broad("a dataset's uri or an alias's name")
        return names

    def known_events(self, need: Need, column: str) -> list[Json] | None:
        """Returns the events that a need names in a column, or None unless the job has come across them all."""
        numbers = need.values.get(column)
        if numbers is None or not numbers <= self.known.events.keys():
            return None
        return [self.known.events[number] for number in numbers]


class Datasets(DatasetSource):
    """Any text names a dataset in Pitot, so each that a query asks for is there."""

    table = "dataset"
    unknown_columns = frozenset(["created_at", "updated_at"])
    rank = 0

    def rows(self, need: Need) -> list[Row]:
        rows = []
        for uri in self.names(need, "uri", "id"):
            extra = asset_events.find_asset(self.known.records.call_pitot, uri)["extra"]
            rows.append({"id": self.known.numbers.of(uri), "uri": uri, "extra": extra, "is_orphaned": False})
        return rows


class Aliases(DatasetSource):
    table = "dataset_alias"
    rank = 0

    def rows(self, need: Need) -> list[Row]:
        return [{"id": self.known.numbers.of(name), "name": name} for name in self.names(need, "name", "id")]


class DatasetsOfAliases(DatasetSource):
    table = "dataset_alias_dataset"
    identity = ("alias_id", "dataset_id")

    def rows(self, need: Need) -> list[Row]:
        return [
            {"alias_id": self.known.numbers.of(alias), "dataset_id": self.known.numbers.of(dataset["uri"])}
            for alias in self.names(need, "name", "alias_id")
            for dataset in asset_events.assets_of_alias(self.known.records.call_pitot, alias)
        ]


def leave_alias_unresolved(condition: Any, name: str) -> None:
    """Replaces the constructor that looks up the datasets of an alias in a schedule. Pitot listens to the alias."""
    condition.name = name
    condition.objects = []


class Events(DatasetSource):
    table = "dataset_event"
    date_column = "timestamp"
    rank = 2

    def rows(self, need: Need) -> list[Row]:
        events = self.known_events(need, "id")
        if events is None:
            names = self.names(need, "uri", "dataset_id")
            limit = min(need.newest, MOST_RECORDS + 1) if need.newest and len(names) == 1 else MOST_RECORDS + 1
            events = [event for name in names for event in self.known.newest_events(name, limit)]
            need.is_cut = len(events) == limit
            if len(events) > MOST_RECORDS:
                raise self.too_broad("timestamp, with the newest first and a limit")
        return [self.row_of(event) for event in events]

    def row_of(self, event: Json) -> Row:
        producer = event.get("producer") or {}
        task, _, index = producer.get("task", "").rstrip("]").partition("[")
        return {
            "id": event["seq"],
            "dataset_id": self.known.numbers.of(event["asset"]["uri"]),
            "extra": event["extra"],
            "timestamp": instant(event["stored_at"]),
            "source_dag_id": producer.get("dag"),
            "source_run_id": producer.get("run_id"),
            "source_task_id": task or None,
            "source_map_index": int(index or -1),
        }


class EventsOfRuns(DatasetSource):
    table = "dagrun_dataset_event"
    identity = ("dag_run_id", "event_id")

    def rows(self, need: Need) -> list[Row]:
        job = self.known.records.job
        if "run" not in job or need.only("dag_run_id") != job["run"]["key"]:
            raise self.too_broad("the task's own run")
        return [{"dag_run_id": job["run"]["key"], "event_id": event["seq"]} for event in job["events"]]


class EventsOfAliases(DatasetSource):
    table = "dataset_alias_dataset_event"
    identity = ("alias_id", "event_id")

    def rows(self, need: Need) -> list[Row]:
        events = self.known_events(need, "event_id")
        if events is not None:
            pairs = [(alias, event) for event in events for alias in event["source_aliases"]]
        else:
            aliases = self.names(need, "name", "alias_id")
            pairs = [(alias, event) for alias in aliases for event in self.known.newest_events(alias, MOST_RECORDS + 1)]
        if len(pairs) > MOST_RECORDS:
            raise self.too_broad("an event")
        return [{"alias_id": self.known.numbers.of(alias), "event_id": event["seq"]} for alias, event in pairs]
