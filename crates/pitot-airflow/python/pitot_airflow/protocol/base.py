"""What all answers are made with."""

from collections.abc import Callable
from typing import Any, get_args

from airflow.sdk.execution_time import comms

from .. import Json

OK = {"type": "OKResponse", "ok": True}


class Refused(Exception):
    """The request fails in the task, with this text."""


def reply(model: str, **fields: Any) -> Json:
    """Takes the name on the wire from the release's own model, since some have changed."""
    return {"type": get_args(getattr(comms, model).model_fields["type"].annotation)[0], **fields}


def absent(error: str, **detail: Any) -> Json:
    return {"type": "ErrorResponse", "error": error, "detail": detail}


class Asker:
    def __init__(self, job: Json, ask: Callable[..., Any]) -> None:
        self.job, self.ask = job, ask

    def carry_out(self, command: str, **details: Any) -> None:
        if refusal := self.ask(command, **details):
            raise Refused(refusal)
