//! Finding, reading and reloading Python files.

use pitot_integration_tests::{Pitot, eventually_ok};
use serde_json::{Value, json};

use super::support::*;

fn one_task(dag: &str) -> String {
    python(&format!("with DAG('{dag}'):\n    EmptyOperator(task_id='t')\n"))
}

fn problems_of<'a>(problems: &'a Value, file: &str) -> Vec<&'a Value> {
    list(problems).iter().filter(|problem| problem["file"] == file).collect()
}

#[tokio::test]
async fn every_way_to_declare_a_dag_is_found() {
    let code = "
with DAG('by_context', tags=['b', 'a'], params={'region': 'eu'}, default_args={'owner': 'ann'}):
    with TaskGroup('outer'), TaskGroup('inner') as inner:
        EmptyOperator(task_id='t')
    inner >> EmptyOperator(task_id='end')

plain = DAG('by_constructor', schedule='30 6 * * *', start_date=datetime(2026, 1, 1), is_paused_upon_creation=True)
EmptyOperator(task_id='t', dag=plain)

@dag
def by_decorator():
    task(lambda: 1, task_id='t')()
by_decorator()

for region in ['eu', 'us']:
    with DAG(f'made_{region}'):
        EmptyOperator(task_id='t')
";
    let saved_on_windows = format!("\u{FEFF}# Заказы\r\n{}", one_task("windows").replace('\n', "\r\n"));
    let pitot = project(code)
        .file("dags/team/windows.py", &saved_on_windows)
        .file("dags/.airflowignore", "drafts/\n*_old.py\nlegacy_?.py  # from before\n")
        .file("dags/drafts/draft.py", &one_task("draft"))
        .file("dags/orders_old.py", &one_task("old"))
        .file("dags/legacy_1.py", &one_task("legacy"))
        .file("dags/script.py", "open('$ROOT/out', 'w').write('a script was run\\n')")
        .start()
        .await;

    let dags = pitot.get("/api/v1/dags").await.success().body;
    let ids = json!(["by_constructor", "by_context", "by_decorator", "made_eu", "made_us", "windows"]);
    assert_eq!(column(list(&dags["items"]), "dag"), ids);
    assert_eq!(column(list(&dags["items"]), "paused"), json!([true, false, false, false, false, false]));
    let dag = pitot.get("/api/v1/dags/by_context").await.success().body;
    assert_eq!((&dag["owner"], &dag["tags"]), (&json!("ann"), &json!(["a", "b"])));
    assert_eq!(dag["tasks"][1]["after"], json!(["outer.inner.t"]));
    assert_succeeded(&pitot.run_once("by_decorator").await);
    assert_succeeded(&pitot.run_once("windows").await);
    assert!(pitot.lines("out").is_empty());
}

#[tokio::test]
async fn a_file_that_raises_exits_crashes_or_hangs_harms_no_other() {
    let bad = |code: &str| format!("from airflow.sdk import DAG\n\n{code}\n");
    let pitot = project("with DAG('good'):\n    EmptyOperator(task_id='t')")
        .env("AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT", "5")
        .file("dags/raises.py", &bad("def settings():\n    return {}['bucket']\nsettings()"))
        .file("dags/syntax.py", &bad("with DAG('x')"))
        .file("dags/exits.py", &bad("import sys; sys.exit(3)"))
        .file("dags/leaves.py", &bad("import os; os._exit(0)"))
        .file("dags/crashes.py", &bad("import os; os.kill(os.getpid(), 9)"))
        .file("dags/hangs.py", &bad("while True: __import__('time').sleep(1)"))
        .file("dags/twin.py", &one_task("good"))
        .start()
        .await;

    assert_succeeded(&pitot.run_once("good").await);
    let problems = eventually_ok("a problem of each bad file", async || {
        let problems = pitot.try_get("/api/v1/problems").await?["items"].take();
        if list(&problems).len() == 7 { Ok(problems) } else { Err(problems.to_string()) }
    })
    .await;
    for (file, line, causes) in [
        ("raises.py", 4, &["Traceback", "in settings", "KeyError: 'bucket'"][..]),
        ("syntax.py", 3, &["SyntaxError"]),
        ("exits.py", 3, &["SystemExit: 3"]),
        ("leaves.py", 1, &["exited with code 0"]),
        ("crashes.py", 1, &["killed by signal 9"]),
        ("hangs.py", 3, &["Traceback", "timeout"]),
        ("twin.py", 11, &["good", "main.py"]),
    ] {
        let [problem] = problems_of(&problems, file)[..] else { panic!("{file} in {problems:#}") };
        assert_mentions(text(&problem["message"]), causes);
        assert_eq!(problem["line"], line, "{problem:#}");
    }
}

