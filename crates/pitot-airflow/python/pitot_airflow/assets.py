"""The assets that start a DAG, and those that its tasks update. Airflow 2 calls them datasets."""

import json
from collections.abc import Iterator
from typing import Any

from . import Json, partition_mappers
from .adapter import adapter
from .values import Unsupported, kind_of

ASSETS = {"Asset", "Dataset"}
# In a schedule, Airflow 2 replaces an alias by a condition over the datasets that the alias has so far.
ALIASES = {"AssetAlias", "DatasetAlias", "_DatasetAliasCondition"}
# The watcher in Pitot's provider, which brings the events of one of Pitot's datasets to Airflow.
PITOT_TRIGGERS = {"PitotDatasetTrigger"}
PITOT_PAYLOAD_KEYS = ["seq", "dataset", "id", "source", "partition", "time", "stored_at", "extra"]
AIRFLOW_SOURCE = "pitot:airflow"
DATE_NAMES = {
    "logical_date",
    "data_interval_start",
    "data_interval_end",
    "ds",
    "ds_nodash",
    "ts",
    "ts_nodash",
    "ts_nodash_with_tz",
    "task_instance_key_str",
}


def is_a(value: Any, class_names: set[str]) -> bool:
    """Returns whether the value's class, or one of its bases, has one of these names."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)


def condition_of(timetable: Any) -> Any:
    """Returns the assets on which a timetable starts runs, or None if it starts none on assets."""
    if is_a(timetable, {"AssetTriggeredTimetable", "PartitionedAssetTimetable"}):
        return timetable.asset_condition
    if is_a(timetable, {"DatasetTriggeredTimetable"}):
        return timetable.dataset_condition
    return None


def missing_dates(dag: Any) -> set[str]:
    """Returns the names in a template that need a logical date, if some of the DAG's runs have none."""
    if condition_of(dag.timetable) is None or adapter().has_airflow_2_dates(dag):
        return set()
    return DATE_NAMES


def triggers(timetable: Any) -> Json:
    """Returns the fields of a DAG's definition that say which events start its runs."""
    if (assets := condition_of(timetable)) is None:
        return {}
    if not is_a(timetable, {"PartitionedAssetTimetable"}):
        return {"triggered_by": condition(assets), "grouping": "like_airflow"}
    rollup = partition_mappers.rollup(mappers_of(timetable))
    if rollup and has_alternatives(assets):
        raise Unsupported("a RollupMapper on assets that are joined by |")
    return {"triggered_by": condition(assets), "rollup": rollup}


def mappers_of(timetable: Any) -> list[tuple[str, Any]]:
    """Returns the name and the partition mapper of each asset in a schedule. Airflow finds a mapper by that name."""
    default = timetable.default_partition_mapper
    inputs = list(leaves(timetable.asset_condition))
    configured = [(one, mapper) for key, mapper in timetable.partition_mapper_config.items() for one in leaves(key)]
    kinds = {kind_of(mapper) for mapper in [default, *timetable.partition_mapper_config.values()]}
    if kinds != {partition_mappers.IDENTITY}:
        named = [*inputs, *(one for one, _ in configured)]
        if any(is_a(one, ALIASES) for one in named):
            raise Unsupported("a partition mapper on an asset alias")
        if configured and not all(hasattr(one, "name") for one in named):
            raise Unsupported("partition_mapper_config beside Asset.ref(uri=...)")
    by_name = {dataset_name(one): mapper for one, mapper in configured}
    return [(name, by_name.get(name, default)) for name in map(dataset_name, inputs)]


def has_alternatives(asset: Any) -> bool:
    return is_a(asset, {"AssetAny"}) or any(map(has_alternatives, parts_of(asset) or []))


def parts_of(asset: Any) -> list[Any] | None:
    """Returns what a condition joins, or None for a single asset, reference or alias."""
    return list(asset.objects) if hasattr(asset, "objects") and not is_a(asset, ALIASES) else None


