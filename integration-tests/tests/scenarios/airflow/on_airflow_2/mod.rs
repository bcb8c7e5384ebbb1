//! Files that run on Airflow 2's own libraries. Their DAGs are in `testdata/airflow2`, and many check their own values.

mod callbacks;
mod data;
mod database;
mod waiting;

use pitot_integration_tests::{Pitot, PitotBuilder};

use super::support::with_airflow_2;

/// Returns a builder whose root is a copy of one folder of `testdata/airflow2`.
fn team(folder: &str) -> PitotBuilder {
    with_airflow_2(Pitot::builder()).copy(&format!("integration-tests/testdata/airflow2/{folder}"), "")
}
