"""Plays Pitot's part against the provider's plugin, in one process, on the database of a migrated Airflow 2 or 3.

Runs are created and started by the scheduler's own methods. No task is executed. On Airflow 3, the connection
`pitot_real` must name a running Pitot.
"""

import os
import unittest
from pathlib import Path

os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = str(Path(__file__).resolve().parent / "dags")

from support import parse_dags
from test_events import Events
from test_moving import Moving
from test_plugin import Plugin
from test_runs import Runs
from test_watcher import Watcher

__all__ = ["Events", "Moving", "Plugin", "Runs", "Watcher"]

if __name__ == "__main__":
    parse_dags()
    unittest.main()
