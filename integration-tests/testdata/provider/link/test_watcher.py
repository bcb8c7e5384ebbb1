"""An asset's watcher follows a dataset of Pitot."""

import asyncio
import unittest
from types import SimpleNamespace
from unittest import mock

from support import ON_3


@unittest.skipUnless(ON_3, "Airflow 2 has no watchers")
class Watcher(unittest.IsolatedAsyncioTestCase):
    """The trigger follows a real Pitot. A dictionary takes the place of the triggerer's variables."""

    async def test_no_event_is_lost_and_history_is_left_out(self):
        import httpx
        from airflow_provider_pitot import watcher
        from airflow_provider_pitot.connection import find_pitot

        pitot = find_pitot("pitot_real")
        variables = {}
        has_saved = asyncio.Event()

        async def ask_supervisor(request, key, value=None, description=None):
            if request == "PutVariable":
                variables[key] = value
                has_saved.set()
            missing = SimpleNamespace(error=SimpleNamespace(name="VARIABLE_NOT_FOUND"))
            return SimpleNamespace(value=variables[key]) if key in variables else missing

        def publish(*ids):
            events = [{"dataset": "followed", "id": one} for one in ids]
            httpx.post(f"{pitot.url}/api/v1/events", headers=pitot.headers, json=events).raise_for_status()

        async def one_run():
            return [event.payload["id"] async for event in watcher.PitotDatasetTrigger("followed", "pitot_real").run()]

        with mock.patch.multiple(watcher, ask_supervisor=ask_supervisor, BATCH_EVENTS=12):
            publish("history")
            first = asyncio.create_task(one_run())
            await asyncio.wait_for(has_saved.wait(), 60)
            publish("first")
            self.assertEqual(await asyncio.wait_for(first, 60), ["first"])
            # The triggerer dies before Airflow has stored that event, and a backlog builds up.
            watcher.unsaved.clear()
            backlog = [str(number) for number in range(20)]
            publish(*backlog)
            batches = [await asyncio.wait_for(one_run(), 60) for _ in range(2)]
        self.assertEqual(batches, [["first", *backlog[:11]], backlog[11:]])
