"""HTTP requests and replies as values, and passing a request on to a server."""

import http.client
from typing import NamedTuple
from urllib.parse import urlsplit


class Request(NamedTuple):
    method: str
    # The path, with its query.
    path: str
    # The names are in lower case.
    headers: dict[str, str]
    body: bytes = b""


class Reply(NamedTuple):
    status: int
    body: bytes = b"ok"
    headers: tuple[tuple[str, str], ...] = ()


def forward(url: str, request: Request) -> Reply:
    session = http.client.HTTPConnection(urlsplit(url).netloc)
    session.request(request.method, request.path, request.body, request.headers)
    reply = session.getresponse()
    headers = [(name.lower(), value) for name, value in reply.getheaders()]
    of_this_hop = ("date", "server", "connection", "keep-alive", "transfer-encoding")
    return Reply(reply.status, reply.read(), tuple(one for one in headers if one[0] not in of_this_hop))
