"""A team's own XCom backend."""

import json

from airflow.models.xcom import BaseXCom


class Reversed(BaseXCom):
    @staticmethod
    def serialize_value(value, **_):
        return b"\xff\x00" + BaseXCom.serialize_value(value)[::-1]

    @staticmethod
    def deserialize_value(result):
        return json.loads(result.value[:1:-1])
