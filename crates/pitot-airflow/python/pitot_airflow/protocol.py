"""Answers the requests of Airflow's task runner, by asking Pitot."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any, get_args

import msgspec
from airflow.sdk.api.datamodels import _generated as models
from airflow.sdk.execution_time import comms

from . import Json, find, records

RETURN_VALUE = "return_value"
OK = {"type": "OKResponse", "ok": True}
# What a new Airflow has in its database. AWS hooks need none to fall back to the default credentials.
DEFAULT_CONNECTIONS = {"fs_default": {"conn_type": "fs", "extra": '{"path": "/"}'}}
CONNECTION_FIELDS = ("conn_type", "host", "schema", "login", "password", "port", "extra")
deserialize = find("airflow.sdk.serde:deserialize", "airflow.serialization.serde:deserialize")
mask = find(
    "airflow.sdk._shared.secrets_masker:_secrets_masker", "airflow.sdk.execution_time.secrets_masker:_secrets_masker"
)


class Refused(Exception):
    """The request fails in the task, with this text."""


def reply(model: str, **fields: Any) -> Json:
    """Takes the name on the wire from the release's own model, since some have changed."""
    return {"type": get_args(getattr(comms, model).model_fields["type"].annotation)[0], **fields}


def absent(error: str, **detail: Any) -> Json:
    return {"type": "ErrorResponse", "error": error, "detail": detail}


