"""What triggers need on Airflow 3."""

import asyncio
import threading
from typing import Any

from airflow.sdk.execution_time import comms, task_runner

from .. import Json
from . import records


class SharedComms:
    """Lets the loop and its threads take turns on the socket. Every answer is quick, so the loop may wait for one."""

    def __init__(self, decoder: Any) -> None:
        self.decoder = decoder
        self.turn = threading.Lock()

    def send(self, msg: Any) -> Any:
        with self.turn:
            return self.decoder.send(msg)

    async def asend(self, msg: Any) -> Any:
        return await asyncio.to_thread(self.send, msg)


def begin_triggers() -> None:
    task_runner.SUPERVISOR_COMMS = SharedComms(task_runner.SUPERVISOR_COMMS)


def bind_trigger(trigger: Any, job: Json) -> None:
    instance = comms.TaskInstance.model_validate(records.task_instance(job))
    # In releases where task_instance is a property, its setter would also want the task itself.
    trigger._task_instance = instance
    vars(trigger)["task_instance"] = instance


def before_trigger_stops(trigger: Any, job: Json, is_deferred: bool) -> None:
    """There is nothing to prepare, since a trigger on Airflow 3 asks Pitot for the state of its task."""
