"""Turns an operator into one of Pitot's own tasks, if it is exactly a known class and every argument is understood."""

import inspect
import json
import posixpath
import re
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode

from airflow.configuration import conf

from . import Json, find, templates
from .task_api import DEFAULT_CONNECTIONS, task_api
from .values import LONGEST, duration, is_json, zone_name

SHORTEST_POKE = 0.01
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
SQL_CONNECTIONS = ("postgres", "postgresql", "mysql", "mariadb", "sqlite")
# Pitot's own tasks have nothing like these.
NOT_NATIVE = [
    "on_execute_callback",
    "_pre_execute_hook",
    "_post_execute_hook",
    "run_as_user",
    "retry_policy",
    "multiple_outputs",
]
NOT_IN_WAITS = ["silent_fail", "never_fail", "max_active_tis_per_dag", "max_active_tis_per_dagrun"]
XComArg = find("airflow.sdk.definitions.xcom_arg:PlainXComArg", "airflow.models.xcom_arg:PlainXComArg")


class StaysInPython(Exception):
    """Its text completes "it runs in Python, since …"."""


def translate(task: Any) -> Json:
    """Returns the fields in which the native task differs from the Python one, and its templates."""
    kind = type(task)
    is_airflows = kind.__module__.startswith("airflow.providers.")
    method = getattr(Translation, kind.__name__.removesuffix("Async"), None) if is_airflows else None
    if task.is_mapped or task.get_closest_mapped_task_group():
        raise StaysInPython("it is mapped")
    if method is None:
        known = next((base.__name__ for base in kind.__mro__ if hasattr(Translation, base.__name__)), None)
        raise StaysInPython(f"it is a subclass of {known}" if known else "it has no native form")
    translation = Translation(task)
    translation.refuse(*NOT_NATIVE)
    fields = {"execution_timeout": duration(task.execution_timeout), "wait_policy": None, **method(translation)}
    return {**fields, "templates": translation.templates}


def find_connection(name: str) -> Any:
    """Looks among Pitot's own connections, without asking a secrets backend."""
    found = task_api.call("connection", id=name) or DEFAULT_CONNECTIONS.get(name)
    return found and SimpleNamespace(conn_type=found["conn_type"], extra=found.get("extra"))


