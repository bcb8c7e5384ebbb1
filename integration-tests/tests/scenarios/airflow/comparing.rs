//! `pitot airflow compare`. An Airflow is slow to start, so the scenarios of `wait_airflow` call this with theirs.

use pitot_integration_tests::{Airflow, AirflowRelease, CountingProxy, Pitot, Reply};
use serde_json::{Value, json};

use super::support::{assert_mentions, list, with_airflow, with_airflow_2};

/// The file that Airflow has loaded.
const NIGHTLY: &str = include_str!("../../../src/airflow/nightly.py");

/// A DAG that Airflow lacks. One of its tasks is native, and the others run in Python.
const LINKED: &str = r#"
import airflow
from airflow.providers.common.compat.sdk import DAG

if airflow.__version__ < "3":
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor
else:
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

class Patient(ExternalTaskSensor):
    pass

with DAG("linked", schedule=None):
    ExternalTaskSensor(task_id="native", external_dag_id="daily")
    Patient(task_id="subclass", external_dag_id="{{ params.upstream }}")
    TriggerDagRunOperator.partial(task_id="mapped").expand(trigger_dag_id=["nightly"])
"#;

pub async fn a_folder_is_compared_with(airflow: &Airflow) {
    let proxy = CountingProxy::start(airflow.url());
    let builder = match airflow.release() {
        AirflowRelease::Two => with_airflow_2(Pitot::builder()),
        AirflowRelease::Three => with_airflow(Pitot::builder()),
    };
    let pitot = builder.conn("old", &Airflow::conn_uri_via(&proxy.url())).file("dags/nightly.py", NIGHTLY).build();

    // A transient fault does not end the command.
    proxy.answer_next([Reply::status(503)]);
    let named = ["airflow", "compare", Airflow::DAG, Airflow::DAILY_DAG, "--conn", "old", "--dags", "dags"];
    assert_mentions(&pitot.cli(&named).await.success().stdout, &["next", "2 of 2 DAGs"]);

    // Pitot asks Python for the runs of a cron expression with `L`.
    let changed = NIGHTLY.replace("\"customers\"", "\"clients\"").replace("\"@daily\"", "\"0 6 L * *\"");
    pitot.write("dags/nightly.py", &changed);
    pitot.write("dags/linked.py", LINKED);
    let all = ["airflow", "compare", "--airflow", "old", "--dags", "dags", "--json"];
    let report = pitot.cli(&all).await.exit_code(1).json();

    let tasks = json!([
        {"kind": "task", "task": "load.customers", "only_in": "airflow"},
        {"kind": "task", "task": "load.clients", "only_in": "pitot"},
    ]);
    assert_eq!(entry(&report, Airflow::DAG)["differences"], tasks);
    assert_eq!(entry(&report, Airflow::DAG)["links"], json!([link("triggered_by", Some("linked"), None, "mapped")]));
    let linked = entry(&report, "linked");
    assert_eq!(linked["differences"], json!([{"kind": "only_in_pitot", "file": "linked.py"}]));
    assert_eq!(linked["native_tasks"], 1);
    let links = [
        link("waits_for", None, Some("{{ params.upstream }}"), "subclass"),
        link("waits_for", Some("daily"), None, "native"),
        link("triggers", Some("nightly"), None, "mapped"),
    ];
    assert_eq!(linked["links"], json!(links));
    let next_run = &entry(&report, Airflow::DAILY_DAG)["next_run"];
    assert_eq!(next_run["result"], "differs", "{next_run}");
    assert_eq!(proxy.count(|request| request.method != "GET" && request.path != "/auth/token"), 0);
}

fn entry<'a>(report: &'a Value, dag: &str) -> &'a Value {
    list(&report["dags"]).iter().find(|entry| entry["dag"] == dag).unwrap_or_else(|| panic!("no {dag} in {report:#}"))
}

fn link(relation: &str, dag: Option<&str>, template: Option<&str>, task: &str) -> Value {
    json!({"relation": relation, "dag": dag, "template": template, "task": task, "asset": null})
}
