//! Measures Pitot on Airflow's DAG files: the start of a Python task, and many sensors in poke mode.

use std::path::PathBuf;
use std::time::Duration;

use pitot_integration_tests::{Pitot, PitotBuilder, airflow2_program, memory, venv_program};
use serde_json::json;

use crate::latency::{REST, samples};
use crate::measure::{MIB, S3_WAITS, cpu_percent, minio, percentile, report, until_metric, until_successes};

const IMPORTS_OF_2: &str = "from airflow import DAG, Dataset as Asset\nfrom airflow.decorators import task";
const IMPORTS_OF_3: &str = "from airflow.sdk import DAG, Asset, task";
const TRIVIAL: &str = "
import time
from datetime import datetime

with DAG('trivial', schedule=[Asset('go')], start_date=datetime(2024, 1, 1)):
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

/// One of the two installed releases of Airflow.
#[derive(Clone, Copy)]
pub enum Release {
    Two,
    Three,
}

impl Release {
    pub fn name(self) -> &'static str {
        match self {
            Self::Two => "Airflow 2",
            Self::Three => "Airflow 3",
        }
    }

    pub fn python(self) -> PathBuf {
        match self {
            Self::Two => airflow2_program("python"),
            Self::Three => venv_program("python"),
        }
    }

    /// Returns a builder for a Pitot that runs its files on this release, and starts their DAGs unpaused.
    pub fn pitot(self) -> PitotBuilder {
        let builder = Pitot::builder().env("PITOT_PYTHON", &self.python().to_string_lossy());
        builder.env("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", "False")
    }
}

pub async fn task_start(release: Release, scale: usize) {
    let (imports, target) = match release {
        Release::Two => (IMPORTS_OF_2, 200.0),
        Release::Three => (IMPORTS_OF_3, 100.0),
    };
    let pitot = release.pitot().file("dags/trivial.py", &format!("{imports}{TRIVIAL}")).start().await;
    pitot.wait_for_runs("trivial", 0, "success").await;

    let publish = async |_| drop(pitot.publish(json!({"dataset": "go"})).await);
    let mut starts = samples(&pitot.path(""), 100 * scale, || 8 * REST, publish).await;
    let work = format!("Event to a Python task's first line, on {}", release.name());
    report(&format!("{work}: median"), percentile(&mut starts, 50), "ms", Some(target));
    report(&format!("{work}: p99"), percentile(&mut starts, 99), "ms", None);
    until_successes(&pitot, starts.len() + 1).await;
}

pub async fn sensors(scale: usize) {
    let s3 = minio(&[]).await;
    let sensors = 1_000 * scale;
    let pitot = Release::Three
        .pitot()
        .file("dags/waiting.py", &WAITING.replace("SENSORS", &sensors.to_string()))
        .conn("lake", &s3.conn_uri())
        .start()
        .await;
    pitot.wait_for_runs("waiting", 0, "success").await;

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
