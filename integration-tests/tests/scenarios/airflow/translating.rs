//! Airflow's sensors and operators, as Pitot's own tasks.

use pitot_integration_tests::{Postgres, Reply, S3, StubHttp};
use serde_json::json;

use super::support::*;

pub const SENSORS: &str = "
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.date_time import DateTimeSensor
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.time import TimeSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.providers.standard.sensors.weekday import DayOfWeekSensor
";

#[tokio::test]
async fn sensors_in_every_mode_wait_natively_until_their_thing_is_there() {
    let code = "
with DAG('other'):
    EmptyOperator(task_id='done')
with DAG('d', default_args={'poke_interval': 0.1}):
    S3KeySensor(task_id='s3', bucket_key='s3://lake/{{ ds }}/_SUCCESS', aws_conn_id='lake')
    S3KeySensor(task_id='s3_wild', bucket_name='lake', bucket_key='*/_SUC*', wildcard_match=True, aws_conn_id='lake', deferrable=True)
    SqlSensor(task_id='sql', conn_id='shop', sql='ready.sql', mode='reschedule')
    SqlSensor(task_id='sql_bound', conn_id='shop', sql='select 1 from loads where day = %(day)s', parameters={'day': '{{ ds }}'})
    HttpSensor(task_id='http', http_conn_id='api', endpoint='exports/{{ ds }}', request_params={'q': 'a b'})
    FileSensor(task_id='file', filepath='$ROOT/inbox/*.csv')
    ExternalTaskSensor(task_id='task', external_dag_id='other', external_task_id='done', execution_delta=timedelta(days=1))
    TimeDeltaSensor(task_id='delta', delta=timedelta(hours=1))
    DateTimeSensor(task_id='instant', target_time='{{ data_interval_end.add(days=1) }}')
    TimeSensor(task_id='clock', target_time=time(0, 0))
    DayOfWeekSensor(task_id='day', week_day={'Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday', 'Sunday'})
    FileSensor(task_id='soft', filepath='$ROOT/never', timeout=0.1, soft_fail=True)
";
    let s3 = S3::in_process();
    let postgres = Postgres::start().await;
    let api = StubHttp::start();
    s3.create_bucket("lake").await;
    postgres.execute("create table loads (day text)").await;
    api.answer_all(Reply::status(404));
    let pitot = project(&format!("{SENSORS}{code}"))
        .file("dags/ready.sql", "select count(*) from loads where day = '{{ ds }}'")
        .conn("lake", &s3.conn_uri())
        .conn("shop", &postgres.url())
        .conn("api", &api.url())
        .flag("--slots", "1")
        .start()
        .await;
    let waits = ["file", "http", "s3", "s3_wild", "sql", "sql_bound", "task"];
    let kinds = json!({
        "s3": "wait_s3", "s3_wild": "wait_s3", "sql": "wait_sql", "sql_bound": "wait_sql", "http": "wait_http",
        "file": "wait_file", "soft": "wait_file", "task": "wait_task", "delta": "wait_time", "instant": "wait_time",
        "clock": "wait_time", "day": "wait_time",
    });
    assert_eq!(plans(&pitot, "d").await, kinds);

    pitot.begin("d", "r").await;
    let is_waiting = |run: &_| tasks_in(run, "deferred") == waits && tasks_in(run, "skipped") == ["soft"];
    pitot.wait_until_run("d", "r", "the waits", is_waiting).await;
    s3.put("lake", "2026-03-01/_SUCCESS", "").await;
    postgres.execute("insert into loads values ('2026-03-01')").await;
    api.answer_all(Reply::ok());
    pitot.write("inbox/orders.csv", "1");
    pitot.trigger("other", json!({"logical_date": "2026-02-28"})).await;

    assert_eq!(tasks_in(&pitot.ended("d", "r").await, "success").len(), 11);
    let request = &api.requests()[0];
    assert_eq!((&*request.path, request.param("q").as_deref()), ("/exports/2026-03-01", Some("a b")));
}

#[tokio::test]
async fn what_is_not_understood_stays_in_python_with_its_reason() {
    let code = "
class Mine(FileSensor):
    pass
with DAG('d', user_defined_macros={'shout': str.upper}):
    S3KeySensor(task_id='check_fn', bucket_key='s3://b/k', check_fn=bool)
    SqlSensor(task_id='success', conn_id='shop', sql='select 1', success=bool)
    SqlSensor(task_id='redshift', conn_id='dwh', sql='select 1')
    HttpSensor(task_id='response_check', endpoint='', response_check=bool)
    ExternalTaskSensor(task_id='date_fn', external_dag_id='x', execution_date_fn=lambda date: date)
    Mine(task_id='subclass', filepath='/x')
    BashOperator(task_id='macro', bash_command='echo {{ shout(ds) }}')
";
    let pitot = project(&format!("{SENSORS}{code}")).conn("dwh", "redshift://dwh.invalid/x").build();

    let plans = plans(&pitot, "d").await;

    for (task, why) in [
        ("check_fn", "it has check_fn; it is rescheduled between pokes"),
        ("success", "it has success"),
        ("redshift", "its connection is to redshift"),
        ("response_check", "it has response_check"),
        ("date_fn", "it has execution_date_fn"),
        ("subclass", "it is a subclass of FileSensor"),
        ("macro", "a template has shout"),
    ] {
        assert_mentions(text(&plans[task]), &[why]);
    }
}

