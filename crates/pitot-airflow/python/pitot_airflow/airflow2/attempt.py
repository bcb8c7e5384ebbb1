"""Runs a task with Airflow's own code, and works out its outcome from what that leaves behind."""

import getpass
from inspect import signature
from typing import Any

from airflow import settings
from airflow.configuration import conf
from airflow.exceptions import AirflowFailException
from airflow.listeners.listener import get_listener_manager
from airflow.models.taskinstance import TaskInstance
from airflow.sensors import base as sensor_module
from sqlalchemy import inspect

from .. import Json, asset_events, assets, bash_guard, deferral, find, outcomes, render, sensors, wrap
from ..link import Link
from ..task_api import task_api
from ..values import summary
from . import programs
from .current import current
from .reports import report_outcome
from .tables.records import instant
from .tasks import load_task
from .triggers import codec


def run_task(job: Json, pitot: Link) -> None:
    bash_guard.install(job)
    attempt = Attempt(job, load_task(job), pitot)
    component = find("airflow.cli.commands.task_command:TaskCommandMarker")() if has_listeners() else None
    get_listener_manager().hook.on_starting(component=component)
    report_outcome(attempt.run())
    get_listener_manager().hook.before_stopping(component=component)
    render.record_links(attempt.instance.task, attempt.url_of, pitot)


def has_listeners() -> bool:
    return bool(get_listener_manager().has_listeners)


def own_row(instance: Any) -> Json:
    columns = inspect(TaskInstance).column_attrs
    return {"dag_run_id": instance.dag_run.id, **{one.columns[0].name: getattr(instance, one.key) for one in columns}}


class Attempt:
    """One stretch of a task in this process: until it ends, defers or is rescheduled."""

    def __init__(self, job: Json, instance: Any, pitot: Link) -> None:
        self.instance = instance
        self.pitot = pitot
        # What the task has raised. That is also how it defers, and how it is rescheduled.
        self.raised: Any = None
        self.events: list[Json] = []
        # Whether the DAG's author, and not Pitot, has the task rescheduled between its pokes.
        self.asks_to_be_rescheduled = getattr(instance.task, "mode", None) == "reschedule"
        self.resume(job["pause"]["resume"] or {})
        sensors.reschedule_between_pokes(instance)
        instance.state = "running"
        current.tables.instances.own = own_row(instance)
        for name, replacement in [
            ("_execute_task_with_callbacks", self.execute_and_note),
            ("_execute_task", self.execute),
            ("clear_xcom_data", self.clear_xcoms),
            ("_register_dataset_changes", self.note_events),
        ]:
            wrap(TaskInstance, name, replacement)
        sensor_module._orig_start_date = self.start_of_wait

    def resume(self, resume: Json) -> None:
        instance = self.instance
        if "failure" in resume:
            instance.next_method = "__fail__"
            instance.next_kwargs = resume["failure"]
        elif resume:
            instance.next_method = resume["next_method"]
            instance.next_kwargs = codec()[1](resume["next_kwargs"])
        deferral.prepare_task(instance.task, resume)

    def run(self) -> Json:
        try:
            self.instance._run_raw_task()
        except BaseException as error:
            # Airflow raises the task's error again once it has dealt with it.
            if self.instance.state not in ("failed", "up_for_retry"):
                raise
            self.raised = self.raised or error
        return self.outcome()

    def execute_and_note(self, original: Any, /, *given: Any, **named: Any) -> Any:
        try:
            user = self.instance.task.run_as_user or conf.get("core", "default_impersonation", fallback="")
            if user and user != getpass.getuser():
                raise AirflowFailException(f"it is to run as the user {user}, and Pitot runs tasks only as its own")
            return original(*given, **named)
        except BaseException as error:
            self.raised = error
            # A refused statement leaves the session unfit for the statements that record the failure.
            settings.Session().rollback()
            raise

    def execute(self, original: Any, instance: Any, *given: Any, **named: Any) -> Any:
        is_own = instance is self.instance
        if is_own:
            render.record_fields(instance.task, self.pitot)
        try:
            return original(instance, *given, **named)
        finally:
            # Such a task has its command only once its function has returned it.
            if is_own and instance.task.operator_name == "@task.bash":
                render.record_fields(instance.task, self.pitot)
            programs.refuse_if_opened("the task, or a program that it started,")

    def url_of(self, link: Any) -> Any:
        """A link that was written before Airflow 2.3 takes the logical date in place of the instance's key."""
        instance = self.instance
        if "ti_key" in signature(link.get_link).parameters:
            return link.get_link(instance.task, ti_key=instance.key)
        return link.get_link(instance.task, instance.execution_date)

    def clear_xcoms(self, original: Any, instance: Any, *given: Any, **named: Any) -> None:
        """Pitot has dropped the XComs of earlier tries. A sensor in poke mode keeps its own from poke to poke."""
        if instance is not self.instance or self.raised or (self.asks_to_be_rescheduled and current.pokes()):
            original(instance, *given, **named)

    def start_of_wait(self, **names: Any) -> Any:
        """In poke mode each try has the whole timeout, and in reschedule mode all tries share it."""
        instance = self.instance
        if self.asks_to_be_rescheduled:
            for listed in current.tables.instances.listed((instance.dag_id, instance.run_id), {instance.task_id}):
                if listed["map_index"] == instance.map_index:
                    return instant(listed["first_started_at"])
        return instance.start_date

    def note_events(self, original: Any, instance: Any, events: Any = None, **named: Any) -> None:
        additions = []
        for outlet in instance.task.outlets:
            if assets.is_a(outlet, assets.ASSETS):
                extra = events[outlet].extra if events is not None else {}
                self.events.append({"dataset": outlet.uri, "partition": None, "extra": extra})
            elif assets.is_a(outlet, assets.ALIASES):
                for event in events[outlet].dataset_alias_events:
                    dataset = asset_events.find_asset(task_api.call, event["dest_dataset_uri"])
                    additions.append((outlet.name, dataset, event["extra"]))
        self.events += asset_events.through_aliases(task_api.call, additions)

    def outcome(self) -> Json:
        instance = self.instance
        skipped = sorted(current.tables.instances.skipped)
        if instance.state == "success":
            return outcomes.success(current.tables.xcoms.pushed, skipped, self.events)
        if instance.state in ("failed", "up_for_retry"):
            return outcomes.failed(summary(self.raised), retry=instance.state == "up_for_retry")
        if skipped and not (instance.state == "skipped" and self.are_skipped_with_it(skipped)):
            return outcomes.crashed(
                f"it has skipped {', '.join(skipped)}, which in Pitot only a task that succeeds can"
            )
        if instance.state == "up_for_reschedule":
            return outcomes.rescheduled(self.raised.reschedule_date)
        if instance.state == "deferred":
            return outcomes.deferred(deferred_trigger(self.raised), instance.trigger_timeout)
        return outcomes.skipped() if instance.state == "skipped" else outcomes.crashed(f"it has ended {instance.state}")

    def are_skipped_with_it(self, task_ids: list[str]) -> bool:
        return all(self.instance.task.dag.get_task(name).trigger_rule == "all_success" for name in task_ids)


def deferred_trigger(deferred: Any) -> Json:
    serialize, _ = codec()
    classpath, arguments = deferred.trigger.serialize()
    return {
        "classpath": classpath,
        "trigger_kwargs": serialize(arguments),
        "next_method": deferred.method_name,
        "next_kwargs": serialize(deferred.kwargs or {}),
    }
