"""Translates the sensors that wait for objects, files, rows, replies and other tasks."""

import json
import linecache
import posixpath
import re
from datetime import timedelta
from typing import Any

from .. import Json
from ..proven import StaysInPython
from ..proven.arguments import AWAITED_STATES, HTTP_METHODS, is_templated, kind_of
from .admission import defers, is_airflow_2, release_of
from .connections import listed_connection
from .fields import Fields, captured
from .operators import flags
from .policy import wait

SQL_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
JINJA_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
PERCENT_MARK = re.compile(r"%(?:\(\w+\))?.?")
STRAY_PERCENT_IN_QUERY = re.compile(r"\?.*%(?![0-9a-fA-F]{2})")
ONE_QUERY = re.compile(r"[\s(]*(select\b|with\b|\{[{%])[^;]*;?\s*", re.IGNORECASE)
# An ExternalTaskSensor leaves this XCom for a link on Airflow's page. A native wait does not.
RUN_IDS_KEY = "external_run_ids"
# Before this release of its provider, soft_fail made an HttpSensor skip on an error too.
HTTP_FAILS_ON_ERRORS = (5, 0)


def objects(paths: list[str], matching: str) -> Json:
    unused = {"exclude": [], "min_size": 0, "min_objects": 1, "quiet_for": None, "newer_than": None}
    return {"paths": paths, "matching": matching, **unused}


def refuse_soft_deferring(task: Any) -> None:
    """With soft_fail, an error fails such a sensor at its first poke, and skips it once it has deferred."""
    if defers(task) and task.soft_fail:
        raise StaysInPython("it defers, and has soft_fail")


def s3_key(fields: Fields) -> Json:
    task = fields.task
    refuse_soft_deferring(task)
    if isinstance(task.bucket_key, (list, tuple, set, frozenset)):
        paths = [fields.text_in("bucket_key", key) for key in task.bucket_key]
    else:
        paths = [fields.json_in("bucket_key", task.bucket_key)]
    if not paths:
        raise StaysInPython("its bucket_key is empty")
    if task.bucket_name is None and not all(path.startswith(("s3://", "{")) for path in paths):
        raise StaysInPython("its bucket_key is no s3:// URL")
    sought = objects(paths, "wildcard" if task.wildcard_match else "regex" if task.use_regex else "exact")
    if task.bucket_name is not None:
        sought["bucket"] = fields.text("bucket_name")
    return wait(task, "wait_s3", {"conn": aws_connection(fields, task.aws_conn_id), "objects": sought})


def aws_connection(fields: Fields, name: str | None) -> str | None:
    """Returns None for the default credentials. As in Airflow, a connection that is missing means those."""
    connection = listed_connection(fields, name, "aws") if name else None
    if connection is None:
        return None
    has_key = connection.has_login or "aws_access_key_id" in connection.extra
    if "aws_session_token" in connection.extra and not has_key:
        raise StaysInPython(f"its connection {name} has a session token, and no key")
    return name


def file(fields: Fields) -> Json:
    task = fields.task
    path = fields.text("filepath")
    connection = listed_connection(fields, task.fs_conn_id, "fs")
    if connection is None:
        raise StaysInPython(f"there is no connection {task.fs_conn_id}")
    base = connection.extra.get("path", "")
    if not isinstance(base, str) or is_templated(base) or not posixpath.join(base, path).startswith("/"):
        raise StaysInPython(f"where its path begins depends on the connection {task.fs_conn_id}")
    if is_templated(path[:2]):
        folder = json.dumps(posixpath.join(base, ""), ensure_ascii=False)
        path = f"{captured('path', path)}{{{{ '' if path.startswith('/') else {folder} }}}}{{{{ path }}}}"
    else:
        path = posixpath.join(base, path)
    return wait(task, "wait_file", objects([path], "glob" if task.recursive else "wildcard"))


