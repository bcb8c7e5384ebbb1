"""The one DAG of the test Airflow. Its tasks are empty: a scheduler needs no worker."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, TaskGroup

with DAG("nightly", schedule=None):
    extract = EmptyOperator(task_id="extract")
    with TaskGroup("load") as load:
        EmptyOperator(task_id="orders")
        EmptyOperator(task_id="customers")
    end = EmptyOperator(task_id="end")
    extract >> load >> end
