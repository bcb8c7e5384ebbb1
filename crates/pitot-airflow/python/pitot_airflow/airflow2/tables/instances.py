"""The table of task instances, and the tables in which Airflow keeps notes about them."""

from typing import Any

from airflow.utils.state import State

from ... import Json
from ..database import Need, Row, Source
from .records import Records, instant
from .runs import RunName, Runs

INSTANCE_COLUMNS = ("dag_id", "run_id", "task_id", "map_index")
# A query that needs more task instances than this is refused.
MOST_INSTANCES = 100_000
# Airflow sets these columns when it skips a task.
SKIP_COLUMNS = {"state", "start_date", "end_date", "duration", "updated_at"}


class TaskInstances(Source):
    """A running task may change its own row, from which its outcome is read, and may skip the tasks after it."""

    table = "task_instance"
    identity = INSTANCE_COLUMNS
    unknown_columns = frozenset(
        [
            "unixname",
            "job_id",
            "priority_weight",
            "operator",
            "custom_operator_name",
            "queued_dttm",
            "queued_by_job_id",
            "pid",
            "executor",
            "executor_config",
            "updated_at",
            "rendered_map_index",
            "external_executor_id",
            "trigger_id",
            "trigger_timeout",
            "next_method",
            "next_kwargs",
            "task_display_name",
        ]
    )
    run_column = "dag_run_id"

    def __init__(self, records: Records, runs: Runs) -> None:
        self.records = records
        self.runs = runs
        # The DAGs of the job's file, by their ids. They tell more about their tasks than Pitot does.
        self.dags: dict[str, Any] = {}
        # The row of the instance that this process runs, if it runs one.
        self.own: Row | None = None
        self.skipped: set[str] = set()
        # The states of the instances whose triggers are being stopped. Pitot may not have stored them yet.
        self.stopped: dict[tuple[Any, ...], str] = {}

    def is_own(self, row: Row | None) -> bool:
        own = self.own
        return own is not None and row is not None and all(row.get(name) == own[name] for name in INSTANCE_COLUMNS)

    def listed(self, run: RunName, tasks: set[str] | None) -> list[Json]:
        names = None if tasks is None else sorted(tasks)
        return self.records.listing("instances", dag=run[0], run_id=run[1], tasks=names)

    def rows(self, need: Need) -> list[Row]:
        if self.own and self.is_own({name: need.only(name) for name in INSTANCE_COLUMNS}):
            return [self.own]
        rows: list[Row] = []
        for number, run in self.runs.named_by(need):
            rows += [self.row_of(number, run, instance) for instance in self.listed(run, need.values.get("task_id"))]
            if len(rows) > MOST_INSTANCES:
                raise self.too_broad("dag_id, task_id and a range of execution_date")
        return [self.own if self.own and self.is_own(row) else row for row in rows]

    def row_of(self, number: int, run: RunName, instance: Json) -> Row:
        start = instant(instance["started_at"])
        end = instant(instance["ended_at"])
        state = None if instance["state"] == "none" else instance["state"]
        row = {
            "dag_run_id": number,
            "dag_id": run[0],
            "run_id": run[1],
            "task_id": instance["task"],
            "map_index": instance["map_index"],
            "state": "skipped" if self.runs.is_own(run) and instance["task"] in self.skipped else state,
            "start_date": start,
            "end_date": end,
            "duration": (end - start).total_seconds() if start and end else None,
            "try_number": instance["try"],
            "max_tries": instance["max_tries"],
            "hostname": instance["worker"] or "",
            "operator": instance["class"],
            "executor_config": {},
            **{name: instance[name] for name in ("pool", "pool_slots", "queue")},
        }
        row["state"] = self.stopped.get(tuple(row[name] for name in INSTANCE_COLUMNS), row["state"])
        if task := self.task_of(row):
            row["operator"] = task.task_type
            row["custom_operator_name"] = getattr(task, "custom_operator_name", None)
            row["task_display_name"] = getattr(task, "task_display_name", None)
        return row

    def task_of(self, row: Row) -> Any:
        """Returns the operator of a row, or None if the job's file does not define it."""
        dag = self.dags.get(row["dag_id"])
        return dag and dag.task_dict.get(row["task_id"])

    def check_change(self, old: Row | None, new: Row | None) -> None:
        if not (self.is_own(old) and self.is_own(new)) and not (old and new and self.is_skip(old, new)):
            allowed = ". A running task may only change its own row, and skip the tasks downstream of it"
            raise self.lost_change(old, new, allowed)

    def is_skip(self, old: Row, new: Row) -> bool:
        if self.own is None or not self.runs.is_own((old["dag_id"], old["run_id"])) or new["state"] != "skipped":
            return False
        # Airflow fills in some columns that Pitot has no values for, whenever it gives a row its task.
        changed = {name for name in new if new[name] != old[name]} - self.unknown_columns
        downstream = self.task_of(self.own).get_flat_relative_ids(upstream=False)
        return changed <= SKIP_COLUMNS and old["task_id"] in downstream

    def keep_change(self, old: Row | None, new: Row | None) -> None:
        if self.own and new and self.is_own(new):
            self.own = self.own | new
        elif new:
            self.skipped.add(new["task_id"])


class Bookkeeping(Source):
    """A table to which Airflow adds a row about each try. Pitot keeps records of its own instead."""

    def __init__(self, table: str, instances: TaskInstances) -> None:
        self.table = table
        self.instances = instances

    def check_change(self, old: Row | None, new: Row | None) -> None:
        # A trigger's row names no task, and a row of the log has no run_id before Airflow 2.9.
        is_about_the_try = self.instances.is_own({**(self.instances.own or {}), **(new or {})})
        if old or not new or not is_about_the_try or new.get("event") not in (None, *State.task_states):
            raise self.lost_change(old, new)


class Notes(Source):
    """Nobody can write a note on a run or a task instance in Pitot, so these tables are in truth empty."""

    def __init__(self, table: str) -> None:
        self.table = table

    def rows(self, need: Need) -> list[Row]:
        return []
