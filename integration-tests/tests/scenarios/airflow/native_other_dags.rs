//! Native tasks that start other DAGs, or wait for them, end as the real ones do.

use serde_json::json;

use super::support::*;
use super::translating::SENSORS;

#[tokio::test]
async fn each_try_of_a_trigger_starts_a_run() {
    let code = "
with DAG('child'):
    BashOperator(task_id='fails_once', bash_command='test -e $ROOT/tried || { touch $ROOT/tried; exit 1; }')
with DAG('d'):
    start = TriggerDagRunOperator(task_id='start', trigger_dag_id='child', wait_for_completion=True, retries=1, retry_delay=timedelta())
    start >> BashOperator(task_id='native', bash_command=\"echo {{ ti.xcom_pull('start') }} {{ ti.xcom_pull('start', key='trigger_run_id') }}\")
    start >> task(lambda ti: [ti.xcom_pull('start'), ti.xcom_pull('start', key='trigger_run_id')], task_id='python')()
";
    let pitot = project(&format!("{SENSORS}{code}")).start().await;

    let run = pitot.run_once("d").await;

    assert_eq!((&run["tasks"]["start"]["kind"], &run["tasks"]["start"]["try"]), (&json!("trigger_dag"), &json!(2)));
    let children = pitot.runs("child").await;
    assert_eq!(sorted(children.iter().map(|child| text(&child["state"]))), ["failed", "success"]);
    let second = text(&children.iter().find(|child| child["state"] == "success").unwrap()["run_id"]);
    assert!(second.starts_with("manual__"), "{second}");
    assert_eq!(run["tasks"]["native"]["output"], format!("None {second}"));
    assert_eq!(run["tasks"]["python"]["output"], json!([null, second]));
}

#[tokio::test]
async fn an_external_task_sensor_waits_for_what_is_not_there_yet() {
    let code = "
with DAG('d', default_args={'poke_interval': 0.1, 'external_dag_id': 'later'}):
    ExternalTaskSensor(task_id='met', external_task_id='group.works')
    ExternalTaskSensor(task_id='soft', external_task_id='group.skips', failed_states=['skipped'], soft_fail=True)
    ExternalTaskSensor(task_id='hard', external_task_id='group.skips', failed_states=['skipped'])
    ExternalTaskSensor(task_id='no_task', external_task_id='absent', timeout=0.1, soft_fail=True)
    ExternalTaskSensor(task_id='no_group', external_task_group_id='absent')
    ExternalTaskSensor(task_id='mapped', external_task_id='group.each')
with DAG('groups', default_args={'poke_interval': 0.1, 'external_dag_id': 'later', 'external_task_group_id': 'group'}):
    ExternalTaskSensor(task_id='all', allowed_states=['success', 'skipped'])
    ExternalTaskSensor(task_id='partly_failed', failed_states=['skipped'], timeout=0.1)
";
    let later = "
with DAG('later'), TaskGroup('group'):
    EmptyOperator(task_id='works')
    BashOperator(task_id='skips', bash_command='exit 99')
    BashOperator.partial(task_id='each').expand(bash_command=['true', 'true'])
";
    let pitot = project(&format!("{SENSORS}{code}")).start().await;
    pitot.begin("d", "r").await;
    pitot.wait_for_task("d", "r", "no_task", "skipped").await;
    pitot.wait_for_task("d", "r", "no_group", "failed").await;

    pitot.write("dags/later.py", &python(later));
    wait_for_tasks(&pitot, "later", &["group.each", "group.skips", "group.works"]).await;
    pitot.run_once("later").await;

    let run = pitot.ended("d", "r").await;
    assert_eq!((tasks_in(&run, "success"), tasks_in(&run, "skipped")), (vec!["met"], vec!["no_task", "soft"]));
    assert_failed(&run, "hard", &["is skipped"]);
    assert_failed(&run, "mapped", &["is mapped"]);
    let run = pitot.run_once("groups").await;
    assert_eq!(run["tasks"]["all"]["state"], "success");
    assert_failed(&run, "partly_failed", &["timed out"]);
}
