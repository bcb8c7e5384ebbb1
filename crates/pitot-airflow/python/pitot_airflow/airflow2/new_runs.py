"""Has Pitot make the runs that Airflow's code would insert into its database: for triggers, and for sub-DAGs."""

import inspect
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from airflow.api.common import trigger_dag as trigger_module
from airflow.exceptions import DagNotFound, DagRunAlreadyExists
from airflow.models.dag import DAG, DagModel
from airflow.models.dagrun import DagRun
from airflow.operators import trigger_dagrun
from airflow.operators.subdag import SubDagOperator
from airflow.utils import timezone

from .. import Json, wrap
from .current import current
from .database import Refused

# A SubDagOperator pokes again after this part of the time that it has waited, unless its poke_interval is shorter.
SUBDAG_PATIENCE = 0.25
SHORTEST_SUBDAG_POKE = 1.0


def install() -> None:
    trigger_module.trigger_dag = trigger_dagrun.trigger_dag = trigger_dag
    wrap(trigger_dagrun.TriggerDagRunOperator, "execute", execute_with_reset)
    wrap(DAG, "create_dagrun", create_dagrun)
    # The operator holds no slot between its pokes, so it cannot take its sub-DAG's last one.
    SubDagOperator._validate_pool = lambda operator, session: None
    SubDagOperator._reset_dag_run_and_task_instances = rerun_failed_tasks
    wrap(SubDagOperator, "poke", poke_subdag)
    wrap(SubDagOperator, "_get_next_poke_interval", subdag_poke_interval)


def make_run(dag_id: str, run_id: str, date: datetime, conf: Any, reset: bool = False, **more: Any) -> Any:
    """Returns the new run. If the DAG has one of that id or date, `reset` clears it and returns it instead."""
    if DagModel.get_current(dag_id) is None:
        raise DagNotFound(f"there is no DAG {dag_id}")
    run: Json = {"run_id": run_id, "logical_date": date.isoformat(), "partition": None, "conf": conf or None, **more}
    answer = current.tables.records.call_pitot("trigger", dag=dag_id, run=run, reset=reset)
    if isinstance(answer, dict):
        raise Refused(answer["refused"])
    found = DagRun.find(dag_id, run_id=run_id) or DagRun.find(dag_id, execution_date=date)
    if answer == "exists":
        raise DagRunAlreadyExists(dag_run=found[-1], execution_date=date, run_id=run_id)
    return found[-1]


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: Json | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
    session: Any = None,
    reset: bool = False,
) -> Any:
    """Replaces Airflow's function of this name, which would need the other DAG in its database."""
    date = execution_date or timezone.utcnow()
    if not timezone.is_localized(date):
        raise ValueError("the execution_date has no time zone")
    date = date.replace(microsecond=0) if replace_microseconds else date
    values = json.loads(conf) if conf and isinstance(conf, str) else conf
    return make_run(dag_id, run_id or f"manual__{date.isoformat()}", date, values, reset)


def execute_with_reset(original: Callable[..., Any], operator: Any, *given: Any, **named: Any) -> Any:
    """Has Pitot clear an existing run, where the operator would clear it in the database."""
    trigger_dagrun.trigger_dag = lambda **details: trigger_dag(**details, reset=bool(operator.reset_dag_run))
    return original(operator, *given, **named)


def create_dagrun(original: Callable[..., Any], dag: Any, *given: Any, **named: Any) -> Any:
    asked = inspect.signature(original).bind(dag, *given, **named).arguments
    date = asked.get("execution_date") or timezone.utcnow()
    if dag.is_subdag:
        # The runs share their id, which is how a sub-DAG's tasks find the XComs of its parent.
        parent = current.job["run"]
        conf = asked.get("conf") or parent["detail"].get("conf")
        return make_run(dag.dag_id, parent["run_id"], date, conf, parent_interval=parent["interval"])
    interval = asked.get("data_interval")
    has_usual_interval = not interval or tuple(interval) == dag.timetable.infer_manual_data_interval(run_after=date)
    if asked["state"] not in ("queued", "running") or asked.get("run_type") not in (None, "manual"):
        raise Refused("a task can only make a manual run that is queued or running")
    if not has_usual_interval:
        raise Refused("a task cannot choose the data_interval of a run that it makes")
    return make_run(dag.dag_id, asked.get("run_id") or f"manual__{date.isoformat()}", date, asked.get("conf"))


def rerun_failed_tasks(operator: Any, dag_run: Any, execution_date: datetime) -> None:
    """Airflow calls this before every poke that finds the sub-DAG's run failed. Only a new try is to run it again."""
    if current.pokes() == 0:
        clear = {"dag": dag_run.dag_id, "run_id": dag_run.run_id, "only_failed": True}
        current.tables.records.write("change", clear=clear)


def poke_subdag(original: Callable[..., bool], operator: Any, context: Any) -> bool:
    """A run is queued first in Pitot, and Airflow would take any state but `running` for the end."""
    return bool(operator._get_dagrun(context["logical_date"]).state in ("success", "failed"))


def subdag_poke_interval(original: Callable[..., float], operator: Any, start: Any, waited: Any, count: int) -> float:
    return min(original(operator, start, waited, count), max(SHORTEST_SUBDAG_POKE, waited() * SUBDAG_PATIENCE))
