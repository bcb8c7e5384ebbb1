"""The lists of what the differential test has shown to end alike in Pitot and in Airflow. Only that is translated.

The test, in integration-tests/differential, draws its cases from these lists, and fails if it never draws an entry.
Nothing here imports Airflow.
"""


class StaysInPython(Exception):
    """Its text completes "it runs in Python, since …"."""
