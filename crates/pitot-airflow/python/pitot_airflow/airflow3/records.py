"""Pitot's records, in the shapes that Airflow's task runner expects."""

import contextlib
import uuid
from datetime import datetime, timezone
from typing import Any

import msgspec
from airflow.sdk.api.datamodels import _generated as models

from .. import Json, find
from . import approvals

BUNDLE = "pitot"
RUN_TYPES = {"dataset": "asset_triggered"}


def fitted(model: Any, fields: Json) -> Json:
    """Keeps only the fields that the installed Airflow's model has, since each release refuses any other."""
    return {name: value for name, value in fields.items() if name in model.model_fields}


def instant(text: str) -> datetime:
    return msgspec.convert(text, datetime)


def codec() -> tuple[Any, Any]:
    """Returns the functions with which the installed Airflow encodes and decodes a deferred task's arguments."""
    with contextlib.suppress(ImportError):
        from airflow.sdk import serde

        return serde.serialize, serde.deserialize
    base = find("airflow.serialization.serialized_objects:BaseSerialization")
    return base.serialize, base.deserialize


def dag_run(run: Json, events: list[Json]) -> Json:
    is_timed = run["kind"] in ("scheduled", "backfill")
    planned = run["detail"].get("planned", {})
    fields = {
        "dag_id": run["dag"],
        "run_id": run["run_id"],
        "logical_date": run["logical_date"],
        "data_interval_start": run["interval"]["start"],
        "data_interval_end": run["interval"]["end"],
        "run_after": planned.get("run_after") or (run["interval"]["end"] if is_timed else run["created_at"]),
        "start_date": run["started_at"] or run["created_at"],
        "end_date": run["ended_at"],
        "run_type": RUN_TYPES.get(run["kind"], run["kind"]),
        "state": run["state"],
        "clear_number": run["detail"].get("clear_number", 0),
        "conf": run["detail"].get("conf") or {},
        "partition_key": run["partition"],
        "partition_date": planned.get("partition_date"),
        "consumed_asset_events": [consumed_event(event) for event in events],
    }
    return fitted(models.DagRun, fields)


def own_dag_run(job: Json) -> Json:
    """Airflow 3 gives no dates to a run that assets have started. Airflow 2 did, and so its files keep them."""
    run = dag_run(job["run"], job["events"])
    if job["run"]["kind"] == "dataset" and not job["has_airflow_2_dates"]:
        run.update(logical_date=None, data_interval_start=None, data_interval_end=None)
    return run


def consumed_event(event: Json) -> Json:
    asset = fitted(models.AssetReferenceAssetEventDagRun, event["asset"])
    return fitted(models.AssetEventDagRunReference, {**asset_event(event), "asset": asset})


def asset_event(event: Json) -> Json:
    producer = event.get("producer") or {}
    task, _, index = producer.get("task", "").rstrip("]").partition("[")
    return {
        "id": event["seq"],
        "timestamp": event["stored_at"],
        "extra": event["extra"],
        "asset": event["asset"],
        "created_dagruns": [],
        "source_dag_id": producer.get("dag"),
        "source_run_id": producer.get("run_id"),
        "source_task_id": task or None,
        "source_map_index": int(index or -1),
        "source_aliases": [{"name": name} for name in event["source_aliases"]],
        "partition_key": event["partition"],
    }


def task_instance(job: Json) -> Json:
    run = job["run"]
    instance = job["instance"]
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"{run['key']}/{job['task']}/{instance['map_index']}/{instance['try']}")
    fields = {
        "id": identity,
        "dag_version_id": uuid.UUID(run["version"]),
        "dag_id": run["dag"],
        "run_id": run["run_id"],
        "task_id": job["task"],
        "try_number": instance["try"],
        "map_index": map_index(job),
    }
    return fitted(models.TaskInstance, fields)


def map_index(job: Json) -> int:
    index: int | None = job["instance"]["map_index"]
    return -1 if index is None else index


def startup_details(job: Json) -> Json:
    instance = job["instance"]
    pause = job.get("pause") or {}
    resume = pause.get("resume") or {}
    if "failure" in resume:
        resume = {"next_method": "__fail__", "next_kwargs": codec()[0](resume["failure"])}
    if "approval" in resume:
        serialize, deserialize = codec()
        own = deserialize(resume["next_kwargs"]) if resume["next_kwargs"] else {}
        resume = {**resume, "next_kwargs": serialize({**own, "event": approvals.event(resume["approval"])})}
    context = {
        "dag_run": own_dag_run(job),
        "max_tries": instance["max_tries"],
        "should_retry": instance["try"] <= instance["max_tries"],
        "task_reschedule_count": pause.get("pokes", 0),
        "next_method": resume.get("next_method"),
        "next_kwargs": resume.get("next_kwargs"),
        "upstream_map_indexes": job["upstream_map_indexes"],
    }
    return {
        "type": "StartupDetails",
        "ti": task_instance(job),
        "dag_rel_path": job["file"]["path"],
        "bundle_info": {"name": BUNDLE, "version": None},
        "start_date": instance["started_at"] or datetime.now(timezone.utc),
        "ti_context": fitted(models.TIRunContext, context),
        "sentry_integration": "",
    }
