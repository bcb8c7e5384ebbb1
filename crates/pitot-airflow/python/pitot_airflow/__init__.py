"""Runs inside the user's Python, between Pitot and the real Airflow libraries."""

import contextlib
import functools
import importlib
import re
from collections.abc import Callable
from importlib import metadata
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


@functools.cache
def airflow_version() -> tuple[int, ...]:
    """Returns the installed release, such as (2, 11, 0), without importing it. It is empty if there is none."""
    for package in ("apache-airflow-core", "apache-airflow"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            return tuple(int(number) for number in re.findall(r"\d+", metadata.version(package))[:3])
    return ()
