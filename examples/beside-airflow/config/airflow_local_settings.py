from airflow_provider_pitot.policy import task_policy  # noqa: F401
