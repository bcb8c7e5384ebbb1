"""Finds the addresses at which Airflow's hooks would reach GCS and Azure Blob Storage, without any secret."""

import os
from urllib.parse import urlsplit

from ._shared import Json

AZURE_DOMAIN = "core.windows.net"
# What `UseDevelopmentStorage=true` stands for.
DEVELOPMENT_STORAGE = "http://127.0.0.1:10000/devstoreaccount1"


def gcs_endpoint() -> str:
    """Google's library takes the endpoint from the environment, whatever the connection says."""
    universe = os.environ.get("GOOGLE_CLOUD_UNIVERSE_DOMAIN") or "googleapis.com"
    given = os.environ.get("STORAGE_EMULATOR_HOST") or os.environ.get("API_ENDPOINT_OVERRIDE")
    return without_credentials(given or f"storage.{universe}")


def wasb_endpoint(connection: Json, extra: Json) -> str:
    """Goes through the settings in the order of Airflow's hook."""
    filled = {name.removeprefix("extra__wasb__"): value for name, value in extra.items() if value}
    signature = filled.get("sas_token", "")
    if "connection_string" in filled:
        address = address_in(filled["connection_string"])
    elif signature.startswith("https") and not filled.keys() & {"tenant_id", "shared_access_key"}:
        address = signature
    elif "." in (connection["host"] or ""):
        address = connection["host"]
    else:
        address = f"{connection['login']}.blob.{AZURE_DOMAIN}"
    return without_credentials(address)


def address_in(connection_string: str) -> str:
    parts = (part.partition("=") for part in connection_string.split(";"))
    settings = {name.lower(): value for name, _, value in parts}
    if settings.get("usedevelopmentstorage") == "true":
        return DEVELOPMENT_STORAGE
    # Azure's library heeds the protocol only beside a suffix.
    protocol = settings.get("defaultendpointsprotocol", "https") if "endpointsuffix" in settings else "https"
    domain = settings.get("endpointsuffix", AZURE_DOMAIN)
    return settings.get("blobendpoint", f"{protocol}://{settings.get('accountname')}.blob.{domain}")


def without_credentials(address: str) -> str:
    """Drops the password and the query, which may be a shared access signature."""
    url = urlsplit(address if "://" in address else f"https://{address}")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
