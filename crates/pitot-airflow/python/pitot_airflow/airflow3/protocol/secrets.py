"""Variables and connections."""

from ... import Json, find
from ...task_api import CONNECTION_FIELDS, DEFAULT_CONNECTIONS
from .base import OK, Handler, error_reply, reply

mask = find(
    "airflow.sdk._shared.secrets_masker:_secrets_masker", "airflow.sdk.execution_time.secrets_masker:_secrets_masker"
)


class Secrets(Handler):
    def MaskSecret(self, request: Json) -> None:
        mask().add_mask(request["value"], request.get("name"))

    def GetVariable(self, request: Json) -> Json:
        value = self.call_pitot("variable", key=request["key"])
        if value is None:
            return error_reply("VARIABLE_NOT_FOUND", key=request["key"])
        return reply("VariableResult", key=request["key"], value=value)

    def GetVariableKeys(self, request: Json) -> Json:
        keys = [key for key in self.call_pitot("variable_keys") if key.startswith(request["prefix"] or "")]
        return reply("VariableKeysResult", keys=keys[request["offset"] :][: request["limit"]], total_entries=len(keys))

    def PutVariable(self, request: Json) -> None:
        self.write("set_variable", key=request["key"], value=request["value"] or "")

    def DeleteVariable(self, request: Json) -> Json:
        self.write("set_variable", key=request["key"], value=None)
        return OK

    def GetConnection(self, request: Json) -> Json:
        name = request["conn_id"]
        found = self.call_pitot("connection", id=name) or DEFAULT_CONNECTIONS.get(name)
        if found is None:
            return error_reply("CONNECTION_NOT_FOUND", conn_id=name)
        return reply("ConnectionResult", conn_id=name, **{field: found.get(field) for field in CONNECTION_FIELDS})
