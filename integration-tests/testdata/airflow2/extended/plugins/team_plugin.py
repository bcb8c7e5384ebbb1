"""A plugin that reads a variable while it is imported."""

from airflow.models import Variable
from airflow.plugins_manager import AirflowPlugin

GREETING = Variable.get("greeting", default_var="no greeting")


def greet(name):
    return f"{GREETING}, {name}"


class Team(AirflowPlugin):
    name = "team"
    macros = (greet,)
