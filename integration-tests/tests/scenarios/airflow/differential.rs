//! Generated tasks end alike natively and as Airflow's own classes. The test itself is in `differential/`.
//!
//! `DIFFERENTIAL_SEED`, `DIFFERENTIAL_CASES` and `DIFFERENTIAL_TEMPLATES` choose another sample.

use std::env;
use std::path::PathBuf;

use pitot_integration_tests::{Cloud, Emulator, Moto, Pitot, Postgres, airflow2_program, cloud_packages, venv_program};
use tokio::process::Command;

fn differential(subcommand: &str) -> Command {
    let mut command = Command::new(venv_program("python"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(["-B", "-m", "differential", subcommand]);
    command
}

async fn assert_passes(mut command: Command) {
    let output = command.output().await.expect("run the differential test");
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

async fn compare_on(python: PathBuf) {
    let (moto, postgres, gcs, azure) =
        tokio::join!(Moto::start(), Postgres::start(), Emulator::start(Cloud::Gcs), Emulator::start(Cloud::Azure));
    let pitot = Pitot::builder().build().command(&[]);
    let mut command = differential("run");
    command.arg("--pitot").arg(pitot.get_program()).arg("--python").arg(python);
    command.args(["--s3", moto.url(), "--postgres", &postgres.url()]);
    command.args(["--gcs", gcs.url(), "--azure", azure.url()]).arg("--cloud-packages").arg(cloud_packages());
    for name in ["seed", "cases", "templates"] {
        if let Ok(value) = env::var(format!("DIFFERENTIAL_{}", name.to_uppercase())) {
            command.arg(format!("--{name}={value}"));
        }
    }
    assert_passes(command).await;
}

#[tokio::test]
async fn native_tasks_end_as_airflow_3s_classes_do() {
    compare_on(env::var_os("AIRFLOW_PYTHON").map_or_else(|| venv_program("python"), Into::into)).await;
}

#[tokio::test]
async fn native_tasks_end_as_airflow_2s_classes_do() {
    compare_on(env::var_os("AIRFLOW2_PYTHON").map_or_else(|| airflow2_program("python"), Into::into)).await;
}

#[tokio::test]
async fn everything_that_is_translated_is_generated() {
    assert_passes(differential("coverage")).await;
}
