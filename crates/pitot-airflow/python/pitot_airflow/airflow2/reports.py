"""What a job tells its supervisor: the secrets to hide, and how its task has ended."""

import os
import re
import socket
from collections.abc import Callable
from typing import Any

from .. import Json
from ..link import Link
from ..task_api import TaskApi

# The job's end of the socket that `Runner` serves.
supervisor = TaskApi()


def connect() -> None:
    """Takes the socket away from the standard input, where a program that the task starts might read it."""
    supervisor.connect(socket.socket(fileno=os.dup(0)))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)


class Runner:
    """The supervisor's side. Each message is acknowledged, so a secret is known before the job can print it."""

    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        self.error: str | None = None
        self.ending: Json | None = None
        self.link: Link | None = None
        self.secrets: re.Pattern[str] | None = None

    def serve(self, requests: socket.socket, output: int) -> bool:
        self.link = self.link or Link(requests)
        is_open = self.link.fill()
        while is_open and self.link.has_message():
            message = self.link.receive()
            if "mask" in message:
                longest_first = sorted(message["mask"]["patterns"], key=len, reverse=True)
                self.secrets = re.compile("|".join(longest_first))
            else:
                self.ending = message["end"]["outcome"]
            self.link.send(None)
        return is_open

    def redact(self, text: str) -> str:
        return self.secrets.sub("***", text) if self.secrets else text

    def outcome(self) -> Json | None:
        if self.ending and "failed" in self.ending:
            self.ending["failed"]["reason"] = self.redact(self.ending["failed"]["reason"])
        return self.ending or ({"crashed": {"reason": self.error}} if self.error else None)
