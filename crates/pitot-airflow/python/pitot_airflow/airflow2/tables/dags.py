"""The tables of DAGs and their tags."""

import os
import re
from typing import Any

from sqlalchemy import inspect

from ... import Json
from ..database import Need, Refused, Row, Source
from .records import MOST_RECORDS, Records

UNKNOWN_COLUMNS = frozenset(
    [
        "last_parsed_time",
        "last_pickled",
        "scheduler_lock",
        "pickle_id",
        "processor_subdir",
        "dag_display_name",
        "default_view",
        "schedule_interval",
        "timetable_description",
        "dataset_expression",
        "max_consecutive_failed_dag_runs",
        "has_task_concurrency_limits",
        "has_import_errors",
        "next_dagrun",
        "next_dagrun_data_interval_start",
        "next_dagrun_data_interval_end",
        "next_dagrun_create_after",
    ]
)


def listed(source: Source, records: Records, need: Need) -> list[Json]:
    ids = need.values.get("dag_id", [None])
    found = [dag for dag_id in ids for dag in records.listing("dags", id=dag_id, limit=MOST_RECORDS + 1)]
    if len(found) > MOST_RECORDS:
        raise source.too_broad("dag_id")
    return found


class Dags(Source):
    """A task may pause and unpause a DAG."""

    table = "dag"
    identity = ("dag_id",)
    unknown_columns = UNKNOWN_COLUMNS

    def __init__(self, records: Records) -> None:
        self.records = records

    def rows(self, need: Need) -> list[Row]:
        return [self.row_of(dag) for dag in listed(self, self.records, need)]

    def row_of(self, dag: Json) -> Row:
        root = self.root_of(dag)
        return {
            "dag_id": dag["id"],
            "root_dag_id": root,
            "is_subdag": root is not None,
            "is_paused": dag["paused"],
            "is_active": not dag["is_missing"],
            "fileloc": os.path.join(self.records.job["file"]["root"], dag["file"]),
            "owners": dag["owner"],
            **{name: dag[name] for name in ("description", "max_active_runs", "max_active_tasks")},
        }

    def root_of(self, dag: Json) -> str | None:
        """A sub-DAG's id is that of a DAG in the same file, a dot, and the id of one of that DAG's tasks."""
        for dot in re.finditer(r"\.", dag["id"]):
            for root in self.records.listing("dags", id=dag["id"][: dot.start()], limit=1):
                starts = tuple(f"{root['id']}.{task['id']}." for task in root["tasks"])
                if root["file"] == dag["file"] and f"{dag['id']}.".startswith(starts):
                    return str(root["id"])
        return None

    def check_change(self, old: Row | None, new: Row | None) -> None:
        if not old or not new or {**old, "is_paused": new["is_paused"]} != new:
            raise self.lost_change(old, new, ". A task may only pause or unpause a DAG")

    def keep_change(self, old: Row | None, new: Row | None) -> None:
        if new:
            self.records.write("change", pause={"dag": new["dag_id"], "paused": new["is_paused"]})


def hide_unknown_attributes(dag_model: Any, context: Any) -> None:
    """Makes a loaded `DagModel` refuse the attributes that Pitot has no values for, rather than give None."""
    state = inspect(dag_model)
    hidden = [one.key for one in state.mapper.column_attrs if one.columns[0].name in UNKNOWN_COLUMNS]
    state.callables = {name: refusal_of(name) for name in hidden}
    for name in hidden:
        state.dict.pop(name, None)


def refusal_of(attribute: str) -> Any:
    def refuse(state: Any, passive: Any) -> None:
        raise Refused(f"Pitot has no Airflow database, and no value for DagModel.{attribute}")

    return refuse


class Tags(Source):
    table = "dag_tag"
    identity = ("dag_id", "name")

    def __init__(self, records: Records) -> None:
        self.records = records

    def rows(self, need: Need) -> list[Row]:
        return [{"dag_id": dag["id"], "name": tag} for dag in listed(self, self.records, need) for tag in dag["tags"]]
