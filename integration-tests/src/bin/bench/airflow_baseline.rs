//! Airflow on the work of `work.rs`, at sizes that it finishes within minutes. It is watched through its database,
//! which costs it less than its API would.

use std::time::{Duration, Instant};

use futures::StreamExt;
use pitot_integration_tests::{Airflow, AirflowRelease, S3, Service};
use serde_json::json;

use crate::compare::Figures;
use crate::latency::{STAMP, median_hop, samples, take_stamps};
use crate::measure::{MIB, WAIT_LIMIT, cpu_percent, percentile, seconds};
use crate::work::{IDLE_WINDOW, POKE_SECONDS};

const EVENTS: usize = 30;
const CHAIN: usize = 30;
const FAN: usize = 200;
const RUNS: usize = 200;
const WAITS: usize = 100;

/// The settings that make Airflow quick on a small machine. docs/performance.md lists them.
const TUNING: [(&str, &str); 11] = [
    ("CORE__PARALLELISM", "16"),
    ("CORE__MAX_ACTIVE_TASKS_PER_DAG", "4096"),
    ("CORE__MAX_ACTIVE_RUNS_PER_DAG", "4096"),
    ("CORE__DEFAULT_POOL_TASK_SLOT_COUNT", "4096"),
    ("SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME", "0.1"),
    ("SCHEDULER__MAX_TIS_PER_QUERY", "0"),
    ("TRIGGERER__MAX_TRIGGER_TO_SELECT_PER_LOOP", "500"),
    ("DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL", "3600"),
    ("DAG_PROCESSOR__PARSING_PROCESSES", "1"),
    ("WORKERS__EXECUTION_API_TIMEOUT", "30"),
    ("SECRETS__USE_CACHE", "True"),
];
/// Modules that the scheduler imports in advance. Tasks are forks of the scheduler, so they need not import them again.
const PLUGIN: &str = "
import sys
if 'scheduler' in sys.argv:
    import airflow.providers.amazon.aws.sensors.s3
    import airflow.providers.standard.operators.bash
";

/// Large numbers of tasks are made by mapping, so that each task reads a file with only one operator.
fn dags() -> Vec<String> {
    let dag = |id: &str, schedule: &str, (module, class): (&str, &str), body: String| {
        format!(
            "from airflow.sdk import DAG, Asset, chain\nfrom airflow.providers.{module} import {class} as Task\n\
             with DAG('{id}', schedule={schedule}):\n    {body}\n"
        )
    };
    let bash = ("standard.operators.bash", "BashOperator");
    let stamp = format!("bash_command='{STAMP}', do_xcom_push=False");
    let sensor = format!("bucket_name='lake', aws_conn_id='lake', deferrable=True, poke_interval={POKE_SECONDS}");
    let held = format!("Task.partial(task_id='t', {sensor}).expand(bucket_key=['released'] * {WAITS})");
    vec![
        dag("probe", "[Asset('probe')]", bash, format!("Task(task_id='t', {stamp})")),
        dag("chain", "None", bash, format!("chain(*(Task(task_id=f't{{n}}', {stamp}) for n in range({CHAIN})))")),
        dag(
            "fan",
            "None",
            bash,
            format!("Task.partial(task_id='t', do_xcom_push=False).expand(bash_command=['true'] * {FAN})"),
        ),
        dag("empty", "None", ("standard.operators.empty", "EmptyOperator"), "Task(task_id='t')".to_owned()),
        dag("held", "None", ("amazon.aws.sensors.s3", "S3KeySensor"), held),
    ]
}

async fn start(s3: &S3) -> Airflow {
    let mut builder = Airflow::builder(AirflowRelease::Three).deployed().file("plugins/imports.py", PLUGIN);
    for (name, value) in TUNING {
        builder = builder.setting(name, value);
    }
    let dags = dags();
    for (number, text) in dags.iter().enumerate() {
        builder = builder.file(&format!("dags/{number}.py"), text);
    }
    builder.conn("lake", &s3.conn_uri()).start(dags.len()).await
}

pub async fn measure(s3: &S3) -> Figures {
    let began = Instant::now();
    let airflow = &start(s3).await;
    let ready = began.elapsed().as_secs_f64() * 1e3;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let idle_cpu = cpu_percent(|| airflow.cpu_time(&Service::ALL), IDLE_WINDOW).await;
    let idle_memory = airflow.memory(&Service::ALL) as f64 / MIB;

    let event = json!({"asset_id": airflow.database().count("SELECT CAST(min(id) AS BIGINT) FROM asset").await});
    let post = async |_| {
        airflow.api().post("/api/v2/assets/events", event.clone()).await.success();
    };
    // The pause is long enough for the run to end, and is out of step with the scheduler's loop.
    let rest = || Duration::from_millis(fastrand::u64(1_200..1_500));
    let mut latencies = samples(airflow.home(), EVENTS, rest, post).await;

    run(airflow, "chain", 1).await;
    let hop = median_hop(&take_stamps(airflow.home(), CHAIN).await);
    let fan_rate = FAN as f64 / seconds(run(airflow, "fan", 1)).await;
    let run_rate = RUNS as f64 / seconds(run(airflow, "empty", RUNS)).await;

    let before = airflow.memory(&[Service::Triggerer]);
    trigger(airflow, "held").await;
    airflow.wait_for_rows(WAITS, "task_instance WHERE state = 'deferred'", WAIT_LIMIT).await;
    // A task is deferred before its trigger has begun.
    tokio::time::sleep(Duration::from_secs(3 * POKE_SECONDS)).await;
    let wait_memory = (airflow.memory(&[Service::Triggerer]) - before) as f64 / 1024.0 / WAITS as f64;
    s3.put("lake", "released", "").await;
    let release_rate = WAITS as f64 / seconds(airflow.wait_for_rows(1, &successes("held"), WAIT_LIMIT)).await;
    s3.delete("lake", "released").await;

    let median = percentile(&mut latencies, 50);
    let p99 = percentile(&mut latencies, 99);
    Figures { median, p99, hop, fan_rate, run_rate, wait_memory, release_rate, idle_memory, idle_cpu, ready }
}

async fn trigger(airflow: &Airflow, dag: &str) {
    airflow.api().post(&format!("/api/v2/dags/{dag}/dagRuns"), json!({"logical_date": null})).await.success();
}

/// Starts the runs by API requests, since Airflow would join a burst of events into a few runs.
async fn run(airflow: &Airflow, dag: &str, count: usize) {
    futures::stream::iter(0..count).for_each_concurrent(4, |_| trigger(airflow, dag)).await;
    airflow.wait_for_rows(count, &successes(dag), WAIT_LIMIT).await;
}

fn successes(dag: &str) -> String {
    format!("dag_run WHERE dag_id = '{dag}' AND state = 'success'")
}
