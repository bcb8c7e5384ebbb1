"""Tasks that query Airflow's database, or write to it."""

import subprocess
import sys
from datetime import datetime, timezone

from airflow import DAG, settings
from airflow.decorators import task
from airflow.models import Connection, DagModel, DagRun, Log, Pool, TaskInstance, Variable, XCom
from airflow.operators.empty import EmptyOperator
from airflow.operators.latest_only import LatestOnlyOperator
from airflow.utils.session import create_session
from sqlalchemy import func, or_, select

USUAL = {"start_date": datetime(2026, 1, 1), "schedule": None}


def same(found, expected):
    assert found == expected, f"{found!r} is not {expected!r}"


def day(number):
    return datetime(2026, 2, number, tzinfo=timezone.utc)


with DAG("history", schedule="@daily", start_date=day(1), end_date=day(4), max_active_runs=1, tags=["daily"]):

    @task
    def work(ti, logical_date, prev_data_interval_start_success, prev_execution_date_success):
        if logical_date == day(1):
            ti.xcom_push("watermark", "first")
        if logical_date == day(3):
            raise ValueError("the third day fails")
        if logical_date == day(4):
            same(ti.xcom_pull(key="watermark", include_prior_dates=True), "first")
            same(ti.xcom_pull(key="never", include_prior_dates=True), None)
            same([prev_data_interval_start_success, prev_execution_date_success], [day(2), day(2)])
            same([ti.get_previous_ti().state, ti.get_previous_ti().execution_date], ["failed", day(3)])
        return logical_date.day

    work()
    LatestOnlyOperator(task_id="latest") >> EmptyOperator(task_id="only_now")

with DAG("answered", **USUAL):

    @task
    def runs():
        same([run.state for run in DagRun.find("history")], ["success", "success", "failed", "success"])
        same(len(DagRun.find("history", execution_start_date=day(2), execution_end_date=day(3))), 2)
        same(DagModel.get_dagmodel("history").get_last_dagrun().execution_date, day(4))
        with create_session() as session:
            counts = session.query(DagRun.dag_id, func.count()).filter(DagRun.state == "failed").group_by(DagRun.dag_id)
            same(counts.all(), [("history", 1)])
            newest_first = (
                select(DagRun.execution_date).filter_by(dag_id="history").order_by(DagRun.execution_date.desc())
            )
            same(session.scalar(newest_first.filter(DagRun.run_id.like("%02-01%")).limit(1)), day(1))
            same(session.scalar(newest_first.offset(2).limit(1)), day(2))

    @task
    def instances():
        with create_session() as session:
            failed = session.query(TaskInstance).filter_by(dag_id="history", state="failed").one()
            same([failed.task_id, failed.execution_date, failed.try_number], ["work", day(3), 1])
            either = or_(TaskInstance.execution_date == day(1), TaskInstance.task_id == "work")
            same(session.query(TaskInstance).filter(TaskInstance.dag_id == "history", either).count(), 6)
            without_xcom = session.query(TaskInstance.run_id).outerjoin(
                XCom,
                (XCom.dag_id == TaskInstance.dag_id) & (XCom.run_id == TaskInstance.run_id) & (XCom.task_id == "work"),
            )
            found = without_xcom.filter(
                TaskInstance.dag_id == "history", TaskInstance.task_id == "work", XCom.key.is_(None)
            )
            same(found.all(), [(failed.run_id,)])
        same(XCom.get_one(execution_date=day(2), dag_id="history", task_id="work", key="return_value"), 2)

    @task
    def dags():
        history = DagModel.get_dagmodel("history")
        with create_session() as session:
            same([tag.name for tag in session.get(DagModel, "history").tags], ["daily"])
            same(sorted(session.scalars(select(DagModel.dag_id))), ["answered", "history", "refused"])
            same(session.query(Connection).filter_by(conn_type="postgres").one().host, "warehouse.invalid")
            session.query(DagModel).filter_by(dag_id="history").update({"is_paused": True})
        same([history.is_paused, DagModel.get_dagmodel("history").is_paused], [False, True])

    @task
    def rolled_back():
        session = settings.Session()
        session.add(Variable("tentative", "1"))
        session.flush()
        same(session.query(Variable).filter_by(key="tentative").count(), 1)
        session.rollback()
        same(Variable.get("tentative", None), None)

    runs()
    instances()
    dags()
    rolled_back()

with DAG("refused", **USUAL):
    first = EmptyOperator(task_id="first")

    def attempt(action):
        """Makes a task that would succeed if the refusal were an ordinary exception."""

        def run(**context):
            session = settings.Session()
            try:
                action(session, context)
                session.commit()
            except Exception:
                print("the error was swallowed")

        first >> task(task_id=action.__name__)(run)()

    @attempt
    def audit_log(session, context):
        session.query(Log).count()

    @attempt
    def pools(session, context):
        Pool.get_pool("default_pool")

    @attempt
    def raw_sql(session, context):
        session.execute("select count(*) from dag_run")

    @attempt
    def unknown_column(session, context):
        session.query(TaskInstance).filter(TaskInstance.dag_id == "history", TaskInstance.job_id > 0).all()

    @attempt
    def unknown_attribute(session, context):
        print(DagModel.get_dagmodel("history").next_dagrun)

    @attempt
    def new_connection(session, context):
        session.add(Connection(conn_id="new", conn_type="http"))

    @attempt
    def other_state(session, context):
        context["dag_run"].get_task_instance("first").set_state("failed")

    @attempt
    def other_xcoms(session, context):
        session.query(XCom).filter(XCom.dag_id == "history").delete()

    @attempt
    def changed_conf(session, context):
        context["dag_run"].conf["added"] = 1

    @attempt
    def program(session, context):
        # This opens the database as a lookup by Airflow would, without the seconds that importing Airflow takes.
        code = "import os, sqlite3; sqlite3.connect(os.environ['AIRFLOW__DATABASE__SQL_ALCHEMY_CONN'][10:])"
        subprocess.run([sys.executable, "-c", code], check=True)
