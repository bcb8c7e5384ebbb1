"""The ways in which a task can end, as Rust's `Ending`s."""

from datetime import datetime

from . import Json
from .xcoms import RETURN_VALUE

# Airflow's branching operators record their choice under this key.
BRANCH_KEY = "skipmixin_key"


def success(own_xcoms: Json, skipped: list[str], events: list[Json]) -> Json:
    """`own_xcoms` has the plain form of what the task has pushed, and `skipped` the tasks that it has skipped itself."""
    choice = own_xcoms.get(BRANCH_KEY, {})
    return {
        "success": {
            "output": own_xcoms.get(RETURN_VALUE),
            "events": events,
            "skips": skipped + choice.get("skipped", []),
            "follows": choice.get("followed"),
        }
    }


def skipped() -> Json:
    return {"skipped": {"reason": "it chose to be skipped"}}


def failed(reason: str | None, retry: bool, delay: float | None = None) -> Json:
    return {"failed": {"reason": reason or "its log says why", "retry": retry, "delay": delay}}


def crashed(reason: str) -> Json:
    return {"crashed": {"reason": reason}}


def rescheduled(until: datetime) -> Json:
    return {"rescheduled": {"until": until.isoformat()}}


def deferred(trigger: Json, deadline: datetime | None) -> Json:
    """`trigger` has the fields of Rust's `DeferredTrigger`."""
    return {"deferred": {"trigger": trigger, "deadline": deadline and deadline.isoformat()}}
