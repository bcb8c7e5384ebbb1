//! The settings that decide which tasks a run has and what follows its end, on Airflow 3 and on Airflow 2.

use pitot_integration_tests::{Pitot, PitotBuilder, eventually};
use serde_json::json;

use super::support::*;

const RULES: &str = "
from datetime import datetime, timedelta
import airflow
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.sensors.external_task import ExternalTaskMarker
from airflow.sensors.filesystem import FileSensor

START = datetime(2026, 1, 1)
def manual(name, **settings):
    return DAG(name, schedule=None, start_date=START, **settings)
def tell(name, pick):
    return lambda context: note(name, pick(context))
def kind(context):
    return type(context['exception']).__name__

with manual('over_failed'):
    @task
    def listing():
        raise ValueError('the source is down')
    @task(trigger_rule='all_done')
    def load(name):
        pass
    load.expand(name=listing())

with manual('too_long'):
    @task
    def many():
        return list(range(1025))
    @task
    def each(number):
        pass
    each.expand(number=many())

with manual('shops'):
    @task_group
    def shop(number):
        @task.short_circuit
        def has_news(number):
            return number == 2
        has_news(number) >> BashOperator(task_id='load', bash_command='true')
    shop.expand(number=[1, 2]) >> BashOperator(task_id='report', bash_command='true', trigger_rule='none_failed')

with manual('fast', **{'fail_fast' if airflow.__version__ >= '3' else 'fail_stop': True}):
    BashOperator(task_id='slow', bash_command='touch $ROOT/began; sleep 600') >> EmptyOperator(task_id='after')
    BashOperator(task_id='bad', bash_command='until [ -e $ROOT/began ]; do sleep 0.05; done; false')

with manual('flaky', max_consecutive_failed_dag_runs=1):
    BashOperator(task_id='t', bash_command='false')

with manual('dated'):
    EmptyOperator(task_id='always')
    EmptyOperator(task_id='retired', end_date=datetime(2026, 2, 1))
    EmptyOperator(task_id='planned', start_date=datetime(2026, 4, 1))

with manual('parent'):
    ExternalTaskMarker(task_id='marker', external_dag_id='child', external_task_id='second')
with manual('child'):
    first, second, third = (BashOperator(task_id=name, bash_command='true') for name in ('first', 'second', 'third'))
    first >> second >> third

with manual('slow', dagrun_timeout=timedelta(seconds=1), on_failure_callback=tell('reason', lambda c: c['reason'])):
    BashOperator(task_id='work', bash_command='sleep 600')
with manual('contexts'):
    FileSensor(task_id='wait', filepath='$ROOT/never', poke_interval=0.1, timeout=0.2, on_failure_callback=tell('sensor', kind))
    BashOperator(task_id='hang', bash_command='sleep 600', execution_timeout=timedelta(seconds=0.5), on_failure_callback=tell('hang', kind))
    BashOperator(task_id='echo', bash_command='echo {{ ds }}', on_success_callback=tell('command', lambda c: c['task'].bash_command))
    task(lambda ti: note('link', ti.log_url), task_id='link')()
";

async fn follows_the_rules(builder: PitotBuilder) {
    let builder = builder.file("dags/main.py", &format!("{NOTE}{RULES}"));
    let pitot = builder.flag("--public-url", "https://pitot.example/").start().await;

    let run = pitot.run_once("over_failed").await;
    assert_eq!(of_tasks(&run, "state"), json!({"listing": "failed", "load": "upstream_failed"}));
    assert_eq!(run["state"], "failed");

    let run = pitot.run_once("too_long").await;
    assert_eq!(of_tasks(&run, "state"), json!({"many": "failed", "each": "upstream_failed"}));

    let run = pitot.run_once("shops").await;
    assert_eq!(tasks_in(&run, "skipped"), ["shop.load[0]"]);
    assert_succeeded(&run);

    let run = pitot.run_once("fast").await;
    assert_eq!(of_tasks(&run, "state"), json!({"bad": "failed", "slow": "failed", "after": "skipped"}));

    pitot.run_once("flaky").await;
    let is_paused = async || pitot.get(&pitot.dag_path("flaky")).await.success().body["paused"] == true;
    eventually("the DAG to pause itself", async || is_paused().await.then_some(())).await;

    let run = pitot.run_once("dated").await;
    assert_eq!(of_tasks(&run, "state"), json!({"always": "success", "retired": "removed", "planned": "removed"}));
    assert_eq!(run["state"], "success");

    pitot.run_once("parent").await;
    pitot.run_once("child").await;
    let cleared = pitot.post(&format!("{}/clear", pitot.run_path("parent", "r")), json!({})).await.success().body;
    assert_eq!(cleared["tasks"], json!(["marker", "child/second", "child/third"]));
    let run = pitot.wait_for_run("child", "r", "success").await;
    assert_eq!(of_tasks(&run, "try"), json!({"first": 1, "second": 2, "third": 2}));

    pitot.run_once("slow").await;
    pitot.run_once("contexts").await;
    let expected = [
        "command echo 2026-03-01",
        "hang AirflowTaskTimeout",
        "link https://pitot.example/#/dags/contexts/runs/r?task=link",
        "reason timed_out",
        "sensor AirflowSensorTimeout",
    ];
    assert_eq!(sorted(pitot.wait_for_lines("out", 5).await), expected);
}

#[tokio::test]
async fn runs_follow_their_rules_on_airflow_3() {
    follows_the_rules(with_airflow(Pitot::builder())).await;
}

#[tokio::test]
async fn runs_follow_their_rules_on_airflow_2() {
    follows_the_rules(with_airflow_2(Pitot::builder())).await;
}

#[tokio::test]
async fn deadlines_are_missed_by_runs_that_have_not_succeeded_and_run_types_are_limited() {
    let code = "
from airflow.sdk import AsyncCallback, DeadlineAlert, DeadlineReference, SyncCallback
async def late(context, label):
    note(label, context['dag_run']['dag_id'], context['dag_run']['dag_run_id'])
def overdue(context):
    note('logical', context['deadline']['deadline_time'].isoformat())
def within(seconds):
    return DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(seconds=seconds), AsyncCallback(late, {'label': 'queued'}))
with DAG('prompt', deadline=within(2)):
    EmptyOperator(task_id='t')
with DAG('broken', deadline=[within(2), DeadlineAlert(DeadlineReference.DAGRUN_LOGICAL_DATE, timedelta(hours=1), SyncCallback(overdue))]):
    BashOperator(task_id='t', bash_command='false')
with DAG('timed', schedule='@yearly', start_date=datetime(2100, 1, 1), allowed_run_types=['scheduled']):
    EmptyOperator(task_id='t')
with DAG('nested'):
    @task_group
    def inner(b):
        EmptyOperator(task_id='t')
    @task_group
    def outer(a):
        inner.expand(b=[1, 2])
    outer.expand(a=[1, 2])
";
    let pitot = project(code).start().await;

    pitot.run_once("prompt").await;
    pitot.run_once("broken").await;

    assert_eq!(sorted(pitot.wait_for_lines("out", 2).await), ["logical 2026-03-01T01:00:00+00:00", "queued broken r"]);
    assert_mentions(
        &pitot.cli(&["dags", "trigger", "timed"]).await.exit_code(1).text(),
        &["allowed_run_types", "manual"],
    );
    assert_mentions(&pitot.cli(&["dags", "problems"]).await.text(), &["DAG nested is not loaded", "outer.inner"]);
}
