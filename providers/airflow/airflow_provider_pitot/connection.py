"""Reads from an Airflow connection where Pitot is, and the token for it."""

from dataclasses import dataclass, field
from typing import Any

from asgiref.sync import sync_to_async

DEFAULT_CONNECTION = "pitot_default"


@dataclass(frozen=True)
class Pitot:
    """A Pitot server. `url` has neither `/api/v1` nor a slash at its end."""

    url: str
    token: str | None = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        """The headers that every request needs."""
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}


def find_pitot(conn_id: str = DEFAULT_CONNECTION) -> Pitot:
    """Returns the server that a connection names. Raises Airflow's AirflowNotFoundException if there is none."""
    return pitot_of(base_hook().get_connection(conn_id))


async def find_pitot_async(conn_id: str = DEFAULT_CONNECTION) -> Pitot:
    """Does what `find_pitot` does, without blocking a triggerer's loop."""
    hook = base_hook()
    get_connection = getattr(hook, "aget_connection", None) or sync_to_async(hook.get_connection)
    return pitot_of(await get_connection(conn_id))


def pitot_of(connection: Any) -> Pitot:
    """Reads the host, the port and the schema as Airflow's HttpHook does. The password is the token."""
    if not connection.host:
        raise ValueError(f"the connection {connection.conn_id} has no host")
    scheme, _, address = connection.host.rpartition("://")
    host, slash, path = address.partition("/")
    port = f":{connection.port}" if connection.port else ""
    # A connection that is given as the URI https://… has its scheme as its type.
    scheme = scheme or connection.schema or ("https" if connection.conn_type == "https" else "http")
    # A line end in a header would make the HTTP client quote the token in its error.
    token = (connection.password or "").strip()
    return Pitot(f"{scheme}://{host}{port}{slash}{path}".rstrip("/"), token or None)


def base_hook() -> Any:
    try:
        from airflow.sdk.bases.hook import BaseHook
    except ImportError:
        # Before Airflow 3.1, the class is here.
        from airflow.hooks.base import BaseHook  # type: ignore[no-redef,unused-ignore]
    return BaseHook
