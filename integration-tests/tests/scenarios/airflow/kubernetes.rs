//! Airflow's files under the Kubernetes executor.

use pitot_integration_tests::{Kubernetes, kubernetes_provider, venv_program};
use serde_json::{Value, json};

use super::support::*;
use crate::cluster::kubernetes::{created_pod, with_executor};

/// Returns a pod's spec without the fields through which Pitot or Airflow starts the task.
fn users_part(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    spec["restartPolicy"].take();
    let container = &mut spec["containers"][0];
    for key in ["command", "args", "terminationMessagePolicy"] {
        container[key] = Value::Null;
    }
    let is_own = |name: &str| name.starts_with("PITOT_TASK_") || name == "AIRFLOW_IS_K8S_EXECUTOR_POD";
    container["env"].as_array_mut().unwrap().retain(|variable| !is_own(text(&variable["name"])));
    spec
}

#[tokio::test]
async fn executor_config_gives_the_pod_that_airflow_would_create() {
    let Some(cluster) = Kubernetes::start().await else { return };
    let code = "
import os, sys
old = {'envs': {'PITOT_PYTHON': sys.executable, 'TEAM': 'finance'}, 'request_memory': '1Gi', 'limit_cpu': '2'}
with DAG('d', on_failure_callback=lambda context: note('called back')):
    @task(executor_config={'KubernetesExecutor': old})
    def old_dict():
        note(os.environ['TEAM'])
    old_dict()
    BashOperator(task_id='unknown', bash_command='true', executor_config={'KubernetesExecutor': {'gpus': 1}})
    BashOperator(task_id='no_file', bash_command='true', executor_config={'pod_template_file': '$ROOT/absent.yaml'})
    BashOperator(task_id='secret', bash_command='true', executor_config={'KubernetesExecutor': {'envs': {'KEY': Variable.get('api_key')}}})
";
    let python = venv_program("python");
    let provider = kubernetes_provider();
    let builder = project(code)
        .copy("integration-tests/testdata/kubernetes", "")
        .env("PITOT_VAR_API_KEY", "correct-horse-battery");
    let builder = builder.env("PYTHONPATH", &provider.to_string_lossy());
    let mut pitot = with_executor(&cluster, builder).await.build();
    let mut generator = tokio::process::Command::new(python);
    generator.env_clear().env("PYTHONPATH", provider).env("AIRFLOW_HOME", pitot.path("airflow"));
    generator.arg(pitot.path("airflows_pods.py")).arg(cluster.pod_template());
    let (generated, ()) = tokio::join!(generator.output(), pitot.start());
    let generated = generated.unwrap();
    assert!(generated.status.success(), "{}", String::from_utf8_lossy(&generated.stderr));
    let generated: Value =
        serde_json::from_str(String::from_utf8_lossy(&generated.stdout).lines().last().unwrap()).unwrap();

    wait_for_tasks(&pitot, "configs", &["empty_values", "large", "over_the_executors_template", "own_template"]).await;
    pitot.run_once("configs").await;
    for (task, airflows) in generated.as_object().unwrap() {
        // The API server fills in its defaults, as it has done for Pitot's pod.
        let path = format!("{}/pods?dryRun=All", Kubernetes::TASKS);
        let airflows = cluster.admin.post(&path, airflows.clone()).await.success().body;
        let pitots = created_pod(&cluster, task);
        assert_eq!(users_part(&pitots), users_part(&airflows), "{task}");
        for (part, key) in [("labels", "team"), ("labels", "origin"), ("labels", "dag_id"), ("annotations", "note")] {
            assert_eq!(pitots["metadata"][part][key], airflows["metadata"][part][key], "{key} of {task}");
        }
    }

    wait_for_tasks(&pitot, "d", &["no_file", "old_dict", "secret", "unknown"]).await;
    let run = pitot.run_once("d").await;
    assert_eq!(run["tasks"]["old_dict"]["state"], "success", "{}", pitot.logs("d", "r", "old_dict").await);
    assert_failed(&run, "unknown", &["has 'gpus' in KubernetesExecutor, which Pitot does not understand"]);
    assert_failed(&run, "no_file", &["pod_template_file that cannot be read", "absent.yaml"]);
    assert_failed(&run, "secret", &["holds a secret"]);
    assert_eq!(pitot.wait_for_lines("out", 2).await, ["finance", "called back"]);
    let resources = &created_pod(&cluster, "old_dict")["spec"]["containers"][0]["resources"];
    assert_eq!(*resources, json!({"limits": {"cpu": "2"}, "requests": {"cpu": "2", "memory": "1Gi"}}));
}
