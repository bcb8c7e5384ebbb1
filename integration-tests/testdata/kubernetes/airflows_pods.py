"""Prints the pod that Airflow's KubernetesExecutor would create for each task. The argument is its default template."""

import json
import runpy
import sys
from pathlib import Path

from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator

pods = {}
for task_id, config in runpy.run_path(str(Path(__file__).parent / "dags/configs.py"))["CONFIGS"].items():
    pod = PodGenerator.construct_pod(
        dag_id="configs",
        task_id=task_id,
        pod_id="airflows",
        try_number=1,
        kube_image=None,
        date=None,
        args=[],
        pod_override_object=PodGenerator.from_obj(config),
        base_worker_pod=PodGenerator.deserialize_model_file(config.get("pod_template_file", sys.argv[1])),
        namespace="pitot-tasks",
        scheduler_job_id="1",
    )
    pods[task_id] = PodGenerator.serialize_pod(pod)
print(json.dumps(pods))
