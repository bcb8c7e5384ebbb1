//! The commands of a developer's day: running one task or one DAG, rendering, and unpausing.

use pitot_integration_tests::{Pitot, PitotBuilder, airflow2_program};
use serde_json::json;

use super::support::*;

/// The start of a file that suits Airflow 2 and 3.
pub const FOR_BOTH: &str = "
import os
from datetime import timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
";

/// Returns a builder for each release of Airflow, with `code` as `dags/main.py`.
pub fn on_both(code: &str) -> [PitotBuilder; 2] {
    [with_airflow, with_airflow_2].map(|with| with(Pitot::builder()).file("dags/main.py", &format!("{FOR_BOTH}{code}")))
}

/// A DAG file that leaves the file `imported` behind.
const BYSTANDER: &str = "from airflow import DAG\nopen('$ROOT/imported', 'w').close()";

#[tokio::test]
async fn one_task_of_a_yaml_dag_runs_alone_and_starts_no_python() {
    let yaml = r#"
dag: tick
tasks:
  before: {bash: touch $ROOT/ran}
  each: {after: before, expand: [a, b], bash: "echo {{ item }} on {{ ds }}"}
  choose: {after: before, branch: doomed}
  doomed: {after: choose, bash: echo no luck; exit 3, retries: 5}
  wait: {after: doomed, wait_time: {delta: 10ms, from: task_start}}
  last: {after: [each, wait], bash: touch $ROOT/ran}
"#;
    let pitot = Pitot::builder()
        .dags(yaml)
        .file("dags/bystander.py", BYSTANDER)
        .file("python", "#!/bin/sh\ntouch $ROOT/ran")
        .env("PITOT_PYTHON", "$ROOT/python")
        .build();

    let mapped = pitot.says("tasks run tick each --dags dags --date 2026-03-01").await;
    assert_mentions(&mapped, &["a on 2026-03-01", "b on 2026-03-01", "State: success"]);
    assert_eq!(pitot.json("tasks run tick choose").await["state"], "success");
    assert_eq!(pitot.json("tasks run tick wait").await["state"], "success");
    assert_mentions(&pitot.exec("tasks run tick doomed").await.exit_code(1).stdout, &["no luck", "State: failed"]);
    assert_mentions(&pitot.refuses("tasks run tick domed").await, &["did you mean doomed"]);
    assert!(!pitot.path("ran").exists());
}

#[tokio::test]
async fn one_python_task_runs_alone_and_no_other_file_is_imported() {
    let code = "
from airflow.operators.python import get_current_context
from airflow.sensors.time_delta import TimeDeltaSensorAsync
class Later(TimeDeltaSensorAsync):
    pass
with DAG('orders', schedule=None, is_paused_upon_creation=True, default_args={'retries': 3}):
    @task
    def fail():
        raise ValueError('no luck')
    @task
    def each(word):
        print(word, 'on', get_current_context()['ds'])
    failed = fail()
    failed >> [each.expand(word=['a', 'b']), Later(task_id='later', delta=timedelta(0))]
";
    for builder in on_both(code) {
        let pitot = builder.file("dags/bystander.py", BYSTANDER).build();

        let mapped = pitot.says("tasks run orders each --date 2026-03-01").await;
        assert_mentions(&mapped, &["a on 2026-03-01", "b on 2026-03-01"]);
        assert_mentions(&pitot.exec("tasks run orders fail").await.exit_code(1).stdout, &["ValueError: no luck"]);
        assert_eq!(pitot.json("tasks run orders later --date 2026-03-01").await["state"], "success");
        assert!(!pitot.path("imported").exists());
    }
}

#[tokio::test]
async fn a_run_finds_a_generated_dag_and_those_that_it_triggers() {
    let code = "
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
class Start(TriggerDagRunOperator):
    pass
for region in ['eu']:
    with DAG(f'load_{region}', schedule=None):
        for kind, child in [(TriggerDagRunOperator, 'first'), (Start, 'second')]:
            kind(task_id=child, trigger_dag_id=child, wait_for_completion=True, poke_interval=1)
";
    let child = |id: &str| {
        let task = format!("BashOperator(task_id='t', pool='{id}', bash_command='echo {id} >> $ROOT/out')");
        format!("{FOR_BOTH}with DAG('{id}', schedule=None, is_paused_upon_creation=True):\n    {task}")
    };
    for builder in on_both(code) {
        let pitot = builder
            .file("dags/a.py", &child("first"))
            .file("dags/b.py", &child("second"))
            .file("dags/bystander.py", BYSTANDER)
            .build();

        assert_succeeded(&pitot.json("run load_eu").await);
        assert_eq!(sorted(pitot.lines("out").iter().map(String::as_str)), ["first", "second"]);
        assert!(!pitot.path("imported").exists());
    }
}

