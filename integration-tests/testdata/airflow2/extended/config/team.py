"""A team's own XCom backend and secrets backend."""

import json

from airflow.models.xcom import BaseXCom
from airflow.secrets import BaseSecretsBackend


class Reversed(BaseXCom):
    @staticmethod
    def serialize_value(value, **_):
        return b"\xff\x00" + BaseXCom.serialize_value(value)[::-1]

    @staticmethod
    def deserialize_value(result):
        return json.loads(result.value[:1:-1])


class Secrets(BaseSecretsBackend):
    def get_variable(self, key):
        return {"region": "from the backend", "api_key": "hush-hush-hush"}.get(key)

    def get_conn_value(self, conn_id):
        return None
