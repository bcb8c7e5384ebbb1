"""Notices when a task opens Airflow's database past Pitot's stand-in, as a program that it starts would.

Such a program finds an empty SQLite file, never the user's database. Airflow's lookups in it would say "not found".
"""

import contextlib
import os
from collections.abc import Iterator

from airflow import settings

from .database import Refused

SETTING = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"
REFUSAL = (
    "{who} opened Airflow's database, which Pitot does not have. Look up variables and connections in the task "
    "itself, or in a template, and pass their values on"
)


def unused_file() -> str:
    """Returns the file that Pitot has named as Airflow's database. SQLite makes it as soon as it is opened."""
    return os.environ[SETTING].removeprefix("sqlite:///")


def refuse_if_opened(path: str, who: str) -> None:
    if os.path.exists(path):
        os.remove(path)
        raise Refused(REFUSAL.format(who=who))


@contextlib.contextmanager
def kept_from_the_database() -> Iterator[None]:
    path = f"{unused_file()}.{os.getpid()}"
    settings.SQL_ALCHEMY_CONN = os.environ[SETTING] = f"sqlite:///{path}"
    try:
        yield
    finally:
        refuse_if_opened(path, "the task, or a program that it started, has")
