"""Tells Pitot what a task's templates give, and where its operator's links lead."""

import json
from collections.abc import Callable
from typing import Any

from . import Json, find
from .adapter import adapter
from .link import Link
from .values import is_json, summary

# Pitot keeps far less of a running task's field, and masks the field before it cuts it.
LONGEST_RECORDED = 1 << 17
# These lead to Airflow's own web page, which Pitot does not have.
LINKS_TO_AIRFLOW = ("TriggerDagRunLink", "ExternalDagLink", "ExternalTaskSensorLink")


def render(job: Json, pitot: Link) -> None:
    """Renders a task's templates without running the task."""
    instance = adapter().load_task(job)
    instance.render_templates()
    # Rendering replaces a mapped task by the task of one instance.
    pitot.send({"rendered": fields_of(instance.task)})


def record_fields(task: Any, pitot: Link) -> None:
    """Reports the fields of a task that is about to run. A value that cannot be shown must not fail the task."""
    try:
        fields = {name: value[:LONGEST_RECORDED] for name, value in fields_of(task).items()}
    except Exception as error:
        print(f"[pitot] The rendered fields were not recorded: {summary(error)}")
    else:
        pitot.send({"rendered": fields})


def record_links(task: Any, url_of: Callable[[Any], Any], pitot: Link) -> None:
    """Reports the `operator_extra_links` of a task that has run. `url_of` asks one link for its address."""
    links = []
    for link in getattr(task, "operator_extra_links", None) or ():
        if type(link).__name__ in LINKS_TO_AIRFLOW:
            continue
        try:
            if url := url_of(link):
                links.append({"name": str(link.name), "url": str(redact(str(url)))})
        except BaseException as error:
            # On Airflow 2, the refusal of a query is no `Exception`. The task's outcome has been reported by now.
            print(f"[pitot] The link {type(link).__name__} has no address: {summary(error)}")
    if links:
        pitot.send({"links": links})


def fields_of(task: Any) -> dict[str, str]:
    values = {name: getattr(task, name, None) for name in task.template_fields}
    return {name: redact(text(redact(value, name))) for name, value in values.items() if value is not None}


def redact(value: Any, name: str | None = None) -> Any:
    return find(
        "airflow.sdk._shared.secrets_masker:redact",
        "airflow.sdk.execution_time.secrets_masker:redact",
        "airflow.utils.log.secrets_masker:redact",
    )(value, name)


def text(value: Any) -> str:
    if isinstance(value, (dict, list)) and is_json(value):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
