"""Puts a BashOperator that runs in Python under the guard that native tasks have against text from outside.

Airflow renders the command here, so the guard has to find outside text in it by its content. That text is each string
of the run's conf and of its triggering events' extra, each partition, and the run's id. It passes if the author has
written it too, or if the task's templates passed it through `| safe`.

Not covered: text that was changed on its way, and operators that never call BashOperator.execute.
"""

import contextlib
import importlib
import inspect
import re
from typing import Any

import jinja2.filters

from . import Json, airflow_version, find, wrap
from .task_api import task_api

GENERATED_RUN_ID = re.compile(r"[a-z_]+__[\w:.+-]+")


def outside_values(job: Json) -> list[Any]:
    run_id = job["run"]["run_id"]
    values = [job["run"]["detail"].get("conf"), None if GENERATED_RUN_ID.fullmatch(run_id) else run_id]
    values += [event[part] for event in job["events"] for part in ("extra", "partition")]
    return [value for value in values if value]


def bash_operators() -> list[Any]:
    """Airflow 2 has a class of its own, and may have the standard provider's beside it."""
    modules = ["airflow.providers.standard.operators.bash"]
    modules += ["airflow.operators.bash"] if airflow_version() < (3,) else []
    classes = []
    for module in modules:
        with contextlib.suppress(ImportError):
            classes.append(importlib.import_module(module).BashOperator)
    return classes


def written_for(task: Any, command: str) -> str:
    """Returns the author's part of an unrendered command. What an `@task.bash` function returns may hold more."""
    if function := getattr(task, "python_callable", None):
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(function)
    return command


def install(job: Json) -> None:
    """Guards the one task that this process is about to run."""
    if not (outside := outside_values(job)):
        return
    trusted: list[str] = []
    mark_safe: Any = jinja2.filters.FILTERS["safe"]

    def safe(value: Any) -> Any:
        trusted.append(str(value))
        return mark_safe(value)

    def render_template(
        original: Any, task: Any, content: Any, context: Any, jinja_env: Any = None, seen_oids: Any = None
    ) -> Any:
        # Airflow lists in seen_oids the XComs that a task is mapped over. Those are not the author's text.
        if isinstance(content, str) and content is task.bash_command and id(content) not in (seen_oids or ()):
            trusted.append(written_for(task, content))
        return original(task, content, context, jinja_env, seen_oids)

    def execute(original: Any, task: Any, *given: Any, **named: Any) -> Any:
        defaults = [str(value) for value in task.dag.params.dump().values()] if task.has_dag() else []
        env = [[str(name), str(value)] for name, value in (task.env or {}).items()]
        source = str(task.bash_command)
        if refusal := task_api.call("check_bash", source=source, env=env, outside=outside, trusted=trusted + defaults):
            failure = find("airflow.sdk.exceptions:AirflowFailException", "airflow.exceptions:AirflowFailException")
            raise failure(refusal)
        return original(task, *given, **named)

    jinja2.filters.FILTERS["safe"] = safe
    for bash_operator in bash_operators():
        wrap(bash_operator, "render_template", render_template)
        wrap(bash_operator, "execute", execute)
