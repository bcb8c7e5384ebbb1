"""Fails a BashOperator that runs in Python before it runs text from outside the DAG's file as code.

Outside text is each string, key or value, of the run's conf and of its triggering events' extra, each partition, and
the run's id. It is refused if it has shell syntax in it and the command holds it verbatim, or holds what follows one of
its slashes, as a key's file name does. It passes if the unrendered command held it too, or if the task's templates
passed it through `| safe`.

Not covered: text that was changed in any other way, text that an `@task.bash` function itself puts in the command
that it returns, text from anywhere else, and operators that never call BashOperator.execute.
"""

import re
from collections.abc import Iterator
from typing import Any

import jinja2.filters

from . import Json, find, wrap

SHELL_SYNTAX = re.compile(r"[^\w .,:/@=+%-]")
SLASHES_FOLLOWED = 16
REFUSAL = (
    "its command holds text with shell syntax from {origin}, which bash could run as code. Pass the text through env, "
    'as in env={{"VALUE": "{{{{ dag_run.conf.key }}}}"}} with "$VALUE" in the command, or mark it `| safe` if you '
    "trust its source"
)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        # Only the last few slashes count, so that a long text with many of them costs little.
        parts = value.rsplit("/", SLASHES_FOLLOWED)
        yield from ("/".join(parts[start:]) for start in range(1, len(parts)))
    elif isinstance(value, (dict, list, tuple)):
        for part in value.items() if isinstance(value, dict) else value:
            yield from strings_in(part)


def risky_texts(job: Json) -> dict[str, str]:
    """Returns each outside text that has shell syntax in it, with the name of its origin."""
    origins = {
        "the run's conf": job["run"]["detail"].get("conf"),
        "the run's id": job["run"]["run_id"],
        "a triggering event": [(event["extra"], event["partition"]) for event in job["events"]],
    }
    return {text: name for name, value in origins.items() for text in strings_in(value) if SHELL_SYNTAX.search(text)}


def install(job: Json) -> None:
    """Guards the one task that this process is about to run."""
    if not (risky := risky_texts(job)):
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
            trusted.append(content)
        return original(task, content, context, jinja_env, seen_oids)

    def execute(original: Any, task: Any, *given: Any, **named: Any) -> Any:
        for text, origin in risky.items():
            if text in str(task.bash_command) and not any(text in own for own in trusted):
                failure = find("airflow.sdk.exceptions:AirflowFailException", "airflow.exceptions:AirflowFailException")
                raise failure(REFUSAL.format(origin=origin))
        return original(task, *given, **named)

    jinja2.filters.FILTERS["safe"] = safe
    bash_operator = find("airflow.providers.standard.operators.bash:BashOperator")
    wrap(bash_operator, "render_template", render_template)
    wrap(bash_operator, "execute", execute)
