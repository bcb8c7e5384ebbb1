"""The table of runs."""

import itertools
from typing import Any

from ... import Json
from ..database import Need, Row, Source
from .records import MOST_RECORDS, Records, instant

RUN_TYPES = {"dataset": "dataset_triggered"}
RUN_STATES = ("queued", "running", "success", "failed")
# The DAG and the id of a run.
RunName = tuple[str, str]


class Runs(Source):
    table = "dag_run"
    unknown_columns = frozenset(
        ["creating_job_id", "last_scheduling_decision", "dag_hash", "log_template_id", "updated_at"]
    )
    date_column = "execution_date"
    run_column = "id"
    rank = 0

    def __init__(self, records: Records) -> None:
        self.records = records
        # The job's own run is never asked for. It cannot change while the job runs, and it need not be stored.
        self.own: Json | None = records.job.get("run")
        self.names: dict[int, RunName] = {}
        self.numbers: dict[RunName, int] = {}
        self.remember([self.own] if self.own else [])

    def is_own(self, name: RunName) -> bool:
        return self.own is not None and name == (self.own["dag"], self.own["run_id"])

    def remember(self, runs: list[Json]) -> None:
        for run in runs:
            self.names[run["key"]] = (run["dag"], run["run_id"])
            self.numbers[run["dag"], run["run_id"]] = run["key"]

    def rows(self, need: Need) -> list[Row]:
        return [row_of(run) for run in self.find(need, "id")]

    def named_by(self, need: Need) -> list[tuple[int, RunName]]:
        """Returns the number and the name of each run that rows of another table may belong to."""
        named = self.exact_names(need, "dag_run_id")
        if named is not None and all(name in self.numbers for name in named):
            return [(self.numbers[name], name) for name in named]
        of_runs = {column: need.values[column] for column in need.values.keys() & {"dag_id", "run_id", "dag_run_id"}}
        return [(run["key"], (run["dag"], run["run_id"])) for run in self.find(Need(of_runs), "dag_run_id")]

    def exact_names(self, need: Need, number_column: str) -> list[RunName] | None:
        """Returns None if the need leaves open which runs it is about."""
        numbers = need.values.get(number_column)
        if numbers is not None and numbers <= self.names.keys():
            return [self.names[number] for number in numbers]
        if "dag_id" in need.values and "run_id" in need.values:
            return list(itertools.product(need.values["dag_id"], need.values["run_id"]))
        return None

    def find(self, need: Need, number_column: str) -> list[Json]:
        searches = self.searches(need, number_column)
        may_cut = need.newest is not None and len(searches) == 1 and searches[0]["dag"] is not None
        limit = min(need.newest or 0, MOST_RECORDS + 1) if may_cut else MOST_RECORDS + 1
        found: list[Json] = []
        for search in searches:
            if self.own and self.is_own((search["dag"], search["run_id"])):
                found.append(self.own)
            else:
                found += self.records.listing("runs", search=search, limit=limit)
                need.is_cut = len(found) == limit
            if max(len(found), len(searches)) > MOST_RECORDS:
                raise self.too_broad("dag_id and by a range of execution_date")
        self.remember(found)
        return [self.own if self.own and self.is_own((run["dag"], run["run_id"])) else run for run in found]

    def searches(self, need: Need, number_column: str) -> list[Json]:
        """Returns the `RunSearch`es that together find the runs."""
        names: list[Any] | None = self.exact_names(need, number_column)
        if names is None:
            names = list(itertools.product(need.values.get("dag_id", [None]), need.values.get("run_id", [None])))
        dates = need.values.get("execution_date")
        spans: list[Any] = [(date, date) for date in dates] if dates else [(need.earliest, need.latest)]
        state = need.only("state") if need.only("state") in RUN_STATES else None
        return [
            {"dag": dag, "run_id": run_id, "from": text_of(earliest), "to": text_of(latest), "state": state}
            for dag, run_id in names
            for earliest, latest in (spans if run_id is None else [(None, None)])
        ]


def text_of(time: Any) -> str | None:
    return None if time is None else str(time.isoformat())


def row_of(run: Json) -> Row:
    # A sub-DAG's run is made as a manual one, and has the id of its parent's run.
    kind = next((kind for kind in ("scheduled", "backfill") if run["run_id"].startswith(f"{kind}__")), run["kind"])
    return {
        "id": run["key"],
        "dag_id": run["dag"],
        "run_id": run["run_id"],
        "state": run["state"],
        "run_type": RUN_TYPES.get(kind, kind),
        "external_trigger": run["kind"] == "manual",
        "conf": run["detail"].get("conf") or {},
        "execution_date": instant(run["logical_date"]),
        "data_interval_start": instant(run["interval"]["start"]),
        "data_interval_end": instant(run["interval"]["end"]),
        "clear_number": run["detail"].get("clear_number", 0),
        "queued_at": instant(run["created_at"]),
        "start_date": instant(run["started_at"]),
        "end_date": instant(run["ended_at"]),
    }
