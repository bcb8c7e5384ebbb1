"""Sensors, triggers, and tasks that start or await other DAGs."""

import asyncio
import os
from datetime import datetime, timedelta
from pathlib import Path

from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import BaseOperator, Log, Variable
from airflow.operators.python import PythonOperator
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sensors.external_task import ExternalTaskSensor
from airflow.sensors.python import PythonSensor
from airflow.triggers.base import BaseTrigger, StartTriggerArgs, TaskSuccessEvent, TriggerEvent
from airflow.utils.session import create_session
from asgiref.sync import sync_to_async
from remembering import SENSORS

USUAL = {"start_date": datetime(2026, 1, 1), "schedule": None}
ROOT = Path(__file__).parents[1]


class Probe(BaseTrigger):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def serialize(self):
        return "waiting.Probe", {"kind": self.kind}

    async def run(self):
        if self.kind == "refused":
            with create_session() as session:
                session.query(Log).count()
        if self.kind == "endless":
            await asyncio.Event().wait()
        if self.kind == "ending":
            yield TaskSuccessEvent(xcoms={"return_value": "from the trigger"})
        yield TriggerEvent([self.task_instance.task_id, await sync_to_async(Variable.get)("region")])


class Deferring(BaseOperator):
    def __init__(self, kind, timeout=None, **named):
        super().__init__(**named)
        self.kind = kind
        self.timeout = timeout

    def execute(self, context):
        self.defer(trigger=Probe(self.kind), method_name="resume", kwargs={"wait": timedelta(1)}, timeout=self.timeout)

    def resume(self, context, event, wait):
        return [*event, wait.days]


class DeferredAtOnce(BaseOperator):
    start_from_trigger = True
    start_trigger_args = StartTriggerArgs("waiting.Probe", "resume", trigger_kwargs={"kind": "plain"})

    def resume(self, context, event):
        return event


def third_poke(ti):
    """Is met once three processes have poked."""
    pokers = [*(ti.xcom_pull(ti.task_id, key="pokers") or []), os.getpid()]
    ti.xcom_push("pokers", pokers)
    return len(set(pokers)) == 3


with DAG("waits", **USUAL):
    PythonSensor(task_id="poking", python_callable=third_poke, poke_interval=0.1)
    PythonSensor(task_id="late", python_callable=lambda: False, poke_interval=0.1, timeout=0.5, mode="reschedule")
    Deferring(task_id="deferred", kind="plain")
    Deferring(task_id="ending", kind="ending")
    Deferring(task_id="refused", kind="refused")
    Deferring(task_id="endless", kind="endless", timeout=timedelta(seconds=0.5))
    DeferredAtOnce(task_id="at_once")

with DAG("remembers", **USUAL):
    for name, make in SENSORS.items():
        make(task_id=name, poke_interval=0.1, timeout=30)

with DAG("child", **USUAL):

    @task_group
    def group():
        @task
        def greet(dag_run):
            with open(ROOT / "out", "a") as out:
                print(dag_run.run_id, dag_run.conf, dag_run.external_trigger, file=out)
            return "hello"

        greet()

    group()

with DAG("parent", **USUAL):
    child = {"trigger_dag_id": "child", "trigger_run_id": "r", "execution_date": "{{ ds }}", "poke_interval": 0.2}
    start = TriggerDagRunOperator(task_id="start", conf={"day": "{{ ds }}"}, wait_for_completion=True, **child)
    twice = TriggerDagRunOperator(task_id="twice", **child)
    reset = TriggerDagRunOperator(task_id="reset", reset_dag_run=True, wait_for_completion=True, **child)
    pull = PythonOperator(task_id="pull", python_callable=lambda ti: ti.xcom_pull("group.greet", dag_id="child"))
    start >> [twice, reset]
    reset >> pull
    TriggerDagRunOperator(task_id="nowhere", trigger_dag_id="absent", trigger_run_id="r")
    sought = {"external_dag_id": "child", "execution_date_fn": lambda date: date, "check_existence": True}
    ExternalTaskSensor(task_id="for_task", external_task_id="group.greet", poke_interval=0.5, **sought)
    ExternalTaskSensor(task_id="for_group", external_task_group_id="group", poke_interval=0.5, **sought)
    ExternalTaskSensor(task_id="for_run", poke_interval=0.5, **sought)
    ExternalTaskSensor(task_id="deferred", external_task_id="group.greet", deferrable=True, poll_interval=0.2, **sought)
    ExternalTaskSensor(task_id="misspelt", external_task_id="gret", **sought)
