"""Many runs of a few sensors, each with a key of its own. Every task reads this file, so the DAG is kept small."""

import os
from datetime import datetime, timedelta, timezone

from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.sdk import DAG

RUNS = int(os.environ["RUNS"])
FIRST_DAY = datetime(2020, 1, 1, tzinfo=timezone.utc)
LAST_DAY = FIRST_DAY + timedelta(days=RUNS - 1)

with DAG("sensors", schedule="@daily", start_date=FIRST_DAY, end_date=LAST_DAY, catchup=True, max_active_runs=RUNS):
    for part in range(int(os.environ["SENSORS_PER_RUN"])):
        S3KeySensor(task_id=f"part-{part}", bucket_key=f"s3://lake/in/{{{{ ds }}}}/{part}", aws_conn_id="lake")
