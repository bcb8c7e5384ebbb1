"""The classes that are translated, with the arguments and the kinds of values that each may have."""

import enum
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

TEXT = "text template"
TEXT_OR_OUTPUT = "text template output"
TEXTS = "list list:text list:template list:output"
STATES = "list list:text list:enum"
CALLBACKS = "function list list:function"

# These mean the same whichever way a task runs, since Pitot's engine applies them. They may have any value.
FOR_THE_ENGINE = """
    task_id dag task_group default_args params owner email email_on_retry email_on_failure retries retry_delay
    retry_exponential_backoff max_retry_delay start_date end_date depends_on_past ignore_first_depends_on_past
    wait_for_past_depends_before_skipping wait_for_downstream priority_weight weight_rule queue pool pool_slots sla
    trigger_rule resources executor_config inlets outlets doc doc_md doc_json doc_yaml doc_rst task_display_name
"""
EVERY_TASK = {
    "execution_timeout": "span",
    "do_xcom_push": "flag",
    "on_success_callback": CALLBACKS,
    "on_failure_callback": CALLBACKS,
    "on_retry_callback": CALLBACKS,
    "on_skipped_callback": CALLBACKS,
}
OPERATOR = {**EVERY_TASK, "max_active_tis_per_dag": "number", "max_active_tis_per_dagrun": "number"}
SENSOR = {**EVERY_TASK, "poke_interval": "number", "timeout": "number", "soft_fail": "flag", "mode": "text"}
DEFERRING_SENSOR = {name: kinds for name, kinds in SENSOR.items() if name != "execution_timeout"}
# Pitot does not back off, so only a sensor that sends no requests may ask for that.
QUIET_SENSOR = {**SENSOR, "exponential_backoff": "flag", "max_wait": "span"}

GCS_SENSOR = {**SENSOR, "bucket": TEXT_OR_OUTPUT, "google_cloud_conn_id": "text", "deferrable": "flag"}
GCS_HOOKS = ("providers.google.cloud.hooks.gcs:GCSHook",)
WASB_SENSOR = {**SENSOR, "container_name": TEXT_OR_OUTPUT, "wasb_conn_id": "text", "deferrable": "flag"}
WASB_HOOKS = ("providers.microsoft.azure.hooks.wasb:WasbHook",)


class Proven(NamedTuple):
    """A class that is translated."""

    # The class's module in Airflow 2, and in Airflow 3, below `airflow.`.
    modules: tuple[str, str]
    # The kinds of values that each argument may have, beside its default.
    arguments: dict[str, str]
    # The hooks that do its work, as `module:name` below `airflow.`.
    hooks: tuple[str, ...] = ()


def standard(module: str, old_module: str = "") -> tuple[str, str]:
    return old_module or module, f"providers.standard.{module}"


def provider(module: str) -> tuple[str, str]:
    return f"providers.{module}", f"providers.{module}"


