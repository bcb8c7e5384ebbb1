"""Runs a task with Airflow's own code, and works out its outcome from what that leaves behind."""

import getpass
from typing import Any

from airflow import settings
from airflow.configuration import conf
from airflow.exceptions import AirflowFailException, TaskDeferred
from airflow.listeners.listener import get_listener_manager
from airflow.models.taskinstance import TaskInstance
from airflow.sensors import base as sensor_module
from sqlalchemy import inspect

from .. import Json, assets, bash_guard, find, outcomes, sensors, triggers, wrap
from ..link import Link
from ..values import summary
from . import programs
from .current import current
from .reports import report_outcome
from .tables.records import instant
from .tasks import load_task
from .triggers import codec


def run_task(job: Json, pitot: Link) -> None:
    bash_guard.install(job)
    attempt = Attempt(job, load_task(job))
    listeners = get_listener_manager().hook
    listeners.on_starting(component=find("airflow.cli.commands.task_command:TaskCommandMarker")())
    report_outcome(attempt.run())
    listeners.before_stopping(component=find("airflow.cli.commands.task_command:TaskCommandMarker")())


def own_row(instance: Any) -> Json:
    columns = inspect(TaskInstance).column_attrs
    return {"dag_run_id": instance.dag_run.id, **{one.columns[0].name: getattr(instance, one.key) for one in columns}}


class Attempt:
    """One stretch of a task in this process: until it ends, defers or is rescheduled."""

    def __init__(self, job: Json, instance: Any) -> None:
        self.instance = instance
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
        if instance.next_method == triggers.ENDED:
            kind = getattr(instance.task, "operator_class", type(instance.task))
            kind.resume_execution = triggers.end_as_the_trigger_said

    def run(self) -> Json:
        try:
            self.instance._run_raw_task()
        except BaseException as error:
            # Airflow raises the task's error again once it has dealt with it.
            if self.instance.state not in ("failed", "up_for_retry"):
                raise
            self.raised = self.raised or error
        return self.outcome()

    def execute_and_note(self, original: Any, *given: Any, **named: Any) -> Any:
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
        if instance is self.instance and not instance.next_method and getattr(instance.task, "start_from_trigger", None):
            raise first_deferral(instance.task.start_trigger_args)
        with programs.kept_from_the_database():
            return original(instance, *given, **named)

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
        for outlet in instance.task.outlets:
            if assets.is_a(outlet, {"Dataset"}):
                self.note_event(outlet.uri, events[outlet].extra if events else {})
            elif assets.is_a(outlet, assets.ALIASES):
                for event in events[outlet].dataset_alias_events:
                    self.note_event(event["dest_dataset_uri"], event["extra"])
                    self.note_event(outlet.name, event["extra"])

    def note_event(self, dataset: str, extra: Json) -> None:
        self.events.append({"dataset": dataset, "partition": None, "extra": extra})

    def outcome(self) -> Json:
        instance = self.instance
        skipped = sorted(current.tables.instances.skipped)
        if instance.state == "success":
            return outcomes.success(current.tables.xcoms.pushed, skipped, self.events)
        if instance.state in ("failed", "up_for_retry"):
            return outcomes.failed(summary(self.raised), retry=instance.state == "up_for_retry")
        if skipped and not (instance.state == "skipped" and self.are_skipped_with_it(skipped)):
            return outcomes.crashed(f"it has skipped {', '.join(skipped)}, which in Pitot only a task that succeeds can")
        if instance.state == "up_for_reschedule":
            return outcomes.rescheduled(self.raised.reschedule_date)
        if instance.state == "deferred":
            return outcomes.deferred(deferred_trigger(self.raised), instance.trigger_timeout)
        return outcomes.skipped() if instance.state == "skipped" else outcomes.crashed(f"it has ended {instance.state}")

    def are_skipped_with_it(self, task_ids: list[str]) -> bool:
        return all(self.instance.task.dag.get_task(name).trigger_rule == "all_success" for name in task_ids)


def deferred_trigger(deferral: Any) -> Json:
    serialize, _ = codec()
    classpath, arguments = deferral.trigger.serialize()
    return {
        "classpath": classpath,
        "trigger_kwargs": serialize(arguments),
        "next_method": deferral.method_name,
        "next_kwargs": serialize(deferral.kwargs or {}),
    }


def first_deferral(arguments: Any) -> BaseException:
    """Airflow's scheduler defers a task that has `start_from_trigger` itself, and never calls its `execute`."""
    module, _, name = arguments.trigger_cls.rpartition(".")
    trigger = find(f"{module}:{name}")(**arguments.trigger_kwargs or {})
    deferral: BaseException = TaskDeferred(
        trigger=trigger, method_name=arguments.next_method, kwargs=arguments.next_kwargs, timeout=arguments.timeout
    )
    return deferral