def condition(asset: Any) -> Json:
    if (parts := parts_of(asset)) is None:
        return {"dataset": dataset_name(asset)}
    needs = "any" if is_a(asset, {"AssetAny", "DatasetAny"}) else "all"
    return {needs: [condition(part) for part in parts]}


def leaves(asset: Any) -> Iterator[Any]:
    if (parts := parts_of(asset)) is None:
        yield asset
    for part in parts or []:
        yield from leaves(part)


def dataset_name(asset: Any) -> str:
    """Airflow 2's datasets have no name, and go by their URI. So does a reference by URI, until Pitot resolves it."""
    name: str = getattr(asset, "name", None) or asset.uri
    return name


def outlet_names(task: Any) -> list[str]:
    """Outlets may also be lineage objects, and an alias has no asset until the task runs."""
    return [dataset_name(one) for one in task.outlets if is_a(one, {*ASSETS, "AssetRef"})]


def inlet_names(task: Any) -> list[str]:
    """Returns the assets among the task's inlets, which may also be aliases and lineage objects."""
    return [dataset_name(one) for one in task.inlets if is_a(one, {*ASSETS, "AssetRef"})]


def alias_names(task: Any) -> list[str]:
    """Returns the aliases among the task's outlets."""
    return [one.name for one in task.outlets if is_a(one, ALIASES)]


def used_by(dag: Any) -> list[Json]:
    """Describes the assets in the DAG's schedule, inlets and outlets, each once, as Rust's `AssetDescription`s."""
    used = list(leaves(condition_of(dag.timetable)))
    used += [one for task in dag.tasks for one in (*task.inlets, *task.outlets)]
    descriptions = (describe(asset) for asset in used if is_a(asset, ASSETS))
    return list({repr(description): description for description in descriptions}.values())


def describe(asset: Any) -> Json:
    return {
        "name": dataset_name(asset),
        "uri": asset.uri,
        "group": getattr(asset, "group", "asset"),
        "extra": asset.extra if isinstance(asset.extra, dict) else {},
        "watchers": [describe_watcher(watcher) for watcher in watchers_to_run(asset)],
    }


def watches_pitot(watcher: Any) -> bool:
    return is_a(watcher.trigger, PITOT_TRIGGERS)


def watchers_to_run(asset: Any) -> list[Any]:
    """Leaves out a watcher of Pitot itself. Here the asset is that dataset, so each of its events would come twice."""
    watchers = getattr(asset, "watchers", [])
    for watcher in filter(watches_pitot, watchers):
        if (dataset := watcher.trigger.dataset) != asset.name:
            raise Unsupported(f"a PitotDatasetTrigger for {dataset} on an asset with another name, {asset.name},")
    return [watcher for watcher in watchers if not watches_pitot(watcher)]


def extras_for_tasks(dag: Any, events: list[Json]) -> list[Json]:
    """Returns each event's `extra` as tasks would get it in Airflow, where a watcher of Pitot wraps the event."""
    assets = leaves(condition_of(dag.timetable))
    watched = {asset.name for asset in assets if any(map(watches_pitot, getattr(asset, "watchers", [])))}

    def extra(event: Json) -> Json:
        own: Json = event["extra"]
        is_from_airflow_or_task = event["source"] == AIRFLOW_SOURCE or event.get("producer")
        if event["dataset"] not in watched or is_from_airflow_or_task or own.get("from_trigger"):
            return own
        return {"from_trigger": True, "payload": {key: event.get(key) for key in PITOT_PAYLOAD_KEYS}}

    return [extra(event) for event in events]


def describe_watcher(watcher: Any) -> Json:
    classpath, arguments = watcher.trigger.serialize()
    serialize, _ = adapter().codec()
    return {"name": watcher.name, "class": classpath, "arguments": json.dumps(serialize(arguments))}
