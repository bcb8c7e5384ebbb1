"""Hears the ends of all the waits of one triggerer, over one stream.

A worker creates a wait before its trigger starts, so the end may have passed by then. Each wait is therefore looked up
once while the stream is open: an earlier end shows in that answer, and a later one on the stream. Those lookups, and
cancellations, take turns on one further connection.
"""

import asyncio
import contextlib
import contextvars
import json
import logging
import time
from collections.abc import Iterator
from typing import Any

import httpx

from . import waits
from ._shared import Json
from .connection import find_pitot_async

log = logging.getLogger(__name__)

# After an outage of this length, the sensors wait by themselves.
LONGEST_OUTAGE_SECONDS = 60
RECONNECT_SECONDS = 1
# Pitot sends a comment every 15 seconds on a stream that has nothing to tell.
SILENCE_SECONDS = 40
# The state of a wait of which the triggerer can no longer hear.
LOST = "lost"


class Ends:
    """The listener of one event loop. It runs from the first wait until the loop ends, or it gives up on Pitot."""

    running: "Ends | None" = None

    @classmethod
    def shared(cls) -> "Ends":
        ends = cls.running
        if ends is None or ends.task.done() or ends.task.get_loop() is not asyncio.get_running_loop():
            ends = cls.running = cls()
        return ends

    def __init__(self) -> None:
        self.listeners: dict[str, set[asyncio.Future[Json]]] = {}
        self.to_look_up: set[str] = set()
        self.to_cancel: set[str] = set()
        self.has_requests = asyncio.Event()
        self.position: str | None = None
        self.worked_at = time.monotonic()
        # In the context of the first trigger, this task would write to the log of that trigger's task.
        self.task: asyncio.Task[None] = contextvars.Context().run(asyncio.create_task, self.run())

    @contextlib.contextmanager
    def listening(self, wait_id: str) -> Iterator["asyncio.Future[Json]"]:
        """Gives a future of the wait's `state` and `note` at its end."""
        end: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.listeners.setdefault(wait_id, set()).add(end)
        self.to_look_up.add(wait_id)
        self.has_requests.set()
        try:
            yield end
        finally:
            self.listeners[wait_id].remove(end)
            if not self.listeners[wait_id]:
                del self.listeners[wait_id]
                self.to_look_up.discard(wait_id)

    def cancel(self, wait_id: str) -> None:
        """Has the wait cancelled soon, if Pitot can be reached."""
        self.to_cancel.add(wait_id)
        self.has_requests.set()

    def tell(self, wait_id: str, state: str, note: str | None) -> None:
        for end in self.listeners.get(wait_id, ()):
            if not end.done():
                end.set_result({"state": state, "note": note})

    async def run(self) -> None:
        while True:
            try:
                await self.connect()
            except Exception as error:
                is_final = isinstance(error, waits.Refused) and error.status in (401, 403)
                if is_final or time.monotonic() - self.worked_at > LONGEST_OUTAGE_SECONDS:
                    return self.give_up(waits.describe(error))
            await asyncio.sleep(RECONNECT_SECONDS)

    def give_up(self, cause: str) -> None:
        log.warning("The triggerer stops listening to Pitot, and wakes %d sensors: %s", len(self.listeners), cause)
        for wait_id in self.listeners:
            self.tell(wait_id, LOST, cause)

    async def connect(self) -> None:
        """Follows one stream until it breaks."""
        # A position is tried only once. If that fails, Pitot has lost it, or has been away and may have another store.
        resumed = self.position
        self.position = None
        headers = {"Last-Event-ID": resumed} if resumed else {}
        timeout = httpx.Timeout(waits.REQUEST_SECONDS, read=SILENCE_SECONDS)
        async with (
            httpx.AsyncClient(**waits.client_settings(await find_pitot_async())) as client,
            client.stream("GET", "/standalone-waits/stream", headers=headers, timeout=timeout) as stream,
        ):
            if not stream.is_success:
                await stream.aread()
            waits.check(stream)
            self.position = stream.headers["pitot-position"]
            if not resumed:
                self.to_look_up.update(self.listeners)
            await until_one_fails(self.read(stream), self.send_requests(client))

    async def read(self, stream: httpx.Response) -> None:
        # httpx would also split lines at Unicode's own line ends, which JSON may hold.
        unread = b""
        async for chunk in stream.aiter_bytes():
            *events, unread = (unread + chunk).split(b"\n\n")
            for event in events:
                self.take(event)
            # A stream that works is of no use while the lookups fail.
            if not self.to_look_up:
                self.worked_at = time.monotonic()
        raise httpx.ReadError("the stream has ended")

    def take(self, event: bytes) -> None:
        lines = (line.partition(b":") for line in event.split(b"\n"))
        fields = {name: value.strip() for name, _, value in lines}
        if b"data" in fields:
            wait = json.loads(fields[b"data"])
            self.tell(wait["id"], wait["state"], wait["note"])
            self.position = fields[b"id"].decode()

    async def send_requests(self, client: httpx.AsyncClient) -> None:
        """An id stays in its set until Pitot has answered, so that the next stream makes good what has failed."""
        while True:
            self.has_requests.clear()
            for wait_id in list(self.to_look_up):
                await self.look_up(client, wait_id)
                self.worked_at = time.monotonic()
            for wait_id in list(self.to_cancel):
                await client.post(f"{waits.path_of(wait_id)}/cancel")
                self.to_cancel.remove(wait_id)
            await self.has_requests.wait()

    async def look_up(self, client: httpx.AsyncClient, wait_id: str) -> None:
        response = await client.get(waits.path_of(wait_id))
        if response.status_code == 404:
            self.tell(wait_id, LOST, "Pitot no longer has the wait")
        elif (wait := waits.answer(response))["state"] != "waiting":
            self.tell(wait_id, wait["state"], wait["note"])
        self.to_look_up.discard(wait_id)


async def until_one_fails(*loops: Any) -> None:
    """Runs some coroutines that never return, and raises the first error of any."""
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
