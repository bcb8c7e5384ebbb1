"""How the task ends, and the outcome that Pitot is told."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from ... import Json, airflow_version, asset_events, outcomes
from .. import approvals
from .assets import Assets
from .base import Refused, reply
from .task_state import TaskStateRequests


class Endings(Assets, TaskStateRequests):
    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        super().__init__(job, call_pitot)
        self.error: str | None = None
        self.ending: Json | None = None
        self.skipped: list[str] = []
        self.events: list[Json] = []
        self.question: Json | None = None

    def GetTaskRescheduleStartDate(self, request: Json) -> Json:
        return reply("TaskRescheduleStartDate", start_date=self.job["instance"]["started_at"])

    def SkipDownstreamTasks(self, request: Json) -> None:
        self.skipped += [task if isinstance(task, str) else task[0] for task in request["tasks"]]

    def CreateHITLDetailPayload(self, request: Json) -> Json:
        if airflow_version() < (3, 3):
            raise Refused("Pitot lets a task wait for a person only on Airflow 3.3 or later")
        self.question = request
        return {**request, **reply("HITLDetailRequestResult")}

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
        match ending.get("type"):
            case "SucceedTask":
                return outcomes.success(self.own_xcoms, self.skipped, self.events)
            case "TaskState" if ending["state"] == "skipped":
                return outcomes.skipped()
            case "TaskState":
                return outcomes.failed(self.error, retry=False)
            case "RetryTask":
                return outcomes.failed(self.error, retry=True, delay=ending.get("retry_delay_seconds"))
            case "RescheduleTask":
                return outcomes.rescheduled(msgspec.convert(ending["reschedule_date"], datetime))
            case "DeferTask":
                timeout = ending.get("trigger_timeout")
                deadline = datetime.now(timezone.utc) + msgspec.convert(timeout, timedelta) if timeout else None
                names = ("classpath", "trigger_kwargs", "next_method", "next_kwargs")
                return outcomes.deferred(msgspec.to_builtins({name: ending[name] for name in names}), deadline)
            case "AwaitInputTask":
                if self.question is None:
                    return outcomes.crashed("the task waits for a person, but has asked no question")
                return approvals.awaiting(self.question, ending)
        return outcomes.crashed(self.error) if self.error else None