def sql(fields: Fields) -> Json:
    task = fields.task
    refuse_soft_deferring(task)
    connection = listed_connection(fields, task.conn_id, "postgres", "mysql", "sqlite")
    query = fields.text("sql")
    if not ONE_QUERY.fullmatch(SQL_COMMENT.sub(" ", query)):
        raise StaysInPython("its sql is not a single SELECT")
    if task.parameters and not (connection and has_drivers_marks(query, task.parameters, connection.conn_type)):
        raise StaysInPython("its sql does not mark its parameters as its connection's driver does")
    sought = {"conn": task.conn_id, "query": query, "parameters": fields.json_in("parameters", task.parameters or None)}
    return wait(task, "wait_sql", {"sql": sought, "met_when": "first_cell"})


def has_drivers_marks(query: str, parameters: Any, conn_type: str) -> bool:
    """Pitot takes every style of marking a parameter on every database, where a Python driver takes only its own."""
    marks = [mark for mark in PERCENT_MARK.findall(JINJA_TAG.sub("", query)) if mark != "%%"]
    if conn_type == "sqlite":
        return not any(mark.endswith("s") for mark in marks)
    if isinstance(parameters, dict):
        return bool(marks) and set(marks) <= {f"%({name})s" for name in parameters}
    return marks == ["%s"] * len(parameters)


def http(fields: Fields) -> Json:
    task = fields.task
    method = task.method.upper()
    if method not in HTTP_METHODS:
        raise StaysInPython(f"its method is {method}")
    if defers(task):
        raise StaysInPython("it has deferrable")
    if task.response_error_codes_allowlist != ("404",):
        raise StaysInPython("it has response_error_codes_allowlist")
    if task.soft_fail and release_of(task)[1] < HTTP_FAILS_ON_ERRORS:
        raise StaysInPython("it has soft_fail, which may also cover errors in this release of its provider")
    if task.request_params and method != "GET":
        raise StaysInPython(f"it has request_params with {method}")
    connection = listed_connection(fields, task.http_conn_id, "http", "https")
    if connection and connection.has_login and "authorization" in map(str.lower, [*task.headers, *connection.extra]):
        raise StaysInPython("its connection's login replaces its Authorization header")
    request = {
        "conn": task.http_conn_id,
        "url": with_query(fields, fields.text("endpoint")),
        "method": method,
        "headers": [[name, fields.text_in("headers", value)] for name, value in task.headers.items()],
        "body": None,
        "status": [],
        "condition": None,
    }
    return wait(task, "wait_http", request)


def with_query(fields: Fields, endpoint: str) -> str:
    """Returns an endpoint with the task's request_params."""
    if not fields.task.request_params:
        return endpoint
    if STRAY_PERCENT_IN_QUERY.search(JINJA_TAG.sub("", endpoint)):
        raise StaysInPython("it has request_params, and a % in its endpoint's query that begins no escape")
    query = {
        name: str(value) if kind_of(value) == "number" else fields.text_in("request_params", value)
        for name, value in fields.task.request_params.items()
    }
    return fields.with_query(endpoint, query)


def external_task(fields: Fields) -> Json:
    task = fields.task
    if defers(task) and is_airflow_2():
        raise StaysInPython("it defers, which on Airflow 2 ignores its failed_states and its timeout")
    if any(RUN_IDS_KEY in line for line in linecache.getlines(task.dag.fileloc)):
        raise StaysInPython(f"its file names the XCom {RUN_IDS_KEY}")
    names = [fields.text_in("external_task_ids", name) for name in task.external_task_ids or []]
    if len(set(names)) < len(names):
        raise StaysInPython("its external_task_ids name a task twice")
    group = fields.text("external_task_group_id") if task.external_task_group_id else None
    other = {
        "dag": fields.text("external_dag_id"),
        "tasks": sorted(names),
        "group": group,
        "run": {"delta": (task.execution_delta or timedelta()) // timedelta(microseconds=1)},
        # Airflow 3 ignores check_existence, but its API refuses a group that does not exist.
        **flags(checks_existence=task.check_existence if is_airflow_2() else group is not None),
        **flags(judges_whole_group=group is not None and not is_airflow_2()),
    }
    for name in ("allowed_states", "failed_states", "skipped_states"):
        states = [getattr(state, "value", state) for state in getattr(task, name)]
        if others := set(states) - set(AWAITED_STATES):
            raise StaysInPython(f"its {name} hold {min(others)}")
        other[name] = states
    return wait(task, "wait_task", other)
