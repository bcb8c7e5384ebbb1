"""Tasks whose results depend on rules that only Airflow 2 has, or on its own BashOperator."""

from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sensors.external_task import ExternalTaskSensor


class InPython(BashOperator):
    pass


with DAG("child", schedule=None):
    EmptyOperator(task_id="t")

with DAG("native", schedule=None):
    InPython(task_id="quoted", bash_command="echo '{{ dag_run.conf.code }}'")
    InPython(task_id="bare", bash_command="echo {{ dag_run.conf.code }}")

    pair = task(lambda: (1, "a"), task_id="pair")()
    pair >> BashOperator(task_id="typed", bash_command="""echo "{{ ti.xcom_pull(task_ids='pair') }}" """)

    @task
    def started(ti):
        assert ti.xcom_pull("start") is None
        date = ti.xcom_pull("start", key="trigger_logical_date_iso")
        assert ti.xcom_pull("start", key="trigger_run_id") == f"manual__{date}"

    TriggerDagRunOperator(task_id="start", trigger_dag_id="child") >> started()

    ExternalTaskSensor(task_id="checked", external_dag_id="absent", check_existence=True)
    ExternalTaskSensor(task_id="unchecked", external_dag_id="absent", timeout=0.1, poke_interval=0.1, soft_fail=True)