def plain(value: Any) -> Any:
    """An XCom without Airflow's marks of types: a tuple is a list, and a date or a Decimal is its text."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "__classname__" not in value or "__data__" not in value:
        return {key: plain(item) for key, item in value.items()}
    is_scalar = value["__classname__"].startswith(("datetime.", "decimal.", "pendulum.", "uuid."))
    return str(deserialize(value)) if is_scalar else plain(value["__data__"])


def instant(text: str) -> datetime:
    return msgspec.convert(text, datetime)


class Answers:
    """Has a method for each request, under the request's name."""

    def __init__(self, job: Json, ask: Callable[..., Any]) -> None:
        self.job, self.ask = job, ask
        self.error: str | None = None
        self.ending: Json | None = None
        self.own_xcoms: Json = {}
        self.skipped: list[str] = []
        self.sequences: dict[tuple[str, ...], list[Any]] = {}

    def reply_to(self, request: Json) -> tuple[Json | None, Json | None]:
        """The reply's body, and its error."""
        kind = request["type"]
        try:
            if not hasattr(self, kind):
                raise Refused(f"Pitot does not support Airflow's request {kind}")
            return getattr(self, kind)(request), None
        except Refused as refusal:
            return None, absent("GENERIC_ERROR", message=str(refusal))

    def carry_out(self, command: str, **details: Any) -> None:
        if refusal := self.ask(command, **details):
            raise Refused(refusal)

    def ignore(self, request: Json) -> None:
        pass

    SetRenderedFields = SetRenderedMapIndex = ignore

    def ResendLoggingFD(self, request: Json) -> Json:
        return reply("SentFDs", fds=[0])

    def ValidateInletsAndOutlets(self, request: Json) -> Json:
        return reply("InactiveAssetsResult")

    # Variables and connections

    def MaskSecret(self, request: Json) -> None:
        mask().add_mask(request["value"], request.get("name"))

    def GetVariable(self, request: Json) -> Json:
        value = self.ask("variable", key=request["key"])
        if value is None:
            return absent("VARIABLE_NOT_FOUND", key=request["key"])
        return reply("VariableResult", key=request["key"], value=value)

    def GetVariableKeys(self, request: Json) -> Json:
        keys = [key for key in self.ask("variable_keys") if key.startswith(request["prefix"] or "")]
        return reply("VariableKeysResult", keys=keys[request["offset"] :][: request["limit"]], total_entries=len(keys))

    def PutVariable(self, request: Json) -> None:
        self.carry_out("set_variable", key=request["key"], value=request["value"] or "")

    def DeleteVariable(self, request: Json) -> Json:
        self.carry_out("set_variable", key=request["key"], value=None)
        return OK

    def GetConnection(self, request: Json) -> Json:
        name = request["conn_id"]
        found = self.ask("connection", id=name) or DEFAULT_CONNECTIONS.get(name)
        if found is None:
            return absent("CONNECTION_NOT_FOUND", conn_id=name)
        return reply("ConnectionResult", conn_id=name, **{field: found.get(field) for field in CONNECTION_FIELDS})

    # XCom, and the state stores

    def xcoms(self, request: Json, **more: Any) -> list[Any]:
        """The values, by map index."""
        names = {"dag": request["dag_id"], "run_id": request["run_id"], "task": request["task_id"]}
        prior = request.get("include_prior_dates", False)
        found: list[Any] = self.ask("xcoms", **names, key=request["key"], or_earlier=prior, **more)
        return [value.get("__typed__", value) if isinstance(value, dict) else value for value in found]

    def sequence(self, request: Json) -> list[Any]:
        """Kept, since a mapped task's results are read one request each."""
        name = tuple(request[part] for part in ("dag_id", "run_id", "task_id", "key"))
        if name not in self.sequences:
            self.sequences[name] = self.xcoms(request)
        return self.sequences[name]

    def GetXCom(self, request: Json) -> Json:
        index = request.get("map_index")
        found = self.xcoms(request, map_index=-1 if index is None else index)
        return reply("XComResult", key=request["key"], value=found[0] if found else None)

    def GetXComCount(self, request: Json) -> Json:
        return reply("XComCountResponse", len=len(self.sequence(request)))

    GetNumberXComs = GetXComCount

    def GetXComSequenceItem(self, request: Json) -> Json:
        try:
            return reply("XComSequenceIndexResult", root=self.sequence(request)[request["offset"]])
        except IndexError:
            return absent("XCOM_NOT_FOUND", key=request["key"])

    def GetXComSequenceSlice(self, request: Json) -> Json:
        wanted = slice(request["start"], request["stop"], request["step"])
        return reply("XComSequenceSliceResult", root=self.xcoms(request)[wanted])

    def SetXCom(self, request: Json) -> None:
        try:
            json.dumps(request["value"], allow_nan=False)
        except ValueError as error:
            raise Refused(f"the XCom {request['key']} is not JSON: {error}") from None
        typed = request["value"]
        self.own_xcoms[request["key"]] = simple = plain(typed)
        stored = typed if simple == typed else {"__plain__": simple, "__typed__": typed}
        self.carry_out("stash", shelf="xcom", key=request["key"], value=stored)

    def DeleteXCom(self, request: Json) -> None:
        self.own_xcoms.pop(request["key"], None)
        self.carry_out("discard", shelf="xcom", key=request["key"])

    @staticmethod
    def state_of(request: Json) -> Json:
        asset = request.get("name") or request.get("uri")
        return {"shelf": "state", "asset": asset, "key": request.get("key")}

    def get_state(self, request: Json) -> Json:
        kind = "Task" if "ti_id" in request else "Asset"
        entry = self.ask("stashed", **self.state_of(request))
        if entry is None or (entry["until"] and instant(entry["until"]) < datetime.now(timezone.utc)):
            return absent(f"{kind.upper()}_STORE_NOT_FOUND", key=request["key"])
        return reply(f"{kind}StateStoreResult", value=entry["value"])

    def set_state(self, request: Json) -> Json:
        entry = {"value": request["value"], "until": request.get("expires_at")}
        self.carry_out("stash", **self.state_of(request), value=msgspec.to_builtins(entry))
        return OK

    def drop_state(self, request: Json) -> Json:
        self.carry_out("discard", **self.state_of(request))
        return OK

    GetTaskStateStore = GetAssetStateStoreByName = GetAssetStateStoreByUri = get_state
    SetTaskStateStore = SetAssetStateStoreByName = SetAssetStateStoreByUri = set_state
    DeleteTaskStateStore = DeleteAssetStateStoreByName = DeleteAssetStateStoreByUri = drop_state
    ClearTaskStateStore = ClearAssetStateStoreByName = ClearAssetStateStoreByUri = drop_state

    # Assets

    def GetAssetByName(self, request: Json) -> Json:
        return reply("AssetResult", **records.asset(request.get("name") or request["uri"]), group="asset")

    GetAssetByUri = GetAssetByName

    def assets_of(self, alias: str) -> list[str]:
        return self.ask("stashed", shelf="alias", asset=alias, key="assets") or []

    def GetAssetsByAlias(self, request: Json) -> Json:
        assets = [self.GetAssetByName({"name": name}) for name in self.assets_of(request["alias_name"])]
        return reply("AssetsByAliasResult", assets=assets)

    def GetAssetEventByAsset(self, request: Json) -> Json:
        dataset = request.get("alias_name") or request.get("name") or request["uri"]
        events = [records.asset_event(event) for event in reversed(self.ask("events", dataset=dataset))]
        if after := request.get("after"):
            events = [event for event in events if instant(event["timestamp"]) >= after]
        if before := request.get("before"):
            events = [event for event in events if instant(event["timestamp"]) <= before]
        events = events[:: 1 if request.get("ascending", True) else -1][: request.get("limit")]
        return reply("AssetEventsResult", asset_events=[records.fitted(models.AssetEventResponse, e) for e in events])

    GetAssetEventByAssetAlias = GetAssetEventByAsset

    # Runs and their tasks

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

    # How the task ends

    def GetTaskRescheduleStartDate(self, request: Json) -> Json:
        return reply("TaskRescheduleStartDate", start_date=self.job["instance"]["started_at"])

    def SkipDownstreamTasks(self, request: Json) -> None:
        self.skipped += [task if isinstance(task, str) else task[0] for task in request["tasks"]]

    def end(self, request: Json) -> None:
        self.ending = request

    TaskState = RetryTask = RescheduleTask = DeferTask = AwaitInputTask = end

    def SucceedTask(self, request: Json) -> None:
        for event in request.get("outlet_events") or []:
            if alias := event.get("source_alias_name"):
                assets = sorted({*self.assets_of(alias), event["dest_asset_key"]["name"]})
                self.carry_out("stash", shelf="alias", asset=alias, key="assets", value=assets)
        self.end(request)

    def outcome(self) -> Json | None:
        ending, reason = self.ending or {}, self.error or "its log says why"
        match ending.get("type"):
            case "SucceedTask":
                skips = self.skipped + self.own_xcoms.get("skipmixin_key", {}).get("skipped", [])
                followed = self.own_xcoms.get("skipmixin_key", {}).get("followed")
                output = self.own_xcoms.get(RETURN_VALUE)
                return {"success": {"output": output, "events": events(ending), "skips": skips, "follows": followed}}
            case "TaskState" if ending["state"] == "skipped":
                return {"skipped": {"reason": "it chose to be skipped"}}
            case "TaskState":
                return {"failed": {"reason": reason, "retry": False}}
            case "RetryTask":
                return {"failed": {"reason": reason, "retry": True, "delay": ending.get("retry_delay_seconds")}}
            case "RescheduleTask":
                return {"rescheduled": {"until": msgspec.to_builtins(ending["reschedule_date"])}}
            case "DeferTask":
                timeout = ending.get("trigger_timeout")
                deadline = timeout and datetime.now(timezone.utc) + msgspec.convert(timeout, timedelta)
                names = ("classpath", "trigger_kwargs", "next_method", "next_kwargs")
                trigger = {name: ending[name] for name in names}
                return {"deferred": msgspec.to_builtins({"trigger": trigger, "deadline": deadline})}
            case "AwaitInputTask":
                return {"failed": {"reason": "Pitot does not support tasks that wait for a person", "retry": False}}
        return {"crashed": {"reason": self.error}} if self.error else None


def events(success: Json) -> list[Json]:
    """One for each outlet, or for each of its partitions. An event through an alias goes to the alias too."""
    details, found = success.get("outlet_events") or [], []
    for outlet in success.get("task_outlets") or []:
        name = outlet.get("name") or outlet["uri"]
        if outlet["type"] == "AssetAlias":
            through = [event for event in details if event.get("source_alias_name") == name]
            found += [(dataset, event) for event in through for dataset in (event["dest_asset_key"]["name"], name)]
        else:
            own = [e for e in details if "source_alias_name" not in e and name in e["dest_asset_key"].values()]
            found += [(name, event) for event in own or [{}]]
    return [
        {"dataset": name, "partition": event.get("partition_key"), "extra": event.get("extra") or {}}
        for name, event in found
    ]
