"""Takes real sensors under the provider's policy through execute, trigger and resume, against a real Pitot.

This process plays the worker and the triggerer. It has no database, so it states the few facts that a worker would
read there. The scenario that starts it provides the connections. `elsewhere` has another endpoint in Pitot, and only
Pitot has `aws_default`.
"""

import asyncio
import copy
import faulthandler
import json
import os
import pickle
import socket
import sqlite3
import time
import uuid
import warnings
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

warnings.simplefilter("ignore")

import httpx
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.google.cloud.sensors.gcs import GCSObjectExistenceSensor, GCSObjectsWithPrefixExistenceSensor
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.microsoft.azure.sensors.wasb import WasbBlobSensor, WasbPrefixSensor
from airflow_provider_pitot import attempt, ends, handover, waits
from airflow_provider_pitot._shared import find
from airflow_provider_pitot.connection import find_pitot
from airflow_provider_pitot.policy import task_policy
from airflow_provider_pitot.translation import without_secrets
from airflow_provider_pitot.trigger import PitotWaitTrigger


def standard(module, name):
    return find(f"airflow.providers.standard.{module}:{name}", f"airflow.{module}:{name}")


DAG = find("airflow.sdk:DAG", "airflow.models.dag:DAG")
FileSensor = standard("sensors.filesystem", "FileSensor")
TimeDeltaSensor = standard("sensors.time_delta", "TimeDeltaSensor")
Serializer = find(
    *(f"airflow.serialization.serialized_objects:{name}" for name in ("DagSerialization", "SerializedDAG"))
)
IS_AIRFLOW_2 = attempt.is_airflow_2()
TaskDeferred = handover.exception("TaskDeferred")
pitot = httpx.Client(**waits.client_settings(find_pitot()))


class Attempt(attempt.OnAirflow2 if IS_AIRFLOW_2 else attempt.OnAirflow3):
    def reschedules(self):
        return len(self.ti.reschedules)

    def first_reschedule(self):
        return min(self.ti.reschedules, default=None)

    def has_triggerer(self):
        return self.ti.has_triggerer


handover.attempt_of = Attempt
handover.SETTLE_SECONDS = 0


class OwnSensor(S3KeySensor):
    pass


def s3(task_id, key, kind=S3KeySensor, **arguments):
    usual = {"bucket_name": "lake", "aws_conn_id": "lake", "poke_interval": 1}
    return kind(task_id=task_id, bucket_key=key, **{**usual, **arguments})


with DAG("shop", schedule=None, start_date=datetime(2026, 1, 1, tzinfo=timezone.utc)) as written:
    s3("poking", "{{ ds }}/done")
    s3("deferring", "{{ ds }}/d*", deferrable=True, wildcard_match=True)
    s3("rescheduled", "{{ ds }}/done", mode="reschedule", execution_timeout=timedelta(seconds=1))
    s3("default_credentials", "{{ ds }}/done", aws_conn_id="aws_default")
    S3KeySensor.partial(task_id="mapped", bucket_name="lake", aws_conn_id="lake", poke_interval=1).expand(
        bucket_key=["{{ ds }}/done"]
    )
    HttpSensor(
        task_id="http", http_conn_id="api", endpoint="flag", request_params={"day": "{{ ds }} &"}, poke_interval=1
    )
    SqlSensor(
        task_id="sql", conn_id="db", sql="select 1 from days where day = ?", parameters=["{{ ds }}"], poke_interval=1
    )
    TimeDeltaSensor(task_id="time", delta=timedelta(hours=1))

    in_gcs = {"bucket": "lake", "google_cloud_conn_id": "google", "poke_interval": 1}
    GCSObjectExistenceSensor(task_id="gcs_object", object="done", **in_gcs)
    GCSObjectsWithPrefixExistenceSensor(task_id="gcs_prefix", prefix="{{ ds }}/", deferrable=True, **in_gcs)
    GCSObjectsWithPrefixExistenceSensor(task_id="gcs_long", prefix="long/", **in_gcs)
    GCSObjectsWithPrefixExistenceSensor(task_id="gcs_masked", prefix="masked/", **in_gcs)
    in_azure = {"container_name": "container", "poke_interval": 1}
    WasbBlobSensor(task_id="wasb_blob", blob_name="done", wasb_conn_id="azure", **in_azure)
    WasbPrefixSensor(task_id="wasb_prefix", prefix="in/", wasb_conn_id="azure", **in_azure)
    WasbBlobSensor(task_id="wasb_mismatch", blob_name="done", wasb_conn_id="other_account", **in_azure)

    s3("late", "never", timeout=2)
    s3("late_and_soft", "never", timeout=2, soft_fail=True)
    s3("late_and_deferring", "never", timeout=2, deferrable=True)
    s3("too_slow", "never", execution_timeout=timedelta(seconds=2))
    s3("last", "last")
    s3("open", "later")
    s3("open_and_deferring", "never", deferrable=True, timeout=100)

    s3("met", "old")
    s3("subclass", "old", kind=OwnSensor)
    s3("unlisted", "old", silent_fail=True)
    s3("braces", "{{ '{{' }} ds }}")
    s3("mismatch", "old", aws_conn_id="elsewhere")
    HttpSensor(task_id="secret", http_conn_id="api", endpoint="open", headers={"X-Api-Token": "not for Pitot's page"})
    HttpSensor(task_id="error", http_conn_id="api", endpoint="error")
    FileSensor(task_id="file", filepath=__file__)

