"""The example DAGs of the installed Airflow, which may be Airflow 2 or 3.

examples.py copy FOLDER            puts them into FOLDER/dags
examples.py test FOLDER [DAG...]   prints how each ends under `airflow dags test`, as lines of JSON
"""

import functools
import json
import multiprocessing
import os
import shutil
import sqlite3
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

DATE = "2026-12-02T00:00:00+00:00"
IS_AIRFLOW_2 = metadata.version("apache-airflow").startswith("2.")
PACKAGES = {"core": "airflow/example_dags"}
if not IS_AIRFLOW_2:
    PACKAGES["standard"] = "airflow/providers/standard/example_dags"
LEFT_OUT = {
    "Kubernetes": ["example_*kubernetes_executor.py"],
    "a web service": ["example_dag_decorator.py", "example_retry_policy.py", "tutorial_objectstorage.py"],
    "a package index": ["*_virtualenv.py", "example_branch_operator*.py", "example_python_*.py"],
    "a person at Airflow's web page": ["example_hitl_*.py"],
    "Airflow 3.4": ["example_asset_sensor.py"],
}
# Airflow registers these only when it loads the examples by itself.
PLUGINS = """
from airflow.example_dags.plugins.decreasing_priority_weight_strategy import *
from airflow.example_dags.plugins.workday import *
"""
TIMEOUT_SECONDS = 150
AT_ONCE = 4
# Python passes over a module that the installed release lacks.
PRELOADED = ["airflow.cli.cli_parser", "airflow.cli.commands.dag_command", "airflow.api_fastapi.execution_api.app"]
forks = multiprocessing.get_context("forkserver")


def copy(home: Path) -> None:
    ignore = shutil.ignore_patterns("plugins", "__pycache__", *(name for names in LEFT_OUT.values() for name in names))
    for name, package in PACKAGES.items():
        shutil.copytree(Path(sysconfig.get_path("purelib"), package), home / "dags" / name, ignore=ignore)
    (home / "plugins").mkdir()
    (home / "plugins/examples.py").write_text(PLUGINS)


def mark_runs_as_triggered() -> None:
    """Airflow 2 marks every manual run so, except under `airflow dags test`. `LatestOnlyOperator` goes by that mark."""
    from airflow.models.dag import DAG

    DAG.create_dagrun = functools.partialmethod(DAG.create_dagrun, external_trigger=True)


def command(folder: Path, arguments: tuple[str, ...]) -> None:
    from airflow import settings
    from airflow.cli import cli_parser

    if IS_AIRFLOW_2:
        mark_runs_as_triggered()
    os.chdir(folder)
    os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = str(folder / "dags")
    os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = f"sqlite:///{folder}/airflow.db"
    settings.configure_vars()
    settings.configure_orm()
    parsed = cli_parser.get_parser().parse_args(arguments)
    parsed.func(parsed)


def airflow(folder: Path, *arguments: str) -> None:
    """Airflow is imported once, and forked for each command."""
    process = forks.Process(target=command, args=(folder, arguments))
    process.start()
    process.join(TIMEOUT_SECONDS)
    process.kill()


def query(folder: Path, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
    with sqlite3.connect(folder / "airflow.db") as database:
        return database.execute(sql, parameters).fetchall()


def test(home: Path, dag: str, location: str) -> dict[str, Any]:
    """Tests the DAG in a folder with only its own file, since the command reads all that it finds."""
    folder = home / "tests" / dag
    file = Path(location).relative_to(home / "dags")
    shutil.copytree(home / "dags", folder / "dags", ignore=shutil.ignore_patterns("example_*.py", "tutorial*.py"))
    shutil.copy(home / "dags" / file, folder / "dags" / file)
    with sqlite3.connect(home / "airflow.db") as seed, sqlite3.connect(folder / "airflow.db") as own:
        seed.backup(own)
    # Airflow 2's command took its default folder from the settings when it was imported.
    airflow(folder, "dags", "test", dag, DATE, *(["--subdir", str(folder / "dags")] if IS_AIRFLOW_2 else []))
    rows = query(folder, "SELECT task_id, map_index, state FROM task_instance WHERE dag_id = ? ORDER BY 1, 2", dag)
    [(state,)] = query(folder, "SELECT state FROM dag_run WHERE dag_id = ?", dag) or [(None,)]
    tasks = {task if index < 0 else f"{task}[{index}]": state for task, index, state in rows}
    return {"dag": dag, "state": state, "tasks": tasks}


def test_all(home: Path, wanted: list[str]) -> None:
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ.update(AIRFLOW_HOME=str(home), AIRFLOW__CORE__LOAD_EXAMPLES="False")
    forks.set_forkserver_preload(PRELOADED)
    airflow(home, "db", "migrate")
    airflow(home, "connections", "add", "fs_default", "--conn-type", "fs", "--conn-extra", '{"path": "/"}')
    airflow(home, "dags", "reserialize")
    dags = query(home, "SELECT dag_id, fileloc FROM dag ORDER BY 1")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for ending in pool.map(lambda row: test(home, *row), [row for row in dags if row[0] in wanted or not wanted]):
            print(json.dumps(ending), file=results, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "copy":
        copy(Path(sys.argv[2]))
    else:
        test_all(Path(sys.argv[2]).resolve(), sys.argv[3:])
