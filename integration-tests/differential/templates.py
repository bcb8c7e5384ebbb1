"""Draws templates from the list of constructs."""

import random
import re
from collections.abc import Callable
from typing import Any

from pitot_airflow.proven import StaysInPython
from pitot_airflow.proven.constructs import CHOICES, DATE_TOKENS, DIRECTIVES, HOLES, INPUT_FORMATS, YEARS
from pitot_airflow.proven.templates import OLD, TYPES, Reading

# The XComs, the conf, the params, a variable and a connection's extra all hold these.
DATA: dict[str, Any] = {
    "word": "Orders",
    "path": " in/a b/größe.csv ",
    "day": "2024-02-29",
    "digits": "007",
    "blank": "",
    "quoted": 'it\'s <b> & "c"\\',
    "number": 7,
    "zero": 0,
    "fraction": -2.5,
    "flag": True,
    "nothing": None,
    "words": ["b", "a c", "it's"],
    "numbers": [3, 1.0, None],
    "bare": [],
    "record": {"word": "x", "number": 1, "a": [True]},
}
VARIABLES = {"word": "Orders", "day": "2024-02-29", "number": "7", "record": '{"word": "x", "number": 1, "a": [true]}'}
KEYS = [*DATA, "absent"]
TEXTS = ["", " ", "-", "/", "a", "Orders", "a,b,,c", "12", " 3.9 ", "straße É", "it's", "<a&b>", "2026-01-31", "\t"]
DAYS = ["ds", "ds", "ds_nodash", "ts_nodash", "'2024-02-29'", "'2026-1-5'", "'2026-01-31T01:02:03'", "params.day"]
LEAVES: dict[str, list[str]] = {
    "text": [*map(repr, TEXTS), *map(repr, KEYS[::3]), "ds", "ts"],
    "int": ["0", "1", "1", "2", "3", "7", "12", "31", "-1", "-2", "-13", "400"],
    "float": ["0.0", "1.5", "2.0"],
    "bool": ["true", "False"],
    "none": ["none", "None"],
    "list": ["['b', 'a c']", "ds.split('-')"],
    "data": [
        source % key for key in KEYS for source in ("params.%s", "dag_run.conf['%s']", "ti.xcom_pull('up', key='%s')")
    ],
    "date": ["logical_date", "data_interval_start", "data_interval_end", "logical_date.in_timezone('Europe/Berlin')"],
    "moment": ["dag_run.logical_date"],
    "naive": ["macros.datetime(2024, 1, 31)"],
    "day": ["logical_date.date()"],
    "span": ["macros.timedelta(days=1)", "macros.timedelta(hours=-30, minutes=5)"],
    "shift": ["macros.dateutil.relativedelta.relativedelta(months=1, days=-1)"],
}
ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata")
# What a value that is not printed by itself is put into.
FRAMES = {"span": "logical_date + {}", "shift": "logical_date - {}"}
TAGS = (
    "{% if VALUE %}yes{% elif VALUE %}perhaps{% else %}no{% endif %}",
    "{% for one in ITEMS %}<{{ one }}>{% endfor %}",
    "a\n{%- for one in ITEMS %}\n  {{ one -}}\n{% endfor %}\nb\n",
    "{% set one = PRINTED %}{# A comment. #}{{ one }} {% raw %}{{ one }}{% endraw %}\r\n\n",
    "{{ PRINTED }}",
)
# Another task renders the reference, so a task's id is only printed. A timestamp is too large to count anything.
NOT_NESTED = re.compile(r"task_id$|_str$|^loop|int_timestamp")
HOLE = re.compile(r"\b[A-Z][A-Z_]+\b")


class Templates:
    def __init__(self, seed: str, dag_id: str, has_old_names: bool) -> None:
        self.random = random.Random(seed)
        self.dag_id = dag_id
        self.has_old_names = has_old_names
        self.constructs = [construct for construct in TYPES if has_old_names or construct not in OLD]
        self.nestable = [construct for construct in self.constructs if not NOT_NESTED.search(construct)]

    def draw(self, construct: str) -> tuple[str, set[str]]:
        """Returns a template around a construct or a tag, and all the listed things that it holds."""
        for _ in range(100):
            if construct in TAGS:
                source = self.fill(construct, 1)
            elif construct.startswith("loop."):
                source = self.fill(f"{{% for one in ITEMS %}}{{{{ {construct} }}}}{{% endfor %}}", 0)
            else:
                expression = self.fill(construct, self.random.choice([0, 0, 1, 2]))
                source = f"{{{{ {FRAMES.get(TYPES[construct], '{}').format(expression)} }}}}"
            reading = Reading(self.dag_id, ["up"], self.has_old_names)
            try:
                reading.read(source)
            except StaysInPython:
                # Without its brackets, a part may have come to mean something that is not listed.
                continue
            return source, reading.used
        raise AssertionError(f"no template with {construct} is accepted")

    def fill(self, construct: str, depth: int) -> str:
        return HOLE.sub(lambda hole: self.filling(hole.group(), depth), construct)

    def filling(self, hole: str, depth: int) -> str:
        choice = self.random.choice
        if hole == "DS" and self.random.random() < 0.7:
            return choice(DAYS)
        if hole in HOLES:
            kinds = HOLES[hole].split()
            kind = "data" if "data" in kinds and self.random.random() < 0.5 else choice(kinds)
            nested = [construct for construct in self.nestable if TYPES[construct] == kind]
            text = self.fill(choice(nested), depth - 1) if depth and nested else choice(LEAVES[kind])
            return text if self.random.random() < 0.3 else f"({text})"
        literals: dict[str, Callable[[], str]] = {
            "KEY": lambda: choice([*VARIABLES, *VARIABLES, *KEYS]),
            "YEAR": lambda: str(self.random.choice(YEARS)),
            "TASK": lambda: "'up'",
            "OWN_DAG": lambda: repr(self.dag_id),
            "ZONE": lambda: repr(choice(ZONES)),
            "PERIOD": lambda: repr(choice(CHOICES[hole].split())),
            "INPUT_FORMAT": lambda: repr(choice([INPUT_FORMATS[0], *INPUT_FORMATS])),
            "FORMAT": lambda: repr(choice("-/T").join(self.random.sample(DIRECTIVES.split(), 6))),
            "TOKENS": lambda: repr(choice("-/_ :.").join(self.random.sample(DATE_TOKENS.split(), 5))),
        }
        return literals[hole]() if hole in literals else choice(CHOICES[hole].split())