serialized = Serializer.to_dict(written)
for written_task in written.tasks:
    task_policy(written_task)
assert Serializer.to_dict(written) == serialized
dag = pickle.loads(pickle.dumps(copy.deepcopy(written)))
# A sensor that waits by itself in error would never end.
faulthandler.dump_traceback_later(120, exit=True)


class Try:
    """One try of a task. `result` is "success", or the name of the exception with which it last stopped."""

    def __init__(self, task_id, has_triggerer=True, interval_end=None):
        self.task_id = task_id
        now = datetime.now(timezone.utc)
        ids = {"id": uuid.uuid4(), "dag_id": "shop", "task_id": task_id, "run_id": "a/run", "map_index": -1}
        facts = {"try_number": 1, "start_date": now, "test_mode": False, "job_id": 1, "has_triggerer": has_triggerer}
        self.ti = SimpleNamespace(**ids, **facts, reschedules=[])
        self.context = {
            "ti": self.ti,
            "ds": "2026-01-31",
            "logical_date": now,
            "data_interval_end": interval_end or now,
        }
        self.log = []
        self.returned = None
        self.execute()

    def execute(self):
        self.call(lambda sensor: Attempt(self.context).execute(sensor))

    def resume(self, method, **arguments):
        self.call(
            lambda sensor: sensor.resume_execution(next_method=method, next_kwargs=arguments, context=self.context)
        )

    def call(self, method):
        """Starts the task as a worker does: on a new copy, whose templates are rendered."""
        # A copy of a SqlSensor no longer has the default selector, and so would stay in Airflow. So it is with GCS's retry.
        task = (written if self.task_id in ("sql", "gcs_object") else dag).get_task(self.task_id)
        is_mapped = hasattr(task, "expand_input")
        sensor = task.unmap({"bucket_key": "{{ ds }}/done"}) if is_mapped else task.prepare_for_execution()
        sensor.render_template_fields(self.context)
        self.sensor = sensor
        note = lambda text, *values: self.log.append(text % values)
        vars(sensor)["_log" if IS_AIRFLOW_2 else "_cached_logger"] = SimpleNamespace(
            info=note, warning=note, error=note
        )
        try:
            self.returned = method(sensor)
            self.result = "success"
        except TaskDeferred as deferral:
            self.deferral = deferral
            self.result = type(deferral.trigger).__name__
        except BaseException as error:
            self.log.append(repr(error))
            self.result = type(error).__name__

    def expect(self, result, said="", pokes=None, returned=None):
        text = "\n".join(self.log)
        assert self.result == result and said in text, f"{self.task_id} ended as {self.result}:\n{text}"
        assert pokes in (None, text.count("Poking")), f"{self.task_id} was to poke {pokes} times:\n{text}"
        assert self.returned == returned, f"{self.task_id} returned {self.returned}"
        return self


