"""Draws the arguments that come from BaseOperator and BaseSensorOperator."""

from datetime import datetime, timedelta
from typing import Any

from pitot_airflow.proven.arguments import CLASSES, FOR_THE_ENGINE

from ..case import Case, Code

# In `retry`, only the first try has an error. In `overdue`, the execution_timeout ends the wait.
SITUATIONS = ("met", "met", "later", "later", "never", "never", "error", "retry", "overdue")
# The values of the arguments that change nothing in these cases.
HARMLESS: dict[str, list[Any]] = {
    "dag": [Code("dag", "any")],
    "task_group": [Code("TaskGroup('group', prefix_group_id=False)", "any")],
    "default_args": [{"owner": "defaults"}],
    "owner": ["team"],
    "email_on_retry": [False],
    "email_on_failure": [False],
    "retry_exponential_backoff": [True],
    "max_retry_delay": [timedelta(seconds=1)],
    "start_date": [datetime(2026, 1, 1)],
    "end_date": [datetime(2099, 1, 1)],
    "depends_on_past": [True],
    "ignore_first_depends_on_past": [False],
    "wait_for_past_depends_before_skipping": [False],
    "wait_for_downstream": [True],
    "priority_weight": [5],
    "weight_rule": ["absolute", "upstream"],
    "queue": ["other"],
    "pool": ["default_pool"],
    "pool_slots": [2],
    "sla": [None],
    "trigger_rule": ["none_failed", "all_done"],
    "resources": [{"cpus": 1}],
    "executor_config": [{}],
    "inlets": [Code("[Asset('read')]", "any")],
    "task_display_name": ["The subject"],
    "do_xcom_push": [False],
    "max_active_tis_per_dag": [1],
    "max_active_tis_per_dagrun": [1],
    **{name: ["About it"] for name in ("doc", "doc_md", "doc_json", "doc_yaml", "doc_rst")},
}


def empty(case: Case) -> None:
    case.situation = "met"
    case.expected = "success"
    case.arguments |= case.some({"execution_timeout": timedelta(minutes=5)}, 0.3)


def sensor(case: Case, *left_out: str, defers: bool = False) -> None:
    """Draws the situation of a sensor, and the arguments that go with it."""
    left_out += ("overdue",) * defers
    case.situation = case.pick(*(situation for situation in SITUATIONS if situation not in left_out))
    arguments = case.arguments
    arguments["poke_interval"] = case.pick(1, 0.7, timedelta(seconds=1))
    arguments["timeout"] = case.pick(600, timedelta(minutes=10))
    arguments |= case.some({"mode": "reschedule", "soft_fail": True}, 0.4)
    if "exponential_backoff" in CLASSES[case.kind].arguments:
        arguments |= case.some({"exponential_backoff": True, "max_wait": timedelta(seconds=1)}, 0.15)
    if case.situation == "never":
        arguments["timeout"] = case.pick(1, 1.5) if defers else case.pick(0, 1, 1.5)
    if case.situation == "overdue":
        # With soft_fail, Airflow skips if the time runs out within a poke. So there is one poke, long before that.
        arguments |= {"mode": "poke", "execution_timeout": timedelta(seconds=4), "poke_interval": 100}
        arguments.pop("exponential_backoff", None)
    elif not defers and case.chance(0.2):
        arguments["execution_timeout"] = timedelta(minutes=10)
    timed_out = "skipped" if arguments.get("soft_fail") else "failed"
    case.expected = {"never": timed_out, "error": "failed", "overdue": "failed"}.get(case.situation, "success")


def finish(case: Case) -> None:
    arguments = case.arguments
    arguments["task_id"] = "subject"
    if case.own_params:
        arguments["params"] = case.own_params
    if case.situation == "retry" or case.chance(0.4):
        arguments.setdefault("retries", case.pick(1, 1, 2))
        arguments["retry_delay"] = timedelta(seconds=0.2)
    for name in [*CLASSES[case.kind].arguments, *FOR_THE_ENGINE.split()]:
        if name in HARMLESS and case.chance(0.2 if name == "do_xcom_push" else 0.06):
            arguments.setdefault(name, case.pick(*HARMLESS[name]))
    if case.chance(0.1):
        arguments |= {"email": "team@example.invalid", "email_on_retry": False, "email_on_failure": False}
    if case.chance(0.15):
        arguments["outlets"] = Code(f"[Asset({case.place!r})]", "any")
        case.effects["events"] = lambda: len(case.world.pitot.get(f"events?dataset={case.place}")["items"])
    if case.chance(0.5):
        for kind in ("success", "failure", "retry", "skipped"):
            callback = Code(f"witness.callback({kind!r})", "function")
            arguments.setdefault(f"on_{kind}_callback", case.pick(callback, [callback]))
    if case.world.airflow == 2 and "outlets" in arguments:
        # The two together keep a task in Python.
        arguments.pop("on_success_callback", None)
