"""Translates the operators that are not sensors."""

from .. import Json
from ..proven import StaysInPython
from ..proven.arguments import kinds_of
from ..values import LONGEST, duration, listed
from . import plugins
from .admission import is_airflow_2
from .fields import Fields, has_xcom_backend


def empty(fields: Fields) -> Json:
    return {"action": "empty"}


def bash(fields: Fields) -> Json:
    task = fields.task
    if plugins.adds_variables_to_scripts():
        raise StaysInPython("a policy adds to its environment")
    if task.do_xcom_push and has_xcom_backend():
        raise StaysInPython("its output goes to a custom XCom backend")
    if is_airflow_2() and not isinstance(task.bash_command, str):
        raise StaysInPython("its bash_command is another task's output, on which some releases of Airflow 2 fail")
    if 0 in task.skip_on_exit_code:
        raise StaysInPython("its skip_on_exit_code holds 0")
    env = {name: fields.text_in("env", value) for name, value in (task.env or {}).items()}
    if task.email:
        if not isinstance(task.email, (str, list)) or kinds_of(listed(task.email)) != {"list", "list:text"}:
            raise StaysInPython("its email is not plain text or a list of that")
        env["AIRFLOW_CTX_DAG_EMAIL"] = ",".join(listed(task.email))
    process = {
        "env": [[name, value] for name, value in env.items()],
        "cwd": None if task.cwd is None else fields.text("cwd"),
        "skip_on_exit_code": [code for code in range(256) if code in task.skip_on_exit_code],
        "starts_in_a_new_folder": task.cwd is None,
        "joins_streams": True,
        "inherits_nothing": task.env is not None and not task.append_env,
        **flags(discards_output=not task.do_xcom_push),
    }
    return {"action": {"run": {"bash": {"script": fields.text("bash_command"), "process": process}}}}


def trigger(fields: Fields) -> Json:
    task = fields.task
    allowed = {state.value for state in task.allowed_states}
    failed = {state.value for state in task.failed_states}
    if task.wait_for_completion and (allowed & failed or allowed | failed != {"success", "failed"}):
        raise StaysInPython("its allowed_states and failed_states are not just the two final ones")
    started = {
        "dag": fields.text("trigger_dag_id"),
        "run_id": None,
        "logical_date": None,
        "conf": fields.json_in("conf", task.conf),
        "wait": task.wait_for_completion,
        "allowed_states": sorted(allowed),
        **flags(pushes_logical_date=is_airflow_2()),
    }
    wait_policy = {"poke_interval": duration(60), "timeout": duration(LONGEST), "soft_fail": False}
    # Airflow 3 waits for the run after the operator has returned, where its execution_timeout no longer counts.
    limit = duration(task.execution_timeout) if is_airflow_2() else None
    return {"action": {"run": {"trigger_dag": started}}, "wait_policy": wait_policy, "execution_timeout": limit}


def flags(**named: bool) -> Json:
    """Returns the flags that are set. Pitot's definitions leave out the others."""
    return {name: True for name, is_set in named.items() if is_set}
