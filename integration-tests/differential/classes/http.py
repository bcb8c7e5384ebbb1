"""Draws an HttpSensor, with its replies and connection."""

from typing import Any

from pitot_airflow.proven.arguments import HTTP_METHODS

from ..case import DS, Case
from ..forwarding import Reply
from . import common

PATHS = (f"exports/{DS}", "a b/größe", "ready?day=1&x=a+b", "50%25/x%2Fy", "a//b/", "page#part", "a/../b", "a;b=c,d@e")
MET = (Reply(200), Reply(201), Reply(204, b""), Reply(304, b""), Reply(200, b"\xff" * 5_000_000), Reply(302))
ERRORS = (Reply(500), Reply(503), Reply(429), Reply(401), Reply(403), Reply(400), Reply(410))
MISSING = Reply(404)


def draw(case: Case) -> None:
    common.sensor(case)
    arguments = case.arguments
    method = case.pick("GET", "get", *HTTP_METHODS)
    arguments["method"] = method
    has_base = case.chance(0.3)
    arguments["http_conn_id"] = connection(case, f"/{case.place}{case.pick('', '/')}" if has_base else "")
    path = case.pick(*PATHS, "") if has_base else f"{case.place}/{case.pick(*PATHS)}"
    arguments["endpoint"] = case.spell(case.pick("", "/") + path)
    if method.upper() == "GET" and case.chance(0.5):
        entries = {"day": case.spell(DS, "text template"), "q x": case.spell("a b&c=/é+", "text template"), "n": 7}
        arguments["request_params"] = case.some(entries, 0.7)
    if case.chance(0.4):
        entries = {"X-Day": case.spell(f"day {DS}"), "X-Team": "the task's", "Authorization": "Bearer own"}
        if case.connection and "login" in case.connection:
            del entries["Authorization"]
        arguments["headers"] = case.some(entries, 0.6)
    arguments |= case.some({"response_error_codes_allowlist": ["404"]}, 0.1)
    met = [case.pick(*MET)]
    if case.chance(0.2):
        met.insert(0, Reply(case.pick(301, 302, 307), b"", (("location", f"/{case.place}/moved"),)))
    error = case.pick(*ERRORS)
    script = {"met": met, "later": [MISSING, MISSING, *met], "error": [error], "retry": [MISSING, error, *met]}
    replies = script.get(case.situation, [MISSING])
    # The last reply is repeated.
    case.world.recorder.replies[case.place] = lambda: replies.pop(0) if len(replies) > 1 else replies[0]
    requests = case.world.recorder.requests
    # How many pokes fit into a timeout depends on the machine.
    case.effects["requests"] = lambda: sorted(
        set(requests[case.place]) if case.situation in ("never", "overdue") else requests[case.place]
    )


def connection(case: Case, base: str) -> str:
    recorder = case.world.recorder
    scheme = case.pick("http", "http", "https")
    extra: dict[str, Any] = case.some({"timeout": 60, "X-Team": "the connection's"}, 0.3)
    if scheme == "https":
        extra["verify"] = case.pick(False, recorder.authority, recorder.authority, True)
        case.expected = "failed" if extra["verify"] is True else case.expected
    fields: dict[str, Any] = {"host": recorder.url(scheme) + base}
    if not base and case.chance(0.5):
        fields = {"host": "127.0.0.1", "port": recorder.ports[scheme], "schema": case.pick(scheme, scheme, None)}
        case.expected = None if fields["schema"] is None and scheme == "https" else case.expected
    if case.situation == "error" and case.chance(0.2):
        return "absent"
    fields |= case.pick({}, {}, {"login": "reader", "password": "password of the reader"})
    return case.connect(conn_type=case.pick("http", scheme), extra=extra, **fields)
