//! Native sensors for objects, files, queries and URLs end as the real ones do.

use pitot_integration_tests::{MariaDb, Postgres, Reply, S3, StubHttp};
use serde_json::{Value, json};

use super::support::*;
use super::translating::SENSORS;

/// Checks that every task but `but` has run natively, and has left no output.
#[track_caller]
fn assert_native_and_silent(run: &Value, but: &[&str]) {
    for (id, task) in run["tasks"].as_object().unwrap().iter().filter(|(id, _)| !but.contains(&id.as_str())) {
        assert!(text(&task["kind"]).starts_with("wait_") && task["output"].is_null(), "{id}: {task:#}");
    }
}

#[tokio::test]
async fn keys_and_paths_are_read_as_airflow_reads_them() {
    let code = "
with DAG('d', default_args={'poke_interval': 0.1, 'aws_conn_id': 'lake'}):
    @task(multiple_outputs=True)
    def names():
        return {'keys': ['in/a.csv', 'in/b.csv'], 'pattern': 'in/*.csv', 'number': 7, 'none': []}
    given = names()
    S3KeySensor(task_id='listed', bucket_name='lake', bucket_key=given['keys'])
    S3KeySensor(task_id='wild', bucket_name='lake', bucket_key=given['pattern'], wildcard_match=True)
    S3KeySensor(task_id='number', bucket_name='lake', bucket_key=given['number'])
    S3KeySensor(task_id='no_keys', bucket_name='lake', bucket_key=given['none'])
    S3KeySensor(task_id='down', bucket_key='s3://lake/a', aws_conn_id='down', soft_fail=True)
    S3KeySensor(task_id='slashes', bucket_key='s3://lake//in/a.csv')
    S3KeySensor(task_id='no_bucket', bucket_key='s3://absent/a', timeout=0.1, soft_fail=True)
    FileSensor(task_id='folders', filepath='$ROOT/in/batch_*')
    FileSensor(task_id='marker', filepath='$ROOT/in/marked')
    FileSensor(task_id='temporary', filepath='$ROOT/in/busy/*')
    FileSensor(task_id='own_file', filepath=__file__)
    FileSensor(task_id='hidden', filepath='$ROOT/in/marked/*', timeout=0.1, soft_fail=True)
    FileSensor(task_id='list', filepath=given['keys'])
";
    let s3 = S3::in_process();
    s3.create_bucket("lake").await;
    s3.put_many("lake", ["in/a.csv", "in/b.csv"]).await;
    let down = StubHttp::start();
    down.answer_all(Reply::s3_error(503, "SlowDown"));
    let pitot = project(&format!("{SENSORS}{code}")).conn("lake", &s3.conn_uri());
    let pitot = pitot.conn("down", &S3::conn_uri_via(&down.url())).start().await;
    for path in ["in/batch_1/part", "in/marked/.done", "in/busy/export.tmp"] {
        pitot.write(path, "");
    }

    let run = pitot.run_once("d").await;

    assert_native_and_silent(&run, &["names"]);
    assert_eq!(tasks_in(&run, "skipped"), ["hidden", "no_bucket"]);
    assert_eq!(tasks_in(&run, "failed"), ["down", "list", "number"]);
    assert_eq!(down.requests().len(), 5);
    assert_failed(&run, "number", &["bucket_key must be a text or a list of texts"]);
    assert_failed(&run, "list", &["must be a text"]);
}

#[tokio::test]
async fn a_query_is_spliced_may_outlast_the_timeout_and_is_judged_as_python_would() {
    let code = r#"
with DAG('d', default_args={'poke_interval': 0.1, 'timeout': 0.1, 'soft_fail': True, 'conn_id': 'shop'}):
    clause = BashOperator(task_id='clause', bash_command="echo \"day in ('a', 'b')\"")
    clause >> SqlSensor(task_id='spliced', sql="select count(*) from loads where {{ ti.xcom_pull('clause') }}")
    SqlSensor(task_id='conf', sql="select 1 from {{ dag_run.conf.table }} where day = '{{ dag_run.conf.day }}'")
    SqlSensor(task_id='injected', sql="select 1 from loads where day = '{{ dag_run.conf.code }}'")
    SqlSensor(task_id='slow', sql='select 1 from pg_sleep(1.5)')
    SqlSensor(task_id='broken', sql='select 1 from absent', retries=1, retry_delay=timedelta())
    for name, cell in dict(span="interval '0'", decimal='0.00', range="'empty'::int4range", json="'{}'::json").items():
        SqlSensor(task_id=f'false_{name}', sql=f'select {cell}')
    for name, cell in dict(span="interval '1s'", text="'0'", time="time '00:00'").items():
        SqlSensor(task_id=f'true_{name}', sql=f'select {cell}')
"#;
    let postgres = Postgres::start().await;
    postgres.execute("create table loads as select 'a' as day").await;
    let pitot = project(&format!("{SENSORS}{code}")).conn("shop", &postgres.url()).start().await;

    pitot.trigger("d", json!({"run_id": "r", "conf": {"table": "loads", "day": "a", "code": "' or ''='"}})).await;

    let run = pitot.ended("d", "r").await;
    assert_native_and_silent(&run, &["clause"]);
    assert_eq!(tasks_in(&run, "skipped"), ["false_decimal", "false_json", "false_range", "false_span"]);
    assert_eq!(tasks_in(&run, "failed"), ["broken", "injected"]);
    assert_failed(&run, "injected", &["could act as SQL", "`parameters`"]);
    assert_eq!(run["tasks"]["broken"]["try"], 2);
}

