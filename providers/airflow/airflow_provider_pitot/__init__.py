"""Hands the waits of Apache Airflow's sensors to Pitot, and links the two.

Airflow imports this package while it loads its own settings, so nothing here imports Airflow.
"""

import sys
from typing import Any


def inside_pitot() -> bool:
    """Returns whether this process is one in which Pitot itself reads or runs Airflow's files.

    Pitot often shares Airflow's environment and settings. The provider must do nothing there.
    """
    return "pitot_airflow" in sys.modules


def get_provider_info() -> dict[str, Any]:
    """Describes the package to Airflow's list of providers."""
    return {
        "package-name": "airflow-provider-pitot",
        "name": "Pitot",
        "description": "Hands the waits of Airflow's sensors to Pitot, and links the two.",
    }
