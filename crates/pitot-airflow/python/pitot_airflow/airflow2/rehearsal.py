"""Goes through the steps of a task once in the fork server, so that each job finds their imports and queries ready.

No task is run, since the user's listeners and metrics would hear of it.
"""

import contextlib
import importlib
from typing import Any

from airflow import plugins_manager
from airflow.listeners.listener import get_listener_manager
from airflow.models.crypto import get_fernet
from airflow.models.dag import DAG
from airflow.models.xcom import BaseXCom
from airflow.operators.empty import EmptyOperator
from airflow.secrets.metastore import MetastoreBackend
from airflow.utils.session import create_session

from .attempt import own_row
from .current import current
from .database import Refused, database
from .tasks import instance_of

PRELOADED = ["airflow.operators.python", "airflow.operators.bash", "airflow.decorators"]
NAME = "rehearsal"
TIME = "2000-01-01T00:00:00Z"
RUN = {
    "key": 0,
    "dag": NAME,
    "run_id": NAME,
    "kind": "manual",
    "state": "running",
    "detail": {},
    "interval": {"start": TIME, "end": TIME},
    **dict.fromkeys(["logical_date", "created_at", "started_at", "ended_at"], TIME),
}
JOB = {"run": RUN, "instance": {"map_index": None, "state": "running", "try": 1, "max_tries": 0, "started_at": TIME}}


def rehearse() -> None:
    for name in PRELOADED:
        importlib.import_module(name)
    try:
        plugins_manager.integrate_macros_plugins()
        get_listener_manager()
    except Refused:
        # A plugin asks for a variable or a connection, which only a job can. Each job then loads the plugins itself.
        plugins_manager.plugins = None
        return
    current.begin(JOB, have_nothing)
    # Whatever fails here, such as a cluster policy of the user's, is only done later than it could have been.
    with contextlib.suppress(Exception, Refused):
        go_through_a_task()
    database.use([])


def have_nothing(request: str, **details: Any) -> Any:
    return [] if request == "list" else None


def go_through_a_task() -> None:
    MetastoreBackend().get_variable(NAME)
    MetastoreBackend().get_connection(NAME)
    task = EmptyOperator(task_id=NAME, dag=DAG(NAME, schedule=None))
    instance = instance_of(task, JOB)
    current.tables.instances.dags = {NAME: task.dag}
    current.tables.instances.own = own_row(instance)
    instance.render_templates()
    instance.xcom_pull(task_ids=NAME)
    instance.refresh_from_db()
    instance.refresh_from_db(lock_for_update=True)
    instance.dag_run.refresh_from_db()
    with create_session() as session:
        session.merge(instance)
    BaseXCom.set(key=NAME, value=1, dag_id=NAME, task_id=NAME, run_id=NAME)
    # Without a key this warns once that values are not encrypted, although Pitot encrypts them.
    get_fernet()
