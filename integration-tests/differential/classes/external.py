"""Draws an ExternalTaskSensor, and the DAG that it waits for."""

from datetime import datetime, timedelta
from typing import Any

from pitot_airflow.proven.arguments import AWAITED_STATES

from ..case import LOGICAL_DATE, Case, Code
from . import common

SOUND_DAG = """
with DAG({name!r}, **USUAL):
    BashOperator(task_id='good', bash_command='true')
    with TaskGroup('whole'):
        BashOperator(task_id='one', bash_command='true')
        with TaskGroup('inner'):
            BashOperator(task_id='two', bash_command='true')
"""
FAULTY_TASKS = """
    BashOperator(task_id='skip', bash_command='exit 99')
    with TaskGroup('mixed'):
        BashOperator(task_id='one', bash_command='true')
        BashOperator(task_id='bad', bash_command='false') >> BashOperator(task_id='blocked', bash_command='true')
"""
SOUND = (["good"], ["whole.one"], ["good", "whole.inner.two"], "whole", "whole.inner", None)
FAULTY = (["mixed.bad"], ["skip"], ["mixed.blocked"], ["good", "mixed.bad"], ["skip", "mixed.bad"], "mixed", None)
ABSENT = (["absent"], ["good", "absent"], "absent")


def draw(case: Case) -> None:
    defers = case.world.airflow == 3 and case.chance(0.2)
    common.sensor(case, "retry", defers=defers)
    arguments = case.arguments
    other = f"{case.place}_other"
    case.other_dags = SOUND_DAG.format(name=other) + FAULTY_TASKS * (case.situation == "error")
    delta = case.pick(timedelta(), timedelta(hours=1), timedelta(days=-1), timedelta(days=7, minutes=30))
    arguments |= {"execution_delta": delta} if delta else {}
    arguments |= {
        "deferrable": defers,
        **case.some({"check_existence": True}, 0.4),
        **case.some({"poll_interval": 1}, 0.1),
    }
    date = datetime.fromisoformat(LOGICAL_DATE) - delta
    case.before.append(lambda: case.world.pitot.wait_for_dag(other, ""))
    case.when_met(lambda: run(case, other, date))
    target: Any = case.pick(*SOUND)
    sought = other
    if case.situation == "error":
        target = case.pick(*FAULTY, *FAULTY, *ABSENT)
        sought = case.pick(*[other] * 7, f"{other}_absent")
        arguments["timeout"] = 3
        case.expected = None
    elif case.situation == "never":
        case.before.append(lambda: run(case, other, date + timedelta(seconds=1)))
    arguments["external_dag_id"] = case.spell(sought)
    if isinstance(target, str):
        arguments["external_task_group_id"] = case.spell(target, "text template")
    elif target and len(target) == 1 and case.chance(0.7):
        arguments["external_task_id"] = case.spell(target[0])
    elif target:
        arguments["external_task_ids"] = [case.spell(name) for name in target]
    states(case, AWAITED_STATES if target else AWAITED_STATES[:2])


def run(case: Case, dag: str, date: datetime) -> None:
    case.world.pitot.trigger(dag, date.isoformat())
    case.world.pitot.ended(dag)


def states(case: Case, known: tuple[str, ...]) -> None:
    """Gives each state to one of the three lists, or to none. Success is always allowed."""
    lists: dict[str, list[Any]] = {"allowed_states": [], "failed_states": [], "skipped_states": [], "": []}
    for state in known:
        name = "allowed_states" if state == "success" else case.pick(*lists, "failed_states")
        as_enum = Code(f"witness.state({state!r})", "enum")
        lists[name].append(case.pick(state, as_enum))
    case.arguments |= {name: chosen for name, chosen in lists.items() if name and chosen}