#[tokio::test]
async fn statuses_timeouts_and_retries_end_a_wait_as_in_airflow() {
    let code = "
common = {'poke_interval': 0.1, 'http_conn_id': 'api', 'retries': 1, 'retry_delay': timedelta()}
with DAG('d', default_args=common):
    HttpSensor(task_id='large', endpoint='large')
    HttpSensor(task_id='moved', endpoint='moved')
    HttpSensor(task_id='unchanged', endpoint='304')
    HttpSensor(task_id='spliced', endpoint='{{ dag_run.conf.path }}')
    HttpSensor(task_id='gone', endpoint='410', soft_fail=True)
    HttpSensor(task_id='broken', endpoint='503', soft_fail=True)
    HttpSensor(task_id='timeout', endpoint='404', timeout=0.2)
    HttpSensor(task_id='soft', endpoint='404', timeout=0.2, soft_fail=True)
    HttpSensor(task_id='cut_short', endpoint='404', execution_timeout=timedelta(seconds=0.3), soft_fail=True)
";
    let api = StubHttp::start();
    api.answer_with(|request| match request.path.trim_start_matches('/') {
        "large" => Some(Reply::ok().bytes(vec![b'x'; 5 << 20])),
        "moved" => Some(Reply::status(302).header("location", "/large")),
        status => status.parse().ok().map(Reply::status),
    });
    let pitot = project(&format!("{SENSORS}{code}")).conn("api", &api.url()).start().await;

    pitot.trigger("d", json!({"run_id": "r", "conf": {"path": "jobs?day=1"}})).await;

    let run = pitot.ended("d", "r").await;
    assert_native_and_silent(&run, &[]);
    assert_eq!(tasks_in(&run, "success"), ["large", "moved", "spliced", "unchanged"]);
    assert_eq!(tasks_in(&run, "skipped"), ["soft"]);
    for (task, tries, cause) in
        [("gone", 2, "410"), ("broken", 2, "503"), ("timeout", 1, "timed out"), ("cut_short", 2, "execution_timeout")]
    {
        assert_failed(&run, task, &[cause]);
        assert_eq!(run["tasks"][task]["try"], tries, "{task}");
    }
    assert_eq!(api.count(|request| request.path == "/503"), 2);
    assert_eq!(api.count(|request| request.path == "/jobs" && request.query == "day=1"), 1);
}

#[tokio::test]
async fn a_connections_extra_is_followed_or_keeps_the_task_in_python_or_fails_it() {
    let code = "
with DAG('d'):
    HttpSensor(task_id='changed', http_conn_id='api', endpoint='', poke_interval=0.1)
with DAG('others'):
    SqlSensor(task_id='iam', conn_id='cloud', sql='select 1')
    S3KeySensor(task_id='saml', aws_conn_id='saml', bucket_key='s3://lake/a')
";
    let api = StubHttp::start();
    api.answer_all(Reply::status(404));
    let pitot = project(&format!("{SENSORS}{code}"))
        .conn("cloud", "postgres://127.0.0.1/shop?iam=true")
        .conn("saml", "aws://?role_arn=reader&assume_role_method=assume_role_with_saml")
        .start()
        .await;
    let plans = plans(&pitot, "others").await;
    assert_mentions(text(&plans["iam"]), &["iam"]);
    assert_mentions(text(&plans["saml"]), &["assume_role_method"]);

    pitot.says(&format!("connections set api {}?X-Team=data", api.url())).await;
    pitot.begin("d", "r").await;
    assert_eq!(api.wait_for_requests(1).await[0].header("x-team"), Some("data"));
    pitot.says(&format!("connections set api {}?check_response=false", api.url())).await;

    assert_failed(&pitot.ended("d", "r").await, "changed", &["the extra check_response"]);
}

#[tokio::test]
async fn mysqls_cells_are_judged_as_python_would() {
    let code = "
with DAG('d', default_args={'poke_interval': 0.1, 'timeout': 0.1, 'soft_fail': True, 'conn_id': 'shop'}):
    for column in ['no_time', 'some_time', 'bits', 'amount']:
        SqlSensor(task_id=column, sql=f'select {column} from cells')
";
    let mariadb = MariaDb::start().await;
    mariadb.execute("create table cells (no_time time, some_time time, bits bit(1), amount decimal(3, 2))").await;
    mariadb.execute("insert into cells values ('00:00', '00:01', 0, 0)").await;
    let pitot = project(&format!("{SENSORS}{code}")).conn("shop", &mariadb.url()).start().await;

    let run = pitot.run_once("d").await;

    assert_native_and_silent(&run, &[]);
    assert_eq!(tasks_in(&run, "success"), ["bits", "some_time"]);
    assert_eq!(tasks_in(&run, "skipped"), ["amount", "no_time"]);
}
