"""Sensors for Airflow 2 and 3 that are met only if a poke finds in memory what an earlier poke has left there."""

from collections import deque
from datetime import datetime
from functools import cache, partial

try:
    from airflow.providers.standard.sensors.python import PythonSensor
    from airflow.sdk import BaseSensorOperator
except ImportError:
    from airflow.sensors.base import BaseSensorOperator
    from airflow.sensors.python import PythonSensor


class Tally:
    __slots__ = ("pokes",)

    def __init__(self):
        self.pokes = 0

    def is_second(self):
        self.pokes += 1
        return self.pokes == 2


class InAttribute(BaseSensorOperator):
    pokes = 0

    def poke(self, context):
        self.pokes += 1
        return self.pokes == 2


class InHelper(BaseSensorOperator):
    def __init__(self, **named):
        super().__init__(**named)
        self.helpers = {"tally": Tally()}

    def poke(self, context):
        return self.helpers["tally"].is_second()


class InClass(BaseSensorOperator):
    pokes = 0

    def poke(self, context):
        InClass.pokes += 1
        return InClass.pokes == 2


class InDate(BaseSensorOperator):
    last_poke = datetime.min

    def poke(self, context):
        previous, self.last_poke = self.last_poke, datetime.now()
        return previous != datetime.min


class InContext(BaseSensorOperator):
    def poke(self, context):
        context["pokes"] = context.get("pokes", 0) + 1
        return context["pokes"] == 2


ITERATOR = iter([False, True])
GENERATOR = (answer for answer in [False, True])
QUEUE = deque([False, True])
# Pitot gives up before it has seen all of this.
LARGE = [0] * 200_000


def in_large_list():
    LARGE[0] += 1
    return LARGE[0] == 2


@cache
def first_tally():
    return Tally()


def in_imported_module():
    from . import late

    return late.tally.is_second()


FUNCTIONS = {
    "in_bound_method": Tally().is_second,
    "in_iterator": lambda: next(ITERATOR),
    "in_generator": lambda: next(GENERATOR),
    "in_deque": lambda: QUEUE.popleft(),
    "in_cache": lambda: first_tally().is_second(),
    "in_large_list": in_large_list,
    "in_imported_module": in_imported_module,
    "in_partial": partial(Tally.is_second, Tally()),
}
SENSORS = {
    "in_attribute": InAttribute,
    "in_helper": InHelper,
    "in_class": InClass,
    "in_date": InDate,
    "in_context": InContext,
    **{name: partial(PythonSensor, python_callable=function) for name, function in FUNCTIONS.items()},
}