#[tokio::test]
async fn a_python_task_is_rendered_with_its_secrets_masked() {
    let code = "
with DAG('d', schedule=None, user_defined_macros={'loud': str.upper}):
    first = task(lambda: 'pushed', task_id='first')()
    first >> PythonOperator(task_id='t', python_callable=lambda *given, **named: None, op_kwargs={
        'day': '{{ loud(ds ~ \"z\") }}', 'key': '{{ var.value.api_key }}', 'got': '{{ ti.xcom_pull(\"first\") }}'})
    BashOperator.partial(task_id='each', bash_command='echo {{ ti.map_index }}').expand(env=[{'N': 'one'}, {'N': 'two'}])
    PythonOperator(task_id='bad', python_callable=print, op_args=['{{ absent }}'])
";
    let arguments = |got: &str| format!(r#"{{"day": "2026-03-01Z", "key": "***", "got": "{got}"}}"#);
    for builder in on_both(code) {
        let pitot = builder.env("AIRFLOW_VAR_API_KEY", "a-very-secret-text").start().await;
        pitot.run_once("d").await;

        assert_eq!(pitot.json("tasks render d t --run r").await["op_kwargs"], arguments("pushed"));
        assert_eq!(pitot.json("tasks render d t --date 2026-03-01").await["op_kwargs"], arguments("None"));
        assert_eq!(pitot.json("tasks render d t --date 2026-03-01 --dags dags").await["op_kwargs"], arguments("None"));
        assert_mentions(&pitot.says("tasks render d each").await, &["bash_command: echo 0", "one"]);
        assert_mentions(&pitot.says("tasks render d each[1] --run r").await, &["bash_command: echo 1", "two"]);
        assert_mentions(&pitot.refuses("tasks render d bad").await, &["'absent' is undefined"]);
    }
}

#[tokio::test]
async fn up_names_the_dags_that_start_paused_and_one_command_unpauses_them() {
    let paused = |id: &str| python(&format!("made = DAG('{id}', is_paused_upon_creation=True)"));
    let pitot = project("made = DAG('active')").file("dags/early.py", &paused("early")).start().await;
    pitot.wait_for_log("New DAGs start paused, as in Airflow: early.").await;
    pitot.wait_for_log("dags unpause --all").await;

    pitot.write("dags/late.py", &paused("late"));
    pitot.wait_for_log("`pitot dags unpause late`").await;
    pitot.wait_until_says("dags", "late").await;

    assert_mentions(&pitot.says("dags unpause --all").await, &["unpaused early", "unpaused late"]);
    assert_eq!(column(list(&pitot.json("dags").await), "paused"), json!([false, false, false]));
}

#[tokio::test]
async fn tasks_share_the_projects_airflow_home_and_the_command_line_never_works_on_an_empty_database() {
    let code = "
import shared, local
from airflow.configuration import conf
class InPython(BashOperator):
    pass
with DAG('d', schedule=None):
    for name, kind in [('native', BashOperator), ('python', InPython)]:
        kind(task_id=f'{name}_home', bash_command='echo $AIRFLOW_HOME')
        kind(task_id=f'{name}_set', bash_command='$CLI variables set a b')
    task(lambda: [shared.WORD, local.WORD, conf.get('team', 'word', fallback=None)], task_id='words')()
";
    let programs = [pitot_integration_tests::venv_program("python"), airflow2_program("python")];
    for (builder, python) in on_both(code).into_iter().zip(programs) {
        let pitot = builder
            .env("CLI", &format!("{} -m airflow", python.display()))
            .file("plugins/shared.py", "WORD = 'plugin'")
            .file("config/local.py", "WORD = 'config'")
            .file("airflow/airflow.cfg", "[team]\nword = stray")
            .start()
            .await;
        let run = pitot.run_once("d").await;

        assert_eq!(tasks_in(&run, "failed").len(), 2, "{run:#}");
        assert_failed(&run, "native_set", &["Airflow's database, which Pitot does not have"]);
        assert_eq!(run["tasks"]["python_set"]["state"], "failed");
        let root = pitot.path("dags").parent().map(|root| root.display().to_string());
        assert_eq!(run["tasks"]["native_home"]["output"], json!(root));
        assert_eq!(run["tasks"]["python_home"]["output"], json!(root));
        assert_eq!(run["tasks"]["words"]["output"], json!(["plugin", "config", null]));
        for litter in ["airflow.cfg", "airflow.db", "logs", "plugins/__pycache__"] {
            assert!(!pitot.path(litter).exists(), "{litter}");
        }
    }
}
