//! What the scenarios of this folder share.

use pitot_integration_tests::{Pitot, PitotBuilder, airflow2_program, eventually_ok, venv_program};
use serde_json::Value;

pub use crate::scheduling::support::*;

const IMPORTS: &str = "
from datetime import datetime, time, timedelta
from airflow.sdk import DAG, Asset, BaseOperator, TaskGroup, Variable, dag, task, task_group
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
";

/// Python code that defines `note`, which adds a line to the file `out`.
pub const NOTE: &str = "
def note(*words):
    with open('$ROOT/out', 'a') as out:
        out.write(' '.join(map(str, words)) + '\\n')
";

/// Returns a file for Airflow 3: the usual imports and `note`, and then `code`.
pub fn python(code: &str) -> String {
    format!("{IMPORTS}{NOTE}{code}")
}

/// Points Pitot at a Python with Airflow. Set `AIRFLOW_PYTHON` to try another release.
pub fn with_airflow(builder: PitotBuilder) -> PitotBuilder {
    let python = std::env::var_os("AIRFLOW_PYTHON").map_or_else(|| venv_program("python"), Into::into);
    unpaused(builder).env("PITOT_PYTHON", &python.to_string_lossy())
}

/// Points Pitot at a Python with Airflow 2. Set `AIRFLOW2_PYTHON` to try another release.
pub fn with_airflow_2(builder: PitotBuilder) -> PitotBuilder {
    let python = std::env::var_os("AIRFLOW2_PYTHON").map_or_else(|| airflow2_program("python"), Into::into);
    unpaused(builder).env("PITOT_PYTHON", &python.to_string_lossy())
}

/// Returns a builder that has `code` as `dags/main.py`.
pub fn project(code: &str) -> PitotBuilder {
    with_airflow(Pitot::builder()).file("dags/main.py", &python(code))
}

/// Waits until the sorted ids of a DAG's tasks are `wanted`.
pub async fn wait_for_tasks(pitot: &Pitot, dag: &str, wanted: &[&str]) {
    eventually_ok(&format!("{dag} to have the tasks {wanted:?}"), async || {
        let found = pitot.try_get(&pitot.dag_path(dag)).await?;
        let ids = sorted(list(&found["tasks"]).iter().map(|task| text(&task["task"])));
        if ids == wanted { Ok(()) } else { Err(format!("{ids:?}")) }
    })
    .await
}

/// Returns what `pitot check` says of each task: the kind of a native task, or why it stays in Python.
pub async fn plans(pitot: &Pitot, dag: &str) -> Value {
    let report = pitot.exec("check dags --json").await.json();
    let found = list(&report["airflow"]).iter().find(|one| one["dag"] == dag);
    let tasks = list(&found.unwrap_or_else(|| panic!("no DAG {dag} in {report:#}"))["tasks"]).iter();
    tasks.map(|one| (text(&one["task"]), one[if one["native"] == true { "kind" } else { "why" }].clone())).collect()
}

/// Lets new DAGs start unpaused, which by default they do not.
fn unpaused(builder: PitotBuilder) -> PitotBuilder {
    builder.env("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", "False")
}
