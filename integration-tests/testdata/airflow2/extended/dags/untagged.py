"""A DAG that the team's policy refuses."""

from airflow import DAG

dag = DAG("untagged", schedule=None)
