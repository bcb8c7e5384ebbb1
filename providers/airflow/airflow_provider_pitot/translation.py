"""Turns a sensor whose templates Airflow has rendered into the wait that Pitot takes."""

import json
import os
from datetime import timezone
from typing import Any
from urllib.parse import urlencode

from ._shared import Json, find, translate
from ._shared.proven.arguments import is_templated
from ._shared.translate import Fields, StaysInPython
from ._shared.translate.connections import HTTP_OPTIONS
from ._shared.values import duration, is_json, zone_name
from .connection import base_hook
from .endpoints import gcs_endpoint, wasb_endpoint

# A token without the scope `admin` may not have Pitot check more often.
SHORTEST_INTERVAL = 1
# Ordinary text may hold a shorter secret by chance, as it may the password `airflow`.
SHORTEST_SECRET = 8
# Pitot's connection of this name stands in for a sensor that names none.
DEFAULT_AWS_CONNECTION = "aws_default"
# boto3 takes S3's endpoint from the first of these variables, if the connection has none.
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")


class RenderedFields(Fields):
    """Gives a task's arguments as they are, and keeps the connection that it has given in `found`."""

    is_run_by_airflow = True

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.found: Json | None = None

    def text_in(self, name: str, value: Any) -> str:
        if type(value) is not str:
            raise StaysInPython(f"its {name} is not text")
        if is_templated(value):
            raise StaysInPython(f"its rendered {name} holds a mark that Pitot would take for a template")
        return value

    def json_in(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text_in(name, key): self.json_in(name, item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.json_in(name, item) for item in value]
        if not is_json(value):
            raise StaysInPython(f"its {name} is not JSON")
        return self.text_in(name, value) if isinstance(value, str) else value

    def with_query(self, endpoint: str, query: dict[str, str]) -> str:
        without_fragment = endpoint.partition("#")[0]
        return f"{without_fragment}{'&' if '?' in without_fragment else '?'}{urlencode(query)}"

    def connection(self, name: str) -> Json | None:
        not_found = find(
            "airflow.sdk.exceptions:AirflowNotFoundException", "airflow.exceptions:AirflowNotFoundException"
        )
        try:
            connection = base_hook().get_connection(name)
        except not_found:
            return None
        self.found = {
            key: getattr(connection, key) for key in ("conn_type", "host", "port", "schema", "login", "extra")
        }
        return self.found


def wait_of(sensor: Any, context: Any) -> Json:
    """Returns the `airflow_sensor` of a request to Pitot. Raises StaysInPython for a sensor that cannot have one."""
    check_has_no_secret(sensor)
    fields = RenderedFields(sensor)
    wait = translate.wait(fields)
    wait["wait_policy"]["poke_interval"] = duration(max(sensor.poke_interval, SHORTEST_INTERVAL))
    [(kind, sought)] = wait["action"]["wait"].items()
    connection = fields.found
    if kind == "wait_s3":
        # Without a connection, Pitot would use its own credentials. A token may use only the connections that it names.
        sought["conn"] = sensor.aws_conn_id or DEFAULT_AWS_CONNECTION
        connection = connection or {"conn_type": "aws", "extra": None}
    elif kind in ("wait_gcs", "wait_azure", "wait_sql", "wait_http") and connection is None:
        raise StaysInPython("Airflow does not have its connection")
    return {**wait, "run": run_dates(sensor, context), "connection": connection and without_secrets(connection)}


def check_has_no_secret(sensor: Any) -> None:
    """Pitot stores a wait and shows it on its page, and it cannot mask the secrets that only Airflow knows."""
    redact = find(
        "airflow.sdk._shared.secrets_masker:redact",
        "airflow.sdk.execution_time.secrets_masker:redact",
        "airflow.utils.log.secrets_masker:redact",
    )
    for name in sensor.template_fields:
        value = getattr(sensor, name)
        if len(str(value)) - len(str(redact(value))) >= SHORTEST_SECRET - len("***"):
            raise StaysInPython(f"its {name} holds a secret")


def run_dates(sensor: Any, context: Any) -> Json:
    """On Airflow 3, a run may lack both dates. The sensors then go by the time at which it became due."""
    logical_date = context.get("logical_date") or context["dag_run"].run_after
    interval_end = context.get("data_interval_end") or context["dag_run"].run_after
    return {
        "logical_date": logical_date.astimezone(timezone.utc).isoformat(),
        "interval_end": interval_end.astimezone(timezone.utc).isoformat(),
        "timezone": zone_name(sensor.dag.timezone),
    }


def without_secrets(connection: Json) -> Json:
    """Returns the settings that decide which data a connection leads to. Pitot compares them with its own."""
    extra = json.loads(connection["extra"] or "{}")
    if connection["conn_type"] == "aws":
        endpoints = [extra.get("endpoint_url"), *map(os.environ.get, ENDPOINT_VARIABLES)]
        return {"conn_type": "aws", "extra": {"endpoint_url": next(filter(None, endpoints), None)}}
    if connection["conn_type"] == "google_cloud_platform":
        return {"conn_type": "google_cloud_platform", "extra": {"endpoint_url": gcs_endpoint()}}
    if connection["conn_type"] == "wasb":
        return {"conn_type": "wasb", "host": wasb_endpoint(connection, extra)}
    if connection["conn_type"] in ("http", "https"):
        headers = {name: "***" for name, value in extra.items() if value and name not in HTTP_OPTIONS.split()}
        return {**connection, "extra": headers}
    return {**connection, "extra": {"options": extra.get("options")}}
