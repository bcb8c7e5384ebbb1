//! Airflow on the work of `work.rs`, at sizes that it finishes within minutes. It is watched through its database,
//! which costs it less than its API would.

use std::time::Duration;

use futures::StreamExt;
use pitot_integration_tests::{S3, TunedAirflow};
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

pub async fn measure(s3: &S3) -> Figures {
    let airflow = &TunedAirflow::start(&dags(), &s3.conn_uri()).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let idle_cpu = cpu_percent(|| airflow.cpu_time(), IDLE_WINDOW).await;
    let idle_memory = airflow.memory() as f64 / MIB;

    let event = json!({"asset_id": airflow.database.count("SELECT CAST(min(id) AS BIGINT) FROM asset").await});
    let post = async |_| {
        airflow.api.post("/api/v2/assets/events", event.clone()).await.success();
    };
    // The pause is long enough for the run to end, and is out of step with the scheduler's loop.
    let rest = || Duration::from_millis(fastrand::u64(1_200..1_500));
    let mut latencies = samples(airflow.home(), EVENTS, rest, post).await;

    run(airflow, "chain", 1).await;
    let hop = median_hop(&take_stamps(airflow.home(), CHAIN).await);
    let fan_rate = FAN as f64 / seconds(run(airflow, "fan", 1)).await;
    let run_rate = RUNS as f64 / seconds(run(airflow, "empty", RUNS)).await;

    let before = airflow.triggerer_memory();
    trigger(airflow, "held").await;
    until(airflow, "task_instance WHERE state = 'deferred'", WAITS).await;
    // A task is deferred before its trigger has begun.
    tokio::time::sleep(Duration::from_secs(3 * POKE_SECONDS)).await;
    let wait_memory = (airflow.triggerer_memory() - before) as f64 / 1024.0 / WAITS as f64;
    s3.put("lake", "released", "").await;
    let release_rate = WAITS as f64 / seconds(until(airflow, &successes("held"), 1)).await;
    s3.delete("lake", "released").await;

    let median = percentile(&mut latencies, 50);
    let p99 = percentile(&mut latencies, 99);
    let ready = airflow.ready_after.as_secs_f64() * 1e3;
    Figures { median, p99, hop, fan_rate, run_rate, wait_memory, release_rate, idle_memory, idle_cpu, ready }
}

async fn trigger(airflow: &TunedAirflow, dag: &str) {
    airflow.api.post(&format!("/api/v2/dags/{dag}/dagRuns"), json!({"logical_date": null})).await.success();
}

/// Starts the runs by API requests, since Airflow would join a burst of events into a few runs.
async fn run(airflow: &TunedAirflow, dag: &str, count: usize) {
    futures::stream::iter(0..count).for_each_concurrent(4, |_| trigger(airflow, dag)).await;
    until(airflow, &successes(dag), count).await;
}

fn successes(dag: &str) -> String {
    format!("dag_run WHERE dag_id = '{dag}' AND state = 'success'")
}

async fn until(airflow: &TunedAirflow, rows: &str, count: usize) {
    let count_of = async |rows: &str| airflow.database.count(&format!("SELECT count(*) FROM {rows}")).await;
    let counted = async {
        while count_of(rows).await < count {
            assert_eq!(count_of("task_instance WHERE state = 'failed'").await, 0, "a task of Airflow's failed");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(WAIT_LIMIT, counted).await.expect("Airflow to finish");
}
