"""The assets that start a DAG, and those that its tasks update. Airflow 2 calls them datasets."""

from typing import Any

from . import Json
from .values import Unsupported, kind_of

# In a schedule, Airflow 2 replaces an alias by a condition over the datasets that the alias has so far.
ALIASES = {"AssetAlias", "DatasetAlias", "_DatasetAliasCondition"}


def is_a(value: Any, class_names: set[str]) -> bool:
    """Returns whether the value's class, or one of its bases, has one of these names."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)


def triggers(timetable: Any, notes: list[str]) -> Json:
    kind = kind_of(timetable)
    if kind == "PartitionedAssetTimetable":
        for mapper in [timetable.default_partition_mapper, *timetable.partition_mapper_config.values()]:
            if kind_of(mapper) != "IdentityMapper":
                raise Unsupported(f"the partition mapper {type(mapper).__name__}")
        return {"triggered_by": condition(timetable.asset_condition, notes)}
    if kind in ("AssetTriggeredTimetable", "AssetOrTimeSchedule"):
        return {"triggered_by": condition(timetable.asset_condition, notes), "grouping": "like_airflow"}
    if kind in ("DatasetTriggeredTimetable", "DatasetOrTimeSchedule"):
        return {"triggered_by": condition(timetable.dataset_condition, notes), "grouping": "like_airflow"}
    return {}


def condition(asset: Any, notes: list[str]) -> Json:
    if hasattr(asset, "objects") and not is_a(asset, ALIASES):
        needs = "all" if is_a(asset, {"AssetAll", "DatasetAll"}) else "any"
        return {needs: [condition(part, notes) for part in asset.objects]}
    if getattr(asset, "watchers", None):
        notes.append(f"the watchers of {asset.name} are not supported: watch a dataset of that name in YAML instead")
    return {"dataset": dataset_name(asset)}


def dataset_name(asset: Any) -> str:
    """Airflow 2's datasets have no name, and go by their URI."""
    name: str = getattr(asset, "name", None) or asset.uri
    return name


def outlet_names(task: Any) -> list[str]:
    """Outlets may also be lineage objects, and an alias has no asset until the task runs."""
    return [dataset_name(one) for one in task.outlets if is_a(one, {"Asset", "AssetRef", "Dataset"})]


def alias_names(task: Any) -> list[str]:
    """Returns the aliases among the task's outlets."""
    return [one.name for one in task.outlets if is_a(one, ALIASES)]
