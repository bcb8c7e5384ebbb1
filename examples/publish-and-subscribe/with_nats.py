#!/usr/bin/env python3
"""Publishes an event over NATS, and follows the events until the run that it caused has ended."""

import argparse
import asyncio
import json
import os
import sys
from typing import Any

import nats


async def publish_and_follow(event_id: str, rows: int) -> dict[str, Any]:
    async with await nats.connect(os.environ.get("PITOT_NATS", "nats://127.0.0.1:4222")) as broker:
        # Subscribe before publishing, so that nothing is missed.
        runs = await broker.subscribe("pitot.events.run.load_orders.*")

        # The partition passes on to the run, which tells it from the runs of other events.
        event = {"dataset": "orders", "id": event_id, "partition": event_id, "extra": {"rows": rows}}
        answer = json.loads((await broker.request("pitot.publish", json.dumps(event).encode(), timeout=30)).data)
        if "detail" in answer:
            raise ValueError(answer["detail"])
        if answer["duplicates"]:
            raise ValueError(f"{event_id} was published before, so it starts no run; give a new id")

        async for message in runs.messages:
            run: dict[str, Any] = json.loads(message.data)["data"]
            if run.get("partition") == event_id and run["state"] in ("success", "failed"):
                return run
    raise ConnectionError("the subscription ended before the run did")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("id")
    parser.add_argument("rows", type=int)
    arguments = parser.parse_args()
    try:
        run = asyncio.run(publish_and_follow(arguments.id, arguments.rows))
    except (ValueError, OSError, nats.errors.Error) as error:
        sys.exit(str(error))
    print(run["dag"], run["run_id"], run["state"])
    return 0 if run["state"] == "success" else 1


if __name__ == "__main__":
    sys.exit(main())
