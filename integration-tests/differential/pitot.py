"""The one Pitot that runs all cases."""

import contextlib
import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
TOKEN = "differential-token-0123456789abcdef"
PATIENCE = 240
ENDED = ("success", "failed", "skipped", "upstream_failed")


def eventually(what: str, probe: Callable[[], T | None], patience: float = PATIENCE) -> T:
    deadline = time.monotonic() + patience
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience} s for {what}")
        time.sleep(0.3)
    return found


class Pitot:
    def __init__(self) -> None:
        self.address = ""

    @contextlib.contextmanager
    def running(self, program: str, python: str, root: Path, environment: dict[str, str]) -> Iterator[None]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        own = {"PATH": os.environ["PATH"], "HOME": str(root), "PITOT_TOKEN": TOKEN, "PITOT_PYTHON": python}
        command = [program, "up", "--state", "state", "--listen", self.address, "--grace", "0s"]
        with open(root / "pitot.log", "w") as log:
            process = subprocess.Popen(command, cwd=root, env=own | environment, stdout=log, stderr=log)
        try:
            eventually("Pitot to start", lambda: process.poll() is not None or self.get("status"))
            if process.poll() is not None:
                raise RuntimeError((root / "pitot.log").read_text())
            yield
        finally:
            process.terminate()
            process.wait()

    def send(self, path: str, body: Any = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{self.address}/api/v1/{path}", data, headers)
        with urllib.request.urlopen(request, timeout=PATIENCE) as reply:
            return bytes(reply.read())

    def get(self, path: str) -> Any:
        """Returns None for what is not there yet."""
        try:
            return json.loads(self.send(path))
        except (urllib.error.URLError, ConnectionError):
            return None

    def wait_for_dag(self, dag: str, file: str) -> Any:
        def found() -> Any:
            outline = self.get(f"dags/{dag}")
            for problem in [] if outline else (self.get("problems") or {}).get("items", []):
                if problem["file"] == file and problem["severity"] == "error":
                    raise RuntimeError(problem["message"])
            return outline

        return eventually(f"the DAG {dag}", found)

    def trigger(self, dag: str, logical_date: str, conf: Any = None) -> None:
        self.send(f"dags/{dag}/runs", {"run_id": "r", "logical_date": logical_date, "conf": conf or {}})

    def ended(self, dag: str, run_id: str = "r") -> Any:
        def run_if_ended() -> Any:
            run = self.get(f"dags/{dag}/runs/{run_id}")
            return run if run and run["state"] in ENDED else None

        return eventually(f"the run of {dag} to end", run_if_ended)

    def runs(self, dag: str) -> list[Any]:
        return list((self.get(f"dags/{dag}/runs") or {"items": []})["items"])
