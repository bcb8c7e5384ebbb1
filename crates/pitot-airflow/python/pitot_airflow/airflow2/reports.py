"""What a job tells its supervisor: the secrets to hide, and how its task has ended."""

import os
import re
import socket
from collections.abc import Callable
from typing import Any

from airflow.utils.log.secrets_masker import SecretsMasker, _secrets_masker

from .. import Json, outcomes, wrap
from ..link import Link
from ..task_api import TaskApi, answer_calls

# The job's end of the socket that `Runner` serves.
supervisor = TaskApi()


def connect() -> None:
    """Takes the socket away from the standard input, where a program that the task starts might read it."""
    supervisor.connect(socket.socket(fileno=os.dup(0)))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    reported = set(_secrets_masker().patterns)

    def add_mask(original: Any, masker: Any, *given: Any, **named: Any) -> None:
        original(masker, *given, **named)
        if new := masker.patterns - reported:
            reported.update(new)
            supervisor.call("mask", patterns=list(new))

    wrap(SecretsMasker, "add_mask", add_mask)


def report_outcome(outcome: Json) -> None:
    supervisor.call("end", outcome=outcome)


class Runner:
    """The supervisor's side. It acknowledges each message, so a secret is known before the job can print it."""

    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        self.error: str | None = None
        self.ending: Json | None = None
        self.link: Link | None = None
        # Each is a regular expression that matches one secret.
        self.patterns: set[str] = set(_secrets_masker().patterns)

    def serve(self, requests: socket.socket, output: int) -> bool:
        self.link = self.link or Link(requests)
        return answer_calls(self.link, self.take)

    def take(self, request: str, **details: Any) -> None:
        if request == "mask":
            self.patterns.update(details["patterns"])
        else:
            self.ending = details["outcome"]

    def redact(self, text: str) -> str:
        longest_first = sorted(self.patterns, key=len, reverse=True)
        return re.sub("|".join(longest_first), "***", text) if longest_first else text

    def outcome(self) -> Json | None:
        if self.ending and (failure := self.ending.get("failed")):
            failure["reason"] = self.redact(failure["reason"])
        return self.ending or (outcomes.crashed(self.error) if self.error else None)
