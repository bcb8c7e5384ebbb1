"""Runs a sensor on a worker: hands its wait to Pitot, and has the sensor take over wherever that does not succeed.

Only a success comes from Pitot. Every failure, skip and timeout is raised by the sensor's own code, so that it has
Airflow's consequences.
"""

import contextlib
import hashlib
import math
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any, NoReturn

from . import waits
from ._shared import Json, find
from ._shared.translate import TIME_SENSORS, StaysInPython
from ._shared.translate.admission import check_is_listed, defers, is_airflow_2
from ._shared.values import duration
from .attempt import Attempt, attempt_of
from .connection import find_pitot
from .translation import wait_of
from .trigger import PitotWaitTrigger

# Airflow resumes a task with the first name after this package's trigger has fired, and with the second after any
# trigger has failed or timed out.
RESUME = "resume_after_pitot"
FAILED = "__fail__"
# A deferral lasts at most this long, so that a sensor notices when no triggerer is left.
RENEWAL_SECONDS = 3600
# The scheduler fails a task that is queued again before the executor has reported the end of its last process. A sensor
# that would not have deferred does not run that risk in Airflow, so it stays away from the workers for this long.
SETTLE_SECONDS = 10
# The scheduler ends a deferral when its trigger is this late.
GRACE_SECONDS = 60
# A deferral that would last longer gets no timeout, since MySQL cannot store a time after 2038.
ENDLESS_SECONDS = 5 * 365 * 86400
# Pitot's copy of Airflow's states, and Airflow's copy of Pitot's, are at most about this old.
COPY_SECONDS = 15
# An ExternalTaskSensor hands its wait over at most this often in one try.
MOST_WAITS = 5
# These sensors return what they have found. Their poke leaves it in the attribute `_matches`.
WITH_A_RESULT = ("GCSObjectExistenceSensor", "GCSObjectsWithPrefixExistenceSensor")
# Pitot shows this in place of a secret.
MASK = "***"


class TakeOver(Exception):
    """The sensor must wait by itself from now on. The text says why."""


@dataclass(frozen=True)
class Progress:
    """What a sensor keeps across a deferral. Times are in seconds since 1970."""

    # The time from which its timeout counts.
    began: float
    # The time at which Pitot stops waiting.
    deadline: float
    # The number of its wait among those of this try, from 1.
    number: int
    wait_id: str


def attach(sensor: Any) -> None:
    """Prepares the copy of a sensor that a worker is going to execute, unless it can never be handed over."""
    try:
        check_is_listed(type(sensor))
        if type(sensor).__name__ == "FileSensor":
            raise StaysInPython("it looks at the worker's own disk")
        if vars(sensor).keys() & {"execute", "resume_execution"}:
            raise StaysInPython("its execute has been replaced")
    except StaysInPython as reason:
        sensor.log.info("This sensor waits in Airflow, since %s", reason)
    else:
        Handover(sensor).attach()


