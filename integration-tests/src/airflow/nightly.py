"""The DAGs of the test Airflow, which may be Airflow 2 or 3. No scheduler runs them."""

from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG, TaskGroup, task


@task
def nothing() -> None:
    pass


with DAG("nightly", schedule=None):
    extract = nothing.override(task_id="extract")()
    with TaskGroup("load") as load:
        nothing.override(task_id="orders")()
        nothing.override(task_id="customers")()
    extract >> load >> nothing.override(task_id="end")()

# Airflow 2 dates these runs by the start of their intervals, and Airflow 3 by when they are due.
with DAG("daily", schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=UTC), catchup=False):
    nothing.override(task_id="end")()
