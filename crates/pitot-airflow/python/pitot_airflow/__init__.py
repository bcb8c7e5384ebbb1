"""Runs inside the user's Python, between Pitot and the real Airflow libraries."""

import importlib
from typing import Any

Json = dict[str, Any]


def find(*places: str) -> Any:
    """The first of some `module:name`s that exists, since Airflow moves things between releases."""
    for place in places:
        module, _, name = place.partition(":")
        try:
            return getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError):
            if place == places[-1]:
                raise
