"""Translates the sensors that wait for objects in Google Cloud Storage and Azure Blob Storage."""

import re

from .. import Json
from ..proven import StaysInPython
from .connections import listed_connection
from .fields import Fields, has_xcom_backend
from .operators import flags
from .policy import wait
from .waits import objects, refuse_soft_deferring

# Airflow's hook changes a host that has no dot or a long first name, and Pitot changes one of Data Lake.
UNCHANGED_HOST = re.compile(r"(https?://)?[\w-]{1,24}\.(?!dfs\.)")
# A URL's path cannot hold these as they are, so Pitot refuses them.
CHANGED_IN_A_URL = re.compile(r"\\|(^|/)\.\.?(/|$)")
SIGN_IN_SETTINGS = {"authority", "connection_verify", "disable_instance_discovery"}


def gcs_object(fields: Fields) -> Json:
    return in_gcs(fields, "object")


def gcs_prefix(fields: Fields) -> Json:
    return in_gcs(fields, "prefix")


def wasb_blob(fields: Fields) -> Json:
    if CHANGED_IN_A_URL.search(str(fields.task.blob_name)):
        raise StaysInPython("its blob_name has a backslash, or . or .. between slashes")
    return in_azure(fields, "blob_name")


def wasb_prefix(fields: Fields) -> Json:
    return in_azure(fields, "prefix")


def in_gcs(fields: Fields, key_argument: str) -> Json:
    task = fields.task
    if task.do_xcom_push and has_xcom_backend() and not fields.is_run_by_airflow:
        raise StaysInPython("its result goes to a custom XCom backend")
    sought = sought_objects(fields, "bucket", key_argument) | flags(pushes_xcom=task.do_xcom_push)
    check_google_connection(fields, task.google_cloud_conn_id)
    return wait(task, "wait_gcs", {"conn": task.google_cloud_conn_id, "objects": sought})


def in_azure(fields: Fields, key_argument: str) -> Json:
    task = fields.task
    sought = sought_objects(fields, "container_name", key_argument)
    if "/" in sought["bucket"]:
        raise StaysInPython("its container_name has a slash")
    check_wasb_connection(fields, task.wasb_conn_id)
    return wait(task, "wait_azure", {"conn": task.wasb_conn_id, "objects": sought})


def sought_objects(fields: Fields, bucket_argument: str, key_argument: str) -> Json:
    refuse_soft_deferring(fields.task)
    sought = objects([fields.text(key_argument)], "exact")
    return {**sought, "bucket": fields.text(bucket_argument), **flags(is_prefix=key_argument == "prefix")}


def check_google_connection(fields: Fields, name: str) -> None:
    connection = listed_connection(fields, name, "google_cloud_platform")
    extra = connection.extra if connection else {}
    if str(extra.get("is_anonymous", True)).lower() != "true":
        raise StaysInPython(f"its connection {name} has an is_anonymous that is neither true nor false")
    if not str(extra.get("key_path", ".json")).endswith(".json"):
        raise StaysInPython(f"its connection {name} has a key_path that does not end in .json")


def check_wasb_connection(fields: Fields, name: str) -> None:
    connection = listed_connection(fields, name, "wasb")
    if connection is None:
        return
    extra = connection.extra
    if ("managed_identity_client_id" in extra) != ("workload_identity_tenant_id" in extra):
        raise StaysInPython(f"its connection {name} has only one of the two extras for a managed identity")
    settings = extra.get("client_secret_auth_config", {})
    if not isinstance(settings, dict) or set(settings) - SIGN_IN_SETTINGS:
        raise StaysInPython(f"its connection {name} has other settings in client_secret_auth_config")
    if "connection_string" not in extra and not is_address_read_alike(fields.connection(name) or {}, extra):
        raise StaysInPython(f"its connection {name} has a port, a schema, or a host that is not its account's URL")


def is_address_read_alike(connection: Json, extra: Json) -> bool:
    if connection.get("port") or connection.get("schema"):
        return False
    host = connection.get("host")
    if host and "." in host:
        return bool(UNCHANGED_HOST.match(host))
    # With a tenant, the login names a service principal, and not the account.
    return "tenant_id" not in extra and (not host or host == connection.get("login"))
