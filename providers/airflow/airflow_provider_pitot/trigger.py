"""The trigger on which a sensor is deferred while Pitot waits for it."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from ._shared import airflow_version
from .ends import Ends


class PitotWaitTrigger(BaseTrigger):  # type: ignore[misc]
    """Fires with the `state` and the `note` of a wait in Pitot when it ends, or with the state `waiting` at `until`.

    It never fires before `not_before`. Both times are in seconds since 1970.
    """

    def __init__(self, wait_id: str, until: float, not_before: float) -> None:
        super().__init__()
        self.wait_id = wait_id
        self.until = until
        self.not_before = not_before
        self.has_fired = False

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"wait_id": self.wait_id, "until": self.until, "not_before": self.not_before}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[Any]:
        await asyncio.sleep(self.not_before - time.time())
        with Ends.shared().listening(self.wait_id) as end:
            await asyncio.wait([end], timeout=self.until - time.time())
        self.has_fired = True
        yield TriggerEvent(end.result() if end.done() else {"state": "waiting", "note": None})

    async def on_kill(self) -> None:
        """Airflow 3.3 calls this when the task is cleared, marked or deleted, but not when the triggerer stops."""
        if not self.has_fired:
            Ends.shared().cancel(self.wait_id)

    async def cleanup(self) -> None:
        """Airflow 2 calls this in both cases, and only its database tells them apart."""
        if airflow_version()[0] == 2 and not self.has_fired and not await sync_to_async(self.is_awaited)():
            await self.on_kill()

    def is_awaited(self) -> bool:
        from airflow.models.taskinstance import TaskInstance
        from airflow.utils.session import create_session

        with create_session() as session:
            deferred = session.query(TaskInstance.task_id).filter_by(trigger_id=self.trigger_id, state="deferred")
            return deferred.first() is not None
