"""How XComs are stored: with Airflow's type marks for Python, and without them for Pitot's own tasks.

The provider in providers/airflow ships this module too.
"""

from typing import Any

from . import Json, find

RETURN_VALUE = "return_value"
deserialize = find("airflow.sdk.serde:deserialize", "airflow.serialization.serde:deserialize")


def plain(value: Any) -> Any:
    """Returns an XCom without Airflow's type marks: a tuple is a list, and a date or a Decimal is its text."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "__classname__" not in value or "__data__" not in value:
        return {key: plain(item) for key, item in value.items()}
    is_scalar = value["__classname__"].startswith(("datetime.", "decimal.", "pendulum.", "uuid."))
    return str(deserialize(value)) if is_scalar else plain(value["__data__"])


def stored(typed: Any, simple: Any) -> Any:
    """Returns what Pitot stores of an XCom, given its form with type marks and its plain form."""
    return typed if simple == typed else {"__plain__": simple, "__typed__": typed}


def typed(stored: Any) -> Any:
    """Returns the form with type marks of an XCom that Pitot has stored."""
    return stored.get("__typed__", stored) if isinstance(stored, dict) else stored


def entry(key: str) -> Json:
    """Names an XCom of the job's own task instance, as Rust's `Entry`."""
    return {"namespace": "xcom", "asset": None, "key": key}
