"""The plugin that gives Airflow the link's routes and its listener.

Every Airflow process imports this module, so the routes are only built when a web server asks for them.
"""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

import airflow
from airflow.plugins_manager import AirflowPlugin

from . import inside_pitot, listener

URL_PREFIX = "/pitot/v1"

log = logging.getLogger(__name__)


class PitotPlugin(AirflowPlugin):  # type: ignore[misc]
    name = "pitot"

    @property
    def listeners(self) -> list[Any]:
        return [] if inside_pitot() else [listener]

    @cached_property
    def flask_blueprints(self) -> list[Any]:
        return routes_for("2", blueprint)

    @cached_property
    def fastapi_apps(self) -> list[Any]:
        return routes_for("3", fastapi_app)


def routes_for(major_release: str, build: Callable[[], Any]) -> list[Any]:
    """Returns what `build` gives if Airflow is of that release. The web server must start even if that fails."""
    if inside_pitot() or airflow.__version__.partition(".")[0] != major_release:
        return []
    try:
        return [build()]
    except Exception:
        log.exception("Pitot's routes are left out, since they do not work with this Airflow")
        return []


def blueprint() -> Any:
    from .link import flask_routes

    return flask_routes.blueprint(URL_PREFIX)


def fastapi_app() -> Any:
    from .link import fastapi_routes

    return {"name": "Pitot", "app": fastapi_routes.application(), "url_prefix": URL_PREFIX}
