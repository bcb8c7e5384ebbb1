"""Has many templates rendered by native tasks and by Airflow, in a scheduled run and in a manual one."""

import json
import random

from . import dag_file
from .pitot import eventually
from .templates import DATA, TAGS, VARIABLES, Templates
from .world import World

TEMPLATES_IN_A_DAG = 60
MANUAL_DATE = "2026-03-29T06:30:15+00:00"
# The schedule gives one run, on the day on which Europe's clocks change.
DAG = """
SOURCES = {sources!r}
DATA = {data!r}
DATES = dict(start_date=datetime.datetime(2026, 3, 29), end_date=datetime.datetime(2026, 3, 29, 12), catchup=True)
with DAG({name!r}, params=DATA, **USUAL | DATES | dict(schedule={schedule!r})):
    up = PythonOperator(task_id='up', python_callable=lambda: DATA, multiple_outputs=True)
    up >> PythonOperator(task_id='reference', python_callable=witness.render, op_args=[witness.Raw(SOURCES)])
    for task_id, source in SOURCES.items():
        script = 'printenv RENDERED > {root}/seen/{name}.{{{{ run_id[0] | safe }}}}.' + task_id
        up >> BashOperator(task_id=task_id, bash_command=script, env={{'RENDERED': source}}, append_env=True)
"""


def environment() -> dict[str, str]:
    """Returns the variables and connections that templates read."""
    connection = {"conn_type": "generic", "host": "db", "login": "reader", "port": 5432, "extra": DATA["record"]}
    connections = {"PITOT_CONN_WORD": json.dumps(connection), "PITOT_CONN_DAY": "generic://host/base"}
    return {**connections, **{f"PITOT_VAR_{name.upper()}": value for name, value in VARIABLES.items()}}


def sweeps(seed: int, count: int, world: World) -> list["Sweep"]:
    """Goes through all constructs in a random order, and again, until there are `count` templates."""
    constructs = [*Templates("", "", world.airflow == 2).constructs, *TAGS]
    random.Random(seed).shuffle(constructs)
    chosen = [constructs[number % len(constructs)] for number in range(count)]
    starts = range(0, count, TEMPLATES_IN_A_DAG)
    return [Sweep(f"sweep{start}", seed, chosen[start : start + TEMPLATES_IN_A_DAG], world) for start in starts]


class Sweep:
    def __init__(self, name: str, seed: int, constructs: list[str], world: World) -> None:
        self.name = name
        self.file = f"{name}.py"
        self.world = world
        templates = Templates(f"{seed}/{name}", name, world.airflow == 2)
        self.is_scheduled = templates.random.random() < 0.7
        drawn = [templates.draw(construct) for construct in constructs]
        self.sources = {f"t{number}": source for number, (source, _) in enumerate(drawn)}
        self.used = {construct for _, used in drawn for construct in used}

    def write(self) -> None:
        schedule = "@daily" if self.is_scheduled else None
        dag = DAG.format(sources=self.sources, data=DATA, name=self.name, root=self.world.root, schedule=schedule)
        self.world.write(f"dags/{self.file}", dag_file.header(self.world.airflow, "BashOperator") + dag)

    def differences(self) -> list[str]:
        pitot = self.world.pitot
        pitot.wait_for_dag(self.name, self.file)
        if self.is_scheduled:
            eventually("the scheduled run", lambda: pitot.runs(self.name))
        pitot.trigger(self.name, MANUAL_DATE, {**DATA, "word": "From the conf"})
        return [found for run in pitot.runs(self.name) for found in self.compare(run["run_id"])]

    def compare(self, run_id: str) -> list[str]:
        tasks = self.world.pitot.ended(self.name, run_id)["tasks"]
        stem = f"seen/{self.name}.{run_id[0]}"
        if tasks["reference"]["state"] != "success":
            return [f"the reference failed: {tasks['reference']}"]
        [reference] = map(json.loads, self.world.lines(f"{stem}.rendered"))
        found = []
        for task_id, source in self.sources.items():
            task = tasks[task_id]
            file = self.world.root / f"{stem}.{task_id}"
            native = file.read_bytes().decode()[:-1] if task["state"] == "success" else None
            if task["kind"] != "bash":
                found.append(f"{source!r} is not native")
            elif native != reference[task_id]:
                shown = task.get("note") if native is None else native
                found.append(f"{source!r} in run {run_id[0]}: {shown!r}, and in Airflow {reference[task_id]!r}")
        return found
