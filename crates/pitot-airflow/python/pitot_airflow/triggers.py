"""Runs many triggers on one event loop, and tells Pitot of any that blocks it."""

import asyncio
import contextlib
import threading
import time
from typing import Protocol

from . import Json
from .adapter import adapter
from .deferral import DeferredTrigger
from .link import Link
from .watchers import Watcher

BEAT_SECONDS = 1
BLOCKED_SECONDS = 5


class Hosted(Protocol):
    """The trigger of a deferred task or of a watcher."""

    async def run(self) -> Json | None:
        """Returns the last report for Pitot. That is None if the trigger was stopped."""

    def stop(self, task: "asyncio.Task[None]", reason: str) -> None:
        """Ends `task`, which awaits `run`. The reason is one of Rust's `StopReason`s."""


class Host:
    def __init__(self, pitot: Link) -> None:
        self.pitot = pitot
        self.loop = asyncio.new_event_loop()
        self.running: dict[int, tuple[Hosted, asyncio.Task[None]]] = {}
        self.last_beat_at = time.monotonic()

    def take_orders(self) -> None:
        with contextlib.suppress(EOFError):
            while True:
                self.loop.call_soon_threadsafe(self.handle_order, self.pitot.receive())

    def handle_order(self, order: Json) -> None:
        number = order["id"]
        if "start" in order:
            hosted = self.make(number, order["start"], order["details"])
            self.running[number] = (hosted, self.loop.create_task(self.run_trigger(number, hosted)))
        elif number in self.running:
            hosted, task = self.running[number]
            hosted.stop(task, order["stop"])

    def make(self, number: int, purpose: str, details: Json) -> Hosted:
        if purpose == "watcher":
            return Watcher(number, details, lambda report: self.report(number, report))
        return DeferredTrigger(number, details)

    def report(self, number: int, report: Json | None) -> None:
        self.pitot.send({"fired": {"id": number, "resume": report}})

    async def beat(self) -> None:
        while True:
            self.last_beat_at = time.monotonic()
            await asyncio.sleep(BEAT_SECONDS)

    def watch(self) -> None:
        while True:
            time.sleep(BEAT_SECONDS)
            is_blocked = time.monotonic() - self.last_beat_at > BLOCKED_SECONDS
            current = asyncio.current_task(self.loop) if is_blocked else None
            culprits = [number for number, (_, task) in list(self.running.items()) if task is current]
            self.pitot.send({"blocked_by": culprits[0]} if culprits else {"alive": not is_blocked})

    async def run_trigger(self, number: int, hosted: Hosted) -> None:
        report = await hosted.run()
        del self.running[number]
        self.report(number, report)


def host(job: Json, pitot: Link) -> None:
    adapter().begin_triggers()
    own = Host(pitot)
    for loop_in_thread in (own.take_orders, own.watch):
        threading.Thread(target=loop_in_thread, daemon=True).start()
    own.loop.run_until_complete(own.beat())
