"""Stands between Pitot and one job. The job is a further fork, so that whatever it does to its process is reported."""

import contextlib
import os
import select
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

from . import Json, jobs
from .adapter import adapter
from .link import Link
from .task_api import answer_calls, task_api

LONGEST_LINE = 1 << 16
# Airflow's web page folds its logs by these.
FOLD_MARKS = ("::group::", "::endgroup::")


def main(connection: socket.socket, import_reports: socket.socket) -> NoReturn:
    os.setsid()
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        supervisor = Supervisor(Link(connection), import_reports)
        supervisor.run()
        # As in Airflow, what a task has started lives on if the task has ended by itself.
        if supervisor.is_for_a_task:
            os._exit(0)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        with contextlib.suppress(OSError):
            Link(connection).send({"log": traceback.format_exc()})
    # Nothing else of a job outlives it, or Pitot.
    os.killpg(0, signal.SIGKILL)
    os._exit(1)


class Supervisor:
    def __init__(self, pitot: Link, import_reports: socket.socket) -> None:
        self.pitot = pitot
        job = pitot.receive()
        self.is_for_a_task = job["kind"] == "task"
        self.requests, runner_end = socket.socketpair()
        channel, job_end = socket.socketpair()
        calls, caller_end = socket.socketpair()
        self.output, self.output_end = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            for own in (pitot.socket, self.requests, channel, calls):
                own.close()
            os.dup2(runner_end.fileno(), 0)
            os.dup2(self.output_end, 1)
            os.dup2(self.output_end, 2)
            task_api.connect(caller_end)
            jobs.main(job, Link(job_end), import_reports)
        runner_end.close()
        job_end.close()
        caller_end.close()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pitot.send({"started": os.getpid()})
        self.channel = Link(channel)
        self.calls = Link(calls)
        self.runner = adapter().runner(job, self.call_pitot)
        self.unshown = b""

    def run(self) -> None:
        ended, waker = socket.socketpair()
        waker.setblocking(False)
        signal.set_wakeup_fd(waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        sources: list[Any] = [
            self.output,
            self.requests,
            self.calls.socket,
            self.channel.socket,
            self.pitot.socket,
            ended,
        ]
        while (status := os.waitpid(self.pid, os.WNOHANG))[0] == 0:
            while self.pitot.has_message():
                self.forward_to_job(self.pitot.receive())
            ready = select.select(sources, [], [])[0]
            if ended in ready:
                ended.recv(64)
            if self.output in ready:
                self.show_output()
            if self.pitot.socket in ready and not self.pitot.fill():
                raise EOFError
            if self.channel.socket in ready and not self.forward_to_pitot():
                sources.remove(self.channel.socket)
            if self.calls.socket in ready and not answer_calls(self.calls, self.call_pitot):
                sources.remove(self.calls.socket)
            if self.requests in ready and not self.runner.serve(self.requests, self.output_end):
                sources.remove(self.requests)
        while select.select([self.output], [], [], 0)[0]:
            self.show_output()
        self.show(self.unshown)
        while select.select([self.channel.socket], [], [], 0)[0] and self.forward_to_pitot():
            pass
        if outcome := self.runner.outcome():
            self.pitot.send({"report": {"outcome": outcome}})
        self.pitot.send({"ended": os.waitstatus_to_exitcode(status[1])})

    def call_pitot(self, request: str, **details: Any) -> Any:
        self.pitot.send({"task_request": {request: details}})
        while "answer" not in (message := self.pitot.receive()):
            self.forward_to_job(message)
        return message["answer"]

    def forward_to_job(self, message: Json) -> None:
        with contextlib.suppress(ConnectionError):
            self.channel.send(message)

    def forward_to_pitot(self) -> bool:
        is_open = self.channel.fill()
        while self.channel.has_message():
            message = self.channel.receive()
            if "error" in message:
                self.runner.error = self.runner.redact(message["error"])
            else:
                self.pitot.send({"report": message})
        return is_open

    def show_output(self) -> None:
        self.unshown += os.read(self.output, 1 << 16)
        end = max(self.unshown.rfind(b"\n"), self.unshown.rfind(b"\r")) + 1
        end = len(self.unshown) if len(self.unshown) - end > LONGEST_LINE else end
        self.show(self.unshown[:end])
        self.unshown = self.unshown[end:]

    def show(self, output: bytes) -> None:
        lines = output.decode(sys.getfilesystemencoding(), errors="replace").splitlines(keepends=True)
        if text := "".join(line for line in lines if not any(mark in line for mark in FOLD_MARKS)):
            self.pitot.send({"log": self.runner.redact(text)})