#[tokio::test]
async fn a_file_is_read_again_when_what_it_is_made_from_changes() {
    let code = "
import pathlib
from lib.names import EXTRA
with DAG('d'):
    listed = (pathlib.Path(__file__).parent / 'tables.txt').read_text().split()
    for name in [*listed, *Variable.get('regions', default='').split(), EXTRA]:
        EmptyOperator(task_id=name)
";
    let mut pitot = project(code).file("dags/tables.txt", "a").file("dags/lib/names.py", "EXTRA = 'x'").start().await;
    wait_for_tasks(&pitot, "d", &["a", "x"]).await;

    pitot.write("dags/tables.txt", "a b");
    wait_for_tasks(&pitot, "d", &["a", "b", "x"]).await;
    pitot.says("variables set regions eu").await;
    wait_for_tasks(&pitot, "d", &["a", "b", "eu", "x"]).await;
    pitot.write("dags/lib/names.py", "EXTRA = 'y'");
    wait_for_tasks(&pitot, "d", &["a", "b", "eu", "y"]).await;

    pitot.write("dags/main.py", &python("raise ValueError('half saved')"));
    pitot.wait_until_says("dags problems", "half saved").await;
    pitot.restart().await;
    assert_succeeded(&pitot.run_once("d").await);

    pitot.write("dags/main.py", &one_task("d"));
    wait_for_tasks(&pitot, "d", &["t"]).await;
}

#[tokio::test]
async fn a_run_keeps_the_text_of_its_file() {
    let version = |word: &str| {
        format!(
            "with DAG('d'):\n    BashOperator(task_id='hold', bash_command='$ROOT/gate g') >> task(lambda: '{word}', task_id='{word}')()"
        )
    };
    let pitot = project(&version("old")).start().await;
    pitot.begin("d", "r").await;
    pitot.gate("g").wait_for_arrivals(1).await;

    pitot.write("dags/main.py", &python(&version("new")));
    wait_for_tasks(&pitot, "d", &["hold", "new"]).await;
    pitot.gate("g").open();

    assert_eq!(pitot.ended("d", "r").await["tasks"]["old"]["output"], "old");
}

#[tokio::test]
async fn yaml_and_python_dags_trigger_and_wait_on_each_other() {
    let code = "
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
with DAG('middle', schedule=Asset('raw') & (Asset('s3://lake/rates') | Asset('never'))):
    @task(outlets=[Asset('clean')])
    def clean(*, triggering_asset_events, outlet_events):
        outlet_events[Asset('clean')].extra = {'rows': triggering_asset_events[Asset('raw')][0].extra['rows'] + 1}
    clean()

with DAG('python_waits'):
    ExternalTaskSensor(task_id='wait', external_dag_id='first', external_task_id='land') >> task(lambda: 1, task_id='t')()
";
    let yaml = r#"
dag: first
tasks:
  land: {bash: "true", outlets: [{dataset: raw, extra: {rows: 2}}, "s3://lake/rates"]}
---
dag: last
triggered_by: clean
tasks:
  show: {bash: "echo {{ event.extra.rows }} >> $ROOT/out"}
---
dag: yaml_waits
tasks:
  wait: {wait_task: {dag: python_waits, task: t}}
"#;
    let pitot = project(code).dags(yaml).start().await;
    pitot.begin("yaml_waits", "r").await;
    pitot.begin("python_waits", "r").await;
    pitot.wait_for_task("python_waits", "r", "wait", "deferred").await;

    pitot.begin("first", "r").await;

    assert_eq!(pitot.wait_for_lines("out", 1).await, ["3"]);
    assert_succeeded(&pitot.ended("yaml_waits", "r").await);
}

