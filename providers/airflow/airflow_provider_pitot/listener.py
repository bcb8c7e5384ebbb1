"""Airflow's listener, which rings Pitot's bell when a task ends, a run changes its state or an asset gets an event.

A ring carries no data, and what a lost ring would have told, Pitot's next pass reads. So no failure here is reported.
"""

import os

import pluggy

from .bell import Bell

# Each hook is optional, since no release of Airflow has them all.
hook = pluggy.HookimplMarker("airflow")(optionalhook=True)

bell = Bell()


def replace_bell() -> None:
    """A forked process lacks the bell's thread, and may have inherited its lock while that was held."""
    global bell
    bell = Bell()


os.register_at_fork(after_in_child=replace_bell)


@hook
def on_task_instance_success() -> None:
    bell.ring()


@hook
def on_task_instance_failed() -> None:
    bell.ring()


@hook
def on_task_instance_skipped() -> None:
    bell.ring()


@hook
def on_dag_run_running() -> None:
    bell.ring()


@hook
def on_dag_run_success() -> None:
    bell.ring()


@hook
def on_dag_run_failed() -> None:
    bell.ring()


@hook
def on_dataset_changed() -> None:
    bell.ring()


@hook
def on_asset_changed() -> None:
    bell.ring()


@hook
def before_stopping() -> None:
    bell.finish()
