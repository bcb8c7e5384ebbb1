"""Lines of JSON over a socket."""

import json
import socket
import threading
from typing import Any


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._unread = bytearray()
        self._sending = threading.RLock()

    def send(self, message: Any) -> None:
        line = json.dumps(message, ensure_ascii=False, allow_nan=False, default=str)
        with self._sending:
            self.socket.sendall(line.encode(errors="replace") + b"\n")

    def fill(self) -> bool:
        """Reads what has come. False means that the other end has gone."""
        try:
            more = self.socket.recv(1 << 20)
        except ConnectionError:
            return False
        self._unread += more
        return bool(more)

    def has_message(self) -> bool:
        return b"\n" in self._unread

    def receive(self) -> Any:
        while not self.has_message():
            if not self.fill():
                raise EOFError
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)