#[tokio::test]
async fn bash_behaves_as_airflows_and_outside_text_stays_text() {
    let code = r#"
with DAG('d', params={'greeting': 'hello'}):
    BashOperator(task_id='outside', bash_command="echo \"$NAME\" '{{ params.greeting }}'", env={'NAME': '{{ dag_run.conf.name }}'})
    BashOperator(task_id='script', bash_command='load.sh', params={'table': 'orders'})
    BashOperator(task_id='env', bash_command='echo "$DAY|$INHERITED|$AIRFLOW_CTX_DAG_ID"', env={'DAY': '{{ ds }}'})
    BashOperator(task_id='append', bash_command='echo "$DAY|$INHERITED"', env={'DAY': 'x'}, append_env=True)
    BashOperator(task_id='folder', bash_command='ls | wc -l')
    BashOperator(task_id='streams', bash_command='echo out; echo err >&2')
    BashOperator(task_id='silent', bash_command='true')
"#;
    let pitot = project(code).file("dags/load.sh", "echo {{ params.table }} {{ ds_nodash }}").env("INHERITED", "yes");
    let pitot = pitot.start().await;
    assert!(plans(&pitot, "d").await.as_object().unwrap().values().all(|kind| kind == "bash"));

    let conf = json!({"name": "$(touch x); `id`", "greeting": "\"; exit 1; \""});
    pitot.trigger("d", json!({"run_id": "r", "logical_date": "2026-03-01", "conf": conf})).await;

    let outputs = json!({
        "outside": "$(touch x); `id` \"; exit 1; \"", "script": "orders 20260301", "env": "2026-03-01||d",
        "append": "x|yes", "folder": "0", "streams": "err", "silent": "",
    });
    assert_eq!(of_tasks(&pitot.ended("d", "r").await, "output"), outputs);
}

#[tokio::test]
async fn dags_trigger_dags_natively_or_from_python() {
    let code = "
with DAG('child'):
    task(lambda dag_run: note(dag_run.conf['day']), task_id='t')()
with DAG('d'):
    common = {'trigger_dag_id': 'child', 'wait_for_completion': True, 'poke_interval': 1}
    native = TriggerDagRunOperator(task_id='native', conf={'day': '{{ ds }}'}, **common)
    named = TriggerDagRunOperator(task_id='named', trigger_run_id='mine', conf={'day': 'named'}, **common)
    again = TriggerDagRunOperator(task_id='again', trigger_run_id='mine', skip_when_already_exists=True, **common)
    native >> named >> again
";
    let pitot = project(&format!("{SENSORS}{code}")).flag("--slots", "1").start().await;
    assert_eq!(plans(&pitot, "d").await["native"], "trigger_dag");

    let run = pitot.run_once("d").await;

    assert_eq!(of_tasks(&run, "state"), json!({"native": "success", "named": "success", "again": "skipped"}));
    assert_eq!(pitot.lines("out"), ["2026-03-01", "named"]);
}

#[tokio::test]
async fn space_around_a_triggered_dag_and_run_id_is_dropped() {
    let code = "
with DAG('child'):
    EmptyOperator(task_id='t')
with DAG('d'):
    TriggerDagRunOperator(task_id='t', trigger_dag_id=' child ', trigger_run_id=' python ', wait_for_completion=True, poke_interval=1)
";
    let yaml =
        r#"{dag: plain, tasks: {t: {trigger_dag: {dag: " {{ 'child' }} ", run_id: " {{ 'yaml' }} ", wait: true}}}}"#;
    let pitot = project(&format!("{SENSORS}{code}")).dags(yaml).start().await;

    assert_succeeded(&pitot.run_once("plain").await);
    assert_succeeded(&pitot.run_once("d").await);

    assert_succeeded(&pitot.ended("child", "yaml").await);
    assert_succeeded(&pitot.ended("child", "python").await);
}

#[tokio::test]
async fn native_templates_print_typed_xcoms_as_python_does() {
    let code = r#"
import decimal, pendulum
with DAG('d'):
    @task
    def rows(ti):
        ti.xcom_push('at', pendulum.datetime(2026, 1, 2))
        return [(decimal.Decimal('1.5'), 'a')]
    found = rows()
    found >> BashOperator(task_id='shell', bash_command="echo {{ ti.xcom_pull('rows')[0][0] }} {{ ti.xcom_pull('rows', key='at') }}")
    found >> BashOperator(task_id='whole', bash_command='''echo "{{ ti.xcom_pull('rows') }}"''')
    task(lambda rows: repr(rows), task_id='python')(found)
"#;
    let run = project(code).start().await.run_once("d").await;

    assert_eq!(run["tasks"]["shell"]["kind"], "bash");
    assert_eq!(run["tasks"]["shell"]["output"], "1.5 2026-01-02 00:00:00+00:00");
    assert_eq!(run["tasks"]["whole"]["output"], "[(Decimal('1.5'), 'a')]");
    assert_eq!(run["tasks"]["python"]["output"], "[(Decimal('1.5'), 'a')]");
}

#[tokio::test]
async fn params_that_break_their_schema_make_no_run() {
    let code = "
from airflow.sdk import Param
with DAG('d', params={'n': Param(1, type='integer', maximum=5), 'day': Param(type='string', format='date')}):
    BashOperator(task_id='t', bash_command='echo {{ params.n }} {{ params.day }}')
";
    let pitot = project(code).start().await;

    assert_mentions(&pitot.refuses("dags trigger d").await, &["param day", "string"]);
    assert_mentions(&pitot.refuses(r#"dags trigger d --conf {"day":"today"}"#).await, &["param day", "date"]);
    assert_mentions(&pitot.refuses(r#"dags trigger d --conf {"day":"2026-03-01","n":99}"#).await, &["param n", "5"]);
    pitot.trigger("d", json!({"run_id": "r", "conf": {"day": "2026-03-01"}})).await;
    assert_eq!(pitot.ended("d", "r").await["tasks"]["t"]["output"], "1 2026-03-01");
}
