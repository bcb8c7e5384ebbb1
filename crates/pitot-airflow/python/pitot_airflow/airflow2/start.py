"""Readies the fork server, and each job's process."""

import logging
import sys
from typing import Any

import sqlalchemy
from airflow import models, settings
from airflow.models import taskinstance
from airflow.models.baseoperator import BaseOperator
from airflow.models.mappedoperator import MappedOperator
from airflow.models.renderedtifields import RenderedTaskInstanceFields

from .. import Json, airflow_version, find
from ..task_api import log_url, task_api
from . import callbacks, database, external_tasks, files, new_runs, older, programs, rehearsal, reports
from .current import current
from .tables import dags, datasets, secrets

LOG_FORMAT = "[%(asctime)s] %(levelname)s - %(message)s"


def warm_up(folder: str) -> None:
    log_to_output()
    database.install()
    adapt_models()
    older.install()
    new_runs.install()
    external_tasks.install()
    programs.refuse_if_opened("airflow_local_settings.py")
    rehearsal.rehearse()


def log_to_output() -> None:
    """Pitot keeps what a job prints as its log, so Airflow is to write no log files, and upload none."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    logging.getLogger().handlers = [handler]
    for name in ("airflow.task", "airflow.processor"):
        logging.getLogger(name).handlers = []
        logging.getLogger(name).propagate = True
    settings.MASK_SECRETS_IN_LOGS = True


def adapt_models() -> None:
    models.import_all_models()
    # The rest of the bridge tells mapped tasks by this attribute, which Airflow 3 has.
    BaseOperator.is_mapped = False
    MappedOperator.is_mapped = True
    # A task is marked on the same page that shows its log.
    taskinstance.TaskInstance.log_url = taskinstance.TaskInstance.mark_success_url = property(log_url)
    # Airflow 2.7 has this function as a method.
    taskinstance._run_finished_callback = callbacks.run_finished_callback
    taskinstance.TaskInstance._run_finished_callback = staticmethod(callbacks.run_finished_callback)
    # A copy of a mapped task's XComs would otherwise hold their query as text, which the database refuses.
    lazy_xcoms = find("airflow.models.xcom:LazyXComSelectSequence", "airflow.models.xcom:LazyXComAccess")
    lazy_xcoms.__reduce_ex__ = lambda values, protocol: (list, (list(values),))
    models.DagBag._add_dag_from_db = files.add_dag_from_file
    sqlalchemy.event.listen(models.Variable, "before_insert", secrets.number_variable)
    sqlalchemy.event.listen(models.DagModel, "load", dags.hide_unknown_attributes)
    # Pitot itself stops the other tasks for `fail_stop`.
    taskinstance._stop_remaining_tasks = do_nothing
    # Pitot keeps its own record of the rendered fields.
    RenderedTaskInstanceFields.write = do_nothing
    RenderedTaskInstanceFields.delete_old_records = staticmethod(do_nothing)
    if airflow_version() >= (2, 10):
        # Pitot itself keeps the earlier tries of a task.
        find("airflow.models.taskinstancehistory:TaskInstanceHistory").record_ti = staticmethod(do_nothing)
        find("airflow.datasets:_DatasetAliasCondition").__init__ = datasets.leave_alias_unresolved


def do_nothing(*given: Any, **named: Any) -> None:
    pass


def may_preload(module: str) -> bool:
    return True


def begin(job: Json) -> None:
    reports.connect()
    programs.use_own_file()
    current.begin(job, task_api.call)
