"""The events of assets, as tasks read and emit them. Each function takes the way to send Pitot a request."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from . import Json

Call = Callable[..., Any]


def find_asset(call: Call, name_or_uri: str) -> Json:
    """Returns the asset's `name`, `uri`, `group` and `extra`. One that no file defines has its name as its URI."""
    asset: Json = call("assets", find={"name": name_or_uri})
    return asset


def history(call: Call, dataset: str) -> Iterator[Json]:
    """Yields the events of an asset or an alias, newest first. Each has its `asset` and its `source_aliases`."""
    before = None
    while page := call("assets", events={"dataset": dataset, "before": before}):
        yield from page
        before = page[-1]["seq"]


def assets_of_alias(call: Call, alias: str) -> list[Json]:
    """Returns the assets that tasks have added to the alias so far."""
    return [find_asset(call, name) for name in names_in_alias(call, alias)]


def names_in_alias(call: Call, alias: str) -> list[str]:
    return call("get_task_state", namespace="alias", asset=alias, key="assets") or []


def through_aliases(call: Call, additions: list[tuple[str, Json, Json]]) -> list[Json]:
    """Returns Rust's `OutletEvent`s for what a task has added to its aliases, and records the aliases' assets.

    An addition is the alias's name, the asset in the form of `find_asset`, and the event's extra. As in Airflow, equal
    additions to several aliases are one event. That event goes to the asset's dataset and to each alias's.
    """
    aliases_of: dict[tuple[str, str], set[str]] = {}
    extras: dict[tuple[str, str], Json] = {}
    for alias, asset, extra in additions:
        key = (asset["name"], json.dumps(extra, sort_keys=True, default=str))
        aliases_of.setdefault(key, set()).add(alias)
        extras[key] = extra
    remember(call, additions)
    events = []
    for key, aliases in aliases_of.items():
        route: Json = {"dataset": find_asset(call, key[0])["name"], "aliases": sorted(aliases)}
        for dataset in [route["dataset"], *route["aliases"]]:
            events.append({"dataset": dataset, "partition": None, "extra": extras[key], "through": route})
    return events


def remember(call: Call, additions: list[tuple[str, Json, Json]]) -> None:
    """Stores the assets of each alias, and the details of each asset, since no file need define it."""
    entries: dict[tuple[str, str], Json | list[str]] = {}
    for alias in {alias for alias, _, _ in additions}:
        added = {asset["name"] for own, asset, _ in additions if own == alias}
        entries[alias, "assets"] = sorted({*names_in_alias(call, alias), *added})
    for _, asset, _ in additions:
        entries[asset["name"], "description"] = asset
    for (name, key), value in entries.items():
        if refusal := call("set_task_state", entry={"namespace": "alias", "asset": name, "key": key}, value=value):
            raise ValueError(refusal)
