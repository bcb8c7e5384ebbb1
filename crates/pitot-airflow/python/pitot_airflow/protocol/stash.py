"""XComs, and the state that tasks and assets keep."""

import json
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

import msgspec

from .. import Json, find
from ..records import instant
from .base import OK, Asker, Refused, absent, reply

deserialize = find("airflow.sdk.serde:deserialize", "airflow.serialization.serde:deserialize")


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


class Stash(Asker):
    def __init__(self, job: Json, ask: Callable[..., Any]) -> None:
        super().__init__(job, ask)
        self.own_xcoms: Json = {}
        self.sequences: dict[tuple[str, ...], list[Any]] = {}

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
        self.carry_out("stash", namespace="xcom", key=request["key"], value=stored)

    def DeleteXCom(self, request: Json) -> None:
        self.own_xcoms.pop(request["key"], None)
        self.carry_out("discard", namespace="xcom", key=request["key"])

    @staticmethod
    def state_of(request: Json) -> Json:
        asset = request.get("name") or request.get("uri")
        return {"namespace": "state", "asset": asset, "key": request.get("key")}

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
