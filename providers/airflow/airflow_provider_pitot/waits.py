"""Pitot's routes for waits, as a worker calls them, and what a triggerer shares of that."""

from typing import Any
from urllib.parse import quote

import httpx

from ._shared import Json
from .connection import Pitot

REQUEST_SECONDS = 10


class Refused(Exception):
    """Pitot has answered with an error."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"Pitot answered {status}: {detail}")
        self.status = status


def client_settings(pitot: Pitot) -> dict[str, Any]:
    """Returns the arguments for httpx's clients."""
    return {"base_url": f"{pitot.url}/api/v1", "headers": pitot.headers, "timeout": REQUEST_SECONDS}


def path_of(wait_id: str) -> str:
    return f"/waits/{quote(wait_id, safe='')}"


def check(response: httpx.Response) -> None:
    """Raises Refused for an answer that is no success. Such an answer must have been read."""
    if not response.is_success:
        is_pitots = response.headers.get("content-type") == "application/problem+json"
        raise Refused(response.status_code, response.json()["detail"] if is_pitots else response.reason_phrase)


def answer(response: httpx.Response) -> Json:
    check(response)
    wait: Json = response.json()
    return wait


def describe(error: Exception) -> str:
    """Says why a request has failed."""
    if isinstance(error, Refused):
        return str(error)
    cause = f"{type(error).__name__}: {error}"
    return f"Pitot cannot be reached ({cause})" if isinstance(error, httpx.TransportError) else cause


def create(pitot: Pitot, wait_id: str, sensor: Json) -> Json:
    """Creates a wait, and returns it as it is after a moment. So a sensor that is met already need not defer."""
    with httpx.Client(**client_settings(pitot)) as client:
        check(client.post("/waits", json={"id": wait_id, "airflow_sensor": sensor}))
        return answer(client.get(path_of(wait_id), params={"wait": "500ms"}))


def output(pitot: Pitot, wait_id: str) -> Any:
    with httpx.Client(**client_settings(pitot)) as client:
        return answer(client.get(path_of(wait_id)))["output"]


def cancel(pitot: Pitot, wait_id: str) -> Json:
    """Cancels a wait unless it has ended, and returns it."""
    with httpx.Client(**client_settings(pitot)) as client:
        return answer(client.post(f"{path_of(wait_id)}/cancel"))
