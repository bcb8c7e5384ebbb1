//! Airflow 2 and Airflow 3 run side by side, and a run keeps the modules and plugins of its commit.

use pitot_integration_tests::{GitRemote, Pitot, airflow2_program, venv_program};
use serde_json::json;

const PRODUCER: &str = r#"
import os, subprocess
from pathlib import Path
from airflow.sdk import DAG, Asset, task
from airflow.providers.standard.operators.bash import BashOperator

with DAG("produce", is_paused_upon_creation=False):
    @task
    def hold():
        subprocess.run([os.environ["TEST_ROOT"] + "/gate", "hold"], check=True)

    @task(outlets=[Asset(name="orders", uri="s3://lake/orders")])
    def versions():
        import airflow, helpers, team_plugin
        return [airflow.__version__[0], "DAG one", helpers.VERSION, team_plugin.VERSION]

    by_path = BashOperator(task_id="by_path", bash_command=f"cat {Path(__file__).parent}/version.txt")
    hold() >> [versions(), by_path]
"#;

const CONSUMER: &str = r#"
import os
from datetime import datetime
import airflow
from airflow import DAG, Dataset
from airflow.operators.python import PythonOperator

with DAG("consume", start_date=datetime(2026, 1, 1), schedule=[Dataset("s3://lake/orders")], is_paused_upon_creation=False):
    PythonOperator(task_id="where", python_callable=lambda: [airflow.__version__[0], os.environ["TEAM"], os.environ.get("TEST_ROOT")])
"#;

const UNTOUCHED: &str = r#"
import os
from airflow.sdk import DAG
with open(os.environ["TEST_ROOT"] + "/loads", "a") as loads:
    print("loaded", file=loads)
dag = DAG("untouched")
"#;

fn push(remote: &GitRemote, version: &str) -> String {
    let module = format!("VERSION = {version:?}\n");
    let dag = PRODUCER.replace("DAG one", version);
    let files = [
        ("dags/produce.py", &*dag),
        ("dags/helpers.py", &module),
        ("plugins/team_plugin.py", &module),
        ("dags/version.txt", version),
    ];
    remote.commit(&files)
}

#[tokio::test]
async fn a_run_keeps_its_dag_modules_and_plugins_and_its_asset_starts_a_dag_on_airflow_2() {
    let remote = GitRemote::start();
    let first = push(&remote, "one");
    let settings = format!(
        "{}python = {:?}\nenv = {{ TEST_ROOT = \"$ROOT\" }}\n\
         [projects.finance]\ndags = \"finance/dags\"\npython = {:?}\nenv = {{ TEAM = \"finance\" }}\n",
        remote.table("sales"),
        venv_program("python"),
        airflow2_program("python")
    );
    let pitot = Pitot::builder().file("pitot.toml", &settings).file("finance/dags/consume.py", CONSUMER).start().await;
    for project in ["sales", "finance"] {
        pitot
            .wait_until_project(project, "no loading file", |it| {
                it["is_opening"] == false && it["loading_files"][0].is_null()
            })
            .await;
    }
    let early = pitot.trigger("produce", json!({})).await;
    pitot.gate("hold").wait_for_arrivals(1).await;

    let second = push(&remote, "two");
    pitot.wait_for_commit("sales", &second).await;
    let late = pitot.trigger("produce", json!({})).await;
    pitot.gate("hold").open();
    for (run_id, commit, version) in [(early, first, "one"), (late, second, "two")] {
        let run = pitot.wait_for_run("produce", &run_id, "success").await;
        assert_eq!(run["commit"], commit);
        assert_eq!(run["tasks"]["versions"]["output"], json!(["3", version, version, version]));
        assert_eq!(run["tasks"]["by_path"]["output"], version);
    }

    let consumed = &pitot.wait_for_runs("consume", 1, "success").await[0];
    let run = pitot.run("consume", consumed["run_id"].as_str().unwrap()).await;
    assert_eq!(run["tasks"]["where"]["output"], json!(["2", "finance", null]));
    assert_eq!(super::problems(&pitot).await, [] as [serde_json::Value; 0]);
}

#[tokio::test]
async fn a_commit_loads_only_the_files_that_it_changes_and_one_that_fails_to_import_is_refused() {
    let remote = GitRemote::start();
    let other = |id: &str| format!("from airflow.sdk import DAG\nimport helpers\ndag = DAG({id:?})\n");
    let first =
        remote.commit(&[("dags/untouched.py", UNTOUCHED), ("dags/other.py", &other("first")), ("dags/helpers.py", "")]);
    let settings =
        format!("{}python = {:?}\nenv = {{ TEST_ROOT = \"$ROOT\" }}\n", remote.table("sales"), venv_program("python"));
    let pitot = Pitot::builder().file("pitot.toml", &settings).start().await;
    pitot
        .wait_until_project("sales", "the first load", |it| it["commit"] == first && it["loading_files"][0].is_null())
        .await;

    let second = remote.commit(&[("dags/other.py", &other("second"))]);
    pitot.wait_for_commit("sales", &second).await;
    // The commit and its definitions come into force together.
    pitot.get(&pitot.dag_path("second")).await.success();
    let broken = remote.commit(&[("dags/helpers.py", "import no_such_module\n")]);
    let project = pitot.wait_until_project("sales", "a refusal", |it| it["refused_commit"] == broken).await;
    assert!(project["trouble"].as_str().unwrap().contains("it breaks other.py"), "{project}");
    assert_eq!(project["commit"], second);
    let mended = remote.commit(&[("dags/no_such_module.py", "")]);
    let judged = |it: &serde_json::Value| it["commit"] == mended || it["refused_commit"] == mended;
    assert_eq!(pitot.wait_until_project("sales", "a verdict", judged).await["commit"], mended);
    assert_eq!(pitot.lines("loads").len(), 1);
}
