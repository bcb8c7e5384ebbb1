"""Translates how a sensor waits: how often it looks, and how it ends when its time is up."""

import math
from typing import Any

from .. import Json
from ..proven import StaysInPython
from ..values import LONGEST, duration
from .admission import defers, is_airflow_2
from .operators import flags

SHORTEST_POKE = 0.01


def wait(task: Any, kind: str, sought: Any, defers_without_timeout: bool = False) -> Json:
    """Returns the native task that waits for `sought` as the sensor would."""
    interval = max(task.poke_interval, SHORTEST_POKE)
    timeout = min(task.timeout, LONGEST.total_seconds())
    is_rescheduled = task.mode == "reschedule" and not defers(task)
    if defers(task):
        if task.execution_timeout:
            raise StaysInPython("it defers, and has an execution_timeout")
        if not timeout:
            raise StaysInPython("it defers, and its timeout is 0")
        timeout = LONGEST.total_seconds() if defers_without_timeout else timeout
    elif not task.exponential_backoff:
        # Airflow looks at its timeout only after a poke.
        timeout = math.ceil(timeout / interval) * interval
    wait_policy = {
        "poke_interval": duration(interval),
        "timeout": duration(timeout),
        "soft_fail": task.soft_fail,
        **flags(
            timeout_is_per_try=not (is_rescheduled and is_airflow_2()),
            retries_after_timeout=defers(task) and is_airflow_2(),
        ),
    }
    # When a sensor is rescheduled, its execution_timeout limits only a single poke.
    execution_timeout = None if is_rescheduled else duration(task.execution_timeout)
    return {"action": {"wait": {kind: sought}}, "wait_policy": wait_policy, "execution_timeout": execution_timeout}
