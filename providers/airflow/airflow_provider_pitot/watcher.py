"""A trigger for Airflow 3's `AssetWatcher`, with which the events of a Pitot dataset start Airflow's DAGs."""

import asyncio
import importlib
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from datetime import datetime, timezone
from typing import Any

import airflow
import httpx
from airflow.triggers.base import BaseEventTrigger, TriggerEvent
from packaging.version import Version

from .connection import DEFAULT_CONNECTION, find_pitot_async
from .positions import TRIGGER_CLASS, Position, variable_name

Event = dict[str, Any]

# Before this release, a trigger can store nothing.
HAS_VARIABLES = Version(airflow.__version__).release >= (3, 0, 5)
# The link gives this source to the events that it copies from Airflow.
AIRFLOW_SOURCE = "pitot:airflow"
PAYLOAD_KEYS = ["seq", "dataset", "id", "source", "partition", "time", "stored_at", "extra"]
BATCH_EVENTS = 1000
FIRST_PAGE_EVENTS = 10
# Pitot's stream is never silent for more than 15 s.
TIMEOUT = httpx.Timeout(60, connect=10)
LONGEST_PAUSE_SECONDS = 15

# The positions that this process has reached but not saved, by variable. Each comes with the saved one that it follows.
unsaved: dict[str, tuple[Position | None, Position]] = {}


class PitotDatasetTrigger(BaseEventTrigger):  # type: ignore[misc]
    """Fires for each event that Pitot stores for `dataset` after the watcher's first start, in order.

    No event is lost while Pitot or the triggerer is down. A triggerer that stops within seconds of an event may fire
    for that event again. The payload is the event, with its `seq`, `id`, `partition` and `extra`.

    Give the asset the dataset's name. The connection's token needs the scope `read`.
    """

    def __init__(self, dataset: str, conn_id: str = DEFAULT_CONNECTION) -> None:
        super().__init__()
        if not isinstance(dataset, str) or not dataset.strip():
            raise ValueError(f"the dataset must be the name of a Pitot dataset, and not {dataset!r}")
        self.dataset = dataset.strip()
        self.conn_id = conn_id

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return TRIGGER_CLASS, {"dataset": self.dataset, "conn_id": self.conn_id}

    async def run(self) -> AsyncIterator[Any]:
        """Fires for one batch of events, and ends.

        Airflow does not tell a trigger that it has stored an event. But it starts a watcher again only after it has
        stored all events of the run before. So each run saves the position that the run before has reached.
        """
        bookmark = Bookmark(self.dataset, self.conn_id)
        for event in await self.wait_for_batch(bookmark):
            if starts_runs(event):
                yield TriggerEvent({key: event.get(key) for key in PAYLOAD_KEYS})
            bookmark.move_past(event)

    async def wait_for_batch(self, bookmark: "Bookmark") -> list[Event]:
        """Returns the oldest new events, of which at least one starts runs. It outlasts every failure."""
        pause = 1
        last_cause = None
        while True:
            try:
                return await self.follow(bookmark)
            except Exception as error:
                if (cause := f"{type(error).__name__}: {error}") != last_cause:
                    self.log.warning("The watcher of Pitot's dataset %s will try again after %s", self.dataset, cause)
                last_cause = cause
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    async def follow(self, bookmark: "Bookmark") -> list[Event]:
        await bookmark.open()
        pitot = await find_pitot_async(self.conn_id)
        client = httpx.AsyncClient(base_url=f"{pitot.url}/api/v1", headers=pitot.headers, timeout=TIMEOUT)
        async with client, aclosing(signs_of_events(client, self.dataset)) as signs:
            async for _ in signs:
                while batch := await events_after(client, self.dataset, bookmark.position):
                    if any(starts_runs(event) for event in batch):
                        return batch
                    bookmark.move_past(batch[-1])
                    await bookmark.save()
        raise ConnectionError("Pitot has ended its stream")


def starts_runs(event: Event) -> bool:
    """Airflow has had the events that came from there. A replay may be meant for a single DAG of Pitot's."""
    return event["source"] != AIRFLOW_SOURCE and event.get("replay_of") is None


async def signs_of_events(client: httpx.AsyncClient, dataset: str) -> AsyncGenerator[None, None]:
    """Yields once Pitot's stream is open, and then for each event. The listing keeps events longer than the stream."""
    async with client.stream("GET", "/stream", params={"kind": "dataset", "dataset": dataset}) as stream:
        stream.raise_for_status()
        yield
        async for line in stream.aiter_lines():
            if line.startswith("data:"):
                yield


async def events_after(client: httpx.AsyncClient, dataset: str, position: Position) -> list[Event]:
    """Returns the oldest events after `position`, oldest first. Pitot lists the newest first."""
    oldest: deque[Event] = deque(maxlen=BATCH_EVENTS)
    query: dict[str, Any] = {"dataset": dataset, "limit": FIRST_PAGE_EVENTS}
    while True:
        page = (await client.get("/events", params=query)).raise_for_status().json()
        for event in page["items"]:
            if not position.precedes(event):
                return list(oldest)
            oldest.appendleft(event)
        if page["next"] is None:
            return list(oldest)
        query.update(cursor=page["next"], limit=BATCH_EVENTS)


class Bookmark:
    """Keeps a watcher's position in the triggerer's memory, and then in its variable."""

    def __init__(self, dataset: str, conn_id: str) -> None:
        self.variable = variable_name(dataset, conn_id)
        self.description = f"How far the watcher of the dataset {dataset} has read, on the connection {conn_id}"
        self.saved: Position | None = None
        self.position = Position(None, datetime.now(timezone.utc).isoformat())

    async def open(self) -> None:
        """Finds the position, and saves it. A watcher that has none starts from now."""
        self.saved = await read_position(self.variable) if HAS_VARIABLES else None
        followed, reached = unsaved.get(self.variable, (self.saved, None))
        # The variable has moved on if another triggerer has run the watcher meanwhile.
        own = reached if followed == self.saved else None
        self.position = own or self.saved or self.position
        await self.save()

    def move_past(self, event: Event) -> None:
        self.position = Position(event["seq"], event["stored_at"])
        unsaved[self.variable] = (self.saved, self.position)

    async def save(self) -> None:
        if not HAS_VARIABLES:
            unsaved[self.variable] = (None, self.position)
            return
        if self.position != self.saved:
            text = self.position.to_text()
            await ask_supervisor("PutVariable", key=self.variable, value=text, description=self.description)
            self.saved = self.position
        unsaved.pop(self.variable, None)


async def read_position(variable: str) -> Position | None:
    """Airflow's `Variable.get` takes a failure for a missing variable, which would make the watcher skip events."""
    answer = await ask_supervisor("GetVariable", key=variable)
    if (error := getattr(answer, "error", None)) is None:
        return Position.from_text(answer.value)
    if error.name != "VARIABLE_NOT_FOUND":
        raise RuntimeError(f"the variable {variable} cannot be read: {error.name}")
    return None


async def ask_supervisor(request: str, **fields: Any) -> Any:
    comms = importlib.import_module("airflow.sdk.execution_time.comms")
    task_runner = importlib.import_module("airflow.sdk.execution_time.task_runner")
    return await task_runner.SUPERVISOR_COMMS.asend(getattr(comms, request)(**fields))
