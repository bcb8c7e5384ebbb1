"""Tells Pitot that something has changed in Airflow, from a thread of its own."""

import contextlib
import logging
import math
import sys
import threading
import time
import urllib.request

from .connection import DEFAULT_CONNECTION, Pitot, find_pitot, pitot_of

# The rings that come during a request, or during the gap after it, become one request.
GAP_SECONDS = 0.25
GAP_AFTER_FAILURE_SECONDS = 10.0
REQUEST_SECONDS = 5.0
# A process that is about to exit waits this long at most for its last ring.
EXIT_SECONDS = 0.2
# The connection is read again after this time, also if it was missing.
CONNECTION_SECONDS = 60.0

log = logging.getLogger(__name__)


class Bell:
    """The bell of one process. Its thread only exists while there are rings."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.thread: threading.Thread | None = None
        self.is_due = False
        self.is_finishing = threading.Event()
        self.pitot: Pitot | None = None
        self.looked_up_at = -math.inf

    def ring(self) -> None:
        """Has Pitot rung soon. This never waits for Pitot, and never raises."""
        with contextlib.suppress(Exception):
            if has_supervisor():
                self.look_up()
            with self.lock:
                self.is_due = True
                if self.thread is None:
                    thread = threading.Thread(target=self.ring_while_due, name="pitot-bell", daemon=True)
                    thread.start()
                    self.thread = thread

    def finish(self) -> None:
        """Gives a ring that is under way a moment, since a task's process exits without waiting for its threads."""
        if (thread := self.thread) is not None:
            self.is_finishing.set()
            thread.join(EXIT_SECONDS)
            self.is_finishing.clear()

    def ring_while_due(self) -> None:
        while self.take_ring():
            if not has_supervisor():
                self.look_up()
            self.is_finishing.wait(GAP_SECONDS if self.send() else GAP_AFTER_FAILURE_SECONDS)

    def take_ring(self) -> bool:
        """Returns whether a ring is due. If none is, the thread must end, and the next ring starts another."""
        with self.lock:
            is_due = self.is_due
            self.is_due = False
            if not is_due:
                self.thread = None
            return is_due

    def look_up(self) -> None:
        if time.monotonic() < self.looked_up_at + CONNECTION_SECONDS:
            return
        self.looked_up_at = time.monotonic()
        try:
            self.pitot = find_pitot() if has_supervisor() else find_pitot_quietly()
        except Exception as error:
            log.debug("The connection %s cannot be read: %s", DEFAULT_CONNECTION, type(error).__name__)
            self.pitot = None

    def send(self) -> bool:
        """Returns whether Pitot has heard the ring."""
        if (pitot := self.pitot) is None:
            return False
        try:
            request = urllib.request.Request(f"{pitot.url}/api/v1/airflow/changed", method="POST")
            for name, value in pitot.headers.items():
                request.add_unredirected_header(name, value)
            urllib.request.urlopen(request, timeout=REQUEST_SECONDS).close()
        except Exception as error:
            log.debug("Pitot has not heard a ring: %s", type(error).__name__)
            return False
        return True


def has_supervisor() -> bool:
    """Returns whether this is a task's process of Airflow 3, and so which thread must read the connection.

    Such a process asks its supervisor, on a channel that only the task's own thread may use. Any other process reads
    the database. There the caller's thread must not, since Airflow would commit the transaction that it has open.
    """
    return getattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS", None) is not None


def find_pitot_quietly() -> Pitot:
    """Reads the connection without a hook, which would log a line each time."""
    from airflow.models.connection import Connection

    return pitot_of(Connection.get_connection_from_secrets(DEFAULT_CONNECTION))
