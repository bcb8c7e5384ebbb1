"""Starts the services of Airflow 2 or 3 as forks of one process, which imports Airflow once for all of them.

    launcher.py migrate LOGIN PASSWORD    fills an empty database
    launcher.py fork APPS                 prepares what the services share, and then starts them as forks
    launcher.py exec                      starts each service as a program of its own

Each line of stdin is a service's name and its command. The launcher starts it, and writes its process id to NAME.pid.
APPS is `all` if tasks will run, and otherwise `core`, as for Airflow 3's `api-server --apps`.
"""

import gc
import importlib
import inspect
import os
import sys
from importlib.metadata import version
from pathlib import Path

IS_AIRFLOW_2 = version("apache-airflow").startswith("2.")
PROGRAMS = {"airflow": ("airflow.__main__", "main"), "gunicorn": ("gunicorn.app.wsgiapp", "run")}
# Every task and every parse of a file is a fork, which would otherwise import these again.
TASK_MODULES = ["airflow.providers.amazon.aws.sensors.s3"]
TASK_MODULES_OF_2 = [
    "airflow.cli.commands.task_command",
    "airflow.decorators",
    "airflow.operators.trigger_dagrun",
    "airflow.sensors.external_task",
    "airflow.task.task_runner.standard_task_runner",
]
TASK_MODULES_OF_3 = [
    "airflow.providers.standard.operators.trigger_dagrun",
    "airflow.providers.standard.sensors.external_task",
    "airflow.sdk.execution_time.task_runner",
]


def migrate(login: str, password: str) -> None:
    from airflow.utils.db import upgradedb

    upgradedb()
    if IS_AIRFLOW_2:
        add_admin(login, password)


def add_admin(login: str, password: str) -> None:
    from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder
    from werkzeug.security import generate_password_hash

    # Airflow 2 checks the password at every request, which takes a tenth of a second with the usual hash.
    hashed = generate_password_hash(password, method="pbkdf2:sha256:1")
    with get_application_builder() as builder:
        builder.sm.sync_roles()
        admin = builder.sm.find_role("Admin")
        builder.sm.add_user(login, "Pitot", "Tests", "pitot@example.com", admin, hashed_password=hashed)


def build_server(apps: str) -> None:
    """Builds the server's application, which Airflow caches. A server that was killed is then back at once."""
    if IS_AIRFLOW_2:
        from airflow.www.app import cached_app

        cached_app()
        return
    from airflow.api_fastapi.app import cached_app

    for route in cached_app(apps=apps).routes:
        if getattr(route, "path", None) == "/execution":
            # Otherwise the first task waits several seconds for this.
            route.app._cadwyn_initialize()


def build_triggerers_api() -> None:
    """Builds the API that Airflow 3's triggerer runs for its triggers, which takes seconds at each of its starts."""
    from airflow.jobs import triggerer_job_runner

    api = triggerer_job_runner.in_process_api_server()
    api.app._cadwyn_initialize()
    triggerer_job_runner.in_process_api_server = lambda: api


def prepare(apps: str) -> None:
    import airflow.__main__  # noqa: F401
    from airflow import settings
    from sqlalchemy.orm import configure_mappers

    build_server(apps)
    if apps == "all":
        for module in TASK_MODULES + (TASK_MODULES_OF_2 if IS_AIRFLOW_2 else TASK_MODULES_OF_3):
            importlib.import_module(module)
        if not IS_AIRFLOW_2:
            build_triggerers_api()
    configure_mappers()
    # Amazon's hooks call this. Its first call looks up the file of every module, which would be half of a task's work.
    inspect.stack()
    # Forks must not share a connection to the database.
    settings.Session.remove()
    settings.engine.dispose()


def run_here(command: list[str]) -> None:
    module, function = PROGRAMS[command[0]]
    sys.argv = command
    gc.freeze()
    gc.enable()
    getattr(importlib.import_module(module), function)()


def run_program(command: list[str]) -> None:
    os.execv(Path(sys.executable).with_name(command[0]), command)


def start_services(run) -> None:
    for line in sys.stdin:
        name, *command = line.split()
        pid = os.fork()
        if pid == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            sys.exit(run(command))
        Path(f"{name}.pid").write_text(f"{pid}\n")


# Collecting garbage would take two fifths of the time that Airflow needs to start.
gc.disable()
match sys.argv[1:]:
    case ["migrate", login, password]:
        migrate(login, password)
    case ["fork", apps]:
        prepare(apps)
        start_services(run_here)
    case ["exec"]:
        start_services(run_program)
    case _:
        sys.exit(__doc__)
