"""Notices when a job opens Airflow's database past Pitot's stand-in, as a program that it starts would.

Such a program finds an empty SQLite file, never the user's database. Airflow's lookups in it would say "not found".
"""

import os
import uuid

from airflow import settings

from .database import Refused

SETTING = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"


def use_own_file() -> None:
    """Names a file as Airflow's database that no other job knows."""
    os.environ[SETTING] += f".{uuid.uuid4().hex}"
    settings.SQL_ALCHEMY_CONN = os.environ[SETTING]


def refuse_if_opened(who: str) -> None:
    """SQLite makes the file as soon as it is opened."""
    path = os.environ.get(SETTING, "").removeprefix("sqlite:///")
    if os.path.exists(path):
        os.remove(path)
        raise Refused(
            f"{who} has opened Airflow's database, which Pitot does not have. Look up variables and connections in a "
            "task's own process, or in a template, and pass their values on"
        )