def trigger(tries, meanwhile=lambda: None):
    """Runs the triggers of some tries in one triggerer, and resumes each try with its event."""

    async def event_of(one):
        one.expect("PitotWaitTrigger")
        return await anext(PitotWaitTrigger(**one.deferral.trigger.serialize()[1]).run())

    async def run():
        events = asyncio.gather(*map(event_of, tries))
        await asyncio.to_thread(meanwhile)
        return await asyncio.wait_for(events, 60)

    for one, event in zip(tries, asyncio.run(run()), strict=True):
        one.resume(one.deferral.method_name, event=event.payload, **one.deferral.kwargs)


def put(key):
    S3Hook("lake").load_string("", key, "lake", replace=True)


def pitot_finds_what_sensors_seek():
    database = sqlite3.connect("days.db", isolation_level=None, check_same_thread=False)
    database.execute("create table days (day text)")
    rescheduled = Try("rescheduled").expect("AirflowRescheduleException", pokes=0)
    rescheduled.ti.reschedules.append(datetime.now(timezone.utc) - timedelta(days=6))
    rescheduled.execute()
    day_left = rescheduled.deferral.kwargs["progress"]["deadline"] - time.time()
    assert 86000 < day_left <= 86400, day_left
    tries = [rescheduled, *map(Try, ["poking", "deferring", "default_credentials", "mapped", "http", "sql"])]
    tries += map(Try, ["gcs_object", "gcs_prefix", "wasb_blob", "wasb_prefix"])
    results = {"gcs_object": True, "gcs_prefix": ["2026-01-31/a", "2026-01-31/b"]}
    tries.append(Try("time", interval_end=datetime.now(timezone.utc) - timedelta(minutes=59, seconds=57)))

    def arrive():
        put("2026-01-31/done")
        httpx.post(f"{os.environ['AIRFLOW_CONN_API']}/raise").raise_for_status()
        database.execute("insert into days values ('2026-01-31')")

    # On a busy machine, the time has come before its sensor could defer.
    trigger([one for one in tries if (one.task_id, one.result) != ("time", "success")], arrive)
    assert datetime.now(timezone.utc) > tries[-1].context["data_interval_end"] + timedelta(hours=1)
    for one in tries:
        one.expect("success", "Pitot has found", pokes=0, returned=results.get(one.task_id))
        assert "hook" not in vars(one.sensor) and not getattr(one.sensor, "_matches", None)

    # What only the last poke finds is returned too.
    last = next(one for one in tries if one.task_id == "gcs_prefix")
    progress = {**last.deferral.kwargs["progress"], "began": 0, "deadline": 1}
    last.resume(handover.RESUME, progress=progress, event={"state": "timed_out", "note": None})
    last.expect("success", "its time is up", returned=results["gcs_prefix"])


def a_sensor_lists_what_pitot_cannot_give_exactly():
    for task_id, said, names in [
        ("gcs_long", "ended as failed: the task's output", [f"long/{number:0900}" for number in range(300)]),
        ("gcs_masked", "may have masked", [f"masked/{os.environ['KEY_OF_THE_ACCOUNT']}"]),
    ]:
        one = Try(task_id)
        if one.result == "PitotWaitTrigger":
            trigger([one])
        one.expect("success", said, returned=names)


def only_the_address_of_an_account_is_sent():
    url = "https://sales.blob.core.windows.net"
    for login, extra in [
        ("sales", {"shared_access_key": "secret"}),
        (None, {"sas_token": f"{url}?sig=secret"}),
        (None, {"extra__wasb__connection_string": "AccountName=sales;AccountKey=secret;"}),
        ("unused", {"connection_string": f"BlobEndpoint={url}?sig=secret;SharedAccessSignature=sig=secret"}),
    ]:
        sent = without_secrets({"conn_type": "wasb", "host": None, "login": login, "extra": json.dumps(extra)})
        assert sent == {"conn_type": "wasb", "host": url}, sent


