"""Turns a task's `executor_config` into the settings of its pod, as the cncf-kubernetes provider reads it."""

import importlib
import json
import os
from collections.abc import Mapping
from typing import Any

from . import Json, find
from .values import is_json

TEMPLATE_BYTES = 256 * 1024
KEYS = ("pod_override", "pod_template_file", "KubernetesExecutor")

# The keys of the old `KubernetesExecutor` dict whose values go into the pod as they are, with their places there.
OLD_KEYS = {
    "labels": ("metadata", "labels"),
    "annotations": ("metadata", "annotations"),
    "name": ("metadata", "name"),
    "namespace": ("metadata", "namespace"),
    "image": ("container", "image"),
    "image_pull_policy": ("container", "imagePullPolicy"),
    "cmds": ("container", "command"),
    "args": ("container", "args"),
    "ports": ("container", "ports"),
    "resources": ("container", "resources"),
    "volume_mounts": ("container", "volumeMounts"),
    "affinity": ("spec", "affinity"),
    "dnspolicy": ("spec", "dnsPolicy"),
    "hostnetwork": ("spec", "hostNetwork"),
    "init_containers": ("spec", "initContainers"),
    "node_selectors": ("spec", "nodeSelector"),
    "priority_class_name": ("spec", "priorityClassName"),
    "restart_policy": ("spec", "restartPolicy"),
    "schedulername": ("spec", "schedulerName"),
    "security_context": ("spec", "securityContext"),
    "service_account_name": ("spec", "serviceAccountName"),
    "tolerations": ("spec", "tolerations"),
    "volumes": ("spec", "volumes"),
}
OLD_RESOURCES = {
    "requests": {"request_cpu": "cpu", "request_memory": "memory", "ephemeral-storage": "ephemeral-storage"},
    "limits": {"limit_cpu": "cpu", "limit_memory": "memory", "ephemeral-storage": "ephemeral-storage"},
}


class Refused(Exception):
    """Says why Pitot cannot make the pod. The text follows the words "its executor_config"."""


def settings(task: Any) -> Json | None:
    """Returns the JSON of `PodSettings`, or None for a task that asks nothing of its pod."""
    config = task.executor_config
    if not config:
        return None
    try:
        if not isinstance(config, Mapping):
            raise Refused("is not a dict")
        if unknown := [key for key in config if key not in KEYS]:
            raise Refused(f"has the key {unknown[0]!r}, and Pitot knows only {', '.join(KEYS)}")
        return {"template": template(config.get("pod_template_file")), "overrides": overrides(config), "refusal": None}
    except Refused as refusal:
        return {"template": None, "overrides": None, "refusal": f"its executor_config {refusal}"}


def template_files(dag: Any) -> set[str]:
    """Returns the files whose change must load the DAG again."""
    configs = (task.executor_config for task in dag.tasks)
    paths = (config.get("pod_template_file") for config in configs if isinstance(config, Mapping))
    return {os.fspath(path) for path in paths if path and is_absolute_path(path)}


def is_absolute_path(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and os.path.isabs(path)


def template(path: Any) -> Any:
    if not path:
        return None
    if not is_absolute_path(path):
        raise Refused(f"names the pod_template_file {path}, which is not an absolute path")
    yaml = importlib.import_module("yaml")
    try:
        if os.path.getsize(path) > TEMPLATE_BYTES:
            raise Refused(f"names the pod_template_file {path}, which is past the limit of {TEMPLATE_BYTES} bytes")
        with open(path, encoding="utf-8") as file:
            pod = yaml.load(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise Refused(f"names a pod_template_file that cannot be read: {error}") from error
    if not isinstance(pod, dict) or not is_json(pod):
        raise Refused(f"names the pod_template_file {path}, which does not hold a pod")
    return pod


def overrides(config: Mapping[str, Any]) -> Json | None:
    pod = config.get("pod_override")
    old = config.get("KubernetesExecutor")
    if pod and old:
        raise Refused("has both pod_override and KubernetesExecutor")
    if old:
        return without_empty_dicts(from_old_dict(old))
    if not pod:
        return None
    if not any(kind.__name__ == "V1Pod" for kind in type(pod).__mro__):
        raise Refused(f"has a pod_override that is a {type(pod).__name__}, and must be a V1Pod")
    return without_empty_dicts(as_json(pod))


def from_old_dict(given: Any) -> Json:
    if not isinstance(given, Mapping):
        raise Refused("has a KubernetesExecutor that is not a dict")
    old = {key: value for key, value in as_json(dict(given)).items() if value}
    parts: Json = {"metadata": {}, "spec": {}, "container": {"name": "base"}}
    container = parts["container"]
    resources = {
        kind: {name: old[key] for key, name in names.items() if key in old} for kind, names in OLD_RESOURCES.items()
    }
    if any(resources.values()):
        if "resources" in old:
            raise Refused("has both resources and single requests or limits in KubernetesExecutor")
        container["resources"] = resources
    for key, value in old.items():
        if key in OLD_KEYS:
            part, name = OLD_KEYS[key]
            parts[part][name] = value
        elif key == "envs" and isinstance(value, dict):
            container["env"] = [{"name": name, "value": text} for name, text in value.items()]
        elif key == "envs":
            container["env"] = value
        elif key == "configmaps" and isinstance(value, list):
            container["envFrom"] = [{"configMapRef": {"name": name}} for name in value]
        elif key == "image_pull_secrets" and isinstance(value, str):
            parts["spec"]["imagePullSecrets"] = [{"name": name} for name in value.split(",")]
        elif not any(key in names for names in OLD_RESOURCES.values()):
            raise Refused(f"has {key!r} in KubernetesExecutor, which Pitot does not understand")
    return {"metadata": parts["metadata"], "spec": {**parts["spec"], "containers": [container]}}


def as_json(value: Any) -> Json:
    """Writes the objects of the Kubernetes client as that client sends them."""

    def serialize(model: Any) -> Any:
        return find("kubernetes.client:ApiClient")().sanitize_for_serialization(model)

    try:
        converted: Json = json.loads(json.dumps(value, default=serialize, allow_nan=False))
    except Exception as error:
        raise Refused(f"holds a value that is not part of a pod: {error}") from error
    return converted


def without_empty_dicts(pod: Json) -> Json:
    """Airflow merges an empty dict as if it were not there, but not an empty object. JSON has one form for both."""
    spec = pod.get("spec")
    for key in ("nodeSelector", "overhead"):
        if isinstance(spec, dict) and spec.get(key) == {}:
            del spec[key]
    return pod
