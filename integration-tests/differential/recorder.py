"""An HTTP server that records requests. It plays scripted replies for a place, or stands in front of a store."""

import collections
import re
import ssl
import subprocess
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from .clouds import Clouds
from .forwarding import Reply, Request, forward

PLACE = re.compile(r"c\d+[a-z]")
# Each client has its own values for these.
CLIENTS_OWN = ("user-agent", "accept", "accept-encoding", "connection", "content-length", "host")


class Recorder:
    """It listens with and without TLS. Its certificate is signed by the authority in the file `authority`."""

    def __init__(self, root: Path, s3_url: str, clouds: Clouds) -> None:
        self.s3_url = s3_url
        self.clouds = clouds
        self.authority = str(root / "authority.pem")
        self.root = root
        self.ports = {"http": 0, "https": 0}
        # Each place has a function that gives its next reply. None passes the request on to the store.
        self.replies: dict[str, Callable[[], Reply | None]] = {}
        self.requests: dict[str, list[str]] = collections.defaultdict(list)

    def url(self, scheme: str = "http") -> str:
        return f"{scheme}://127.0.0.1:{self.ports[scheme]}"

    def start(self) -> None:
        for scheme in self.ports:
            server = Server(("127.0.0.1", 0), Handler)
            server.recorder = self
            if scheme == "https":
                server.socket = self.tls().wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
            self.ports[scheme] = server.server_address[1]
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def tls(self) -> ssl.SSLContext:
        new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        authority = f"{new} -subj /CN=authority -keyout authority.key -out authority.pem -addext keyUsage=keyCertSign"
        server = f"{new} -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key"
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        for command in (authority, f"{server} {extensions}"):
            subprocess.run(command.split(), cwd=self.root, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.root / "server.pem", self.root / "server.key")
        return context


class Server(ThreadingHTTPServer):
    recorder: Recorder
    request_queue_size = 128

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that refuses the certificate, or leaves early, is part of some cases."""


class Handler(BaseHTTPRequestHandler):
    server: Server

    def answer(self) -> None:
        recorder = self.server.recorder
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        reply = recorder.clouds.sign_in(request) or self.record(request)
        self.send_response(reply.status)
        for name, value in {"content-length": str(len(reply.body)), **dict(reply.headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_POST = answer

    def record(self, request: Request) -> Reply:
        recorder = self.server.recorder
        place = found.group() if (found := PLACE.search(self.path)) else ""
        recorder.requests[place].append(recorder.clouds.caller(request) or self.signer() or self.summary(request.body))
        scripted = recorder.replies.get(place, lambda: None)()
        return scripted or recorder.clouds.pass_on(request) or forward(recorder.s3_url, request)

    def signer(self) -> str | None:
        """Pitot shares listings between its waits, so of a request to S3 only the signature's scope is compared."""
        found = re.search(r"Credential=([^/]*)/\d+/([^/]*)", self.headers.get("Authorization", ""))
        if not found:
            return None
        key = "a role's key" if found[1].startswith("ASIA") else found[1]
        return f"signed by {key} for {found[2]}, with a token: {'X-Amz-Security-Token' in self.headers}"

    def summary(self, body: bytes) -> str:
        path, _, query = self.path.partition("?")
        headers = sorted((name.lower(), value) for name, value in self.headers.items())
        chosen = [header for header in headers if header[0] not in CLIENTS_OWN]
        segments = [unquote(segment) for segment in path.split("/")]
        return f"{self.command} {segments} {parse_qsl(query, keep_blank_values=True)} {chosen} {body!r}"

    def log_message(self, format: str, *args: Any) -> None:
        """The requests are in the comparison."""
