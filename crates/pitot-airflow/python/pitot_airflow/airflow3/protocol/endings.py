"""How the task ends, and the outcome that Pitot is told."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from ... import Json, asset_events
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
        self.events: list[Json] = []

    def GetTaskRescheduleStartDate(self, request: Json) -> Json:
        return reply("TaskRescheduleStartDate", start_date=self.job["instance"]["started_at"])

    def SkipDownstreamTasks(self, request: Json) -> None:
        self.skipped += [task if isinstance(task, str) else task[0] for task in request["tasks"]]

    def end(self, request: Json) -> None:
        self.ending = request

    TaskState = RetryTask = RescheduleTask = DeferTask = AwaitInputTask = end

    def SucceedTask(self, request: Json) -> None:
        outlets = request.get("task_outlets") or []
        details = request.get("outlet_events") or []
        self.events = self.direct_events(outlets, details) + self.alias_events(outlets, details)
        self.end(request)

    def direct_events(self, outlets: list[Json], details: list[Json]) -> list[Json]:
        """Returns an event for each outlet that is no alias, or for each of its partitions."""
        names = [self.name_of(outlet) for outlet in outlets if outlet["type"] != "AssetAlias"]
        direct = [event for event in details if "source_alias_name" not in event]
        events = []
        for name in dict.fromkeys(names):
            own = [event for event in direct if event["dest_asset_key"]["name"] == name]
            for event in own or [{}]:
                events.append(
                    {"dataset": name, "partition": event.get("partition_key"), "extra": event.get("extra") or {}}
                )
        return events

    def name_of(self, outlet: Json) -> str:
        name: str = outlet.get("name") or self.asset_of(outlet)["name"]
        return name

    def alias_events(self, outlets: list[Json], details: list[Json]) -> list[Json]:
        aliases = {outlet["name"] for outlet in outlets if outlet["type"] == "AssetAlias"}
        additions = []
        for event in details:
            if (alias := event.get("source_alias_name")) in aliases:
                asset = {**event["dest_asset_key"], "group": "asset", "extra": event.get("dest_asset_extra") or {}}
                additions.append((str(alias), asset, event.get("extra") or {}))
        return asset_events.through_aliases(self.call_pitot, additions)

    def outcome(self) -> Json | None:
        ending = self.ending or {}
        reason = self.error or "its log says why"
        match ending.get("type"):
            case "SucceedTask":
                skips = self.skipped + self.own_xcoms.get("skipmixin_key", {}).get("skipped", [])
                followed = self.own_xcoms.get("skipmixin_key", {}).get("followed")
                output = self.own_xcoms.get(RETURN_VALUE)
                return {"success": {"output": output, "events": self.events, "skips": skips, "follows": followed}}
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
