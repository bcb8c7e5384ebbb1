"""Renders a task's templates without running the task."""

import json
from typing import Any

from . import Json, find
from .adapter import adapter
from .link import Link
from .values import is_json


def render(job: Json, pitot: Link) -> None:
    redact = find(
        "airflow.sdk._shared.secrets_masker:redact",
        "airflow.sdk.execution_time.secrets_masker:redact",
        "airflow.utils.log.secrets_masker:redact",
    )
    instance = adapter().load_task(job)
    instance.render_templates()
    # Rendering replaces a mapped task by the task of one instance.
    values = {name: getattr(instance.task, name, None) for name in instance.task.template_fields}
    fields = {name: redact(text(redact(value, name))) for name, value in values.items() if value is not None}
    pitot.send({"rendered": fields})


def text(value: Any) -> str:
    if isinstance(value, (dict, list)) and is_json(value):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
