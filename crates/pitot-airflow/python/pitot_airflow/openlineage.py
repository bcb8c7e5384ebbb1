"""Makes Airflow's OpenLineage provider agree with Pitot on the ids of runs and tasks.

The provider makes an id from the logical date, which in Airflow belongs to one run. In Pitot, several runs may share a
date. `ids.rs` in the crate `pitot-openlineage` has the rule that tells them apart, and this module must follow it.
"""

import contextlib
import importlib
import os
import sys
from datetime import datetime
from typing import Any

from . import Json, find, wrap

PROVIDER = "airflow.providers.openlineage"
# Pitot sets this variable if it reports to a collector.
NAMESPACE = "AIRFLOW__OPENLINEAGE__NAMESPACE"
# The module in which the provider makes its ids depends on its release.
ID_MAKERS = ("plugins.adapter", "utils.utils")


def warm_up() -> None:
    """Imports the provider even if its events are turned off, since operators then still pass its ids on."""
    if NAMESPACE in os.environ:
        # Most installations have no provider, and a broken one must fail only the files that import it.
        with contextlib.suppress(Exception):
            importlib.import_module(f"{PROVIDER}.plugins.adapter")


def begin(job: Json) -> None:
    """Adapts the provider to the job's run, if the provider is in use."""
    if listener := sys.modules.get(f"{PROVIDER}.plugins.listener"):
        # On Airflow 2 the listener forks, and would then replace Pitot's stand-in by an empty database.
        vars(listener)["configure_orm"] = lambda **_: None
    run = job.get("run")
    if not run or is_known_by_its_date(run):
        return

    def with_run_id(original: Any, instant: datetime, data: bytes) -> Any:
        # For a run that has no logical date on Airflow 3, the provider has chosen another `instant`.
        return original(find("pendulum:parse")(run["logical_date"]), data + f".{run['run_id']}".encode())

    for name in ID_MAKERS:
        module = sys.modules.get(f"{PROVIDER}.{name}")
        if hasattr(module, "generate_static_uuid"):
            wrap(module, "generate_static_uuid", with_run_id)


def is_known_by_its_date(run: Json) -> bool:
    return run["kind"] in ("scheduled", "backfill") and run["partition"] is None
