"""Runs and their tasks: looking at them, and starting them."""

from datetime import datetime, timezone
from typing import Any

import msgspec
from airflow.sdk.api.datamodels import _generated as models

from ... import Json
from .. import records
from .base import OK, Handler, Refused, error_reply, reply


class Runs(Handler):
    def runs(self, request: Json, with_tasks: bool = False) -> list[Json]:
        ids = request.get("run_ids") or ([request["run_id"]] if "run_id" in request else [])
        dates = msgspec.to_builtins(request.get("logical_dates") or [])
        # A task that waits for the run it has triggered names it as it did then, before the space was dropped.
        ids = [run_id.strip() for run_id in ids]
        found: list[Json] = self.call_pitot(
            "runs", dag=request["dag_id"].strip(), run_ids=ids, dates=dates, with_tasks=with_tasks
        )
        return found

    def run(self, request: Json) -> Json:
        if not (found := self.runs(request)):
            raise Refused(f"{request['dag_id']} has no run {request['run_id']}")
        return found[0]

    def earlier_run(self, dag: str, before: Any, state: str | None) -> Json | None:
        found: Json | None = self.call_pitot("earlier_run", dag=dag, before=msgspec.to_builtins(before), state=state)
        return found

    def tasks(self, request: Json) -> list[tuple[Json, Json]]:
        """Returns the instances that a request names, each with its run."""
        names = request.get("task_ids")
        group = request.get("task_group_id")
        index = request.get("map_index")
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
        if (dag := self.call_pitot("dag", id=request["dag_id"].strip())) is None:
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
        dag = request["dag_id"]
        before = request["logical_date"] or datetime.now(timezone.utc)
        wanted = {"dag_id": dag, "task_ids": [request["task_id"]], "map_index": request["map_index"]}
        while run := self.earlier_run(dag, before, None):
            names = {"dag_id": dag, "run_id": run["run_id"]}
            before = run["logical_date"]
            for _, task in self.tasks({**wanted, **names}):
                if request["state"] in (None, task["state"]):
                    found = {**task, **names, "task_id": task["id"], "logical_date": before}
                    return reply("PreviousTIResult", task_instance=records.fitted(models.PreviousTIResponse, found))
        return reply("PreviousTIResult")

    def TriggerDagRun(self, request: Json) -> Json:
        run = {name: msgspec.to_builtins(request.get(name)) for name in ("run_id", "logical_date", "conf")}
        run["partition"] = request.get("partition_key")
        run["run_id"] = run["run_id"] and run["run_id"].strip()
        answer = self.call_pitot(
            "trigger", dag=request["dag_id"].strip(), run=run, reset=bool(request.get("reset_dag_run"))
        )
        if answer == "exists":
            return error_reply("DAGRUN_ALREADY_EXISTS")
        if answer:
            raise Refused(answer["refused"])
        return OK
