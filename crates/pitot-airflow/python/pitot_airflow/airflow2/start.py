"""Readies the fork server, and each job's process."""

import logging
import sqlite3
import sys
from typing import Any

import sqlalchemy
from airflow import models, settings
from airflow.models.base import Base
from airflow.models.baseoperator import BaseOperator
from airflow.models.mappedoperator import MappedOperator
from airflow.secrets.metastore import MetastoreBackend

from .. import Json
from ..task_api import DEFAULT_CONNECTIONS, task_api
from . import reports


def warm_up(folder: str) -> None:
    BaseOperator.is_mapped = False
    MappedOperator.is_mapped = True
    settings.MASK_SECRETS_IN_LOGS = True
    logging.getLogger("airflow.task").handlers = []
    logging.getLogger("airflow.task").propagate = True
    logging.getLogger().handlers = [logging.StreamHandler(sys.stdout)]
    models.import_all_models()
    import airflow.jobs.job
    import airflow.operators.python
    import airflow.providers.fab.auth_manager.models  # noqa: F401

    memory = sqlite3.connect(":memory:", check_same_thread=False)
    settings.engine = sqlalchemy.create_engine(
        "sqlite://", creator=lambda: memory, poolclass=sqlalchemy.pool.StaticPool, future=True
    )
    settings.Session.configure(bind=settings.engine)
    Base.metadata.create_all(settings.engine)
    sqlalchemy.orm.configure_mappers()
    MetastoreBackend.get_variable = lambda _, key: task_api.call("variable", key=key)
    MetastoreBackend.get_connection = connection


def connection(_: Any, conn_id: str) -> Any:
    found = task_api.call("connection", id=conn_id) or DEFAULT_CONNECTIONS.get(conn_id)
    names = ("conn_type", "host", "schema", "login", "password", "port", "extra")
    return found and models.Connection(conn_id=conn_id, **{name: found.get(name) for name in names})


def may_preload(module: str) -> bool:
    return True


def begin(job: Json) -> None:
    reports.connect()
