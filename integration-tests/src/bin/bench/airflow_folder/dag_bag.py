"""Loads the DAG folder as Airflow does, and fails unless it holds as many DAGs as the argument says."""

import sys

from airflow.models.dagbag import DagBag

sys.path.append("dags")
bag = DagBag("dags")
assert len(bag.dags) == int(sys.argv[1]), bag.import_errors
