"""A team's own secrets backend."""

from airflow.secrets import BaseSecretsBackend


class Secrets(BaseSecretsBackend):
    def get_variable(self, key):
        return {"region": "from the backend", "api_key": "hush-hush-hush"}.get(key)

    def get_conn_value(self, conn_id):
        return None
