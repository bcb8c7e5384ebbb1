//! A native `BashOperator` ends as the real one does.

use pitot_integration_tests::{eventually, is_alive};
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn xcoms_are_spliced_and_pushed_as_in_airflow() {
    let code = r#"
with DAG('d', params={'flags': '-n a'}):
    names = BashOperator(task_id='names', bash_command='echo orders users refunds')
    names >> BashOperator(task_id='each', bash_command="for t in {{ ti.xcom_pull('names') }}; do printf [$t]; done")
    plan = BashOperator(task_id='plan', bash_command="echo 'echo {{ params.flags }}; echo b'")
    BashOperator(task_id='planned', bash_command=plan.output)
    BashOperator(task_id='blank', bash_command='echo a; echo')
    quiet = BashOperator(task_id='quiet', bash_command='echo a', do_xcom_push=False)
    long = BashOperator(task_id='long', bash_command="head -c 300000 /dev/zero | tr '\\0' x")
    long >> BashOperator(task_id='length', bash_command="echo {{ ti.xcom_pull('long') | length }}")
    task(lambda quiet, long: [quiet, len(long)], task_id='python')(quiet.output, long.output)
"#;
    let run = project(code).start().await.run_once("d").await;

    assert_eq!(of_tasks(&run, "kind").as_object().unwrap().values().filter(|kind| *kind == "bash").count(), 8);
    let outputs = json!({
        "names": "orders users refunds", "each": "[orders][users][refunds]", "plan": "echo -n a; echo b",
        "planned": "ab", "blank": "", "quiet": null, "long": null, "length": "300000", "python": [null, 300000],
    });
    assert_eq!(of_tasks(&run, "output"), outputs);
}

#[tokio::test]
async fn outside_text_means_what_it_means_in_airflow_or_fails_the_task() {
    let code = r#"
class InPython(BashOperator):
    pass
with DAG('d', params={'tables': 'orders'}):
    relay = task(lambda dag_run: 'echo ' + dag_run.conf['code'], task_id='relay')()
    for prefix, operator in [('native', BashOperator), ('python', InPython)]:
        operator(task_id=f'{prefix}_quoted', bash_command="echo '{{ dag_run.conf.code }}' {{ params.tables }}")
        operator(task_id=f'{prefix}_split', bash_command='for t in {{ params.tables }}; do echo $t; done')
        operator(task_id=f'{prefix}_expanded', bash_command='echo "{{ dag_run.conf.code }}"')
        operator(task_id=f'{prefix}_relayed', bash_command=relay)
    @task.bash
    def python_formatted(dag_run):
        return f"echo {dag_run.conf['code']}"
    python_formatted()
"#;
    let pitot = project(code).start().await;
    let outside = format!("$(touch {})", pitot.path("made").display());

    pitot.trigger("d", json!({"run_id": "r", "conf": {"code": outside, "tables": "a b"}})).await;

    let run = pitot.ended("d", "r").await;
    assert_eq!(run["tasks"]["native_relayed"]["kind"], "bash");
    for prefix in ["native", "python"] {
        assert_eq!(run["tasks"][format!("{prefix}_quoted")]["output"], format!("{outside} a b"));
        for case in ["split", "expanded", "relayed"] {
            assert_failed(&run, &format!("{prefix}_{case}"), &["outside text", "through `env`"]);
        }
    }
    assert_failed(&run, "python_formatted", &["outside text"]);
    assert!(!pitot.path("made").exists());
}

#[tokio::test]
async fn background_jobs_finish() {
    let code = "
import subprocess
with DAG('d'):
    task(lambda: subprocess.Popen('$ROOT/gate leaves; echo done >> $ROOT/out', shell=True).pid, task_id='python')()
    BashOperator(task_id='holds', bash_command='($ROOT/gate holds; echo late) & echo early')
    BashOperator(task_id='leaves', bash_command='($ROOT/gate leaves; echo done >> $ROOT/out) >/dev/null 2>&1 &')
with DAG('stuck'):
    BashOperator(task_id='t', bash_command='$ROOT/gate stuck &')
";
    let pitot = project(code).start().await;
    pitot.begin("d", "r").await;
    pitot.begin("stuck", "r").await;

    pitot.wait_for_task("d", "r", "leaves", "success").await;
    pitot.wait_for_task("d", "r", "python", "success").await;
    pitot.gate("leaves").open();
    assert_eq!(pitot.wait_for_lines("out", 2).await, ["done", "done"]);

    let job = pitot.gate("stuck").wait_for_arrivals(1).await[0];
    pitot.says("runs cancel stuck r").await;
    eventually("the cancelled job to end", async || (!is_alive(job)).then_some(())).await;

    assert_eq!(pitot.run("d", "r").await["tasks"]["holds"]["state"], "running");
    pitot.gate("holds").open();
    assert_eq!(pitot.ended("d", "r").await["tasks"]["holds"]["output"], "late");
}

const SURROUNDINGS: &str = "
with DAG('d', schedule=None):
    BashOperator(task_id='date', bash_command='echo $AIRFLOW_CTX_LOGICAL_DATE/$AIRFLOW_CTX_EXECUTION_DATE')
    BashOperator(task_id='name', bash_command='test $0 = $BASH && echo path')
    BashOperator(task_id='email', bash_command='echo $AIRFLOW_CTX_DAG_EMAIL', email=['a@x.invalid', 'b@x.invalid'],
                 email_on_failure=False, email_on_retry=False)
";

#[tokio::test]
async fn a_script_gets_the_variables_of_its_release_of_airflow() {
    let file_of_2 = format!("from airflow import DAG\nfrom airflow.operators.bash import BashOperator{SURROUNDINGS}");
    let on_2 = with_airflow_2(pitot_integration_tests::Pitot::builder()).file("dags/main.py", &file_of_2);
    for (builder, date) in [(project(SURROUNDINGS), "2026-03-01T00:00:00+00:00/"), (on_2, "/2026-03-01T00:00:00+00:00")]
    {
        let run = builder.start().await.run_once("d").await;

        assert_eq!(of_tasks(&run, "kind"), json!({"date": "bash", "name": "bash", "email": "bash"}));
        assert_eq!(of_tasks(&run, "output"), json!({"date": date, "name": "path", "email": "a@x.invalid,b@x.invalid"}));
    }
}
