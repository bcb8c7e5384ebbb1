"""The DAGs that the tests of the link work on, for Airflow 2 and 3."""

from contextlib import suppress
from datetime import datetime, timedelta, timezone

from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable

try:
    from airflow.sdk import DAG, Asset, AssetAlias, AssetWatcher, TaskGroup, task
except ImportError:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.datasets import DatasetAlias as AssetAlias
    from airflow.decorators import task
    from airflow.utils.task_group import TaskGroup

    AssetWatcher = None

START = datetime(2024, 1, 1, tzinfo=timezone.utc)
DAILY = CronDataIntervalTimetable("0 0 * * *", "UTC")


@task
def work(item=None):
    return item


def simple(dag_id, schedule, **arguments):
    with DAG(dag_id, schedule=schedule, start_date=START, is_paused_upon_creation=True, **arguments) as dag:
        work()
    globals()[dag_id] = dag


with DAG("mapped", schedule=None, start_date=START, is_paused_upon_creation=True):
    items = work.override(task_id="items")()
    with TaskGroup("outer"), TaskGroup("inner"):
        work.override(task_id="each").expand(item=items)

simple("days", DAILY, catchup=True, max_active_runs=2)
simple("latest", DeltaDataIntervalTimetable(timedelta(days=365)), catchup=False)
simple("joined", [Asset("orders"), Asset("customers")])
simple("reclaimed", [Asset("north"), Asset("south")])
simple("drained", [Asset("east")])
simple("listening", [Asset("news")])
simple("aliased", [AssetAlias("exports")])

if AssetWatcher is not None:
    from airflow_provider_pitot.watcher import PitotDatasetTrigger

    watched = Asset("watched", watchers=[AssetWatcher(name="pitot", trigger=PitotDatasetTrigger("watched"))])
    with DAG("watching", schedule=[watched], is_paused_upon_creation=False):
        work()

with suppress(ImportError):
    from airflow.sdk import PartitionedAssetTimetable

    simple("partitioned", PartitionedAssetTimetable(assets=Asset("left") & Asset("right")))
