"""How the task ends, and the outcome that Pitot is told."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from ... import Json
from .assets import Assets
from .base import reply
from .task_state import TaskStateRequests

RETURN_VALUE = "return_value"


class Endings(Assets, TaskStateRequests):
    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        super().__init__(job, call_pitot)
        self.error: str | None = None
        self.ending: Json | None = None
        self.skipped: list[str] = []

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
                entry = {"namespace": "alias", "asset": alias, "key": "assets"}
                self.write("set_task_state", entry=entry, value=assets)
        self.end(request)

    def outcome(self) -> Json | None:
        ending = self.ending or {}
        reason = self.error or "its log says why"
        match ending.get("type"):
            case "SucceedTask":
                skips = self.skipped + self.own_xcoms.get("skipmixin_key", {}).get("skipped", [])
                followed = self.own_xcoms.get("skipmixin_key", {}).get("followed")
                output = self.own_xcoms.get(RETURN_VALUE)
                return {"success": {"output": output, "events": events(ending), "skips": skips, "follows": followed}}
            case "TaskState" if ending["state"] == "skipped":
                return {"skipped": {"reason": "it chose to be skipped"}}
            case "TaskState":
                return {"failed": {"reason": reason, "retry": False, "delay": None}}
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
                return {"crashed": {"reason": "Pitot does not support tasks that wait for a person"}}
        return {"crashed": {"reason": self.error}} if self.error else None


def events(success: Json) -> list[Json]:
    """Returns an event for each outlet, or for each of its partitions. One through an alias goes to the alias too."""
    details = success.get("outlet_events") or []
    found = []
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