class Handover:
    """Stands in for the `execute` and the `resume_execution` of a sensor, until Airflow calls one of them."""

    attempt: Attempt

    def __init__(self, sensor: Any) -> None:
        self.sensor = sensor
        self.is_rescheduled = sensor.mode == "reschedule" and not defers(sensor)
        self.is_poking = sensor.mode == "poke" and not defers(sensor)
        # Pitot has only a copy of the states that this sensor waits for, and its own poke costs the source nothing.
        self.confirms = type(sensor).__name__ == "ExternalTaskSensor"
        self.execution_timeout: timedelta | None = sensor.execution_timeout

    def attach(self) -> None:
        members = vars(self.sensor)
        members.update(execute=self.execute, resume_execution=self.resume_execution)
        # Here execution_timeout limits a single poke, but Airflow 2 would apply it to the whole deferral.
        if self.is_rescheduled and is_airflow_2():
            members["execution_timeout"] = None

    def detach(self, context: Any) -> None:
        del vars(self.sensor)["execute"]
        del vars(self.sensor)["resume_execution"]
        self.attempt = attempt_of(context)

    def execute(self, context: Any, **for_the_safeguard: Any) -> Any:
        self.detach(context)
        began = time.time()
        try:
            return self.hand_over(began)
        except StaysInPython as reason:
            self.sensor.log.info("This sensor waits in Airflow, since %s", reason)
            elapsed = 0.0
        except TakeOver as reason:
            self.sensor.log.warning("This sensor waits in Airflow, since %s", reason)
            elapsed = time.time() - began
        return self.wait_in_airflow(elapsed)

    def resume_execution(self, next_method: str, next_kwargs: Json | None, context: Any) -> Any:
        self.detach(context)
        arguments = next_kwargs or {}
        if next_method == RESUME:
            progress = Progress(**arguments["progress"])
            try:
                return self.go_on(progress, **arguments["event"])
            except (StaysInPython, TakeOver) as reason:
                self.sensor.log.warning("This sensor takes its wait back from Pitot, since %s", reason)
            self.cancel(progress.wait_id)
            return self.wait_in_airflow(time.time() - progress.began)
        if next_method == FAILED and self.was_deferred_to_pitot(arguments):
            cause = "".join(arguments.get("traceback") or [])[-500:].strip() or "no triggerer has run it in time"
            self.sensor.log.warning("This sensor takes its wait back from Pitot, since its trigger failed: %s", cause)
            return self.take_back_without_progress()
        return self.sensor.resume_execution(next_method, next_kwargs, context)

    def was_deferred_to_pitot(self, failure: Json) -> bool:
        """A sensor with a trigger of its own must fail when that one fails, and when any deferral times out."""
        return not defers(self.sensor) or __package__ in "".join(failure.get("traceback") or [])

    def hand_over(self, began: float) -> Any:
        with taking_over_on_errors():
            if self.attempt.is_test():
                raise StaysInPython("this is a test")
            reschedules = self.attempt.reschedules() if self.is_rescheduled else 0
            if reschedules > 1:
                raise StaysInPython("it has done so before in this try")
            wait = wait_of(self.sensor, self.attempt.context)
            has_triggerer = defers(self.sensor) or self.attempt.has_triggerer()
            if has_triggerer is False:
                raise TakeOver("no triggerer is alive")
            if self.is_rescheduled and (first := self.attempt.first_reschedule()):
                began = first.timestamp()
        if self.confirms and self.poke():
            return None
        if self.is_rescheduled and not reschedules:
            # Airflow counts this sensor's timeout from its first reschedule, so there must be one before it defers.
            self.sensor.log.info("This sensor is rescheduled once, and then hands its wait to Pitot")
            raise exception("AirflowRescheduleException")(
                datetime.now(timezone.utc) + timedelta(seconds=SETTLE_SECONDS)
            )
        progress = Progress(began, began + self.seconds_to_wait(wait), 1, self.wait_id(1))
        created = self.create(progress, wait)
        if created["state"] == "waiting" and has_triggerer is None:
            # A trigger that fires at once shows whether there is a triggerer.
            self.defer(progress, renew_after=0)
        return self.go_on(progress, created["state"], created["note"])

    def go_on(self, progress: Progress, state: str, note: str | None) -> Any:
        """Returns the sensor's result if it is met. Otherwise it defers again, or raises TakeOver."""
        if self.confirms and state in ("success", "waiting") and self.poke():
            if state == "waiting":
                self.cancel(progress.wait_id)
        elif state == "success" and self.confirms:
            self.wait_again(progress)
        elif state == "success":
            self.sensor.log.info("Pitot has found what this sensor waits for")
            return self.result_from_pitot(progress.wait_id)
        elif state == "waiting" and time.time() < progress.deadline:
            self.defer(progress)
        elif state in ("waiting", "timed_out"):
            raise TakeOver("its time is up" + (f" ({note})" if note else ""))
        else:
            raise TakeOver(f"the wait has ended as {state}: {note}")
        return None

    def result_from_pitot(self, wait_id: str) -> Any:
        """Returns the XCom of a sensor whose wait has succeeded. Raises TakeOver unless Pitot has it exactly."""
        if type(self.sensor).__name__ not in WITH_A_RESULT or not self.sensor.do_xcom_push:
            return None
        with taking_over_on_errors():
            output = waits.output(find_pitot(), wait_id)
        # An output is never cut short: a wait fails if its output is too long.
        if MASK in str(output):
            raise TakeOver("Pitot may have masked a part of the names that it returns")
        return output

    def wait_again(self, progress: Progress) -> NoReturn:
        """Hands over a new wait after a success that Airflow's own states do not bear out."""
        if progress.number >= MOST_WAITS:
            raise TakeOver("Pitot's copy of the awaited states keeps differing from Airflow's")
        progress = replace(progress, number=progress.number + 1, wait_id=self.wait_id(progress.number + 1))
        with taking_over_on_errors():
            wait = wait_of(self.sensor, self.attempt.context)
        self.create(progress, wait)
        self.defer(progress, pause=min(self.sensor.poke_interval, COPY_SECONDS))

    def seconds_to_wait(self, wait: Json) -> float:
        timeout = wait["wait_policy"]["timeout"]
        seconds: float = timeout["secs"] + timeout["nanos"] / 1e9
        if self.is_poking and self.execution_timeout:
            return min(seconds, self.execution_timeout.total_seconds())
        return seconds

    def wait_id(self, number: int) -> str:
        """Returns an id that people can read, and that no other wait of any task instance has."""
        ti = self.attempt.ti
        index = "" if ti.map_index is None or ti.map_index < 0 else f".{ti.map_index}"
        label = re.sub(r"[^\w.:+-]", "_", f"{ti.dag_id}:{ti.task_id}{index}:{ti.run_id}", flags=re.ASCII)
        parts = (ti.dag_id, ti.task_id, index, ti.run_id, ti.try_number, self.attempt.mark(), number)
        return f"{label[:200]}:{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}"

    def create(self, progress: Progress, wait: Json) -> Json:
        left = progress.deadline - time.time()
        if left <= 0:
            raise TakeOver("its time is up")
        wait["wait_policy"]["timeout"] = duration(left)
        with taking_over_on_errors():
            created = waits.create(find_pitot(), progress.wait_id, wait)
        self.sensor.log.info("Pitot waits for this sensor, as %s", progress.wait_id)
        return created

    def cancel(self, wait_id: str) -> Json | None:
        """Returns the wait, or None if Pitot does not answer. The wait then ends by its deadline."""
        with contextlib.suppress(Exception):
            return waits.cancel(find_pitot(), wait_id)
        return None

    def defer(self, progress: Progress, renew_after: float = RENEWAL_SECONDS, pause: float = 0) -> NoReturn:
        now = time.time()
        # A deferrable sensor needs a triggerer anyway. It is renewed only so that it can look at Airflow's own states.
        is_renewed = self.confirms or not defers(self.sensor)
        until = min(progress.deadline, now + renew_after if is_renewed else math.inf)
        pause = pause if defers(self.sensor) else max(pause, SETTLE_SECONDS)
        seconds = (progress.deadline if defers(self.sensor) else until) - now + GRACE_SECONDS
        raise exception("TaskDeferred")(
            trigger=PitotWaitTrigger(progress.wait_id, until, now + pause),
            method_name=RESUME,
            kwargs={"progress": asdict(progress)},
            timeout=timedelta(seconds=seconds) if seconds < ENDLESS_SECONDS else None,
        )

    def take_back_without_progress(self) -> Any:
        """When a trigger fails, Airflow drops what the sensor has kept."""
        began = self.attempt.ti.start_date.timestamp()
        # On early releases of Airflow 3, that start_date is the time of resuming.
        if wait := self.cancel(self.wait_id(1)):
            to_the_second = wait["created_at"][: len("2026-01-31T00:00:00")]
            began = min(began, datetime.fromisoformat(f"{to_the_second}+00:00").timestamp() + 1)
        return self.wait_in_airflow(time.time() - began)

    def wait_in_airflow(self, elapsed: float) -> Any:
        """Has the sensor do what it does without Pitot, for the time that is left. It always pokes once more."""
        sensor = self.sensor
        if elapsed and not self.is_rescheduled:
            sensor.timeout = max(sensor.timeout - elapsed, 0)
            # A time sensor that defers has no timeout.
            if not sensor.timeout and defers(sensor) and type(sensor).__name__ not in TIME_SENSORS:
                return getattr(sensor, "_matches", None) if self.poke() else self.time_out_as_deferred()
        with self.within_execution_timeout(elapsed if self.is_poking else 0):
            return self.attempt.execute(sensor)

    def time_out_as_deferred(self) -> Any:
        return self.sensor.resume_execution(FAILED, {"error": self.attempt.timeout_error()}, self.attempt.context)

    def poke(self) -> bool:
        return bool(self.sensor.poke(self.attempt.context))

    @contextlib.contextmanager
    def within_execution_timeout(self, elapsed: float) -> Iterator[None]:
        """Enforces what Airflow does not: the time spent deferred, or a limit that `attach` has removed."""
        if not self.execution_timeout or (not elapsed and self.sensor.execution_timeout):
            yield
            return
        left = self.execution_timeout.total_seconds() - elapsed
        if left <= 0:
            raise exception("AirflowTaskTimeout")("The task has reached its execution_timeout")
        with find("airflow.sdk.execution_time.timeout:timeout", "airflow.utils.timeout:timeout")(left):
            yield


@contextlib.contextmanager
def taking_over_on_errors() -> Iterator[None]:
    """No error on the way to Pitot may fail a task that could have waited by itself."""
    try:
        yield
    except (StaysInPython, TakeOver):
        raise
    except Exception as error:
        raise TakeOver(waits.describe(error)) from None


def exception(name: str) -> Any:
    """Returns one of Airflow's classes of exceptions."""
    return find(f"airflow.sdk.exceptions:{name}", f"airflow.exceptions:{name}")
