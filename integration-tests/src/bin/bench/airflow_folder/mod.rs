//! Measures how soon Pitot has loaded a folder of Airflow's files, beside Airflow's own `DagBag`.

use pitot_integration_tests::{Pitot, eventually_within};
use serde_json::json;

use crate::airflow_files::Release;
use crate::measure::{WAIT_LIMIT, report, seconds};

const PIPELINE: &str = include_str!("pipeline.py");
const SHARED_MODULE: &str = include_str!("team.py");
const DAG_BAG: &str = include_str!("dag_bag.py");
/// The folder's last file, whose run shows that Pitot is ready. Its one task needs no Python.
const PROBE: &str = "
from airflow import DAG
from airflow.operators.empty import EmptyOperator

with DAG('probe', schedule=None, is_paused_upon_creation=False):
    EmptyOperator(task_id='nothing')
";

pub async fn load_and_restart(release: Release, files: usize) {
    let mut pitot = release.pitot().file("dags/team.py", SHARED_MODULE).file("dags/probe.py", PROBE).build();
    let pipelines = Vec::from_iter((1..files).map(|number| format!("pipeline_{number}")));
    for pipeline in &pipelines {
        pitot.write(&format!("dags/{pipeline}.py"), PIPELINE);
    }
    let work = |what| format!("{files} files on {}: {what}", release.name());

    // The first load brings the libraries into the page cache, for both sides.
    load_with_dag_bag(&pitot, release, files).await;
    let airflow = seconds(load_with_dag_bag(&pitot, release, files)).await;
    report(&work("Airflow's DagBag, from a new process"), airflow, "s", None);
    report(&work("`pitot check`"), seconds(check(&pitot, files)).await, "s", Some(airflow));

    pitot.start().await;
    for dag in pipelines.iter().map(String::as_str).chain(["probe"]) {
        eventually_within(WAIT_LIMIT, dag, async || pitot.try_get(&pitot.dag_path(dag)).await).await;
    }
    pitot.terminate().await;
    let restart = async {
        pitot.start().await;
        let run_id = pitot.trigger("probe", json!({})).await;
        pitot.wait_for_run("probe", &run_id, "success").await;
    };
    report(&work("from a restart until a run has succeeded"), seconds(restart).await, "s", Some(2.0));
}

async fn load_with_dag_bag(pitot: &Pitot, release: Release, dags: usize) {
    let mut command = tokio::process::Command::new(release.python());
    command.args(["-B", "-c", DAG_BAG, &dags.to_string()]).current_dir(pitot.path(""));
    // Airflow writes its settings into its home, where Pitot must not find them.
    command.env_clear().env("AIRFLOW_HOME", pitot.path("home-of-the-dag-bag"));
    let output = command.env("AIRFLOW__CORE__LOAD_EXAMPLES", "False").output().await.expect("run Python");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

async fn check(pitot: &Pitot, dags: usize) {
    // The harness's own way to run a command gives up too soon for a large folder.
    let mut command = tokio::process::Command::from(pitot.command(&["check", "dags", "--json"]));
    let output = command.output().await.expect("run pitot");
    let found: serde_json::Value = serde_json::from_slice(&output.stdout).expect("a report");
    assert!(output.status.success() && found["dags"] == dags, "{}", found["problems"]);
}
