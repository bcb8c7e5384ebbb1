"""The tables of variables and connections. Airflow looks in them after the user's secrets backend and environment."""

from typing import Any

from airflow.models.crypto import get_fernet

from ...task_api import CONNECTION_FIELDS, DEFAULT_CONNECTIONS
from ..database import Need, Row, Source
from .records import Numbers, Records, note_reading, number_of


class Variables(Source):
    table = "variable"
    identity = ("key",)
    unknown_columns = frozenset(["description"])

    def __init__(self, records: Records) -> None:
        self.records = records
        self.numbers = Numbers()

    def rows(self, need: Need) -> list[Row]:
        keys = need.values.get("key") or self.numbers.names_of(need.values.get("id"))
        if keys is None:
            note_reading()
            keys = set(self.records.call_pitot("variable_keys"))
        if need.is_for_deletion and need.values.keys() == {"key"}:
            # Airflow deletes a variable before it sets it. A file that read it too would be loaded again and again.
            values = dict.fromkeys(keys & set(self.records.call_pitot("variable_keys")), "")
        else:
            values = {key: self.records.call_pitot("variable", key=key) for key in sorted(keys)}
        return [
            {"id": self.numbers.of(key), "key": key, "val": value, "is_encrypted": False}
            for key, value in values.items()
            if value is not None
        ]

    def check_change(self, old: Row | None, new: Row | None) -> None:
        if new:
            self.numbers.of(new["key"])

    def keep_change(self, old: Row | None, new: Row | None) -> None:
        if new:
            value = get_fernet().decrypt(new["val"].encode()).decode() if new["is_encrypted"] else new["val"]
            self.records.write("set_variable", key=new["key"], value=value or "")
        elif old:
            self.records.write("set_variable", key=old["key"], value=None)


def number_variable(mapper: Any, connection: Any, variable: Any) -> None:
    """Gives a new variable the `id` that it will have when it is read back."""
    variable.id = number_of(variable.key)


class Connections(Source):
    table = "connection"
    identity = ("conn_id",)

    def __init__(self, records: Records) -> None:
        self.records = records
        self.numbers = Numbers()

    def rows(self, need: Need) -> list[Row]:
        names = need.values.get("conn_id") or self.numbers.names_of(need.values.get("id"))
        rows = []
        for name in sorted(names or {*self.records.listing("connection_ids"), *DEFAULT_CONNECTIONS}):
            if found := self.records.call_pitot("connection", id=name) or DEFAULT_CONNECTIONS.get(name):
                fields = {field: found.get(field) for field in (*CONNECTION_FIELDS, "description")}
                plain = {"is_encrypted": False, "is_extra_encrypted": False}
                rows.append({"id": self.numbers.of(name), "conn_id": name, **fields, **plain})
        return rows

    def check_change(self, old: Row | None, new: Row | None) -> None:
        raise self.lost_change(old, new, ". Store connections with `pitot connections`")
