"""Airflow's test for a DAG file, which keeps other scripts from being run."""

from airflow.configuration import conf
from airflow.utils.file import might_contain_dag


def is_on() -> bool:
    return bool(conf.getboolean("core", "dag_discovery_safe_mode"))


def may_define_dags(path: str) -> bool:
    """The team may have replaced the test by a function, which only Python can call."""
    return bool(might_contain_dag(path, is_on()))


def applies_within(path: str) -> bool:
    """Returns whether the test is still to be applied when a file is loaded, as it is to the members of a zip file."""
    return path.endswith(".zip") and is_on()
