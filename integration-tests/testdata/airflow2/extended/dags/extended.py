"""A DAG that relies on the team's settings and plugins."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable

with DAG("extended", start_date=datetime(2026, 1, 1), schedule=None, tags=["team"]):

    @task
    def names():
        print("the key is", Variable.get("api_key"))
        return ["Ada", "Bo"]

    @task
    def check(name, greeting, region, ti):
        assert (greeting, region, ti.max_tries) == ("hello, team", "from the backend", 4), (greeting, region)
        assert name == ["Ada", "Bo"][ti.map_index]
        assert ti.get_dagrun().get_task_instance("names").queue == "team"

    check.partial(greeting="{{ macros.team.greet('team') }}", region="{{ var.value.region }}").expand(name=names())
