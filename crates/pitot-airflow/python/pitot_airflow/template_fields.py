"""Gives the translation a task of a file that Pitot has read: its arguments become Pitot's templates."""

import ast
import contextlib
import math
from typing import Any
from urllib.parse import quote_plus

import jinja2
from airflow.configuration import conf
from jinja2 import nodes

from . import Json, assets
from .adapter import adapter
from .proven import StaysInPython
from .proven.arguments import is_templated, kind_of
from .proven.templates import Reading
from .task_api import DEFAULT_CONNECTIONS, task_api
from .translate.admission import is_airflow_2
from .translate.fields import Fields, captured, has_xcom_backend
from .values import is_json


class TemplateFields(Fields):
    """Gives a task's arguments as templates, and keeps those that it has given in `templates`."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.templates: list[str] = []

    def text_in(self, name: str, value: Any) -> str:
        source = self.source(name, value)
        return f"{source.removesuffix('}}')}| need_text }}}}" if kind_of(value) == "output" else source

    def json_in(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.json_in(name, item) for key, item in value.items()}
        if isinstance(value, (set, frozenset)) or (isinstance(value, float) and not math.isfinite(value)):
            raise StaysInPython(f"its {name} is not JSON")
        if isinstance(value, (list, tuple)):
            return [self.json_in(name, item) for item in value]
        if kind_of(value) in ("flag", "number", "none"):
            return value
        source = self.source(name, value)
        # A lone expression would keep its type in Pitot, where Airflow makes it text.
        return f"{source}{{{{ '' }}}}" if kind_of(value) == "template" else source

    def with_query(self, endpoint: str, query: dict[str, str]) -> str:
        pairs = [
            f"{quote_plus(name)}={captured('value', text)}{{{{ value | urlencode }}}}" for name, text in query.items()
        ]
        start = "{{ endpoint.partition('#')[0] }}{{ '&' if '?' in endpoint.partition('#')[0] else '?' }}"
        return captured("endpoint", endpoint) + start + "&".join(pairs)

    def connection(self, name: str) -> Json | None:
        # Airflow asks its backend first, so the backend may override a connection that Pitot has too.
        if has_secrets_backend():
            raise StaysInPython(f"the connection {name} may be in the secrets backend")
        return find_connection(name)

    def source(self, name: str, value: Any) -> str:
        source = str(value)
        if name not in self.task.template_fields:
            raise StaysInPython(f"its {name} is not among its template_fields")
        if source.endswith(tuple(self.task.template_ext)):
            raise StaysInPython(f"the file that its {name} names was not found")
        if kind_of(value) == "output":
            self.check_output(value)
        else:
            self.check_settings(source)
        if is_templated(source):
            self.check_constructs(source)
        self.templates.append(source)
        return source

    def check_output(self, output: Any) -> None:
        """Airflow fails on any other key that is missing, where a template gives None."""
        if output.key != "return_value" and not output.operator.multiple_outputs:
            raise StaysInPython(f"it takes the key {output.key} of a task without multiple_outputs")

    def check_settings(self, source: str) -> None:
        dag = self.task.dag
        is_changed = is_templated(source) or (dag.render_template_as_native_obj and is_python_literal(source))
        has_own = dag.render_template_as_native_obj or dag.template_undefined is not jinja2.StrictUndefined
        if dag.jinja_environment_kwargs or (is_changed and has_own):
            raise StaysInPython("its DAG has Jinja settings of its own")

    def check_constructs(self, source: str) -> None:
        dag = self.task.dag
        has_old_names = is_airflow_2() or adapter().has_airflow_2_dates(dag)
        reading = Reading(dag.dag_id, PlainTasks(dag), has_old_names)
        tree = reading.read(source)
        names = {node.name for node in tree.find_all(nodes.Name)}
        filters = {node.name for node in tree.find_all(nodes.Filter)}
        foreign = names & set(dag.user_defined_macros or {}) | filters & set(dag.user_defined_filters or {})
        if "params" in names:
            params = self.task.params.dump()
            foreign |= {f"params.{name}" for name, value in params.items() if name in source and not is_json(value)}
            if not conf.getboolean("core", "dag_run_conf_overrides_params", fallback=True):
                foreign.add("params, which a conf does not override here")
        of_the_run = {construct.removeprefix("dag_run.") for construct in reading.used}
        foreign |= {f"{name}, which a run for assets lacks" for name in of_the_run & assets.missing_dates(dag)}
        if has_secrets_backend():
            foreign |= names & {"var", "conn"}
        if has_xcom_backend() and any("xcom_pull" in construct for construct in reading.used):
            foreign.add("an xcom_pull from a custom XCom backend")
        if foreign:
            raise StaysInPython(f"a template has {min(foreign)}")


class PlainTasks:
    """The ids of a DAG's tasks that are not mapped. The outputs of a mapped task are a lazy sequence in Airflow."""

    def __init__(self, dag: Any) -> None:
        self.tasks = dag.task_dict

    def __contains__(self, task_id: object) -> bool:
        task = self.tasks.get(task_id)
        return task is not None and not task.is_mapped and not task.get_closest_mapped_task_group()


def find_connection(name: str) -> Json | None:
    """Looks among Pitot's own connections, without asking a secrets backend."""
    found: Json | None = task_api.call("connection", id=name) or DEFAULT_CONNECTIONS.get(name)
    return found


def has_secrets_backend() -> bool:
    return any(conf.get(*setting, fallback="") for setting in [("secrets", "backend"), ("workers", "secrets_backend")])


def is_python_literal(text: str) -> bool:
    """Returns whether rendering to native objects would turn this text into another value."""
    with contextlib.suppress(ValueError, SyntaxError, MemoryError, RecursionError):
        ast.literal_eval(text)
        return True
    return False