#[tokio::test]
async fn what_is_unsupported_is_never_silent() {
    let code = "
from airflow.sdk import PartitionedAssetTimetable, StartOfDayMapper
with DAG('fast'):
    EmptyOperator(task_id='t', executor_config={'image': 'x'}, email='ann@example.com')
with DAG('dates', schedule=PartitionedAssetTimetable(assets=Asset('a'), default_partition_mapper=StartOfDayMapper())):
    EmptyOperator(task_id='t')
";
    let said = project(code).build().exec("check dags").await.exit_code(1).text();

    assert_mentions(&said, &["warning: DAG fast: task t: the Kubernetes executor refuses it", "the key 'image'"]);
    assert_mentions(
        &said,
        &["error: DAG dates: the partition mapper StartOfDayMapper is not supported", "native  t: empty"],
    );
    assert_mentions(&said, &["DAG fast: its emails are not sent until there is a connection smtp_default"]);
}

#[tokio::test]
async fn a_python_without_a_fitting_airflow_is_named_and_yaml_needs_none() {
    let yaml = "dag: plain\ntasks:\n  t: {bash: 'true'}";
    let python = pitot_integration_tests::venv_program("python");
    let mut pitot = project("with DAG('d'): pass")
        .dags(yaml)
        .file("bare", &format!("#!/bin/sh\nexec {} -S \"$@\"", python.display()))
        .file("old/apache_airflow-1.10.15.dist-info/METADATA", "Name: apache-airflow\nVersion: 1.10.15\n")
        .build();
    let check = async |pitot: &Pitot| pitot.exec("check dags --python ./bare").await.exit_code(1).text();

    assert_mentions(&check(&pitot).await, &["main.py", "has no Airflow", "--python"]);
    pitot.set_env("PYTHONPATH", "$ROOT/old");
    assert_mentions(&check(&pitot).await, &["has Airflow 1.10.15", "3.0.3 to 3.3"]);

    pitot.set_env("PITOT_PYTHON", "$ROOT/absent");
    pitot.start().await;
    assert_succeeded(&pitot.run_once("plain").await);
    assert_mentions(&pitot.wait_until_says("dags problems", "main.py").await, &["cannot run", "absent"]);
}

#[tokio::test]
async fn airflows_exported_pools_import() {
    let export = json!({
        "default_pool": {"slots": 32, "description": "Default pool", "include_deferred": false},
        "база": {"slots": -1, "description": null, "include_deferred": true, "team_name": "a"},
    });
    let pitot = Pitot::builder()
        .file("pools.json", &format!("\u{FEFF}{export:#}").replace('\n', "\r\n"))
        .file("bad.json", r#"{"a": {"slots": 1}, "b": {"slots": -2}}"#)
        .start()
        .await;

    assert_mentions(&pitot.refuses("pools import bad.json").await, &["pool b", "slots"]);
    assert_mentions(&pitot.exec("pools import pools.json").await.success().stderr, &["база", "include_deferred"]);

    let pools = pitot.json("pools").await;
    assert_eq!(column(list(&pools), "name"), json!(["default_pool", "база"]));
    assert_eq!(column(list(&pools), "slots"), json!([32, null]));
}

#[tokio::test]
async fn the_example_runs_as_its_readme_says() {
    let pitot = with_airflow(Pitot::builder()).copy("examples/airflow-files", ".").start().await;
    assert_mentions(&pitot.says("check dags").await, &["native  wait: wait_file", "Python  total: @task"]);

    pitot.says("dags trigger orders").await;
    pitot.wait_until_says("waits", "orders.csv").await;
    pitot.write("orders.csv", "id,cents\n1,700\n2,500\n");

    pitot.wait_until_says("logs announce", "1200 cents").await;
}
