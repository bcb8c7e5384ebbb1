"""Runs inside the user's Python, between Pitot and the real Airflow libraries."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def find(*places: str) -> Any:
    """Returns the first of some `module:name`s that exists, since Airflow moves things between releases."""
    for place in places:
        module, _, name = place.partition(":")
        try:
            return getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError):
            if place == places[-1]:
                raise


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a method by `wrapper`, which gets the original method as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *given, **named: wrapper(original, *given, **named)))
