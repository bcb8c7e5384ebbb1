"""Runs the sides of one case, and compares what they did."""

import contextlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

from . import dag_file
from .case import LOGICAL_DATE, Case
from .pitot import ENDED, eventually

# A sensor gets this long for its first poke before its thing comes. A slower one only makes the case less telling.
HEAD_START = 2.0
# The callbacks of a native task run after it has ended.
CALLBACK_PATIENCE = 20
CONTEXT_KEYS = ("task", "state", "ds", "exception", "fields")
CLOCK_TIME = re.compile(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3,6}\+00:00")


class Comparison:
    """The first side is the reference, and the second is the native one."""

    def __init__(self, sides: list[Case]) -> None:
        self.sides = sides
        self.world = sides[0].world
        self.file = f"{sides[0].place[:-1]}.py"
        self.ended_early: set[str] = set()
        # How the reference ended.
        self.state = "unknown"

    def is_hurried(self) -> bool:
        limit = self.sides[0].arguments.get("execution_timeout")
        return limit is not None and limit < timedelta(minutes=1)

    def write(self) -> None:
        for side in self.sides:
            for name, text in side.side_files.items():
                self.world.write(f"dags/{name}", text)
        self.world.write(f"dags/{self.file}", dag_file.text_of(self.sides))

    def differences(self) -> list[str]:
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(self.run, self.sides))
        except (TimeoutError, RuntimeError, OSError) as error:
            return [str(error), *map(self.note, self.sides)]
        if self.is_refused(self.sides[1]):
            self.state = "refused"
            return []
        with contextlib.suppress(TimeoutError):
            eventually("the callbacks", self.has_all_callbacks, CALLBACK_PATIENCE)
        with ThreadPoolExecutor() as pool:
            reference, *others = pool.map(self.observe, self.sides)
        self.state = reference["state"]
        found = [
            f"{name} of {side.place}: {shorten(seen[name])}\n    in Airflow: {shorten(reference[name])}"
            for side, seen in zip(self.sides[1:], others)
            for name in reference
            if seen.get(name, reference[name]) != reference[name]
        ]
        has_pushed = any(kind != "retry" for kind, _ in reference["callbacks"])
        if has_pushed and json.loads(reference["XComs"][0])["called_back"] is None:
            found.append("the XCom of the reference's callback was not read, so no XComs have been compared")
        if self.sides[0].expected not in (None, self.state):
            found.append(f"the case is meant to end as {self.sides[0].expected} in Airflow, and not as {self.state}")
        if [self.is_native(side) for side in self.sides[:2]] != [False, not self.sides[1].must_stay_in_python]:
            found.append("it is native where it should not be, or the reverse; `pitot check` says why")
        return found and [*found, *map(self.note, self.sides)]

    def task(self, side: Case) -> Any:
        return self.world.pitot.get(f"dags/{side.place}/runs/r/tasks/subject") or {"state": "none"}

    def note(self, side: Case) -> str:
        task = self.task(side)
        return f"{side.place} is {task['state']}: {shorten(task.get('note'))}"

    def is_refused(self, side: Case) -> bool:
        """Returns whether the task has failed, and said so, rather than let bash take a conf's text apart."""
        task = self.task(side)
        return bool(side.conf) and task["state"] == "failed" and (task["note"] or "").startswith("outside text")

    def is_native(self, side: Case) -> bool:
        return bool(re.fullmatch(r"wait_\w+|bash|empty|trigger_dag", self.task(side)["kind"]))

    def run(self, side: Case) -> None:
        pitot = self.world.pitot
        pitot.wait_for_dag(side.place, self.file)
        for step in side.before:
            step()
        pitot.trigger(side.place, LOGICAL_DATE, side.conf)
        if side.later:
            eventually("the sensor to start", lambda: self.task(side)["state"] not in ("none", "scheduled", "queued"))
            time.sleep(HEAD_START)
            if self.task(side)["state"] in ENDED:
                self.ended_early.add(side.place)
            for step in side.later:
                step()
        pitot.ended(side.place)

    def has_all_callbacks(self) -> bool:
        return len({len(self.world.lines(f"seen/{side.place}.callbacks")) for side in self.sides}) == 1

    def xcoms(self, side: Case) -> list[str]:
        """Returns the XComs of the task and its callbacks, as a task in Python reads them."""
        reader = dag_file.reader_of(side)
        self.world.pitot.trigger(reader, LOGICAL_DATE)
        if self.world.pitot.ended(reader)["state"] != "success":
            raise RuntimeError(f"{reader} has failed")
        return self.world.lines(f"seen/{side.place}.xcoms")

    def observe(self, side: Case) -> dict[str, Any]:
        task = self.task(side)
        callbacks = sorted(
            map(json.loads, self.world.lines(f"seen/{side.place}.callbacks")), key=lambda one: one["try"]
        )
        keys = [key for key in CONTEXT_KEYS if key not in side.not_compared]
        seen = {
            "state": task["state"],
            "tries": task["try"],
            "ending early": side.place in self.ended_early,
            "XComs": self.xcoms(side),
            "callbacks": [(one["kind"], one["try"]) for one in callbacks],
            **{f"the callbacks' {key}": [one[key] for one in callbacks] for key in keys if callbacks},
            **{name: effect() for name, effect in side.effects.items()},
        }
        text = CLOCK_TIME.sub("NOW", json.dumps(seen).replace(side.place, "PLACE"))
        return dict(json.loads(text))


def shorten(value: Any) -> str:
    text = str(value)
    return text if len(text) < 500 else f"{text[:300]}… ({len(text)} characters) …{text[-100:]}"
