"""The routes by which Pitot reads and writes Airflow's runs and events, and moves a DAG. Start at `routes.py`.

The same code serves Airflow 2 and 3. What differs is in `airflow2.py` and `airflow3.py`, which have the same names.
"""

from typing import TYPE_CHECKING

import airflow

if TYPE_CHECKING or not airflow.__version__.startswith("2."):
    from . import airflow3 as release
else:
    from . import airflow2 as release

__all__ = ["release"]
