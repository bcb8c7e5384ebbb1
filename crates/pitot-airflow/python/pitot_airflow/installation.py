"""Describes this Python and its Airflow as Rust's `Installation`. It must be quick, so it does not import Airflow."""

import configparser
import contextlib
import hashlib
import json
import os
import re
import sys

from . import airflow_version

# These variables differ between two starts by the same shell, service manager or container runtime.
VOLATILE = re.compile(r"_|SHLVL|(OLD)?PWD|HOSTNAME|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_\w+|SSH_\w+|TMUX\w*|WINDOWID")
DEFAULT_FILE_TEST = "airflow.utils.file.might_contain_dag_via_default_heuristic"


def core_settings() -> dict[str, str]:
    """Returns the options of the section `core` that airflow.cfg or the environment sets."""
    file = configparser.ConfigParser(interpolation=None, strict=False)
    # Importing Airflow reports a file that cannot be read.
    with contextlib.suppress(configparser.Error, UnicodeError):
        file.read(os.environ["AIRFLOW_CONFIG"])
    prefix = "AIRFLOW__CORE__"
    given = {name.removeprefix(prefix).lower(): value for name, value in os.environ.items() if name.startswith(prefix)}
    return {**(file["core"] if file.has_section("core") else {}), **given}


def words(settings: dict[str, str], is_airflow_2: bool) -> list[list[str]]:
    """Returns the lists of which a DAG file must hold one word each."""
    is_safe = settings.get("dag_discovery_safe_mode", "true").partition("#")[0].strip().lower() in ("true", "t", "1")
    if not is_safe or settings.get("might_contain_dag_callable", DEFAULT_FILE_TEST) != DEFAULT_FILE_TEST:
        return []
    return [["airflow"], ["dag"] if is_airflow_2 else ["dag", "asset"]]


def identity(own_folder: str) -> str:
    """Returns a digest that changes with the interpreter, its packages and its environment."""
    packages = []
    for folder in (entry for entry in sys.path if entry != own_folder and os.path.isdir(entry)):
        for entry in os.scandir(folder):
            if entry.name.endswith((".dist-info", ".egg-info", ".pth")):
                packages.append((entry.path, entry.stat(follow_symlinks=False).st_mtime_ns))
    variables = [
        (name, value.replace(own_folder, "")) for name, value in os.environ.items() if not VOLATILE.fullmatch(name)
    ]
    parts = [sys.executable, sys.version, sorted(packages), sorted(variables)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def main() -> None:
    if not airflow_version():
        return
    is_airflow_2 = airflow_version()[0] == 2
    settings = core_settings()
    syntax = settings.get("dag_ignore_file_syntax")
    found = {
        "identity": identity(sys.argv[1]),
        "is_airflow_2": is_airflow_2,
        "ignores_by_regexp": syntax == "regexp" if syntax else None,
        "words": words(settings, is_airflow_2),
    }
    print(json.dumps(found))


main()
