//! Measures Pitot on Airflow's DAG files: the start of a Python task, and many sensors in poke mode.

use std::time::Duration;

use pitot_integration_tests::{Pitot, memory, venv_program};
use serde_json::json;

use crate::latency::{REST, samples};
use crate::measure::{MIB, S3_WAITS, cpu_percent, minio, percentile, report, until_metric, until_successes};

const TRIVIAL: &str = "
import time
from airflow.sdk import DAG, Asset, task

with DAG('trivial', schedule=Asset('go')):
    @task
    def stamp():
        now = time.time()
        with open('$ROOT/stamps', 'a') as stamps:
            print(now, file=stamps)
    stamp()
";

const WAITING: &str = "
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.sdk import DAG

with DAG('waiting'):
    for number in range(SENSORS):
        S3KeySensor(task_id=f't{number}', bucket_key=f's3://lake/in/{number}', aws_conn_id='lake', poke_interval=5)
";

pub async fn tasks_and_sensors(scale: usize) {
    let s3 = minio(&[]).await;
    let sensors = 1_000 * scale;
    let pitot = Pitot::builder()
        .env("PITOT_PYTHON", &venv_program("python").to_string_lossy())
        .file("dags/trivial.py", TRIVIAL)
        .file("dags/waiting.py", &WAITING.replace("SENSORS", &sensors.to_string()))
        .conn("lake", &s3.conn_uri())
        .start()
        .await;
    pitot.wait_for_runs("waiting", 0, "success").await;

    let publish = async |_| drop(pitot.publish(json!({"dataset": "go"})).await);
    let mut starts = samples(&pitot.path(""), 100 * scale, || 4 * REST, publish).await;
    report("Event to a Python task's first line: median", percentile(&mut starts, 50), "ms", Some(100.0));
    report("Event to a Python task's first line: p99", percentile(&mut starts, 99), "ms", None);
    until_successes(&pitot, starts.len() + 1).await;

    pitot.trigger("waiting", json!({})).await;
    until_metric(&pitot, S3_WAITS, sensors).await;
    let work = format!("{sensors} S3KeySensors in poke mode");
    report(
        &format!("{work}: CPU"),
        cpu_percent(|| pitot.cpu_time(), Duration::from_secs(20)).await,
        "% of a core",
        None,
    );
    let name = |pid: u32| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    let pythons = Vec::from_iter(pitot.descendants().into_iter().filter(|&pid| name(pid).starts_with("python")));
    report(&format!("{work}: Python processes"), pythons.len() as f64, "", Some(1.0));
    report(&format!("{work}: Pitot's memory"), pitot.memory().rss as f64 / MIB, "MiB", None);
    let resident = pythons.into_iter().map(|pid| memory(pid).rss as f64).sum::<f64>();
    report(&format!("{work}: the fork server's memory"), resident / MIB, "MiB", None);
}
