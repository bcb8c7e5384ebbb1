"""Checks the connections that a native task would use. A file is read again when one of them changes."""

import json
from typing import NamedTuple

from .. import Json
from ..proven import StaysInPython
from ..proven.arguments import EXTRAS
from .fields import Fields

# Airflow's HTTP hook takes these extras as options, and sends every other as a header.
HTTP_OPTIONS = """
    stream cert proxies proxy timeout verify verify_ssl allow_redirects max_redirects trust_env check_response srv_lookup
"""


class Connection(NamedTuple):
    conn_type: str
    extra: Json
    has_login: bool


def listed_connection(fields: Fields, name: str, *types: str) -> Connection | None:
    """Returns the connection, which must have one of these types and only listed extras, or None if there is none."""
    found = fields.connection(name)
    if found is None:
        return None
    connection = Connection(found["conn_type"], json.loads(found.get("extra") or "{}"), bool(found.get("login")))
    if connection.conn_type not in types:
        raise StaysInPython(f"its connection is to {connection.conn_type}")
    if connection.conn_type in ("google_cloud_platform", "wasb"):
        # Airflow's forms for these store their empty fields too, and older ones put the type before each name.
        prefix = f"extra__{connection.conn_type}__"
        filled = {extra.removeprefix(prefix): value for extra, value in connection.extra.items() if value}
        connection = connection._replace(extra=filled)
    listed = EXTRAS[connection.conn_type].split()
    for extra, value in connection.extra.items():
        is_header = "header" in listed and extra not in HTTP_OPTIONS.split() and isinstance(value, str)
        if extra not in listed and not (is_header and value.isascii()):
            raise StaysInPython(f"its connection {name} has the extra {extra}")
    return connection
