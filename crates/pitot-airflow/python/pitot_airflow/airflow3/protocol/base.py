"""The base class and the helpers that every handler of Airflow's requests uses."""

from collections.abc import Callable
from typing import Any, get_args

from airflow.sdk.execution_time import comms

from ... import Json

OK = {"type": "OKResponse", "ok": True}


class Refused(Exception):
    """The request fails in the task, with this text."""


def reply(model: str, **fields: Any) -> Json:
    """Takes the name on the wire from the release's own model, since some have changed."""
    return {"type": get_args(getattr(comms, model).model_fields["type"].annotation)[0], **fields}


def error_reply(error: str, **detail: Any) -> Json:
    return {"type": "ErrorResponse", "error": error, "detail": detail}


class Handler:
    """`call_pitot` sends one of the Rust side's TaskRequests, which must have exactly its keys, and returns the answer."""

    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        self.job = job
        self.call_pitot = call_pitot

    def write(self, command: str, **details: Any) -> None:
        """Sends a request whose answer is None, or else the reason why Pitot refused it."""
        if refusal := self.call_pitot(command, **details):
            raise Refused(refusal)