CLASSES = {
    "EmptyOperator": Proven(standard("operators.empty"), OPERATOR),
    "BashOperator": Proven(
        standard("operators.bash"),
        {
            **OPERATOR,
            "bash_command": TEXT_OR_OUTPUT,
            "env": "dict dict:text dict:template dict:output",
            "append_env": "flag",
            "cwd": TEXT_OR_OUTPUT,
            "skip_on_exit_code": "list list:number",
        },
        ("hooks.subprocess:SubprocessHook", "providers.standard.hooks.subprocess:SubprocessHook"),
    ),
    "TriggerDagRunOperator": Proven(
        standard("operators.trigger_dagrun"),
        {
            **OPERATOR,
            "trigger_dag_id": TEXT_OR_OUTPUT,
            "conf": "dict dict:text dict:template dict:output dict:number dict:flag dict:none dict:list dict:dict",
            "wait_for_completion": "flag",
            "poke_interval": "number",
            "allowed_states": "list list:enum",
            "failed_states": "list list:enum",
            "reset_dag_run": "flag",
            "skip_when_already_exists": "flag",
            "deferrable": "flag",
        },
    ),
    "S3KeySensor": Proven(
        provider("amazon.aws.sensors.s3"),
        {
            **SENSOR,
            "bucket_key": f"{TEXT_OR_OUTPUT} {TEXTS}",
            "bucket_name": TEXT_OR_OUTPUT,
            "wildcard_match": "flag",
            "use_regex": "flag",
            "aws_conn_id": "text none",
            "metadata_keys": "list list:text",
            "deferrable": "flag",
        },
        ("providers.amazon.aws.hooks.s3:S3Hook", "providers.amazon.aws.hooks.base_aws:BaseSessionFactory"),
    ),
    "GCSObjectExistenceSensor": Proven(
        provider("google.cloud.sensors.gcs"), {**GCS_SENSOR, "object": TEXT_OR_OUTPUT}, GCS_HOOKS
    ),
    # A prefix is never an output, since the hooks also take None or a list there.
    "GCSObjectsWithPrefixExistenceSensor": Proven(
        provider("google.cloud.sensors.gcs"), {**GCS_SENSOR, "prefix": TEXT}, GCS_HOOKS
    ),
    "WasbBlobSensor": Proven(
        provider("microsoft.azure.sensors.wasb"), {**WASB_SENSOR, "blob_name": TEXT_OR_OUTPUT}, WASB_HOOKS
    ),
    "WasbPrefixSensor": Proven(provider("microsoft.azure.sensors.wasb"), {**WASB_SENSOR, "prefix": TEXT}, WASB_HOOKS),
    "SqlSensor": Proven(
        provider("common.sql.sensors.sql"),
        {
            **SENSOR,
            "conn_id": "text",
            "sql": TEXT_OR_OUTPUT,
            "parameters": "list list:text list:template list:number dict dict:text dict:template dict:number",
            "deferrable": "flag",
        },
        (
            "providers.postgres.hooks.postgres:PostgresHook",
            "providers.mysql.hooks.mysql:MySqlHook",
            "providers.sqlite.hooks.sqlite:SqliteHook",
        ),
    ),
    "HttpSensor": Proven(
        provider("http.sensors.http"),
        {
            **SENSOR,
            "http_conn_id": "text",
            "endpoint": TEXT_OR_OUTPUT,
            "method": "text",
            "request_params": "dict dict:text dict:template dict:number",
            "headers": "dict dict:text dict:template dict:output",
            "response_error_codes_allowlist": "list list:text",
        },
        ("providers.http.hooks.http:HttpHook",),
    ),
    "FileSensor": Proven(
        standard("sensors.filesystem"),
        {**QUIET_SENSOR, "filepath": TEXT_OR_OUTPUT, "fs_conn_id": "text", "recursive": "flag", "deferrable": "flag"},
        ("hooks.filesystem:FSHook", "providers.standard.hooks.filesystem:FSHook"),
    ),
    "ExternalTaskSensor": Proven(
        standard("sensors.external_task"),
        {
            **QUIET_SENSOR,
            "external_dag_id": TEXT_OR_OUTPUT,
            "external_task_id": TEXT_OR_OUTPUT,
            "external_task_ids": TEXTS,
            "external_task_group_id": TEXT,
            "allowed_states": STATES,
            "failed_states": STATES,
            "skipped_states": STATES,
            "execution_delta": "span",
            "check_existence": "flag",
            "poll_interval": "number",
            "deferrable": "flag",
        },
    ),
    "TimeDeltaSensor": Proven(standard("sensors.time_delta"), {**QUIET_SENSOR, "delta": "span"}),
    "DateTimeSensor": Proven(
        standard("sensors.date_time"), {**QUIET_SENSOR, "target_time": f"{TEXT_OR_OUTPUT} datetime"}
    ),
    "DateTimeSensorAsync": Proven(
        standard("sensors.date_time"), {**DEFERRING_SENSOR, "target_time": f"{TEXT_OR_OUTPUT} datetime"}
    ),
    "TimeSensor": Proven(
        standard("sensors.time", "sensors.time_sensor"), {**QUIET_SENSOR, "target_time": "time", "deferrable": "flag"}
    ),
    "TimeSensorAsync": Proven(
        standard("sensors.time", "sensors.time_sensor"),
        {**DEFERRING_SENSOR, "target_time": "time", "deferrable": "flag"},
    ),
    "DayOfWeekSensor": Proven(standard("sensors.weekday"), {**QUIET_SENSOR, "week_day": f"text enum {STATES}"}),
}
HTTP_METHODS = ("GET", "HEAD", "POST")
AWAITED_STATES = ("success", "failed", "skipped", "upstream_failed")
# The extras that a connection of each type may have. "header" stands for any extra that HTTP sends as a header.
EXTRAS = {
    "aws": "region_name endpoint_url verify aws_access_key_id aws_secret_access_key aws_session_token role_arn",
    "google_cloud_platform": "project num_retries key_path keyfile_dict scope is_anonymous",
    "wasb": """
        connection_string shared_access_key sas_token tenant_id client_secret_auth_config connection_verify
        managed_identity_client_id workload_identity_tenant_id
    """,
    "postgres": "sslmode connect_timeout application_name options keepalives_idle",
    "mysql": "charset",
    "sqlite": "",
    "http": "verify timeout header",
    "https": "verify timeout header",
    "fs": "path",
}


class Releases(NamedTuple):
    """The releases of a package whose behaviour is known. Triggers change more often than pokes do."""

    oldest: tuple[int, int]
    oldest_that_defers: tuple[int, int]
    newest: tuple[int, int]


# The keys are the starts of modules' names.
RELEASES = {
    "airflow.providers.standard": Releases((1, 4), (1, 22), (1, 22)),
    "airflow.providers.amazon": Releases((8, 27), (9, 39), (9, 39)),
    "airflow.providers.google": Releases((10, 21), (22, 8), (22, 8)),
    "airflow.providers.microsoft.azure": Releases((10, 3), (15, 3), (15, 3)),
    "airflow.providers.http": Releases((4, 12), (6, 4), (6, 4)),
    "airflow.providers.common.sql": Releases((1, 15), (3, 2), (3, 2)),
    "airflow": Releases((2, 10), (2, 10), (2, 11)),
}
PLAIN_KINDS = {type(None): "none", bool: "flag", int: "number", float: "number", time: "time"}


def is_templated(text: str) -> bool:
    return any(mark in text for mark in ("{{", "{%", "{#"))


def kinds_of(value: Any) -> set[str]:
    """Returns a value's kind. For a container, adds the kind of all that is in it, as in "list:text"."""
    if type(value) in (list, tuple, set, frozenset):
        container = "list"
        items = list(value)
    elif type(value) is dict and all(kind_of(key) == "text" for key in value):
        container = "dict"
        items = list(value.values())
    else:
        return {kind_of(value)}
    return {container, *(f"{container}:{kind.rpartition(':')[2]}" for item in items for kind in kinds_of(item))}


def kind_of(value: Any) -> str:
    if type(value) is str:
        return "template" if is_templated(value) else "text"
    if type(value) is dict:
        return "dict whose keys are not plain text"
    if type(value).__name__ == "PlainXComArg":
        return "output"
    for base, kind in ((enum.Enum, "enum"), (timedelta, "span"), (datetime, "datetime")):
        if isinstance(value, base):
            return kind
    return PLAIN_KINDS.get(type(value)) or ("function" if callable(value) else type(value).__name__)
