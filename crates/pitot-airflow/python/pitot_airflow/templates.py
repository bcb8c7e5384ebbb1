"""Tells which of Airflow's templates Pitot renders just as Airflow would."""

from typing import Any

import jinja2
from jinja2 import nodes

TASK = "task_id dag_id owner retries pool queue priority_weight upstream_task_ids downstream_task_ids"
INSTANCE = f"{TASK} run_id try_number max_tries map_index state hostname start_date end_date duration xcom_pull"
# Pitot itself checks top-level names and filters.
ATTRIBUTES = {
    "dag": "dag_id owner tags description timezone folder task_ids start_date end_date",
    "dag_run": "conf run_id dag_id run_type state external_trigger logical_date data_interval_start "
    "data_interval_end run_after queued_at start_date end_date",
    "task": TASK,
    "ti": INSTANCE,
    "task_instance": INSTANCE,
    "macros": "ds_add ds_format datetime_diff_for_humans datetime timedelta dateutil json uuid time random",
}
# Pitot has these names too, with other shapes.
DIFFERENT = {"triggering_asset_events", "triggering_dataset_events", "event", "events", "outputs", "item", "partition"}


def is_templated(text: str) -> bool:
    return any(mark in text for mark in ("{{", "{%", "{#"))


def difference(source: str, task: Any, plain_params: set[str], has_secrets_backend: bool) -> str | None:
    """Returns what in a template needs Airflow's own Jinja, if anything does."""
    dag = task.dag
    if not is_templated(source):
        return None
    is_native = dag.render_template_as_native_obj or getattr(task, "render_template_as_native_obj", None)
    if is_native or dag.jinja_environment_kwargs or dag.template_undefined is not jinja2.StrictUndefined:
        return "Jinja settings of its own"
    try:
        tree = jinja2.Environment(extensions=["jinja2.ext.do"]).parse(source)
    except jinja2.TemplateSyntaxError as error:
        return f"faulty syntax ({error})"
    own = {node.name for node in tree.find_all(nodes.Name) if node.ctx != "load"}
    names = {node.name for node in tree.find_all(nodes.Name)} - own
    filters = {node.name for node in tree.find_all(nodes.Filter)}
    foreign = names & {*DIFFERENT, *(dag.user_defined_macros or {})} | filters & set(dag.user_defined_filters or {})
    if "params" in names:
        foreign |= {f"params.{name}" for name in set(task.params) - plain_params if name in source}
    if has_secrets_backend:
        foreign |= names & {"var", "conn"}
    for node in tree.find_all(nodes.Getattr):
        owner = getattr(node.node, "name", None) if isinstance(node.node, nodes.Name) else None
        if owner in ATTRIBUTES and node.attr not in ATTRIBUTES[owner].split():
            foreign.add(f"{owner}.{node.attr}")
    for call in tree.find_all(nodes.Call):
        if getattr(call.node, "attr", None) == "xcom_pull" and not reads_own_run(call, dag.dag_id):
            foreign.add("an xcom_pull without task_ids, or from another run")
    return min(foreign, default=None)


def reads_own_run(call: nodes.Call, dag_id: str) -> bool:
    named = {keyword.key: keyword.value for keyword in call.kwargs}
    dag = getattr(named.get("dag_id", nodes.Const(dag_id)), "value", None)
    has_task = bool(call.args) or "task_ids" in named
    return has_task and len(call.args) <= 1 and dag == dag_id and not named.keys() & {"include_prior_dates", "run_id"}
