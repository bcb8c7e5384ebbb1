//! A start waits for no file, and a changed package needs no restart.

use pitot_integration_tests::{Pitot, eventually};
use serde_json::json;

use crate::airflow::support::{python, with_airflow};

const SLOW: &str = r#"
import subprocess
subprocess.run(["$ROOT/gate", "import"], check=True)
with DAG("NAME"):
    BashOperator(task_id="a", bash_command="echo VERSION")
"#;

fn slow(name: &str, version: &str) -> String {
    python(&SLOW.replace("NAME", name).replace("VERSION", version))
}

#[tokio::test]
async fn a_restart_schedules_from_the_stored_definitions_while_files_load() {
    let quick = |word: &str| format!("dag: quick\ntasks: {{a: {{bash: echo {word}}}}}\n");
    let builder = with_airflow(Pitot::builder()).env("AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT", "0");
    let mut pitot = builder.dags(&quick("old")).file("dags/known.py", &slow("known", "old")).build();
    pitot.gate("import").open();
    pitot.start().await;
    pitot.wait_for_files().await;
    assert!(pitot.terminate().await.success());

    pitot.gate("import").close();
    pitot.write("dags/main.yaml", &quick("new"));
    pitot.write("dags/known.py", &slow("known", "new"));
    pitot.write("dags/added.py", &slow("added", "new"));
    pitot.start_without_waiting_for_files().await;
    let output = async |dag| {
        pitot.wait_for_run(dag, &pitot.trigger(dag, json!({})).await, "success").await["tasks"]["a"]["output"].clone()
    };
    pitot.wait_until_project("default", "the YAML files", |project| project["is_opening"] == false).await;
    assert_eq!([output("quick").await, output("known").await], ["new", "old"]);
    assert_eq!(pitot.get(&pitot.dag_path("known")).await.success().body["loading"], true);
    for command in [&["dags", "show", "added"], &["dags", "trigger", "added"], &["dags", "pause", "added"]] {
        let said = pitot.cli(command).await.exit_code(1).text();
        assert!(said.contains("2 files are still loading"), "{said}");
    }

    pitot.gate("import").open();
    pitot.wait_for_files().await;
    assert_eq!([output("known").await, output("added").await], ["new", "new"]);
    assert_eq!(pitot.get(&pitot.dag_path("known")).await.success().body["loading"], false);
}

#[tokio::test]
async fn an_upgraded_package_is_used_without_a_restart() {
    let dag = python(
        "import team_library\n\
         with DAG('load', tags=[team_library.VERSION]):\n    PythonOperator(task_id='a', python_callable=lambda: team_library.VERSION)\n",
    );
    let builder = with_airflow(Pitot::builder()).env("PYTHONPATH", "$ROOT/site-packages").file("dags/load.py", &dag);
    let mut pitot = builder.build();
    for version in ["1", "20"] {
        pitot.write("site-packages/team_library.py", &format!("VERSION = {version:?}\n"));
        pitot.write(&format!("site-packages/team_library-{version}.dist-info/METADATA"), "Name: team-library\n");
        if version == "1" {
            pitot.start().await;
        }
        let has_version =
            async || pitot.try_get(&pitot.dag_path("load")).await.ok().filter(|dag| dag["tags"][0] == version);
        eventually("the DAG to be read with the package", has_version).await;
        let run = pitot.wait_for_run("load", &pitot.trigger("load", json!({})).await, "success").await;
        assert_eq!(run["tasks"]["a"]["output"], version);
    }
}
