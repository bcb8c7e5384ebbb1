"""The adapter for Airflow 2. A job runs Airflow's own code, on a stand-in for its database that asks Pitot."""

import os

# This comes before Airflow is imported. The file is in the fork server's folder, and `programs` watches for it.
os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = f"sqlite:///{os.getcwd()}/no-database"

from .attempt import run_task
from .callbacks import call_back
from .files import has_airflow_2_dates, has_sla_callback, load_file, sla_of
from .reports import Runner as runner
from .start import begin, may_preload, warm_up
from .tasks import count_instances, load_task
from .triggers import before_trigger_stops, begin_triggers, bind_trigger, codec

__all__ = [
    "before_trigger_stops",
    "begin",
    "begin_triggers",
    "bind_trigger",
    "call_back",
    "codec",
    "count_instances",
    "has_airflow_2_dates",
    "has_sla_callback",
    "load_file",
    "load_task",
    "may_preload",
    "run_task",
    "runner",
    "sla_of",
    "warm_up",
]
