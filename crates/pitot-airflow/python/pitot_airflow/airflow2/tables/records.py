"""What the sources of all tables share."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import pendulum

from ... import Json
from ..database import Refused

# A query that needs more runs, DAGs, events or XComs than this is refused.
MOST_RECORDS = 10_000


class Records:
    """Asks Pitot for its records on behalf of one job."""

    def __init__(self, job: Json, call_pitot: Callable[..., Any]) -> None:
        self.job = job
        self.call_pitot = call_pitot

    def listing(self, kind: str, **details: Any) -> list[Any]:
        """Sends one of Rust's `Listing`s."""
        note_reading()
        found: list[Any] = self.call_pitot("list", **{kind: details})
        return found

    def write(self, request: str, **details: Any) -> None:
        """Sends a request whose answer is None, or else the reason why Pitot has refused it."""
        if reason := self.call_pitot(request, **details):
            raise Refused(reason)


def note_reading() -> None:
    """Counts as a connection to a database, so that a file that reads records as it loads is loaded every minute."""
    sys.audit("sqlite3.connect", "Pitot's records")


def number_of(name: str) -> int:
    """Returns a number that stands for a name in Airflow's `id` columns. It is the same in every process."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6], "big")


class Numbers:
    """Remembers which name each number stands for, so that a row can be found again by its `id`."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}

    def of(self, name: str) -> int:
        self.names[number_of(name)] = name
        return number_of(name)

    def names_of(self, numbers: Iterable[int] | None) -> set[str] | None:
        """Returns None unless every number is known."""
        if numbers is None or not self.names.keys() >= set(numbers):
            return None
        return {self.names[number] for number in numbers}


def instant(text: str | None) -> datetime | None:
    parsed: Any = text and pendulum.parse(text)
    return parsed or None
