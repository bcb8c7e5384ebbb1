"""Runs generated tasks both natively and as Airflow's own classes, and compares what they did. See `__main__`."""

import sys
from pathlib import Path

# The cases are drawn from the lists that the translation goes by.
sys.path.append(str(Path(__file__).parents[2] / "crates/pitot-airflow/python"))
sys.dont_write_bytecode = True
