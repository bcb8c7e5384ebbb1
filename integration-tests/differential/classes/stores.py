"""Draws the sensors of Google Cloud Storage and Azure Blob Storage, with their buckets and connections."""

import functools
import json
import subprocess
from typing import Any

from ..case import DS, Case
from ..clouds import ACCOUNT, ACCOUNT_KEY, SIGNATURE
from ..forwarding import Reply
from . import common
from .s3 import EXACT, is_denied

# Each entry has a prefix, a key that meets it, and a key that nearly does.
PREFIXES = (
    (f"in/{DS}/", f"in/{DS}/deep/_temporary/a.csv", f"in/{DS}.csv"),
    ("part-[0-9]*?", "part-[0-9]*?.gz", "part-12.gz"),
    ("größe/a+b %20", "größe/a+b %20", "größe/a b  "),
    ("folder/", "folder/", "folder"),
    ("a//", "a//b", "a/b"),
)
DENIED = Reply(403, b"", (("x-ms-error-code", "AuthorizationPermissionMismatch"),))
READ_ONLY = "https://www.googleapis.com/auth/devstorage.read_only"


def gcs_object(case: Case) -> None:
    draw(case, "bucket", "object")


def gcs_prefix(case: Case) -> None:
    draw(case, "bucket", "prefix")


def wasb_blob(case: Case) -> None:
    draw(case, "container_name", "blob_name")


def wasb_prefix(case: Case) -> None:
    draw(case, "container_name", "prefix")


def draw(case: Case, bucket_argument: str, key_argument: str) -> None:
    is_gcs = case.kind.startswith("GCS")
    is_prefix = key_argument == "prefix"
    defers = case.chance(0.2)
    # The import of these providers alone can outlast a short execution_timeout.
    common.sensor(case, "overdue", defers=defers)
    arguments = case.arguments
    if defers:
        arguments |= {"deferrable": True, "soft_fail": False}
        case.expected = "failed" if case.expected == "skipped" else case.expected
    sought, key, near = case.pick(*(PREFIXES if is_prefix else EXACT))
    arguments[bucket_argument] = case.spell(case.place)
    arguments[key_argument] = case.spell(sought, "text template" if is_prefix else "text template output")
    if not is_prefix and case.situation == "met" and case.chance(0.15):
        arguments |= {key_argument: case.output(case.pick(None, [])), "timeout": 1, "soft_fail": False}
        case.expected = "failed"
    if case.situation == "never" and case.chance(0.4):
        # The bucket is missing. That is an error to a listing, and means "not yet" to the lookup of a key.
        case.expected = "failed" if is_prefix else case.expected
    else:
        fill_bucket(case, is_gcs, near, [f"{key}-later", key] if is_prefix else [key])
    if is_gcs and is_prefix and case.situation == "retry":
        # Together these names are too long for an output of Pitot's own.
        put = functools.partial(case.world.recorder.clouds.put, is_gcs, case.place)
        case.before += [functools.partial(put, f"{key}{number:0900}") for number in range(300)]
    if is_gcs:
        arguments["google_cloud_conn_id"] = google_connection(case, defers)
    else:
        arguments["wasb_conn_id"] = wasb_connection(case, defers)
    recorder = case.world.recorder
    recorder.replies[case.place] = lambda: DENIED if is_denied(case) else None
    case.effects["requests"] = lambda: sorted(set(recorder.requests[case.place]))


def fill_bucket(case: Case, is_gcs: bool, near: str, keys: list[str]) -> None:
    clouds = case.world.recorder.clouds
    put = functools.partial(clouds.put, is_gcs, case.place)
    case.before += [functools.partial(clouds.create_bucket, is_gcs, case.place), functools.partial(put, near)]
    # A sensor that is waiting already could see one key without the other.
    for key in keys[-1:] if case.situation == "later" else keys:
        case.when_met(functools.partial(put, key))


def google_connection(case: Case, defers: bool) -> str:
    extra = case.some({"project": "project", "num_retries": 5, "key_secret_name": ""}, 0.4)
    # Airflow's trigger sends no token to an emulator.
    source = "is_anonymous" if defers else case.pick("is_anonymous", "key_path", "keyfile_dict", "default chain")
    if source == "is_anonymous":
        extra[source] = True
    elif source != "default chain":
        key = key_of_service_account(case)
        case.side_files[f"{case.place}.json"] = key
        path = f"{case.world.root}/dags/{case.place}.json"
        extra[source] = path if source == "key_path" else case.pick(key, json.loads(key))
        extra |= case.some({"scope": READ_ONLY}, 0.5)
    prefix = case.pick("", "", "extra__google_cloud_platform__")
    return case.connect(conn_type="google_cloud_platform", extra={prefix + name: one for name, one in extra.items()})


def key_of_service_account(case: Case) -> str:
    account = {"type": "service_account", "project_id": "project", "client_email": "reader@project.invalid"}
    return json.dumps(
        {**account, "private_key": private_key(), "token_uri": f"{case.world.recorder.url()}/google/token"}
    )


@functools.cache
def private_key() -> str:
    return subprocess.run(["openssl", "genrsa", "2048"], check=True, capture_output=True, text=True).stdout


def wasb_connection(case: Case, defers: bool) -> str:
    recorder = case.world.recorder
    url = f"{recorder.url()}/{ACCOUNT}"
    in_one = f"BlobEndpoint={url};AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY}"
    choices: list[dict[str, Any]] = [
        {"host": url, "login": ACCOUNT, "password": ACCOUNT_KEY, "extra": {"sas_token": "", "tenant_id": None}},
        {"host": url, "extra": {"shared_access_key": ACCOUNT_KEY}},
        {"host": url, "extra": {case.pick("sas_token", "extra__wasb__sas_token"): f"?{SIGNATURE}"}},
        {"host": "unused", "password": "unused", "extra": {"connection_string": in_one}},
    ]
    # Azure's library sends a token only with TLS. Airflow's trigger cannot be told to trust the recorder.
    if not defers:
        with_tls = f"{recorder.url('https')}/{ACCOUNT}"
        trust = {"connection_verify": recorder.authority}
        sign_in = {"authority": recorder.url("https"), "disable_instance_discovery": True, **trust}
        principal = {"tenant_id": "tenant", "client_secret_auth_config": sign_in, **trust}
        identity = {"managed_identity_client_id": "identity", "workload_identity_tenant_id": "tenant"}
        choices += [
            {"host": with_tls, "login": "client", "password": "secret-of-the-client", "extra": principal},
            {"host": with_tls, "extra": trust | case.pick({}, identity)},
        ]
    return case.connect(conn_type="wasb", **case.pick(*choices))
