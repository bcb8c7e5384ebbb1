"""Speaks the wire format of Airflow 3's task runner."""

import contextlib
import socket

import msgspec

from .. import find
from .protocol import Answers

redact = find("airflow.sdk._shared.secrets_masker:redact", "airflow.sdk.execution_time.secrets_masker:redact")


class SocketRunner(Answers):
    def serve(self, requests: socket.socket, output: int) -> bool:
        """Returns False once the task runner has gone. Airflow's frames are four bytes of length, and then msgpack."""
        try:
            length = int.from_bytes(requests.recv(4, socket.MSG_WAITALL), "big")
            frame = b""
            while len(frame) < length and (more := requests.recv(length - len(frame), socket.MSG_WAITALL)):
                frame += more
        except ConnectionError:
            return False
        if not frame or len(frame) < length:
            return False
        number, request, *_ = msgspec.msgpack.decode(frame)
        reply = msgspec.msgpack.encode([number, *self.reply_to(request)])
        reply = len(reply).to_bytes(4, "big") + reply
        with contextlib.suppress(ConnectionError):
            if request["type"] == "ResendLoggingFD":
                socket.send_fds(requests, [reply], [output])
            else:
                requests.sendall(reply)
        return True

    def redact(self, text: str) -> str:
        return str(redact(text))