def timeouts_are_airflows():
    timed_out = "TaskDeferralError" if IS_AIRFLOW_2 else "AirflowSensorTimeout"
    expected = {
        "late": ("AirflowSensorTimeout", 1),
        "late_and_soft": ("AirflowSkipException", 1),
        "late_and_deferring": (timed_out, 1),
        "too_slow": ("AirflowTaskTimeout", 0),
    }
    tries = list(map(Try, expected))
    # On a busy machine, the time is up before a sensor could defer.
    trigger([one for one in tries if one.result == "PitotWaitTrigger"])
    for one, (result, pokes) in zip(tries, expected.values(), strict=True):
        one.expect(result, "its time is up", pokes)

    # What only the last poke finds still counts.
    last = Try("last").expect("PitotWaitTrigger")
    put("last")
    progress = {**last.deferral.kwargs["progress"], "began": 0, "deadline": 1}
    last.resume(handover.RESUME, progress=progress, event={"state": "timed_out", "note": None})
    last.expect("success", pokes=1)


def some_sensors_stay():
    put("old")
    put("{{ ds }}")
    for task_id in ("subclass", "file"):
        assert "execute" not in vars(dag.get_task(task_id).prepare_for_execution())
        Try(task_id).expect("success", "Poking")
    Try("unlisted").expect("success", "since it has silent_fail", pokes=1)
    Try("braces").expect("success", "would take for a template", pokes=1)
    Try("secret").expect("success", "its headers holds a secret", pokes=1)
    Try("mismatch").expect("success", "another endpoint_url", pokes=1)
    Try("wasb_mismatch").expect("success", "another endpoint", pokes=1)
    Try("met", has_triggerer=False).expect("success", "no triggerer is alive", pokes=1)
    error = Try("error")
    if error.result == "PitotWaitTrigger":
        trigger([error])
    error.expect("AirflowException", "ended as failed", pokes=1)


def a_sensor_takes_its_wait_back():
    # A worker that cannot tell whether there is a triggerer has the trigger answer at once, and then defers for good.
    unsure = Try("open", has_triggerer=None)
    assert unsure.deferral.timeout < timedelta(minutes=2)
    trigger([unsure])
    assert unsure.expect("PitotWaitTrigger", pokes=0).deferral.timeout > timedelta(hours=1)

    cancelled = Try("open_and_deferring")
    trigger([cancelled], lambda: waits.cancel(find_pitot(), cancelled.deferral.trigger.wait_id))
    assert cancelled.expect("S3KeyTrigger", "ended as cancelled").deferral.timeout < timedelta(seconds=100)
    cancelled.resume(handover.FAILED, error="Trigger failure", traceback=["in the sensor's own trigger"])
    cancelled.expect("TaskDeferralError")

    # Each try has its own wait.
    abandoned = Try("open")
    assert abandoned.deferral.trigger.wait_id != unsure.deferral.trigger.wait_id
    never_triggered = Try("open_and_deferring")
    wait_id = never_triggered.deferral.trigger.wait_id
    never_triggered.resume(handover.FAILED, error="", traceback=["No module named 'airflow_provider_pitot'"])
    never_triggered.expect("S3KeyTrigger")
    assert waits.answer(pitot.get(waits.path_of(wait_id)))["state"] == "cancelled"
    put("later")
    abandoned.resume(handover.FAILED, error=Attempt(abandoned.context).timeout_error())
    abandoned.expect("success", "no triggerer has run it", pokes=1)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        os.environ["AIRFLOW_CONN_PITOT_DEFAULT"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        Try("met").expect("success", "Pitot cannot be reached", pokes=1)
        ends.LONGEST_OUTAGE_SECONDS = 0
        trigger([unsure])
        unsure.expect("success", "Pitot cannot be reached", pokes=1)


pitot_finds_what_sensors_seek()
a_sensor_lists_what_pitot_cannot_give_exactly()
only_the_address_of_an_account_is_sent()
timeouts_are_airflows()
some_sensors_stay()
a_sensor_takes_its_wait_back()
