"""Runs many deferred tasks' triggers on one event loop, and tells Pitot of any that blocks it."""

import asyncio
import contextlib
import threading
import time
import traceback
from typing import Any

from . import Json, find
from .adapter import adapter
from .link import Link

BEAT_SECONDS = 1
BLOCKED_SECONDS = 5
ENDED = "__ended__"


class Host:
    def __init__(self, pitot: Link) -> None:
        self.pitot = pitot
        self.loop = asyncio.new_event_loop()
        self.running: dict[int, asyncio.Task[None]] = {}
        self.last_beat_at = time.monotonic()

    def take_orders(self) -> None:
        with contextlib.suppress(EOFError):
            while True:
                self.loop.call_soon_threadsafe(self.handle_order, self.pitot.receive())

    def handle_order(self, order: Json) -> None:
        if "start" in order:
            self.running[order["id"]] = self.loop.create_task(self.run_trigger(order["id"], order["start"]))
        elif task := self.running.pop(order["id"], None):
            task.cancel()

    async def beat(self) -> None:
        while True:
            self.last_beat_at = time.monotonic()
            await asyncio.sleep(BEAT_SECONDS)

    def watch(self) -> None:
        while True:
            time.sleep(BEAT_SECONDS)
            is_blocked = time.monotonic() - self.last_beat_at > BLOCKED_SECONDS
            current = asyncio.current_task(self.loop) if is_blocked else None
            culprits = [number for number, task in list(self.running.items()) if task is current]
            self.pitot.send({"blocked_by": culprits[0]} if culprits else {"alive": not is_blocked})

    async def run_trigger(self, number: int, order: Json) -> None:
        serialize, deserialize = adapter().codec()
        deferral = order["trigger"]
        try:
            # Importing the trigger's module may take a while, and must not block the loop.
            trigger = await asyncio.to_thread(make_trigger, order, deserialize)
            event = await first_event(trigger)
            if state := getattr(event, "task_instance_state", None):
                method = ENDED
                arguments = {"state": state.value, "xcoms": event.xcoms or {}}
            else:
                own = deserialize(deferral["next_kwargs"]) if deferral["next_kwargs"] else {}
                method = deferral["next_method"]
                arguments = {**own, "event": event.payload}
            resume = {"next_method": method, "next_kwargs": serialize(arguments)}
        except (Exception, SystemExit) as error:
            resume = {"failure": {"error": "Trigger failure", "traceback": traceback.format_exception(error)}}
        self.running.pop(number, None)
        self.pitot.send({"fired": {"id": number, "resume": resume}})


def end_as_the_trigger_said(task: Any, next_method: str, next_kwargs: Json, context: Any) -> None:
    """Stands in for resume_execution, after an event that decides the task's state itself."""
    for key, value in next_kwargs["xcoms"].items():
        context["ti"].xcom_push(key, value)
    if error := {"skipped": "AirflowSkipException", "failed": "AirflowFailException"}.get(next_kwargs["state"]):
        raise find(f"airflow.sdk.exceptions:{error}", f"airflow.exceptions:{error}")("its trigger ended it so")


def make_trigger(order: Json, deserialize: Any) -> Any:
    module, _, name = order["trigger"]["classpath"].rpartition(".")
    trigger = find(f"{module}:{name}")(**deserialize(order["trigger"]["trigger_kwargs"]))
    adapter().bind_trigger(trigger, order["job"])
    return trigger


async def first_event(trigger: Any) -> Any:
    events = trigger.run()
    try:
        async for event in events:
            return event
        raise RuntimeError("the trigger ended without an event")
    finally:
        with contextlib.suppress(Exception):
            await events.aclose()
            await trigger.cleanup()


def host(job: Json, pitot: Link) -> None:
    adapter().begin_triggers()
    own = Host(pitot)
    for loop_in_thread in (own.take_orders, own.watch):
        threading.Thread(target=loop_in_thread, daemon=True).start()
    own.loop.run_until_complete(own.beat())
