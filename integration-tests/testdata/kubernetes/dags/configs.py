"""Tasks whose pods Pitot and Airflow's own PodGenerator must build alike. No image can be pulled, so none runs."""

from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from kubernetes.client import models as k8s

TEMPLATE = str(Path(__file__).parent.parent / "pod.yaml")


def override(metadata=None, **spec):
    return k8s.V1Pod(metadata=metadata, spec=k8s.V1PodSpec(**spec))


def variable(name, value):
    return k8s.V1EnvVar(name=name, value=value)


LARGE = override(
    k8s.V1ObjectMeta(labels={"team": "finance", "tier": "large"}, annotations={"note": "heavy"}),
    containers=[
        k8s.V1Container(
            name="base",
            env=[variable("MODE", "full")],
            volume_mounts=[k8s.V1VolumeMount(name="cache", mount_path="/cache")],
            resources=k8s.V1ResourceRequirements(limits={"memory": "8Gi"}),
        ),
        k8s.V1Container(name="proxy", env=[variable("PORT", "9")]),
        k8s.V1Container(name="third", image="third"),
    ],
    init_containers=[
        k8s.V1Container(name="second", image="second"),
        k8s.V1Container(name="fetch", env=[variable("DEPTH", "1")]),
    ],
    volumes=[k8s.V1Volume(name="cache", empty_dir=k8s.V1EmptyDirVolumeSource())],
    tolerations=[k8s.V1Toleration(key="large", operator="Exists")],
)
EMPTY_VALUES = override(
    containers=[k8s.V1Container(name="base", working_dir="", resources=k8s.V1ResourceRequirements())],
    node_selector={},
    tolerations=[],
    enable_service_links=False,
    termination_grace_period_seconds=0,
    automount_service_account_token=False,
)
SMALL = override(containers=[k8s.V1Container(name="base", image="missing", env=[variable("MODE", "quick")])])

CONFIGS = {
    "over_the_executors_template": {"pod_override": SMALL},
    "own_template": {"pod_template_file": TEMPLATE},
    "large": {"pod_template_file": TEMPLATE, "pod_override": LARGE},
    "empty_values": {"pod_template_file": TEMPLATE, "pod_override": EMPTY_VALUES},
}

with DAG("configs"):
    for task_id, config in CONFIGS.items():
        BashOperator(task_id=task_id, bash_command="true", executor_config=config)
