"""A team's cluster policies."""

from airflow.exceptions import AirflowClusterPolicyViolation


def task_policy(task):
    task.retries = 4


def dag_policy(dag):
    if not dag.tags:
        raise AirflowClusterPolicyViolation(f"{dag.dag_id} has no tags")


def task_instance_mutation_hook(task_instance):
    task_instance.queue = "team"
