"""The life of a deferred task's trigger, from `start_from_trigger` to `on_kill`."""

import asyncio
import contextlib
import traceback
from typing import Any

from . import Json, airflow_version, find
from .adapter import adapter

ENDED = "__ended__"


class DeferredTrigger:
    """Runs a trigger until its first event, or until Pitot stops it."""

    def __init__(self, number: int, details: Json) -> None:
        self.number = number
        self.deferral = details["trigger"]
        self.job = details["job"]
        self.trigger: Any = None
        self.stop_reason: str | None = None

    async def run(self) -> Json | None:
        """Returns what the task resumes with, or None if the trigger was stopped."""
        try:
            # Importing the trigger's module may take a while, and must not block the loop.
            self.trigger = await asyncio.to_thread(self.make)
            if self.stop_reason and (task := asyncio.current_task()):
                self.stop(task, self.stop_reason)
            return self.resumption(await self.first_event())
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if self.stop_reason:
                return None
            return {"failure": {"error": "Trigger failure", "traceback": traceback.format_exception(error)}}

    def stop(self, task: "asyncio.Task[None]", reason: str) -> None:
        """A trigger that is still being made is stopped once it has started, since its `on_kill` may be due."""
        self.stop_reason = reason
        if self.trigger is not None:
            adapter().before_trigger_stops(self.trigger, self.job, reason == "released")
            task.cancel()

    def make(self) -> Any:
        trigger = make_trigger(self.number, self.deferral["classpath"], self.deferral["trigger_kwargs"])
        adapter().bind_trigger(trigger, self.job)
        return trigger

    async def first_event(self) -> Any:
        events = self.trigger.run()
        try:
            async for event in events:
                return event
            raise RuntimeError("the trigger ended without an event")
        except asyncio.CancelledError:
            if self.stop_reason == "killed":
                await call_on_kill(self.trigger)
            raise
        finally:
            await close(self.trigger, events)

    def resumption(self, event: Any) -> Json:
        serialize, deserialize = adapter().codec()
        if state := getattr(event, "task_instance_state", None):
            return {"next_method": ENDED, "next_kwargs": serialize({"state": state.value, "xcoms": event.xcoms or {}})}
        own = deserialize(self.deferral["next_kwargs"]) if self.deferral["next_kwargs"] else {}
        return {"next_method": self.deferral["next_method"], "next_kwargs": serialize({**own, "event": event.payload})}


def make_trigger(number: int, classpath: str, encoded_arguments: Any) -> Any:
    _, deserialize = adapter().codec()
    module, _, name = classpath.rpartition(".")
    trigger = find(f"{module}:{name}")(**deserialize(encoded_arguments))
    trigger.trigger_id = number
    return trigger


async def close(trigger: Any, events: Any) -> None:
    """Ends a trigger's stream of events, and lets it clean up. As in Airflow, errors are ignored."""
    with contextlib.suppress(Exception):
        await events.aclose()
    with contextlib.suppress(Exception):
        await trigger.cleanup()


async def call_on_kill(trigger: Any) -> None:
    """Releases that have no `on_kill` do not call a provider's, which cancels its job in another way there."""
    if not hasattr(find("airflow.triggers.base:BaseTrigger"), "on_kill"):
        return
    seconds = find("airflow.configuration:conf").getint("triggerer", "on_kill_timeout", fallback=30)
    try:
        await asyncio.wait_for(trigger.on_kill(), seconds)
    except Exception:
        traceback.print_exc()


def end_as_the_trigger_said(task: Any, next_method: str, next_kwargs: Json, context: Any) -> None:
    """Stands in for resume_execution, after an event that decides the task's state itself."""
    for key, value in next_kwargs["xcoms"].items():
        context["ti"].xcom_push(key, value)
    if error := {"skipped": "AirflowSkipException", "failed": "AirflowFailException"}.get(next_kwargs["state"]):
        raise find(f"airflow.sdk.exceptions:{error}", f"airflow.exceptions:{error}")("its trigger ended it so")


def prepare_task(task: Any, resume: Json | None) -> None:
    """Adjusts the task that this process is about to run, where Airflow would not have given it to a worker at all."""
    kind = getattr(task, "operator_class", type(task))
    if resume and resume.get("next_method") == ENDED:
        kind.resume_execution = end_as_the_trigger_said
    if not resume and getattr(task, "start_from_trigger", False) is True and task.start_trigger_args:
        kind.execute = defer_at_once
        # These run when the task resumes, and must not run twice.
        kind.pre_execute = lambda *_, **__: None
        if not task.is_mapped:
            task._pre_execute_hook = None
            task.on_execute_callback = []


def defer_at_once(task: Any, context: Any, **_: Any) -> None:
    """Stands in for the `execute` of a task with `start_from_trigger`."""
    start = task.start_trigger_args
    arguments = dict(start.trigger_kwargs or {})
    if airflow_version() >= (3, 3):
        for name in arguments.keys() & set(task.template_fields):
            arguments[name] = task.render_template(arguments[name], context)
    timeout = min((limit for limit in (start.timeout, task.execution_timeout) if limit is not None), default=None)
    trigger = DescribedTrigger(start.trigger_cls, arguments)
    task.defer(trigger=trigger, method_name=start.next_method, kwargs=start.next_kwargs, timeout=timeout)


class DescribedTrigger:
    """Stands for a trigger that only the triggerer is to make."""

    def __init__(self, classpath: str, arguments: Json) -> None:
        self.classpath = classpath
        self.arguments = arguments

    def serialize(self) -> tuple[str, Json]:
        return self.classpath, self.arguments
