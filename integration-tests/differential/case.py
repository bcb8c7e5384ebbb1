"""One generated task, with all that surrounds it."""

import dataclasses
import random
from collections.abc import Callable
from typing import Any, TypeVar

from .world import World

T = TypeVar("T")
LOGICAL_DATE = "2026-03-01T06:30:00+00:00"
DS = LOGICAL_DATE[:10]
Step = Callable[[], object]


@dataclasses.dataclass(frozen=True, repr=False)
class Code:
    """An argument that is written as `source` in the DAG's file, and is of one of the kinds that the lists name."""

    source: str
    kind: str

    def __repr__(self) -> str:
        return self.source


class Case:
    """A case is drawn once for each way of running it, from the same seed and with another `place`.

    The place is the id of the DAG, and is in the name of each bucket, table, folder and URL that the case uses.
    """

    def __init__(self, kind: str, seed: str, place: str, world: World) -> None:
        self.kind = kind
        self.place = place
        self.world = world
        self.random = random.Random(seed)
        self.situation = ""
        self.arguments: dict[str, Any] = {}
        self.dag_arguments: dict[str, Any] = {}
        # The XComs of the upstream task, by key.
        self.xcoms: dict[str, Any] = {}
        # Each of these is all that another upstream task returns.
        self.returned: list[Any] = []
        self.conf: dict[str, Any] = {}
        self.params: dict[str, Any] = {}
        self.own_params: dict[str, Any] = {}
        self.connection: dict[str, Any] | None = None
        self.side_files: dict[str, str] = {}
        self.other_dags = ""
        # These are done before the run starts, and once the task waits.
        self.before: list[Step] = []
        self.later: list[Step] = []
        # These return what the task has done to the world.
        self.effects: dict[str, Step] = {}
        # The state in which Airflow must end, where that is plain. It shows that the case tests what it is meant to.
        self.expected: str | None = None
        # A few cases have something on which the two ways are known to differ.
        self.must_stay_in_python = False
        # What the manual lists as a difference for this case, among the things that a callback sees.
        self.not_compared: set[str] = set()

    @property
    def folder(self) -> str:
        return f"{self.world.root}/places/{self.place}"

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def some(self, choices: dict[str, T], probability: float) -> dict[str, T]:
        return {name: value for name, value in choices.items() if self.chance(probability)}

    def connect(self, **connection: Any) -> str:
        """Makes the case's connection, and returns its id."""
        self.connection = connection
        return self.place

    def when_met(self, step: Step) -> None:
        """Does the step that meets a sensor, at the time that the situation asks for."""
        if self.situation in ("met", "retry", "error"):
            self.before.append(step)
        elif self.situation == "later":
            self.later.append(step)

    def output(self, value: Any) -> Code:
        """Returns an argument that is the upstream task's output."""
        if self.chance(0.3):
            self.returned.append(value)
            return Code(f"returned[{len(self.returned) - 1}]", "output")
        key = f"k{len(self.xcoms)}"
        self.xcoms[key] = value
        return Code(f"up[{key!r}]", "output")

    def expression(self, value: Any) -> str:
        """Returns a Jinja expression that has this value, which comes from an XCom, the conf or the params."""
        key = f"k{len(self.xcoms) + len(self.conf) + len(self.params) + len(self.own_params)}x"
        source, expression = self.pick(
            (self.xcoms, f"ti.xcom_pull(task_ids='up', key='{key}')"),
            (self.xcoms, f"ti.xcom_pull('up')['{key}']"),
            (self.conf, f"dag_run.conf['{key}']"),
            (self.pick(self.params, self.own_params), f"params.{key}"),
        )
        source[key] = value
        return expression

    def spell(self, text: str, kinds: str = "text template output") -> Any:
        """Returns an argument that comes to this text, and is of one of these kinds."""
        kind = self.pick(*kinds.split())
        if kind == "output":
            return self.output(text)
        if kind == "text":
            return text
        if DS in text and self.chance(0.5):
            return text.replace(DS, self.pick("{{ ds }}", "{{ logical_date.strftime('%Y-%m-%d') }}"))
        # The cut is counted from the end, and never falls within the place, whose sides are compared by name.
        tail = text.rpartition(self.place)[2]
        cut = self.pick(0, len(text) - self.random.randint(0, len(tail)))
        # A brace before the expression would be read as part of it.
        cut = len(text[:cut].rstrip("{"))
        return f"{text[:cut]}{{{{ {self.expression(text[cut:])} }}}}"

    def odd_output(self) -> Code:
        """Returns an output that is not text, after which only the comparison says what is right."""
        self.expected = None
        return self.output(self.pick(None, 7, 1.5, [], ["a"]))
