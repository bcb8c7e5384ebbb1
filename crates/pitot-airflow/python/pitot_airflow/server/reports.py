"""Tells the fork server which modules a job has imported, so that later jobs find them preloaded."""

import contextlib
import socket
import sys

from ..inputs import modules_since

REPORT_BYTES = 100_000


class ImportReporter:
    def begin(self, server: socket.socket) -> None:
        self.server = server
        self.module_count = len(sys.modules)

    def report(self) -> None:
        """Names the modules that are new since the last report."""
        with contextlib.suppress(OSError, RuntimeError):
            if names := " ".join(modules_since(self.module_count)):
                self.module_count = len(sys.modules)
                self.server.send(names.encode()[:REPORT_BYTES], socket.MSG_DONTWAIT)


# The one reporter of this process.
imports = ImportReporter()
