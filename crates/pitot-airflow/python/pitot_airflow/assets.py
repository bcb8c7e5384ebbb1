"""The assets that start a DAG, and those that its tasks update."""

from typing import Any

from . import Json
from .values import Unsupported, kind_of


def triggers(timetable: Any, notes: list[str]) -> Json:
    kind = kind_of(timetable)
    if kind == "PartitionedAssetTimetable":
        for mapper in [timetable.default_partition_mapper, *timetable.partition_mapper_config.values()]:
            if kind_of(mapper) != "IdentityMapper":
                raise Unsupported(f"the partition mapper {type(mapper).__name__}")
        return {"triggered_by": condition(timetable.asset_condition, notes)}
    if kind in ("AssetTriggeredTimetable", "AssetOrTimeSchedule"):
        return {"triggered_by": condition(timetable.asset_condition, notes), "grouping": "like_airflow"}
    return {}


def condition(asset: Any, notes: list[str]) -> Json:
    if hasattr(asset, "objects"):
        return {"all" if "All" in type(asset).__name__ else "any": [condition(part, notes) for part in asset.objects]}
    if getattr(asset, "watchers", None):
        notes.append(f"the watchers of {asset.name} are not supported: watch a dataset of that name in YAML instead")
    return {"dataset": dataset_name(asset)}


def dataset_name(asset: Any) -> str:
    name: str = getattr(asset, "name", None) or asset.uri
    return name


def outlet_names(task: Any) -> list[str]:
    """Outlets may also be lineage objects, and an alias has no asset until the task runs."""
    kinds = {"Asset", "AssetRef"}
    return [dataset_name(one) for one in task.outlets if kinds & {kind.__name__ for kind in type(one).__mro__}]
