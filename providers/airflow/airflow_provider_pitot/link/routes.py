"""The table of the link's routes, and how a request is answered under either web framework."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from . import changes, events, moving, runs
from .messages import Fields, Json, Problem
from .transactions import begin_writing, new_session

LARGEST_BODY = 32 * 1024 * 1024
# No DAG can have this id, so only a user who may reach all DAGs may reach it. With no id, any one DAG may suffice.
ANY_DAG = "*"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Right:
    """A question for Airflow's auth manager. `subject` is `DAG`, `ASSET`, or the name of a `DagAccessEntity`."""

    method: str
    subject: str


@dataclass(frozen=True)
class Route:
    handler: Callable[[Fields, Session], Json]
    rights: list[Right]

    @property
    def writes(self) -> bool:
        return any(right.method != "GET" for right in self.rights)


READ = [Right("GET", subject) for subject in ("DAG", "RUN", "TASK_INSTANCE", "XCOM", "ASSET")]
MOVE = [*READ, Right("PUT", "DAG")]
# Airflow 2 has no right to write XComs, so the right to delete them stands for it.
WRITE_RUNS = [
    *MOVE,
    *(Right(method, "RUN") for method in ("POST", "PUT", "DELETE")),
    Right("PUT", "TASK_INSTANCE"),
    Right("DELETE", "XCOM"),
]
ROUTES = {
    "changes": Route(changes.changes, READ),
    "history": Route(changes.history, READ),
    "runs": Route(runs.post_runs, WRITE_RUNS),
    "events": Route(events.post_events, [Right("POST", "ASSET")]),
    "stop": Route(moving.stop, MOVE),
    "resume": Route(moving.resume, MOVE),
}
VERBS = {"GET": "read", "POST": "create", "PUT": "edit", "DELETE": "delete"}
NOUNS = {"DAG": "DAGs", "RUN": "runs", "TASK_INSTANCE": "task instances", "XCOM": "XComs", "ASSET": "assets"}


def admit(name: str, content_type: str, is_allowed: Callable[[Right], bool]) -> None:
    """Refuses the request of a signed-in user before its body is read."""
    if name not in ROUTES:
        raise Problem(404, f"Pitot's plugin has no route {name}")
    for right in ROUTES[name].rights:
        if not is_allowed(right):
            raise Problem(403, f"the user may not {VERBS[right.method]} all {NOUNS[right.subject]}")
    # Airflow also accepts its cookie, and another site's form can send that, but not this type.
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise Problem(415, "the body's type must be application/json")


def answer(name: str, body: bytes) -> bytes:
    """Carries out an admitted request, and returns the JSON of its answer. It raises nothing but a `Problem`."""
    if len(body) > LARGEST_BODY:
        raise Problem(413, f"the body is larger than {LARGEST_BODY // 2**20} MiB")
    try:
        request = json.loads(body)
    except (ValueError, RecursionError):
        raise Problem(400, "the body is not JSON") from None
    try:
        # A lone surrogate in a user's text must not make the whole answer unreadable.
        return json.dumps(call(name, request), ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    except Problem:
        raise
    except Exception as error:
        log.exception("Pitot's route %s has failed", name)
        raise Problem(500, f"{name} has failed with {type(error).__name__}; Airflow's log has the rest") from error


def call(name: str, request: Any) -> Json:
    route = ROUTES[name]
    with new_session() as session:
        if route.writes:
            begin_writing(session)
        reply = route.handler(Fields(request), session)
        session.commit()
        return reply
