"""Runs and their tasks: looking at them, and starting them."""

from datetime import datetime, timezone
from typing import Any

import msgspec
from airflow.sdk.api.datamodels import _generated as models

from .. import Json, records
from .base import OK, Asker, Refused, absent, reply


class Runs(Asker):
    def runs(self, request: Json, **more: Any) -> list[Json]:
        ids = request.get("run_ids") or ([request["run_id"]] if "run_id" in request else [])
        dates = msgspec.to_builtins(request.get("logical_dates") or [])
        found: list[Json] = self.ask("runs", dag=request["dag_id"], run_ids=ids, dates=dates, **more)
        return found

    def run(self, request: Json) -> Json:
        if not (found := self.runs(request)):
            raise Refused(f"{request['dag_id']} has no run {request['run_id']}")
        return found[0]

    def earlier_run(self, dag: str, before: Any, state: str | None) -> Json | None:
        found: Json | None = self.ask("earlier_run", dag=dag, before=msgspec.to_builtins(before), state=state)
        return found

    def tasks(self, request: Json) -> list[tuple[Json, Json]]:
        """The instances that a request names, each with its run."""
        names, group, index = request.get("task_ids"), request.get("task_group_id"), request.get("map_index")
        return [
            (run, task)
            for run in self.runs(request, with_tasks=True)
            for task in run["tasks"]
            if (not names and not group)
            or task["id"] in (names or [])
            or (group and f"{task['group']}.".startswith(f"{group}."))
            if index is None or index == task["map_index"]
        ]

    def GetDag(self, request: Json) -> Json:
        if (dag := self.ask("dag", id=request["dag_id"])) is None:
            raise Refused(f"there is no DAG {request['dag_id']}")
        blanks = dict.fromkeys(models.DagResponse.model_fields)
        return reply("DagResult", **{**blanks, "dag_id": dag["id"], "is_paused": dag["paused"], "tags": []})

    def GetDagRun(self, request: Json) -> Json:
        return reply("DagRunResult", **records.dag_run(self.run(request), []))

    def GetDagRunState(self, request: Json) -> Json:
        return reply("DagRunStateResult", state=self.run(request)["state"])

    def GetDRCount(self, request: Json) -> Json:
        states = request.get("states")
        return reply("DRCount", count=sum(not states or run["state"] in states for run in self.runs(request)))

    def GetTICount(self, request: Json) -> Json:
        states = request.get("states")
        return reply("TICount", count=sum(not states or task["state"] in states for _, task in self.tasks(request)))

    def GetTaskStates(self, request: Json) -> Json:
        states: dict[str, Json] = {}
        for run, task in self.tasks(request):
            name = task["id"] if task["map_index"] < 0 else f"{task['id']}_{task['map_index']}"
            states.setdefault(run["run_id"], {})[name] = task["state"]
        return reply("TaskStatesResult", task_states=states)

    def GetPreviousDagRun(self, request: Json) -> Json:
        run = self.earlier_run(request["dag_id"], request["logical_date"], request["state"])
        return reply("PreviousDagRunResult", dag_run=run and records.dag_run(run, []))

    def GetPrevSuccessfulDagRun(self, request: Json) -> Json:
        run = self.earlier_run(self.job["run"]["dag"], self.job["run"]["logical_date"], "success")
        fields = records.dag_run(run, []) if run else {}
        return reply("PrevSuccessfulDagRunResult", **records.fitted(models.PrevSuccessfulDagRunResponse, fields))

    def GetPreviousTI(self, request: Json) -> Json:
        dag, before = request["dag_id"], request["logical_date"] or datetime.now(timezone.utc)
        wanted = {"dag_id": dag, "task_ids": [request["task_id"]], "map_index": request["map_index"]}
        while run := self.earlier_run(dag, before, None):
            names, before = {"dag_id": dag, "run_id": run["run_id"]}, run["logical_date"]
            for _, task in self.tasks({**wanted, **names}):
                if request["state"] in (None, task["state"]):
                    found = {**task, **names, "task_id": task["id"], "logical_date": before}
                    return reply("PreviousTIResult", task_instance=records.fitted(models.PreviousTIResponse, found))
        return reply("PreviousTIResult")

    def TriggerDagRun(self, request: Json) -> Json:
        run = {name: msgspec.to_builtins(request.get(name)) for name in ("run_id", "logical_date", "conf")}
        run["partition"] = request.get("partition_key")
        answer = self.ask("trigger", dag=request["dag_id"], run=run, reset=bool(request.get("reset_dag_run")))
        if answer == "exists":
            return absent("DAGRUN_ALREADY_EXISTS")
        if answer:
            raise Refused(answer["refused"])
        return OK
