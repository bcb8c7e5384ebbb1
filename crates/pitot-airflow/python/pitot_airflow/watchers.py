"""Runs the trigger of an asset's watcher again and again, and has Pitot store its events. Airflow 2 has no watchers."""

import asyncio
import contextlib
import functools
import json
import time
import traceback
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any

from . import Json, asset_events, find
from .deferral import close, make_trigger
from .task_api import task_api
from .values import summary

# Airflow starts a trigger again about once a second, which keeps one that fires at once from spinning.
RESTART_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
# A trigger that has failed counts as working again once it has had an event, or has run for this long.
RECOVERY_SECONDS = 60


class Watcher:
    def __init__(self, number: int, details: Json, report: Callable[[Json], None]) -> None:
        """`report` sends one of Rust's `WatcherReport`s."""
        self.number = number
        self.details = details
        self.report = report
        self.failures = 0
        self.is_started = False
        self.is_stopped = False

    async def run(self) -> None:
        self.is_started = True
        if not self.details["has_crashed"]:
            self.note_health()
        with contextlib.suppress(asyncio.CancelledError):
            while not self.is_stopped:
                await asyncio.sleep(await self.run_once())

    def stop(self, task: "asyncio.Task[None]", reason: str) -> None:
        self.is_stopped = True
        if self.is_started:
            task.cancel()

    def note_health(self, has_stored_an_event: bool = False) -> None:
        self.failures = 0
        self.report({"has_stored_an_event": has_stored_an_event, "error": None})

    async def run_once(self) -> float:
        """Runs a new instance of the trigger to its end, and returns the seconds to wait before the next."""
        began = time.monotonic()
        recovery = asyncio.get_running_loop().call_later(RECOVERY_SECONDS, self.note_health)
        try:
            # Importing the trigger's module may take a while, and must not block the loop.
            await self.store_events(await asyncio.to_thread(self.make))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if self.is_stopped:
                return 0
            traceback.print_exc()
            self.failures += 1
            self.report({"has_stored_an_event": False, "error": summary(error)})
            return float(min(RESTART_SECONDS * 2 ** (self.failures - 1), LONGEST_PAUSE_SECONDS))
        finally:
            recovery.cancel()
        return began + RESTART_SECONDS - time.monotonic()

    def make(self) -> Any:
        trigger = make_trigger(self.number, self.details["class"], json.loads(self.details["arguments"]))
        with contextlib.suppress(AttributeError):
            accessors = find("airflow.sdk.execution_time.context:AssetStateStoreAccessors")
            assets = [asset_events.find_asset(task_api.call, name) for name in self.details["datasets"]]
            trigger.asset_state_store = accessors([find("airflow.sdk:Asset")(**asset) for asset in assets])
        return trigger

    async def store_events(self, trigger: Any) -> None:
        """The trigger goes on only once its event is stored, so a message that it acknowledges then is never lost."""
        key = trigger.shared_stream_key() if hasattr(trigger, "shared_stream_key") else None
        events = trigger.run() if key is None else shared_events(self.number, trigger, key)
        has_fired = False
        try:
            async for event in events:
                # The message may be off its queue already, so it is stored even if the watcher is stopped meanwhile.
                await asyncio.shield(asyncio.to_thread(self.publish, event.payload))
                has_fired = True
                self.note_health(has_stored_an_event=True)
        finally:
            await close(trigger, events)
        if not has_fired:
            raise RuntimeError("the trigger ended without an event")

    def publish(self, payload: Any) -> None:
        extra = {"from_trigger": True, "payload": find("pydantic_core:to_jsonable_python")(payload)}
        event = {"id": uuid.uuid4().hex, "datasets": self.details["datasets"], "extra": extra}
        if refusal := task_api.call("assets", publish=event):
            raise ValueError(f"an event became a dead letter: {refusal}")


@functools.cache
def shared_streams() -> Any:
    return find("airflow.triggers.shared_stream:SharedStreamManager")()


async def shared_events(number: int, trigger: Any, key: Any) -> AsyncIterator[Any]:
    """Yields the events of a trigger that shares its source with others. Asking for the next confirms the last."""
    streams = shared_streams()
    events = trigger.filter_shared_stream(streams.subscribe(trigger_id=number, trigger=trigger, key=key))
    try:
        async for event in events:
            receipt = streams.bind_pending_event(trigger_id=number, key=key)
            yield event
            streams.confirm_persisted([] if receipt is None else [receipt])
    finally:
        await streams.unsubscribe(number, key)
