"""Draws a TriggerDagRunOperator, and the DAG that it starts."""

from datetime import timedelta
from typing import Any

from ..case import DS, Case

CHILD_SCRIPTS = {"met": "true", "error": "false", "retry": "test -e MARK || ! touch MARK", "overdue": "sleep 8"}


def draw(case: Case) -> None:
    case.situation = case.pick("met", "met", "error", "retry", "overdue", "missing")
    child = f"{case.place}_child"
    script = CHILD_SCRIPTS.get(case.situation, "true").replace("MARK", f"{case.folder}.mark")
    case.other_dags = f"with DAG({child!r}, **USUAL):\n    BashOperator(task_id='t', bash_command={script!r})"
    case.before.append(lambda: case.world.pitot.wait_for_dag(child, ""))
    waits = case.situation in ("retry", "overdue") or case.chance(0.6)
    arguments = case.arguments
    arguments["trigger_dag_id"] = case.spell(f"{child}_missing" if case.situation == "missing" else child)
    arguments |= {"wait_for_completion": waits, "poke_interval": 1}
    arguments |= case.some({"reset_dag_run": True, "skip_when_already_exists": True, "conf": conf(case)}, 0.6)
    failures = {"missing": True, "error": waits, "overdue": case.world.airflow == 2}
    fails = failures.get(case.situation, False)
    case.expected = "failed" if fails else "success"
    if case.situation == "overdue":
        arguments["execution_timeout"] = timedelta(seconds=3)
    elif case.chance(0.3):
        arguments["deferrable"] = True
    if case.situation != "retry" and case.chance(0.3):
        allowed, failed = case.pick((["success", "failed"], []), (["failed"], ["success"]), (["success"], ["failed"]))
        arguments |= {"allowed_states": allowed, "failed_states": failed}
        case.expected = None

    if case.world.airflow == 3 and waits and not arguments.get("deferrable") and case.situation != "missing":
        # Airflow 3 gives the callbacks no exception when the run that it waits for has failed.
        case.not_compared.add("exception")

    def started() -> list[Any]:
        return [(run["conf"], run["kind"], run["run_id"][:8]) for run in case.world.pitot.runs(child)]

    case.effects["started"] = started


def conf(case: Case) -> dict[str, Any]:
    value = case.pick("text", 7, 1.5, None, ["a", 1], {"b": [True]}, "{{ ds }}")
    entries = {
        "text": case.spell(f"in/{DS}"),
        "output": case.output(value),
        "printed": f"{{{{ {case.expression(value)} }}}}",
        "plain": case.pick(7, 1.5, True, None),
        "nested": {"days": ["{{ ds }}", 1], "pair": (1, 2)},
    }
    return case.some(entries, 0.6)
