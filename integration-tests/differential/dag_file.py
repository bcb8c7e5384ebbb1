"""Writes the DAG file of a case."""

from pitot_airflow.proven.arguments import CLASSES

from .case import Case, Code

# The ways in which a case is run, by the last letter of its place. The reference is Airflow's own behaviour.
NATIVE = "n"
REFERENCE = "r"
# This is how Pitot runs a sensor in poke mode that it does not translate.
RESCHEDULED = "p"


def header(airflow: int, *classes: str) -> str:
    modules = {name: CLASSES[name].modules[airflow - 2] for name in classes}
    python = "airflow.operators.python" if airflow == 2 else "airflow.providers.standard.operators.python"
    lines = [
        "import datetime, witness",
        "from airflow.sdk import DAG, Asset, TaskGroup",
        f"from {python} import PythonOperator",
        *(f"from airflow.{module} import {name}" for name, module in modules.items()),
        "START = datetime.datetime(2026, 1, 1)",
        "USUAL = dict(schedule=None, start_date=START, is_paused_upon_creation=False)",
    ]
    if airflow == 2:
        lines[1] = "from airflow import DAG, Dataset as Asset\nfrom airflow.utils.task_group import TaskGroup"
    return "\n".join(lines) + "\n"


def text_of(sides: list[Case]) -> str:
    first = sides[0]
    return header(first.world.airflow, first.kind, "BashOperator") + "".join(map(dag_of, sides))


def reader_of(case: Case) -> str:
    """Returns the id of the DAG that writes down the XComs of the case's task."""
    return f"{case.place}_reader"


def dag_of(case: Case) -> str:
    arguments = dict(case.arguments)
    if case.place.endswith(REFERENCE):
        deferrable = arguments.get("deferrable", False)
        arguments["pre_execute"] = Code(f"witness.as_airflow_would({deferrable})", "function")
    elif case.place.endswith(RESCHEDULED):
        arguments["post_execute"] = Code("lambda *_: None", "function")
    settings = {"params": case.params, **case.dag_arguments}
    lines = [f"with DAG({case.place!r}, **USUAL | {settings!r}) as dag:"]
    if case.xcoms:
        returns = f"python_callable=lambda: {case.xcoms!r}"
        lines.append(f"    up = PythonOperator(task_id='up', {returns}, multiple_outputs=True).output")
    returned = [
        f"PythonOperator(task_id='up{number}', python_callable=lambda: {value!r}).output"
        for number, value in enumerate(case.returned)
    ]
    lines.append(f"    returned = [{', '.join(returned)}]")
    spelt = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    lines.append(f"    subject = {case.kind}({spelt})")
    if case.xcoms:
        lines.append("    up >> subject")
    # On Airflow 2, a task downstream would keep a subject that has callbacks in Python.
    lines.append(f"with DAG({reader_of(case)!r}, **USUAL):")
    lines.append(f"    PythonOperator(task_id='pull', python_callable=witness.pull, op_args=[{case.place!r}])")
    return "\n".join(lines) + f"\n{case.other_dags}\n"
