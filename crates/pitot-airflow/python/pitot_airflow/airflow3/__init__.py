"""The adapter for Airflow 3. A job runs Airflow's own task runner, whose socket the supervisor answers."""

from .callbacks import call_back
from .jobs import begin, count_instances, load_file, load_task, run_task, warm_up
from .old_files import has_airflow_2_dates, has_sla_callback, may_preload, sla_of
from .records import codec
from .runner import SocketRunner as runner
from .triggers import before_trigger_stops, begin_triggers, bind_trigger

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