class Translation:
    """Has a method for each class, under that class's name."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self.templates: list[str] = []
        self.has_secrets_backend = any(
            conf.get(section, key, fallback="")
            for section, key in [("secrets", "backend"), ("workers", "secrets_backend")]
        )

    def refuse(self, *names: str) -> None:
        for name in names:
            if getattr(self.task, name, None):
                raise StaysInPython(f"it has {name.strip('_').removesuffix('_hook')}")

    def need_default(self, name: str) -> None:
        parameter = inspect.signature(type(self.task).__init__).parameters.get(name)
        if parameter and getattr(self.task, name) != parameter.default:
            raise StaysInPython(f"it has {name}")

    def template(self, value: Any) -> str:
        if not isinstance(value, (str, XComArg)):
            raise StaysInPython(f"a templated argument is a {type(value).__name__}")
        source = str(value)
        params = self.task.params.dump()
        plain = {name for name, value in params.items() if is_json(value)}
        if difference := templates.difference(source, self.task, plain, self.has_secrets_backend):
            raise StaysInPython(f"a template has {difference}")
        self.templates.append(source)
        return source

    def json_template(self, value: Any) -> Any:
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {key: self.json_template(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.json_template(item) for item in value]
        if isinstance(value, (bool, int, float)) or value is None:
            return value
        source = self.template(value)
        # A lone expression would keep its type in Pitot, where Airflow makes it text.
        return source + "{{ '' }}" if isinstance(value, str) and templates.is_templated(source) else source

    def connection(self, name: str) -> Any:
        """Returns None if Pitot does not have the connection yet. The file is read again when that changes."""
        if templates.is_templated(name):
            raise StaysInPython("its connection's id is a template")
        found = find_connection(name)
        if found is None and self.has_secrets_backend:
            raise StaysInPython(f"the connection {name} may be in the secrets backend")
        return found

    def need_utc(self) -> None:
        if zone_name(self.task.dag.timezone) != "UTC":
            raise StaysInPython("it goes by UTC in a DAG of another time zone")

    def wait(self, kind: str, sought: Any) -> Json:
        self.refuse(*NOT_IN_WAITS)
        task = self.task
        timeout = self.task.timeout
        if task.execution_timeout and task.mode == "poke" and not getattr(task, "deferrable", False):
            timeout = min(timeout, task.execution_timeout.total_seconds() * (1 + (task.retries or 0)))
        wait_policy = {
            "poke_interval": duration(max(task.poke_interval, SHORTEST_POKE)),
            "timeout": duration(timeout),
            "soft_fail": task.soft_fail,
        }
        return {"action": {"wait": {kind: sought}}, "wait_policy": wait_policy, "execution_timeout": None}

    def EmptyOperator(self) -> Json:
        return {"action": "empty"}

    def BashOperator(self) -> Json:
        task = self.task
        self.need_default("output_processor")
        self.need_default("output_encoding")
        script = self.template(task.bash_command)
        if script.endswith(tuple(task.template_ext)):
            raise StaysInPython("the file of its script was not found")
        if task.env is not None and not isinstance(task.env, dict):
            raise StaysInPython("its env is not a dict")
        process = {
            "env": [[name, self.template(value)] for name, value in (task.env or {}).items()],
            "cwd": task.cwd and self.template(task.cwd),
            "skip_on_exit_code": [code for code in range(256) if code in task.skip_on_exit_code],
            "starts_in_a_new_folder": task.cwd is None,
            "joins_streams": True,
            "inherits_nothing": task.env is not None and not task.append_env,
        }
        return {"action": {"run": {"bash": {"script": script, "process": process}}}}

    def TriggerDagRunOperator(self) -> Json:
        task = self.task
        self.refuse("trigger_run_id", "fail_when_dag_is_paused")
        for name in ("logical_date", "run_after"):
            self.need_default(name)
        allowed, failed = ({state.value for state in states} for states in (task.allowed_states, task.failed_states))
        if not isinstance(task.wait_for_completion, bool) or isinstance(task.conf, str):
            raise StaysInPython("its wait_for_completion or conf is a template")
        if task.wait_for_completion and (allowed ^ failed) != {"success", "failed"}:
            raise StaysInPython("its allowed_states and failed_states are not just the two final ones")
        trigger = {
            "dag": self.template(task.trigger_dag_id),
            "run_id": None,
            "logical_date": "{{ macros.datetime.utcnow().isoformat() }}+00:00",
            "conf": task.conf and self.json_template(task.conf),
            "wait": task.wait_for_completion,
            "allowed_states": sorted(allowed),
        }
        timeout = duration(task.execution_timeout or LONGEST)
        wait_policy = {"poke_interval": duration(60), "timeout": timeout, "soft_fail": False}
        return {"action": {"run": {"trigger_dag": trigger}}, "wait_policy": wait_policy}

    def objects(self, paths: list[str], matching: str) -> Json:
        return {
            "paths": paths,
            "matching": matching,
            "exclude": [],
            "min_size": 0,
            "min_objects": 1,
            "quiet_for": None,
            "newer_than": None,
        }

    def S3KeySensor(self) -> Json:
        task = self.task
        self.refuse("check_fn", "region_name", "botocore_config")
        if task.verify is not None:
            raise StaysInPython("it has verify")
        keys = task.bucket_key if isinstance(task.bucket_key, list) else [task.bucket_key]
        bucket = f"s3://{self.template(task.bucket_name)}/" if task.bucket_name else ""
        paths = [bucket + self.template(key) for key in keys]
        if not paths or not all(path.startswith(("s3://", "{")) for path in paths):
            raise StaysInPython("its bucket_key is no s3:// URL")
        # As in Airflow, a connection that is missing means the default credentials.
        conn = task.aws_conn_id if task.aws_conn_id and self.connection(task.aws_conn_id) else None
        matching = "wildcard" if task.wildcard_match else "regex" if task.use_regex else "exact"
        return self.wait("wait_s3", {"conn": conn, "objects": self.objects(paths, matching)})

    def FileSensor(self) -> Json:
        task = self.task
        path = self.template(task.filepath)
        connection = self.connection(task.fs_conn_id)
        base = json.loads(connection.extra or "{}").get("path", "") if connection else ""
        if not posixpath.join(base, path).startswith("/") or (path.startswith("{") and base != "/"):
            raise StaysInPython(f"where its path begins depends on the connection {task.fs_conn_id}")
        written = re.sub(r"\{\{.*?\}\}|\{%.*?%\}", "", path)
        if re.search(r"[{}\\]", written) or ("**" in written and not task.recursive):
            raise StaysInPython("its pattern means something else to Pitot")
        return self.wait("wait_file", self.objects([posixpath.join(base, path)], "glob"))

    def SqlSensor(self) -> Json:
        task = self.task
        self.refuse("success", "failure", "fail_on_empty", "hook_params")
        self.need_default("selector")
        connection = self.connection(task.conn_id)
        if connection and connection.conn_type not in SQL_CONNECTIONS:
            raise StaysInPython(f"its connection is to {connection.conn_type}")
        if isinstance(task.sql, str) and task.sql.endswith(tuple(task.template_ext)):
            raise StaysInPython("the file of its query was not found")
        sql = {
            "conn": task.conn_id,
            "query": self.template(task.sql),
            "parameters": self.json_template(task.parameters),
        }
        return self.wait("wait_sql", {"sql": sql, "met_when": "first_cell"})

    def HttpSensor(self) -> Json:
        task = self.task
        self.refuse("response_check", "extra_options", "request_kwargs")
        self.connection(task.http_conn_id)
        if tuple(task.response_error_codes_allowlist) != ("404",):
            raise StaysInPython("it has response_error_codes_allowlist")
        url = self.template(task.endpoint)
        query = task.request_params
        if query and (task.method.upper() != "GET" or not is_json(query) or templates.is_templated(str(query))):
            raise StaysInPython("its request_params are a body, or hold a template")
        if not isinstance(task.headers, dict):
            raise StaysInPython("its headers are not a dict")
        request = {
            "conn": task.http_conn_id,
            "url": url + ("&" if "?" in url else "?") + urlencode(query, doseq=True) if query else url,
            "method": task.method.upper(),
            "headers": [[name, self.template(value)] for name, value in task.headers.items()],
            "body": None,
            "status": [],
            "condition": None,
        }
        return self.wait("wait_http", request)

    def ExternalTaskSensor(self) -> Json:
        task = self.task
        self.refuse("execution_date_fn")
        names = task.external_task_ids or []
        if not isinstance(names, (list, tuple, set)):
            raise StaysInPython("its external_task_ids are no list")
        other = {
            "dag": self.template(task.external_dag_id),
            "tasks": sorted(self.template(name) for name in names),
            "group": task.external_task_group_id and self.template(task.external_task_group_id),
            "run": {"delta": (task.execution_delta or timedelta()) // timedelta(microseconds=1)},
        }
        for name in ("allowed_states", "failed_states", "skipped_states"):
            other[name] = [getattr(state, "value", state) or "none" for state in getattr(task, name)]
        return self.wait("wait_task", other)

    def TimeDeltaSensor(self) -> Json:
        if not isinstance(self.task.delta, timedelta) or self.task.delta < timedelta():
            raise StaysInPython("its delta is negative, or a template")
        return self.wait("wait_time", {"delta": {"delta": duration(self.task.delta), "from": "interval_end"}})

    def at(self, moment: str | None, weekdays: list[str]) -> Json:
        return self.wait("wait_time", {"at": {"at": moment, "weekdays": weekdays, "from": "task_start"}})

    def DateTimeSensor(self) -> Json:
        target = self.task.target_time
        target = target.isoformat() if isinstance(target, datetime) else self.template(target)
        if not re.search(r"(Z|[+-]\d\d:\d\d)$", target):
            self.need_utc()
        return self.at(target, [])

    def TimeSensor(self) -> Json:
        task = self.task
        moment = getattr(task, "target_time", None) or task.target_datetime.astimezone(task.dag.timezone).time()
        return self.at(moment.strftime("%H:%M:%S"), [])

    def DayOfWeekSensor(self) -> Json:
        self.refuse("use_task_logical_date")
        self.need_utc()
        return self.at(None, [WEEKDAYS[day - 1] for day in sorted(self.task._week_day_num)])
