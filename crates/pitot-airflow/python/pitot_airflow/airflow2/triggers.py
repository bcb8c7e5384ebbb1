"""What triggers need on Airflow 2."""

from collections.abc import AsyncIterator
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.serialization.serialized_objects import BaseSerialization
from sqlalchemy import inspect

from .. import Json
from .current import current
from .database import Refused
from .tables.instances import INSTANCE_COLUMNS


def codec() -> tuple[Any, Any]:
    return BaseSerialization.serialize, BaseSerialization.deserialize


def begin_triggers() -> None:
    """Nothing is left to do, since each thread has a session of its own and takes its turn to ask Pitot."""


def bind_trigger(trigger: Any, job: Json) -> None:
    # As in Airflow's triggerer, the instance has no operator.
    instance = inspect(TaskInstance).class_manager.new_instance()
    instance.dag_id = job["run"]["dag"]
    instance.run_id = job["run"]["run_id"]
    instance.task_id = job["task"]
    instance.map_index = -1 if job["instance"]["map_index"] is None else job["instance"]["map_index"]
    instance.try_number = job["instance"]["try"]
    instance.max_tries = job["instance"]["max_tries"]
    instance.state = "deferred"
    trigger.task_instance = instance
    events = trigger.run

    async def run() -> AsyncIterator[Any]:
        """Turns a refusal into an ordinary error once it has left the trigger, which then fails only its own task."""
        own = events()
        try:
            async for event in own:
                yield event
        except Refused as refusal:
            raise RuntimeError(str(refusal)) from refusal
        finally:
            await own.aclose()
            current.tables.instances.stopped.pop(name_of(instance), None)

    trigger.run = run


def before_trigger_stops(trigger: Any, job: Json, is_deferred: bool) -> None:
    """A cancelled trigger may look up its task, and stops its remote job unless that task is still deferred."""
    current.tables.instances.stopped[name_of(trigger.task_instance)] = "deferred" if is_deferred else "failed"


def name_of(instance: Any) -> tuple[Any, ...]:
    return tuple(getattr(instance, column) for column in INSTANCE_COLUMNS)
