//! Tasks in Airflow's own task runner.

use pitot_integration_tests::{Shape, eventually, is_alive, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(xcoms_pass_between_python_and_native_tasks_across_a_crash);

async fn xcoms_pass_between_python_and_native_tasks_across_a_crash(shape: Shape) {
    let code = r#"
with DAG('d', params={'factor': 2}):
    @task(multiple_outputs=True)
    def extract(ti, params):
        ti.xcom_push('when', datetime(2026, 3, 1).date())
        return {'rows': 21 * params['factor'], 'name': "it's here"}
    @task
    def big():
        return 'x' * 2_000_000
    @task
    def load(rows, line, big, ti, ds):
        note(rows, line, len(big), ti.xcom_pull('extract', key='when').isoformat() == ds)
    found, large = extract(), big()
    hold = BashOperator(task_id='hold', bash_command='$ROOT/gate g', retries=1, retry_delay=timedelta())
    shell = BashOperator(task_id='shell', bash_command="echo \"{{ ti.xcom_pull(task_ids='extract', key='name') }}\"")
    [found, large] >> hold >> shell
    load(found['rows'], shell.output, large)
"#;
    let mut pitot = with_airflow(shape.pitot()).file("dags/main.py", &python(code)).start().await;
    pitot.trigger("d", json!({"run_id": "r", "logical_date": "2026-03-01", "conf": {"factor": 3}})).await;
    pitot.gate("g").wait_for_arrivals(1).await;

    pitot.kill9().await;
    pitot.gate("g").open();
    pitot.start().await;

    assert_succeeded(&pitot.ended("d", "r").await);
    assert_eq!(pitot.lines("out"), ["63 it's here 2000000 True"]);
}

#[tokio::test]
async fn branches_and_short_circuits_skip_also_after_a_clear() {
    let code = "
with DAG('d'):
    left, right, join = (EmptyOperator(task_id=name, trigger_rule='none_failed') for name in ['left', 'right', 'join'])
    task.branch(lambda: 'left', task_id='choose')() >> [left, right] >> join
    stop = task.short_circuit(lambda: False, task_id='stop')()
    stop >> EmptyOperator(task_id='next') >> EmptyOperator(task_id='last', trigger_rule='all_done')
";
    let pitot = project(code).start().await;

    assert_eq!(tasks_in(&pitot.run_once("d").await, "skipped"), ["last", "next", "right"]);
    pitot.says("tasks clear d r right").await;
    assert_eq!(tasks_in(&pitot.ended("d", "r").await, "skipped"), ["last", "next", "right"]);
}

#[tokio::test]
async fn tasks_and_groups_map() {
    let code = "
with DAG('d'):
    @task
    def numbers(count):
        return list(range(1, count + 1))
    @task
    def multiply(a, b):
        return a * b
    @task
    def report(name, values):
        return f'{name} {list(values)}'
    @task
    def check(n):
        if n == 2:
            raise ValueError('two')
        return n
    @task_group
    def each(n):
        multiply.override(task_id='tenfold')(check(n), 10)

    three = numbers(3)
    report.override(task_id='products')('products', multiply.expand(a=three, b=[1, 100]))
    multiply.override(task_id='none').partial(b=1).expand(a=numbers.override(task_id='empty')(0))
    BashOperator.partial(task_id='shell').expand(bash_command=three.map(lambda n: f'echo {n + 1}'))
    each.expand(n=three)
";
    let run = project(code).start().await.run_once("d").await;

    assert_eq!(run["tasks"]["products"]["output"], "products [1, 100, 2, 200, 3, 300]");
    assert_eq!(run["tasks"]["shell[2]"]["output"], "4");
    assert_eq!(tasks_in(&run, "skipped"), ["none"]);
    assert_failed(&run, "each.check[1]", &["ValueError: two"]);
    let tenfold = [0, 1, 2].map(|index| &run["tasks"][format!("each.tenfold[{index}]")]);
    assert_eq!((&tenfold[0]["output"], &tenfold[2]["output"]), (&json!(10), &json!(30)));
    assert_eq!(tenfold[1]["state"], "upstream_failed");
}

#[tokio::test]
async fn a_teardown_runs_after_failed_work_and_does_not_decide_the_run() {
    let code = "
def step(name, command='true'):
    return BashOperator(task_id=name, bash_command=f'echo {name} >> $ROOT/out; {command}')
for name, make, work, drop in [('work', 'true', 'false', 'true'), ('drop', 'true', 'true', 'false'), ('make', 'false', 'true', 'true')]:
    with DAG(f'{name}_fails'):
        made = step('make', make)
        made >> step('work', work) >> step('drop', drop).as_teardown(setups=made)
";
    let pitot = project(code).start().await;

    for (dag, state, tasks) in [
        ("work_fails", "failed", json!({"make": "success", "work": "failed", "drop": "success"})),
        ("drop_fails", "success", json!({"make": "success", "work": "success", "drop": "failed"})),
        ("make_fails", "failed", json!({"make": "failed", "work": "upstream_failed", "drop": "upstream_failed"})),
    ] {
        let run = pitot.run_once(dag).await;
        assert_eq!((text(&run["state"]), of_tasks(&run, "state")), (state, tasks), "{dag}");
    }

    let before = pitot.lines("out").len();
    pitot.says("tasks clear work_fails r work").await;
    pitot.ended("work_fails", "r").await;
    assert_eq!(pitot.lines("out")[before..], ["make", "work", "drop"]);
}

#[tokio::test]
async fn every_way_to_fail_is_reported() {
    let code = "
import os, time as clock
from airflow.exceptions import AirflowFailException, AirflowSkipException
def throw(error):
    raise error
with DAG('d', default_args={'retries': 1, 'retry_delay': timedelta()}):
    for name, work in {
        'recovers': lambda ti: 1 / (ti.try_number - 1),
        'raises': lambda: throw(ValueError('no rows')),
        'gives_up': lambda: throw(AirflowFailException('hopeless')),
        'skips': lambda: throw(AirflowSkipException()),
        'leaves': lambda: os._exit(0),
        'killed': lambda: os.kill(os.getpid(), 9),
        'odd_result': lambda: object(),
    }.items():
        PythonOperator(task_id=name, python_callable=work)
    PythonOperator(task_id='slow', python_callable=lambda: clock.sleep(600), execution_timeout=timedelta(seconds=0.5))
";
    let pitot = project(code).start().await;

    let run = pitot.run_once("d").await;

    assert_eq!((tasks_in(&run, "success"), tasks_in(&run, "skipped")), (vec!["recovers"], vec!["skips"]));
    assert_failed(&run, "raises", &["ValueError: no rows"]);
    assert_failed(&run, "gives_up", &["hopeless"]);
    assert_failed(&run, "leaves", &["exited with code 0"]);
    assert_failed(&run, "killed", &["signal 9"]);
    assert_failed(&run, "odd_result", &["serialize"]);
    assert_failed(&run, "slow", &["Timeout"]);
    assert_eq!(["raises", "gives_up", "killed"].map(|task| run["tasks"][task]["try"].clone()), [2, 1, 2]);
    assert_mentions(&pitot.logs("d", "r", "raises").await, &["Traceback", "main.py", "raise error"]);
}

#[tokio::test]
async fn variables_and_connections_are_pitots_and_stay_out_of_logs() {
    let code = "
import logging, os
from airflow.hooks.base import BaseHook
with DAG('d'):
    @task
    def t():
        connection = BaseHook.get_connection('shop')
        print('printed', connection.password, Variable.get('api_key'))
        logging.getLogger(__name__).warning('logged %s', connection.password)
        Variable.set('cursor', {'at': 7}, serialize_json=True)
        own = [name for name in ['PITOT_TOKEN', 'PITOT_CONN_SHOP'] if name in os.environ]
        note(connection.host, connection.extra_dejson, Variable.get('cursor', deserialize_json=True), own)
        raise ValueError(f'cannot log in with {connection.password}')
    t()
";
    let pitot =
        project(code).conn("shop", "postgres://ann:hunter2-secret@db.invalid/shop?sslmode=require").start().await;
    pitot.says("variables set api_key key-0123456789").await;

    let run = pitot.run_once("d").await;

    assert_eq!(pitot.lines("out"), ["db.invalid {'sslmode': 'require'} {'at': 7} []"]);
    assert_mentions(&pitot.says("variables get cursor").await, &["\"at\": 7"]);
    let log = pitot.logs("d", "r", "t").await;
    assert_mentions(&log, &["printed *** ***", "logged ***"]);
    assert!(!format!("{log}{run}{}", pitot.log()).contains("hunter2"));
}

#[tokio::test]
async fn bash_that_stays_in_python_refuses_outside_text_with_shell_syntax() {
    let code = r#"
class Mine(BashOperator):
    pass
echo = 'echo {{ dag_run.conf.k }}'
with DAG('d'):
    Mine(task_id='subclass', bash_command=echo)
    Mine(task_id='file_name', bash_command='echo {{ dag_run.conf.key.split("/", 1)[1] }}')
    BashOperator.partial(task_id='mapped').expand(bash_command=[echo])
    BashOperator(task_id='hook', bash_command=echo, pre_execute=lambda context: None)
    BashOperator(task_id='processor', bash_command=echo, output_processor=str.upper)
    task.bash(lambda: echo, task_id='decorated')()
    Mine(task_id='half_safe', bash_command='{{ dag_run.conf.script | safe }}; ' + echo)
    Mine(task_id='safe', bash_command='{{ dag_run.conf.script | safe }}')
    Mine(task_id='env', bash_command='echo "$K"', env={'K': '{{ dag_run.conf.k }}'})
    Mine(task_id='plain', bash_command='true && echo {{ dag_run.conf.path }}')
with DAG('consumer', schedule=[Asset('a')]):
    Mine(task_id='t', bash_command='echo {{ (triggering_asset_events.values() | first | first).extra.k }}')
"#;
    let pitot = project(code).start().await;
    let outside = format!("x$(touch {})", pitot.path("made").display());
    let conf = json!({"k": outside, "key": "in/x;true", "script": "true; echo 1", "path": "s3://a/b=1, é", "also_in_the_command": "&&"});

    pitot.trigger("d", json!({"run_id": "r", "conf": conf})).await;
    let run = pitot.ended("d", "r").await;
    let mut with_extra = event("a", "1");
    with_extra["extra"] = json!({"k": outside});
    pitot.publish(with_extra).await;
    let consumers = pitot.wait_for_runs("consumer", 1, "failed").await;

    for task in ["subclass", "file_name", "mapped[0]", "hook", "processor", "decorated", "half_safe"] {
        assert_failed(&run, task, &["outside text", "the run's conf", "through `env`"]);
    }
    assert_eq!(run["tasks"]["safe"]["output"], "1");
    assert_eq!(run["tasks"]["env"]["output"], outside);
    assert_eq!(run["tasks"]["plain"]["output"], "s3://a/b=1, é");
    assert_failed(&pitot.ended("consumer", text(&consumers[0]["run_id"])).await, "t", &["an event"]);
    assert!(!pitot.path("made").exists());
}

#[tokio::test]
async fn cancelling_calls_on_kill_and_ends_every_process() {
    let code = "
import subprocess
class Job(BaseOperator):
    def execute(self, context):
        subprocess.run(['setsid', '$ROOT/gate', 'g'])
    def on_kill(self):
        note('on_kill')
with DAG('d'):
    Job(task_id='t')
";
    let pitot = project(code).start().await;
    pitot.begin("d", "r").await;
    let child = pitot.gate("g").wait_for_arrivals(1).await[0];

    pitot.says("runs cancel d r").await;

    assert_eq!(pitot.wait_for_lines("out", 1).await, ["on_kill"]);
    eventually("the task's child to end", async || (!is_alive(child)).then_some(())).await;
}

#[tokio::test]
async fn pitot_run_takes_a_python_dag() {
    let pitot = project("with DAG('d'):\n    task(lambda ds: print('day', ds), task_id='t')()").build();

    assert_mentions(&pitot.exec("run d --date 2026-03-01").await.success().text(), &["day 2026-03-01"]);
}

#[tokio::test]
async fn each_role_runs_its_part_in_a_cluster() {
    let code = "
from airflow.providers.standard.triggers.file import FileTrigger
class Await(BaseOperator):
    def execute(self, context):
        self.defer(trigger=FileTrigger('$ROOT/ready', poke_interval=0.05), method_name='go_on')
    def go_on(self, context, event):
        return 20
with DAG('d'):
    task(lambda n: n + 1, task_id='add')(Await(task_id='wait').output)
";
    let shape = Shape::cluster().await;
    let home = with_airflow(shape.pitot()).file("dags/main.py", &python(code)).build();
    let [scheduler, triggerer, worker, server] =
        ["scheduler", "triggerer", "worker", "server"].map(|role| home.role(role));
    let (_scheduler, _triggerer, _worker, server) =
        tokio::join!(scheduler.start(), triggerer.start(), worker.start(), server.start());
    wait_for_tasks(&server, "d", &["add", "wait"]).await;
    server.begin("d", "r").await;
    server.wait_for_task("d", "r", "wait", "deferred").await;

    server.write("ready", "");

    assert_eq!(server.ended("d", "r").await["tasks"]["add"]["output"], 21);
}
