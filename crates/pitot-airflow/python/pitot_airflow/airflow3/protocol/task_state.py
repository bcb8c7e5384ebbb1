"""XComs, and the state that tasks and assets keep."""

import json
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

import msgspec
from airflow.configuration import conf

from ... import Json, asset_events, xcoms
from ..records import instant
from .base import OK, Handler, Refused, error_reply, reply

# The positions in a sequence that Pitot can be asked for. Airflow also asks for negative ones.
POSITIONS = range(2**32)


def xcom_query(request: Json, map_index: int | None) -> Json:
    """Returns Rust's `XcomQuery` for a request of Airflow's."""
    names = {"dag": request["dag_id"], "run_id": request["run_id"], "task": request["task_id"], "key": request["key"]}
    return {**names, "or_earlier": request.get("include_prior_dates", False), "map_index": map_index}


def sequence_name(request: Json) -> tuple[str, ...]:
    return tuple(request[part] for part in ("dag_id", "run_id", "task_id", "key"))


class TaskStateRequests(Handler):
    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        super().__init__(job, call_pitot)
        self.own_xcoms: Json = {}
        self.sequences: dict[tuple[str, ...], list[Any]] = {}
        # The sequences of which one item has been read alone.
        self.sampled: set[tuple[str, ...]] = set()

    def xcoms(self, request: Json, map_index: int | None = None) -> list[Any]:
        """Returns the XCom of one instance, or those of all in the order of their map indexes."""
        found: list[Any] = self.call_pitot("xcoms", **xcom_query(request, map_index))
        return [xcoms.typed(value) for value in found]

    def sequence(self, request: Json) -> list[Any]:
        """Caches a mapped task's XComs, since Airflow reads them with one request each."""
        name = sequence_name(request)
        if name not in self.sequences:
            self.sequences[name] = self.xcoms(request)
        return self.sequences[name]

    def sample(self, request: Json, position: int) -> Json | None:
        """Returns a sequence's `count` and its `value` at `position`, or None if the whole sequence must be used."""
        name = sequence_name(request)
        if name in self.sequences or name in self.sampled or position not in POSITIONS:
            return None
        found: Json = self.call_pitot("xcom_at", query=xcom_query(request, None), position=position)
        # A native task has pushed nothing, so it has a count of 0 here.
        return found if position < found["count"] else None

    def GetXCom(self, request: Json) -> Json:
        index = request.get("map_index")
        found = self.xcoms(request, map_index=-1 if index is None else index)
        return reply("XComResult", key=request["key"], value=found[0] if found else None)

    def GetXComCount(self, request: Json) -> Json:
        sample = self.sample(request, 0)
        return reply("XComCountResponse", len=sample["count"] if sample else len(self.sequence(request)))

    GetNumberXComs = GetXComCount

    def GetXComSequenceItem(self, request: Json) -> Json:
        # An instance that is mapped over a sequence reads just one item. A task that reads a second gets them all.
        if sample := self.sample(request, request["offset"]):
            self.sampled.add(sequence_name(request))
            return reply("XComSequenceIndexResult", root=xcoms.typed(sample["value"]))
        try:
            return reply("XComSequenceIndexResult", root=self.sequence(request)[request["offset"]])
        except IndexError:
            return error_reply("XCOM_NOT_FOUND", key=request["key"])

    def GetXComSequenceSlice(self, request: Json) -> Json:
        wanted = slice(request["start"], request["stop"], request["step"])
        return reply("XComSequenceSliceResult", root=self.xcoms(request)[wanted])

    def SetXCom(self, request: Json) -> None:
        try:
            json.dumps(request["value"], allow_nan=False)
        except ValueError as error:
            raise Refused(f"the XCom {request['key']} is not JSON: {error}") from None
        if length := request.get("mapped_length"):
            limit = conf.getint("core", "max_map_length", fallback=1024)
            if length > limit:
                raise Refused(f"a task is mapped over these {length} values, and Airflow's max_map_length is {limit}")
        typed = request["value"]
        self.own_xcoms[request["key"]] = simple = xcoms.plain(typed)
        self.write("set_task_state", entry=xcoms.entry(request["key"]), value=xcoms.stored(typed, simple))

    def DeleteXCom(self, request: Json) -> None:
        self.own_xcoms.pop(request["key"], None)
        self.write("delete_task_state", **xcoms.entry(request["key"]))

    def state_of(self, request: Json) -> Json:
        uri = request.get("uri")
        asset = asset_events.find_asset(self.call_pitot, uri)["name"] if uri else request.get("name")
        return {"namespace": "state", "asset": asset, "key": request.get("key")}

    def get_state(self, request: Json) -> Json:
        kind = "Task" if "ti_id" in request else "Asset"
        entry = self.call_pitot("get_task_state", **self.state_of(request))
        if entry is None or (entry["until"] and instant(entry["until"]) < datetime.now(timezone.utc)):
            return error_reply(f"{kind.upper()}_STORE_NOT_FOUND", key=request["key"])
        return reply(f"{kind}StateStoreResult", value=entry["value"])

    def set_state(self, request: Json) -> Json:
        entry = {"value": request["value"], "until": request.get("expires_at")}
        self.write("set_task_state", entry=self.state_of(request), value=msgspec.to_builtins(entry))
        return OK

    def drop_state(self, request: Json) -> Json:
        self.write("delete_task_state", **self.state_of(request))
        return OK

    GetTaskStateStore = GetAssetStateStoreByName = GetAssetStateStoreByUri = get_state
    SetTaskStateStore = SetAssetStateStoreByName = SetAssetStateStoreByUri = set_state
    DeleteTaskStateStore = DeleteAssetStateStoreByName = DeleteAssetStateStoreByUri = drop_state
    ClearTaskStateStore = ClearAssetStateStoreByName = ClearAssetStateStoreByUri = drop_state
